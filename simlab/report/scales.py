"""Axis scales and ticks, including zero on a logarithmic axis and outlying curves."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import Locator, LogLocator, MaxNLocator

from simlab.analysis.estimates import subsample_indices
from simlab.arrays import Floats
from simlab.report.curves import Curve
from simlab.report.style import POINTS_PER_INCH, format_label, measure_text_width

LOG_SCALE_RATIO = 30  # the ratio of maximum to minimum above which a scale is logarithmic
_OUTLIER_RATIO = 4  # a curve this many times above the others is an outlier

type YScale = Literal["auto", "linear", "log", "symlog"]


def format_tick(value: float, _: object = None) -> str:
    """Format `value` as plain text, which draws much faster than Matplotlib's mathtext."""
    text = f"{value + 0.0:.8g}".replace("e+0", "e").replace("e-0", "e-")
    if value == round(value) and 1e4 <= abs(value) < 1e8:
        text = f"{value:,.0f}"
    return text.replace("e+", "e").replace("-", "−")


@dataclass(frozen=True)
class XAxis:
    """A horizontal axis, with the positions of its values from left to right."""

    label: str
    kind: Literal["rounds", "log rounds", "linear", "log", "names"]
    positions: Floats | None = None
    tick_labels: tuple[str, ...] = ()
    zero_position: float | None = None
    """The position of 0, to the left of a break in a logarithmic axis."""

    @classmethod
    def from_swept_values(cls, label: str, values: list[Any], *, log: bool | None = None) -> XAxis:
        """Choose an axis for a key's swept `values`, which must be sorted if they are numbers.

        If `log` is None, the axis is logarithmic for values that grow geometrically.
        """
        if not are_distinct_numbers(values) or len(values) == 1:
            names = tuple(format_label(value, 28) for value in values)
            return cls(label, "names", np.arange(len(values), dtype=float), names)
        positions = np.array(values, dtype=float)
        names = tuple(map(format_tick, positions))
        positive = positions[positions > 0]
        if positions.min() < 0 or not (_is_geometric(positive) if log is None else log):
            return cls(label, "linear", positions, names)
        if positions.min() > 0:
            return cls(label, "log", positions, names)
        zero = positive[0] / (positive[-1] / positive[0]) ** 0.3
        return cls(label, "log", np.where(positions > 0, positions, zero), names, zero)

    @classmethod
    def from_measurements(cls, label: str, values: Floats) -> XAxis:
        """Choose an axis for measured `values`, with round numbers as its ticks."""
        distinct = np.unique(values)
        positive = distinct[distinct > 0]
        if distinct[0] < 0 or not len(positive) or positive[-1] < LOG_SCALE_RATIO * positive[0]:
            return cls(label, "linear", distinct)
        units = 10 ** np.floor(np.log10(positive[[0, -1]]))
        low, high = units[0] * (positive[0] // units[0]), units[1] * -(-positive[-1] // units[1])
        powers = 10 ** np.arange(np.ceil(np.log10(low)), np.log10(high))
        ticks = np.unique([*distinct[distinct == 0], low, *powers, high])
        return cls.from_swept_values(label, ticks.tolist(), log=True)

    def apply(self, axes: Axes) -> None:
        axes.set_xlabel(format_label(self.label, 120, get_axes_width(axes)))
        if self.kind == "names":
            indices = subsample_indices(len(self.tick_labels), 12)
            names = [self.tick_labels[n] for n in indices]
            total_width = max(map(measure_text_width, names)) * len(indices)
            is_rotated = total_width > 0.9 * get_axes_width(axes)
            rotation: Any = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
            axes.set_xticks(indices, names, **(rotation if is_rotated else {}))
            axes.set_xlim(-0.5, len(self.tick_labels) - 0.5)
            return
        if self.kind == "rounds":
            axes.set_xlim(left=0)
        is_integer = self.positions is None or not (self.positions % 1).any()
        configure_ticks(axes.xaxis, integer=is_integer)
        if self.kind == "log" and self.positions is not None:
            pad = (self.positions[-1] / self.positions[0]) ** 0.05
            axes.set_xlim(self.positions[0] / pad, self.positions[-1] * pad)
            axes.xaxis.set_major_locator(_NonOverlappingLocator(self.positions, self.tick_labels))
            if self.zero_position is not None:
                axes.xaxis.set_major_formatter(
                    lambda x, _: format_tick(0 if x == self.zero_position else x)
                )
                center = math.sqrt(self.zero_position * self.positions[1])
                box, transform = {"fc": "w", "lw": 0, "pad": 0}, axes.get_xaxis_transform()
                axes.text(center, 0, "//", ha="center", va="center", bbox=box, transform=transform)


def get_axes_width(axes: Axes) -> float:
    """Return the width of `axes` in points."""
    return float(axes.bbox.width * POINTS_PER_INCH / axes.figure.dpi)


class _NonOverlappingLocator(Locator):
    """A tick locator that selects the positions whose labels do not overlap when drawn."""

    def __init__(self, positions: Floats, names: tuple[str, ...]) -> None:
        size = matplotlib.rcParams["xtick.labelsize"]
        self._positions = positions
        self._half_widths = [measure_text_width(f"{name} ", size) / 2 for name in names]

    def __call__(self) -> list[float]:
        assert isinstance(self.axis, Axis)
        axes = self.axis.axes
        pixels = axes.get_xaxis_transform().transform([(x, 0) for x in self._positions])
        centers, indices = pixels[:, 0] * POINTS_PER_INCH / axes.figure.dpi, [0]
        for n in range(1, len(centers)):
            min_gap = self._half_widths[n] + self._half_widths[indices[-1]]
            if abs(centers[n] - centers[indices[-1]]) >= min_gap:
                indices.append(n)
            elif n == len(centers) - 1 and len(indices) > 1:
                indices[-1] = n
        return list(self._positions[indices])


def are_distinct_numbers(values: list[Any]) -> bool:
    """Return True if all `values` are ints or floats, and no two are equal."""
    are_numbers = all(type(value) in (int, float) for value in values)
    return are_numbers and len(set(values)) == len(values)


def _is_geometric(positive: Floats) -> bool:
    if len(positive) < 2 or positive[-1] < 8 * positive[0]:
        return False
    if len(positive) == 2:
        return True
    steps, ratios = np.diff(positive), np.diff(np.log(positive))
    return bool(ratios.std() / ratios.mean() < steps.std() / steps.mean())


@dataclass(frozen=True)
class YAxis:
    """A vertical axis, shared by the panels that have the same units."""

    low: float
    high: float
    is_log: bool = False
    linear_threshold: float | None = None

    @classmethod
    def from_curves(cls, curves: list[Curve], scale: YScale) -> YAxis:
        """Fit an axis to `curves`.

        The `scale` "symlog" is linear, but logarithmic over any outliers. "auto" is "log" for a
        wide positive range, and otherwise "symlog".
        """
        means = _concatenate_finite([end for c in curves for end in (c.y.minimum, c.y.maximum)])
        bands = _concatenate_finite([end for c in curves for end in (c.y.low, c.y.high)])
        bounds = _concatenate_finite([curve.bound for curve in curves if curve.bound is not None])
        is_wide = len(means) > 0 and 0 < LOG_SCALE_RATIO * means.min() < means.max()
        if scale == "log" or (scale == "auto" and is_wide):
            means = means[means > 0] if (means > 0).any() else np.ones(1)
            values = [*means, *bands.clip(means.min() / 2, means.max() * 2), *bounds[bounds > 0]]
            pad = max((max(values) / min(values)) ** 0.05, 1.1)
            return cls(min(values) / pad, max(values) * pad, is_log=True)
        low, high = float(means.min(initial=0)), float(means.max(initial=0))
        inlier_extent = _compute_inlier_extent(curves)
        # An interval from two or three replicates can be far wider than the range of the means.
        bands = bands.clip(low - (high - low) / 2, high + (high - low) / 2)
        low, high = min([*bands, *bounds, low]), max([*bands, high])
        top = float(bounds.max(initial=high))
        if scale != "linear" and (inlier_extent or is_outlier(top, high - low)):
            threshold = _round_up(inlier_extent or max(high, -low))  # the scale is symmetric
            low, top = low - 0.05 * threshold, top + 0.05 * threshold
            low, top = (1.3 * end if abs(end) > threshold else end for end in (low, top))
            return cls(low, top, linear_threshold=threshold)
        pad = 0.05 * (top - low or 1)
        return cls(low - pad, top + pad)

    def apply(self, axes: Axes, quantity: str) -> None:
        if self.is_log:
            axes.set_yscale("log")
        elif threshold := self.linear_threshold:
            decades = max(math.log10(max(self.high, -self.low) / threshold), 0.5)
            axes.set_yscale("symlog", linthresh=threshold, linscale=1.5 * decades)
            ends = np.clip([self.low, self.high], -threshold, threshold)
            inner = np.asarray(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(*ends))
            outer = threshold * 10.0 ** np.arange(0, decades, math.ceil(decades / 3))
            if decades <= 1:  # Add a tick near the end of the axis.
                outer = np.array([threshold, float(f"{threshold * 10**decades / 1.5:.1g}")])
            axes.set_yticks([*-outer, *inner[abs(inner) < 0.85 * threshold], *outer])
            for side in (-threshold, threshold):
                axes.axhline(side, color="0.6", linewidth=0.6)
            side_text = "beyond ±" if self.low < -threshold else "above "
            quantity += f"\n(logarithmic {side_text}{format_tick(threshold)})"
        axes.set(ylim=(self.low, self.high), ylabel=quantity)
        configure_ticks(axes.yaxis)


def is_outlier(value: float, extent: float) -> bool:
    """Return True if extending an axis to `value` would flatten curves of range `extent` > 0."""
    return extent > 1e-9 * value and value > _OUTLIER_RATIO * extent


def _compute_inlier_extent(curves: list[Curve]) -> float:
    """Return the maximum magnitude of the non-outlier `curves`, or 0 if there is no outlier."""
    extents: dict[int | None, float] = {}
    for curve in curves:
        size = abs(_concatenate_finite([curve.y.minimum, curve.y.maximum])).max(initial=0)
        extents[curve.style_index] = max(size, extents.get(curve.style_index, 0))
    sizes = np.sort([size for size in extents.values() if size > 1e-9 * max(extents.values())])
    if not len(sizes):
        return 0
    inlier_extent = sizes[sizes <= 2 * sizes[len(sizes) // 2]].max()
    return float(inlier_extent) if sizes[-1] > _OUTLIER_RATIO * inlier_extent else 0


def _concatenate_finite(arrays: list[Floats]) -> Floats:
    values: Floats = np.concatenate([np.empty(0), *arrays])
    return values[np.isfinite(values)]


def _round_up(value: float) -> float:
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 1.5, 2, 3, 5, 10) if step * power >= value)


def configure_ticks(axis: Axis, *, integer: bool = False) -> None:
    """Set the tick locator and formatter of `axis`, whose scale and limits must be set already.

    A symlog axis keeps its locator. With `integer`, linear ticks are at integers.
    """
    low, high = axis.get_view_interval()
    if axis.get_scale() == "log" and high > 6 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,), numticks=8))
    elif axis.get_scale() != "symlog":
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5], integer=integer))
    axis.minorticks_off()
    axis.set_major_formatter(format_tick)
