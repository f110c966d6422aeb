"""Calling a Predictor and validating its forecasts."""

import sys
from collections.abc import Sized
from typing import Any, NamedTuple

import numpy as np

from simlab.arrays import Examples, make_read_only
from simlab.forecasts.sequences import (
    ArraySequence,
    ChainedSequence,
    CyclicSequence,
    ExampleSequence,
    LazySequence,
)
from simlab.kernel.validation import ReturnValidator
from simlab.plugins.predictor import Predictor

_OVERHEAD_BYTES = 500  # per forecast, excluding its examples
_MIN_TAIL_LENGTH = 64  # the minimum number of examples in a constant tail that is compressed


class PredictorAdapter:
    """A callable that returns the forecast of all remaining rounds, or None if it is unchanged."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._horizon = predictor, predictor.game.horizon
        self._lead = predictor.lead if isinstance(predictor.lead, int) else self._horizon
        self._validator = ReturnValidator(predictor, "forecast", predictor.game)
        self._last_forecast: tuple[int, Examples, ExampleSequence] | None = None
        self.is_materialized = True
        """Whether no forecast is computed on demand, from state that a later call may modify."""
        self.byte_count = 0
        """The approximate total size of all forecasts."""

    def __call__(self, history: Examples) -> ExampleSequence | None:
        first, count = len(history), self._horizon - len(history)
        requested = min(count, self._lead)
        result = self._predictor.forecast(history, requested)
        if self._is_unchanged(result, first):
            return None
        is_array = isinstance(result, np.ndarray) and result.ndim > 0
        if requested < count and (is_array or isinstance(result, ExampleSequence)):
            result = result[:requested] if len(result) == count else result  # ignored `lead`
        future = self._as_sequence(result, history, requested)
        if requested < count:
            tail = CyclicSequence(future.get_values(requested - 1, requested), count - requested)
            future = ChainedSequence(future, tail)
        self.byte_count += _OVERHEAD_BYTES
        is_whole = isinstance(result, np.ndarray) and requested == count
        self._last_forecast = (first, result, future) if is_whole else None
        return future

    def _is_unchanged(self, result: Any, first: int) -> bool:
        if self._last_forecast is None or not isinstance(result, np.ndarray) or result.base is None:
            return False
        last_first, last, future = self._last_forecast
        tail = last[first - last_first :]
        if result.base is not tail.base or _get_layout(result) != _get_layout(tail):
            return False
        if isinstance(result.base, np.ndarray) and not result.base.flags.writeable:
            return True
        # A writable array may have been modified in place, so compare the values.
        return bool(np.array_equal(result, future.get_values(first - last_first, future.length)))

    def _as_sequence(self, result: Any, history: Examples, count: int) -> ExampleSequence:
        first = len(history)
        validated = _ValidatingSequence(result, first, self._validator, history[:0])
        is_scalar = isinstance(result, np.ndarray) and not result.ndim
        if isinstance(result, Sized) and not is_scalar and len(result) != count:
            suffix = "that remain" if first + count == self._horizon else "of its lead"
            problem = f"{len(result)} examples, where the {count} {suffix} are needed"
            raise self._validator.create_error(first - 1, problem)
        if isinstance(result, ExampleSequence):
            self.byte_count += result.array.nbytes if isinstance(result, ArraySequence) else 0
            return result
        if isinstance(result, np.ndarray) and (length := _find_prefix_length(result)) < count:
            head = validated.get_values(0, length)
            self.byte_count += head.nbytes
            if length <= 1:
                return CyclicSequence(head, count)
            return ChainedSequence(ArraySequence(head), CyclicSequence(head[-1:], count - length))
        is_array = isinstance(result, list | tuple) or hasattr(result, "__array__")
        if is_array or not hasattr(result, "__getitem__"):
            array = self._validator.validate_examples(result, first, count, bounded=False)
            self.byte_count += array.nbytes
            return ArraySequence(make_read_only(array))
        self.byte_count += count * history[:1].nbytes  # the size once fully computed
        self.is_materialized = False
        return LazySequence(validated.get_values, count)


class _ValidatingSequence(NamedTuple):
    """A Predictor's sequence for the rounds from `first_round` on, validated as it is read."""

    sequence: Any
    first_round: int
    validator: ReturnValidator
    empty_examples: Examples

    def get_values(self, start: int, stop: int) -> Examples:
        if start == stop:
            return self.empty_examples
        rows, t = self.sequence[start:stop], self.first_round + start
        values = self.validator.validate_examples(rows, t, stop - start, bounded=False)
        return make_read_only(values)


def _find_prefix_length(result: Examples) -> int:
    """Return the length of `result` up to the first row of its constant tail, or `sys.maxsize`."""
    if result.strides[:1] == (0,):
        return 1
    is_long = result.ndim == 1 and len(result) >= _MIN_TAIL_LENGTH
    if not is_long or result[-_MIN_TAIL_LENGTH] != result[-1]:
        return sys.maxsize
    differs = result[::-1] != result[-1]
    last = int(differs.argmax())
    return len(result) - last + 1 if differs[last] else 1


def _get_layout(array: Examples) -> tuple[Any, ...]:
    return array.ctypes.data, array.shape, array.strides, array.dtype
