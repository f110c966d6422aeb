"""Optimistic gradient descent, with the example as the hint."""

import math
from typing import Any

import simlab
from simlab.arrays import Example
from simlab.spaces.labels import count_outputs
from simlab.toolkit import jit

from .linear_learner import LinearLearner, compute_norm

_RATE_DIVISOR = 2 / math.sqrt(3)


@jit
class OptimisticDescent(LinearLearner):
    """Optimistic gradient descent, for the linear loss on `ball` or `simplex`.

    The example is a hint at the label, and must have the same size. The learner keeps the iterate
    z of projected gradient descent, and predicts the result of one more step from z, along the hint
    (Chiang et al., 2012; Rakhlin and Sridharan, 2013). Both steps have the rate D·√(3/(4·S)), where
    D is the diameter of the class, and S is the sum of ‖label − hint‖² over the earlier rounds.
    While S is 0, a step ends at the member with the minimum loss.

    Notes
    -----
    Without delays, the regret is at most D·√(3·S), which is 0 for perfect hints. A round costs two
    projections.

    The constant follows from the proof of Lemma 1 in Rakhlin and Sridharan's Optimization,
    Learning, and Games with Predictable Sequences. It bounds the regret by D²/(2η) for the last
    rate η, plus e·r − r²/(2η) in each round, where e is the hint's error and r ≤ D. The first term
    is at most D·√(S/3), and each other term is at most 2D/√3 times that round's increase in √S.

    Examples
    --------
    >>> line = {"type": "piecewise", "points": [[-1, -1], [1, 1]]}
    >>> game = simlab.play({
    ...     "horizon": 100,
    ...     "loss": "linear",
    ...     "function_class": "ball",
    ...     "adversary": {"type": "stochastic", "bounds": [-1, 1], "target": line},
    ...     "learners": {"optimistic": "optimistic_descent"},
    ... })
    >>> round(game.bound, 9), game.regret < 0
    (0.0, True)
    """

    def check_game(self) -> None:
        super().check_game()
        if self.game.dimension != (size := count_outputs(self.game)):
            raise simlab.InputError(
                f"uses the example as a hint at the label, but an example has size "
                f"{self.game.dimension} and a label has size {size}. Set the adversary's "
                f"`dimension` to {size}."
            )

    def needs_horizon_or_bounds(self) -> bool:
        return False

    def start(self) -> None:
        super().start()
        self._total_error = 0.0  # √S, since S could underflow

    def predict(self, t: int, x: Example) -> Any:
        point = self._descend(self._to_vector(x), _RATE_DIVISOR * self._total_error)
        return self._to_prediction(point)

    def update(self, t: int, x: Example, y: Any) -> None:
        gradient = self._to_vector(y)
        self.point = self._descend(gradient, _RATE_DIVISOR * self._total_error)
        error = compute_norm(gradient - self._to_vector(x))
        self._total_error = math.hypot(self._total_error, error)

    def bound(self) -> float:
        return math.sqrt(3) * self.diameter * self._total_error
