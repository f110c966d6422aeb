"""Printing of results in the terminal."""

import io
from typing import Literal

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from simlab.analysis.claims import compute_verdicts
from simlab.analysis.games import GameArrays
from simlab.analysis.outcome import Verdict
from simlab.analysis.rates import fit_all_rates
from simlab.report.backtest_tables import build_backtest_tables
from simlab.report.notes import get_run_notes
from simlab.report.text_tables import (
    COLUMN_GAP,
    MeanTableBuilder,
    TextTable,
    build_rate_text_tables,
)
from simlab.results import ResultTables

_MAX_ROWS = 120
_MAX_BACKTEST_ROWS = 20
_MAX_VIOLATIONS = 20
_MAX_NAME_WIDTH = 24
_OUTCOME_STYLES = {
    "held": "green",
    "FAILED": "bold red",
    "UNDECIDED": "bold yellow",
    "BROKEN BOUND": "bold reverse red",
}


def print_results(results: ResultTables, console: Console) -> None:
    """Print the means, notes, fitted rates and verdicts of `results`."""
    games = GameArrays(results)
    _print_tables(_build_tables(games), console)
    for table in build_rate_text_tables(games, fit_all_rates(games), _MAX_ROWS):
        console.print()
        _print_table(table, console)
    if verdicts := compute_verdicts(games):
        console.print()
        print_verdicts(verdicts, console)


def format_results(results: ResultTables) -> str:
    """Format the means and notes of `results` as plain text."""
    return format_tables(_build_tables(GameArrays(results)))


def format_tables(tables: list[TextTable]) -> str:
    text = io.StringIO()
    _print_tables(tables, Console(file=text, width=100, color_system=None, force_jupyter=False))
    return text.getvalue().rstrip()


def print_verdicts(verdicts: list[Verdict], console: Console) -> None:
    """Print the `verdicts` on claims, and on up to `_MAX_VIOLATIONS` violated bounds."""
    violations = [verdict for verdict in verdicts if verdict.outcome == "BROKEN BOUND"]
    claims = [verdict for verdict in verdicts if verdict.outcome != "BROKEN BOUND"]
    for verdict in claims + violations[:_MAX_VIOLATIONS]:
        outcome = verdict.outcome, _OUTCOME_STYLES[verdict.outcome]
        _print_line(Text.assemble(outcome, ": ", verdict.short_text or verdict.text), console)
    if omitted := violations[_MAX_VIOLATIONS:]:
        style = _OUTCOME_STYLES["BROKEN BOUND"]
        _print_line(Text(f"And {len(omitted)} more broken bounds.", style), console)


def _build_tables(games: GameArrays) -> list[TextTable]:
    means = MeanTableBuilder(games, _MAX_ROWS).build_main_tables(get_run_notes(games))
    return [*means, *build_backtest_tables(games, _MAX_BACKTEST_ROWS)]


def _print_tables(tables: list[TextTable], console: Console) -> None:
    for n, table in enumerate(tables):
        if n:
            console.print()
        _print_table(table, console)


def _print_line(text: Text, console: Console) -> None:
    """Print `text`, wrapping only if `console` is a terminal, so that grep matches whole lines."""
    console.print(text, soft_wrap=not console.is_terminal)


def _print_table(table: TextTable, console: Console) -> None:
    """Print `table` in blocks that fit the width of `console`, wrapping names but not numbers."""
    _print_line(Text(table.title, "bold"), console)
    widths = _compute_column_widths(table, console.width, _MAX_NAME_WIDTH)
    if len(table.split_columns(widths, console.width)) > 1:
        widths = _compute_column_widths(table, console.width, 0)
    for block in table.split_columns(widths, console.width):
        if block[table.key_count] > table.key_count:
            console.print()
        grid = Table.grid(padding=(0, COLUMN_GAP))
        grid.width = sum(widths[n] + COLUMN_GAP for n in block) - COLUMN_GAP
        for n in block:
            alignment: Literal["left", "right"] = "left" if n < table.key_count else "right"
            grid.add_column(justify=alignment, width=widths[n], overflow="fold")
        grid.add_row(*(Text(table.headers[n], "bold underline") for n in block))
        for row in table.rows:
            grid.add_row(*(Text(row[n], "bold red" * row[n].endswith("BROKEN")) for n in block))
        console.print(grid, crop=False)
    for note in table.notes:
        _print_line(Text(note), console)


def _compute_column_widths(table: TextTable, max_width: int, max_header_width: int) -> list[int]:
    """Return the column widths. A header wider than `max_header_width` may wrap between words."""
    widths = []
    for n, (header, *texts) in enumerate(zip(table.headers, *table.rows, strict=True)):
        text_width = max(map(cell_len, texts), default=0)
        if n < table.key_count:
            text_width = min(text_width, max(max_width // 3, _MAX_NAME_WIDTH))
        word_width = min(max(map(cell_len, header.split()), default=0), _MAX_NAME_WIDTH)
        widths.append(max(text_width, word_width, min(cell_len(header), max_header_width)))
    return widths
