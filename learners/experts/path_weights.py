"""Exponential weights over all grid-valued paths along a row of cells, by message passing.

A path takes one of n levels in each of m cells, and its prior weight is ρ^(number of grid steps).
Cells are grouped in blocks. Each node of a segment tree covers a range of blocks, and holds the n×n
matrix of path weights, indexed by the exit level and the entry level. A round costs O(n³·log(m/n)),
or O(m·n) if a single block is cheaper.
"""

import math

import numpy as np

import simlab
from simlab.arrays import Example, Floats, Integers
from simlab.toolkit import ExampleSequence, jit

from .exponential_weights import ExpertWeights, find_quantile_index
from .path_grid import PathGrid, find_uniform_cell

_FASTMATH_FLAGS = {"reassoc", "contract", "nsz", "nnan"}
# Messages are normalised to this sum. Every transition weight exceeds 1e-140, so any term that
# underflows in a product of two messages is negligible.
_MESSAGE_SUM = 1e100


@jit(entries=("_predict_cell", "_update_cell"))
class PathWeights(ExpertWeights):
    """Weights over the paths of `grid`. `cells` has each round's cell, or None for equal bins."""

    def __init__(self, game: simlab.Game, grid: PathGrid, cells: Integers | None = None) -> None:
        super().__init__(game, grid.complexity, grid.excess_loss)
        self.grid, self._cells = grid, cells

    def start(self, rate: float, sequence: ExampleSequence | None) -> None:
        super().start(rate, sequence)
        levels, cells = self.grid.level_count, self.grid.cell_count
        self._step_weight = self.grid.step_weight
        self._left, self._right = map(float, self.game.bounds)
        self._levels, self._losses = np.linspace(*self.game.label_range, levels), np.empty(levels)
        # For each cell and level: the total loss minus the cell's minimum, and the weight.
        self._totals, self._likelihoods = np.zeros((cells, levels)), np.ones((cells, levels))
        self._tree = np.empty((2 * _count_blocks(self.grid), levels, levels))
        self._messages = np.ones((4, levels))
        _initialize_tree(self._tree, self._likelihoods, self._step_weight)

    def predict(self, t: int, x: Example, quantile: float) -> tuple[float, float]:
        return self._predict_cell(self._find_cell(t, x), quantile)

    def learn(self, t: int, x: Example, y: float) -> None:
        self._update_cell(self._find_cell(t, x), y)

    def _find_cell(self, t: int, x: Example) -> int:
        """Return the cell of `x`. With exact examples, only this method runs in Python."""
        if self._cells is None:
            return find_uniform_cell(float(x), self._left, self._right, len(self._likelihoods))
        if not 0 <= t < len(self._cells):
            raise IndexError("the round index `t` exceeds the committed examples")
        return int(self._cells[t])

    def _predict_cell(self, cell: int, quantile: float) -> tuple[float, float]:
        _compute_marginal(self._tree, self._likelihoods, cell, self._step_weight, self._messages)
        weights, levels, moment = self._messages[0], self._levels, 0.0
        for level in range(len(levels)):
            moment += weights[level] / _MESSAGE_SUM * (levels[level] - levels[0])
        sample = levels[find_quantile_index(weights, quantile * _MESSAGE_SUM)]
        return min(levels[0] + moment, levels[-1]), sample

    def _update_cell(self, cell: int, y: float) -> None:
        totals, likelihoods = self._totals[cell], self._likelihoods[cell]
        losses, min_total = self._losses, math.inf
        min_loss, max_loss = self._fill_losses(self._levels, y, losses)
        self.has_exceeded_range |= max_loss - min_loss > self._max_spread
        for level in range(len(totals)):
            totals[level] += losses[level] - min_loss
            min_total = min(min_total, totals[level])
        for level in range(len(totals)):
            totals[level] -= min_total
            likelihoods[level] = math.exp(-self._rate * totals[level])
        _update_ancestors(self._tree, self._likelihoods, cell, self._step_weight)


def estimate_path_cost(game: simlab.Game, grid: PathGrid) -> simlab.Cost:
    levels, blocks = grid.level_count, _count_blocks(grid)
    values = grid.cell_count * levels
    seconds = 6e-9 * values if blocks == 1 else 5e-10 * levels**3 * (4 + math.log2(blocks))
    hint = f"The path grid has {levels} levels: set a coarser `scale`, or use `rank_tree`."
    memory = 16 * (values + blocks * levels**2) + 48 * game.horizon
    return simlab.Cost((seconds + 1e-6) * game.horizon, memory, hint)


