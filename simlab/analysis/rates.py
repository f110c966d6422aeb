"""Fit growth rates of regret by least squares, with a bootstrap over replicates."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
lazy from scipy.stats import bootstrap

from simlab.analysis.estimates import (
    CONFIDENCE,
    compute_mean,
    compute_t_quantile,
    count_games,
)
from simlab.analysis.formatting import format_count, format_number
from simlab.analysis.games import GameArrays, SweepIndex, replace_index
from simlab.arrays import Floats
lazy from simlab.scenario.claims import RATE_KINDS

_MAX_RESAMPLES = 1000
_MIN_RESAMPLES = 200
_MIN_FITTED_FRACTION = 0.975  # the fraction of resamples that must have a fit
_MAX_BOOTSTRAP_DRAWS = 10**7  # reduces the number of resamples if there are many replicates


@dataclass(frozen=True)
class RateEstimate:
    """A fitted slope, with NaN in each field that cannot be computed."""

    value: float = np.nan
    """The slope fitted to the lower ends of the brackets, which are the column's values."""
    minimum: float = np.nan
    maximum: float = np.nan
    """`minimum` and `maximum` are the extreme slopes over all values within the brackets."""
    low: float = np.nan
    high: float = np.nan
    """`low` to `high` is a confidence interval that covers both extreme slopes."""
    intercept: float = np.nan
    exclusions: tuple[str, ...] = ()


def fit_rate(
    kind: str,
    horizons: Floats,
    lower: Floats,
    upper: Floats,
    tolerance: Any = 0.0,
    confidence: float = CONFIDENCE,
    min_std: Any = 0.0,
    variable: str = "T",
    samples: Floats | None = None,
) -> RateEstimate:
    """Fit a slope of `kind` to the brackets [`lower`, `upper`], indexed by horizon and replicate.

    A logarithmic fit excludes means of at most `tolerance`. `min_std` is a lower limit on a game's
    standard deviation. Each of the two is a scalar or has one value per horizon. If `horizons` are
    the means of a measured `variable`, `samples` has its value in each game. An infinite mean gives
    no fit.
    """
    ends, counts = np.stack([lower, upper]), count_games(lower)
    means, played, is_log = compute_mean(ends), counts > 0, kind != "log_slope"
    unusable = {
        "no game": ~played,
        "mean infinite": np.isinf(means[0]),
        "mean not positive": played & is_log & (means[0] <= tolerance),
        f"{variable} has no logarithm": played & ~(horizons > 0),
        f"ln {variable} is 0": played & (kind == "log_exponent") & (horizons > 0) & (horizons <= 1),
    }
    exclusions = tuple(
        f"{variable} = {', '.join(map(format_number, horizons[mask]))} ({reason})"
        for reason, mask in unusable.items()
        if mask.any()
    )
    used = np.flatnonzero(~np.any(list(unusable.values()), axis=0))
    if len(set(horizons[used])) < 2 or np.isinf(means).any():
        return RateEstimate(exclusions=exclusions)

    x, weights = _compute_slope_weights(kind, horizons[used])
    scale: Any = np.log if is_log else np.asarray
    # The minimum slope uses the brackets' upper ends at small x and their lower ends at large x.
    sides = np.array([weights <= 0, weights > 0], dtype=int)
    minimum, maximum = scale(means[sides, used]) @ weights
    half_width = np.full(2, np.nan)
    if (n := counts[used].min()) > 1:
        with np.errstate(invalid="ignore", divide="ignore"):
            resampled = weights[:, None]
            if samples is not None:
                resampled = _compute_slope_weights(kind, _resample_means(samples[used]))[1]
            slopes = (resampled * scale(_resample_means(ends[sides, used]))).sum(axis=1)
            min_stds = (min_std / (means[0] if is_log else np.ones(len(counts))))[used]
        errors = np.array(list(map(_compute_finite_std, slopes))) * np.sqrt(n / (n - 1))
        errors = np.maximum(errors, np.linalg.norm(weights * min_stds) / n**0.5)
        if np.isnan(errors).any():
            exclusions += ("the interval (too many resamples have no fit)",)
        else:
            # Percentiles of the resamples would be far too narrow with a few replicates.
            half_width = errors * compute_t_quantile((1 + confidence) / 2, n - 1)
    y = scale(means[0, used])
    value, low, high = weights @ y, minimum - half_width[0], maximum + half_width[1]
    intercept = y.mean() - value * x.mean()
    return RateEstimate(value, minimum, maximum, low, high, intercept, exclusions)


def _compute_slope_weights(kind: str, horizons: Floats) -> tuple[Floats, Floats]:
    """Return the abscissas of `horizons`, and the weights of a least-squares slope along axis 0."""
    x = np.log(np.log(horizons)) if kind == "log_exponent" else np.log(horizons)
    deviations = x - x.mean(axis=0)
    return x, deviations / (deviations**2).sum(axis=0)


