"""Lazy sequences of examples, which are materialized only when they are read.

A forecast covers all remaining rounds, and a restart passes it to a new learner. Materializing or
sorting it at each of M mistakes would cost M·T·log T. These sequences slice in constant time, and
count their entries below a value in logarithmic time.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from simlab.arrays import Example, Examples, Integers, make_read_only
from simlab.compiler.interfaces import Interface
from simlab.core.exact import compute_sort_keys, count_below
from simlab.forecasts.ranks import WaveletMatrix, count_cuts_below, find_insertion_indices

_MAX_UNINDEXED_LENGTH = 128  # Up to this length, sorting is faster than querying an index.


class ExampleSequence(ABC):
    """The base class of read-only sequences of examples.

    Slicing and `numpy.asarray` return arrays. A subclass sets `length`, and implements `get_values`
    and `get_window`.

    Attributes
    ----------
    length : int
        The number of entries.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import ArraySequence
    >>> sequence = ArraySequence(np.array([0.9, 0.1, 0.5, 0.3]))
    >>> sequence[1:3]
    array([0.1, 0.5])
    >>> sequence.compute_cells(0, 4, count=2)
    array([1, 0, 1, 0])
    """

    __interface__ = Interface(
        "sequence",
        {"item": "int -> example", "__len__": "-> int", "fill_cells": "int int ints -> int"},
        returns_vectors=lambda sequence: sequence.get_values(0, 0).ndim > 1,
    )

    length: int

    @abstractmethod
    def get_values(self, start: int, stop: int) -> Examples:
        """Return a range of entries as an array.

        Parameters
        ----------
        start, stop : int
            The range of indices, with 0 ≤ `start` ≤ `stop` ≤ `length`.

        Returns
        -------
        numpy.ndarray
            The entries from `start` to `stop` - 1.
        """

    @abstractmethod
    def get_window(self, start: int, stop: int) -> ExampleSequence:
        """Return a range of entries as a sequence, without materializing them.

        Parameters
        ----------
        start, stop : int
            The range of indices, with 0 ≤ `start` ≤ `stop` ≤ `length`.

        Returns
        -------
        ExampleSequence
            The entries from `start` to `stop` - 1.
        """

    def count_below(self, examples: Examples) -> Integers:
        """Count the entries below each of `examples`, in a sequence of scalars.

        Parameters
        ----------
        examples : numpy.ndarray
            The values to compare with.

        Returns
        -------
        numpy.ndarray
            For each example, the number of smaller entries.
        """
        return find_insertion_indices(self._sorted_values, examples)

    def compute_cells(self, start: int, stop: int, count: int) -> Integers:
        """Assign scalar entries to `count` quantile cells of the whole sequence.

        Parameters
        ----------
        start, stop : int
            The range of entries, from `start` to `stop` - 1.
        count : int
            The number of cells. The cells have equal sizes, except that tied entries share a cell.

        Returns
        -------
        numpy.ndarray
            The cell index of each entry in the range.
        """
        return self.count_below(self.get_values(start, stop)) * count // self.length

    def fill_cells(self, start: int, count: int, cells: Integers) -> int:
        """Write the result of `compute_cells` for the next block of entries to `cells`.

        Parameters
        ----------
        start : int
            The index of the first entry to write.
        count : int
            The number of cells.
        cells : numpy.ndarray
            The output array, with one element per entry of the sequence.

        Returns
        -------
        int
            The index after the last entry that was written.
        """
        # The block size doubles, because a restart may come long before the last entry.
        stop = min(2 * start + 8, self.length)
        cells[start:stop] = self.compute_cells(start, stop, count)
        return stop

    def get_periodicity(self) -> tuple[int, int]:
        """Return the length of the prefix that determines the sequence, and the period after it.

        Returns
        -------
        tuple of (int, int)
            `(count, period)`: after the first `count` entries, the last `period` of them repeat.
            The period is 0 if the sequence does not repeat.
        """
        return self.length, 0

    def item(self, index: int) -> Example:
        """Return `self[index]`. This implements indexing in compiled code.

        Parameters
        ----------
        index : int
            The index of the entry. A negative value counts from the end.

        Returns
        -------
        float or numpy.ndarray
            The example.
        """
        return self[index]

    @cached_property
    def _sorted_values(self) -> Examples:
        return np.sort(self.get_values(0, self.length))

    def get_row(self, index: int) -> Example:
        """Return one entry, without a bounds check.

        Parameters
        ----------
        index : int
            The index of the entry, with 0 ≤ `index` < `length`.

        Returns
        -------
        float or numpy.ndarray
            A scalar, or a read-only vector.
        """
        rows = self.get_values(index, index + 1)
        return rows.item() if rows.ndim == 1 else make_read_only(rows)[0]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            start, stop, step = index.indices(self.length)
            if step == 1:
                return make_read_only(self.get_values(start, max(start, stop)))
        elif isinstance(index, int | np.integer):
            if not -self.length <= index < self.length:
                raise IndexError(f"round {index} is outside a sequence of length {self.length}")
            return self.get_row(operator.index(index) % self.length)
        return self.get_values(0, self.length)[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Examples:
        return np.array(self.get_values(0, self.length), dtype=dtype, copy=copy or None)


class ArraySequence(ExampleSequence):
    """A sequence that is backed by an array. All its windows share one rank index.

    Parameters
    ----------
    array : numpy.ndarray
        The examples. The array is not copied. Call `clear_cache` after modifying it.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import ArraySequence
    >>> ArraySequence(np.array([0.9, 0.1, 0.5])).count_below(np.array([0.6]))
    array([2])
    """

    ranked_window_count = 0
    _cuts: Examples = np.empty(0)

    def __init__(self, array: Examples) -> None:
        self.array = array
        self.length = len(array)

    def get_values(self, start: int, stop: int) -> Examples:
        return self.array[start:stop]

    def get_window(self, start: int, stop: int) -> ExampleSequence:
        if stop - start == self.length:
            return self
        if stop - start <= _MAX_UNINDEXED_LENGTH:
            return ArraySequence(self.array[start:stop])
        return _ArrayWindow(self, start, stop)

    def count_below(self, examples: Examples) -> Integers:
        # Every restart calls this on a one-element sequence, which needs no sort.
        is_singleton = self.length == 1
        if is_singleton:
            return count_below(self.array, examples)
        return super().count_below(examples)

    def compute_cells(self, start: int, stop: int, count: int) -> Integers:
        if self.length <= _MAX_UNINDEXED_LENGTH:
            return super().compute_cells(start, stop, count)
        keys, sorted_keys = self._sort_keys
        # The cuts fit in the CPU cache, so they are faster to search than all entries.
        if len(self._cuts) != count - 1:
            self._cuts = sorted_keys[(np.arange(1, count) * self.length - 1) // count]
        return count_cuts_below(self._cuts, keys[start:stop])

    def fill_cells(self, start: int, count: int, cells: Integers) -> int:
        cells[start : self.length] = self.compute_cells(start, self.length, count)
        return self.length

    def clear_cache(self) -> None:
        """Invalidate the cached order of the entries, after `array` was modified in place."""
        self.__dict__ = {"array": self.array, "length": self.length}

    @cached_property
    def _sort_keys(self) -> tuple[Examples, Examples]:
        keys = compute_sort_keys(self.array)
        return keys, np.sort(keys)

    @cached_property
    def rank_index(self) -> WaveletMatrix:
        """The wavelet matrix that answers rank queries on windows, built at first use."""
        return WaveletMatrix(self.array)


class _ArrayWindow(ExampleSequence):
    def __init__(self, parent: ArraySequence, start: int, stop: int) -> None:
        self.parent = parent
        self.start = start
        self.length = stop - start

    def get_values(self, start: int, stop: int) -> Examples:
        return self.parent.array[self.start + start : self.start + stop]

    def get_window(self, start: int, stop: int) -> ExampleSequence:
        return self.parent.get_window(self.start + start, self.start + stop)

    def count_below(self, examples: Examples) -> Integers:
        if self._uses_local_sort:
            return super().count_below(examples)
        return self.parent.rank_index.count_below(examples, self.start, self.start + self.length)

    @cached_property
    def _uses_local_sort(self) -> bool:
        # Building the index costs several sorts, so the first two windows sort their own entries.
        self.parent.ranked_window_count += 1
        return self.parent.ranked_window_count <= 2


class CyclicSequence(ExampleSequence):
    """A sequence that repeats a pattern.

    Parameters
    ----------
    pattern : numpy.ndarray
        The examples of one period.
    length : int
        The number of entries.
    phase : int
        The index in `pattern` of the first entry.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import CyclicSequence
    >>> CyclicSequence(np.array([0.1, 0.2, 0.3]), length=5, phase=1)[:]
    array([0.2, 0.3, 0.1, 0.2, 0.3])
    """

    def __init__(self, pattern: Examples, length: int, phase: int = 0) -> None:
        self.pattern = pattern
        self.length = length
        self.phase = phase

    def get_values(self, start: int, stop: int) -> Examples:
        if len(self.pattern) == 1:
            return self.pattern.repeat(stop - start, axis=0)
        indices = np.arange(self.phase + start, self.phase + stop) % len(self.pattern)
        return self.pattern[indices]

    def get_window(self, start: int, stop: int) -> ExampleSequence:
        return CyclicSequence(self.pattern, stop - start, self.phase + start)

    def get_periodicity(self) -> tuple[int, int]:
        return min(len(self.pattern), self.length), len(self.pattern)

    def count_below(self, examples: Examples) -> Integers:
        cycle_count, remainder = divmod(self.length, len(self.pattern))
        counts = cycle_count * ArraySequence(self.pattern).count_below(examples)
        if remainder:
            counts += ArraySequence(self.get_values(0, remainder)).count_below(examples)
        return counts


class ChainedSequence(ExampleSequence):
    """The concatenation of two sequences.

    Parameters
    ----------
    head, tail : ExampleSequence
        The first and the second sequence.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import ArraySequence, ChainedSequence, CyclicSequence
    >>> head = ArraySequence(np.array([0.1, 0.2]))
    >>> ChainedSequence(head, CyclicSequence(np.array([0.5]), 2))[:]
    array([0.1, 0.2, 0.5, 0.5])
    """

    def __init__(self, head: ExampleSequence, tail: ExampleSequence) -> None:
        self.head = head
        self.tail = tail
        self.length = head.length + tail.length

    def get_values(self, start: int, stop: int) -> Examples:
        split = self.head.length
        if stop <= split:
            return self.head.get_values(start, stop)
        if start >= split:
            return self.tail.get_values(start - split, stop - split)
        head = self.head.get_values(start, split)
        return np.concatenate((head, self.tail.get_values(0, stop - split)))

    def get_window(self, start: int, stop: int) -> ExampleSequence:
        split = self.head.length
        if stop <= split:
            return self.head.get_window(start, stop)
        if start >= split:
            return self.tail.get_window(start - split, stop - split)
        head = self.head.get_window(start, split)
        return ChainedSequence(head, self.tail.get_window(0, stop - split))

    def get_periodicity(self) -> tuple[int, int]:
        count, period = self.tail.get_periodicity()
        return self.head.length + count, period

    def count_below(self, examples: Examples) -> Integers:
        return self.head.count_below(examples) + self.tail.count_below(examples)


class LazySequence(ExampleSequence):
    """A sequence whose entries are computed each time they are read.

    Parameters
    ----------
    compute_values : callable
        A deterministic function of `(start, stop)` that returns those entries as an array.
    length : int
        The number of entries.
    offset : int
        The index that `compute_values` receives for the first entry.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import LazySequence
    >>> LazySequence(lambda start, stop: np.arange(start, stop) / 10, length=3, offset=4)[:]
    array([0.4, 0.5, 0.6])
    """

    def __init__(
        self, compute_values: Callable[[int, int], Examples], length: int, offset: int = 0
    ) -> None:
        self.compute_values = compute_values
        self.length = length
        self.offset = offset

    def get_values(self, start: int, stop: int) -> Examples:
        return self.compute_values(self.offset + start, self.offset + stop)

    def get_window(self, start: int, stop: int) -> ExampleSequence:
        return LazySequence(self.compute_values, stop - start, self.offset + start)
