"""Regression on the cells of a partition of paths."""

import math

import numpy as np

import simlab
from simlab.arrays import Floats
from simlab.classes.functionals import Functionals
from simlab.spaces.labels import compute_excess_loss
from simlab.spaces.partitions import PathPartition, get_path_range
from simlab.toolkit import has_members_of, jit

from ..kernels.row_learner import Regressor, RowLearner

_MAX_TURNS = 24


class PathCells(RowLearner):
    """Regression that rounds each path to a zigzag and predicts the zigzag's shrunken mean label.

    Parameters
    ----------
    turns : int, optional
        The number of moves j in a zigzag. Default: the number that minimises the bound.

    Notes
    -----
    This is `aar` on the indicators of 2^j zigzags. With labels centred on the midpoint of their
    range, whose half-width is Y, the prediction is (sum of labels)/(count + 2). Under squared loss,
    regret against `functionals` is at most Y²·Σ (1 + ln(1 + count)) over the visited zigzags, plus
    T·e·(2Y + e). Here e is `constant` times the maximum distance of an example from its zigzag. For
    `examples: paths`, that distance is at most 1/j of the bounds' half-width, so regret is O(T/log
    T). There is no bound against other classes. A round costs O(coordinates).

    References
    ----------
    Vovk (2006). Metric entropy in competitive on-line prediction. Corollary 9.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 500,
    ...     "loss": "squared",
    ...     "label_range": [-1, 1],
    ...     "function_class": "functionals",
    ...     "adversary": {"type": "greedy", "examples": "paths", "dimension": 4, "bounds": [-1, 1]},
    ...     "learners": {"path_cells": "path_cells"},
    ... })
    >>> round(game.regret), round(game.bound)
    (48, 292)
    """

    turns: int | None = simlab.key(None, ge=1, le=_MAX_TURNS)

    _regressor: _CellMeanRegressor

    def _create_regressor(self) -> tuple[Regressor, float]:
        turns = self.turns or min(range(1, _MAX_TURNS + 1), key=self._compute_prior_bound)
        cells = PathPartition(self.game, turns, self._change)
        return _CellMeanRegressor(cells), self.game.label_middle

    def _compute_squared_bound(self) -> float | None:
        if not has_members_of(self.game.function_class, Functionals):
            return self.no_bound("The bound holds only against the class `functionals`.")
        counts, cells = self._regressor.counts, self._regressor.cells
        complexity = np.count_nonzero(counts) + np.log1p(counts).sum()
        return self._compute_regret(float(complexity), cells.get_max_change())

    def _compute_prior_bound(self, turns: int) -> float:
        cell_count = min(2**turns, self.game.horizon)
        complexity = cell_count * (1 + math.log1p(self.game.horizon / cell_count))
        return self._compute_regret(complexity, self._change(get_path_range(self.game)[1] / turns))

    def _compute_regret(self, complexity: float, error: float) -> float:
        excess_loss = compute_excess_loss(self.game, self.game.label_middle, error)
        return float((self.game.label_width / 2) ** 2 * complexity + excess_loss)

    # Saved learners refer to this method by name, so it cannot be renamed.
    def _change(self, distance: float) -> float:
        """Return the maximum change of a class member between two paths at `distance`.

        For a class other than `functionals`, assume the slope label width / bounds width.
        """
        if isinstance(self.game.function_class, Functionals):
            return self.game.function_class.greatest_change(distance)
        return self.game.label_width / 2 * distance / (get_path_range(self.game)[1] or 1)


@jit
class _CellMeanRegressor(Regressor):
    def __init__(self, cells: PathPartition) -> None:
        self.cells, self._cell = cells, 0
        self.counts, self.sums = np.zeros(cells.cell_count), np.zeros(cells.cell_count)

    def predict(self, t: int, point: Floats, out: Floats) -> None:
        self._cell = self.cells.find_cell(point)
        out[0] = self.sums[self._cell] / (self.counts[self._cell] + 2)

    def update(self, label: Floats) -> None:
        self.counts[self._cell] += 1
        self.sums[self._cell] += label[0]
