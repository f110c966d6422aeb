"""measures.png: dimensions, entropy and its bound by scale, and approachability."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simlab.arrays import Floats
from simlab.complexity.measures import ComplexityMeasures
from simlab.report.scales import configure_ticks
from simlab.report.style import COLOURS, MARKERS, create_figure, format_label, use_report_style

_NOTE = (
    "A band lies between a lower and an upper bound; a dashed line is a lower bound alone. "
    "Logarithmic axes leave out 0."
)


def draw_measures(measures: ComplexityMeasures) -> Figure:
    with use_report_style():
        figure, panels = create_figure([""] * 4, 2, _NOTE)
        figure.set_size_inches(8.4, 6.6)
        figure.suptitle(format_label(measures.title, 110), fontsize=10)
        sizes = {"log_cover": "log cover, on the examples", "entropy": "entropy, on the bounds"}
        _plot_by_scale(panels[0], measures, {"fat": "fat-shattering", "sequential": "sequential"})
        panels[0].set(title="Dimensions on the examples", ylabel="dimension")
        _plot_by_scale(panels[1], measures, sizes)
        panels[1].set(title="Covering numbers and metric entropy", ylabel="nats")
        _plot_entropy_bound(panels[2], measures)
        _plot_approachability(panels[3], measures)
    return figure


def _plot_by_scale(axes: Axes, measures: ComplexityMeasures, names: dict[str, str]) -> None:
    table, has_data = measures.scales, False
    for n, (name, label) in enumerate(names.items()):
        if f"{name}_low" not in table:
            continue
        scale = table["scale"].to_numpy()
        low, high = (table[f"{name}_{end}"].cast(float).to_numpy() for end in ("low", "high"))
        if np.isinf(low).any():
            label = f"{name}: infinite from {scale[np.isinf(low).argmax()]:.4g} down"
        low, high = _mask_nonpositive(low), _mask_nonpositive(high)
        style: dict[str, Any] = {"color": COLOURS[n], "marker": MARKERS[n], "ms": 5 - 2 * n}
        has_upper = np.isfinite(high).any()
        axes.fill_between(scale, low, high, color=COLOURS[n], alpha=0.2, linewidth=0)
        axes.plot(scale, low, ls="-" if has_upper else "--", lw=1, label=label, **style)
        axes.plot(scale, high, lw=1, **style)
        has_data |= bool(has_upper or np.isfinite(low).any())
    if not has_data:
        _draw_placeholder(axes, "0, or not known" if "fat_low" in table else "For real labels only")
        return
    _set_log_axes(axes)


def _plot_entropy_bound(axes: Axes, measures: ComplexityMeasures) -> None:
    axes.set(title="Theorem 2's bound, by the net at each scale", ylabel="regret, squared loss")
    table = measures.scales.drop_nulls("entropy_bound")
    if table.is_empty():
        is_infinite = np.isinf(measures.scales["entropy_low"].to_numpy()).any()
        text = "None: the entropy is infinite" if is_infinite else "No net is known"
        _draw_placeholder(axes, text)
        return
    scale, bound = table["scale"].to_numpy(), table["entropy_bound"].to_numpy()
    axes.plot(scale, bound, color=COLOURS[1], marker=MARKERS[1], ms=3, lw=1)
    best = bound.argmin()
    label = f"least: {bound[best]:.4g}"
    axes.plot(scale[best], bound[best], "o", color="black", mfc="none", ms=8, label=label)
    _set_log_axes(axes)


def _plot_approachability(axes: Axes, measures: ComplexityMeasures) -> None:
    table, norm, class_norm, _ = measures.approachability_result
    axes.set(title="Empirical approachability (93)", ylabel=format_label(f"least {norm}", 44))
    if table.is_empty():
        _draw_placeholder(axes, "Not known")
        return
    norms, low, high = table.to_numpy().T
    axes.fill_betweenx(norms, low, high, color=COLOURS[2], alpha=0.2, linewidth=0)
    axes.plot(high, norms, color=COLOURS[2], marker=MARKERS[2], lw=1)
    if class_norm:
        axes.axhline(class_norm, color="black", ls=":", lw=1, label="the scenario's class")
        axes.legend(fontsize=7.5)
    axes.set(xlabel="mean squared error ε", yscale="log")
    if np.ptp([low, high]) < 1e-3 * high.max():
        axes.set_xlim(0.99 * high.max(), 1.01 * high.max())
    configure_ticks(axes.xaxis)
    configure_ticks(axes.yaxis)


def _mask_nonpositive(values: Floats) -> Floats:
    return np.where((values > 0) & np.isfinite(values), values, np.nan)


def _set_log_axes(axes: Axes) -> None:
    axes.set(xscale="log", yscale="log", xlabel="scale, in the labels' units")
    configure_ticks(axes.xaxis)
    configure_ticks(axes.yaxis)
    axes.grid(axis="y")
    axes.legend(fontsize=7.5)


def _draw_placeholder(axes: Axes, text: str) -> None:
    axes.text(0.5, 0.5, text, ha="center", color="0.3", transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])
