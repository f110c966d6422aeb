"""The forecasts that a Predictor issues in a game, in the form that compiled code reads.

A forecast's `version` is the round in which it was first issued.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np

from simlab.arrays import Example, Examples, Integers
from simlab.compiler import jit, uncompiled
from simlab.compiler.interfaces import Interface
from simlab.compiler.values import get_row
from simlab.forecasts.ranks import count_below_linear
from simlab.forecasts.sequences import ExampleSequence, LazySequence

_MIN_LOADED_ENTRIES = 256
_ENTRIES_PER_CALLBACK = 200_000  # The number of entries scanned in the time of one Python callback.
_SCANS_PER_SORT = 32


@jit
class ForecastStore(ABC):
    """The base class of containers of forecast versions.

    Version v has its own entries for the rounds before `ends[v]`. Later rounds repeat the last
    `periods[v]` of those entries, and the last entry replaces any before round 0. If the period is
    0, a later round t reads entry T + t, which all versions share.
    """

    __interface__ = Interface(
        "forecast",
        {
            "get_example": "int int -> example",
            "count_below": "int int int float -> int",
            "estimate_break_even": "int int int -> int",
        },
        returns_vectors=lambda store: store.has_vectors,
    )

    ends: Integers
    periods: Integers
    has_vectors: bool

    @abstractmethod
    def get_sequence(self, version: int) -> ExampleSequence:
        """Return the forecast `version`, for the rounds after the one in which it was issued."""

    def get_example(self, version: int, t: int) -> Example:
        """Return the example that the forecast `version` predicts for the later round `t`."""
        end, period = self.ends[version], self.periods[version]
        if t >= end and period:
            t = end - period + (t - end) % period
            t = t if t >= 0 else end - 1
        elif t >= end:
            t += len(self.ends)
        return self._get_entry(version, t)

    def count_below(self, version: int, start: int, stop: int, value: float) -> int:
        """Count the rounds from `start` to `stop` - 1 whose scalar forecast is below `value`."""
        horizon, end, period = len(self.ends), self.ends[version], self.periods[version]
        split = min(max(end, start), stop)
        total = self._count_entries_below(version, start, split, value) if start < split else 0
        if split == stop:
            return total
        if not period:
            start, stop = horizon + split, horizon + stop
            return total + self._count_entries_below(version, start, stop, value)
        for count, sign in ((stop - end, 1), (split - end, -1)):
            total += sign * (count // period) * self._count_in_period(version, period, value)
            total += sign * self._count_in_period(version, count % period, value)
        return total

    @abstractmethod
    def estimate_break_even(self, version: int, start: int, stop: int) -> int:
        """Estimate how many `count_below` calls on `start`:`stop` cost as much as one sort."""

    @abstractmethod
    def _get_entry(self, version: int, index: int) -> Example: ...

    @abstractmethod
    def _count_entries_below(self, version: int, start: int, stop: int, value: float) -> int: ...

    def _count_in_period(self, version: int, count: int, value: float) -> int:
        """Count the entries below `value` among the first `count` entries of the period."""
        end = self.ends[version]
        first = end - self.periods[version]
        padding = min(max(-first, 0), count)
        total = padding if padding and self._get_entry(version, end - 1) < value else 0
        if padding < count:
            total += self._count_entries_below(version, first + padding, first + count, value)
        return total


@jit
class LazyForecastStore(ForecastStore):
    """The forecasts that a Predictor returned, with entries that are loaded on demand."""

    def __init__(self, template: Examples) -> None:
        """Allocate buffers for examples with the shape and dtype of `template`."""
        arrays = np.zeros((4, len(template)), np.int64)
        self.ends, self.periods, self._offsets, self._loaded_ends = arrays
        self.has_vectors = template.ndim > 1
        self._sequences: dict[int, ExampleSequence] = {}
        shape = 2, 2 * len(template), *template.shape[1:]
        self._pool, self._spare_pool = np.zeros(shape, template.dtype)
        self._pooled_versions: list[int] = []
        self._used_count = [0]

    def add(self, version: int, future: ExampleSequence) -> None:
        count, self.periods[version] = future.get_periodicity()
        self.ends[version], self._sequences[version] = version + 1 + count, future

    def retain_versions(self, versions: Iterable[int], min_version: int) -> None:
        retained = set(versions)
        items = self._sequences.items()
        self._sequences = {v: future for v, future in items if v >= min_version or v in retained}

    def get_sequence(self, version: int) -> ExampleSequence:
        return self._sequences[version]

    def estimate_break_even(self, version: int, start: int, stop: int) -> int:
        entry_count = max(min(stop, self.ends[version]) - start, self.periods[version], 1)
        # A version that has been active for many rounds is already sorted or indexed.
        is_recent = start - version < _SCANS_PER_SORT
        return int(_ENTRIES_PER_CALLBACK // entry_count + _SCANS_PER_SORT * is_recent)

    def _get_entry(self, version: int, index: int) -> Example:
        if index >= self._loaded_ends[version]:
            self._load_entries(version, index + 1)
        return get_row(self._pool, self._offsets[version] + index)

    def _count_entries_below(self, version: int, start: int, stop: int, value: float) -> int:
        if stop > self._loaded_ends[version]:
            self._load_entries(version, stop)
        offset = self._offsets[version]
        return count_below_linear(self._pool[offset + start : offset + stop], value)

    @uncompiled
    def _load_entries(self, version: int, stop: int) -> None:
        first, pool_index = version + 1, self._used_count[0]
        future = self._sequences[version]
        min_count = 1 if isinstance(future, LazySequence) else _MIN_LOADED_ENTRIES
        count = min(max(4 * (stop - first) - 3, min_count), self.ends.item(version) - first)
        if pool_index + count > len(self._pool):
            # Swap the pools, because a row of the current pool may still be in use.
            self._pool, self._spare_pool, pool_index = self._spare_pool, self._pool, 0
            self._loaded_ends[self._pooled_versions] = 0
            self._pooled_versions.clear()
        self._pool[pool_index : pool_index + count] = future.get_values(0, count)
        self._offsets[version], self._loaded_ends[version] = pool_index - first, first + count
        self._pooled_versions.append(version)
        self._used_count[0] = pool_index + count
