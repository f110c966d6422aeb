"""A transductive learner with regret √(VT) against bounded variation, in O(log T) per round."""

from typing import ClassVar

import numpy as np

import simlab
from simlab.arrays import Example
from simlab.toolkit import jit

from ..delays.backlog import create_backlog, get_sublearner_bound
from .box_tree import BoxTree
from .path_tree import PathTree, get_no_bound_reason, validate_loss

_BOX_TREE = simlab.Spec(BoxTree, "box_tree", {})


@jit
class RankTree(simlab.TransductiveLearner):
    """Exponential weights over 0/1 paths along the sorted examples, with regret of order √(VT).

    A function of variation V (in label ranges) is a mixture of its level sets, which switch V times
    on average. The sorted examples are split into m intervals. Each switch multiplies a path's
    prior weight by ρ = V/m, and the prediction is the weight of the paths that are high in the
    current interval. Vectors have no ranks, so for vectors this learner delegates to `box_tree` and
    reports its bound.

    Parameters
    ----------
    variation : float, optional
        The variation to tune for, in the labels' units. Default: the class's.
    rate : float, optional
        The learning rate η, per G of loss. Default: √(8C/(T + 2D)), for the configured delays.

    Notes
    -----
    With C = ln 2 + V·ln(1/ρ) + (m − 1)·ln(1 + ρ), regret is at most G·(√(CT/2) + V·(⌈T/m⌉ − 1)),
    where G is the label range times the loss's Lipschitz constant. The bound holds for a convex
    loss and any class of known variation, and attains the rate of Corollary 3.10.

    If `rate` is set, C/η + ηT/8 replaces √(CT/2). Under a total delay D, T + 2D replaces T in
    C/η + ηT/8, and also in √(CT/2) if η is tuned for D. A round costs O(log T), and memory is O(T).

    References
    ----------
    Herbster and Warmuth (1998), "Tracking the best expert".

    "Transductive and Learning-Augmented Online Regression", Corollary 3.10.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 500, "function_class": "thresholds", "learners": {"learner": "rank_tree"},
    ...     "adversary": "nested"})
    >>> game.regret < game.bound
    True
    """

    bound_covers_delays: ClassVar[bool] = True
    takes_stand_ins: ClassVar[bool] = True

    variation: float | None = simlab.key(None, ge=0)
    rate: float | None = simlab.key(None, ge=1e-9, le=1e3)

    _box_tree: BoxTree | None = None

    def check_game(self) -> None:
        validate_loss(self.game.loss)
        for name in ("variation", "rate"):
            if getattr(self, name) is not None and self.game.dimension > 1:
                raise simlab.InputError(
                    f"requires scalar examples, but the dimension is {self.game.dimension}. "
                    f"Remove `{name}`.",
                    (name,),
                )

    def start(self) -> None:
        # A subclass may supply a sequence of vectors that are already mapped to scalars.
        if self.game.dimension > 1 and np.ndim(self.sequence[0]):
            self._box_tree = self.sublearner(_BOX_TREE)
        else:
            self._paths = PathTree(self.game, self.variation, self.rate)
            self._backlog = create_backlog(self.game)
            self._cells, self._ranked_count = np.empty(self.game.horizon, np.int64), 0

    def predict(self, t: int, x: Example) -> float:
        if self._box_tree is not None:
            return self._box_tree.predict(t, x)
        if self._backlog is not None:
            self._backlog.record_prediction(t)
        while t >= self._ranked_count:
            count = self._paths.cell_count
            self._ranked_count = self.sequence.fill_cells(self._ranked_count, count, self._cells)
        return self._paths.predict(self._cells[t])

    def update(self, t: int, x: Example, y: float) -> None:
        if self._box_tree is not None:
            self._box_tree.update(t, x, y)
            return
        if self._backlog is not None:
            self._backlog.record_label(t)
        while t >= self._ranked_count:  # only if a subclass overrides `predict`
            count = self._paths.cell_count
            self._ranked_count = self.sequence.fill_cells(self._ranked_count, count, self._cells)
        self._paths.learn(self._cells[t], y)

    def start_epoch(self, first: int, horizon: int) -> bool:
        if self._box_tree is not None:
            return self._box_tree.start_epoch(first, horizon)
        if self._backlog is not None:
            self._backlog.reset(self._paths.rate)
        self._paths.reset(horizon, self._cells[: self._ranked_count])
        self._ranked_count = 0
        return True

    def bound(self) -> float | None:
        if box_tree := self._box_tree:
            return get_sublearner_bound(box_tree) or self.no_bound(box_tree.no_bound_reason or "")
        if reason := get_no_bound_reason(self.game):
            return self.no_bound(reason)
        delay_cost = self._backlog.compute_cost(self._paths.rate) if self._backlog else 0.0
        return self._paths.compute_bound(delay_cost=delay_cost)
