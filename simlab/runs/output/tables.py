"""Rebuilding of the result tables from the store, in chunks to bound memory use."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from simlab.analysis.bounds import is_broken_by_middle
from simlab.classes.size_check import SizeCheck
from simlab.core.errors import InputError
from simlab.results import SUMMARY_COLUMNS, TABLE_FILES, write_csv
from simlab.runs.game.variables import describe_unknown_statistic
from simlab.runs.output.backtests import write_backtests
from simlab.runs.plan import Plan
from simlab.runs.store.database import Store
from simlab.scenario.formulas import LEARNER_COLUMNS, uses_learner

_CHUNK_ROWS = 2**14
_CHUNK_BYTES = 2**24
_LOSS_COLUMNS = ("learner_loss", "best_loss", "best_loss_gap", "regret")
_CURVE_SCHEMA = {
    "round": pl.Int64,
    **dict.fromkeys(_LOSS_COLUMNS, pl.Float64),
    "mistakes": pl.Int64,
}
_TRACE_SCHEMA: dict[str, Any] = {
    "quantity": pl.String,
    "component": pl.String,
    "first_round": pl.Int64,
    "last_round": pl.Int64,
    "time": pl.Datetime("us"),
    "value": pl.Float64,
}


def write_tables(plan: Plan, store: Store, directory: Path) -> int:
    """Write the tables of the finished games of `plan` to `directory`. Return the game count."""
    swept = {name: _infer_column_type(types) for name, types in plan.value_types.items()}
    names = swept | {"learner": pl.String, "replicate": pl.Int64}
    columns = {name: dtype for name, dtype in swept.items() if name != "horizon"} | SUMMARY_COLUMNS
    columns |= {name: _infer_column_type(types) for name, types in plan.tuned_types.items()}
    columns |= dict.fromkeys(plan.parameter_columns, pl.Float64)
    statistics = _list_statistics(plan, store)
    schema = columns | dict.fromkeys(statistics, pl.Float64)
    traces = _ParquetWriter(directory / TABLE_FILES["traces"], names | _TRACE_SCHEMA)
    curves = _CURVE_SCHEMA | ({"scored_rounds": pl.Int64} if plan.backtest_labels else {})
    regret = _ParquetWriter(directory / TABLE_FILES["regret"], names | curves)
    rounds = _ParquetWriter(directory / TABLE_FILES["rounds"], names | _build_round_schema(plan))
    count = 0
    with (directory / TABLE_FILES["summary"]).open("wb") as summary:
        write_csv(pl.DataFrame(schema=schema), summary)
        for games in _iterate_chunks(plan, store):
            count += len(games)
            rows = [
                [*(row[name] for name in columns), *map(row["player_statistics"].get, statistics)]
                for row in map(_build_summary_row, games)
            ]
            write_csv(pl.DataFrame(rows, schema, orient="row"), summary, header=False)
            regret.add(_build_curves(games, names, curves))
            for game in games:
                if game["trace"]:
                    traces.add(_add_key_columns(_build_trace_rows(game["trace"]), game, names))
                if plan.records_rounds:
                    # A backtest's last chunk is for predictions.csv, and `pairwise` skips it.
                    chunks = chain(
                        store.read_round_chunks(game["key"], game["replicate"]),
                        [b""] * (not game["is_backtest"]),
                    )
                    for chunk, _ in pairwise(chunks):
                        rounds.add(_add_key_columns(pl.read_parquet(chunk), game, names))
    regret.finish()
    write_backtests(plan, store, directory, swept)
    if plan.records_rounds:
        rounds.finish()
    if traces.has_rows:
        traces.finish()
    return count


def _list_statistics(plan: Plan, store: Store) -> list[str]:
    """Return the names of the players' statistics. Raise `InputError` if `bound` needs another."""
    if not plan.can_have_statistics:
        return []
    names, count = dict[str, None](), 0
    for game in _load_games(plan, store):
        names |= dict.fromkeys(game["player_statistics"])
        count += 1
    # A game that failed may be the one that defines the variable.
    for variable in plan.bound_variables if count == plan.game_count else ():
        if uses_learner(variable) and variable not in (*names, *LEARNER_COLUMNS):
            message = describe_unknown_statistic(variable, "any player", names)
            raise InputError(message, ("bound",))
    return list(names)


def _add_key_columns(
    rows: pl.DataFrame, game: dict[str, Any], names: dict[str, Any]
) -> pl.DataFrame:
    return rows.with_columns(pl.lit(game[name], dtype).alias(name) for name, dtype in names.items())


def _iterate_chunks(plan: Plan, store: Store) -> Iterator[list[dict[str, Any]]]:
    chunk: list[dict[str, Any]] = []
    row_count = 0
    for game in _load_games(plan, store):
        chunk.append(game)
        row_count += len(game["round"]) + 8  # The scalar fields count as 8 rows.
        if game["trace"]:
            row_count += sum(len(values) for *_, values in game["trace"]["series"])
        if row_count >= _CHUNK_ROWS:
            yield chunk
            chunk, row_count = [], 0
    if chunk:
        yield chunk


