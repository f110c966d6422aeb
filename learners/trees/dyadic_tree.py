"""The online baseline: a chaining tree of coin bettors on a fixed dyadic partition."""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np

import simlab
from simlab.arrays import Example, Floats, Integers
from simlab.spaces.labels import get_corners
from simlab.toolkit import ExecutionProfile, get_coordinate, jit

from .coin_betting import (
    COLUMN_COUNT,
    ERROR_TOLERANCE,
    compute_betting_regret,
    get_initial_wealth,
    get_no_bound_reason,
)
from .forest import CompleteForest

_MAX_DEPTH = 22
# In leaf widths. An example on an edge falls in the same leaf whatever the units.
EDGE_TOLERANCE = 1e-6


@jit
class DyadicTree(simlab.Learner):
    """An online learner that sums one weight for each dyadic box that contains the example.

    This is a chaining tree that bisects the coordinates in turn. Each node bets on the loss's slope
    with a Krichevsky–Trofimov bettor, so there is no learning rate to tune.

    Parameters
    ----------
    depth : int, optional
        The number of bisections. Default: ⌈log2 T⌉, at most 22.

    Notes
    -----
    There is a bound for classes of continuous functions, such as `lipschitz`. No online learner has
    a bound for `bounded_variation`. A round costs O(log T), and memory is O(T), up to 2²³ nodes by
    default.

    References
    ----------
    Liautaud, Gaillard and Wintenberger (2025), "Minimax-optimal and locally-adaptive online
    nonparametric regression".

    Orabona and Pál (2016), "Coin betting and parameter-free online learning".

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 500, "function_class": {"type": "lipschitz", "constant": 1},
    ...     "learners": {"learner": "dyadic_tree"}, "adversary": "stochastic"})
    >>> game.regret < game.bound
    True
    """

    takes_stand_ins: ClassVar[bool] = True

    depth: int | None = simlab.key(None, ge=0, le=26)

    def check_game(self) -> None:
        self.game.loss.require_slope()

    def start(self) -> None:
        self._depth, self._scaling = self._get_depth(), compute_unit_scaling(self.game)
        self._tree = CompleteForest(self.game, 1, self._depth)

    def predict(self, t: int, x: Example) -> float:
        self._select_leaf(x)
        return self._tree.predict()

    def update(self, t: int, x: Example, y: float) -> None:
        self._select_leaf(x)
        self._tree.learn(y)

    def _select_leaf(self, x: Example) -> None:
        point = x if isinstance(x, np.ndarray) else float(x)
        self._tree.select_leaf(0, find_leaf(point, self._scaling, self._depth))

    def bound(self) -> float | None:
        game, (low, high) = self.game, get_corners(self.game)
        if reason := get_no_bound_reason(game):
            return self.no_bound(reason)
        max_change = game.function_class.greatest_change
        return compute_chaining_bound(game, high - low, self._depth, max_change)

    def rough_cost(self, pace: ExecutionProfile) -> simlab.Cost:
        memory = 16 * COLUMN_COUNT << self._get_depth()
        return super().rough_cost(pace) + simlab.Cost(0, memory, "Lower `depth`.")

    def _get_depth(self) -> int:
        default = min((self.game.horizon - 1).bit_length(), _MAX_DEPTH)
        return default if self.depth is None else self.depth


def compute_unit_scaling(game: simlab.Game) -> Floats:
    """Compute two rows: the lower corner of `game.bounds`, and each side's reciprocal length."""
    low, high = get_corners(game)
    return np.array([low, 1 / np.where(high > low, high - low, np.inf)])


def compute_chaining_bound(
    game: simlab.Game, sides: Floats, depth: int, max_change: Callable[[float], float | None]
) -> float:
    """Compute the regret bound against a member's box-centre values, minimised over levels."""

    def compute_change(distance: float) -> float:
        return min((max_change(distance) or 0.0) / game.label_width, 1.0)

    horizon = game.horizon
    node_counts = [min(1 << level, horizon) for level in range(depth + 1)]
    total = sum(count * get_initial_wealth(level) for level, count in enumerate(node_counts))
    sides, weight, best = sides.copy(), 0.5, math.inf
    for level, count in enumerate(node_counts):
        # By Cauchy–Schwarz, a level's regret is largest if its nodes have equally many rounds.
        regret = compute_betting_regret(get_initial_wealth(level), weight, float(horizon))
        total += math.sqrt(count) * regret
        radius = math.hypot(*sides) * (0.5 + EDGE_TOLERANCE)
        best = min(best, total + horizon * (compute_change(radius) + ERROR_TOLERANCE))
        sides[level % len(sides)] /= 2
        weight = compute_change(sides[level % len(sides)] / 2)
    return float(game.loss.lipschitz() * game.label_width * best)


@jit(inline="always")
def find_interval(x: Example, axis: int, scaling: Floats, halvings: int) -> int:
    """Return the index of the interval that contains `x`, of 2^`halvings` along `axis`."""
    position = (get_coordinate(x, axis) - scaling[0, axis]) * scaling[1, axis] * (1 << halvings)
    return int(min(max(position + EDGE_TOLERANCE, 0.0), (1 << halvings) - 1))


@jit
def find_leaf(x: Example, scaling: Floats, depth: int) -> int:
    """Return the index of the leaf that contains `x`. The index's bits encode the root path."""
    dimension, leaf = scaling.shape[1], 0
    if dimension == 1:
        return find_interval(x, 0, scaling, depth)
    cycles, remainder = divmod(depth, dimension)
    for axis in range(min(dimension, depth)):
        halvings = cycles + (axis < remainder)
        interval = find_interval(x, axis, scaling, halvings)
        for step in range(halvings):
            leaf |= (interval >> (halvings - 1 - step) & 1) << (depth - 1 - axis - step * dimension)
    return leaf


@jit
def find_leaves(points: Floats, scaling: Floats, depth: int) -> Integers:
    leaves = np.empty(len(points), np.int64)
    for t in range(len(points)):
        leaves[t] = find_leaf(points[t], scaling, depth)
    return leaves
