import math
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml

import simlab
from simlab import refute
from simlab.plugins.searching import fixed_stream
from simlab.runs.executors.workers import WorkerPool
from simlab.search import parallel, refutation
from simlab.search.bound_search import BoundSearch
from simlab.search.shrinking import Shrinker

PLUGIN_FILE = Path(__file__).with_name("conjectures.py")
ENDPOINT_CLASS = {"type": "finite", "members": [0, 1]}
VARIATION_CLASS = {"type": "bounded_variation", "variation": 2}


def make_scenario(name, parameters=None, **overrides):
    learner = {"type": f"{PLUGIN_FILE}:{name}", **(parameters or {})}
    game = {"horizon": 32, "function_class": ENDPOINT_CLASS, "adversary": "greedy"}
    return game | {"learners": {"mine": learner}} | overrides


FALSE_BOUND_CASES = {
    "a constant too small": make_scenario("Hedge", {"bound_factor": 0.85}),
    "the range left out": make_scenario(
        "Hedge", label_range=[0, 3], function_class={"type": "finite", "members": [0, 3]}
    ),
    "true only at the ends": make_scenario(
        "Hedge", function_class=VARIATION_CLASS | {"variation": 0}
    ),
    "delays left out": make_scenario("DelayUnawareHedge", timing={"label_delay": 4}),
    "experts left out": make_scenario(
        "MultiExpertHedge", function_class="experts", adversary={"type": "greedy", "dimension": 8}
    ),
    "in the best loss": make_scenario("FollowTheLeader"),
    "a wrong rate": make_scenario("NearestNeighbour", function_class="thresholds"),
    "on exact examples": make_scenario(
        "NearestNeighbour", {"only_exact": True}, function_class="thresholds", horizon=44
    ),
    "transductive": make_scenario("TighterRankTree", function_class=VARIATION_CLASS),
    "mistakes left out": make_scenario(
        "FalseBoundRestart",
        function_class=VARIATION_CLASS,
        predictor={"type": "faulty", "error_rate": 0.5},
    ),
    "in expectation": make_scenario("VisibleDrawHedge", {"bound_factor": 0.1}, horizon=8),
}


@pytest.fixture(autouse=True)
def _temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("kind", FALSE_BOUND_CASES)
def test_false_bound_is_refuted_and_counterexample_replays(kind):
    result = refute(FALSE_BOUND_CASES[kind], trials=60, out="found", progress=False)
    counterexample, file = result.counterexample, Path("found/counterexample.yaml")
    assert counterexample.regret > counterexample.bound
    assert Path("found/counterexample.png").stat().st_size
    games = [simlab.play(file, replicate=n) for n in range(counterexample.replicates)]
    assert games[0].examples.tolist() == counterexample.examples.tolist()
    assert games[0].labels.tolist() == counterexample.labels.tolist()
    assert sum(game.regret for game in games) / len(games) == pytest.approx(counterexample.regret)
    assert games[0].bound == pytest.approx(counterexample.bound)


@pytest.mark.parametrize("kind", ["a constant too small", "in expectation"])
def test_running_counterexample_reports_broken_bound(kind, command, write):
    write("game.yaml", yaml.safe_dump(FALSE_BOUND_CASES[kind]))
    status, output, _ = command("refute", "game.yaml", "--trials", 60)
    assert (status, output.split()[0]) == (1, "REFUTED.")
    status, output, _ = command(*output.splitlines()[-1].split()[1:], "--jobs", 1)
    assert (status, "BROKEN BOUND" in output) == (1, True)


@pytest.mark.parametrize("name", ["Hedge", "SampledHedge", "VisibleDrawHedge", "SingleDrawLearner"])
def test_valid_bound_is_not_refuted(name):
    result = refute(make_scenario(name, horizon=8), trials=60, progress=False)
    assert not result.refuted
    assert "evidence, and no proof" in str(result)
    assert result.closest.ratio > 0.7
    assert not list(Path("results").rglob("counterexample.*"))


def test_valid_bound_that_depends_on_rare_draw_is_not_refuted():
    for seed in range(4):
        game = make_scenario("BiasedDrawLearner", horizon=64, seed=seed)
        assert not refute(game, trials=10, progress=False).refuted


