"""Runs and searches in which a certain and wrong prediction has infinite loss."""

import math

import numpy as np
import polars as pl
import pytest

import simlab
from simlab.report import publish_report
from simlab.search import bound_search

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


class Coins(simlab.Adversary):
    def commit_examples(self):
        return np.zeros(self.game.horizon)

    def commit_labels(self, examples):
        return np.resize([1.0, 1.0, 0.0], len(examples))


class Fixed(simlab.Learner):
    value: float = 0.5

    def predict(self, t, x):
        return self.value


class CertainLate(simlab.Learner):
    """Predicts 1 from round `first` on."""

    first: int = 2

    def predict(self, t, x):
        return 1.0 if t >= self.first else 0.5


class RarelyCertain(simlab.Learner):
    def start(self):
        self.prediction = 0.5 if self.rng.integers(8) else 1.0

    def predict(self, t, x):
        return self.prediction

    def is_random(self):
        return True


def make_class(*values):
    return {"type": "finite", "members": [{"type": "constant", "value": v} for v in values]}


SCENARIO = {
    "horizon": 12,
    "loss": "log",
    "function_class": make_class(0.25, 0.75),
    "adversary": Coins,
    "learners": {"certain": CertainLate, "even": Fixed},
}


@pytest.fixture(autouse=True)
def skip_slow_report(monkeypatch):
    monkeypatch.setattr("simlab.api.report_process.publish_report", lambda *_, **__: None)


@pytest.fixture
def run_scenario(tmp_path):
    return lambda **keys: simlab.run(SCENARIO | keys, tmp_path / "out", jobs=1, progress=False)


@pytest.fixture
def refute(tmp_path):
    def refute_scenario(keys, **options):
        options = {"trials": 30, "jobs": 1, "out": tmp_path, "progress": False} | options
        return simlab.refute(SCENARIO | keys, **options)

    return refute_scenario


def test_play_gives_infinite_regret_and_figure_says_so():
    game = simlab.play(SCENARIO)
    assert game.regret == game.learner_loss == math.inf
    assert "infinite from 3 on" in game.plot().axes[-1].get_xlabel()


def test_run_keeps_infinity_in_tables_and_report(run_scenario):
    keys = {"replicates": 2, "bound": "T", "record": {"rounds": True}}
    keys["sweep"] = {"horizon": [2, 6, 12], "learners.even.value": [0.5, 1.0]}
    results = run_scenario(**keys)
    publish_report(results, "tex")
    is_infinite = (pl.col("learner") == "certain") & (pl.col("horizon") > 2)
    for table in results.summary, results.table(), results.regret, results.rounds:
        assert not any(c.is_nan().any() for c in table.iter_columns() if c.dtype.is_float())
    assert set(results.summary.filter(is_infinite)["regret"]) == {math.inf}
    means = results.table().filter(is_infinite).select("regret", "regret_low", "regret_high")
    assert set(means.to_numpy().flat) == {math.inf}
    rates = pl.read_csv(results.folder / "rates.csv").filter(learner="certain").row(0, named=True)
    assert (rates["exponent"], rates["left_out"].count("6, 12 (mean infinite)")) == (None, 1)
    assert [verdict.outcome for verdict in results.verdicts] == ["BROKEN BOUND"] * 4
    note = "The loss is infinite for certain in 4 of 6 games, even in 4 of 12 games."
    assert note in " ".join(repr(results).split())
    assert note in " ".join(results.plot().texts[0].get_text().split())
    assert "nan" not in repr(results)
    assert r"$\infty$" in (results.folder / "table.tex").read_text()
    assert note in (results.folder / "report.html").read_text()


def test_stored_infinite_game_is_reused(run_scenario):
    keys = {"learners": {"a": {"type": "constant", "value": 1}}}
    keys["adversary"] = {"type": "greedy", "labels": "flip"}
    first, second = (run_scenario(**keys).summary for _ in range(2))
    assert first["regret"][0] == math.inf
    assert first.equals(second)  # including `seconds`


def test_one_infinite_game_breaks_a_bound_in_expectation(run_scenario):
    results = run_scenario(learners={"a": RarelyCertain}, replicates=32, bound=1000)
    assert 0 < results.summary["regret"].is_infinite().sum() < 32
    (verdict,) = results.verdicts
    assert (verdict.outcome, "infinite in replicate" in verdict.text) == ("BROKEN BOUND", True)


def test_claims_on_infinite_means(run_scenario):
    claims = [
        ({"at_most": 1e300}, "FAILED"),
        ({"at_most": "T"}, "FAILED"),
        ({"at_least": 5}, "held"),
        ({"near": 1, "tolerance": 5}, "FAILED"),
        ({"below": "even"}, "FAILED"),
        ({"learner": "even", "below": "certain"}, "held"),
        ({"matches": "even", "tolerance": 1}, "FAILED"),
        ({"below": "twin"}, "UNDECIDED"),
        ({"exponent": [0, 1]}, "FAILED"),
        ({"exponent": [0.5, None]}, "UNDECIDED"),
        ({"learner": "rare", "at_most": 1000}, "FAILED"),
    ]
    results = run_scenario(
        learners=SCENARIO["learners"] | {"twin": CertainLate, "rare": RarelyCertain},
        expect=[{"learner": "certain"} | claim for claim, _ in claims],
        sweep={"horizon": [3, 6, 12]},
        replicates=24,
        record={"checkpoints": 1},
    )
    assert [verdict.outcome for verdict in results.verdicts] == [outcome for _, outcome in claims]


