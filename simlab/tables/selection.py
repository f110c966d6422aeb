"""Filter rows by a scenario's `where` conditions."""

from collections.abc import Callable

import polars as pl

from simlab.arrays import Booleans
from simlab.core.errors import InputError
from simlab.tables.columns import format_choices
from simlab.tables.numbers import ColumnParser, extract_numbers
from simlab.tables.request import Names

_MAX_SAFE_INTEGER = 2**53  # beyond it, two identifiers could round to one float
_MAX_COMPARED_VALUES = 1000


def match_rows(
    column: ColumnParser, values: Names, get_mark: Callable[[ColumnParser], str] | None
) -> Booleans:
    """Return a mask of the rows in which `column` equals one of `values`.

    Compare as text and as numbers, and fall back to case-insensitive text. `get_mark` returns the
    column's decimal mark. If it is None, skip the numeric comparison.
    """
    rows = pl.repeat(False, len(column.fields), eager=True)
    for value in values:
        matches = column.text == value.strip()
        number = extract_numbers((value,))
        if get_mark and number and abs(number[0]) < _MAX_SAFE_INTEGER:
            matches |= (column.to_floats(get_mark(column)) == number[0]).fill_null(False)
        if not matches.any():
            matches = column.text.str.to_lowercase() == value.strip().lower()
        if not matches.any():
            choices = column.text.unique(maintain_order=True).head(_MAX_COMPARED_VALUES).to_list()
            plural = "first values" if len(choices) == _MAX_COMPARED_VALUES else "values"
            raise InputError(
                f"{column.locations.file}: no row has {value!r} in column {column.name!r}. "
                f"{format_choices(value, choices, plural)}",
                ("where", column.name),
            )
        rows |= matches
    return rows.to_numpy()
