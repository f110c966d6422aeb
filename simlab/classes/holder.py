"""Hölder classes, of type III."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from simlab.arrays import Examples, Floats, Member
from simlab.classes.lipschitz import Lipschitz
from simlab.classes.smooth_class import SmoothClass
from simlab.core.cost import Cost
from simlab.plugins.loss import Loss
from simlab.plugins.parameters import key
from simlab.solvers.best import Best
from simlab.solvers.envelopes import HolderCondition
from simlab.solvers.grouped_examples import GroupedExamples
from simlab.solvers.holder_fit import estimate_holder_cost, solve_holder
from simlab.spaces.labels import get_corners, to_point_rows
from simlab.spaces.levels import MultilevelSpace, build_continuous_space

_SAMPLED_CONE_COUNT = 64


class Holder(SmoothClass):
    """Hölder functions of any order, in any dimension.

    For an order s ≤ 1 the members are the functions with |F(x) − F(x′)| ≤ `constant`·‖x − x′‖ˢ, in
    Euclidean distance. For s > 1 the class is `besov` with p = inf: each coefficient of the
    B-splines with knots h apart is at most `constant`·hˢ. That norm is equivalent to the Hölder
    norm if s is not an integer, and to Zygmund's if it is. The class requires the squared loss.

    Parameters
    ----------
    order : float
        The smoothness s.
    constant : float, optional
        The coefficient c. Default: half the label range's width over side^s, for the bounds'
        longest side.

    Notes
    -----
    With order 1 on a line the class is `lipschitz`, and the best loss is exact. Otherwise it is a
    bracket with the target gap of `besov`. For s ≤ 1 the bracket lies between a member and a dual
    bound on the active pairs of examples. Its cost grows faster than T, and is limited to a fixed
    amount of work per checkpoint.

    References
    ----------
    Vovk (2006), section 6: classes of type III.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 100, "loss": "squared",
    ...     "function_class": {"type": "holder", "order": 0.5},
    ...     "adversary": {"type": "stochastic", "target": "random"},
    ...     "learners": {"middle": "constant"},
    ... })
    >>> game.best_loss < 1e-9
    True
    """

    size_key: ClassVar[str] = "constant"

    order: float = key(1, gt=0, le=8)
    constant: float | None = key(None, gt=0)

    @property
    def norm_exponent(self) -> float:
        return math.inf

    @property
    def uses_splines(self) -> bool:
        return self.order > 1

    def space(self) -> MultilevelSpace:
        if self.uses_splines:
            return super().space()
        return build_continuous_space(self.game, self.greatest_change)

    def fit(self, data: GroupedExamples, gap: float) -> Best:
        if self.uses_splines:
            return super().fit(data, gap)
        return solve_holder(data, HolderCondition(float(self.order), float(self.size)), gap)

    def best_at(
        self, examples: Examples, labels: Floats, loss: Loss, rounds: Sequence[int]
    ) -> Sequence[Best]:
        if (self.order, self.game.dimension) != (1, 1):
            return super().best_at(examples, labels, loss, rounds)
        lipschitz = Lipschitz(constant=self.size)
        lipschitz.game = self.game
        return lipschitz.best_at(examples, labels, loss, rounds)

    def sample(self, rng: np.random.Generator) -> Member:
        """Sample a member. For `order` ≤ 1, average the two envelopes of random cones."""
        if self.uses_splines:
            return super().sample(rng)
        game = self.game
        apexes = rng.uniform(*get_corners(game), (_SAMPLED_CONE_COUNT, game.dimension))
        spacing = np.linalg.norm(np.ptp(apexes, axis=0)) / 2
        offsets = rng.uniform(-0.5, 0.5, len(apexes)) * self.greatest_change(spacing)
        heights = game.label_middle + offsets

        def evaluate_member(examples: Examples) -> Floats:
            points = to_point_rows(examples)
            upper, lower = np.full(len(points), np.inf), np.full(len(points), -np.inf)
            for apex, height in zip(apexes, heights, strict=True):
                change = self.size * np.linalg.norm(points - apex, axis=1) ** self.order
                upper = np.minimum(upper, height + change)
                lower = np.maximum(lower, height - change)
            return np.asarray((upper + lower) / 2).clip(*game.label_range)

        return evaluate_member

    def greatest_change(self, distance: float) -> float:
        if self.uses_splines:
            return super().greatest_change(distance)
        return float(min(self.size * distance**self.order, self.game.label_width))

    def rough_cost(self, rounds: Sequence[int]) -> Cost:
        if self.uses_splines or (self.order, self.game.dimension) == (1, 1):
            return super().rough_cost(rounds)
        return estimate_holder_cost(self.game.dimension, rounds)
