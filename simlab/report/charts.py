"""Drawing of charts: panels of curves under one legend."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from simlab.arrays import Floats
from simlab.report.curves import Curve
from simlab.report.scales import XAxis, YAxis, YScale, get_axes_width
from simlab.report.style import (
    POINTS_PER_INCH,
    add_top_legend,
    create_figure,
    format_label,
    get_series_style,
)

_ANNOTATION_STYLE: Any = {
    "fontsize": "small",
    "handletextpad": 0,
    "labelspacing": 0.2,
    "columnspacing": 0.3,
}
_MAX_MARKER_SPREAD = 6  # the width of the markers of coinciding curves, in marker sizes


@dataclass(frozen=True)
class Panel:
    title: str
    curves: list[Curve]
    y_label: str
    scale_key: Hashable
    """Panels with equal keys share their vertical scale."""
    annotations: tuple[tuple[int, str], ...] = ()
    """Pairs of a curve's index and a short text, shown beside that curve's marker."""


@dataclass(frozen=True)
class Chart:
    """The contents of a figure of curves."""

    file_stem: str
    title: str
    panels: list[Panel]
    column_count: int | None
    x_axis: XAxis
    note: str
    y_scale: YScale = "auto"

    def draw(self, width: float | None = None) -> Figure:
        titles = [panel.title for panel in self.panels]
        legend = self._build_legend()
        figure, axes_list = create_figure(titles, self.column_count, self.note, legend, width)
        self._draw_panels(axes_list)
        for n, (panel, axes) in enumerate(zip(self.panels, axes_list, strict=True)):
            spec, left = axes.get_subplotspec(), self.panels[n - 1]
            is_shared = (panel.scale_key, panel.y_label) == (left.scale_key, left.y_label)
            if spec and is_shared and not spec.is_first_col():
                axes.tick_params(labelleft=False)
                axes.set_ylabel("")
            if spec and n + spec.get_geometry()[1] < len(axes_list):
                axes.set_xlabel("")
        return figure

    def draw_on_axes(self, axes_list: list[Axes]) -> None:
        """Draw each panel on the corresponding element of `axes_list`."""
        self._draw_panels(axes_list)
        first, legend = axes_list[0], self._build_legend()
        if annotations := first.get_legend():
            first.add_artist(annotations)
        height = add_top_legend(first, legend)
        for panel, axes in zip(self.panels, axes_list, strict=True):
            if panel.title:
                pad = matplotlib.rcParams["axes.titlepad"] + height * (axes is first)
                axes.set_title(format_label(panel.title, 200, get_axes_width(axes)), pad=pad)

    def _build_legend(self) -> list[Line2D]:
        curves = [curve for panel in self.panels for curve in panel.curves]
        distinct = {(curve.style_index, curve.label): curve for curve in curves}.values()
        legend = [
            Line2D([], [], label=curve.label, **_get_curve_style(curve)) for curve in distinct
        ]
        if any(curve.has_bound for curve in curves):
            label = "bound" if self.x_axis.positions is not None else "bound at the horizon"
            legend.append(Line2D([], [], color="0.3", linestyle="--", linewidth=1, label=label))
        return legend

    def _draw_panels(self, axes_list: list[Axes]) -> None:
        for panel, axes in zip(self.panels, axes_list, strict=True):
            curves = [c for p in self.panels if p.scale_key == panel.scale_key for c in p.curves]
            y_axis = YAxis.from_curves(curves, self.y_scale)
            if self.x_axis.kind.startswith("log"):
                axes.set_xscale("log")
            y_axis.apply(axes, panel.y_label)
            for n, curve in enumerate(panel.curves):
                shift = (n - (len(panel.curves) - 1) / 2) * min(0.6 / len(panel.curves), 0.15)
                offset = _compute_marker_offset(axes, panel.curves, n)
                _draw_curve(axes, curve, self.x_axis, y_axis, shift, offset)
            self.x_axis.apply(axes)
            axes.grid(True, axis="y", color="0.92")
            if not y_axis.is_log:
                axes.axhline(0, color="0.6", linewidth=0.6, zorder=1)
            if panel.annotations:
                handles = [
                    Line2D([], [], **_get_curve_style(panel.curves[n], ls=""))
                    for n, _ in panel.annotations
                ]
                texts = [text for _, text in panel.annotations]
                axes.legend(handles, texts, ncols=1 + len(handles) // 5, **_ANNOTATION_STYLE)


def _get_curve_style(curve: Curve, **changes: Any) -> dict[str, Any]:
    if curve.style_index is None:
        return {"color": "black", "ls": ":", "marker": "", **changes}
    return get_series_style(curve.style_index) | changes


def _compute_marker_offset(axes: Axes, curves: list[Curve], index: int) -> float:
    """Return an offset in points that puts the markers of coinciding `curves` side by side."""
    curve = curves[index]
    group = [n for n, c in enumerate(curves) if c is curve or _are_coincident(axes, c, curve)]
    spacing = matplotlib.rcParams["lines.markersize"] * min(1.3, _MAX_MARKER_SPREAD / len(group))
    return float((group.index(index) - (len(group) - 1) / 2) * spacing)


def _are_coincident(axes: Axes, first: Curve, second: Curve) -> bool:
    """Return True if `first` and `second` are within 1% of the height over 60% of the width."""
    if not np.array_equal(first.x, second.x):
        return False
    scale_x, scale_y = (axis.get_transform().transform for axis in (axes.xaxis, axes.yaxis))
    distances = abs(scale_y(first.y.minimum) - scale_y(second.y.minimum))
    is_close = distances < 0.01 * np.ptp(scale_y(np.array(axes.get_ylim())))
    widths = np.diff(scale_x(first.x))
    return bool(widths[is_close[:-1] & is_close[1:]].sum() > 0.6 * widths.sum())


def _plot_line(axes: Axes, x: Floats, y: Floats, offset: float, **style: Any) -> None:
    """Plot a line through (`x`, `y`), with its markers moved `offset` points to the right."""
    if offset:
        shift = ScaledTranslation(offset / POINTS_PER_INCH, 0, axes.figure.dpi_scale_trans)
        markers: Any = style | {"ls": "", "zorder": 2.1, "transform": axes.transData + shift}
        axes.plot(x, y, **markers)
        style["marker"] = ""
    axes.plot(x, y, **style)


def _draw_curve(
    axes: Axes, curve: Curve, x_axis: XAxis, y_axis: YAxis, shift: float, offset: float
) -> None:
    """Draw `curve` with its interval and its bound.

    `shift` moves the curve along a categorical axis, in data units. On any other axis, `offset`
    moves only its markers, in points.
    """
    style, x = _get_curve_style(curve), curve.x
    colour = style["color"]
    lower, upper, low, high = curve.y.minimum, curve.y.maximum, curve.y.low, curve.y.high
    bound = x * np.nan
    if curve.bound is not None and curve.has_bound:
        bound = curve.bound if curve.full_bound is None else curve.full_bound
    if y_axis.is_log:
        lower, upper, high = np.where(lower > 0, (lower, upper, high), np.nan)
        low, bound = np.maximum(low, y_axis.low / 2), np.where(bound > 0, bound, np.nan)
    if curve.x_interval is not None and np.ptp(curve.x_interval, axis=0).any():
        # On a logarithmic axis with a break, a bar that reaches 0 ends at the position of 0.
        left, right = np.maximum(curve.x_interval, x_axis.zero_position or -np.inf)
        axes.hlines(lower, left, right, color=colour, linewidth=0.7)
    if x_axis.kind == "names" or len(x) <= 1:
        x = x + shift * (x_axis.kind == "names")
        axes.vlines(x, low, high, color=colour, linewidth=1)
        if curve.y.is_bracketed:
            axes.vlines(x, lower, upper, color=colour, linewidth=5, alpha=0.5)
        axes.plot(x, lower, **_get_curve_style(curve, ls="", ms=6, marker=style["marker"] or "x"))
        axes.hlines(bound, x - 0.08, x + 0.08, color=colour, linestyle=(0, (2, 1)), linewidth=1)
        return
    bound_style: Any = style | {"lw": 1, "fillstyle": "none", "mew": 0.7}
    # A logarithmic axis has no values between 0 and its first tick, so that segment is dotted.
    rest = slice(zeros := int((x == x_axis.zero_position).sum()), None)
    if zeros:
        at_zero, joined = slice(zeros), slice(zeros + 1)
        _plot_line(axes, x[joined], lower[joined], offset, ls=":", lw=1, **style)
        axes.plot(x[joined], bound[joined], ls=":", **bound_style)
        ends = np.fmin(low, lower)[at_zero], np.fmax(high, upper)[at_zero]
        axes.vlines(x[at_zero], *ends, color=colour, lw=1)
    x, lower, upper, low, high, bound = (v[rest] for v in (x, lower, upper, low, high, bound))
    if np.isfinite(low).any():
        axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
    if curve.y.is_bracketed:
        axes.fill_between(x, lower, upper, color=colour, alpha=0.35, linewidth=0)
        axes.plot(x, upper, color=colour, linewidth=0.7)
    has_sparse_markers = x_axis.positions is None or len(x) > 20
    # Matplotlib cannot space markers along an all-NaN curve, as when every game failed.
    is_spaced = has_sparse_markers and np.isfinite(lower).any()
    _plot_line(axes, x, lower, offset, markevery=(0.06, 0.12) if is_spaced else None, **style)
    if np.isfinite(bound).any():
        axes.plot(x, bound, ls="--", markevery=[-1] if has_sparse_markers else None, **bound_style)
