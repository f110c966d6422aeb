"""The base of the classes of type III, which have an order of smoothness."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from simlab.arrays import Examples, Floats, Member
from simlab.classes.norm_ball import NormBall
from simlab.core.cost import CHECKPOINTS_HINT, Cost
from simlab.plugins.loss import Loss
from simlab.solvers.best import Best
from simlab.solvers.grouped_examples import GroupedExamples, compute_tolerance, group_examples
from simlab.solvers.spline_fit import solve_spline_ball
from simlab.spaces.levels import MultilevelSpace
from simlab.spaces.spline_ball import SplineBall, get_longest_side


class SmoothClass(NormBall):
    """A spline ball, unless a subclass has a classical norm for `order` and the dimension."""

    order: float

    @property
    @abstractmethod
    def norm_exponent(self) -> float:
        """The exponent p of the space's norm."""

    @property
    def ball(self) -> SplineBall:
        return SplineBall(self.game, self.order, self.norm_exponent, self.size)

    def get_default_size(self) -> float:
        """Return the size at which the level-0 amplitude is half the label range's width."""
        decay = self.order - self.game.dimension / self.norm_exponent
        return float(self.game.label_width / 2 / get_longest_side(self.game) ** decay)

    @property
    def uses_splines(self) -> bool:
        return True

    def check_game(self) -> None:
        super().check_game()
        if self.uses_splines:
            self.ball.check_order()

    def space(self) -> MultilevelSpace:
        return self.ball.build_space()

    def fit(self, data: GroupedExamples, gap: float) -> Best:
        """Bracket the best loss with target `gap`. `data` is relative to the middle label."""
        return solve_spline_ball(self.ball, data, gap)

    def best_at(
        self, examples: Examples, labels: Floats, loss: Loss, rounds: Sequence[int]
    ) -> Sequence[Best]:
        game, results = self.game, []
        for count in rounds:
            data = group_examples(examples[:count], labels[:count] - game.label_middle)
            tolerance = compute_tolerance(count, self.order, game.dimension)
            results.append(self.fit(data, tolerance * (game.label_width / 2) ** 2))
        return results

    def sample(self, rng: np.random.Generator) -> Member:
        return self.ball.sample(rng)

    def greatest_change(self, distance: float) -> float:
        return self.ball.compute_max_change(distance)

    def rough_cost(self, rounds: Sequence[int]) -> Cost:
        if not self.uses_splines:
            return super().rough_cost(rounds)
        splines = (self.ball.degree + 1) ** self.game.dimension
        seconds = sum(0.01 + 3e-5 * splines * count for count in rounds)
        return Cost(seconds, 1000 * splines * rounds[-1], CHECKPOINTS_HINT)
