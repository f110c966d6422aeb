"""Writing of the report's files to a results directory."""

import io
import re
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from simlab.analysis.games import GameArrays
from simlab.analysis.rates import build_rates_table, fit_all_rates
from simlab.core.errors import log_warning, validate_name
from simlab.report.curves import CurveBuilder
from simlab.report.figures import FigureBuilder
from simlab.report.latex import render_latex_table
from simlab.report.notes import get_run_notes
from simlab.report.page import load_template, render_page
from simlab.report.style import check_width, create_figure, use_report_style
from simlab.report.text_tables import MeanTableBuilder
from simlab.report.trace_figures import draw_trace_figures
from simlab.results import TABLE_FILES, write_csv

_EXTRA_FORMATS = {"png": (), "pdf": ("pdf",), "svg": ("svg",), "tex": ("pdf",)}
"""The file formats that each `format` writes in addition to PNG."""
_MAX_LATEX_ROWS = 2000
_SAVEFIG_OPTIONS: dict[str, Any] = {
    "png": {"pil_kwargs": {"compress_level": 3}},
    "pdf": {"metadata": {"CreationDate": None}},  # Omitting the date makes files reproducible.
    "svg": {"metadata": {"Date": None}},
}


def write_report(
    games: GameArrays, format: str, directory: Path, width: float | None, bold: bool
) -> None:
    validate_name(format, _EXTRA_FORMATS, "format")
    check_width(width)
    if fits := list(fit_all_rates(games)):
        write_csv(build_rates_table(games, fits), directory / TABLE_FILES["rates"])
    if format == "tex":
        builder = MeanTableBuilder(games, _MAX_LATEX_ROWS)
        table = builder.build_main_tables(get_run_notes(games), mistakes=False)[0]
        latex = render_latex_table(table, width, bold)
        (directory / "table.tex").write_bytes(latex.encode(errors="replace"))
    (directory / "figures").mkdir(exist_ok=True)
    images: list[tuple[str, bytes, float]] = []
    with use_report_style(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        for name, title, figure in draw_all_figures(games, width):
            _freeze_layout(figure)
            contents = {f: _render_figure(figure, f) for f in ("png", *_EXTRA_FORMATS[format])}
            for kind, content in contents.items():
                (directory / "figures" / f"{name}.{kind}").write_bytes(content)
                if not images:
                    (directory / f"regret.{kind}").write_bytes(content)
            images.append((title, contents["png"], figure.get_figwidth()))
    notes = _summarise_warnings([str(w.message) for w in caught if w.category is UserWarning])
    for note in notes:
        log_warning(note)
    page = render_page(games, fits, images, notes)
    (directory / "report.html").write_bytes(page.encode(errors="replace"))


def preload_resources() -> None:
    """Compile the page's templates, and load Matplotlib's fonts by drawing a small figure."""
    load_template("page")
    load_template("table")
    with use_report_style():
        figure, _ = create_figure(["title"], None, "note", width=2)
        _render_figure(figure, "png")


def draw_all_figures(
    games: GameArrays, width: float | None = None
) -> Iterator[tuple[str, str, Figure]]:
    """Yield each figure's file stem, title and `Figure`, starting with the main figure."""
    curves = CurveBuilder(games, games.score_column)
    figures = FigureBuilder(curves, is_for_paper=width is not None, has_panel_scores=True)
    traces = draw_trace_figures(games, width)
    if "predictions" in games.results.manifest.get("backtest_tables", ()) and not games.axes:
        yield from islice(traces, 1)
    for chart in figures.build_charts():
        yield chart.file_stem, chart.title, chart.draw(width)
    yield from figures.build_heat_map(width)
    yield from traces


def _freeze_layout(figure: Figure) -> None:
    """Lay out `figure` once and remove the layout engine, which makes `savefig` draw twice."""
    figure.set_dpi(matplotlib.rcParams["savefig.dpi"])
    FigureCanvasAgg(figure)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)


def _render_figure(figure: Figure, format: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=format, **_SAVEFIG_OPTIONS[format])
    return content.getvalue()


def _summarise_warnings(messages: list[str]) -> list[str]:
    """Deduplicate Matplotlib's warning `messages`, and merge those about missing glyphs."""
    codes = {message: re.match(r"Glyph (\d+) ", message) for message in messages}
    notes = [message for message, code in codes.items() if not code]
    if missing := " ".join(dict.fromkeys(chr(int(code[1])) for code in codes.values() if code)):
        notes.append(
            f"The figures' font lacks {missing}, so boxes stand for them. Use other names, or "
            "set Matplotlib's font.family to a font that has them and draw with results.plot()."
        )
    return notes