def _resample_means(values: Floats) -> Floats:
    """Return the mean of each bootstrap resample along the last axis of `values`.

    All horizons use the same resampled replicates, because a replicate's games share a seed.
    """
    counts = _draw_resample_counts(values.shape[-1])
    played = np.isfinite(values)
    return np.asarray(np.where(played, values, 0) @ counts / (played.astype(float) @ counts))


@lru_cache(maxsize=1)
def _draw_resample_counts(size: int) -> Any:
    """Return the count of each of `size` replicates in each resample, shared by all fits."""

    def count_draws(indices: Any, axis: int) -> Any:
        counts = np.apply_along_axis(np.bincount, axis, indices.astype(int), minlength=size)
        return counts.T.astype(float)

    count = int(np.clip(_MAX_BOOTSTRAP_DRAWS // size, _MIN_RESAMPLES, _MAX_RESAMPLES))
    data, rng = (np.arange(size),), np.random.default_rng(0)
    result = bootstrap(data, count_draws, n_resamples=count, method="percentile", rng=rng)
    return result.bootstrap_distribution


def _compute_finite_std(slopes: Floats) -> float:
    finite = slopes[np.isfinite(slopes)]
    return float(finite.std()) if len(finite) >= _MIN_FITTED_FRACTION * len(slopes) else np.nan


def fit_axis_rate(
    games: GameArrays,
    kind: str,
    index: SweepIndex,
    column: str,
    positions: Any = slice(None),
    along: tuple[int, str] | None = None,
    **options: Any,
) -> RateEstimate:
    """Fit the rate of `column` through `index`, over `positions` on the horizon's axis.

    `along` selects another axis, and the formula that replaces the horizon. `options` are passed to
    `fit_rate`.
    """
    axis = games.horizon_axis if along is None else along[0]
    assert axis is not None
    selection = replace_index(index, axis, positions)
    lower, upper = games.get_bracket(column, selection)
    tolerance = compute_mean(games.tolerance[selection]) if column == "regret" else 0
    if along is not None:
        samples = games.evaluate_formula(along[1])[selection]
        options |= {"variable": along[1], "samples": samples}
        return fit_rate(kind, compute_mean(samples), lower, upper, tolerance, **options)
    horizons = np.array(games.axes[axis]["horizon"], dtype=float)[positions]
    return fit_rate(kind, horizons, lower, upper, tolerance, **options)


@dataclass(frozen=True)
class LearnerRates:
    """The rates of one learner, at one combination of the swept keys other than the horizon."""

    point: SweepIndex
    learner_index: int
    rates: dict[str, RateEstimate]
    exclusions: str


def fit_all_rates(games: GameArrays) -> Iterator[LearnerRates]:
    """Yield the rates of each learner at each sweep point of `games`, if `horizon` is swept."""
    axis = games.horizon_axis
    if axis is None:
        return
    missing = games.failed_counts.sum(axis=axis, keepdims=True)
    for point in games.iter_points(skip_axes=[axis]):
        for n in range(len(games.learners)):
            index = (*point, n)
            rates = {k: fit_axis_rate(games, k, index, games.score_column) for k in RATE_KINDS}
            exclusions = [reason for rate in rates.values() for reason in rate.exclusions]
            if failed := missing[index]:
                exclusions.append(format_count(failed, "failed game"))
            yield LearnerRates(point, n, rates, "; ".join(dict.fromkeys(exclusions)))


def build_rates_table(games: GameArrays, fits: list[LearnerRates]) -> pl.DataFrame:
    """Build the table for rates.csv, with one row for each of `fits`."""
    columns = [
        pl.Series(name, [values[row.point[n]] for row in fits], games.results.summary[name].dtype)
        for n, axis in enumerate(games.axes)
        if n != games.horizon_axis
        for name, values in axis.items()
    ]
    learners = [games.learners[row.learner_index] for row in fits]
    columns.append(pl.Series("learner", learners, pl.String))
    for kind in RATE_KINDS:
        for suffix, field in (("", "value"), ("_low", "low"), ("_high", "high")):
            numbers = [getattr(row.rates[kind], field) for row in fits]
            columns.append(pl.Series(kind + suffix, np.array(numbers), nan_to_null=True))
    columns.append(pl.Series("left_out", [row.exclusions or None for row in fits], dtype=pl.String))
    for name, kind in (("constant", "exponent"), ("log_constant", "log_exponent")):
        constants = np.exp([row.rates[kind].intercept for row in fits])
        columns.append(pl.Series(name, constants, nan_to_null=True))
    return pl.DataFrame(columns)
