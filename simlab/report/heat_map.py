"""Heat maps of means against two swept keys, with a panel for each learner."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LogNorm, Normalize
from matplotlib.figure import Figure

from simlab.analysis.estimates import subsample_indices
from simlab.analysis.formatting import format_number
from simlab.arrays import Floats
from simlab.report.scales import LOG_SCALE_RATIO, XAxis, configure_ticks, get_axes_width
from simlab.report.style import create_figure, format_label, measure_text_width


def draw_heat_map(
    maps: dict[str, Floats], key_axes: list[XAxis], quantity: str, note: str, width: float | None
) -> Figure:
    """Draw a panel for each of `maps`, which maps a title to values indexed by [y, x]."""
    x_axis, y_axis = key_axes
    names = XAxis(x_axis.label, "names", tick_labels=x_axis.tick_labels)
    figure, panels = create_figure(list(maps), None, note, width=width)
    norm, colours = _choose_colour_scale(np.array(list(maps.values())))
    for axes, values in zip(panels, maps.values(), strict=True):
        mesh = axes.pcolormesh(*map(np.arange, values.T.shape), values, norm=norm, cmap=colours)
        names.apply(axes)
        spec = axes.get_subplotspec()
        indices = subsample_indices(len(values), 8) if spec and spec.is_first_col() else []
        axes.set_yticks(indices, [y_axis.tick_labels[index] for index in indices])
        if indices:
            axes.set_ylabel(format_label(y_axis.label))
        _annotate_values(axes, values, mesh)
    configure_ticks(figure.colorbar(mesh, ax=panels, label=quantity).ax.yaxis)
    return figure


def _choose_colour_scale(values: Floats) -> tuple[Normalize, str]:
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
    if low < 0:
        return CenteredNorm(0, max(-low, high)), "RdBu_r"
    if 0 < LOG_SCALE_RATIO * low < high:
        return LogNorm(low, high), "viridis"
    return Normalize(0, high or 1), "viridis"


def _annotate_values(axes: Axes, values: Floats, mesh: Any) -> None:
    """Annotate `mesh` with each of `values`, unless an annotation would overflow."""
    rows, columns = values.shape
    if rows > 8 or columns > 12:
        return
    texts = {index: format_number(float(value), 3) for index, value in np.ndenumerate(values)}
    text_width = measure_text_width(max(texts.values(), key=len), "small")
    if text_width * columns > 0.8 * get_axes_width(axes):
        return
    lightness = mesh.to_rgba(values)[..., :3] @ (0.3, 0.59, 0.11)
    lightness[np.isinf(values)] = 1  # An infinite value has no colour.
    for (row, column), text in texts.items():
        colour = "black" if lightness[row, column] > 0.5 else "white"
        axes.text(column, row, text, ha="center", va="center", size="small", color=colour)
