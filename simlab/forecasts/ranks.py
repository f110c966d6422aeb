"""Rank queries: the number of entries below a value, within any window of one array."""

import numpy as np

from simlab.arrays import Examples, Floats, Integers
from simlab.compiler import jit
from simlab.core.exact import compute_sort_keys, count_below

_MIN_JIT_QUERIES = 2048  # The query count at which a compiled call is worth its overhead.


class WaveletMatrix:
    """A wavelet matrix (Claude, Navarro and Ordóñez, 2015): O(log T) per query, O(T) words."""

    def __init__(self, array: Examples) -> None:
        keys = compute_sort_keys(array)
        _, first_indices, ranks = np.unique(keys, return_index=True, return_inverse=True)
        self.unique_values = array[first_indices]
        self.levels = _build_bit_levels(ranks, len(first_indices).bit_length())
        self._length = len(array)

    def count_below(self, examples: Examples, start: int, stop: int) -> Integers:
        ranks = find_insertion_indices(self.unique_values, examples)
        return _count_each_below(self.levels, self._length, ranks, start, stop)


@jit
def _build_bit_levels(ranks: Integers, depth: int) -> Integers:
    """Return one bit vector for each of the `depth` bits of `ranks`, which is permuted in place.

    The low half of a word holds 32 bits, and the high half holds the count of earlier 1 bits.
    """
    levels = np.zeros((depth, len(ranks) // 32 + 1), np.int64)
    one_ranks = np.empty_like(ranks)
    for level in range(depth):
        one_count = 0
        for index in range(len(ranks)):
            if ranks[index] >> (depth - 1 - level) & 1:
                levels[level, index >> 5] |= 1 << (index & 31)
                one_ranks[one_count] = ranks[index]
                one_count += 1
            else:
                ranks[index - one_count] = ranks[index]
            if index & 31 == 31:
                levels[level, (index >> 5) + 1] = one_count << 32
        for index in range(one_count):
            ranks[len(ranks) - one_count + index] = one_ranks[index]
    return levels


@jit(inline="always")
def _count_ones_before(levels: Integers, level: int, index: int) -> int:
    word = int(levels[level, index >> 5])
    bits = word & ((1 << (index & 31)) - 1)
    bits -= (bits >> 1) & 0x55555555
    bits = (bits & 0x33333333) + ((bits >> 2) & 0x33333333)
    bits = (bits + (bits >> 4)) & 0x0F0F0F0F
    return (word >> 32) + ((bits * 0x01010101 >> 24) & 0xFF)


@jit(inline="always")
def count_rank_below(levels: Integers, length: int, rank: int, low: int, high: int) -> int:
    """Count the entries at indices `low` to `high` - 1 whose dense rank is less than `rank`."""
    count = 0
    for level in range(len(levels)):
        if low == high:
            break
        low_ones = _count_ones_before(levels, level, low)
        high_ones = _count_ones_before(levels, level, high)
        zeros = length - _count_ones_before(levels, level, length)
        is_one = rank >> (len(levels) - 1 - level) & 1
        count += is_one * ((high - high_ones) - (low - low_ones))
        low = zeros + low_ones if is_one else low - low_ones
        high = zeros + high_ones if is_one else high - high_ones
    return count


@jit
def _count_each_below(
    levels: Integers, length: int, ranks: Integers, start: int, stop: int
) -> Integers:
    counts = np.empty(len(ranks), np.int64)
    for query in range(len(ranks)):
        counts[query] = count_rank_below(levels, length, ranks[query], start, stop)
    return counts


@jit(inline="always")
def find_insertion_index(sorted_values: Floats, value: float) -> int:
    """Find the left insertion index of `value` by branch-free binary search.

    Parameters
    ----------
    sorted_values : numpy.ndarray
        Floats in ascending order.
    value : float
        The value to search for.

    Returns
    -------
    int
        The number of entries that are less than `value`, as in `numpy.searchsorted`.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import find_insertion_index
    >>> int(find_insertion_index(np.array([0.1, 0.5, 0.9]), 0.5))
    1
    """
    index, remaining = 0, len(sorted_values) + 1
    while remaining > 1:
        half = remaining >> 1
        index += half * (sorted_values[np.uint64(index + half - 1)] < value)
        remaining -= half
    return index


@jit
def count_below_linear(entries: Floats, value: float) -> int:
    """Count the entries that are less than `value`, by a linear scan.

    Parameters
    ----------
    entries : numpy.ndarray
        Floats in any order.
    value : float
        The exclusive upper bound.

    Returns
    -------
    int
        The number of smaller entries.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import count_below_linear
    >>> int(count_below_linear(np.array([0.9, 0.1, 0.5]), 0.6))
    2
    """
    count = 0
    for index in range(len(entries)):
        count += entries[index] < value
    return count


def find_insertion_indices(sorted_values: Examples, examples: Examples) -> Integers:
    """Return `count_below(sorted_values, examples)`, with a faster path for many floats."""
    if len(examples) >= _MIN_JIT_QUERIES and sorted_values.dtype == examples.dtype == np.float64:
        return count_cuts_below(sorted_values, examples)
    return count_below(sorted_values, examples)


@jit
def count_cuts_below(cuts: Floats, values: Floats) -> Integers:
    """Count the cuts below each value, by branch-free binary search.

    The values are searched in blocks of 256, so that their memory loads overlap.

    Parameters
    ----------
    cuts : numpy.ndarray
        Floats in ascending order.
    values : numpy.ndarray
        The floats to search for.

    Returns
    -------
    numpy.ndarray
        For each value, the number of smaller cuts, as in `numpy.searchsorted`.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import count_cuts_below
    >>> count_cuts_below(np.array([0.25, 0.75]), np.array([0.9, 0.1, 0.5]))
    array([2, 0, 1])
    """
    counts = np.zeros(len(values), np.int64)
    for start in range(0, len(values), 256):
        block, results = values[start : start + 256], counts[start : start + 256]
        remaining = len(cuts) + 1
        while remaining > 1:
            half = remaining >> 1
            for i in range(len(block)):
                results[i] += half * (cuts[np.uint64(results[i] + half - 1)] < block[i])
            remaining -= half
    return counts
