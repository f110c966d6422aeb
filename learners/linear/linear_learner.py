"""The base class of learners for the linear loss on the class `ball` or `simplex`."""

import math
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

import simlab
from simlab.arrays import Example, Floats
from simlab.classes.constant_vectors import Ball, ConstantVectors, Simplex
from simlab.toolkit import ConvexSet, get_coordinate, has_members_of, jit

_MAX_STEP = 1e30  # in diameters; the projection of a longer step is an extreme point


@jit
class LinearLearner(simlab.Learner):
    """A learner that keeps its prediction in `point`, and treats a real label as a vector."""

    takes_vector_labels: ClassVar[bool] = True
    __uses_prediction_set__: ClassVar[bool] = True

    def check_game(self) -> None:
        has_members = (has_members_of(self.game.function_class, c) for c in (Ball, Simplex))
        if not (self.game.loss.is_inner_product and any(has_members)):
            raise simlab.InputError(
                "needs `loss: linear`, and a `function_class` with the members of `ball` or "
                "`simplex`."
            )

    def start(self) -> None:
        members = self.member_set = self._get_member_set()
        self.point = members.centre.copy()
        self.diameter = members.compute_max_distance(members.maximize(members.centre))
        self.max_label_norm = self.game.label_set.compute_max_distance(np.zeros(len(self.point)))
        self._has_real_labels = self.game.real_labels

    def predict(self, t: int, x: Example) -> Any:
        return self._to_prediction(self.point)

    @abstractmethod
    def update(self, t: int, x: Example, y: Any) -> None:
        """Move `point` against the gradient `y`."""

    def _get_member_set(self) -> ConvexSet:
        assert isinstance(self.game.function_class, ConstantVectors)
        return self.game.function_class.member_set

    def _to_prediction(self, point: Floats) -> Any:
        if self._has_real_labels:
            return float(point[0])
        return point

    def _to_vector(self, value: Any) -> Floats:
        vector = np.empty(len(self.point))
        for axis in range(len(vector)):
            vector[axis] = get_coordinate(value, axis)
        return vector

    def _descend(self, gradient: Floats, scale: float) -> Floats:
        """Project `point` − `diameter`·`gradient`/`scale`. A `scale` of 0 gives a minimiser."""
        norm = compute_norm(gradient)
        if norm == 0:
            return self.point.copy()
        if norm > _MAX_STEP * scale:
            return self.member_set.maximize(-gradient)
        return self.member_set.project(self.point - self.diameter * (gradient / scale))


@jit
def compute_norm(vector: Floats) -> float:
    """Compute the Euclidean norm of `vector`, even if its square underflows."""
    norm = 0.0
    for value in vector:
        norm = math.hypot(norm, value)
    return norm
