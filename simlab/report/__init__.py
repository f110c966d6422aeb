"""Reports built from a results directory: text tables, figures and an HTML page.

Matplotlib is imported only when a figure is drawn.
"""

from pathlib import Path

from simlab.analysis.games import GameArrays
from simlab.report.plotting import regret_figure
from simlab.results import ResultTables
lazy from simlab.report.page import render_html_tables
lazy from simlab.report.publishing import write_report
lazy from simlab.report.terminal import format_results, print_results, print_verdicts

__all__ = [
    "format_results",
    "print_results",
    "print_verdicts",
    "publish_report",
    "regret_figure",
    "render_html_tables",
]


def publish_report(
    results: ResultTables,
    format: str = "png",
    output_directory: Path | None = None,
    width: float | None = None,
    *,
    bold: bool = False,
) -> None:
    """Write rates.csv, regret.png, report.html and figures/, with figures in `format` too.

    `output_directory` defaults to the results directory, and no file in it is deleted. The format
    `tex` writes PDF figures and table.tex, where `bold` marks the minimum means. `width` is in
    inches.
    """
    write_report(GameArrays(results), format, output_directory or results.folder, width, bold)
