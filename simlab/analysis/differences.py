"""Confidence intervals for the difference of two losses (Diebold and Mariano, 1995)."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.fft import dct

from simlab.analysis.estimates import CONFIDENCE, compute_t_quantile
from simlab.arrays import Floats, Integers

# The spectrum is approximately flat over this fraction of the effective sample size.
_FLAT_SPECTRUM_FRACTION = 0.3
_MIN_TIMESTAMPS = 8


def estimate_mean_difference(totals: NDArray[Any], counts: NDArray[Any]) -> tuple[float, float]:
    """Return the mean loss difference and its interval's half-width (NaN under 8 timestamps).

    `totals` and `counts` hold the sum and the number of differences at each of n timestamps, in
    order, so correlated series count once. The long-run variance is the mean square of the first B
    cosine coefficients, which gives Student's t with B degrees of freedom (Müller, 2007). B is
    0.4·n^⅔ (Lazarus, Lewis, Stock and Watson, 2018), or as low as about n^¼ if the differences are
    autocorrelated. An infinite difference is certain, so its half-width is 0.
    """
    mean, n = float(totals.sum() / counts.sum()), len(totals)
    if not math.isfinite(mean):
        return mean, 0.0
    if n < _MIN_TIMESTAMPS:
        return mean, math.nan
    residuals = totals - mean * counts
    target = min(0.4 * n ** (2 / 3), _FLAT_SPECTRUM_FRACTION * _estimate_effective_size(residuals))
    term_count = int(max(target, n**0.25 - 1, 2))
    variance = np.mean(dct(residuals, norm="ortho")[1 : term_count + 1] ** 2)
    error = math.sqrt(variance * n) / counts.sum()
    return mean, float(compute_t_quantile((1 + CONFIDENCE) / 2, term_count) * error)


def estimate_loss_ratio(
    losses: Floats, baseline_losses: Floats, series: Integers, times: Integers
) -> tuple[float, float, float]:
    """Estimate the ratio of `losses` to `baseline_losses`, weighting all `series` equally.

    Each series' losses are divided by the sum of both learners' losses on it, which is positive
    even where the baseline's is 0. A series on which both are 0 is ignored.

    Parameters
    ----------
    losses, baseline_losses
        The loss of each round.
    series, times
        The index of each round's series and of its time, from 0.

    Returns
    -------
    ratio, low, high
        The ratio of the scaled totals, and its confidence interval by `estimate_mean_difference`.
        The interval is NaN if one total is 0. All three are NaN if a loss is negative or infinite.
    """
    sums = losses + baseline_losses
    if not (np.isfinite(sums).all() and min(losses.min(), baseline_losses.min()) >= 0):
        return math.nan, math.nan, math.nan
    if not sums.any():
        return 1.0, 1.0, 1.0
    scales = np.bincount(series, sums)
    scales = np.where(scales > 0, scales, 1)[series]
    # The learner's fraction f of the scaled losses is bounded, and the ratio is f / (1 - f).
    fraction, half_width = estimate_mean_difference(
        np.bincount(times, losses / scales), np.bincount(times, sums / scales)
    )
    if not (losses.any() and baseline_losses.any()):
        half_width = math.nan
    fractions = np.clip([fraction, fraction - half_width, fraction + half_width], 0, 1)
    with np.errstate(divide="ignore"):
        ratio, low, high = (fractions / (1 - fractions)).tolist()
    return ratio, low, high


def _estimate_effective_size(residuals: Floats) -> float:
    """Estimate the effective sample size of `residuals`, modelled as an AR(1) process.

    Take the minimum over block sums too, because noise can mask a slow drift at lag 1.
    """
    size = _compute_ar1_effective_size(residuals, 0.0)
    while len(residuals) >= 16 * _MIN_TIMESTAMPS:
        residuals = residuals[: len(residuals) // 4 * 4].reshape(-1, 4).sum(axis=1)
        size = min(size, _compute_ar1_effective_size(residuals, 3 / math.sqrt(len(residuals))))
    return size


def _compute_ar1_effective_size(residuals: Floats, threshold: float) -> float:
    """Return n·(1 − r)/(1 + r) for lag-1 autocorrelation r, or infinity if r ≤ `threshold`."""
    correlation = float(residuals[1:] @ residuals[:-1]) / (float(residuals @ residuals) or 1)
    if correlation <= threshold:
        return math.inf
    return len(residuals) * (1 - correlation) / (1 + correlation)
