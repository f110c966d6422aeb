"""Serialization of a game's rounds to Parquet chunks."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simlab.arrays import Floats
from simlab.backtest.driver import list_label_suffixes
from simlab.kernel.validation import as_real_view, compute_round_losses
from simlab.runs.game.runner import Transcript
from simlab.runs.game.scoring import find_scored_rounds
from simlab.scenario.model import Record
from simlab.scenario.setup import Setup

_CHUNK_SIZE = 2**18


def serialize_rounds(transcript: Transcript, setup: Setup, replicate: int) -> Iterator[bytes]:
    """Yield the chunks of rounds.parquet, if recorded, and then a backtest's predictions."""
    losses = compute_round_losses(transcript.game, transcript.predictions, transcript.labels)
    scored = find_scored_rounds(setup, replicate)
    if scored is not None and setup.is_backtest:
        losses = np.where(scored, losses, np.nan)
    if setup.scenario.record.rounds:
        yield from _iterate_chunks(transcript, setup, losses)
    if setup.is_backtest and not replicate:
        yield _to_parquet(_build_predictions(transcript, setup, losses))


def _iterate_chunks(transcript: Transcript, setup: Setup, losses: Floats) -> Iterator[bytes]:
    times, table = setup.times, setup.metadata.table
    dates = (
        times.astype("datetime64[us]") if times is not None and times.dtype.kind == "M" else None
    )
    names = pl.Series(list(map(", ".join, table.series_names)) if table else [], dtype=pl.String)
    forecasts, mistakes = transcript.forecasts, transcript.mistakes
    step = max(1, _CHUNK_SIZE // max(transcript.game.dimension, transcript.labels[0].size))
    for start in range(0, len(losses), step):
        rows = slice(start, start + step)
        frame = pl.DataFrame({"example": _to_column(transcript.examples[rows])}).select(
            round=pl.int_range(start + 1, start + 1 + pl.len(), dtype=pl.Int64),
            example="example",
            forecast=None if forecasts is None else _to_column(forecasts[rows]),
            mistake=None if mistakes is None else pl.Series(mistakes[rows]),
            prediction=_to_column(transcript.predictions[rows]),
            label=_to_column(transcript.labels[rows]),
            learner_loss=pl.Series(losses[rows], nan_to_null=True),
            time=None if dates is None else pl.Series(dates[rows]),
            series=names.gather(table.series_indices[: len(losses)][rows])
            if table and table.series_indices is not None
            else None,
        )
        forecast = pl.when(pl.col("round") > 1).then("forecast")
        yield _to_parquet(frame.with_columns(forecast=forecast))


def _build_predictions(transcript: Transcript, setup: Setup, losses: Floats) -> pl.DataFrame:
    """Build a row for each round and each unlabelled row, with null for uninformed predictions."""
    table, timeline = setup.metadata.table, setup.metadata.timeline
    assert table
    assert transcript.driver
    default_setup = setup.override_keys(record=Record())
    is_informed = ~np.isnan(losses) | find_scored_rounds(default_setup, 0)
    predictions = as_real_view(transcript.predictions).reshape(len(losses), -1)
    labels = as_real_view(transcript.labels).reshape(len(losses), -1)
    upcoming = transcript.driver.predict_upcoming(transcript.examples, transcript.labels)
    predictions = np.vstack([np.where(is_informed[:, None], predictions, np.nan), upcoming])
    labels = np.vstack([labels, upcoming * np.nan])
    count = len(predictions)
    times = timeline.local_times[:count] if timeline else np.arange(1, count + 1)
    steps = np.searchsorted(timeline.instants, timeline.instants[:count]) if timeline else times
    if len(upcoming) and (early := table.early_rows) and early.timeline:
        times = np.append(times, early.timeline.local_times[early.is_early])
        steps = np.pad(steps, (0, count - len(steps)))  # `step` is read only in scored rows.
    losses = np.append(losses, np.full(len(upcoming), np.nan))
    columns: dict[str, Any] = {"time": times, "step": steps, "loss": losses}
    series_values = zip(*table.series_names, strict=True)
    for name, values in zip(table.series_columns, series_values, strict=True):
        assert table.series_indices is not None
        columns[f"series {name}"] = pl.Series(values).gather(table.series_indices[:count])
    for i, suffix in enumerate(list_label_suffixes(setup.metadata)):
        columns |= {f"label{suffix}": labels[:, i], f"prediction{suffix}": predictions[:, i]}
    return pl.DataFrame(columns, nan_to_null=True)


def _to_parquet(rows: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    rows.write_parquet(buffer, compression="lz4", statistics=False)
    return buffer.getvalue()


def _to_column(values: NDArray[Any]) -> pl.Series:
    """Convert each row of `values` to a float or a list of floats (two per complex number)."""
    if values.dtype.kind == "c":
        values = np.stack([values.real, values.imag], axis=-1)
    floats = values.astype(np.float64)
    if floats.ndim == 1:
        return pl.Series(floats)
    return pl.Series(floats.reshape(len(floats), -1)).arr.to_list()
