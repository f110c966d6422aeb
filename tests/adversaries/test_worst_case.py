import math
from itertools import combinations, product

import numpy as np
import pytest

import simlab
from simlab.plugins.searching import SearchingAdversary, fixed_stream

ENDPOINT_CLASS = {"type": "finite", "members": [0, 1]}


def make_scenario(learner, trials, search=None, **overrides):
    adversary = {"type": "worst_case", "trials": trials, **(search or {})}
    scenario = {"horizon": 32, "function_class": ENDPOINT_CLASS, "adversary": adversary}
    return scenario | {"learners": {"it": learner}} | overrides


class Hedge(simlab.Learner):
    def start(self):
        self.label_margin = 0.0

    def predict(self, t, x):
        return 1 / (1 + math.exp(-0.4 * self.label_margin))

    def update(self, t, x, y):
        self.label_margin += 2 * y - 1


class SampledHedge(Hedge):
    def predict(self, t, x):
        mean = super().predict(t, x)
        return simlab.Draw(self.rng.random() < mean, mean)


def compute_hedge_max_regret(horizon):
    """Compute the worst-case regret by backward induction on the count of 1s minus 0s."""
    margins = np.arange(-horizon, horizon + 1)
    high, value = 1 / (1 + np.exp(-0.4 * margins)), (abs(margins) - horizon) / 2
    for _ in range(horizon):
        value = np.maximum(1 - high + np.roll(value, -1), high + np.roll(value, 1))
    return value[horizon]


def test_search_approaches_exact_worst_case_regret():
    assert (
        0.97
        <= simlab.play(make_scenario(Hedge, 400)).regret / compute_hedge_max_regret(32)
        <= 1 + 1e-9
    )


def test_search_maximizes_expected_regret_of_randomized_learner():
    game = simlab.play(make_scenario(SampledHedge, 400))
    margins = np.append(0, (2 * game.labels - 1).cumsum()[:-1])
    expected = abs(1 / (1 + np.exp(-0.4 * margins)) - game.labels).sum() - game.best_loss
    assert 0.97 <= expected / compute_hedge_max_regret(32) <= 1 + 1e-9


def test_reported_game_uses_draws_independent_of_search():
    draws = []

    class RandomLearner(simlab.Learner):
        def start(self):
            draws.append(self.rng.random())

        def predict(self, t, x):
            return simlab.Draw(self.rng.integers(2), 0.5)

    simlab.play(make_scenario(RandomLearner, 30))
    assert len(set(draws)) == len(draws) == 31
    simlab.play(make_scenario(RandomLearner, 1, adversary="greedy"))
    assert draws[-1] == draws[-2]


@pytest.mark.parametrize("trials", [1, 2, 7, 12, 20, 45])
def test_search_plays_configured_trial_count(trials):
    starts = []

    class CountingHedge(Hedge):
        def start(self):
            starts.append(super().start())

    simlab.play(make_scenario(CountingHedge, trials, function_class="thresholds"))
    assert len(starts) == trials + 1


def test_small_game_with_fixed_examples_is_enumerated_and_reported(tmp_path):
    overrides = {"horizon": 6, "function_class": "monotone"}
    scenario = make_scenario("rank_tree", 64, {"examples": "uniform"}, **overrides)
    game = simlab.play(scenario)
    streams = (fixed_stream(game.examples, np.array(y)) for y in product((0.0, 1.0), repeat=6))
    regrets = [simlab.play(scenario | {"adversary": stream}).regret for stream in streams]
    assert game.regret == pytest.approx(max(regrets))
    results = simlab.run(scenario, tmp_path / "out", jobs=1, progress=False)
    assert "enumerated all 64" in repr(results)


def test_close_examples_force_linear_regret_on_dyadic_tree():
    assert simlab.play(make_scenario("dyadic_tree", 20, function_class="thresholds")).regret >= 16