def test_counterexample_is_shrunk_to_minimal_stream():
    def compute_max_regret(horizon):
        """Compute the worst-case regret by backward induction on the count of 1s minus 0s."""
        rate = math.sqrt(8 * math.log(2) / horizon)

        def compute_value(remaining, margin):
            if not remaining:
                return (abs(margin) - horizon) / 2
            high = 1 / (1 + math.exp(-rate * margin))
            return max(
                1 - high + compute_value(remaining - 1, margin + 1),
                high + compute_value(remaining - 1, margin - 1),
            )

        return compute_value(horizon, 0)

    min_horizon = next(
        n for n in range(1, 12) if compute_max_regret(n) > 0.87 * math.sqrt(n * math.log(2) / 2)
    )
    counterexample = refute(
        make_scenario("Hedge", {"bound_factor": 0.87}), trials=150, progress=False
    ).counterexample
    assert len(counterexample.labels) == min_horizon > 1
    assert set(counterexample.examples) <= {0, 1}
    assert len(set(counterexample.examples)) == 1
    assert set(counterexample.labels) == {0, 1}


@pytest.mark.parametrize(
    ("name", "message", "stream"),
    [
        ("OffByOneLearner", "IndexError", "1.0,"),
        ("UnclippedLearner", "outside label_range", ",1.0\n"),
    ],
)
def test_learner_failure_is_reported_with_stream(name, message, stream):
    result = refute(make_scenario(name), trials=60, out="found", progress=False)
    assert message in result.counterexample.failure
    assert len(result.counterexample.labels) == {"OffByOneLearner": 1, "UnclippedLearner": 7}[name]
    assert stream in Path("found/counterexample.csv").read_text()
    with pytest.raises(simlab.GameError, match=message):
        simlab.play("found/counterexample.yaml")


def test_counterexample_for_local_class_replays_from_python():
    class FalseBoundLearner(simlab.Learner):
        def predict(self, t, x):
            return 0.5

        def bound(self):
            return 1

    result = refute(
        make_scenario("Hedge", learners={"mine": FalseBoundLearner}), trials=20, progress=False
    )
    assert simlab.play(result.scenario).regret == 1.5
    assert "simlab.run(result.scenario)" in str(result)


def test_search_includes_scenario_adversary():
    class FixedExampleAdversary(simlab.Adversary):
        def choose_example(self, t):
            return 0.123456

        def choose_label(self, t, x, prediction):
            return 0.0

    class SpecialCaseLearner(simlab.Learner):
        def predict(self, t, x):
            return 1.0 if x == 0.123456 else 0.5

        def bound(self):
            return self.game.horizon / 2

    game = make_scenario(
        "Hedge", horizon=4, adversary=FixedExampleAdversary, learners={"mine": SpecialCaseLearner}
    )
    assert refute(game, trials=20, progress=False).counterexample.examples.tolist() == [0.123456]


def test_invalid_refute_arguments_are_rejected(command, write):
    learners = {"none": "last_label", "misspelt": "rank_tre"}
    write(
        "game.yaml",
        yaml.safe_dump(make_scenario("Hedge", horizon=2, learners=learners), sort_keys=False),
    )
    for arguments, message in [
        ((), "states no bound.*worst_case"),
        (("--learner", "nine"), "Did you mean 'none'"),
        (("--trials", 0), "trials"),
        (("--out", "game.yaml"), "is a file"),
    ]:
        status, _, errors = command("refute", "game.yaml", *arguments)
        assert status == 2
        assert re.search(message, errors)


def test_fixed_stream_plays_one_game_against_random_learner():
    game = simlab.play(FALSE_BOUND_CASES["in expectation"])
    search, stream = BoundSearch(*game.origin[:2]), fixed_stream(game.examples, game.labels)
    search.play(stream)  # The first call sets `is_in_expectation`.
    initial_count = search.game_count
    search.play(stream)
    assert (search.is_in_expectation, search.game_count) == (True, initial_count + 1)


