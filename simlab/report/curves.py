"""The numeric data of figures: a figure has panels, and a panel has curves."""

from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass, field, replace
from functools import cache, cached_property
from operator import itemgetter
from typing import Any

import numpy as np

from simlab.analysis.bounds import get_plotted_bounds
from simlab.analysis.estimates import (
    Estimate,
    compute_mean,
    count_games,
    estimate_mean,
    subsample_indices,
)
from simlab.analysis.game_values import GameValues, get_point_key, read_values
from simlab.analysis.games import GameArrays, LearnerVariant, SweepIndex
from simlab.arrays import Booleans, Floats
from simlab.report.style import format_label
lazy from simlab.scenario.claims import filter_axis_indices

MAX_CURVES = 24
_MAX_POINTS = 2000
_GAME_VALUE_LABEL = "transductive game's value"


@dataclass(frozen=True)
class Curve:
    """A learner's curve or, if `style_index` is None, a reference curve."""

    label: str
    """The legend label, escaped for Matplotlib."""
    x: Floats
    y: Estimate
    style_index: int | None = None
    """The index of the curve's colour and marker."""
    bound: Floats | None = None
    """The regret bound at each `x`, or NaN where there is none or it is vacuous."""
    full_bound: Floats | None = None
    """`bound` including its vacuous values, which are drawn but do not affect the axis limits."""
    x_interval: Floats | None = None
    """The lower ends and the upper ends of the confidence intervals of a measured `x`."""

    @property
    def has_bound(self) -> bool:
        return self.bound is not None and bool(np.isfinite(self.bound).any())

    def divide_by(self, divisors: Any) -> Curve:
        y = Estimate(*(end / divisors for end in astuple(self.y)))
        return replace(self, y=y).map_bounds(lambda bound: bound / divisors)

    def map_bounds(self, function: Callable[[Floats], Floats]) -> Curve:
        """Return a copy with `function` applied to `bound` and `full_bound`."""
        bound, full = (b if b is None else function(b) for b in (self.bound, self.full_bound))
        return replace(self, bound=bound, full_bound=full)


