"""Tests of the `--rate` option of `simlab refute`."""

import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from search.conjectures import Hedge, VisibleDrawHedge

import simlab
from simlab.adversaries.worst_case.strategies import StreamStrategy
from simlab.scenario.formulas import evaluate_formula
from simlab.search import rates

BASE_SCENARIO = {
    "horizon": 16,
    "function_class": {"type": "finite", "members": [0, 1]},
    "adversary": "greedy",
}
ZERO_SCENARIO = BASE_SCENARIO | {"function_class": {"type": "finite", "members": [0]}}


class KnownRegret(simlab.Learner):
    """Its worst regret against the class {0} is min(T, `regret`)."""

    regret: str = "sqrt(T)"

    def start(self):
        horizon, delay = self.game.horizon, self.game.stated_delays.mean or 0
        values = {"horizon": horizon, "total_delay": delay * horizon}
        self.level = min(float(evaluate_formula(self.regret, values.get)) / horizon, 1)

    def predict(self, t, x):
        return self.level


@pytest.fixture
def refute_rate(tmp_path):
    def run(learner, rate, scenario=BASE_SCENARIO, trials=12):
        scenario = scenario | {"learners": {"it": learner}}
        return simlab.refute(scenario, rate=rate, trials=trials, out=tmp_path, progress=False)

    return run


@pytest.fixture
def short_horizons(monkeypatch):
    monkeypatch.setattr(rates, "_MIN_HORIZON", 512)
    monkeypatch.setattr(rates, "_FINAL_HORIZON", 1024)


def compute_hedge_max_regret(horizon):
    """Return the exact worst case, by backward induction on the lead of the high labels."""
    leads = np.arange(-horizon, horizon + 1)
    high = 1 / (1 + np.exp(-math.sqrt(8 * math.log(2) / horizon) * leads))
    value = (abs(leads) - horizon) / 2
    for _ in range(horizon):
        value = np.maximum(1 - high + np.roll(value, -1), high + np.roll(value, 1))
    return value[horizon]


def judge_table(regret, formula, mistakes=(0,), width=0.0):
    """Return the verdict for each variable, if the worst regret is exactly min(T, `regret`)."""
    rows = []
    for horizon in 2 ** np.arange(15):
        for count in mistakes:
            row = {"horizon": horizon, "mistakes": min(count, horizon - 1)}
            value, worst = (float(evaluate_formula(f, row.get)) for f in (formula, regret))
            ratio = min(worst, horizon) / value
            row |= {"dimension": 1, "total_delay": 0, "formula": value, "ratio": ratio}
            rows.append(row | {"ratio_low": ratio, "ratio_high": ratio * (1 + width)})
    return [growth.verdict for growth in rates.measure_growths(pl.DataFrame(rows))]


@pytest.mark.parametrize(
    ("regret", "formula", "expected"),
    [
        ("16*sqrt(T)", "sqrt(T)", "supported"),
        ("sqrt(T)+80", "sqrt(T)", "supported"),
        ("T**0.65", "sqrt(T)", "rejected"),
        ("sqrt(T)", "sqrt(T)+300", "undecided"),  # The ratio rises, but its increments are level.
        ("0.1*T**0.65+300", "sqrt(T)", "undecided"),  # The ratio falls, but its increments rise.
        ("sqrt(T)*min(2,max(1,T/4096))", "sqrt(T)", "undecided"),  # a single jump
    ],
)
def test_verdict_on_the_horizon(regret, formula, expected):
    assert judge_table(regret, formula) == [expected]


@pytest.mark.parametrize(
    ("regret", "formula", "mistakes", "expected"),
    [
        ("sqrt((M+1)*T)", "sqrt((M+1)*T)", (0, 3, 15), "supported"),
        ("sqrt((M+1)*T)", "sqrt(T)", (0, 3, 15), "rejected"),
        ("sqrt((M+1)*T)", "sqrt(T)", (0, 15), "undecided"),
        ("sqrt((M+1)*T)", "(sqrt(M)+1)*sqrt(T)", (0, 3, 15), "undecided"),
        ("sqrt((M+1)*T)", "(sqrt(M)+20)*sqrt(T)", (1, 7, 31), "undecided"),
        ("sqrt((M+1)*T)", "(sqrt(M)+20)*sqrt(T)", (0, 3, 15), "undecided"),
        ("sqrt((M+1)*T)", "(M+1)**0.35*sqrt(T)", (0, 3, 15, 63), "rejected"),
    ],
)
def test_verdict_on_the_mistakes(regret, formula, mistakes, expected):
    assert judge_table(regret, formula, mistakes) == ["supported", expected]


