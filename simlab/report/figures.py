"""Selection of a run's figures, with their panels, titles and notes."""

import math
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from matplotlib.figure import Figure

from simlab.analysis.estimates import subsample_indices
from simlab.analysis.formatting import (
    format_count,
    format_estimate,
    format_number,
    parenthesize_formula,
)
from simlab.analysis.games import GameArrays, SweepIndex, replace_index
from simlab.analysis.rates import fit_axis_rate
from simlab.core.errors import InputError
from simlab.report.charts import Chart, Panel
from simlab.report.curves import MAX_CURVES, Curve, CurveBuilder
from simlab.report.heat_map import draw_heat_map
from simlab.report.notes import describe_error_kind, describe_infinite_losses
from simlab.report.scales import XAxis, YScale, are_distinct_numbers, is_outlier
from simlab.report.style import format_label
from simlab.report.text_tables import COLUMN_LABELS, format_heading
lazy from simlab.scenario.claims import RATE_KINDS
lazy from simlab.scenario.formulas import find_variables

_MAX_MAIN_PANELS = 12
_MAX_PANELS = 6
_MAX_TIME_PANELS = 4  # a panel takes a tenth of a second to draw
_MAX_BOUNDS = 3  # more dashed lines would occlude the curves
_PER_ROUND_COLUMNS = ("regret", "learner_loss", "mistakes")
_AXIS_LABELS = {
    "mistakes": "mistakes of the Predictor",
    "E": "forecast error E",
    "forecast_error": "forecast error E",
    "horizon": "horizon T",
    "predictor.error_rate": "error rate of the Predictor",
}
_STREAM_KEYS = {"adversary", "adversary.type", "adversary.file", "adversary.label", "loss"}