@dataclass(frozen=True)
class CurveBuilder:
    """A builder of the learners' curves for one `column` of the results."""

    games: GameArrays
    column: str
    labels: Mapping[str, str | None] = field(default_factory=dict)
    """The names of the learners to draw (all if empty), each mapped to a custom label or None."""
    rate: Callable[[float], float] | None = None
    """A function of the round count, by which `column` is divided."""
    where: dict[str, Any] = field(default_factory=dict)
    """The values of swept keys to which the curves are limited."""
    has_bounds: bool = True
    divisors: Floats | None = None
    """Divisors by sweep point and learner, used instead of `rate` if they depend on more than T."""

    @cached_property
    def axis_indices(self) -> list[list[int]]:
        """The indices along each sweep axis that match `where`."""
        return [filter_axis_indices(axis, self.where) for axis in self.games.axes]

    @cached_property
    def is_selected(self) -> Booleans:
        """A mask by sweep point and learner of the games that match `where` and `labels`."""
        games = self.games
        learners = [games.learners.index(name) for name in self.labels or games.learners]
        mask = np.zeros(games.finished_counts.shape, np.bool_)
        mask[np.ix_(*self.axis_indices, learners)] = True
        return mask

    def list_variants(self, *axes: int) -> list[LearnerVariant]:
        names = self.games.learners
        variants = [
            variant
            for variant in self.games.list_variants(skip_axes=axes)
            if all(index in self.axis_indices[n] for n, index in variant.axis_indices.items())
        ]
        order = self.labels or names
        return [v for name in order for v in variants if names[v.learner_index] == name]

    def build_time_curves(self, point: SweepIndex) -> list[Curve]:
        """Build curves of `column` by checkpoint at `point`, each with its bound at the horizon."""
        curves = []
        for variant, rounds, columns in self._get_histories(point):
            lower = columns[self.column]
            upper = lower + columns["best_loss_gap"] if self.column == "regret" else lower
            estimate = estimate_mean(lower, upper)
            curve = self._make_curve(variant, rounds, estimate).divide_by(self._get_rates(rounds))
            bound = self._get_bounds(variant.get_index(point)) / self._get_rates(rounds[-1:])
            curves.append(replace(curve, bound=np.repeat(bound, len(rounds))))
        if entry := self._game_values.get(get_point_key(self.games.get_swept_values(point))):
            rounds, value = entry
            selection = np.isin(rounds, curves[0].x)
            curve = Curve(_GAME_VALUE_LABEL, rounds[selection], value[selection])
            curves.append(curve.divide_by(self._get_rates(curve.x)))
        return curves

    def build_average_loss_curves(self, point: SweepIndex) -> list[Curve]:
        """Build average loss curves at `point`, and the best loss if common to all learners."""
        curves, optima = [], []
        for variant, rounds, columns in self._get_histories(point):
            losses = columns["learner_loss"]
            counts = compute_mean(columns["scored_rounds"])
            curve = self._make_curve(variant, rounds, estimate_mean(losses, losses))
            curves.append(curve.divide_by(np.where(counts > 0, counts, np.nan)))
            if np.isfinite(upper := compute_mean(columns["best_loss"])).any():
                lower, nans = upper - compute_mean(columns["best_loss_gap"]), rounds * np.nan
                best = Estimate(lower, upper, nans, nans)
                optima.append(Curve("best in class", rounds, best).divide_by(rounds))
        if all(np.allclose(c.y.maximum, optima[0].y.maximum, rtol=1e-9, atol=0) for c in optima):
            curves += optima[:1]
        return curves

    def build_horizon_curves(self, points: list[SweepIndex], x: Floats, *axes: int) -> list[Curve]:
        """Build curves of `column` at the horizon for `points`, which lie along `axes`."""
        curves = []
        horizons = np.array([self.get_horizon(point) for point in points])
        for variant in self.list_variants(*axes)[:MAX_CURVES]:
            index = tuple(np.transpose([variant.get_index(point) for point in points]))
            curve = self._make_curve(variant, x, self.games.get_means(self.column)[index])
            bounds = self.games["bound"][index]
            is_complete = count_games(bounds) == self.games.finished_counts[index]
            full_bound = np.where(is_complete, compute_mean(bounds), np.nan)
            curve = replace(curve, bound=self._get_bounds(index), full_bound=full_bound)
            curves.append(curve if self.divisors is None else curve.divide_by(self.divisors[index]))
        ends = np.full((4, len(points)), np.nan)
        for n, point in enumerate(points if self._game_values else ()):
            if entry := self._game_values.get(get_point_key(self.games.get_swept_values(point))):
                ends[:, n] = astuple(entry[1][-1])
        if np.isfinite(ends).any() and self.divisors is None:
            curves.append(Curve(_GAME_VALUE_LABEL, x, Estimate(*ends)))
        return [curve.divide_by(self._get_rates(horizons)) for curve in curves]

    def build_value_curves(self, x: Estimate, points: list[SweepIndex], *axes: int) -> list[Curve]:
        """Build horizon curves against `x`, which has a mean for each sweep point and learner."""
        curves, variants = [], self.list_variants(*axes)[:MAX_CURVES]
        unsorted = self.build_horizon_curves(points, np.zeros(len(points)), *axes)
        for variant, curve in zip(variants, unsorted, strict=False):
            means = x[tuple(np.transpose([variant.get_index(point) for point in points]))]
            order = np.argsort(means.minimum, kind="stable")
            if len(order := order[np.isfinite(means.minimum[order])]):
                means, bounded = means[order], curve.map_bounds(itemgetter(order))
                ends = np.array(
                    [np.fmin(means.low, means.minimum), np.fmax(means.high, means.maximum)]
                )
                curves.append(replace(bounded, x=means.minimum, y=curve.y[order], x_interval=ends))
        return curves

    def _make_curve(self, variant: LearnerVariant, x: Floats, y: Estimate) -> Curve:
        name = self.games.learners[variant.learner_index]
        label = (self.labels.get(name) or format_label(name)) + format_label(variant.name_suffix)
        ends = (np.where(np.isinf(end), np.nan, end) for end in astuple(y))  # a note reports them
        return Curve(label, x, Estimate(*ends), variant.style_index)

    def _get_bounds(self, index: Any) -> Floats:
        is_drawn = self.has_bounds and self.column == "regret"
        return get_plotted_bounds(self.games, index) * (1 if is_drawn else np.nan)

    def get_horizon(self, point: SweepIndex) -> float:
        return float(np.fmax.reduce(self.games["horizon"][point], axis=None))

    def _get_rates(self, rounds: Floats) -> Floats:
        """Return `rate` at each of `rounds`, with NaN for non-positive values, such as ln 1."""
        rates = np.array([self.rate(t) if self.rate and t > 0 else 1 for t in rounds.tolist()])
        return np.where(rates > 0, rates, np.nan)

    def _get_histories(
        self, point: SweepIndex
    ) -> list[tuple[LearnerVariant, Floats, dict[str, Floats]]]:
        """Return each variant at `point`, with its checkpoints and per-replicate columns."""
        histories, get_history = [], cache(self.games.get_history)
        for variant in self.list_variants()[:MAX_CURVES]:
            rounds, columns = get_history(variant.get_index(point)[:-1])
            sample = subsample_indices(len(rounds), _MAX_POINTS)
            values = {name: array[variant.learner_index, sample] for name, array in columns.items()}
            histories.append((variant, rounds[sample], values))
        return histories

    @cached_property
    def _game_values(self) -> GameValues:
        """The game values that `simlab measure` stored for this scenario, if `column` is regret."""
        results = self.games.results
        return read_values(results.folder, results.manifest) if self.column == "regret" else {}
