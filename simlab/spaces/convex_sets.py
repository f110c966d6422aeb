"""The convex sets in which labels, predictions and constant comparators lie."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from simlab.arrays import Floats, make_read_only
from simlab.compiler import jit
from simlab.compiler.interfaces import Interface
from simlab.compiler.values import compute_dot

_TOLERANCE = 1e-12  # relative; a normalised vector may exceed its norm by a few rounding errors
_MAX_COORDINATE = 1e150  # the maximum radius; a sum of larger squares could overflow


@jit
class ConvexSet(ABC):
    """A closed convex set of float vectors. Compiled code can call its methods.

    Parameters
    ----------
    centre : ndarray
        The set's centre of symmetry.
    low, high : float
        The minimum and maximum of any coordinate.

    Attributes
    ----------
    centre : ndarray
        The set's centre of symmetry.
    low, high : float
        The minimum and maximum of any coordinate.

    Examples
    --------
    >>> import numpy as np
    >>> scenario = {"horizon": 1, "loss": "linear", "function_class": "ball"}
    >>> scenario |= {"adversary": "vector_greedy", "learners": {"a": "constant"}}
    >>> ball = simlab.play(scenario).learner.game.prediction_set
    >>> ball.project(np.array([0.0, 4.0])).tolist(), ball.compute_max_distance(ball.centre)
    ([0.0, 1.0], 1.0)
    """

    __interface__ = Interface(
        "set",
        {
            "contains": "vector -> bool",
            "project": "vector -> floats",
            "maximize": "vector -> floats",
        },
    )

    def __init__(self, centre: Floats, low: float, high: float) -> None:
        self.centre, self.low, self.high = make_read_only(centre), float(low), float(high)

    @abstractmethod
    def contains(self, point: Floats) -> Any:
        """Return True if `point` is in the set, up to rounding errors.

        Parameters
        ----------
        point : ndarray
            A vector or, outside compiled code, one vector per row.

        Returns
        -------
        bool or ndarray
            The result for each vector. It is False for NaN.
        """

    @abstractmethod
    def project(self, point: Floats) -> Floats:
        """Return the member that is nearest to `point` in Euclidean distance.

        Parameters
        ----------
        point : ndarray
            A vector.

        Returns
        -------
        ndarray
            A new vector.
        """

    @abstractmethod
    def maximize(self, direction: Floats) -> Floats:
        """Return an extreme point with the maximum inner product with `direction`.

        Parameters
        ----------
        direction : ndarray
            A vector.

        Returns
        -------
        ndarray
            A new vector.
        """

    @abstractmethod
    def compute_max_distance(self, point: Floats) -> float:
        """Return the maximum Euclidean distance from `point` to a member.

        Parameters
        ----------
        point : ndarray
            A vector.

        Returns
        -------
        float
            The distance.
        """


@jit
class Box(ConvexSet):
    """The vectors of `size` coordinates, each from `low` to `high`."""

    def __init__(self, size: int, low: float, high: float) -> None:
        super().__init__(np.full(size, (low + high) / 2), low, high)

    def __str__(self) -> str:
        return f"label_range [{self.low}, {self.high}]"

    def contains(self, point: Floats) -> Any:
        is_outside = np.sign(point - self.project(point))
        return compute_dot(is_outside, is_outside) == 0

    def project(self, point: Floats) -> Floats:
        return np.minimum(np.maximum(point, self.low), self.high)

    def maximize(self, direction: Floats) -> Floats:
        return np.where(direction >= 0, self.high, self.low)

    def compute_max_distance(self, point: Floats) -> float:
        return math.hypot(*np.maximum(point - self.low, self.high - point))


@jit
class EuclideanBall(ConvexSet):
    """The vectors of `size` coordinates whose Euclidean norm is at most `radius`."""

    def __init__(self, size: int, radius: float) -> None:
        super().__init__(np.zeros(size), -radius, radius)

    def __str__(self) -> str:
        return f"the ball of Euclidean radius {self.high:g}"

    def contains(self, point: Floats) -> Any:
        return compute_dot(point, point) <= self.high * self.high * (1 + _TOLERANCE)

    def project(self, point: Floats) -> Floats:
        for value in point:
            if abs(value) > _MAX_COORDINATE:
                return self.maximize(point)
        return point * (self.high / max(math.sqrt(compute_dot(point, point)), self.high))

    def maximize(self, direction: Floats) -> Floats:
        scale = np.abs(direction).max()  # Without it, the squares could underflow.
        if scale == 0:
            return self.high * (np.arange(len(direction)) == 0)  # type: ignore[no-any-return]
        direction = direction / scale
        return direction * (self.high / math.sqrt(compute_dot(direction, direction)))  # type: ignore[no-any-return]

    def compute_max_distance(self, point: Floats) -> float:
        return self.high + math.hypot(*point)


@jit
class ProbabilitySimplex(ConvexSet):
    """The vectors of `size` non-negative coordinates that sum to 1."""

    def __init__(self, size: int) -> None:
        super().__init__(np.full(size, 1 / size), 0, 1)
        self._ones = make_read_only(np.ones(size))

    def __str__(self) -> str:
        return "the simplex of non-negative coordinates that sum to 1"

    def contains(self, point: Floats) -> Any:
        total, norm = compute_dot(point, self._ones), compute_dot(np.abs(point), self._ones)
        return (total >= 1 - _TOLERANCE) & (norm <= 1 + _TOLERANCE)

    def project(self, point: Floats) -> Floats:
        # The threshold rises until no coordinate falls below it (Michelot, 1986).
        point, threshold, count = point - point.max(), -1.0, 0
        while True:
            total, previous_count, count = 0.0, count, 0
            for value in point:
                if value > threshold:
                    total, count = total + value, count + 1
            if count == previous_count:
                return np.maximum(point - threshold, 0.0)
            threshold = max(threshold, (total - 1) / count)

    def maximize(self, direction: Floats) -> Floats:
        return 1.0 * (np.arange(len(direction)) == direction.argmax())  # type: ignore[no-any-return]

    def compute_max_distance(self, point: Floats) -> float:
        return math.hypot(*(point - self.maximize(-point)))