def _count_blocks(grid: PathGrid) -> int:
    levels, cells = grid.level_count, grid.cell_count
    return 1 if cells <= 2 * levels**2 else 1 << (cells // levels).bit_length() - 1


@jit(fastmath=_FASTMATH_FLAGS)
def _multiply_children(tree: Floats, node: int) -> None:
    product, left, right = tree[node], tree[2 * node], tree[2 * node + 1]
    size, mass = len(product), 0.0
    for after in range(size):
        for before in range(size):
            product[after, before] = 0.0
        for between in range(size):
            weight = right[after, between]
            for before in range(size):
                product[after, before] += weight * left[between, before]
    for after in range(size):
        for before in range(size):
            mass += product[after, before]
    scale = _MESSAGE_SUM / mass
    for after in range(size):
        for before in range(size):
            product[after, before] *= scale


@jit(fastmath=_FASTMATH_FLAGS)
def _set_leaf(tree: Floats, block: int, likelihoods: Floats, step: float) -> None:
    """Compute the matrix of `block` in `tree` by propagating each entry level through its cells."""
    blocks, size = len(tree) // 2, likelihoods.shape[1]
    leaf, mass = tree[blocks + block], _MESSAGE_SUM
    for after in range(size):
        for before in range(size):
            leaf[after, before] = _MESSAGE_SUM * (after == before)
    for cell in range(block * len(likelihoods) // blocks, (block + 1) * len(likelihoods) // blocks):
        if cell:
            for after in range(1, size):
                row, below = leaf[after], leaf[after - 1]
                for before in range(size):
                    row[before] += step * below[before]
            for after in range(size - 2, -1, -1):
                row, above = leaf[after], leaf[after + 1]
                for before in range(size):
                    row[before] = (1 - step * step) * row[before] + step * above[before]
        mass = 0.0
        for after in range(size):
            for before in range(size):
                mass += leaf[after, before] * likelihoods[cell, after]
        for after in range(size):
            scale = likelihoods[cell, after] * (_MESSAGE_SUM / mass)
            for before in range(size):
                leaf[after, before] *= scale


@jit
def _initialize_tree(tree: Floats, likelihoods: Floats, step: float) -> None:
    blocks = len(tree) // 2
    for block in range(blocks if blocks > 1 else 0):
        _set_leaf(tree, block, likelihoods, step)
    for node in range(blocks - 1, 1, -1):
        _multiply_children(tree, node)


@jit
def _update_ancestors(tree: Floats, likelihoods: Floats, cell: int, step: float) -> None:
    """Recompute the leaf that contains `cell`, and that leaf's ancestors."""
    blocks = len(tree) // 2
    if blocks > 1:
        block = ((cell + 1) * blocks - 1) // len(likelihoods)
        _set_leaf(tree, block, likelihoods, step)
        node = (blocks + block) >> 1
        while node > 1:
            _multiply_children(tree, node)
            node >>= 1


@jit
def _apply_transition(message: Floats, step: float) -> None:
    """Multiply `message` in place by the matrix `step`^|i − j|, in two linear passes."""
    carry = 0.0
    for level in range(len(message)):
        carry = message[level] = message[level] + step * carry
    for level in range(len(message) - 2, -1, -1):
        carry = message[level] = (1 - step * step) * message[level] + step * carry


@jit
def _multiply_message(message: Floats, weights: Floats, factors: Floats) -> None:
    """Set `message` to the normalised elementwise product of `weights` and `factors`."""
    mass = 0.0
    for level in range(len(message)):
        message[level] = weights[level] * factors[level]
        mass += message[level]
    scale = _MESSAGE_SUM / mass
    for level in range(len(message)):
        message[level] *= scale


@jit(fastmath=_FASTMATH_FLAGS)
def _compute_marginal(
    tree: Floats, likelihoods: Floats, cell: int, step: float, scratch: Floats
) -> None:
    """Write the total weight of the paths at each level of `cell` to `scratch[0]`."""
    forward, backward, product, ones = scratch[0], scratch[1], scratch[2], scratch[3]
    blocks, size = len(tree) // 2, likelihoods.shape[1]
    block = ((cell + 1) * blocks - 1) // len(likelihoods)
    for level in range(size):
        forward[level] = backward[level] = _MESSAGE_SUM
    span = blocks >> 1
    while span:
        node = (blocks + block) // span
        sibling = tree[node ^ 1]
        if node & 1:
            for after in range(size):
                total = 0.0
                for before in range(size):
                    total += sibling[after, before] * forward[before]
                product[after] = total
        else:
            for before in range(size):
                product[before] = 0.0
            for after in range(size):
                for before in range(size):
                    product[before] += sibling[after, before] * backward[after]
        _multiply_message(forward if node & 1 else backward, product, ones)
        span >>= 1
    for index in range(block * len(likelihoods) // blocks, cell + 1):
        if index:
            _apply_transition(forward, step)
        _multiply_message(forward, forward, likelihoods[index])
    for index in range((block + 1) * len(likelihoods) // blocks - 1, cell, -1):
        _multiply_message(backward, backward, likelihoods[index])
        _apply_transition(backward, step)
    _multiply_message(forward, forward, backward)
