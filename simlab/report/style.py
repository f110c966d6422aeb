"""The style and layout of every figure, and text formatting for figures."""

import io
import math
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.rcsetup import cycler
from matplotlib.textpath import text_to_path

from simlab.analysis.formatting import format_value
from simlab.core.errors import InputError
from simlab.report.latex import escape_latex

# Okabe and Ito's colours, with Tol's wine for their yellow, which is too faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#555555")
MARKERS = "os^Dv<>PX"
POINTS_PER_INCH = 72
_MIN_PANEL_WIDTH_EMS = 17  # including ticks and labels
_LEGEND_STYLE: Any = {
    "columnspacing": 1,
    "handlelength": 1.6,
    "handletextpad": 0.4,
    "borderpad": 0.2,
}
_RC_PARAMS: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "font.size": 9,
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.linewidth": 0.7,
    "grid.color": "0.92",
    "legend.frameon": False,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
    "savefig.dpi": 150,
    "svg.hashsalt": "simlab",
}


@contextmanager
def use_report_style() -> Iterator[None]:
    """Override the user's rcParams with simlab's, and restore the user's rcParams on exit."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(defaults | _RC_PARAMS):
        yield


def use_user_style(*, colours_only: bool = False) -> AbstractContextManager[None]:
    """Apply simlab's value for each rcParam that the user has left at Matplotlib's default."""
    keys: Any = ["axes.prop_cycle", "lines.markersize"] if colours_only else _RC_PARAMS
    return matplotlib.rc_context({key: _RC_PARAMS[key] for key in keys if _is_default(key)})


def _is_default(key: Any) -> bool:
    return bool(matplotlib.rcParams[key] == matplotlib.rcParamsDefault[key])


class _NotebookFigure(Figure):
    """A figure that notebooks display even if pyplot has not been imported."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi="figure")
        return buffer.getvalue()


def disable_type_3_fonts(figure: Any) -> None:
    """Make `figure.savefig` embed TrueType fonts, since journals reject Type 3 fonts.

    Matplotlib reads the font type when it saves, which is after a style context has exited.
    """
    figure.savefig = partial(_save_with_truetype, figure)


def _save_with_truetype(figure: Figure, fname: Any, **options: Any) -> None:
    # PdfPages embeds fonts when it closes, and needs the font type that its pages were saved with.
    fonts: Any = {} if hasattr(fname, "get_pagecount") else {"pdf.fonttype": 42, "ps.fonttype": 42}
    with matplotlib.rc_context(fonts):
        type(figure).savefig(figure, fname, **options)


def get_series_style(index: int) -> dict[str, Any]:
    """Return the colour and marker of series `index`. Markers identify curves in greyscale."""
    colours = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", COLOURS)
    return {"color": colours[index % len(colours)], "marker": MARKERS[index % len(MARKERS)]}


def format_label(
    text: object, max_length: int = 60, max_width: float = math.inf, size: Any = "medium"
) -> str:
    """Escape mathtext in `text`, and wrap the result to `max_width` points.

    Text longer than `max_length` characters is truncated in the middle.
    """
    label = format_value(text)
    if len(label) > max_length:
        label = f"{label[: max_length // 2]}…{label[len(label) - (max_length - 1) // 2 :]}"
    if max_width < math.inf and (excess := measure_text_width(label, size) / max_width) > 1:
        joined = label.replace(" = ", "\0=\0")
        label = textwrap.fill(joined, max(int(0.95 * len(label) / excess), 8)).replace("\0", " ")
    return escape_latex(label) if matplotlib.rcParams["text.usetex"] else label.replace("$", r"\$")


def measure_text_width(text: str, size: Any = "medium") -> float:
    """Return the width in points of `text` at font size `size`."""
    font = FontProperties(size=size)
    return float(text_to_path.get_text_width_height_descent(text or " ", font, ismath=False)[0])


def check_width(width: float | None) -> None:
    if width is not None and not 2 <= width <= 40:
        raise InputError(f"`width` {width} is out of range. Pass 2 to 40 inches, such as 3.25.")


