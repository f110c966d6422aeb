"""The playouts of `minimax` on a line, in O(log T) per round and playout.

A function of variation V, in units of the label range, is a mixture of its level sets, which are
0/1 paths s with V switches on average. So for any penalty λ,

    sup Σ σ(t)·f(x(t)) ≤ λ·V + max over paths of [Σ σ(t)·s(x(t)) − λ·switches].

That maximum is a product of 2×2 matrices in the (max, +) algebra, one for each cell of the sorted
examples. A segment tree maintains the product. A monotone function is a mixture of non-decreasing
paths, and needs no λ.
"""

import math

import numpy as np
from numpy.typing import NDArray

from simlab.arrays import Examples, Floats, Integers
from simlab.toolkit import compute_sort_keys, jit

type MaxPlusRows = NDArray[np.float32]
"""Row 4·node + 2i + j holds each playout's best score from state i to state j across the node."""

_CELL_FACTOR = 8  # minimum cells per unit of √(VT)
_PILOT_COUNT = 128


def choose_cell_count(horizon: int, variation: float) -> int:
    min_count = min(math.ceil(_CELL_FACTOR * math.sqrt(max(variation, 1) * horizon)), horizon)
    return 1 << (min_count - 1).bit_length()


@jit
class TreePlayouts:
    """Playouts in a segment tree. `variation` is in label ranges, or None for monotone paths."""

    gap = 0.0

    def __init__(
        self, examples: Examples, variation: float | None, playouts: int, rng: np.random.Generator
    ) -> None:
        horizon = len(examples)
        switches = 1.0 if variation is None else min(variation, horizon)
        cell_count = choose_cell_count(horizon, switches)
        self._cells, self._leaf_count, max_shift = _assign_cells(examples, cell_count)
        rise, fall = 0.0, horizon + 1.0
        if variation is not None:
            rise = fall = _choose_penalty(self._cells, self._leaf_count, switches, rng)
        self._sign_bits = rng.integers(256, size=(horizon, -(-playouts // 16)), dtype=np.uint8)
        self._rows = np.zeros((8 * self._leaf_count + 8, playouts), np.float32)
        _build_tree(self._rows, self._cells, self._sign_bits, rise, fall)
        mean_score = float(self._rows[4:8].max(axis=0).mean(dtype=float))
        # A switch within a cell moves to the nearer edge, across at most `max_shift` rounds.
        self.game_value = mean_score + switches * (rise + max_shift)

    def compute_offset(self, t: int) -> float:
        return _compute_offset(self._rows, self._leaf_count + self._cells[t], self._sign_bits[t])

    def learn(self, t: int, sign: float) -> None:
        _update_tree(self._rows, self._leaf_count + self._cells[t], self._sign_bits[t], sign)


def _assign_cells(examples: Examples, max_count: int) -> tuple[Integers, int, int]:
    """Group the sorted `examples` into at most `max_count` cells.

    Return each round's cell, a power of two above every cell index, and the maximum number of
    rounds between a switch within a cell and the cell's nearer edge.
    """
    keys = compute_sort_keys(examples)
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    ends, cells = counts.cumsum(), np.arange(len(counts))
    if len(counts) > max_count:
        cells = (2 * ends - counts) * max_count // (2 * len(examples))
    starts = (ends - counts)[cells.searchsorted(cells)]
    stops = ends[cells.searchsorted(cells, side="right") - 1]
    max_shift = int(np.minimum(ends - starts, stops - ends).max())
    return cells[groups], 1 << int(cells[-1]).bit_length(), max_shift


def _choose_penalty(
    cells: Integers, leaves: int, variation: float, rng: np.random.Generator
) -> float:
    """Return the integer λ, near ½·√(T/V), that minimises the bound on pilot playouts."""
    if not variation:
        return float(len(cells))
    counts = np.bincount(cells, minlength=leaves)[:, None]
    sums = 2.0 * rng.binomial(counts, 0.5, (leaves, _PILOT_COUNT)) - counts
    estimate = min(math.sqrt(len(cells) / variation) / 2, len(cells))
    penalties = np.unique(np.append(0, estimate * 2 ** (np.arange(-16, 5) / 4)).round())
    bounds = [_average_best_paths(sums, penalty) + penalty * variation for penalty in penalties]
    return float(penalties[np.argmin(bounds)])


@jit(fastmath={"nnan", "nsz"})
def _average_best_paths(sums: Floats, penalty: float) -> float:
    lows, highs = np.zeros(sums.shape[1]), np.zeros(sums.shape[1])
    for cell in range(len(sums)):
        for n in range(len(lows)):
            low, high = lows[n], highs[n]
            lows[n], highs[n] = max(low, high - penalty), max(high, low - penalty) + sums[cell, n]
    return float(np.maximum(lows, highs).mean())


@jit(inline="always")
def _get_sign(bits: NDArray[np.uint8], n: int) -> int:
    """Return the sign, ±1, of playout `n`. Playouts 2k and 2k + 1 have opposite signs."""
    return int(2 * ((np.int64(bits[n >> 4]) >> (n >> 1 & 7) ^ n) & 1) - 1)


@jit(fastmath={"nnan", "nsz"})
def _apply_max_plus(rows: MaxPlusRows, out: int, a: int, b: int, c: int, d: int) -> None:
    for n in range(rows.shape[1]):
        rows[out, n] = max(rows[a, n] + rows[b, n], rows[c, n] + rows[d, n])


@jit(inline="always")
def _multiply_children(rows: MaxPlusRows, node: int) -> None:
    for i in range(2):
        for j in range(2):
            left, right = 8 * node + 2 * i, 8 * node + 4 + j
            _apply_max_plus(rows, 4 * node + 2 * i + j, left, right, left + 1, right + 2)


@jit
def _build_tree(
    rows: MaxPlusRows, cells: Integers, sign_bits: NDArray[np.uint8], rise: float, fall: float
) -> None:
    leaves = len(rows) // 8 - 1
    for t in range(len(cells)):
        sums, bits = rows[4 * (leaves + cells[t]) + 3], sign_bits[t]
        for n in range(len(sums)):
            sums[n] += _get_sign(bits, n)
    for leaf in range(leaves, 2 * leaves):
        for n in range(rows.shape[1]):
            rows[4 * leaf + 1, n], rows[4 * leaf + 2, n] = rows[4 * leaf + 3, n] - rise, -fall
    for node in range(leaves - 1, 0, -1):
        _multiply_children(rows, node)


@jit(fastmath={"nnan", "nsz", "reassoc"})
def _compute_offset(rows: MaxPlusRows, leaf: int, bits: NDArray[np.uint8]) -> float:
    """Compute the mean over playouts of (best score with `leaf` high − with `leaf` low)."""
    # The last rows hold the best paths before and after the leaf, by their state at its edge.
    before, after = len(rows) - 8, len(rows) - 4
    rows[before:] = 0
    depth = 0
    while leaf >> depth > 1:
        depth += 1
    for level in range(depth - 1, -2, -1):
        node = leaf >> max(level, 0)
        first_row = 4 * (node ^ 1 if level >= 0 else node)  # Level −1 is the leaf itself.
        if level < 0 or node & 1:
            for j in range(2):
                row = first_row + j
                _apply_max_plus(rows, (before ^ 2) + j, before, row, before + 1, row + 2)
            before ^= 2
        else:
            for i in range(2):
                row = first_row + 2 * i
                _apply_max_plus(rows, (after ^ 2) + i, row, after, row + 1, after + 1)
            after ^= 2
    total = 0.0
    for n in range(rows.shape[1]):
        margin = rows[before + 1, n] + rows[after + 1, n] - rows[before, n] - rows[after, n]
        total += min(max(margin - _get_sign(bits, n), -1.0), 1.0)
    return float(total / rows.shape[1])


@jit
def _update_tree(rows: MaxPlusRows, leaf: int, bits: NDArray[np.uint8], sign: float) -> None:
    for n in range(rows.shape[1]):
        change = sign - _get_sign(bits, n)
        rows[4 * leaf + 1, n] += change
        rows[4 * leaf + 3, n] += change
    while leaf > 1:
        leaf >>= 1
        _multiply_children(rows, leaf)
