"""The backtest tables: predictions, errors by series, and comparisons with a baseline."""

import io
import json
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simlab.analysis.differences import estimate_loss_ratio, estimate_mean_difference
from simlab.arrays import Integers
from simlab.results import COMPARISON_COLUMNS, TABLE_FILES, write_csv
from simlab.runs.plan import Plan, PlanEntry
from simlab.runs.store.database import Store

_SERIES_COLUMNS = ("learner", "rounds", "mean_absolute_error", "rmse")


class _BacktestGame(NamedTuple):
    """Replicate 0 of a backtest. `rows` is the last chunk from `serialize_rounds`."""

    rows: pl.DataFrame
    is_baseline: bool


def write_backtests(plan: Plan, store: Store, directory: Path, swept: dict[str, Any]) -> None:
    """Write the backtest tables to `directory`. `swept` maps each swept key to its dtype."""
    if not plan.backtest_labels:
        return
    learners = list(next(plan.iterate_entries()).games)
    used = {*swept, "time", *(f"label{suffix}" for suffix in plan.backtest_labels)}
    series = {name: _reserve_name(name, used, _SERIES_COLUMNS) for name in plan.backtest_series}
    columns = {
        (name, suffix): _reserve_name(name + suffix, used)
        for name in learners
        for suffix in plan.backtest_labels
    }
    with ExitStack() as stack:
        files: dict[str, IO[bytes]] = {}
        for entry in plan.iterate_entries():
            games = dict(_load_games(entry, store))
            if not games:
                continue
            tables = {
                "predictions": _build_predictions(games, series, plan.backtest_labels, columns),
                "series": _build_series_errors(games, series),
                "comparison": _build_comparison(games),
            }
            point = [
                pl.lit(_cast_value(entry.values[key], dtype), dtype).alias(key)
                for key, dtype in swept.items()
            ]
            for table, rows in tables.items():
                if rows is not None:
                    if is_new := table not in files:
                        path = directory / TABLE_FILES[table]
                        files[table] = stack.enter_context(path.open("wb"))
                    write_csv(rows.select(*point, pl.all()), files[table], header=is_new)


def _cast_value(value: Any, dtype: Any) -> Any:
    return str(value) if dtype is pl.String and value is not None else value


def _reserve_name(name: str, used: set[str], reserved: tuple[str, ...] = ()) -> str:
    """Append underscores to `name` until absent from `used` and `reserved`, and update `used`."""
    while name in used or name in reserved:
        name += "_"
    used.add(name)
    return name


def _load_games(entry: PlanEntry, store: Store) -> Iterator[tuple[str, _BacktestGame]]:
    for learner, identity in entry.games.items():
        for _, record, _ in store.iterate_trusted_games(identity.key, 1):
            statistics = json.loads(record)["statistics"]
            if statistics["is_backtest"]:
                *_, chunk = store.read_round_chunks(identity.key, 0)
                rows = pl.read_parquet(io.BytesIO(chunk))
                yield learner, _BacktestGame(rows, statistics["is_baseline"])


def _get_column(rows: pl.DataFrame, name: str, dtype: Any) -> pl.Series:
    """Return the column `name` of `rows`, or nulls of `dtype` if the column is absent."""
    return rows[name] if name in rows else pl.repeat(None, len(rows), dtype=dtype, eager=True)


def _get_series_columns(rows: pl.DataFrame, series: dict[str, str]) -> dict[str, pl.Series]:
    return {alias: _get_column(rows, f"series {name}", pl.String) for name, alias in series.items()}


def _build_predictions(
    games: dict[str, _BacktestGame],
    series: dict[str, str],
    suffixes: dict[str, None],
    columns: dict[tuple[str, str], str],
) -> pl.DataFrame:
    rows = next(iter(games.values())).rows
    table = {"time": _format_times(rows["time"])} | _get_series_columns(rows, series)
    for suffix in suffixes:
        table[f"label{suffix}"] = _get_column(rows, f"label{suffix}", pl.Float64)
    for (learner, suffix), name in columns.items():
        source = games[learner].rows if learner in games else rows.select("time")
        table[name] = _get_column(source, f"prediction{suffix}", pl.Float64)
    return pl.DataFrame(table)


