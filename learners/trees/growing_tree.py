"""An online learner with the weights of `rank_tree`, on intervals that split when overfull."""

from typing import ClassVar

import numpy as np

import simlab
from simlab.arrays import Example, Examples
from simlab.toolkit import jit

from .adaptive_partition import AdaptivePartition
from .dyadic_tree import compute_unit_scaling, find_leaf, find_leaves
from .path_tree import get_no_bound_reason, validate_loss

_CURVE_BITS = 52  # the mantissa bits of a float


@jit
class GrowingTree(simlab.Learner):
    """The online counterpart of `rank_tree`: `forecast_tree` without a forecast.

    The weights and tuning are those of `rank_tree`, so the difference in regret between the two
    measures the value of knowing the examples. The m intervals start evenly spaced within the
    bounds. An interval is split once it holds more than 2T/m past examples. Vectors are ordered
    along the Z-curve (Morton, 1966) of the bounds, and have no bound.

    Parameters
    ----------
    variation : float, optional
        The variation to tune for, in the labels' units. Default: the class's.

    Notes
    -----
    On a line the bound is G·((C + S)/η + ηT/8 + V·n), with C, η, G and V as for `rank_tree`. n is
    the maximum number of examples in a final interval, and S is the increase in the log of the
    total weight due to splits. S and n are measured during the game, and an adversary can make S
    linear in T. A total delay D adds G·(ηD/4 + W), where W counts the labels that were pending at a
    split or never arrived. A round costs O(log T), amortised, and memory is O(T).

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 500, "function_class": "thresholds", "learners": {"learner": "growing_tree"},
    ...     "adversary": {"type": "stochastic", "examples": "clustered"}})
    >>> game.regret < game.bound < 500 / 4
    True
    """

    bound_covers_delays: ClassVar[bool] = True
    takes_stand_ins: ClassVar[bool] = True

    variation: float | None = simlab.key(None, ge=0)

    def check_game(self) -> None:
        validate_loss(self.game.loss)

    def start(self) -> None:
        game, variation = self.game, self.variation
        if variation is None and game.dimension > 1:
            # A smooth function's variation along the curve grows as this power of the cell count.
            variation = game.label_width * game.horizon ** ((1 - 1 / game.dimension) / 2)
        self._cells = AdaptivePartition(game, variation)
        self._scaling = compute_unit_scaling(game)
        self._next_check_round = 0

    def predict(self, t: int, x: Example) -> float:
        point = self._project_example(x)
        if t == self._next_check_round:
            self._update_partition(t, point)
        return self._cells.predict(t, point)

    def update(self, t: int, x: Example, y: float) -> None:
        self._cells.learn(t, self._project_example(x), y)

    def bound(self) -> float | None:
        if self.game.dimension > 1:
            return self.no_bound("The bound needs examples on a line.")
        reason = get_no_bound_reason(self.game)
        return self.no_bound(reason) if reason else self._cells.compute_bound()

    def _update_partition(self, t: int, point: Example) -> None:
        """Create the initial cells in round 0. In later rounds, split the overfull cells."""
        if not t:
            self._initialize_cells(point)
        elif self._cells.is_overfull:
            self._split_cells(t)
        self._next_check_round = t + self._cells.capacity

    @simlab.uncompiled
    def _initialize_cells(self, first: Example) -> None:
        self._cells.initialize_cuts(self._get_initial_points(np.array([first])))

    @simlab.uncompiled
    def _split_cells(self, t: int) -> None:
        self._cells.split_overfull(np.empty(0))

    def _get_initial_points(self, first: Examples) -> Examples:
        """Return one evenly spaced point per round, from which the initial cuts are chosen."""
        game = self.game
        low, high = game.bounds if game.dimension == 1 else (0, 2**_CURVE_BITS)
        points = np.linspace(low, high, game.horizon + 1)[1:]
        return points.astype(object) if game.exact else points

    def _project_examples(self, examples: Examples) -> Examples:
        if examples.ndim == 1:
            return examples
        return find_leaves(examples.copy(), self._scaling, _CURVE_BITS).astype(np.float64)

    def _project_example(self, x: Example) -> Example:
        if isinstance(x, np.ndarray):
            return float(find_leaf(x, self._scaling, _CURVE_BITS))
        return x
