"""The examples that `restart` passes to its base: the current example, then the forecast."""

import numpy as np

from simlab import uncompiled
from simlab.arrays import Example, Examples, Integers
from simlab.toolkit import (
    NO_VERSION,
    ArraySequence,
    ChainedSequence,
    ExampleSequence,
    ForecastFeed,
    get_active_version,
    get_row,
    is_compiled,
    jit,
    set_row,
)


@jit(entries=())
class EpochForecast:
    """The examples of the epoch from round `start` of the game. Indices are relative to `start`."""

    def __init__(self, feed: ForecastFeed) -> None:
        assert feed.state.versions
        self._versions, self._active_versions = feed.state.versions, feed.state.active_versions
        self._first_example = np.zeros_like(feed.state.history.array[:1])
        self.version, self.start, self.length = NO_VERSION, 0, 0
        self._cached_sequence: tuple[int, ExampleSequence] | None = None
        feed.state.readers.add(self)

    def reset(self, start: int, stop: int, x: Example) -> None:
        set_row(self._first_example, 0, x)
        self.version = get_active_version(self._active_versions, start)
        self.start, self.length = start, stop - start

    def get_example(self, index: int) -> Example:
        if index:
            return self._versions.get_example(self.version, self.start + index)
        return get_row(self._first_example, 0)

    def fill_cells(self, index: int, count: int, cells: Integers) -> int:
        """Fill `cells` from `index` on, and return the first index that is not filled.

        Rank one example per call until `index` reaches the point where sorting them all is faster.
        """
        versions, start, stop = self._versions, self.start + 1, self.start + self.length
        if not is_compiled() or index >= versions.estimate_break_even(self.version, start, stop):
            return self._fill_by_sorting(index, count, cells)
        x = self.get_example(index)
        rank = versions.count_below(self.version, start, stop, x) + (self._first_example[0] < x)
        cells[index] = rank * count // self.length
        return index + 1

    @uncompiled
    def to_sequence(self) -> ExampleSequence:
        """Return a snapshot of the epoch's examples, which a later `reset` does not change."""
        if self._cached_sequence is None or self._cached_sequence[0] != self.start:
            offset, forecast = self.start - self.version, self._versions.get_sequence(self.version)
            future = forecast.get_window(offset, offset + self.length - 1)
            sequence = ChainedSequence(ArraySequence(self._first_example.copy()), future)
            self._cached_sequence = self.start, sequence
        return self._cached_sequence[1]

    @uncompiled
    def _fill_by_sorting(self, index: int, count: int, cells: Integers) -> int:
        return self.to_sequence().fill_cells(index, count, cells)


@jit
class EpochSequence(ExampleSequence):
    """A view of the current epoch's examples, for a base that implements `start_epoch`."""

    def __init__(self, forecast: EpochForecast) -> None:
        self._forecast = forecast

    @property
    def length(self) -> int:  # type: ignore[override]
        return self._forecast.length

    def item(self, index: int) -> Example:
        if not -self.length <= index < self.length:
            raise IndexError("`index` is out of range for the epoch's examples")
        return self._forecast.get_example(index % self.length)

    def fill_cells(self, start: int, count: int, cells: Integers) -> int:
        return self._forecast.fill_cells(start, count, cells)

    def get_values(self, start: int, stop: int) -> Examples:
        return self._forecast.to_sequence().get_values(start, stop)

    def get_window(self, start: int, stop: int) -> ExampleSequence:
        return self._forecast.to_sequence().get_window(start, stop)

    def count_below(self, examples: Examples) -> Integers:
        return self._forecast.to_sequence().count_below(examples)
