"""Means over replicates, with confidence intervals and brackets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.special import stdtrit

from simlab.arrays import Floats

CONFIDENCE = 0.95
RELATIVE_TOLERANCE = 1e-9
"""The relative difference below which two sums of losses count as equal."""


@dataclass(frozen=True)
class Estimate:
    """A statistic's bracket and confidence interval, as arrays with NaN where there is no game."""

    minimum: Floats
    maximum: Floats
    """The statistic's bracket [`minimum`, `maximum`]. The ends are equal for an exact value."""
    low: Floats
    high: Floats
    """[`low`, `high`] is a confidence interval for both bracket ends; NaN with one replicate."""

    def __getitem__(self, index: Any) -> Estimate:
        return Estimate(self.minimum[index], self.maximum[index], self.low[index], self.high[index])

    def to_columns(self) -> dict[str, Floats]:
        """Return `minimum`, `maximum`, `low` and `high`, keyed by result column name."""
        return {"least": self.minimum, "most": self.maximum, "low": self.low, "high": self.high}

    @property
    def is_bracketed(self) -> bool:
        """Whether any bracket is wide enough to be visible in a figure."""
        return bool((self.maximum > self.minimum + 1e-4 * abs(self.minimum)).any())


def compute_t_quantile(probability: float, degrees: Any) -> Floats:
    """Return the `probability` quantile of Student's t, or NaN where `degrees` is 0."""
    if not np.any(degrees):
        return np.full(np.shape(degrees), np.nan)
    return np.asarray(stdtrit(degrees, probability))


def count_games(values: Floats) -> Any:
    """Count the non-NaN `values` along the last axis."""
    return np.count_nonzero(~np.isnan(values), axis=-1)


def compute_mean(values: Floats) -> Floats:
    """Return the mean of the non-NaN `values` along the last axis."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, axis=-1) / count_games(values))


def compute_std(values: Floats) -> Floats:
    """Return the sample standard deviation of `values` on the last axis; NaN below two games."""
    with np.errstate(invalid="ignore"):
        squares = np.nansum((values - compute_mean(values)[..., None]) ** 2, axis=-1)
        return np.asarray(np.sqrt(squares / np.maximum(count_games(values) - 1, 0)))


def estimate_mean(
    lower: Floats, upper: Floats, confidence: float = CONFIDENCE, min_std: float = 0
) -> Estimate:
    """Return Student's t interval for the last-axis mean of values in [`lower`, `upper`].

    An infinite mean is certain, so it is both ends of its interval.
    """
    n = count_games(lower)
    quantile = compute_t_quantile((1 + confidence) / 2, np.maximum(n - 1, 0))
    scale = quantile / np.sqrt(np.maximum(n, 1))
    minimum, maximum = compute_mean(lower), compute_mean(upper)
    below, above = (scale * np.maximum(compute_std(end), min_std) for end in (lower, upper))
    below, above = (np.where(np.isinf(minimum), 0, margin) for margin in (below, above))
    return Estimate(minimum, maximum, minimum - below, maximum + above)


def subsample_indices(size: int, max_count: int) -> list[int]:
    """Return at most `max_count` evenly spaced indices below `size`, including the last."""
    return sorted({round(index) for index in np.linspace(size - 1, 0, min(size, max_count))})
