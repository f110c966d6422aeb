"""Join the requested columns of one or more files, and sort the rows in round order."""

from typing import NamedTuple

import numpy as np

from simlab.arrays import Integers
from simlab.core.errors import InputError
from simlab.core.table_metadata import Timeline
from simlab.tables.columns import RowLocations, Sheet, format_choices
from simlab.tables.request import TableRequest
from simlab.tables.sheet_reader import ParsedColumn, ParsedSheet, read_sheet
from simlab.tables.times import TimeColumn


class Table(NamedTuple):
    """The joined rows that match `where`, including those with missing values."""

    columns: dict[str, ParsedColumn]
    timeline: Timeline | None
    label_times: np.ndarray | None
    locations: RowLocations
    """The rows' locations in the file that holds the label."""
    notes: list[str]
    time_format: tuple[str, str]
    """The `kind` and the `date_format` of the `TimeColumn`, or two empty strings."""


def read_table(sheets: list[Sheet], request: TableRequest) -> Table:
    pairs = zip(sheets, _locate_columns(sheets, request), strict=True)
    results = [read_sheet(sheet, indices, request) for sheet, indices in pairs]
    main = next(parsed for parsed in results if request.label[0] in parsed.columns)
    file, notes = main.locations.file, [note for parsed in results for note in parsed.notes]
    if main.times:
        rows = main.times.sort_rows(main.row_mask)
        if count := main.row_mask.sum() - len(rows):
            notes.append(f"{file.name}: left out {count:,} rows that have no time.")
    else:
        _check_row_alignment(sheets, results, request)
        rows = np.flatnonzero(np.logical_and.reduce([parsed.row_mask for parsed in results]))
        if not len(rows):
            raise InputError(
                f"{file}: no usable row remains after filtering by `where`.", ("file",)
            )

    values, label_times = {}, None
    # Process `main` last, so that its elapsed days overwrite those of the other files.
    for parsed in sorted(results, key=lambda item: item is main):
        sheet_rows = rows if parsed is main or not main.times else _join_on_time(main, rows, parsed)
        locations = parsed.locations.take(sheet_rows)
        for name, column in parsed.columns.items():
            numbers = np.where(sheet_rows < 0, np.nan, column.numbers[sheet_rows])
            values[name] = ParsedColumn(numbers, locations, column.categories)
        if parsed.label_times and main.times:
            _require_same_kind(main.times, parsed.label_times, "`time` and `label_time`")
            label_times = parsed.label_times.timeline.instants[sheet_rows]
            label_times[sheet_rows < 0] = None
    timeline = main.times and main.times.timeline.take(rows)
    if timeline and timeline.has_dates and label_times is None:
        local_times = timeline.local_times
        if not (np.diff(local_times) % np.timedelta64(1, "D")).any():
            timeline = Timeline(local_times, local_times)  # Daily rows ignore daylight saving.
    time_format = (main.times.kind, main.times.date_format) if main.times else ("", "")
    return Table(values, timeline, label_times, main.locations.take(rows), notes, time_format)


def _locate_columns(sheets: list[Sheet], request: TableRequest) -> list[dict[str, int]]:
    """Return a mapping from requested names to column indices for each of `sheets`."""
    paths = request.get_key_paths()
    all_matches = [sheet.find_columns(paths) for sheet in sheets]
    conditions = {name for name, _ in request.where}
    data_names = {*request.example, *request.label, *request.forecast, *request.label_time}
    for name, path in paths.items():
        pairs = list(zip(sheets, all_matches, strict=True))
        owners = [sheet for sheet, matches in pairs if matches[name]]
        for sheet, matches in pairs:
            if len(matches[name]) > 1:
                first, second = matches[name][:2]
                raise InputError(
                    f"{sheet.location}: columns {first + 1} and {second + 1} are both named "
                    f"{name!r}. Rename one of the two columns.",
                    path,
                )
            if not matches[name] and (not owners or name in request.time):
                scope = [sheet] if owners else sheets
                titles = [title.strip() for s in scope for title in s.header if title.strip()]
                is_below = any(name in row for row in sheet.first_rows[:3])
                hint = (
                    " The header has several rows: merge the column names into one row." * is_below
                )
                raise InputError(
                    f"{' and '.join(s.location for s in scope)}: there is no column {name!r}. "
                    f"{format_choices(name, titles, 'columns')}{sheet.hint or hint}",
                    path,
                )
        if (
            owners[1:]
            and name not in request.time
            and (name in data_names or name not in conditions)
        ):
            raise InputError(
                f"{owners[0].file} and {owners[1].file} both have a column {name!r}. Prefix the "
                f"column name with the file name, as in '{owners[0].file.name}:{name}'.",
                path,
            )
    for sheet, matches in zip(sheets, all_matches, strict=True):
        if not any(matches.values()):
            raise InputError(
                f"no column of {sheet.file} is used. Remove the path from `file`.", ("file",)
            )
    return [{name: ids[0] for name, ids in matches.items() if ids} for matches in all_matches]


def _check_row_alignment(
    sheets: list[Sheet], results: list[ParsedSheet], request: TableRequest
) -> None:
    checks_dates = len(sheets) > 1 and not request.ignore_dates
    if checks_dates and sum(bool(sheet.find_date_columns()) for sheet in sheets) > 1:
        raise InputError(
            "several files have dates, which may differ between corresponding rows. Set `time` to "
            "the date column to join by time, or set `time: false` to join by row.",
            ("time",),
        )
    if len({len(parsed.row_mask) for parsed in results}) > 1:
        counts = ", ".join(f"{p.locations.file} has {len(p.row_mask):,} rows" for p in results)
        raise InputError(
            f"{counts}, so they cannot be joined by row. Set `time` to a shared column.",
            ("file",),
        )


def _require_same_kind(times: TimeColumn, other: TimeColumn, subject: str) -> None:
    if times.kind != other.kind:
        raise InputError(
            f"{subject} hold {times.kind} and {other.kind}, which cannot be compared. Use one "
            "format for both, or set the `time_zone` of the dates that have none.",
            ("time",),
        )


def _join_on_time(main: ParsedSheet, rows: Integers, other: ParsedSheet) -> Integers:
    """Return the index of the row of `other` at the time of each of `main`'s `rows`, or -1."""
    assert main.times
    assert other.times
    _require_same_kind(main.times, other.times, f"{main.locations.file} and {other.locations.file}")
    other_rows = other.times.sort_rows(other.row_mask)
    times, targets = other.times.timeline.instants[other_rows], main.times.timeline.instants[rows]
    locations = other.locations.take(other_rows)
    for row in np.flatnonzero(times[1:] == times[:-1])[:1].tolist():
        raise InputError(
            f"{locations.format_row(row + 1)}: this row has the time of {locations.unit} "
            f"{locations.numbers[row]}, so the files cannot be joined on `time`. Choose one series "
            "with `where`, add the hour as in `time: [date, hour]`, or set `time_zone` if daylight "
            "saving time ends at this row.",
            ("time",),
        )
    indices = np.searchsorted(times, targets).clip(max=len(times) - 1)
    return np.where(times[indices] == targets, other_rows[indices], -1)