def test_growth_below_the_maximum_ratio_is_no_evidence():
    # With M = 1 the ratio rises at every horizon, but stays below the ratio with M = 0.
    assert judge_table("min(sqrt(T),T/(1+200*M))", "sqrt(T)", (0, 1))[0] == "supported"


@pytest.mark.parametrize("regret", ["sqrt(T)", "T**0.65"])
def test_wide_interval_leaves_the_rate_undecided(regret):
    assert judge_table(regret, "sqrt(T)", width=0.5) == ["undecided"]


def test_true_rate_is_supported_with_its_constant(refute_rate, short_horizons):
    result = refute_rate(Hedge, "sqrt(T)", BASE_SCENARIO | {"horizon": 32}, 200)
    exact = {n: compute_hedge_max_regret(n) / math.sqrt(n) for n in result.ratios["horizon"]}
    assert (result.verdict, result.refuted, result.growth) == ("supported", False, None)
    assert 0.97 * exact[32] <= result.constant <= max(exact.values()) + 1e-9
    assert Path(result.directory, "ratios.png").stat().st_size


def test_false_rate_is_rejected_with_its_exponent(refute_rate, short_horizons):
    result = refute_rate(Hedge, "T**(1/3)", trials=30)
    assert (result.verdict, result.refuted, result.constant) == ("rejected", True, None)
    assert result.growth.variable == "T"
    assert result.growth.exponent == pytest.approx(1 / 6, abs=0.04)


def test_rate_holds_although_regret_is_linear_in_short_games(refute_rate):
    result = refute_rate({"type": KnownRegret, "regret": "14*sqrt(T)"}, "T**0.65", ZERO_SCENARIO)
    assert (result.verdict, result.ratios["horizon"].max()) == ("supported", 16_384)
    assert "looks loose" in result.summary


def test_logarithmic_growth_is_reported(refute_rate, short_horizons):
    learner = {"type": KnownRegret, "regret": "0.1*sqrt(T)*log(T+1)"}
    assert "log(T)**1.0" in refute_rate(learner, "sqrt(T)", ZERO_SCENARIO).summary


def test_rate_must_allow_for_the_mistakes(refute_rate, short_horizons):
    scenario = BASE_SCENARIO | {
        "function_class": "thresholds",
        "predictor": {"type": "faulty", "mistakes": 0},
        "sweep": {"predictor.mistakes": [0, 3, 15]},
    }
    assert not refute_rate("restart", "sqrt((M+1)*T)", scenario, 20).refuted
    assert refute_rate("restart", "sqrt(T)", scenario, 20).growth.variable == "M + 1"


def test_two_delays_are_too_few(refute_rate, short_horizons):
    scenario = ZERO_SCENARIO | {"sweep": {"timing.label_delay": [0, 3]}}
    result = refute_rate({"type": KnownRegret, "regret": "sqrt(T+D)"}, "sqrt(T)", scenario)
    assert result.verdict == "undecided"
    assert "Growth with D is untested" in result.summary


def test_costly_search_is_undecided(refute_rate, monkeypatch):
    monkeypatch.setattr(rates, "_MAX_SEARCH_SECONDS", 0)
    result = refute_rate("last_label", "sqrt(T)")
    assert (result.verdict, result.ratios["horizon"].max()) == ("undecided", 16)


def test_constant_of_a_random_learner_is_a_lower_limit(refute_rate, monkeypatch):
    monkeypatch.setattr(rates, "_MIN_HORIZON", 128)
    monkeypatch.setattr(rates, "_FINAL_HORIZON", 128)
    result = refute_rate(VisibleDrawHedge, "sqrt(T)")
    constant = max(compute_hedge_max_regret(n) / math.sqrt(n) for n in result.ratios["horizon"])
    assert 0.5 * constant < result.constant <= constant


def test_strategy_scales_to_a_longer_horizon():
    variants = StreamStrategy(8, switch_fraction=0.75).scale_to_horizon(4, 256)
    expected = {(8, 64), (8, 32), (8, 16), (16, 64), (32, 64)}
    assert {(v.point_count, 256 * (1 - v.switch_fraction)) for v in variants} == expected
