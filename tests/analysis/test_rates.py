"""Intervals and rate fits, compared with closed forms and NumPy, and their nominal coverage."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from synthetic import make_results

from simlab.analysis.estimates import estimate_mean
from simlab.analysis.games import GameArrays
from simlab.analysis.rates import build_rates_table, fit_all_rates, fit_rate

HORIZONS = np.array([1024.0, 4096, 16384, 65536])


def test_mean_interval_matches_student_t():
    values = np.array([[1.0, 2, 6, np.nan], [4, np.nan, np.nan, np.nan]])
    estimate = estimate_mean(values, values + 1)
    half_width = 4.302653 * np.sqrt(7 / 3)  # t for two degrees of freedom; the variance is 7
    assert [estimate.low[0], estimate.high[0]] == pytest.approx([3 - half_width, 4 + half_width])
    assert estimate.minimum[1] == 4
    assert np.isnan(estimate.low[1])


@pytest.mark.parametrize("replicates", [3, 10, 40])
@pytest.mark.parametrize("shared_sigma", [0, 0.3])
def test_exponent_interval_has_95_percent_coverage(replicates, shared_sigma):
    """`shared_sigma` scales noise common to all horizons of a replicate, which share a seed."""
    rng = np.random.default_rng(replicates)
    covered_count = 0
    for _ in range(3000):
        noise = rng.gamma(25, 1 / 25, (4, replicates)) * rng.lognormal(0, shared_sigma, replicates)
        regret = HORIZONS[:, None] ** 0.6 * noise
        rate = fit_rate("exponent", HORIZONS, regret, regret)
        covered_count += rate.low <= 0.6 <= rate.high
    assert 0.93 <= covered_count / 3000 <= 0.97


def test_exponent_interval_covers_sampling_error_of_measured_variable():
    """Regret is constant at each sweep point, so all sampling error is in the variable."""
    rng, covered_count = np.random.default_rng(0), 0
    regret = np.repeat(HORIZONS[:, None] ** 0.6, 10, axis=1)
    for _ in range(1000):
        samples = HORIZONS[:, None] * rng.gamma(25, 1 / 25, regret.shape)
        rate = fit_rate("exponent", samples.mean(axis=1), regret, regret, samples=samples)
        covered_count += rate.low <= 0.6 <= rate.high
    assert 0.93 <= covered_count / 1000 <= 0.98


def test_slopes_match_least_squares_fit_of_means():
    regret = np.random.default_rng(1).uniform(1, 50, (4, 7))
    means, logs = regret.mean(axis=1), np.log(HORIZONS)
    for kind, x, y in [
        ("exponent", logs, np.log(means)),
        ("log_exponent", np.log(logs), np.log(means)),
        ("log_slope", logs, means),
    ]:
        rate = fit_rate(kind, HORIZONS, regret, regret)
        assert rate.value == pytest.approx(np.polyfit(x, y, 1)[0])
        assert rate == fit_rate(kind, HORIZONS, regret, regret)


def test_bracketed_regret_gives_extreme_slopes_over_all_corners():
    min_regret = np.random.default_rng(2).uniform(10, 50, (4, 1))
    max_regret = min_regret + np.array([[1], [9], [4], [7]])
    corners = product(*zip(min_regret[:, 0], max_regret[:, 0], strict=True))
    slopes = [np.polyfit(np.log(HORIZONS), np.log(corner), 1)[0] for corner in corners]
    rate = fit_rate("exponent", HORIZONS, min_regret, max_regret)
    assert (rate.minimum, rate.maximum) == pytest.approx((min(slopes), max(slopes)))


def test_rates_table_separates_sweep_points_and_lists_exclusions(tmp_path):
    learners = {
        "power": lambda game: game["horizon"] ** game["p"],
        "late": lambda game: game["horizon"] if game["horizon"] > 10 else -1,
        "negative": lambda game: -game["horizon"],
        "rounding": lambda game: 1e-13 * game["horizon"],
        "flaky": lambda game: None if game["replicate"] == 1 and game["slope"] == 2 else 5,
    }
    axes = [{"horizon": [1, 10, 100, 1000], "slope": [1, 2, 3, 4]}, {"p": [0.25, 0.75]}]
    games = GameArrays(make_results(tmp_path, learners, axes, replicates=3))
    table = build_rates_table(games, list(fit_all_rates(games)))
    assert table.columns[:5] == ["p", "learner", "exponent", "exponent_low", "exponent_high"]
    power = table.filter(learner="power")
    assert power["exponent"].to_list() == pytest.approx([0.25, 0.75])
    assert table.filter(learner="flaky")["constant"].to_list() == pytest.approx([5, 5])
    assert power["left_out"][0] == "T = 1 (ln T is 0)"
    rows = {row["learner"]: row for row in table.filter(pl.col("p") == 0.25).iter_rows(named=True)}
    assert rows["late"]["exponent"] == pytest.approx(1)
    assert "T = 1, 10 (mean not positive)" in rows["late"]["left_out"]
    assert rows["negative"]["exponent"] is None
    assert rows["negative"]["log_slope"] < 0
    assert rows["rounding"]["exponent"] is None
    assert "1 failed game" in rows["flaky"]["left_out"]
