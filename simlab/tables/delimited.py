"""Split a delimited text table into fields.

This module uses `csv` and not Polars, because `csv` reports each row's line number and field
count. Both are needed to detect a row that an extra separator has shifted.
"""

import csv
import io
import re
from array import array
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from operator import itemgetter
from pathlib import Path

import numpy as np
import polars as pl

from simlab.core.errors import InputError
from simlab.tables.columns import (
    PREVIEW_ROW_COUNT,
    RawColumns,
    RowLocations,
    Sheet,
    normalize_name,
    strip_file_prefix,
)
from simlab.tables.header import (
    NO_HEADER_HINT,
    TRANSPOSE_HINT,
    DelimitedRow,
    create_csv_reader,
    find_header,
    generate_header,
)
from simlab.tables.request import TableRequest
from simlab.tables.summaries import find_summary_titles

_FIELDS_PER_BATCH = 2**16  # limits memory: Python strings are several times larger than Polars's


def open_delimited(text: str, file: Path, request: TableRequest) -> Sheet:
    lines = io.StringIO(text.rstrip("\r\n "), newline=None).readlines()
    if request.header is False:
        header = generate_header(lines, file)
    else:
        names = {normalize_name(strip_file_prefix(file, name)) for name in request.get_key_paths()}
        header = find_header(lines, names, file, has_header=bool(request.header))
    location = f"{file}, line {header.line_number}" if header.line_number else str(file)
    body = _BodyReader(lines, header, file)
    hint = NO_HEADER_HINT if header.has_value and request.header is None else ""
    hint = TRANSPOSE_HINT * header.has_years + hint
    return Sheet(file, location, header.fields, body.read_first_rows(), body.read_columns, hint)


