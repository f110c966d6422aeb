"""An online learner for sums of functions of single coordinates."""

from functools import partial
from operator import mul
from typing import ClassVar

import numpy as np

import simlab
from simlab.arrays import Example
from simlab.classes.aggregation import Aggregation
from simlab.spaces.labels import get_corners
from simlab.toolkit import has_members_of, jit

from .coin_betting import get_no_bound_reason
from .dyadic_tree import compute_chaining_bound, compute_unit_scaling, find_interval
from .forest import CompleteForest

_MAX_LEAVES = 2**21  # total over all trees


@jit
class AdditiveTree(simlab.Learner):
    """Averages one `dyadic_tree` per coordinate, all trained on the same slope of the loss.

    Notes
    -----
    Against the mean of k Lipschitz functions (`aggregation`), regret is of order √T up to
    logarithms, for any k. That is within the rate √(kT) of Corollary 3.7, and needs no examples in
    advance. A single tree on all coordinates has regret T^((k−1)/k). There is no bound for other
    classes. A round costs O(k·log T), and memory is O(k·T), up to 2²² nodes.

    References
    ----------
    "Transductive and Learning-Augmented Online Regression", Corollary 3.7.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 500, "function_class": {"type": "aggregation", "constant": 1},
    ...     "learners": {"learner": "additive_tree"},
    ...     "adversary": {"type": "stochastic", "dimension": 3}})
    >>> game.regret < game.bound
    True
    """

    takes_stand_ins: ClassVar[bool] = True

    def check_game(self) -> None:
        self.game.loss.require_slope()

    def start(self) -> None:
        game = self.game
        self._depth, self._scaling = choose_tree_depth(game), compute_unit_scaling(game)
        self._trees = CompleteForest(game, game.dimension, self._depth)

    def predict(self, t: int, x: Example) -> float:
        self._select_leaves(x)
        return self._trees.predict()

    def update(self, t: int, x: Example, y: float) -> None:
        self._select_leaves(x)
        self._trees.learn(y)

    def _select_leaves(self, x: Example) -> None:
        point, scaling = x if isinstance(x, np.ndarray) else float(x), self._scaling
        for axis in range(scaling.shape[1]):
            self._trees.select_leaf(axis, find_interval(point, axis, scaling, self._depth))

    def bound(self) -> float | None:
        """Return the mean of the k per-coordinate bounds. Each tree has 1/k of the wealth."""
        game, function_class = self.game, self.game.function_class
        if not (has_members_of(function_class, Aggregation) and function_class.is_additive):
            return self.no_bound("The bound needs the class `aggregation`, with a mean.")
        if reason := get_no_bound_reason(game):
            return self.no_bound(reason)
        low, high = get_corners(game)
        changes, counts = np.unique(function_class.slopes * (high - low), return_counts=True)
        bounds = [
            compute_chaining_bound(game, np.ones(1), self._depth, partial(mul, change))
            for change in changes
        ]
        return float(np.average(bounds, weights=counts))


def choose_tree_depth(game: simlab.Game) -> int:
    """Return the depth of a per-coordinate tree: ⌈log2 T⌉, limited by `_MAX_LEAVES`."""
    max_depth = (_MAX_LEAVES // game.dimension).bit_length() - 1
    return min((game.horizon - 1).bit_length(), max_depth)
