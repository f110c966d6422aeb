"""Detect the header row and the separator of a delimited text table."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from simlab.core.errors import InputError
from simlab.tables.columns import format_names, normalize_name

_MAX_SEARCH_LINES = 1000
# In order of priority. The comma is late because 1,5 in a single-column table is one number.
_SEPARATORS = "\t;|, "
_VALUE_PATTERN = re.compile(r"\s*([-+−]?[.,]?\d[-+\d\s.,:/'%ETZ]*|true|false)\s*", re.IGNORECASE)
_WORD_PATTERN = re.compile(r"(?!\s*#?(nan?|n/a|null|none)\s*$).*[^\W\d]", re.IGNORECASE | re.DOTALL)
_YEAR_PATTERN = re.compile(r"\b(1[5-9]|2[01])\d\d\b")
TRANSPOSE_HINT = " The years are columns, but each round must be a row: transpose the table."
NO_HEADER_HINT = (
    " If the table has no header, set `header: false`: its columns are then named 1, 2, …."
)


class DelimitedRow(NamedTuple):
    fields: list[str]
    separator: str
    line_number: int
    """The 1-based number of the row's last line."""

    @property
    def has_value(self) -> bool:
        """Whether any field holds a number, a date, true or false."""
        return any(map(_VALUE_PATTERN.fullmatch, self.fields))

    @property
    def has_years(self) -> bool:
        return sum(bool(_YEAR_PATTERN.match(field.strip())) for field in self.fields) >= 3

    @property
    def is_comment(self) -> bool:
        return self.fields[0].startswith("#")


def create_csv_reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> Any:
    """Return a `csv.reader` of `lines`. A space `separator` matches any run of spaces or tabs."""
    stripped = (line.expandtabs(1).strip().removeprefix("#") + "\n" for line in lines)
    source = stripped if separator == " " else lines
    return csv.reader(source, delimiter=separator, skipinitialspace=True, strict=strict)


def find_header(lines: list[str], names: set[str], file: Path, *, has_header: bool) -> DelimitedRow:
    """Return the first non-data row that contains the most of the normalized `names`.

    If no row contains any, return the row that is most like a header. `has_header` is True if the
    scenario sets `header: true`.
    """
    best: tuple[tuple[int, ...], DelimitedRow, bool, list[DelimitedRow]] | None = None
    for rows in _parse_per_separator(lines, file):
        for i, row in enumerate(rows):
            titles = list(map(normalize_name, row.fields))
            next_row = rows[i + 1] if i + 1 < len(rows) else row
            fits_next_row = len(next_row.fields) >= len(titles) > 1
            if row.separator == " " and not (fits_next_row and next_row.has_value):
                continue
            indices = [j for j, title in enumerate(titles) if title in names]
            is_data = bool(indices) and _is_data_row(row, indices, rows[:i], next_row, has_header)
            match_count = 0 if is_data else len({titles[j] for j in indices})
            rank: tuple[int, ...]
            rank = (match_count, row.separator != " ", not row.is_comment) if match_count else (0,)
            if match_count < len(names):  # Rank partial matches by their similarity to a header.
                word_count = sum(title[:1].isalpha() for title in titles)
                rank += (row.separator != " " and fits_next_row, fits_next_row, word_count)
            rank += (-row.line_number, len(titles))
            if best is None or rank > best[0]:
                best = rank, row, is_data, rows[:i]
            if match_count == len(names) and not row.is_comment:
                break
    if best is None:
        raise InputError(f"{file} has no row of column names. Add a header row.", ("file",))
    _, row, is_data, earlier_rows = best
    location = f"{file}, line {row.line_number}"
    if is_data:
        raise InputError(
            f"{location}: this row holds values, and no column names: {format_names(row.fields)}."
            f"{NO_HEADER_HINT} If these values are the column names, set `header: true`.",
            ("header",),
        )
    has_years_above = any(other.has_years for other in earlier_rows)
    if row.has_value and has_years_above and not (row.has_years or has_header):
        problem = "the requested column name is a row label, not a header field."
        raise InputError(f"{location}: {problem}{TRANSPOSE_HINT}", ("file",))
    return row


def generate_header(lines: list[str], file: Path) -> DelimitedRow:
    """Return the column names 1, 2, … as a header that precedes the first data row of `lines`."""
    data_lines = ["\n" if line.startswith("#") else line for line in lines[:_MAX_SEARCH_LINES]]
    headers = []
    for rows in _parse_per_separator(data_lines, file):
        if data := [row for row in rows if row.has_value]:
            [(width, _)] = Counter(len(row.fields) for row in data).most_common(1)
            names = [str(number + 1) for number in range(width)]
            headers.append(DelimitedRow(names, data[0].separator, data[0].line_number - 1))
    if not headers:
        raise InputError(f"{file} has no row of numbers. Add at least one data row.", ("file",))
    return next((header for header in headers if len(header.fields) > 1), headers[0])


def _is_data_row(
    row: DelimitedRow,
    indices: list[int],
    earlier_rows: list[DelimitedRow],
    next_row: DelimitedRow,
    has_header: bool,
) -> bool:
    """Return True if the names matched at `indices`, such as 0 and 1, are data values of `row`."""
    fields = row.fields
    if not any(_VALUE_PATTERN.fullmatch(fields[i]) for i in indices):
        return False
    width = max(i for i, field in enumerate(fields, 1) if field.strip())
    for other in earlier_rows:
        if len(other.fields) >= width and all(other.fields[i].strip() for i in indices):
            return True  # These columns already have values in an earlier row.
    if {fields[i].strip() for i in indices} <= set(map(str, range(width + 1))):
        return not has_header  # The names may be column numbers of a headerless table.
    has_title = any(
        _WORD_PATTERN.match(field)
        and not _VALUE_PATTERN.fullmatch(field)
        and _VALUE_PATTERN.fullmatch(value)
        for field, value in zip(fields, next_row.fields, strict=False)
    )
    has_only_years = all(map(_YEAR_PATTERN.search, filter(_VALUE_PATTERN.fullmatch, fields)))
    return not (has_header or has_title or has_only_years)


def _parse_per_separator(lines: list[str], file: Path) -> Iterator[list[DelimitedRow]]:
    """Yield the non-blank rows among the first `lines`, parsed with each separator in turn."""
    lines = lines[:_MAX_SEARCH_LINES]
    if not "".join(lines).strip():
        raise InputError(f"{file} is empty. Save the table with a row of column names.", ("file",))
    for separator in _SEPARATORS:
        rows, reader = [], create_csv_reader(lines, separator)
        with suppress(csv.Error):  # A wrong separator can leave quotes unbalanced.
            for fields in reader:
                if "".join(fields).strip():
                    rows.append(DelimitedRow(fields, separator, reader.line_num))
        yield rows
