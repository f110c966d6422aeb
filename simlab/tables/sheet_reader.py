"""Parse the requested columns of one file as numbers, categories and times."""

from typing import NamedTuple

import numpy as np

from simlab.arrays import Booleans, Floats
from simlab.core.errors import InputError
from simlab.tables.categories import is_categorical, read_categories
from simlab.tables.columns import RowLocations, Sheet, quote_field
from simlab.tables.dates import is_newest_first
from simlab.tables.numbers import ColumnParser
from simlab.tables.request import Names, TableRequest
from simlab.tables.selection import match_rows
from simlab.tables.series import assign_series_indices, check_name_variants
from simlab.tables.summaries import check_summary_row
from simlab.tables.times import TimeColumn, read_times, to_number

_COLUMN_TYPE_HINT = (
    " If the column holds categories, list it under `categories`; if dates, set it as `time`."
)


class ParsedColumn(NamedTuple):
    """The parsed values of one column, with their source locations."""

    numbers: Floats
    """The numbers or the category indices, with NaN for a missing value."""
    locations: RowLocations
    categories: Names = ()


class ParsedSheet(NamedTuple):
    """The parsed columns of one file. Each array has one entry per row of the file."""

    columns: dict[str, ParsedColumn]
    times: TimeColumn | None
    label_times: TimeColumn | None
    row_mask: Booleans
    """A mask of the rows that match `where`, excluding summary rows."""
    locations: RowLocations
    notes: list[str]


def read_sheet(sheet: Sheet, indices: dict[str, int], request: TableRequest) -> ParsedSheet:
    """Parse the columns of `sheet` that `request` names. `indices` maps names to columns."""
    _check_label_leakage(sheet, indices, request)
    checks_order = not (request.time or request.ignore_dates or request.shuffle)
    date_indices = sheet.find_date_columns() if checks_order else []
    raw = sheet.read(sorted({*indices.values(), *date_indices}))
    locations, notes = raw.locations, list(raw.notes)
    file, unit, lines = locations
    if not len(lines):
        raise InputError(f"{file} has column names and no rows. Add a data row.", ("file",))

    def create_parser(index: int, name: str) -> ColumnParser:
        missing = request.missing + ("NA",) * (index not in categorical)  # NA can be a category.
        return ColumnParser(name, raw.columns[index], locations, missing)

    def get_parsers(*names: str) -> list[ColumnParser]:
        return [columns[name] for name in dict.fromkeys(names) if name in columns]

    exact = {indices[name] for name in request.categories if name in indices}
    categorical = exact | {indices[name] for name in request.series if name in indices}
    columns = {name: create_parser(index, name) for name, index in indices.items()}
    requested = get_parsers(*request.example, *request.label, *request.forecast)
    # In an example, the first `time` column becomes elapsed days, unless it is a year number that
    # precedes other `time` columns.
    first_time, is_single = get_parsers(*request.time[:1]), len(request.time) == 1
    time_indices = {indices[c.name] for c in first_time if is_single or not c.is_castable}
    numeric = [c for c in requested if indices[c.name] not in categorical | time_indices]
    is_standard = raw.separator == "," and all(column.is_castable for column in numeric)
    table_marks = set() if is_standard else {m for c in numeric for m in c.first_row_by_mark}

    def get_mark(column: ColumnParser) -> str:
        return request.decimal or column.infer_decimal_mark(table_marks, raw.separator)

    used = np.ones(len(lines), dtype=bool)
    if where := [(name, accepted) for name, accepted in request.where if name in columns]:
        for name, accepted in where:
            is_text = indices[name] in categorical
            used &= match_rows(columns[name], accepted, None if is_text else get_mark)
        if not used.any():
            raise InputError(
                f"{file}: no row meets all the conditions. Remove a condition from `where`.",
                ("where",),
            )
        notes.append(f"{file.name}: `where` keeps {used.sum():,} of {len(lines):,} rows.")
    for row, title in enumerate(raw.summary_titles, 1):
        if used[-row]:
            if not any(column.missing_mask[-row] for column in requested):
                check_summary_row(title, request.missing, locations.format_row(-row))
            used[-row] = False
            notes.append(f"{file.name}: left out the row {title!r} on {unit} {lines[-row]}.")
    for index in date_indices:
        _check_date_order(create_parser(index, sheet.header[index].strip()), used)

    series_names = {
        column.name: read_categories(column, used, exact=indices[column.name] in exact)
        for column in get_parsers(*request.series)
    }
    series_codes = [codes for codes, _ in series_names.values()]
    series = assign_series_indices(series_codes) if series_codes else None
    times, label_times = (
        read_times(parsers, used, request, parameter, series)
        if (parsers := get_parsers(*getattr(request, parameter)))
        else None
        for parameter in ("time", "label_time")
    )
    values = {}
    numeric_names = {*request.label, *request.forecast, *(request.example * request.has_experts)}
    numeric_names -= {*request.series} - {*request.label}
    for column in requested:
        name, index = column.name, indices[column.name]
        allows_categories = name not in numeric_names
        if times and index in time_indices:
            values[name] = ParsedColumn(_compute_elapsed_days(times), locations)
        elif allows_categories and (index in categorical or is_categorical(column, used)):
            codes, categories = series_names.get(name) or read_categories(
                column, used, exact=index in exact
            )
            values[name] = ParsedColumn(codes, locations, categories)
            if series is not None and name in series_names:
                instants = times.timeline.instants if times else None
                notes += check_name_variants(column, codes, used, series, instants)
        else:
            decimal, hint = get_mark(column), _COLUMN_TYPE_HINT * allows_categories
            values[name] = ParsedColumn(column.parse_numbers(decimal, used, hint), locations)
            notes += [] if request.decimal else column.get_notes(decimal)
    return ParsedSheet(values, times, label_times, used, locations, notes)


def _compute_elapsed_days(times: TimeColumn) -> Floats:
    elapsed = times.timeline.instants - times.timeline.instants[~times.missing_mask].min()
    return np.asarray(to_number(elapsed, has_dates=times.timeline.has_dates))


def _check_label_leakage(sheet: Sheet, indices: dict[str, int], request: TableRequest) -> None:
    labels = {indices[name] for name in request.label if name in indices}
    for parameter in ("example", "forecast", "time"):
        for name in getattr(request, parameter):
            if indices.get(name) in labels:
                raise InputError(
                    f"{sheet.location}: column {name!r} is the label, which would be shown before "
                    f"it is predicted. Remove {name!r} from `{parameter}`. For earlier labels "
                    "in the example, write `lags: [1]`.",
                    (parameter,),
                )


def _check_date_order(column: ColumnParser, used: Booleans) -> None:
    dates = column.text.filter(used & ~column.missing_mask.to_numpy())
    if len(dates) and is_newest_first(dates):
        raise InputError(
            f"{column.locations.file}: the dates in column {column.name!r} run from newest to "
            f"oldest ({quote_field(dates[0])} to {quote_field(dates[-1])}). Set "
            f"`time: {column.name}` to sort by date, or `time: false` to keep this order.",
            ("time",),
        )