def test_exact_bisection_forces_linear_regret_on_nearest_neighbour():
    class NearestNeighbour(simlab.Learner):
        def start(self):
            self.label_by_example = {}

        def predict(self, t, x):
            labels = self.label_by_example
            return labels[min(labels, key=lambda other: abs(other - x))] if t else 0.5

        def update(self, t, x, y):
            self.label_by_example[x] = y

    game = simlab.play(make_scenario(NearestNeighbour, 16, function_class="thresholds", horizon=80))
    assert game.regret == 79.5


def test_search_includes_interior_labels():
    constants = {"type": "bounded_variation", "variation": 0}
    assert simlab.play(
        make_scenario(Hedge, 100, function_class=constants)
    ).regret > 2 * compute_hedge_max_regret(32)


@pytest.mark.parametrize(
    ("learner", "overrides"),
    [
        ("rank_tree", {}),
        ("restart", {"predictor": {"type": "faulty", "error_rate": 0.1}}),
        ("dyadic_tree", {"timing": {"label_delay": 3}}),
        ("hedge", {"loss": "zero_one", "function_class": "thresholds"}),
        ("aar", {"loss": "squared", "function_class": "linear", "label_range": [-1, 1]}),
    ],
)
def test_search_regret_exceeds_greedy_regret(learner, overrides):
    shape = {"dimension": 3, "bounds": [-1, 1]} if learner == "aar" else {}
    scenario = make_scenario(learner, 80, shape, **{"function_class": "monotone"} | overrides)
    greedy = scenario | {"adversary": {"type": "greedy", **shape}}
    search_regret, greedy_regret = (
        sum(simlab.play(variant, replicate=n).regret for n in range(2))
        for variant in (scenario, greedy)
    )
    assert search_regret > greedy_regret


def test_sweep_matches_single_games_and_saved_stream_replays(tmp_path):
    scenario = make_scenario("last_label", 20, record={"rounds": True})
    results = simlab.run(scenario, tmp_path, sweep={"horizon": [8, 16]}, jobs=1, progress=False)
    assert results.summary["regret"].to_list() == [
        simlab.play(scenario | {"horizon": horizon}).regret for horizon in (8, 16)
    ]
    saved = {"file": tmp_path / "rounds.parquet", "example": "example", "label": "label"}
    replay = {"type": "replay", **saved, "where": {"horizon": 16}, "bounds": [0, 1]}
    replay_game = simlab.play(
        scenario | {"adversary": replay, "horizon": 16, "label_range": [0, 1]}
    )
    assert replay_game.regret == results.summary["regret"][1]


def test_failure_during_search_suggests_refute():
    class FailingLearner(simlab.Learner):
        def predict(self, t, x):
            return [0.5][int(x)]

    with pytest.raises(simlab.GameError, match=r"(?s)IndexError.*simlab refute"):
        simlab.play(make_scenario(FailingLearner, 200))


def test_user_adversary_can_implement_search():
    class BestLevelAdversary(SearchingAdversary):
        def search(self, games):
            levels = [{"type": "constant", "value": value} for value in (0.1, 1.0, 0.4)]
            candidates = [{"type": "stochastic", "target": level} for level in levels]
            return max(candidates, key=lambda adversary: games.play(adversary).score)

    assert (
        simlab.play(make_scenario("constant", 1, adversary=BestLevelAdversary)).labels.tolist()
        == [1.0] * 32
    )


@pytest.mark.parametrize("error", [KeyError, StopIteration, SystemExit])
def test_search_error_is_attributed_to_adversary(error):
    class FailingAdversary(SearchingAdversary):
        def search(self, games):
            raise error

    with pytest.raises(
        simlab.GameError, match=f"adversary FailingAdversary failed.*{error.__name__}"
    ):
        simlab.play(make_scenario("constant", 1, adversary=FailingAdversary))


class RestartingHedge(Hedge, simlab.ForecastLearner):
    """Hedge that resets `label_margin` after each forecast mistake."""

    def on_forecast(self, t):
        self.label_margin = 0.0


def make_worst_predictor(mistakes, **parameters):
    return {"type": "faulty", "mistakes": mistakes, "pattern": "worst", **parameters}