def test_search_covers_every_sweep_point():
    game = FALSE_BOUND_CASES["mistakes left out"] | {"sweep": {"predictor.error_rate": [0, 0.5]}}
    result = refute(game, trials=60, progress=False)
    assert "with predictor.error_rate = 0.5: Regret" in str(result)
    assert simlab.play(result.scenario).regret == result.counterexample.regret


def test_unrefuted_report_lists_fixed_settings_and_counts_only_bounded_games():
    game = make_scenario("Hedge", horizon=6)
    delay_sweep = game | {"sweep": {"timing.label_delay": [0, 1]}}
    single, swept = (
        refute(scenario, trials=20, progress=False) for scenario in (game, delay_sweep)
    )
    # The sweep points share the exhaustive search's budget, which adds a game for each horizon.
    assert swept.games - swept.verified_horizon == single.games - single.verified_horizon
    assert "Not tested with timing.label_delay = 1" in str(swept)
    assert "Tried all 2 settings" in str(swept)
    assert "loss = absolute; function_class = finite; function_class.members = [" in str(swept)


def test_counterexample_is_saved_before_shrinking(monkeypatch):
    def raise_interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(Shrinker, "shrink", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        refute(FALSE_BOUND_CASES["a constant too small"], trials=60, out="found", progress=False)
    game = simlab.play("found/counterexample.yaml")
    assert game.regret > game.bound


def make_error_scenario(trigger, **parameters):
    predictor = {"type": "faulty", "mistakes": 5, **parameters}
    return make_scenario(
        "ErrorSensitiveHedge", {"trigger": trigger}, predictor=predictor, horizon=48
    )


def make_formula_scenario(learner, bound, **overrides):
    return make_scenario("Hedge", learners={"mine": learner}, bound=bound, **overrides)


BALL_METRIC = {"type": "epsilon_ball", "epsilon": 0.05}
ERROR_PATTERN_CASES = {
    **{
        trigger: make_error_scenario(trigger) for trigger in ("burst", "periodic", "first", "alike")
    },
    "far": make_error_scenario("far", errors="derailing"),
    "near": make_error_scenario("near", metric=BALL_METRIC),
}


@pytest.mark.parametrize("kind", ERROR_PATTERN_CASES)
def test_bound_violated_only_by_adversarial_forecast_errors_is_refuted(kind, monkeypatch):
    monkeypatch.setattr(refutation, "DEFAULT_STATES", 0)  # Only `worst_case` chooses the errors.
    game = ERROR_PATTERN_CASES[kind]
    assert not any(simlab.play(game, replicate=n).learner.is_triggered for n in range(10))
    counterexample = refute(game, out="found", progress=False).counterexample
    replay = simlab.play("found/counterexample.yaml", set={"record.rounds": True})
    assert (replay.regret, replay.bound, replay.mistakes.sum()) == (
        counterexample.regret,
        counterexample.bound,
        5,
    )
    table = pl.read_csv("found/counterexample.csv")
    assert table["mistake"].to_list() == replay.mistakes.tolist()
    assert table["forecast"].to_list()[1:] == replay.forecasts[1:].tolist()


def test_forecast_tree_bound_without_mistake_term_is_refuted():
    predictor = {"type": "faulty", "error_rate": 0.5}
    overrides = {"function_class": VARIATION_CLASS, "predictor": predictor, "horizon": 256}
    game = make_formula_scenario("forecast_tree", "2.1*sqrt(2*T)", **overrides)
    result = refute(game, trials=20, progress=False)
    assert simlab.play(result.scenario).regret == result.counterexample.regret
    assert not refute(game | {"bound": None}, trials=20, progress=False).refuted


def test_search_covers_label_drop_seeds():
    class DropSensitiveLearner(simlab.Learner):
        """Learner that predicts 0 from t = 5 on if its first five labels are all dropped."""

        has_label = is_triggered = False

        def predict(self, t, x):
            self.is_triggered |= t == 5 and not self.has_label
            return 0.0 if self.is_triggered else 0.5

        def update(self, t, x, y):
            self.has_label = True

    game = make_formula_scenario(
        DropSensitiveLearner, "T/2", horizon=16, timing={"label_drop_rate": 0.5}
    )
    result = refute(game, trials=300, progress=False)
    assert simlab.play(result.scenario).regret == result.counterexample.regret
    assert result.scenario["seed"] == result.counterexample.seed != 0


def test_switching_bound_without_log_term_is_refuted():
    switching = {"type": "switching", "switches": 3}
    adversary = {"type": "greedy", "dimension": 2}
    game = make_formula_scenario(
        "fixed_share", None, function_class=switching, adversary=adversary, horizon=64
    )
    assert refute(game, bound="sqrt(T*4*log(K)/2)", trials=100, progress=False).refuted
    assert not refute(game, trials=100, progress=False).refuted


def test_cli_refutes_bound_formula_and_run_confirms_violation(command, write):
    write("game.yaml", yaml.safe_dump(make_scenario("Hedge", learners={"mine": "last_label"})))
    status, output, _ = command("refute", "game.yaml", "--bound", "2*sqrt(T)", "--trials", 30)
    assert (status, output.split()[0]) == (1, "REFUTED.")
    status, output, _ = command(*output.splitlines()[-1].split()[1:], "--jobs", 1)
    assert (status, "BROKEN BOUND" in output) == (1, True)
    for arguments in (("--bound", "T^2"), ("--rate", "T", "--bound", "T"), ("--rate", "M")):
        assert command("refute", "game.yaml", "--trials", 5, *arguments)[0] == 2


def test_satisfied_zero_bound_has_ratio_zero():
    class HalfOfBestLoss(simlab.Learner):
        """Against the class {0}, its regret is 0, and its bound is 0 if all labels are 0."""

        def predict(self, t, x):
            return 0.0

        def bound(self):
            return self.played.best_loss / 2

    zero_class = {"type": "finite", "members": [0]}
    game = make_formula_scenario(HalfOfBestLoss, None, function_class=zero_class, horizon=4)
    result = refute(game, trials=20, progress=False)
    assert (result.refuted, result.closest.ratio) == (False, 0)


def test_search_that_ignores_is_finished_keeps_first_counterexample():
    class AllLevels(simlab.SearchingAdversary):
        def search(self, games):
            for label in (0.5, 0.1, 0.0):
                games.play(stream := fixed_stream(np.zeros(4), np.full(4, label)))
            return stream

    game = make_formula_scenario("constant", 1, horizon=4)
    setup, name, _ = simlab.play(game).origin
    search = BoundSearch(
        setup.override_keys(adversary=simlab.Spec.parse(simlab.Adversary, AllLevels)), name
    )
    assert search.find_counterexample().labels.tolist() == [0.1] * 4
    assert search.is_finished


class PatternSensitiveLearner(simlab.Learner):
    """Learner that predicts 0.5, but 0 after its first eight labels equal one pattern."""

    history = ()

    def predict(self, t, x):
        return 0.0 if self.history == (1, 0, 0, 1, 1, 1, 0, 1) else 0.5

    def update(self, t, x, y):
        self.history = (*self.history, y)[:8]


def test_exhaustive_search_finds_violation_after_one_prefix():
    ones = {"type": "finite", "members": [1]}
    game = make_formula_scenario(
        PatternSensitiveLearner, "T/2 - L", function_class=ones, horizon=12
    )
    result = refute(game, trials=150, progress=False)
    assert result.counterexample.labels.tolist() == [1, 0, 0, 1, 1, 1, 0, 1, 1]
    assert result.verified_horizon == 8


@pytest.mark.parametrize(("min_horizon", "start"), [(1, ""), (4, "from T = 4 ")])
def test_summary_states_verified_horizons(min_horizon, start):
    game = make_scenario("Hedge", horizon=6)
    result = refute(game, trials=60, min_horizon=min_horizon, progress=False)
    assert result.verified_horizon == 6
    assert f"0/1 labels at one example breaks the bound {start}up to T = 6." in str(result)
    assert result.closest.horizon >= min_horizon


@pytest.mark.parametrize(
    ("name", "min_horizon", "reason"),
    [("SampledHedge", 1, "no random numbers"), ("Hedge", 30, "exceeds its budget")],
)
def test_summary_states_why_nothing_is_verified(name, min_horizon, reason):
    game = make_scenario(name, horizon=min_horizon + 1)
    result = refute(game, trials=8, min_horizon=min_horizon, progress=False)
    assert result.verified_horizon is None
    assert re.search(f"Nothing is proved: .*{reason}", str(result))


def test_counterexample_is_not_shrunk_below_min_horizon():
    game = make_formula_scenario("constant", "T/4")
    for min_horizon in (1, 11):
        result = refute(game, trials=20, min_horizon=min_horizon, progress=False)
        assert len(result.counterexample.labels) == min_horizon


@pytest.mark.parametrize("options", [{"min_horizon": 33}, {"min_horizon": 0}, {"jobs": 1.5}])
def test_invalid_min_horizon_or_jobs_is_rejected(options):
    with pytest.raises(simlab.InputError, match=next(iter(options))):
        refute(make_scenario("Hedge"), **options)


@pytest.mark.parametrize("option", ["bound", "rate"])
def test_closest_game_is_saved_and_replays(option):
    predictor = {"type": "faulty", "mistakes": 2}
    game = make_scenario(
        "ErrorSensitiveHedge", {"trigger": "first"}, predictor=predictor, horizon=8
    )
    result = refute(game, trials=10, out="out", progress=False, **{option: "T"})
    replay = simlab.play("out/worst_game.yaml")
    assert (replay.regret, len(replay.labels)) == (
        pytest.approx(result.closest.regret),
        result.closest.horizon,
    )
    assert pl.read_csv("out/worst_game.csv")["mistake"].sum() == 2
    assert Path("out/worst_game.png").stat().st_size
    assert ("bound" in result.scenario) == (option == "bound")


def test_plot_shows_regret_of_each_prefix_and_bound():
    game = simlab.play(make_scenario("Hedge"))
    figure = game.plot()
    curve, bound = figure.axes[-1].lines
    losses, ones = abs(game.predictions - game.labels).cumsum(), game.labels.cumsum()
    expected = losses - np.minimum(ones, np.arange(1, 33) - ones)
    assert curve.get_ydata() == pytest.approx([0, *expected])
    assert bound.get_ydata()[0] == game.bound
    assert "example" in [text.get_text() for text in figure.legends[0].texts]


def test_plot_of_table_names_its_column_and_shows_total_loss():
    data = {"$price$": [0.1, 0.5, 0.3, 0.9], "y": [1.0, 2.0, 4.0, 3.0]}
    table = {"type": "replay", "data": pl.DataFrame(data), "example": "$price$", "label": "y"}
    game = simlab.play({"adversary": table, "learners": {"last": "last_label"}})
    figure = game.plot()
    assert figure.legends[0].texts[0].get_text() == r"\$price\$"
    assert figure.axes[-1].lines[0].get_ydata()[-1] == pytest.approx(game.learner_loss)


@pytest.mark.parametrize("bound", [None, "0.85*T**0.4"], ids=["file", "local class"])
def test_result_does_not_depend_on_jobs(bound, monkeypatch):
    class LocalLearner(simlab.Learner):
        step: float = 0.3
        level = 0.5

        def predict(self, t, x):
            return self.level

        def update(self, t, x, y):
            self.level += self.step * (y - self.level)

    def call_function(*arguments, **options):
        states.append(original(*arguments, **options))
        return states[-1]

    states, original = [], WorkerPool.call_function
    monkeypatch.setattr(WorkerPool, "call_function", call_function)
    monkeypatch.setattr(parallel, "_MIN_PARALLEL_SECONDS", 0)
    game = make_formula_scenario(LocalLearner, bound) if bound else make_scenario("Hedge")
    serial = refute(game, trials=15, jobs=1, progress=False)
    assert not states
    result = refute(game, trials=15, jobs=2, progress=False)
    assert len(states) > 3
    assert all(states)
    assert result.refuted == bool(bound)
    assert (str(result), result.games, result.closest) == (
        str(serial),
        serial.games,
        serial.closest,
    )
