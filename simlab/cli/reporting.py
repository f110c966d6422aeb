"""The command that regenerates the report of a results directory."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from simlab.cli.app import app, make_console
from simlab.core.errors import escape_unprintable
lazy from simlab.api.results import load
lazy from simlab.report import print_results, publish_report
lazy from simlab.runs.output.directory import stage_files, translate_write_errors


class FigureFormat(StrEnum):
    PNG = "png"
    PDF = "pdf"
    SVG = "svg"
    TEX = "tex"


@app.command()
def report(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A results directory.")],
    format: Annotated[
        FigureFormat, typer.Option(help="The figures' file format; tex gives PDF, and table.tex.")
    ] = FigureFormat.PNG,
    width: Annotated[
        float | None, typer.Option(metavar="INCHES", help="The figures' width, such as 3.25.")
    ] = None,
    bold: Annotated[
        bool, typer.Option("--bold", help="In table.tex, put the best learner's numbers in bold.")
    ] = False,
) -> None:
    """Regenerate the figures and report.html from the tables in a results directory."""
    results = load(directory)
    with translate_write_errors(directory), stage_files(results.folder, keep=True) as staging:
        publish_report(results, format.value, staging, width, bold=bold)
    print_results(results, make_console())
    message = f"Wrote {directory / 'report.html'} and {directory / 'figures'}."
    typer.echo(escape_unprintable(message), err=True)
