"""Downsampling of a game's predictions and recorded quantities to block means."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simlab.arrays import Booleans, Floats
from simlab.core.errors import GameError
from simlab.runs.game.runner import Transcript
from simlab.scenario.setup import Setup

_BLOCK_COUNT = 200
_TAIL_ROUND_COUNT = 168  # a week of hours
_MAX_COMPONENTS = 8


def downsample_trace(
    transcript: Transcript, setup: Setup, scored: Booleans | None
) -> dict[str, Any] | None:
    """Return the block means of each quantity in `transcript`, or None if there is no quantity.

    For a table with one series, each of the last `_TAIL_ROUND_COUNT` rounds is its own block.
    """
    horizon, is_table = len(transcript.labels), scored is not None
    quantities = dict(transcript.learner.recorded_by_round())
    if scored is not None and transcript.game.real_labels:
        columns = {"label": transcript.labels, "prediction": transcript.predictions}
        quantities |= {name: np.where(scored, values, np.nan) for name, values in columns.items()}
    if not quantities:
        return None
    metadata, times = setup.metadata, setup.times
    has_series = bool(metadata.table and metadata.table.series_columns)
    has_tail = is_table and not has_series
    tail = np.arange(max(horizon - _TAIL_ROUND_COUNT, 0) if has_tail else horizon, horizon)
    blocks = np.linspace(0, horizon - len(tail), _BLOCK_COUNT, endpoint=False).astype(int)
    if has_series and metadata.timeline:  # Rounds with equal timestamps share a block.
        blocks = np.searchsorted(metadata.timeline.instants, metadata.timeline.instants[blocks])
    starts = np.union1d(blocks, tail)
    series = []
    for name, values in quantities.items():
        components = _iterate_components(name, values, transcript)
        means = {key: _compute_block_means(column, starts) for key, column in components}
        means = _select_top_components(name, means)
        series += [[str(name), key, row.tolist()] for key, row in means.items()]
    dates = times[starts] if times is not None and times.dtype.kind == "M" else None
    return {
        "edges": [*starts.tolist(), horizon],
        "times": None if dates is None else dates.astype("datetime64[us]").view(int).tolist(),
        "series": series,
    }


def _iterate_components(
    name: str, values: Any, transcript: Transcript
) -> Iterator[tuple[str | None, Floats]]:
    """Yield the name and the per-round values of each component of the quantity `values`.

    `values` is a 1-D array, a 2-D array with a row per round, or a mapping of 1-D arrays.
    This is a generator because an ensemble computes each sublearner's weights on access.
    """
    game = transcript.learner.game

    def validate_array(rows: Any, max_ndim: int) -> Floats:
        with suppress(TypeError, ValueError):
            array, horizon = np.asarray(rows, np.float64), len(transcript.labels)
            if array.ndim and len(array) == transcript.learner.game.horizon:
                array = array[:horizon]  # In a backtest, the learner's horizon can be longer.
            if 0 < array.ndim <= max_ndim and len(array) == horizon:
                return array
        raise GameError(
            f"learner {type(transcript.learner).__name__} failed: recorded_by_round gave {name!r} "
            "in an invalid shape. Return one number, or one row of numbers, for each round."
        )

    if isinstance(values, Mapping):
        yield from ((str(key), validate_array(column, 1)) for key, column in values.items())
    elif (array := validate_array(values, 2)).ndim == 1:
        yield None, array
    else:
        has_names = game.columns_are_forecasts and len(game.columns) == array.shape[1]
        for n, column in enumerate(array.T):
            yield game.columns[n] if has_names else str(n + 1), column


def _compute_block_means(values: Floats, starts: NDArray[Any]) -> Floats:
    """Return the mean of the finite `values` in each block that begins at one of `starts`."""
    is_finite = np.isfinite(values)
    totals = np.add.reduceat(values if is_finite.all() else np.where(is_finite, values, 0), starts)
    with np.errstate(invalid="ignore"):
        return np.asarray(totals / np.add.reduceat(is_finite, starts, dtype=np.int64))


def _select_top_components(name: str, means: dict[str | None, Floats]) -> dict[str | None, Floats]:
    """Keep the top `_MAX_COMPONENTS` of `means`. For "weights", the last sums the remainder."""
    if len(means) <= _MAX_COMPONENTS:
        return means
    ranked = sorted(means, key=lambda key: -np.nansum(abs(means[key])))
    omitted = ranked[_MAX_COMPONENTS - (name == "weights") :]
    selected = {key: row for key, row in means.items() if key in ranked[: -len(omitted)]}
    if name == "weights":
        selected[f"{len(omitted)} others"] = np.sum([means[key] for key in omitted], 0)
    return selected
