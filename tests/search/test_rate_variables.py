"""Tests of `--rate` with formulas in statistics and parameters."""

import math
from pathlib import Path

import polars as pl
import pytest
from search.conjectures import VisibleDrawHedge

import simlab
from simlab.search import growth, rates

SCENARIO = {
    "horizon": 16,
    "function_class": {"type": "finite", "members": [0]},
    "adversary": "greedy",
}


class BudgetLearner(simlab.Learner):
    """Against the class {0}, its regret is at most `scale` * sqrt(V), for V labels below 1/2."""

    scale: float = 1.0

    def start(self):
        self.count, self.total = 0, 0.0

    def predict(self, t, x):
        return min(max(self.scale * math.sqrt(self.count) - self.total, 0), 1)

    def update(self, t, x, y):
        if y < 0.5:
            self.total += self.predict(t, x)
            self.count += 1

    def get_statistics(self):
        return {"V": self.count, "C": 3}


class DistanceLearner(simlab.Learner):
    """Its regret against {0} is up to 1/2, and V is tiny, but not 0, if the first label is 0."""

    def predict(self, t, x):
        return 0.0 if t else 0.5

    def update(self, t, x, y):
        if not t:
            self.distance = y

    def get_statistics(self):
        return {"V": self.distance**4 + 1e-15}


@pytest.fixture
def refute_rate(tmp_path, monkeypatch):
    monkeypatch.setattr(rates, "_MIN_HORIZON", 512)
    monkeypatch.setattr(rates, "_FINAL_HORIZON", 1024)

    def run(rate, learner=BudgetLearner, trials=12, **keys):
        scenario = SCENARIO | {"learners": {"it": learner}} | keys
        return simlab.refute(
            scenario, rate=rate, trials=trials, jobs=1, out=tmp_path, progress=False
        )

    return run


def test_true_rate_in_statistic_is_supported(refute_rate):
    result = refute_rate("sqrt(V)*C")
    assert "Supported. The worst regret of 'it' over sqrt(V)*C does not grow with T or V." in str(
        result
    )
    assert "Growth with C is untested" in result.summary
    assert result.constant == pytest.approx(1 / 3, rel=0.01)
    table = pl.read_csv(Path(result.directory, "magnitudes.csv")).filter(variable="V")
    assert table["formula"].to_list() == pytest.approx(3 * table["value"].sqrt())
    assert result.ratios["V"].max() == 512


def test_false_rate_in_statistic_is_rejected(refute_rate):
    result = refute_rate("V**0.25")
    assert (result.verdict, result.growth.variable) == ("rejected", "V")
    assert result.growth.exponent == pytest.approx(0.25, abs=0.02)


def test_positive_regret_at_formula_zero_rejects(refute_rate):
    keys = {"function_class": {"type": "finite", "members": [0, 1]}}
    for learner in ("last_label", VisibleDrawHedge):
        result = refute_rate("sqrt(L*T)", learner, **keys)
        assert (result.refuted, result.growth.variable) == (True, "L")
        assert simlab.play(result.scenario).best_loss == 0


def test_formula_that_is_zero_only_in_short_games_is_supported(refute_rate):
    assert refute_rate("(V+1)*log(T)", DistanceLearner).verdict == "supported"


def test_ratio_that_explodes_near_zero_rejects(refute_rate):
    result = refute_rate("sqrt(V)", DistanceLearner, trials=300)
    assert (result.verdict, result.growth.variable) == ("rejected", "1/V")
    assert refute_rate("sqrt(V)+1", DistanceLearner, trials=300).verdict == "supported"


@pytest.mark.parametrize(
    ("rate", "scales", "verdict", "variable"),
    [
        ("learners.it.scale*sqrt(T)", [0.25, 1, 4], "supported", None),
        ("sqrt(learners.it.scale*T)", [1, 4, 16], "rejected", "learners.it.scale"),
        ("sqrt(learners.it.scale*T)", [1 / 16, 1 / 4, 1], "undecided", None),  # true up to 1
        ("learners.it.scale**2*sqrt(T)", [1 / 16, 1 / 4, 1], "rejected", "1/learners.it.scale"),
        ("learners.it.scale**2*sqrt(T)", [1, 2, 4], "supported", None),  # true from 1 on
    ],
)
def test_rate_in_swept_parameter(refute_rate, rate, scales, verdict, variable):
    result = refute_rate(rate, sweep={"learners.it.scale": scales})
    assert (result.verdict, result.growth and result.growth.variable) == (verdict, variable)


def test_constant_parameter_is_untested(refute_rate):
    summary = refute_rate("learners.it.scale*sqrt(T)").summary
    assert "does not grow with T.\n" in summary
    assert "Growth with learners.it.scale is untested" in summary


def test_growth_of_a_magnitude_alone_rejects_nothing():
    values = [4.0**n for n in range(6)]
    columns = dict.fromkeys(["ratio", "ratio_low", "ratio_high"], pl.col("value") ** 0.25)
    magnitudes = pl.DataFrame({"value": values, "variable": "V"})
    magnitudes = magnitudes.with_columns(**columns, formula=pl.col("value").sqrt())
    ratios = magnitudes.tail(1).with_columns(V="value", horizon=1024)
    for horizon_verdict, expected in (("supported", "undecided"), ("rejected", "rejected")):
        (result,) = growth.measure_statistic_growths(magnitudes, ratios, "V", horizon_verdict)
        assert result.verdict == expected
