"""Unparsed columns of a file, and column lookup by name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import polars as pl

from simlab.arrays import Integers

PREVIEW_ROW_COUNT = 20
"""The number of rows that are inspected to detect date columns."""
_MAX_LISTED_NAMES = 60
_MAX_DISPLAY_LENGTH = 60
DATE_PATTERN = re.compile(
    r"\w[-/. ]\w+[-/., ]+\d|^\s*(\d{4}[-/ Q]\w|\w+[-/ ]\d{4}|[12]\d{7}$)|[A-Za-z]{3}[-/ ']+\d\d"
)
MIXED_DTYPE = pl.Struct({"text": pl.String, "number": pl.Float64})
"""The dtype of a column of mixed types. `number` is null where a field is not numeric."""


class RowLocations(NamedTuple):
    """The source file and the line or row number of each row, for messages."""

    file: Path
    unit: str
    numbers: Integers

    def format_row(self, row: int) -> str:
        return f"{self.file}, {self.unit} {self.numbers[row]}"

    def take(self, rows: Integers) -> RowLocations:
        return self._replace(numbers=self.numbers[rows])


class RawColumns(NamedTuple):
    """Unparsed columns by index: strings or, from a typed file, numbers or `MIXED_DTYPE`."""

    columns: dict[int, pl.Series]
    locations: RowLocations
    separator: str | None = None
    notes: tuple[str, ...] = ()
    summary_titles: tuple[str, ...] = ()
    """The titles of trailing summary rows such as "Total", last row first."""


class Sheet(NamedTuple):
    """A table with a parsed header and a `read` function that loads its columns."""

    file: Path
    location: str
    """The location of the header, for messages."""
    header: list[str]
    first_rows: list[list[str]]
    read: Callable[[list[int]], RawColumns]
    hint: str = ""
    """Text to append to the error message for a missing column."""

    def find_columns(self, names: Iterable[str]) -> dict[str, list[int]]:
        """Return the column indices that match each of `names`, preferring exact matches."""
        exact, similar = defaultdict(list), defaultdict(list)
        for index, title in enumerate(self.header):
            exact[title.strip()].append(index)
            similar[normalize_name(title)].append(index)
        titles = {name: strip_file_prefix(self.file, name) for name in names}
        return {name: exact[t.strip()] or similar[normalize_name(t)] for name, t in titles.items()}

    def find_date_columns(self) -> list[int]:
        """Return the indices of the candidate date columns, based on `first_rows`."""
        columns = zip_longest(self.header, *self.first_rows, fillvalue="")
        return [
            index
            for index, (title, *fields) in zip(range(len(self.header)), columns, strict=False)
            if any(map(DATE_PATTERN.search, fields)) or normalize_name(title) == "year"
        ]


def strip_file_prefix(file: Path, name: str) -> str:
    """Remove the name of `file` from a qualified column `name`, such as `a.csv:load`."""
    return name.removeprefix(f"{file.name}:")


def normalize_name(name: str) -> str:
    """Normalize the case and whitespace of `name`, and strip the # of a NumPy header."""
    normalized = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return normalized.lstrip("#\ufeff ") or normalized


def quote_field(field: str) -> str:
    return repr(field if len(field) <= _MAX_DISPLAY_LENGTH else field[:_MAX_DISPLAY_LENGTH] + "…")


def format_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_LISTED_NAMES:,} more" if len(names) > _MAX_LISTED_NAMES else ""
    return ", ".join(map(quote_field, names[:_MAX_LISTED_NAMES])) + more


def format_choices(name: str, choices: Sequence[str], plural: str) -> str:
    """Return a hint for an unknown `name`: its closest match, and the list of `choices`."""
    originals = {normalize_name(choice): choice for choice in choices}
    nearest = get_close_matches(normalize_name(name), originals, n=1)
    suggestion = f"Did you mean {quote_field(originals[nearest[0]])}? " if nearest else ""
    return f"{suggestion}The {plural} are {format_names(choices)}."