@dataclass(frozen=True)
class FigureBuilder:
    """A builder of the figures for `curves`. Methods must be called inside a style context."""

    curves: CurveBuilder
    divisor_label: str = ""
    """The axis label of the function by which the curves are divided."""
    is_for_paper: bool = False
    """True to omit the note on means and intervals, which belongs in a paper's caption."""
    has_panel_scores: bool = False
    """True if each panel shows its own score: regret with a function class, otherwise a loss."""

    @property
    def games(self) -> GameArrays:
        return self.curves.games

    def build_charts(self) -> Iterator[Chart]:
        """Yield the main chart, and then the other charts."""
        games, column = self.games, self.curves.column
        if self._has_forecast_error_chart:
            yield replace(self.build_value_chart("E"), file_stem="regret-by-forecast-error")
        for axis in self._plotted_axes:
            max_panels = _MAX_MAIN_PANELS if axis == self._plotted_axes[0] else _MAX_PANELS
            if axis != self._plotted_axes[0] and not self._is_numeric_axis(axis):
                continue  # Its values are the main figure's panels or curves.
            if axis != games.horizon_axis or self.divisor_label:
                yield self._build_axis_chart(axis, max_panels)
                continue
            # A log-log plot omits negative regret, so such a run also needs a linear chart.
            is_positive = games.get_means(column).minimum > 0
            if not is_positive.all():
                yield self._build_axis_chart(axis, max_panels)
            if is_positive.any():
                yield from self._build_rate_charts(axis, max_panels)
        has_checkpoints = games.results.regret["round"].n_unique() > len(self._horizons)
        if has_checkpoints and column in _PER_ROUND_COLUMNS and self.curves.divisors is None:
            yield from self._build_time_charts()
        elif not self._plotted_axes:
            yield self._build_horizon_chart()

    def build_value_chart(self, name: str) -> Chart:
        """Build a chart against the column or formula `name`, averaged at each sweep point.

        Each curve runs along the sweep axis on which `name` varies most. Numeric keys other than
        the horizon take precedence.
        """
        x, horizon = self.games.get_means(name), self.games.horizon_axis
        spans = self._compute_spans(name)
        keys = [axis for axis in spans if axis != horizon and self._is_numeric_axis(axis)]
        axes = [max(keys or spans, key=spans.__getitem__)] if spans else self._plotted_axes[:1]
        points, columns, omission = self._select_points(axes, _MAX_MAIN_PANELS)

        def build_curves(point: SweepIndex) -> list[Curve]:
            line = [replace_index(point, n, i) for n in axes for i in self._get_plotted_indices(n)]
            return self.curves.build_value_curves(x, line or [point], *axes)

        panels = self._build_panels(points, axes, build_curves)
        if not (values := [curve.x for panel in panels for curve in panel.curves]):
            raise InputError(f"{name!r} has no finite value in these panels.", ("x",))
        label = _AXIS_LABELS.get(name, COLUMN_LABELS.get(name, name))
        x_axis = XAxis.from_measurements(label, np.concatenate(values))
        for positions in values if x_axis.zero_position else ():
            positions[positions == 0] = x_axis.zero_position
        title = f"{self._heading} against {label}"
        return Chart("", title, panels, columns, x_axis, self._format_note(omission))

    def build_heat_map(self, width: float | None) -> Iterator[tuple[str, str, Figure]]:
        """Yield the file stem, title and figure, if a learner depends on two varying axes."""
        games, axes = self.games, self._plotted_axes[:2]
        owners = [games.axis_owners[n] for n in axes if n in games.axis_owners]
        variants = self.curves.list_variants(*axes)[:MAX_CURVES]
        variants = [v for v in variants if all(v.learner_index in owner for owner in owners)]
        if len(axes) < 2 or not variants:
            return
        points, _, omission = self._select_points(axes, max(_MAX_PANELS // len(variants), 1))
        if len(set(map(self._get_scale_key, points))) > 1:
            points, _, omission = self._select_points(axes, 1)
        x, y = (np.array(self._get_plotted_indices(axis)) for axis in axes)
        maps = {}
        for point, variant in product(points, variants):
            names = games.format_variant(variant), self._format_title(point, axes)
            row = replace_index(variant.get_index(point), axes[0], x)
            means = games.get_means(self.curves.column).maximum
            maps[", ".join(filter(None, names))] = means[replace_index(row, axes[1], y[:, None])]
        label, has_gap = self._column_label, bool(np.nansum(games["best_loss_gap"]))
        bracket = "Bracketed values show their upper end." * has_gap
        note = self._format_note(f"Mean {label} at the horizon.", bracket, omission, means=False)
        figure = draw_heat_map(maps, list(map(self._build_x_axis, axes)), label, note, width)
        keys = " and ".join(map(self._get_primary_key, axes))
        yield "heat-map", f"{self._heading} against {keys}", figure

    @cached_property
    def _plotted_axes(self) -> list[int]:
        """The sweep axes to plot against, in decreasing priority.

        The horizon is first if a rate is claimed or divided by, or if no other axis is numeric.
        """
        games = self.games
        has_rates = self.curves.rate or any(claim.kind in RATE_KINDS for claim in games.claims)

        def get_priority(axis: int) -> tuple[float, int]:
            if axis == games.horizon_axis:
                return 4 if has_rates else 1, 0
            priority = 2 if axis in games.axis_owners else 3
            return priority * self._is_numeric_axis(axis), games.shape[axis]

        def has_one_unit(axis: int) -> bool:
            scales = games.max_round_loss.max(axis=-1).swapaxes(axis, 0)
            return bool(((scales == scales.max(axis=0)) | (scales == 0)).all())

        learners = {variant.learner_index for variant in self.curves.list_variants()}
        varying = [
            axis
            for axis, indices in enumerate(self.curves.axis_indices)
            if len(indices) > 1
            and learners & games.axis_owners.get(axis, learners)
            and (self._is_numeric_axis(axis) or has_one_unit(axis))
        ]
        return sorted(varying, key=get_priority, reverse=True)

    @property
    def _has_forecast_error_chart(self) -> bool:
        """True if a claim's formula uses E, and the sweep changes E."""
        formulas = [formula for claim in self.games.claims for formula in claim.formulas.values()]
        has_claim = any("E" in find_variables(formula) for formula in formulas)
        return has_claim and bool(self._compute_spans("E"))

    @cached_property
    def _horizons(self) -> list[int]:
        return self.games.results.summary["horizon"].unique().to_list()

    @property
    def _column_label(self) -> str:
        return format_label(COLUMN_LABELS.get(self.curves.column, self.curves.column))

    @property
    def _dividend_label(self) -> str:
        return parenthesize_formula(self._column_label)

    @property
    def _heading(self) -> str:
        return format_heading(self.curves.column)

    def _compute_spans(self, name: str) -> dict[int, float]:
        """Return the largest change of the mean of `name` along each plotted axis that has one."""
        means = self.games.get_means(name).minimum
        means = np.where(self.curves.is_selected & np.isfinite(means), means, np.nan)
        spans = {
            axis: np.fmax.reduce(means, axis) - np.fmin.reduce(means, axis)
            for axis in self._plotted_axes
        }
        return {axis: float(np.nanmax(span)) for axis, span in spans.items() if (span > 0).any()}

    def _is_numeric_axis(self, axis: int) -> bool:
        name = self._get_primary_key(axis)
        return are_distinct_numbers(self.games.axes[axis][name]) and name != "seed"

    def _get_primary_key(self, axis: int) -> str:
        """Return the key to plot against, among the keys that are swept together on `axis`."""
        keys = self.games.axes[axis]
        names = [name for n, name in self.games.get_display_keys() if n == axis]
        return min(names, key=lambda key: (len(set(keys[key])) < len(keys[key]), key != "horizon"))

    def _get_plotted_indices(self, axis: int) -> list[int]:
        """Return the plotted indices along `axis`, from left to right."""
        values = self.games.axes[axis][self._get_primary_key(axis)]
        indices = self.curves.axis_indices[axis]
        return sorted(indices, key=values.__getitem__) if are_distinct_numbers(values) else indices

    def _build_x_axis(self, axis: int, *, log: bool | None = None) -> XAxis:
        games, name = self.games, self._get_primary_key(axis)
        keys = [key for n, key in games.get_display_keys() if n == axis]
        values, label = games.axes[axis][name], _AXIS_LABELS.get(name, name)
        ticks = values if are_distinct_numbers(values) else games.value_labels[name]
        if len(set(values)) < len(values):
            ticks = [*map(", ".join, zip(*(games.value_labels[key] for key in keys), strict=True))]
            label = ", ".join(games.key_labels[key] for key in keys)
        elif other_keys := [games.key_labels[key] for key in keys if key != name]:
            label = f"{games.key_labels[name]} (with {', '.join(other_keys)})"
        ticks = [ticks[index] for index in self._get_plotted_indices(axis)]
        return XAxis.from_swept_values(label, ticks, log=log)

    def _select_points(
        self, axes: list[int], max_panels: int
    ) -> tuple[list[SweepIndex], int | None, str]:
        """Select a sweep point for each of up to `max_panels` panels, whose curves span `axes`.

        Return the points, the grid's column count (None for the default), and a note on omitted
        points. Sweep points are never averaged together.
        """
        games = self.games
        fixed = {*axes, *games.axis_owners}
        indices = [a[:1] if n in fixed else a for n, a in enumerate(self.curves.axis_indices)]
        counts = list(map(len, indices))
        total, horizon = math.prod(counts), games.horizon_axis
        if total > max_panels and horizon is not None:
            counts[horizon] = 1
        while math.prod(counts) > max_panels:
            longest = int(np.argmax(counts))
            counts[longest] = min(counts[longest] - 1, max_panels)
        samples = map(subsample_indices, map(len, indices), counts, strict=True)
        selected = ([a[n] for n in sample] for a, sample in zip(indices, samples, strict=True))
        points = list(product(*selected))
        varying = [size for size in counts if size > 1]
        is_grid = len(varying) > 1 and varying[-1] <= 4 and len(points) <= 4 * varying[-1]
        omission = f"{len(points)} of {total} settings are shown; the tables have all."
        return points, varying[-1] if is_grid else None, omission * (len(points) < total)

    def _format_title(self, point: SweepIndex, axes: list[int]) -> str:
        return self.games.format_point(point, skip_axes={*axes, *self.games.axis_owners})

    def _get_scale_key(self, point: SweepIndex) -> Hashable:
        is_stream_axis = [
            _STREAM_KEYS & set(axis) and "description" not in axis for axis in self.games.axes
        ]
        streams = tuple(index for axis, index in enumerate(point) if is_stream_axis[axis])
        return streams, float(f"{self.games.max_round_loss[point].max():.6g}")

    def _format_note(self, *sentences: str, means: bool = True, bracket: bool = True) -> str:
        games, parts = self.games, []
        if means and not self.is_for_paper:
            low, high = games.replicate_counts.min(), games.replicate_counts.max()
            count = high if low == high else f"{low} to {high}"
            plural = f"Means of {count} replicates, with 95% intervals."
            parts.append("One replicate." if high == 1 else plural)
        if means and bracket and games.get_means(self.curves.column).is_bracketed:
            parts.append("The best loss is only bracketed: regret lies within the darker band.")
        parts += [*sentences, "" if self.is_for_paper else describe_error_kind(games)]
        learners = (variant.learner_index for variant in self.curves.list_variants())
        if infinite := describe_infinite_losses(games, learners):
            parts.append(f"{infinite} Infinite means are not drawn.")
        if len(self.curves.list_variants()) > MAX_CURVES:
            parts.append(f"A panel has at most {MAX_CURVES} curves.")
        if failed := int(games.failed_counts[~games.is_duplicate].sum()):
            parts.append(f"Without {format_count(failed, 'failed game')}.")
        return " ".join(filter(None, parts))

    def _build_panels(
        self,
        points: list[SweepIndex],
        axes: list[int],
        build_curves: Callable[[SweepIndex], list[Curve]],
        y: str = "",
    ) -> list[Panel]:
        """Build a panel for each of `points`. `y` defaults to the column's label at the horizon."""
        panels = []
        for point in points:
            selection = tuple(slice(None) if n in axes else index for n, index in enumerate(point))
            horizons = self.games["horizon"][selection]
            horizons = np.unique(horizons[np.isfinite(horizons)])
            key = self._get_scale_key(point)
            shared = {self.curves.get_horizon(p) for p in points if self._get_scale_key(p) == key}
            is_fixed = len(horizons) == 1 and (len(self._horizons) == 1 or len(shared) == 1)
            suffix = f" at T = {horizons[0]:.0f}" if is_fixed else " at the horizon"
            # With a suffix, the label of mean_absolute_error would not fit its axis.
            label = y or self._column_label + suffix * (self.curves.column != "mean_absolute_error")
            if self.divisor_label:
                label = f"{self._dividend_label} / {self.divisor_label}"
            panels.append(Panel(self._format_title(point, axes), build_curves(point), label, key))
        if any(sum(curve.has_bound for curve in panel.curves) > _MAX_BOUNDS for panel in panels):
            for panel in panels:
                panel.curves[:] = [replace(curve, bound=None) for curve in panel.curves]
        return panels

    def _build_axis_panels(self, points: list[SweepIndex], axis: int, x_axis: XAxis) -> list[Panel]:
        def build_curves(point: SweepIndex) -> list[Curve]:
            assert x_axis.positions is not None
            line = [replace_index(point, axis, index) for index in self._get_plotted_indices(axis)]
            return self.curves.build_horizon_curves(line, x_axis.positions, axis)

        return self._build_panels(points, [axis], build_curves)

    def _build_axis_chart(self, axis: int, max_panels: int) -> Chart:
        points, columns, omission = self._select_points([axis], max_panels)
        # Growth with the horizon keeps its shape only if both axes have the same scale.
        is_growth = axis == self.games.horizon_axis and not self.divisor_label
        scale: YScale = "linear" if is_growth else "auto"
        x_axis = self._build_x_axis(axis, log=False if is_growth else None)
        panels = self._build_axis_panels(points, axis, x_axis)
        for n, point in enumerate(points if self.has_panel_scores else ()):
            column = self.games.get_score_column(replace_index(point, axis, slice(None)))
            if column != self.curves.column:
                curves = replace(self.curves, column=column, has_bounds=False)
                panels[n] = replace(self, curves=curves)._build_axis_panels(points, axis, x_axis)[n]
        name = self._get_primary_key(axis)
        # `name` is user text, so it is sanitised. The axis number keeps the file stem unique.
        stem = "-".join(["regret-by", str(axis + 1), *re.findall(r"[A-Za-z0-9_]+", name)])[:80]
        is_mixed = self.has_panel_scores and self.curves.column != "regret"
        heading = "Regret or error" if is_mixed and self.games.has_regret else self._heading
        title = f"{heading} against {name}"
        return Chart(stem, title, panels, columns, x_axis, self._format_note(omission), scale)

    def _build_rate_charts(self, axis: int, max_panels: int) -> Iterator[Chart]:
        """Yield the log-log chart, and then the chart of each curve over its fitted power of T."""
        points, columns, omission = self._select_points([axis], max_panels)
        x_axis = self._build_x_axis(axis, log=True)
        panels = self._build_axis_panels(points, axis, x_axis)
        variants = self.curves.list_variants(axis)[:MAX_CURVES]
        indices = self.curves.axis_indices[axis]
        growth, divided, omitted = [], [], 0
        for point, panel in zip(points, panels, strict=True):
            omitted += sum(int((curve.y.minimum <= 0).sum()) for curve in panel.curves)
            annotations, ratios = [], []
            for n, index in enumerate(variant.get_index(point) for variant in variants):
                rate = fit_axis_rate(self.games, "exponent", index, self.curves.column, indices)
                if np.isfinite(rate.value):
                    annotations.append((n, format_estimate(rate.minimum, rate.maximum, np.nan, 2)))
                    curve = replace(panel.curves[n], bound=None)
                    ratios.append(curve.divide_by(np.maximum(curve.x, 1) ** rate.value))
            growth.append(replace(panel, annotations=tuple(annotations)))
            exponents = tuple((n, text) for n, (_, text) in enumerate(annotations))
            quantity = f"{self._dividend_label} / $T^p$"
            divided.append(replace(panel, curves=ratios, y_label=quantity, annotations=exponents))
        warning = f"Left out: {format_count(omitted, 'point')} where the mean is not positive."
        caption = "In each panel: the fitted exponents"
        note = self._format_note(f"{caption}.", omission, warning * bool(omitted))
        title = "Growth with the horizon, on logarithmic axes"
        yield Chart("rates", title, growth, columns, x_axis, note, "log")
        if self._get_primary_key(axis) == "horizon" and x_axis.kind == "log":
            note = self._format_note(f"{caption} p. A flat line fits well.", omission)
            title = f"{self._heading} divided by its fitted rate"
            yield Chart("regret-over-rate", title, divided, columns, x_axis, note)

    def _build_time_charts(self) -> Iterator[Chart]:
        points, columns, omission = self._select_points([], _MAX_TIME_PANELS)
        curves = self.curves
        # Cumulative losses are hard to tell apart, so only their averages are drawn.
        if curves.column != "learner_loss" or curves.rate:
            panels = self._build_panels(points, [], curves.build_time_curves, self._column_label)
            x_axis, note = XAxis("round", "rounds"), self._format_note(omission)
            title = f"{self._heading} over time"
            panels = [_annotate_outlying_bounds(panel, panels) for panel in panels]
            yield Chart("regret-over-time", title, panels, columns, x_axis, note, "linear")
        panels = self._build_panels(points, [], curves.build_average_loss_curves, "average loss")
        x_axis, note = XAxis("round", "log rounds"), self._format_note(omission, bracket=False)
        title = "Average loss over time"
        yield Chart("average-loss", title, panels, columns, x_axis, note, "symlog")

    def _build_horizon_chart(self) -> Chart:
        """Build the chart for a single checkpoint, with one marker for each learner."""
        points, columns, omission = self._select_points([], _MAX_PANELS)
        panels = self._build_panels(
            points, [], lambda point: self.curves.build_horizon_curves([point], np.zeros(1))
        )
        title, note = f"{self._heading} at the horizon", self._format_note(omission)
        x_axis = XAxis.from_swept_values("", [""])
        return Chart("regret-at-the-horizon", title, panels, columns, x_axis, note, "symlog")


def _annotate_outlying_bounds(panel: Panel, panels: list[Panel]) -> Panel:
    """Replace each bound of `panel` that would flatten the curves with an annotation of its value.

    The curves are those of all `panels` that share the scale of `panel`.
    """
    means = [c.y.maximum for p in panels if p.scale_key == panel.scale_key for c in p.curves]
    values = np.concatenate([[0], *means])
    extent = np.nanmax(values) - np.nanmin(values)
    curves, annotations = list(panel.curves), []
    for n, curve in enumerate(curves):
        if curve.bound is not None and curve.has_bound and is_outlier(curve.bound[-1], extent):
            annotations.append((n, f"bound {format_number(curve.bound[-1])} ↑"))
            curves[n] = replace(curve, bound=None)
    return replace(panel, curves=curves, annotations=tuple(annotations))