def create_figure(
    titles: list[str],
    columns: int | None,
    note: str,
    legend: Sequence[Any] = (),
    width: float | None = None,
    aspect: float = 0.7,
) -> tuple[Figure, list[Axes]]:
    """Create a figure with a panel for each of `titles`, `legend` above and `note` below.

    `width` is in inches. If it is None, a non-default figure.figsize sets the size.
    """
    height, em = None, matplotlib.rcParams["font.size"]
    if width is None and not _is_default("figure.figsize"):
        width, height = matplotlib.rcParams["figure.figsize"]
    columns = columns or {1: 1, 2: 2, 4: 2}.get(len(titles), 3 if len(titles) < 10 else 4)
    width = width or {1: 6.4, 2: 7.4, 3: 9.0}.get(columns, 10.5)
    width_points = width * POINTS_PER_INCH
    columns = max(min(columns, int(width_points / (_MIN_PANEL_WIDTH_EMS * em))), 1)
    rows = math.ceil(len(titles) / columns)
    panel_width = max(width_points / columns - 5 * em, 5 * em)
    title_size = matplotlib.rcParams["axes.titlesize"]
    titles = [format_label(title, 200, panel_width, title_size) for title in titles]
    note = format_label(note, 2000, width_points - em, "small")
    labels = [artist.get_label() for artist in legend]
    legend_columns = _count_legend_columns(labels, width_points)
    # `line_count` only sets the figure's height. Constrained layout positions the elements.
    line_count: float = math.ceil(len(legend) / legend_columns) + len(note.splitlines())
    line_count += rows * (2.5 + max(len(title.splitlines()) for title in titles))
    panel_height = np.clip(aspect * panel_width, 11 * em, 26 * em)
    height = height or (rows * panel_height + 1.4 * em * line_count) / POINTS_PER_INCH
    figure = _NotebookFigure((width, height), layout="constrained")
    disable_type_3_fonts(figure)
    grid = figure.add_gridspec(rows, columns)
    panels = [figure.add_subplot(grid[n]) for n in range(len(titles))]
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title, y=1)  # An explicit y skips the slow automatic title placement.
    if legend:
        location: Any = "outside upper center"
        figure.legend(legend, labels, loc=location, ncols=legend_columns, **_LEGEND_STYLE)
    if note:
        left = 0.5 * em / POINTS_PER_INCH / width
        figure.supxlabel(note, x=left, ha="left", size="small", color="0.3")
    return figure, panels


def add_top_legend(axes: Axes, artists: Sequence[Any]) -> float:
    """Add a legend of `artists` above `axes`, and return the legend's height in points."""
    # The legend may extend over the tick labels, by 15% of the axes' width.
    max_width = 1.15 * axes.bbox.width * POINTS_PER_INCH / axes.figure.dpi
    labels = [artist.get_label() for artist in artists]
    options: Any = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0.2}
    options |= {"ncols": _count_legend_columns(labels, max_width, "small"), "labelspacing": 0.2}
    options |= {"fontsize": "small", "frameon": False}
    legend = axes.legend(artists, labels, **options, **_LEGEND_STYLE)
    figure: Any = axes.get_figure(root=True)
    height = legend.get_window_extent().height
    if figure.get_layout_engine() is None:  # No layout engine reserves space for the legend.
        box = axes.get_position(original=True)
        fraction = max(1 - height / axes.bbox.height, 0.5)
        axes.set_position((box.x0, box.y0, box.width, box.height * fraction))
        axes.set_in_layout(True)  # for a later tight_layout()
    return float(height * POINTS_PER_INCH / figure.dpi)


def _count_legend_columns(labels: list[str], max_width: float, size: Any = None) -> int:
    """Return the minimum column count that fits `labels` in `max_width` with the fewest rows."""
    size = size or matplotlib.rcParams["legend.fontsize"]
    handle = 3.1 * FontProperties(size=size).get_size_in_points()
    widths = np.array([handle + measure_text_width(label, size) for label in labels])
    for rows in range(1, len(labels)):
        columns = math.ceil(len(labels) / rows)
        if sum(column.max() for column in np.array_split(widths, columns)) <= max_width:
            return columns
    return 1
