"""A game's summary statistics, other than regret."""

import math
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from simlab.arrays import Booleans
from simlab.classes.experts import build_column_experts
from simlab.classes.no_class import NoClass
from simlab.classes.size_check import compute_size_check
from simlab.plugins.overrides import is_built_in
from simlab.runs.game.bound_metadata import (
    VISIBLE_DRAWS_NOTE,
    compute_middle_losses,
    has_visible_draws,
)
from simlab.runs.game.runner import Transcript
from simlab.runs.game.traces import downsample_trace
from simlab.scenario.setup import Setup

_BASELINES = ("LastLabel", "Constant")
_BLOCK_SIZE = 2**18


def compute_statistics(
    transcript: Transcript, setup: Setup, replicate: int, scored: Booleans | None
) -> dict[str, Any]:
    """Return the statistics of `transcript` by summary.csv column, and inputs for other tables."""
    learner, game = transcript.learner, transcript.game
    is_table = scored is not None
    checksum, middle_loss, absolute, squared = 0, 0.0, 0.0, 0.0
    for rounds in _iterate_blocks(transcript):
        labels, predictions = transcript.labels[rounds], transcript.predictions[rounds]
        mask = scored[rounds] if scored is not None and setup.is_backtest else True
        middle_loss += float(np.sum(compute_middle_losses(game, labels), where=mask))
        # Single precision makes the checksum insensitive to rounding differences.
        dtype = np.complex64 if game.complex_labels else np.float32
        with np.errstate(over="ignore"):  # An unconstrained prediction can exceed that precision.
            rounded = (predictions / game.label_width).astype(dtype, "C")
        checksum = zlib.crc32(rounded.data, checksum)
        if scored is not None:
            errors = abs(predictions - labels)[scored[rounds]]
            absolute, squared = absolute + float(errors.sum()), squared + float((errors**2).sum())
    clipped, notes = learner.clipped_predictions, learner.game_notes()
    notes = [*([notes] if isinstance(notes, str) else notes), *transcript.search_notes]
    if transcript.bound is not None and has_visible_draws(transcript):
        notes.append(VISIBLE_DRAWS_NOTE)
    size_check, count = None, 0 if scored is None else int(scored.sum()) * transcript.labels[0].size
    if is_table and not replicate:
        size_check = compute_size_check(game, transcript.examples, transcript.labels)
    return {
        "middle_loss": middle_loss,
        "forecast_error": transcript.forecast_error,
        "player_statistics": transcript.statistics,
        "clipped_predictions": None if clipped is None else int(clipped),
        "drew_random": transcript.drew_random,
        "predictions_checksum": checksum,
        "mean_absolute_error": absolute / count if count else None,
        "rmse": math.sqrt(squared / count) if count else None,
        "best_expert": _find_best_expert(transcript),
        "no_bound_reason": transcript.no_bound_reason,
        "notes": "\n".join(map(str, notes)) or None,
        "has_class": not isinstance(game.function_class, NoClass),
        "size_check": size_check,
        "is_backtest": setup.is_backtest and not replicate,
        "is_baseline": is_built_in(type(learner)) and type(learner).__name__ in _BASELINES,
        "trace": None if replicate else downsample_trace(transcript, setup, scored),
    }


def _iterate_blocks(transcript: Transcript) -> Iterator[slice]:
    """Yield slices of rounds with about `_BLOCK_SIZE` values, to bound temporary memory."""
    step = max(_BLOCK_SIZE // max(transcript.game.dimension, transcript.labels[0].size), 1)
    return (slice(start, start + step) for start in range(0, len(transcript.labels), step))


def _find_best_expert(transcript: Transcript) -> str | None:
    """Return the forecast column with the minimum loss, as the class `experts` defines it."""
    game = transcript.game
    if not (game.columns and game.columns_are_forecasts and game.real_labels):
        return None
    experts = build_column_experts(game)
    return game.columns[experts.find_best_member(transcript.examples, transcript.labels, game.loss)]
