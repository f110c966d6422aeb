"""Parse a column's fields as categories."""

import numpy as np
import polars as pl

from simlab.arrays import Booleans, Floats
from simlab.tables.numbers import ColumnParser
from simlab.tables.request import Names

_MAX_INFERRED_CATEGORIES = 100
# If any field matches, the column is not categorical: 5, $5, (5), 5 kg, 14 March, true.
_VALUE_PATTERN = r"(?i)^(\W*\d|(true|false|inf)$)"


def is_categorical(column: ColumnParser, used: Booleans) -> bool:
    """Return True if the `used` rows of `column` hold only words, at most 100 distinct."""
    if column.is_castable:
        return False
    words = column.text.filter(used & ~column.missing_mask.to_numpy())
    return (
        0 < words.n_unique() <= _MAX_INFERRED_CATEGORIES
        and not words.str.contains(_VALUE_PATTERN).any()
    )


def normalize_categories(words: pl.Series) -> pl.Series:
    """Normalize the case, whitespace, Unicode form and trailing period of `words`."""
    words = words.str.normalize("NFKC").str.replace_all(r"[\p{Cc}\p{Cf}--\s]", "")
    words = words.str.replace_all(r"\s+", " ").str.strip_chars()
    return words.str.to_lowercase().str.strip_suffix(".")


def read_categories(column: ColumnParser, used: Booleans, *, exact: bool) -> tuple[Floats, Names]:
    """Return each row's category index (NaN if missing or unused) and the sorted category names.

    Names are compared after `normalize_categories`, unless `exact` is True.
    """
    rows = used & ~column.missing_mask.to_numpy()
    words = column.text.filter(rows)
    keys = words if exact else normalize_categories(words)
    codes = np.full(len(used), np.nan)
    codes[rows] = keys.rank("dense").to_numpy() - 1
    first_rows = np.unique(codes[rows], return_index=True)[1]
    return codes, tuple(words.gather(pl.Series(first_rows)))
