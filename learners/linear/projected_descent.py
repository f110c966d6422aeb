"""Projected online gradient descent with a constant rate."""

import math
from typing import Any

import numpy as np

import simlab
from simlab.arrays import Example
from simlab.toolkit import jit

from .linear_learner import LinearLearner


@jit
class ProjectedDescent(LinearLearner):
    """Projected online gradient descent, for the linear loss on `ball` or `simplex`.

    After the label g, the prediction w becomes the member nearest to w − `rate`·g (Zinkevich,
    2003). Below, G is the maximum norm of a label, and d is the maximum distance from `initial` to
    a member.

    Parameters
    ----------
    rate : float, optional
        The step size. Default: d/(G·√T).
    initial : float or list of float, optional
        The first prediction, which must be a member. Default: the centre of the class.

    Notes
    -----
    Without delays, the regret is at most d²/(2·`rate`) + `rate`·G²·T/2, which is d·G·√T at the
    default rate. A round costs one projection.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 16,
    ...     "loss": "linear",
    ...     "function_class": "ball",
    ...     "adversary": "vector_greedy",
    ...     "learners": {"descent": {"type": "projected_descent", "initial": [1, 0]}},
    ... })
    >>> game.predictions[:2].tolist(), game.bound
    ([[1.0, 0.0], [0.5, 0.0]], 8.0)
    """

    rate: float | None = simlab.key(None, ge=1e-100, le=1e100)
    initial: float | list[float] | None = None

    def check_game(self) -> None:
        super().check_game()
        if self.initial is None:
            return
        members, point = self._get_member_set(), np.array(self.initial, ndmin=1)
        if len(point) != len(members.centre):
            message = f"has size {len(point)}, and a label has size {len(members.centre)}."
            raise simlab.InputError(f"{self.initial} {message}", ("initial",))
        if not members.contains(point):
            raise simlab.InputError(f"{self.initial} is outside {members}.", ("initial",))

    def start(self) -> None:
        super().start()
        if self.initial is not None:
            self.point = np.array(self.initial, ndmin=1)
        self._distance = self.member_set.compute_max_distance(self.point)
        self._rate = self.rate or self._distance / self.max_label_norm / self.game.horizon**0.5

    def update(self, t: int, x: Example, y: Any) -> None:
        step = self._to_vector(y)
        for axis in range(len(step)):
            step[axis] = self.point[axis] - self._rate * step[axis]
        self.point = self.member_set.project(step)

    def bound(self) -> float:
        distance, norm = self._distance, self.max_label_norm * math.sqrt(self.game.horizon)
        if self.rate is None:
            return distance * norm
        return (distance / self.rate * distance + self.rate * norm * norm) / 2
