"""The base class of learners that combine experts, which are columns or other learners."""

import math
from typing import ClassVar

import simlab
from simlab.arrays import Example, Floats
from simlab.classes.experts import Experts, build_column_experts
from simlab.toolkit import get_coordinate, has_members_of, jit

from .ensemble import Ensemble
from .rule import MAX_LOSS


@jit
class Combiner(Ensemble):
    """The base class of learners that mix the example's columns or other learners.

    Parameters
    ----------
    of : list of Learner
        The learners to mix. Default: the example's columns, clipped to the label range.
    """

    takes_sleeping_experts: ClassVar[bool] = True

    of: list[simlab.Spec[simlab.Learner]] = []

    _overshoot = 0.0

    def get_specs(self) -> list[simlab.Spec[simlab.Learner]]:
        return self.of

    def get_expert_names(self) -> list[str]:
        if self.of:
            return super().get_expert_names()
        return [*self.game.columns] or [f"column {k + 1}" for k in range(self.game.dimension)]

    def needs_label_range(self) -> bool:
        return any(spec.build(self.game).needs_label_range() for spec in self.get_specs())

    def needs_horizon_or_bounds(self) -> bool:
        return any(spec.build(self.game).needs_horizon_or_bounds() for spec in self.get_specs())

    def check_game(self) -> None:
        super().check_game()
        self.game.loss.require_continuous()
        if not self.of:
            build_column_experts(self.game, "list learners to mix under `of`")

    def collect_advice(self, t: int, x: Example) -> tuple[Floats, Floats | None]:
        if self._has_sublearners:
            return Ensemble.collect_advice(self, t, x)
        advice, (low, high), overshoot, awake_count = self._advice, self._label_range, 0.0, 0
        for k in range(len(advice)):
            advice[k] = forecast = get_coordinate(x, k)
            awake_count += not math.isnan(forecast)
            if forecast < low or forecast > high:
                advice[k] = min(max(forecast, low), high)
                overshoot = max(overshoot, abs(forecast - advice[k]))
        for k in range(0 if awake_count else len(advice)):
            advice[k] = (low + high) / 2
        self._overshoot += overshoot
        return advice, None

    def bound(self) -> float | None:
        bound = self._compute_bound()
        if bound is not None and bound >= MAX_LOSS / 2 and self.game.loss.range() == math.inf:
            return self.no_bound("The bound needs a finite range of the experts' losses.")
        return bound

    def _compute_bound(self) -> float | None:
        if not self.game.loss.convex:
            return self.no_bound("A weighted mean needs a convex loss.")
        if self.of:
            return super().bound()
        if self.game.sleeping:
            return self.no_bound("The learner skips sleeping experts, but the class imputes them.")
        return self.bound_column_regret()

    def bound_column_regret(self) -> float | None:
        """Return the regret bound against the game's class, if the experts are the columns."""
        if not has_members_of(self.game.function_class, Experts):
            return self.no_bound("The bound is against the best column: the class `experts`.")
        return self.compute_max_excess()

    def compute_max_excess(self) -> float:
        return max(self.rule.compute_excess(k) or 0.0 for k in range(self.game.dimension))

    def compute_clipping_cost(self) -> float:
        """Return an upper bound on the loss added by clipping the columns to the label range.

        In a convex combination, columns above and below the range can cancel. Clipped columns
        cannot reproduce that combination.
        """
        return self.game.loss.lipschitz() * self._overshoot