def _format_times(times: pl.Series) -> pl.Series:
    """Convert `times` to integers or dates where lossless, and datetimes to strings."""
    if times.dtype.is_numeric():
        return times.cast(pl.Int64) if (times % 1 == 0).all() else times
    if (times.dt.truncate("1d") == times).all():
        return times.dt.date()
    return times.dt.to_string("%Y-%m-%d %H:%M:%S%.f")


def _build_series_errors(
    games: dict[str, _BacktestGame], series: dict[str, str]
) -> pl.DataFrame | None:
    tables = []
    for learner, (rows, _) in games.items():
        if not any(f"series {name}" in rows for name in series):
            return None
        keys = _get_series_columns(rows, series)
        pairs = [(name, name.replace("label", "prediction", 1)) for name in rows.columns]
        errors = np.column_stack([rows[a] - rows[b] for a, b in pairs if a.startswith("label")])
        metrics = {
            "mean_absolute_error": abs(errors).mean(axis=1),
            "rmse": (errors**2).mean(axis=1),
        }
        scored = pl.DataFrame(keys | metrics).filter(rows["loss"].is_not_null())
        tables.append(
            scored.group_by(list(map(pl.nth, range(len(keys)))), maintain_order=True).agg(
                pl.lit(learner).alias("learner"),
                pl.len().alias("rounds"),
                pl.col("mean_absolute_error").mean(),
                pl.col("rmse").mean().sqrt(),
            )
        )
    return pl.concat(tables)


def _build_comparison(games: dict[str, _BacktestGame]) -> pl.DataFrame | None:
    losses = {learner: game.rows["loss"].drop_nulls().to_numpy() for learner, game in games.items()}
    baselines = [learner for learner, game in games.items() if game.is_baseline]
    if not baselines or len(games) == 1 or not len(losses[baselines[0]]):
        return None
    best = min(baselines, key=lambda learner: losses[learner].sum())
    scored = games[best].rows.filter(pl.col("loss").is_not_null())
    _, times, counts = np.unique(scored["step"].to_numpy(), return_inverse=True, return_counts=True)
    series = _index_series(scored)
    series_losses = {learner: np.bincount(series, loss) for learner, loss in losses.items()}
    rows = []
    for learner in (learner for learner in games if learner != best):
        with np.errstate(invalid="ignore"):  # Two infinite losses have no difference.
            differences = np.bincount(times, losses[learner] - losses[best])
            mean, margin = estimate_mean_difference(differences, counts)
        other = _choose_ratio_baseline({b: series_losses[b] for b in baselines if b != learner})
        ratio = estimate_loss_ratio(losses[learner], losses[other], series, times)
        is_better = series_losses[learner] < series_losses[other]
        difference = (best, mean, mean - margin, mean + margin)
        rows.append((learner, *difference, other, *ratio, is_better.sum(), len(is_better)))
    return pl.DataFrame(rows, COMPARISON_COLUMNS, orient="row").fill_nan(None)


def _index_series(rows: pl.DataFrame) -> Integers:
    """Return the zero-based series index of each of `rows`."""
    names = [name for name in rows.columns if name.startswith("series ")]
    if not names:
        return np.zeros(len(rows), np.int64)
    return rows.select(pl.struct(names).rank("dense") - 1).to_series().to_numpy().astype(np.int64)


def _choose_ratio_baseline(series_losses: dict[str, NDArray[Any]]) -> str:
    """Return the baseline with the minimum total of `series_losses`, normalized per series."""
    losses = np.array(list(series_losses.values()))
    scales = abs(losses).sum(axis=0, where=np.isfinite(losses))
    totals = (losses / np.where(scales > 0, scales, 1)).sum(axis=1)
    return list(series_losses)[int(totals.argmin())]
