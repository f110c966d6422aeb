"""Projected gradient descent with AdaGrad's adaptive rate."""

import math
from typing import Any

from simlab.arrays import Example
from simlab.toolkit import jit

from .linear_learner import LinearLearner, compute_norm


@jit
class Adagrad(LinearLearner):
    """AdaGrad with one rate for all coordinates, for the linear loss on `ball` or `simplex`.

    This variant is also called AdaGrad-Norm. It is `projected_descent` from the centre with the
    rate D/√(2·S), where D is the diameter of the class, and S is the sum of the labels' squared
    norms, including the current one (McMahan and Streeter, 2010; Duchi, Hazan and Singer, 2011).
    Scaling the labels does not change the predictions.

    Notes
    -----
    Without delays, the regret is at most D·√(2·S) (Orabona, A Modern Introduction to Online
    Learning, Section 4.2). A round costs one projection.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 8,
    ...     "loss": "linear",
    ...     "function_class": "ball",
    ...     "adversary": "vector_greedy",
    ...     "learners": {"adagrad": "adagrad"},
    ... })
    >>> round(game.bound, 6)
    8.0
    """

    def needs_horizon_or_bounds(self) -> bool:
        return False

    def start(self) -> None:
        super().start()
        self._total_norm = 0.0  # √S, since S could underflow

    def update(self, t: int, x: Example, y: Any) -> None:
        gradient = self._to_vector(y)
        self._total_norm = math.hypot(self._total_norm, compute_norm(gradient))
        self.point = self._descend(gradient, math.sqrt(2) * self._total_norm)

    def bound(self) -> float:
        return math.sqrt(2) * self.diameter * self._total_norm
