"""Confidence intervals for loss differences and ratios, on processes with a known mean."""

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import simlab
from simlab.analysis.differences import estimate_loss_ratio, estimate_mean_difference

TIMESTAMP_COUNT, SAMPLE_COUNT = 500, 1000


def apply_ar1_filter(noise, correlation):
    return lfilter([1], [1, -correlation], noise)[..., -TIMESTAMP_COUNT:]


def sample_differences(kind):
    noise, other_noise = np.random.default_rng(0).normal(
        size=(2, SAMPLE_COUNT, TIMESTAMP_COUNT + 200)
    )
    return {
        "independent": lambda: apply_ar1_filter(noise, 0),
        "alternating": lambda: apply_ar1_filter(noise, -0.5),
        "persistent": lambda: apply_ar1_filter(noise, 0.9),
        "a week ahead": lambda: lfilter(np.ones(7), [1], noise)[:, -TIMESTAMP_COUNT:],
        "absolute errors": lambda: (
            abs(apply_ar1_filter(noise, 0.9)) - abs(apply_ar1_filter(other_noise, 0.9))
        ),
        "squared errors": lambda: (
            apply_ar1_filter(noise, 0.8) ** 2 - apply_ar1_filter(other_noise, 0.8) ** 2
        ),
    }[kind]()


@pytest.mark.parametrize(
    "kind",
    [
        "independent",
        "alternating",
        "persistent",
        "a week ahead",
        "absolute errors",
        "squared errors",
    ],
)
def test_difference_interval_covers_true_mean(kind):
    means, half_widths = np.transpose(
        [
            estimate_mean_difference(3 + d, np.ones(TIMESTAMP_COUNT))
            for d in sample_differences(kind)
        ]
    )
    assert 0.9 <= np.mean(abs(means - 3) <= half_widths) <= 0.98


def test_interval_that_ignores_autocorrelation_undercovers():
    differences = sample_differences("persistent")
    assert (
        np.mean(abs(differences.mean(1)) <= 1.96 * differences.std(1) / TIMESTAMP_COUNT**0.5) < 0.5
    )


def test_duplicate_series_do_not_narrow_interval(tmp_path):
    walk = np.random.default_rng(0).normal(size=200).cumsum()

    def compute_comparison(copies):
        days, shops = np.divmod(np.arange(200 * copies), copies)
        data = {"day": np.datetime64("2021-01-01") + days, "shop": shops, "y": walk[days]}
        table = {"type": "replay", "data": data, "time": "day", "series": "shop", "label": "y"}
        learners = {"week": {"type": "last_label", "lag": "7d"}, "last": "last_label"}
        scenario = {"adversary": table | {"lags": "7d"}, "learners": learners}
        results = simlab.run(scenario, tmp_path, jobs=1, progress=False)
        assert "worse" in repr(results)
        return results.comparison.drop("series_count").row(0)

    differences = abs(walk[7:] - walk[:-7]) - abs(np.diff(walk)[6:])
    single_series = compute_comparison(1)
    assert single_series[:3] == ("week", "last", pytest.approx(differences.sum() / 199))
    assert compute_comparison(20) == pytest.approx(single_series)


def test_ratio_interval_covers_the_true_ratio():
    rng, covered = np.random.default_rng(0), []
    times, series = np.divmod(np.arange(200 * 4), 4)
    scales = 100.0**series
    for _ in range(400):
        shared = rng.normal(size=200)[times]
        losses, baseline = (abs(shared + rng.normal(size=800)) * scales for _ in range(2))
        _, low, high = estimate_loss_ratio(0.7 * losses, baseline, series, times)
        covered.append(low <= 0.7 <= high)
    assert 0.9 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize(
    ("losses", "baseline", "expected"),
    [
        ((1, 3), (2, 6), 0.5),
        ((1, 0), (2, 0), 0.5),
        ((1, 5), (3, 0), (1 / 4 + 1) / (3 / 4)),
        ((1, 1), (0, 0), np.inf),
        ((0, 0), (0, 0), 1),
        ((-1, 1), (2, 2), np.nan),
    ],
)
def test_ratio_of_constant_losses(losses, baseline, expected):
    times, series = np.divmod(np.arange(40), 2)
    arrays = (np.array(values, float)[series] for values in (losses, baseline))
    assert estimate_loss_ratio(*arrays, series, times)[0] == pytest.approx(expected, nan_ok=True)


def test_ratio_is_invariant_to_scale_of_one_series(tmp_path):
    days, shops = np.divmod(np.arange(100 * 4), 4)
    noise = np.random.default_rng(0).normal(size=(100, 4))
    # `last_label` has the lower loss on shop 0 (a random walk), and `constant` on the others.
    labels = np.where(shops == 0, 20 + noise[:, 0].cumsum()[days], noise.ravel())

    def run_backtest(scale):
        data = {"day": days, "shop": shops, "y": labels * np.where(shops == 0, scale, 1)}
        table = {"type": "replay", "data": data, "time": "day", "series": "shop", "label": "y"}
        learners = {"zero": {"type": "constant", "value": 0}, "last": "last_label"}
        scenario = {"adversary": table | {"lags": 1}, "learners": learners}
        return simlab.run(scenario, tmp_path, jobs=1, progress=False)

    small = run_backtest(1).comparison.row(0, named=True)
    results = run_backtest(1e6)
    large = results.comparison.row(0, named=True)
    assert large["difference"] > 1e5 * small["difference"] > 0
    for name in ("ratio", "ratio_low", "ratio_high"):
        assert large[name] == pytest.approx(small[name])
    zero, last = (results.series.filter(learner=n)["mean_absolute_error"] for n in ("zero", "last"))
    expected = (zero / (zero + last)).sum() / (last / (zero + last)).sum()
    assert large["ratio"] == pytest.approx(expected)
    assert "3 of 4" in repr(results).partition("equal weight for each series")[2]

    # Keep only the columns that simlab 0.3.0 wrote.
    path = tmp_path / "comparison.csv"
    pl.read_csv(path).select("learner", "baseline", "difference", "low", "high").write_csv(path)
    report = repr(simlab.load(tmp_path))
    assert "less that of the best baseline" in report
    assert "equal weight" not in report
