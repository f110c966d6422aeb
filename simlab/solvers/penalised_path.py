"""The minimum of a pinball loss plus a penalty on each rise and fall, in one pass along a line.

The cost of the best path that ends at a value is convex and piecewise linear in that value. Each
label adds a breakpoint, and each step to the next example clips the slopes to the penalties, which
removes breakpoints from both ends (Kolmogorov, Pock and Rolínek, 2016). Breakpoints are labels, so
a three-level bit set over the label ranks is the double-ended queue.
"""

import numpy as np

from simlab.arrays import Booleans, Floats, Integers
from simlab.compiler import jit
from simlab.solvers.sorted_rounds import Indices, SortedRounds


class PenalisedPathSolver:
    """A solver for penalised paths on one line, under a loss of slopes `over` and `under`."""

    def __init__(self, line: SortedRounds, over: float, under: float) -> None:
        ranks, levels = line.label_ranking
        self._problem = (ranks, levels, line.is_group_end, over, under)
        self._buffers = (np.empty(len(levels)), np.empty((len(line), 2), np.int32))

    def solve(self, rise_penalty: float, fall_penalty: float) -> Floats:
        values = np.empty(len(self._problem[0]))
        _fill_best_path(*self._problem, rise_penalty, fall_penalty, *self._buffers, values)
        return values


@jit(forceinline=True)
def _get_bit_mask(index: int) -> int:
    return np.int64(1) << (index & 63)  # type: ignore[return-value]


@jit(forceinline=True)
def _scan_bits(word: int, step: int) -> int:
    """Return the index of the lowest (`step` 1) or highest (`step` −1) set bit of `word`."""
    if step < 0 and word < 0:
        return 63
    # The index is a float's exponent. Clearing the bit below the highest prevents rounding up.
    masked = word & np.negative(word) if step > 0 else word & ~(word >> 1)
    return int(np.float64(masked).view(np.int64) >> 52 & 2047) - 1023


@jit(forceinline=True)
def _pop_rank(fine: Integers, middle: Integers, coarse: Integers, rank: int, step: int) -> int:
    """Remove `rank`, the minimum (`step` 1) or maximum (`step` −1). Return the next rank."""
    word = rank >> 6
    fine[np.uint64(word)] ^= _get_bit_mask(rank)
    if not fine[np.uint64(word)]:
        group = word >> 6
        middle[np.uint64(group)] ^= _get_bit_mask(word)
        if not middle[np.uint64(group)]:
            top = group >> 6
            coarse[top] ^= _get_bit_mask(group)
            while not coarse[top]:
                top += step
            group = top << 6 | _scan_bits(coarse[top], step)
        word = group << 6 | _scan_bits(middle[np.uint64(group)], step)
    return word << 6 | _scan_bits(fine[np.uint64(word)], step)


@jit
def _fill_best_path(
    ranks: Indices,
    levels: Floats,
    ends: Booleans,
    over: float,
    under: float,
    rise_penalty: float,
    fall_penalty: float,
    weights: Floats,
    limits: Indices,
    values: Floats,
) -> None:
    fine = np.zeros((len(levels) >> 6) + 1, np.int64)
    middle = np.zeros((len(levels) >> 12) + 1, np.int64)
    coarse = np.zeros((len(levels) >> 18) + 1, np.int64)
    for rank in range(len(levels)):
        weights[rank] = 0.0
    min_rank, max_rank = len(levels), -1
    # The excess of the slopes at the two ends over the penalties.
    left, right = -fall_penalty, -rise_penalty
    for i in range(len(ranks)):
        rank = int(ranks[i])
        weights[np.uint64(rank)] += over + under
        fine[np.uint64(rank >> 6)] |= _get_bit_mask(rank)
        middle[np.uint64(rank >> 12)] |= _get_bit_mask(rank >> 6)
        coarse[np.uint64(rank >> 18)] |= _get_bit_mask(rank >> 12)
        min_rank, max_rank = min(min_rank, rank), max(max_rank, rank)
        left += under
        right += over
        if i == len(ranks) - 1:
            right += rise_penalty  # the path ends where the slope is 0
        floor, ceiling = 0, len(levels)
        if ends[i] and left > 0:
            while left >= weights[np.uint64(min_rank)] and min_rank < max_rank:
                left -= weights[np.uint64(min_rank)]
                weights[np.uint64(min_rank)] = 0.0
                min_rank = _pop_rank(fine, middle, coarse, min_rank, 1)
            weights[np.uint64(min_rank)] -= left
            left, floor = 0.0, min_rank
        if ends[i] and (right > 0 or i == len(ranks) - 1):
            while right >= weights[np.uint64(max_rank)] and min_rank < max_rank:
                right -= weights[np.uint64(max_rank)]
                weights[np.uint64(max_rank)] = 0.0
                max_rank = _pop_rank(fine, middle, coarse, max_rank, -1)
            weights[np.uint64(max_rank)] -= right
            right, ceiling = 0.0, max_rank
        limits[i, 0], limits[i, 1] = floor, ceiling
    rank = max_rank
    for i in range(len(ranks) - 1, -1, -1):
        index = np.uint64(i)
        rank = min(max(rank, limits[index, 0]), limits[index, 1])
        values[index] = levels[np.uint64(rank)]
