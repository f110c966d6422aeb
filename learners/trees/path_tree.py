"""Exponential weights over all 0/1 paths along a row of m cells, in O(log m) per round."""

import math

import numpy as np

import simlab
from simlab.arrays import Floats, Integers
from simlab.toolkit import jit

from ..delays.backlog import compute_effective_horizon

# A node's row: the 2×2 matrix of its cells' weights, by the path's state on entering and leaving.
_LOW_LOW, _LOW_HIGH, _HIGH_LOW, _HIGH_HIGH = range(4)
_NO_CELL = -1


@jit
class PathTree:
    """A segment tree of 2×2 path weight matrices. `RankTree` documents the tuning."""

    def __init__(
        self, game: simlab.Game, variation: float | None, rate: float | None = None
    ) -> None:
        self.loss, self.max_slope = game.loss, float(game.loss.lipschitz())
        self.low, self.high = map(float, game.label_range)
        self.variation = _normalise_variation(game, None)
        """The class's variation V, in label ranges."""
        self._tuned_variation = _normalise_variation(game, variation)
        self._requested_rate = float(rate or 0)
        self.horizon, self._mean_delay = game.horizon, game.stated_delays.mean
        self.cell_count, self.switch_weight, self.rate = _tune_parameters(
            game.horizon, self._tuned_variation, self._requested_rate, self._mean_delay
        )
        self.log_odds = np.zeros(self.cell_count)
        self._leaf_count = self.cell_count
        self._tree, self._initial_nodes = np.empty((2 * self._leaf_count, 4)), np.empty((64, 4))
        _initialize_tree(self._tree, self._initial_nodes, self._leaf_count, self.switch_weight)
        self._cell, self._outside_odds = _NO_CELL, 1.0
        """The cached cell index, and the odds of state 1 in that cell given all other cells."""
        self._past_epoch_regret = 0.0

    def predict(self, cell: int) -> float:
        tree, leaf = self._tree, self._leaf_count + cell
        if cell != self._cell:
            self._cell = cell
            self._outside_odds = _compute_outside_odds(tree, leaf, self.switch_weight)
        high = self._outside_odds * tree[leaf, _HIGH_HIGH]
        fraction = high / (high + tree[leaf, _LOW_LOW])
        return float(min(self.low + (self.high - self.low) * fraction, self.high))

    def learn(self, cell: int, y: float) -> float:
        """Take a gradient step on the log odds of `cell`, and return the step.

        The step stops where the prediction reaches `y`. That is the implicit update on a lower
        bound of the loss, which preserves the regret bound.
        """
        slope = self.loss.slope(self.predict(cell), y)
        if slope == 0:
            return 0.0
        tree, node, old = self._tree, self._leaf_count + cell, self.log_odds[cell]
        proposal = old - self.rate / self.max_slope * slope
        if self.low < y < self.high:
            limit = math.log((y - self.low) / ((self.high - y) * self._outside_odds))
        else:
            limit = math.inf if y > self.low else -math.inf
        new = max(proposal, limit) if slope > 0 else min(proposal, limit)
        self.log_odds[cell] = new
        _set_leaf(tree, node, new, self.switch_weight)
        while node > 3:
            node //= 2
            _multiply_children(tree, node)
        return float(new - old)

    def reset(self, horizon: int, visited: Integers) -> None:
        """Reset the `visited` cells, for a `horizon` of at most the initial horizon."""
        self._past_epoch_regret += self._compute_regret((self.horizon - 1) // self.cell_count, 0.0)
        self.horizon, self._cell = horizon, _NO_CELL
        self.cell_count, self.switch_weight, self.rate = _tune_parameters(
            horizon, self._tuned_variation, self._requested_rate, self._mean_delay
        )
        tree, initial, log_odds = self._tree, self._initial_nodes, self.log_odds
        if self.cell_count != self._leaf_count or 4 * len(visited) > self._leaf_count:
            self._leaf_count = self.cell_count
            log_odds[: self._leaf_count] = 0.0
            _initialize_tree(tree, initial, self._leaf_count, self.switch_weight)
            return
        for cell in visited:
            log_odds[cell], node, height = 0.0, self._leaf_count + cell, 0
            while node:
                for entry in range(4):
                    tree[node, entry] = initial[height, entry]
                node, height = node // 2, height + 1

    @simlab.uncompiled
    def replace_cells(self, log_odds: Floats) -> None:
        """Replace the cells by new cells with the given `log_odds`, and keep the tuning."""
        # Empty cells beyond the last one change no prediction.
        leaves = 1 << (len(log_odds) - 1).bit_length()
        odds, tree = np.zeros(leaves), np.empty((2 * leaves, 4))
        odds[: len(log_odds)] = log_odds
        _rebuild_tree(tree, odds, self.switch_weight)
        self.log_odds, self._tree, self._leaf_count, self._cell = odds, tree, leaves, _NO_CELL

    @simlab.uncompiled
    def compute_bound(
        self,
        max_cell_size: int | None = None,
        extra_complexity: float = 0.0,
        delay_cost: float = 0.0,
    ) -> float:
        """Compute the regret bound, with `extra_complexity` added to C.

        `max_cell_size` is the maximum number of examples in a cell at which rounding changes a
        member. `delay_cost` is in units of G. The analysis in `backlog` applies, because a step is
        at most η.
        """
        # By default a member is rounded to its value at the last example of each cell.
        if max_cell_size is None:
            max_cell_size = (self.horizon - 1) // self.cell_count
        regret = self._past_epoch_regret + self._compute_regret(max_cell_size, extra_complexity)
        return self.max_slope * (self.high - self.low) * (regret + delay_cost)

    def _compute_regret(self, max_cell_size: int, extra_complexity: float) -> float:
        complexity = _compute_complexity(self.cell_count, self.switch_weight, self.variation)
        regret = (complexity + extra_complexity) / self.rate + self.rate * self.horizon / 8
        return regret + self.variation * max_cell_size


def validate_loss(loss: simlab.Loss) -> None:
    """Raise `InputError` unless `loss` suits the steps of `PathTree`, which stop at the label."""
    loss.require_slope()
    if loss.is_inner_product:
        raise simlab.InputError(
            "needs a loss that is minimal at the label, which `linear` is not. Use a learner for "
            "the linear loss, such as projected_descent."
        )


def get_no_bound_reason(game: simlab.Game) -> str | None:
    """Return the reason why `PathTree` has no bound in `game`, or None if a bound exists."""
    if not game.loss.convex:
        return "The loss is not declared convex."
    if game.function_class.greatest_variation() is None:
        return "The class states no greatest variation."
    return None


def _normalise_variation(game: simlab.Game, variation: float | None) -> float:
    """Return `variation` in label ranges. None defaults to the class's variation, or else 1."""
    if variation is None:
        variation = game.function_class.greatest_variation()
    return 1.0 if variation is None else float(variation / game.label_width)


def _compute_complexity(cell_count: int, switch: float, switches: float) -> float:
    """Compute C, the negative log prior weight of a path with `switches` switches."""
    edges = cell_count - 1
    return math.log(2) + min(switches, edges) * -math.log(switch) + edges * math.log1p(switch)


def _tune_parameters(
    horizon: int, switches: float, rate: float, mean_delay: float
) -> tuple[int, float, float]:
    """Return the cell count m, switch weight ρ and rate η. A non-zero `rate` is kept as η."""
    min_count = min(4 * math.sqrt(horizon * max(1.0, switches / 2)), horizon)
    # The tolerance prevents a rounding error in the units from doubling the cell count.
    cell_count = 1 << math.ceil(math.log2(min_count) - 1e-9)
    switch = min(max(switches, 1e-3) / cell_count, 1.0)
    rounds = compute_effective_horizon(horizon, mean_delay)
    rate = rate or math.sqrt(8 * _compute_complexity(cell_count, switch, switches) / rounds)
    return cell_count, switch, rate


@jit(forceinline=True)
def _multiply_children(tree: Floats, node: int) -> None:
    """Set the matrix of `node` to the product of its children's, normalised to sum to 1."""
    left, right, parent = np.uint64(2 * node), np.uint64(2 * node + 1), np.uint64(node)
    a, b, c, d = tree[left, 0], tree[left, 1], tree[left, 2], tree[left, 3]
    e, f, g, h = tree[right, 0], tree[right, 1], tree[right, 2], tree[right, 3]
    low_low, low_high = a * e + b * g, a * f + b * h
    high_low, high_high = c * e + d * g, c * f + d * h
    scale = 1 / ((low_low + low_high) + (high_low + high_high))
    tree[parent, _LOW_LOW], tree[parent, _LOW_HIGH] = low_low * scale, low_high * scale
    tree[parent, _HIGH_LOW], tree[parent, _HIGH_HIGH] = high_low * scale, high_high * scale


@jit(forceinline=True)
def _set_leaf(tree: Floats, leaf: int, log_odds: float, switch: float) -> None:
    """Set the matrix of `leaf` to the cell's state weights times the transition matrix."""
    ratio = math.exp(-abs(log_odds))
    low, high = (ratio, 1.0) if log_odds > 0 else (1.0, ratio)
    tree[leaf, _LOW_LOW], tree[leaf, _LOW_HIGH] = low, low * switch
    tree[leaf, _HIGH_LOW], tree[leaf, _HIGH_HIGH] = high * switch, high


@jit
def _initialize_tree(tree: Floats, initial: Floats, leaves: int, switch: float) -> None:
    """Fill `tree` with the prior. `initial` stores one shared matrix per node height."""
    first, height = leaves, 0
    _set_leaf(tree, first, 0.0, switch)
    while first:
        for entry in range(4):
            initial[height, entry] = tree[first, entry]
        for node in range(first + 1, 2 * first):
            for entry in range(4):
                tree[node, entry] = initial[height, entry]
        first, height = first // 2, height + 1
        if first:
            _multiply_children(tree, first)


@jit
def _rebuild_tree(tree: Floats, log_odds: Floats, switch: float) -> None:
    for cell in range(len(log_odds)):
        _set_leaf(tree, len(log_odds) + cell, log_odds[cell], switch)
    for node in range(len(log_odds) - 1, 0, -1):
        _multiply_children(tree, node)


@jit
def _compute_outside_odds(tree: Floats, leaf: int, switch: float) -> float:
    """Compute the odds that the path is high in the cell of `leaf`, given all other cells."""
    before_low = before_high = after_low = after_high = 1.0
    level = 0
    while leaf >> (level + 1):
        level += 1
    for shift in range(level - 1, -1, -1):
        node = leaf >> shift
        sibling = np.uint64(node ^ 1)
        a, b, c, d = tree[sibling, 0], tree[sibling, 1], tree[sibling, 2], tree[sibling, 3]
        if node & 1:
            before_low, before_high = (
                before_low * a + before_high * c,
                before_low * b + before_high * d,
            )
        else:
            after_low, after_high = a * after_low + b * after_high, c * after_low + d * after_high
    high = before_high * (switch * after_low + after_high)
    return float(high / (before_low * (after_low + switch * after_high)))
