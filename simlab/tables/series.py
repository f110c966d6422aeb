"""Identify each row's series, and the final rows of each series."""

import numpy as np
import polars as pl

from simlab.arrays import Booleans, Floats, Integers
from simlab.core.errors import InputError
from simlab.tables.categories import is_categorical
from simlab.tables.columns import quote_field
from simlab.tables.numbers import ColumnParser


def assign_series_indices(codes: list[Floats]) -> Integers:
    """Index the combinations of `codes` by first occurrence. A row with a NaN code gets -1."""
    is_named = ~np.isnan(codes).any(axis=0)
    series = np.where(is_named, 0, -1)
    for column in codes:
        named_codes = column[is_named].astype(np.int64)
        pairs = series[is_named] * (named_codes.max(initial=0) + 1) + named_codes
        _, first_rows, series[is_named] = np.unique(pairs, return_index=True, return_inverse=True)
    series[is_named] = np.argsort(np.argsort(first_rows))[series[is_named]]
    return series


def find_final_rows(series: Integers, order: np.ndarray, labelled: Booleans) -> Booleans:
    """Return a mask of the rows at or after the last `labelled` row of their series.

    A series with no label uses the table's last label. `order` holds the rows' times or indices,
    in ascending order.
    """
    rows = np.flatnonzero(labelled)
    if not len(rows):
        return np.zeros(len(series), bool)
    last_rows = np.full(series.max() + 2, -1)  # The last element is for the series index -1.
    np.maximum.at(last_rows, series[rows], rows)
    last_rows[last_rows < 0] = rows[-1]
    return np.asarray((order >= order[last_rows[series]]) & (series >= 0))


def check_name_variants(
    column: ColumnParser,
    codes: Floats,
    used: Booleans,
    series: Integers,
    instants: np.ndarray | None,
) -> list[str]:
    """Return a note if `codes` merges names such as "Harbour" and "harbour".

    Raises
    ------
    InputError
        If the names may be different series: they share one of `instants`, or the column holds
        identifiers and not words.
    """
    rows = pl.DataFrame({"name": column.text, "code": codes, "series": series}).with_row_index()
    rows = rows.with_columns(time=pl.col("index") if instants is None else pl.Series(instants))
    rows = rows.filter(~np.isnan(codes)).with_columns(first=pl.col("name").first().over("code"))
    variants = rows.filter(pl.col("name") != pl.col("first"))
    if variants.is_empty():
        return []
    is_simultaneous = pl.col("name").n_unique().over("series", "time") > 1
    conflicts = rows.drop_nulls("time").filter(is_simultaneous & (pl.col("series") >= 0))
    if is_categorical(column, used) and conflicts.is_empty():
        index, name, first = variants.select("index", "name", "first").row(0)
        file, unit, numbers = column.locations
        return [
            f"{file.name}: read {quote_field(name)} on {unit} {numbers[index]} as the series "
            f"{quote_field(first)} (rows with such a variant: {len(variants):,})."
        ]
    if not conflicts.is_empty():
        variants = variants.filter(pl.col("index").is_in(conflicts["index"].implode()))
    index, first = variants.select("index", "first").row(0)
    raise InputError(
        f"{column.format_field(index)} may be the series {quote_field(first)} or a new series. Use "
        f"one name per series, or list {column.name!r} under `categories` to compare exactly.",
        ("series",),
    )