class _BodyReader:
    """A reader of the rows below the header that validates their field counts."""

    def __init__(self, lines: list[str], header: DelimitedRow, file: Path) -> None:
        self.lines = lines
        self.header = header
        self.file = file
        self.width = len(header.fields)
        self.named_width = max(i for i, title in enumerate(header.fields, 1) if title.strip())
        self.line_numbers = array("q")
        self.short_row_lines = array("q")
        self.first_full_row: tuple[int, int] | None = None
        """The line number and field count of the first row that is at least as wide as the header.
        """
        self.verified_width = -1
        """The header's width once a data row has had exactly that width, and -1 until then."""

    def read_first_rows(self) -> list[list[str]]:
        body = self.lines[self.header.line_number : self.header.line_number + PREVIEW_ROW_COUNT]
        lines = [line for line in body if line.strip() and line[0] != "#"]
        with suppress(csv.Error):  # `read_columns` reports the error.
            return list(create_csv_reader(lines, self.header.separator))
        return []

    def read_columns(self, indices: list[int]) -> RawColumns:
        fields = pl.concat([pl.Series(b, dtype=pl.String) for b in self._iter_batches(indices)])
        starts = np.arange(0, len(fields), len(indices), dtype=np.uint32)
        columns = {i: fields.gather(starts + offset) for offset, i in enumerate(indices)}
        locations = RowLocations(self.file, "line", np.array(self.line_numbers, dtype=np.int64))
        separator, body = self.header.separator, self.lines[self.header.line_number :]
        summaries = find_summary_titles(body, separator)[: len(self.line_numbers)]
        return RawColumns(columns, locations, separator, self._get_notes(), summaries)

    def _is_comment(self, i: int) -> bool:
        """Return True if line `i`, which starts with #, is a comment and not a row (#N/A,1,2)."""
        line, separator = self.lines[i], self.header.separator
        is_row = line.count(separator) >= self.named_width - 1 and separator != " "
        if not is_row or re.match(r"#[\s#]", line):
            return True
        if re.match(r"#[-+.]?\d", line) and not self._is_mostly_hash_prefixed:
            raise InputError(
                f"{self.file}, line {i + 1}: this may be a comment or a row. Put a space after "
                "the # of a comment, or quote a value that starts with #.",
                ("file",),
            )
        return False

    @cached_property
    def _is_mostly_hash_prefixed(self) -> bool:
        body = self.lines[self.header.line_number :]
        return 2 * sum(line.startswith("#") for line in body) > len(body)

    def _iter_batches(self, indices: list[int]) -> Iterator[list[str]]:
        """Yield batches of the fields at the column `indices`, in row-major order."""
        first = indices[0]
        get_fields = itemgetter(*indices) if indices[1:] else itemgetter(slice(first, first + 1))
        start, append_line = self.header.line_number, self.line_numbers.append
        batch: list[str] = []
        end = start

        def iter_data_lines() -> Iterator[str]:
            for i, text in enumerate(self.lines[start:], start):
                # A line after `end` continues a quoted field, so it is not a comment.
                yield "" if text[0] == "#" and i == end and self._is_comment(i) else text

        reader = create_csv_reader(iter_data_lines(), self.header.separator)
        try:
            for row in reader:
                line, end = end + 1, start + reader.line_num
                if end != line:
                    self._check_quotes(line, end)
                if (len(row) == self.verified_width and row[-1]) or self._align_row(row, line):
                    append_line(line)
                    batch += get_fields(row)
                    if len(batch) >= _FIELDS_PER_BATCH:
                        yield batch
                        batch = []
        except csv.Error:
            raise self._create_quote_error(end + 1) from None
        yield batch

    def _get_notes(self) -> tuple[str, ...]:
        if not self.short_row_lines:
            return ()
        return (
            f"{self.file.name}: rows with fewer fields than the header are read as empty at the "
            f"end ({len(self.short_row_lines):,}, the first on line {self.short_row_lines[0]}).",
        )

    def _align_row(self, row: list[str], line: int) -> bool:
        """Pad a short `row` in place, and reject a misaligned `row`. Return False to skip `row`."""
        if not "".join(row).strip():
            # In a single-column table, a blank line after the first row is an empty field.
            row[:] = [""]
            return self.width == 1 and bool(self.line_numbers) and self.lines[line - 1][0] != "#"
        if len(row) < self.width:
            if self.header.separator == " ":  # The index of the missing field is ambiguous.
                raise self._create_width_error(line, len(row), self.header.line_number, self.width)
            if len(row) < self.named_width:
                self.short_row_lines.append(line)
            row += [""] * (self.width - len(row))
            return True
        if len(row) > self.width and "".join(row[self.named_width :]).strip():
            raise self._create_width_error(line, len(row), self.header.line_number, self.width)
        # An extra separator before an empty last field looks like padding, so compare row widths.
        first = self.first_full_row = self.first_full_row or (line, len(row))
        if len(row) != first[1]:
            longer, shorter = sorted([first, (line, len(row))], key=lambda pair: -pair[1])
            raise self._create_width_error(*longer, *shorter)
        if len(row) == self.width:
            self.verified_width = self.width
        return True

    def _create_width_error(
        self, line: int, width: int, other_line: int, other_width: int
    ) -> InputError:
        separator = self.header.separator
        hint = f"Give each row one field per column, and quote values that contain {separator!r}"
        if separator == ",":
            hint += ", such as numbers with a decimal comma or with commas between thousands"
        return InputError(
            f"{self.file}, line {line}: this row has {width} fields and line {other_line} has "
            f"{other_width}, so its fields cannot be assigned to columns. {hint}.",
            ("file",),
        )

    def _check_quotes(self, line: int, end: int) -> None:
        """Reject an unclosed quote in the multi-line row from `line` to `end`."""
        try:
            next(create_csv_reader(self.lines[line - 1 : end], self.header.separator, strict=True))
        except csv.Error:
            raise self._create_quote_error(line) from None

    def _create_quote_error(self, line: int) -> InputError:
        return InputError(
            f"{self.file}, line {line}: a value opens a quote and does not close it within "
            f'{csv.field_size_limit():,} characters. Add the closing ", or remove the opening ".',
            ("file",),
        )