def _load_games(plan: Plan, store: Store) -> Iterator[dict[str, Any]]:
    dtypes = {name: _infer_column_type(types) for name, types in plan.value_types.items()}
    string_keys = [name for name, dtype in dtypes.items() if dtype is pl.String]
    for entry in plan.iterate_entries():
        point = dict(entry.values)
        point |= {name: str(point[name]) for name in string_keys if point[name] is not None}
        for learner, identity in entry.games.items():
            key = identity.key
            tuned = dict.fromkeys(plan.tuned_types) | entry.tuned_values.get(learner, {})
            for replicate, record, best in store.iterate_trusted_games(key, entry.replicate_count):
                game = json.loads(record) | json.loads(best)
                game |= game.pop("statistics")
                game["round"] = game.pop("rounds")
                game.setdefault("scored_rounds", game["round"])
                game["horizon"] = game["round"][-1]
                game["mistakes"] = game["mistakes"] or [None] * len(game["round"])
                pairs = zip(game["learner_loss"], game["best_loss"], strict=True)
                game["regret"] = [loss - best_loss for loss, best_loss in pairs]
                if not game["has_class"]:
                    game |= dict.fromkeys(_LOSS_COLUMNS[1:], [None] * len(game["round"]))
                game |= point | tuned | entry.parameters
                yield game | {"learner": learner, "replicate": replicate, "key": key}


def _build_summary_row(game: dict[str, Any]) -> dict[str, Any]:
    row = game | {name: game[name][-1] for name in _CURVE_SCHEMA}
    best, gap = row["best_loss"], row["best_loss_gap"]
    if row["size_check"]:
        check = SizeCheck(*row["size_check"])
        if (note := check.format_note(best)) == check.format_note(best - gap):
            row["notes"] = "\n".join(filter(None, [row["notes"], note])) or None
    if row["vacuous"] and row["has_class"]:  # A member's values can lie outside the label range.
        row["vacuous"] = not is_broken_by_middle(row["middle_loss"], best, row["bound"])
    return row | {"regret_upper": row["regret"] + gap if row["has_class"] else None}


def _build_curves(
    games: list[dict[str, Any]], names: dict[str, Any], curves: dict[str, Any]
) -> pl.DataFrame:
    columns: dict[str, list[Any]] = defaultdict(list)
    for game in games:
        for name in names:
            columns[name] += [game[name]] * len(game["round"])
        for name in curves:
            columns[name] += game[name]
    return pl.DataFrame(columns, schema=names | curves)


def _build_trace_rows(trace: dict[str, Any]) -> pl.DataFrame:
    """Return the rows of traces.parquet for one game's `trace`."""
    edges = np.array(trace["edges"])
    blocks = pl.DataFrame({"first_round": edges[:-1] + 1, "last_round": edges[1:]}).with_columns(
        time=pl.Series(trace["times"] or [None] * (len(edges) - 1), dtype=pl.Int64)
    )
    names = [series[:2] for series in trace["series"]]
    rows = pl.DataFrame(names, dict.fromkeys(["quantity", "component"], pl.String), orient="row")
    values = np.array([series[2] for series in trace["series"]], np.float64).ravel()
    rows = rows.join(blocks, how="cross", maintain_order="left_right")
    return rows.with_columns(value=pl.Series(values, nan_to_null=True))


def _infer_column_type(types: set[type]) -> Any:
    non_null = types - {type(None)}
    if non_null == {bool}:
        return pl.Boolean
    if non_null == {int}:
        return pl.Int64
    return pl.Float64 if non_null and non_null <= {int, float} else pl.String


def _build_round_schema(plan: Plan) -> dict[str, Any]:
    example = pl.List(pl.Float64) if plan.has_vector_examples else pl.Float64
    label = pl.List(pl.Float64) if plan.has_vector_labels else pl.Float64
    return {
        "round": pl.Int64,
        "example": example,
        "forecast": example,
        "mistake": pl.Boolean,
        "prediction": label,
        "label": label,
        "learner_loss": pl.Float64,
        **({"time": pl.Datetime("us")} if plan.has_dates else {}),
        **({"series": pl.String} if plan.has_series else {}),
    }


class _ParquetWriter:
    """A writer that saves chunks to temporary Parquet files, and concatenates them in `finish`."""

    def __init__(self, path: Path, columns: dict[str, Any]) -> None:
        self._path = path
        self._columns = columns
        self._buffer = [pl.DataFrame(schema=columns)]
        self._buffer_bytes = 0.0
        self.has_rows = False
        self._chunk_paths: list[Path] = []

    def add(self, frame: pl.DataFrame) -> None:
        if self._buffer_bytes > _CHUNK_BYTES:
            self._write_chunk()
        self.has_rows, schema = True, frame.schema
        columns = (_cast_column(name, schema[name], dtype) for name, dtype in self._columns.items())
        self._buffer.append(frame.select(columns))
        self._buffer_bytes += frame.estimated_size() + 2**12

    def finish(self) -> None:
        self._write_chunk()
        if len(self._chunk_paths) == 1:
            self._chunk_paths[0].replace(self._path)
        else:
            pl.scan_parquet(self._chunk_paths, glob=False).sink_parquet(self._path)
            for path in self._chunk_paths:
                path.unlink()

    def _write_chunk(self) -> None:
        self._chunk_paths.append(self._path.with_suffix(f".{len(self._chunk_paths)}.parquet"))
        pl.concat(self._buffer, rechunk=True).write_parquet(self._chunk_paths[-1])
        self._buffer, self._buffer_bytes = [], 0


def _cast_column(name: str, actual: Any, expected: Any) -> pl.Expr:
    """Cast the column `name` to `expected`, wrapping scalars in lists if `expected` is a list."""
    column = pl.col(name)
    if isinstance(expected, pl.List) and actual == pl.Float64:
        return pl.when(column.is_not_null()).then(pl.concat_list(column))
    return column.cast(expected)
