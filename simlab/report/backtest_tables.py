"""A backtest's tables: comparison with the baselines, errors by series, next predictions."""

import math
from collections.abc import Iterator
from typing import Any

import polars as pl

from simlab.analysis.formatting import format_interval, format_number, format_value
from simlab.analysis.games import GameArrays
from simlab.report.text_tables import TextTable, format_truncation

_SIGNIFICANT_DIGITS = 5


def build_backtest_tables(games: GameArrays, max_rows: int) -> Iterator[TextTable]:
    results, swept = games.results, list(games.key_labels)
    replicate_notes = ["These are of replicate 0."] * bool(games.replicate_counts.max() > 1)

    def build_table(title: str, rows: pl.DataFrame, key_count: int, file: str) -> TextTable:
        headers = [games.key_labels.get(name) or format_value(name) for name in rows.columns]
        fields = [list(map(_format_field, row)) for row in rows.head(max_rows).iter_rows()]
        notes = format_truncation(len(fields), len(rows), "rows", file) + replicate_notes
        return TextTable(title, headers, key_count, fields, notes)

    if (comparison := results.comparison) is not None:
        rows = _select_estimate(comparison, "baseline", "difference", "", 0)
        title = "Mean loss a round, less that of the best baseline"
        yield build_table(title, rows, len(swept) + 2, "comparison.csv")
        if "ratio" in comparison and (comparison["series_count"] > 1).any():
            rows = _select_estimate(comparison, "ratio_baseline", "ratio", "ratio_", 1)
            counts = pl.format("{} of {}", "better_series_count", "series_count")
            rows = rows.hstack(comparison.select(counts.alias("series won")))
            title = "Loss relative to the best baseline, with equal weight for each series"
            yield build_table(title, rows, len(swept) + 2, "comparison.csv")
    if (errors := results.series) is not None:
        key_count = errors.columns.index("learner")
        rows = _pivot_by_learner(errors, key_count)
        yield build_table("Mean absolute error by series", rows, key_count, "series.csv")
    if (pending := results.next_predictions) is not None and len(rows := pending):
        labels = [name for name in rows.columns if name == "label" or name.startswith("label: ")]
        key_count = rows.columns.index(labels[0])
        table = build_table("Next predictions", rows.drop(labels), key_count, "predictions.csv")
        if any(column.has_nulls() for column in rows.drop(labels).get_columns()[key_count:]):
            note = "A learner that needs every value cannot predict a row that lacks one."
            table.notes.insert(len(table.notes) - len(replicate_notes), note)
        yield table


def _pivot_by_learner(errors: pl.DataFrame, key_count: int) -> pl.DataFrame:
    """Pivot `errors` to a column for each learner, after the first `key_count` columns.

    A learner that has the name of a key column gets a trailing space.
    """
    learners = errors["learner"].unique(maintain_order=True).to_list()
    rows: dict[tuple[Any, ...], dict[str, float]] = {}
    for row, error in zip(errors.iter_rows(), errors["mean_absolute_error"], strict=True):
        rows.setdefault(row[:key_count], {})[row[key_count]] = error
    names = errors.columns[:key_count]
    names += [learner + " " * (learner in names) for learner in learners]
    data = [[*key, *map(row_errors.get, learners)] for key, row_errors in rows.items()]
    return pl.DataFrame(data, names, orient="row", infer_schema_length=None)


def _select_estimate(
    comparison: pl.DataFrame, baseline: str, estimate: str, prefix: str, parity: int
) -> pl.DataFrame:
    """Select `estimate` from `comparison`, with the interval `{prefix}low` to `{prefix}high`.

    `tie` is the value of the estimate at which the learner and its baseline are equal.
    """
    keys = comparison.columns[: comparison.columns.index("baseline")]
    values = comparison.select(estimate, f"{prefix}low", f"{prefix}high").rows()
    intervals = ["" if low is None else format_interval(low, high, 3) for _, low, high in values]
    return comparison[keys].with_columns(
        comparison[baseline].alias("baseline"),
        comparison[estimate],
        pl.Series("95% interval", intervals),
        pl.Series("it is", [_get_verdict(value, low, high, parity) for value, low, high in values]),
    )


def _get_verdict(estimate: float | None, low: float | None, high: float | None, parity: int) -> str:
    if low is None or high is None:
        is_degenerate = estimate is None or (parity and estimate in (0, math.inf))
        return "" if is_degenerate else "too short to tell"
    if low == high == parity:
        return "the same"
    return "better" if high < parity else "worse" if low > parity else "perhaps luck"


def _format_field(value: Any) -> str:
    if isinstance(value, float):
        return format_number(value, _SIGNIFICANT_DIGITS)
    return "" if value is None else format_value(value)
