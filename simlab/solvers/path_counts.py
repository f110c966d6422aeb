"""Logarithms of counts of paths on a grid of values, which cover and pack classes on a line."""

import math

import numpy as np
lazy from scipy.special import gammaln

from simlab.arrays import Floats, Integers
from simlab.core.interval import ValueInterval, count_segments


def compute_log_monotone_count(point_count: int, level_count: int) -> float:
    """Return ln of the number of non-decreasing sequences of `point_count` grid values."""
    return float(_compute_log_binomial(point_count + level_count - 1, np.array(level_count - 1)))


def compute_variation_cover(
    point_count: int, variation: float, width: float, scale: float
) -> float:
    """Return an upper bound on ln N, the log covering number, for any class within `variation`.

    A path on a grid of spacing `scale` moves only when the member is more than `scale` away. The
    member varies by `scale` between any two steps, and by half of that before the first.
    """
    step_count = math.floor(min(variation / scale + 0.5, point_count * (width / scale + 1)))
    moves = np.arange(min(point_count - 1, step_count) + 1)
    paths = (
        moves * math.log(2)
        + _compute_log_binomial(point_count - 1, moves)
        + _compute_log_binomial(step_count, moves)
    )
    return math.log(count_segments(width, scale) + 1) + float(np.logaddexp.reduce(paths))


def compute_variation_packing(
    point_count: int, variation: float, width: float, scale: float
) -> ValueInterval:
    """Bound ln N for all functions within `variation`, by paths more than 2·`scale` apart."""
    level_count = count_segments(width, 2 * scale)
    step_count, log_levels = count_segments(variation, 2 * scale) - 1, math.log(level_count)
    if level_count == 1 or not variation:
        return ValueInterval(log_levels, log_levels)
    if variation >= width * (point_count - 1):
        return ValueInterval(point_count * log_levels, point_count * log_levels)
    switches = _compute_log_binomial(point_count - 1, np.arange(min(point_count, step_count + 1)))
    log_binary = math.log(2) + float(np.logaddexp.reduce(switches))
    log_monotone = compute_log_monotone_count(point_count, min(level_count, step_count + 1))
    return ValueInterval(max(log_levels, log_binary, log_monotone))


def _compute_log_binomial(n: int, k: Integers) -> Floats:
    return np.asarray(gammaln(n + 1.0) - gammaln(k + 1) - gammaln(n - k + 1.0))
