"""Lipschitz functionals of paths: a very large class, of type IV."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from simlab.arrays import Examples, Floats, Member
from simlab.core.cost import CHECKPOINTS_HINT, Cost
from simlab.losses import reject_log_loss
from simlab.plugins.function_class import FunctionClass
from simlab.plugins.loss import Loss
from simlab.plugins.parameters import key
from simlab.solvers.best import Best
from simlab.solvers.envelopes import HolderCondition
from simlab.solvers.grouped_examples import group_examples
from simlab.solvers.holder_fit import estimate_holder_cost, solve_holder
from simlab.spaces.labels import require_squared_loss, to_point_rows
from simlab.spaces.partitions import get_path_range

_SAMPLED_PATH_COUNT = 2


class Functionals(FunctionClass):
    """Functionals of a path that are Lipschitz in the sup metric.

    An example's coordinates are a path's values at evenly spaced times, as `examples: paths` draws
    them, and |F(x) − F(x′)| ≤ `constant`·max |xᵢ − x′ᵢ|. The learner for this class is
    `path_cells`.

    Parameters
    ----------
    constant : float
        The Lipschitz constant, in label units per example unit.

    Notes
    -----
    The best loss is a bracket, under squared loss only, between a member and a dual bound on the
    active pairs of examples. The target gap is Y²·T/(1000·log₂ T), with Y half the label range's
    width. A pass costs up to O(T²), so T should stay below 50,000.

    References
    ----------
    Vovk (2006), Corollary 9: a class of type IV.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 100, "loss": "squared",
    ...     "function_class": "functionals",
    ...     "adversary": {"type": "stochastic", "examples": "paths", "dimension": 8},
    ...     "learners": {"middle": "constant"},
    ... })
    >>> game.best_loss < 1e-9  # the default target is a member
    True
    """

    size_key: ClassVar[str] = "constant"

    constant: float = key(1, gt=0)

    def check_game(self) -> None:
        self.game.require_distances()
        reject_log_loss(self.game.loss)
        require_squared_loss(self.game)

    def best(self, examples: Examples, labels: Floats, loss: Loss) -> Best:
        game, count = self.game, len(labels)
        points = self.constant * (to_point_rows(examples) - get_path_range(game)[0])
        data = group_examples(points, labels - game.label_middle)
        gap = (game.label_width / 2) ** 2 * count / (1000 * math.log2(count + 1))
        return solve_holder(data, HolderCondition(uses_sup_metric=True), gap)

    def sample(self, rng: np.random.Generator) -> Member:
        """Sample half the difference of the distances to two groups of random walks."""
        game, (start, radius) = self.game, get_path_range(self.game)
        drifts = rng.random((2, _SAMPLED_PATH_COUNT, 1))
        is_up = rng.random((2, _SAMPLED_PATH_COUNT, game.dimension)) < drifts
        groups = start + np.where(is_up, radius, -radius).cumsum(axis=2) / game.dimension

        def evaluate_member(examples: Examples) -> Floats:
            points = to_point_rows(examples)
            first, second = (
                np.min([abs(points - walk).max(axis=1) for walk in walks], axis=0)
                for walks in groups
            )
            values: Floats = game.label_middle + self.constant * (first - second) / 2
            return values.clip(*game.label_range)

        return evaluate_member

    def greatest_change(self, distance: float) -> float:
        """Bound the change over `distance` in the sup metric, and so in the Euclidean metric."""
        return min(self.constant * distance, self.game.label_width)

    def rough_cost(self, rounds: Sequence[int]) -> Cost:
        # The sup metric prunes the search for violated pairs less than the Euclidean one.
        pairs = Cost(2e-8 * sum(count**2 for count in rounds), 0, CHECKPOINTS_HINT)
        return estimate_holder_cost(self.game.dimension, rounds) + pairs