def compute_restarting_regret(labels, mistake_rounds):
    margin = loss = 0
    for t, label in enumerate(labels):
        margin *= t not in mistake_rounds
        loss, margin = loss + abs(1 / (1 + math.exp(-0.4 * margin)) - label), margin + 2 * label - 1
    return loss - min(sum(labels), len(labels) - sum(labels))


@pytest.mark.parametrize("trials", [600, 2000])  # Only 2000 trials allow enumeration.
def test_search_finds_worst_mistake_rounds_and_labels_in_small_game(trials):
    games = product(product((0, 1), repeat=7), combinations(range(1, 7), 2))
    max_regret = max(compute_restarting_regret(*case) for case in games)
    scenario = make_scenario(
        RestartingHedge,
        trials,
        {"examples": "uniform"},
        horizon=7,
        predictor=make_worst_predictor(2),
    )
    assert simlab.play(scenario).regret == pytest.approx(max_regret)


@pytest.mark.parametrize("trials", [150, 500])
def test_search_finds_worst_mistake_rounds_on_fixed_stream(trials):
    adversary = {"type": "stochastic", "target": "step"}
    scenario = make_scenario(RestartingHedge, 1, horizon=14, adversary=adversary)
    game = simlab.play(scenario | {"predictor": make_worst_predictor(3, trials=trials)})
    baseline = simlab.play(scenario | {"predictor": "perfect"})
    assert game.examples.tolist() == baseline.examples.tolist()
    regrets = (
        compute_restarting_regret(game.labels, rounds) for rounds in combinations(range(1, 14), 3)
    )
    assert game.regret == pytest.approx(max(regrets))


@pytest.mark.parametrize("errors", ["isolated", "derailing"])
@pytest.mark.parametrize("metric", ["zero_one", {"type": "epsilon_ball", "epsilon": 0.3}])
@pytest.mark.parametrize("dimension", [1, 2])
def test_searched_errors_match_configured_count_and_replay(errors, metric, dimension):
    overrides = {"function_class": ENDPOINT_CLASS, "record": {"rounds": True}, "horizon": 16}
    predictor = make_worst_predictor(5, errors=errors, metric=metric)
    scenario = make_scenario(
        "forecast_tree", 40, {"dimension": dimension}, predictor=predictor, **overrides
    )
    game = simlab.play(scenario)
    assert game.mistakes.sum() == 5
    wrong_forecasts = {
        int(t) + 1: game.forecasts[t].tolist() for t in np.flatnonzero(game.mistakes)
    }
    columns = {f"x{k}": x for k, x in enumerate(game.examples.reshape(16, -1).T)}
    table = {"data": columns | {"y": game.labels}, "example": list(columns), "label": "y"}
    replay_scenario = scenario | {
        "adversary": {"type": "replay", "bounds": [0, 1], **table},
        "label_range": [0, 1],
        "predictor": {
            "type": "faulty",
            "errors": errors,
            "metric": metric,
            "wrong": wrong_forecasts,
        },
    }
    assert simlab.play(replay_scenario).predictions.tolist() == game.predictions.tolist()


def test_each_isolated_error_adds_half_unit_of_regret():
    overrides = {"horizon": 256, "function_class": {"type": "bounded_variation", "variation": 2}}
    random_predictor = {"type": "faulty", "mistakes": 64}
    baseline = simlab.play(
        make_scenario(
            "forecast_tree", 1, adversary="nested", predictor=random_predictor, **overrides
        )
    )
    worst = simlab.play(
        make_scenario("forecast_tree", 30, predictor=make_worst_predictor(64), **overrides)
    )
    assert worst.regret > 64 / 2 + baseline.regret / 2 > baseline.regret


def test_worst_errors_are_searched_after_user_search():
    class ConstantLabelAdversary(SearchingAdversary):
        def search(self, games):
            ones = {"type": "stochastic", "target": {"type": "constant", "value": 1}}
            games.play(ones)
            return ones

    scenario = make_scenario(
        RestartingHedge,
        1,
        adversary=ConstantLabelAdversary,
        horizon=8,
        predictor=make_worst_predictor(1),
    )
    assert np.flatnonzero(simlab.play(scenario).mistakes).tolist() == [4]
