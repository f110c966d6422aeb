"""Read tables with typed columns: Parquet files, ARFF files and in-memory frames."""

import io
import re
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
lazy from scipy.io import arff

from simlab.core.errors import InputError
from simlab.tables.columns import MIXED_DTYPE, PREVIEW_ROW_COUNT, RawColumns, RowLocations, Sheet
from simlab.tables.request import SerializedFrame

_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
# Comments, declarations and quoted strings, in which a comma is not a separator.
_ARFF_TEXT_PATTERN = re.compile(r"""^[ \t]*[%@].*|'.*?'|".*?\"""", re.MULTILINE)


def open_parquet(content: bytes, file: Path) -> Sheet:
    try:
        header = list(pl.read_parquet_schema(io.BytesIO(content)))
    except (*_POLARS_ERRORS, OSError) as error:
        raise _create_parquet_error(file, error) from None

    def load_columns(indices: list[int], row_count: int | None = None) -> list[pl.Series]:
        # Select by index, because Polars interprets a name such as ^a$ as a regular expression.
        aliases = {title: str(i) for i, title in enumerate(header)}
        try:
            scan = pl.scan_parquet(io.BytesIO(content), n_rows=row_count).rename(aliases)
            return scan.select(map(str, indices)).collect().get_columns()
        except (*_POLARS_ERRORS, OSError) as error:
            raise _create_parquet_error(file, error) from None

    def read_columns(indices: list[int]) -> RawColumns:
        pairs = zip(indices, load_columns(indices), strict=True)
        data = {i: _cast_column(column, header[i], file) for i, column in pairs}
        return RawColumns(data, RowLocations(file, "row", np.arange(len(data[indices[0]])) + 1))

    preview = load_columns(list(range(len(header))), PREVIEW_ROW_COUNT)
    rows = zip(*(c.struct[0] if c.dtype == MIXED_DTYPE else c for c in preview), strict=True)
    return Sheet(file, str(file), header, [list(map(str, row)) for row in rows], read_columns)


def _create_parquet_error(file: Path, error: BaseException) -> InputError:
    message = f"{file} is a corrupt Parquet file ({error}). Regenerate the file."
    return InputError(message, ("file",))


def _cast_column(column: pl.Series, title: str, file: Path) -> pl.Series:
    try:
        is_typed = column.dtype.is_numeric() or column.dtype == MIXED_DTYPE
        return (column if is_typed else column.cast(pl.String)).alias("")
    except pl.exceptions.PolarsError:
        message = f"{file}: column {title!r} holds {column.dtype}. Split it into scalar columns."
        raise InputError(message, ("file",)) from None


def open_arff(text: str, file: Path) -> Sheet:
    try:
        records, _ = arff.loadarff(io.StringIO(text, newline=None))
    except (arff.ArffError, ValueError, NotImplementedError, IndexError, StopIteration) as error:
        message = f"{file} cannot be read as ARFF ({error}). Save the table as CSV."
        raise InputError(message, ("file",)) from None
    columns = {name: records[name] for name in records.dtype.names or ()}
    for line, row in enumerate(_ARFF_TEXT_PATTERN.sub("x", text).splitlines(), 1):
        if (count := len(re.split(r"\s*[,\t]\s*", row.strip(", \t")))) > len(columns):
            problem = f"this row has {count} values for {len(columns)} attributes"
            raise InputError(f"{file}, line {line}: {problem}. Remove the extra values.", ("file",))
    for name, column in columns.items():
        if column.dtype.kind == "S":
            columns[name] = np.where(column == b"?", "", column.astype(str))
    return open_parquet(as_frame(columns), file)


def as_frame(data: Any) -> SerializedFrame:
    """Serialize a copy of the in-memory table `data`.

    Parameters
    ----------
    data : polars.DataFrame, polars.LazyFrame, pandas.DataFrame or dict of arrays
        The table. A pandas index becomes a column, unless it is an unnamed integer index.

    Returns
    -------
    SerializedFrame
        The table in Parquet format.

    Examples
    --------
    >>> import polars as pl
    >>> from simlab.toolkit import as_frame
    >>> pl.read_parquet(as_frame({"x": [1, 2], "y": [3, 4]})).rows()
    [(1, 3), (2, 4)]
    """
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if hasattr(data, "reset_index"):  # pandas, whose index often holds the time
        is_column = data.index.names != [None] or data.index.dtype.kind != "i"
        data = data.reset_index(drop=not is_column, allow_duplicates=True)
    elif not isinstance(data, Mapping | pl.DataFrame):
        raise InputError(
            f"a {type(data).__name__} is not a table. Pass a pandas or Polars frame, or a "
            "dictionary of arrays. To name a file, use `file`."
        )
    try:
        if not isinstance(data, pl.DataFrame):
            data = pl.DataFrame([_to_series(v).alias(str(name)) for name, v in data.items()])
        data.rechunk().write_parquet(buffer := io.BytesIO(), compression="lz4", statistics=False)
    except (*_POLARS_ERRORS, TypeError, ValueError) as error:
        raise InputError(
            f"`data` is not a table ({error}). Each column needs a unique name and one value per "
            "row."
        ) from None
    return _intern_frame(buffer.getvalue())


def _to_series(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if (dtype := str(getattr(values, "dtype", ""))) in ("str", "string"):
        return pl.Series(values.to_numpy(dtype=object, na_value=None).tolist(), dtype=pl.String)
    if dtype.startswith("period"):
        values = values.dt.start_time
    if hasattr(values, "isna") and not (isinstance(values.dtype, np.dtype) and values.dtype != "O"):
        # Convert pandas extension types element by element, because Polars would need PyArrow.
        values = [None if is_null else v for v, is_null in zip(values, values.isna(), strict=True)]
    mask, array = np.ma.getmaskarray(values), np.asarray(values)
    if array.ndim != 1:
        raise ValueError(f"a column has shape {array.shape}")
    if array.dtype.kind in "OU":
        items = [None if is_null else item for item, is_null in zip(values, mask, strict=True)]
        text = pl.Series([None if item is None else str(item) for item in items], dtype=pl.String)
        is_text = pl.Series([not isinstance(c, float | int | np.number | Decimal) for c in items])
        number = text.cast(pl.Float64, strict=False).set(is_text.cast(pl.Boolean), None)
        return pl.DataFrame({"text": text, "number": number}).to_struct()
    if array.dtype.kind == "M" and array.dtype != "datetime64[ns]":
        array = array.astype("datetime64[us]")
    series = pl.Series(array)
    return series.scatter(np.flatnonzero(mask), None) if mask.any() else series


@lru_cache(maxsize=1)
def _intern_frame(content: bytes) -> SerializedFrame:
    """Wrap `content` in a cached `SerializedFrame`, which all the sweep points share."""
    frame = SerializedFrame(content)
    frame.digest = sha256(content).hexdigest()
    return frame