def test_tuning_prefers_a_finite_regret(run_scenario):
    results = run_scenario(learners={"a": Fixed}, tune={"learners.a.value": [1.0, 0.6, 0.0]})
    assert results.summary["learners.a.value"].to_list() == [0.6]


def test_backtest_compares_infinite_losses(tmp_path):
    (file := tmp_path / "rain.csv").write_text("rain\n" + "1\n1\n0\n" * 10)
    learners = {"even": Fixed, "certain": CertainLate, "last": "last_label"}
    scenario = {"loss": "log", "label_range": [0, 1], "learners": learners}
    scenario["adversary"] = {"type": "replay", "file": file, "label": "rain", "lags": [1]}
    results = simlab.run(scenario, tmp_path / "out", jobs=1, progress=False)
    rows = results.comparison.select("learner", "difference", "low", "high").rows()
    assert rows == [("even", *[-math.inf] * 3), ("certain", None, None, None)]
    assert "nan" not in repr(results)


@pytest.mark.parametrize("options", [{"trials": 60}, {"exhaustive": True}])
@pytest.mark.parametrize("members", [(0.25, 0.75), (0.0, 1.0)])
def test_worst_case_finds_infinite_regret_on_a_stream_with_a_finite_best_loss(options, members):
    keys = {"adversary": {"type": "worst_case", **options}, "function_class": make_class(*members)}
    game = simlab.play(SCENARIO | keys | {"horizon": 5})
    assert (game.regret, math.isfinite(game.best_loss)) == (math.inf, True)


@pytest.mark.parametrize(
    ("learner", "options", "horizon"),
    [
        (CertainLate, {"bound": "1000*T"}, 3),
        (CertainLate, {"bound": "1000*T", "min_horizon": 40}, 40),
        (CertainLate, {"rate": "T"}, 3),
        ({"type": CertainLate, "first": 40}, {"rate": "T"}, 41),
        (RarelyCertain, {"bound": "1000*T"}, 1),
        (RarelyCertain, {"rate": "T"}, 1),
    ],
)
def test_refute_shrinks_and_saves_infinite_regret(refute, tmp_path, learner, options, horizon):
    result = refute({"learners": {"a": learner}, "horizon": 40}, **options)
    game = result.counterexample
    assert (game.regret, game.failure) == (math.inf, None)
    assert horizon <= len(game.labels) <= 1.125 * horizon
    assert "REFUTED" in result.summary
    assert result.verdict == ("rejected" if "rate" in options else None)
    replay = simlab.run(result.scenario, tmp_path / "replay", jobs=1, progress=False)
    assert [verdict.outcome for verdict in replay.verdicts] == ["BROKEN BOUND"]
    assert replay.summary["regret"][-1] == math.inf


def test_infinite_best_loss_is_an_error_in_play_and_skipped_in_a_search(refute):
    keys = {"function_class": make_class(0.0, 1.0), "learners": {"even": Fixed}}
    with pytest.raises(simlab.GameError, match="regret is undefined: by round 3"):
        simlab.play(SCENARIO | keys | {"horizon": 3})
    result = refute(keys, bound="T*log(2) + L")
    assert (result.refuted, result.closest.ratio) == (False, pytest.approx(1))
    game = simlab.play(SCENARIO | keys | {"adversary": {"type": "worst_case", "trials": 200}})
    assert game.regret == pytest.approx(12 * math.log(2))


@pytest.mark.parametrize("invalid", [math.nan, -math.inf])
def test_nan_and_negative_infinity_stay_errors(refute, invalid):
    class InvalidLoss(simlab.Loss):
        def value(self, prediction, label):
            return invalid if (prediction, label) == (1, 0) else abs(prediction - label)

    with pytest.raises(simlab.GameError, match=r"round 3 .* not a finite number"):
        simlab.play(SCENARIO | {"loss": InvalidLoss})
    assert "not a finite number" in refute({"loss": InvalidLoss}, bound="T").counterexample.failure


@pytest.mark.parametrize("options", [{"bound": "1000*T"}, {"rate": "T"}])
def test_infinite_draw_that_no_replay_repeats_still_refutes(refute, monkeypatch, options):
    replay_game = bound_search.record_game

    def replay_without_certainty(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(RarelyCertain, "predict", lambda self, t, x: 0.5)
            return replay_game(*arguments)

    monkeypatch.setattr(bound_search, "record_game", replay_without_certainty)
    monkeypatch.setattr(bound_search, "_MAX_REPLICATES", 4)
    result = refute({"learners": {"a": RarelyCertain}}, **options)
    game = result.counterexample
    assert (result.refuted, game.regret, game.is_reproduced) == (True, math.inf, False)
    assert "4 replays missed it" in result.summary
    assert "Raise `replicates`" in result.summary
