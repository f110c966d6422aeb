"""The comparators of online linear optimisation: constant vectors in a ball or in the simplex."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, ClassVar

import numpy as np

from simlab.arrays import Examples, Floats, Member
from simlab.core.errors import InputError
from simlab.losses import reject_log_loss
from simlab.plugins.function_class import FunctionClass
from simlab.plugins.game import UNBOUNDED_LABEL_RANGE
from simlab.plugins.loss import Loss
from simlab.plugins.parameters import key
from simlab.spaces.convex_sets import ConvexSet, EuclideanBall, ProbabilitySimplex
from simlab.spaces.labels import count_outputs


class ConstantVectors(FunctionClass):
    """The constant functions whose value lies in a convex set, under the linear loss.

    Parameters
    ----------
    constrained : bool
        Whether predictions must lie in the set. If false, they may be any vectors.

    Examples
    --------
    >>> from simlab.classes.constant_vectors import Ball
    >>> Ball(constrained=False).constrained
    False
    """

    takes_vector_labels: ClassVar[bool] = True

    constrained: bool = True

    @abstractmethod
    def _create_member_set(self) -> ConvexSet: ...

    @cached_property
    def member_set(self) -> ConvexSet:
        """The set of the members' values."""
        return self._create_member_set()

    def check_game(self) -> None:
        reject_log_loss(self.game.loss)
        if not self.game.loss.is_inner_product:
            raise InputError("computes the best loss under linear loss only. Add `loss: linear`.")

    def get_prediction_set(self) -> ConvexSet:
        if self.constrained:
            return self.member_set
        return EuclideanBall(count_outputs(self.game), UNBOUNDED_LABEL_RANGE[1])

    def best(self, examples: Examples, labels: Floats, loss: Loss) -> float:
        return self.best_at(examples, labels, loss, [len(labels)])[0]

    def best_at(
        self, examples: Examples, labels: Floats, loss: Loss, rounds: Sequence[int]
    ) -> list[float]:
        totals = accumulate(_sum_rows(labels[a:b]) for a, b in pairwise([0, *rounds]))
        return [float(total @ self.member_set.maximize(-total)) for total in totals]

    def best_values(self, examples: Examples, labels: Floats, loss: Loss) -> Floats:
        return self._repeat_value(self.member_set.maximize(-_sum_rows(labels)), examples)  # type: ignore[no-any-return]

    def sample(self, rng: np.random.Generator) -> Member:
        value = self.member_set.project(rng.normal(size=count_outputs(self.game)))
        if label_set := self.get_label_set():  # An adversary may use the member's values as labels.
            value = label_set.project(value)
        return lambda examples: self._repeat_value(value, examples)

    def _repeat_value(self, value: Floats, examples: Examples) -> Any:
        return np.full((len(examples), *self.game.label_shape), value)


class Ball(ConstantVectors):
    """Constant vectors of Euclidean norm at most `radius`, for online linear optimisation.

    The loss must be `linear`. `label_range` must be [−G, G], by default [−1, 1], and G bounds the
    Euclidean norm of each label.

    Parameters
    ----------
    radius : float
        The maximum norm of a member.

    Notes
    -----
    The best loss is exact: −`radius`·‖Σ labels‖.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 4,
    ...     "loss": "linear",
    ...     "function_class": {"type": "ball", "radius": 2},
    ...     "adversary": "vector_greedy",
    ...     "learners": {"centre": "constant"},
    ... })
    >>> game.best_loss
    -8.0
    """

    default_label_range: ClassVar[tuple[float, float]] = (-1.0, 1.0)

    radius: float = key(1.0, ge=1e-100, le=1e100)

    def check_game(self) -> None:
        super().check_game()
        low, high = self.game.label_range
        if low != -high:
            raise InputError(
                f"needs a `label_range` of the form [-G, G], not [{low:g}, {high:g}]. G bounds the "
                "Euclidean norm of each label."
            )
        if not 1e-100 <= high <= UNBOUNDED_LABEL_RANGE[1]:  # A squared norm must be a normal float.
            raise InputError(f"needs a `label_range` with G from 1e-100 to 1e150, not {high:g}.")

    def get_label_set(self) -> ConvexSet:
        return EuclideanBall(count_outputs(self.game), self.game.label_range[1])

    def _create_member_set(self) -> ConvexSet:
        return EuclideanBall(count_outputs(self.game), self.radius)


class Simplex(ConstantVectors):
    """Probability vectors, for prediction with expert advice: a label lists the experts' losses.

    The loss must be `linear`. `label_range` bounds each coordinate of a label.

    Notes
    -----
    The best loss is exact: the minimum coordinate of Σ labels.

    Examples
    --------
    >>> targets = [{"type": "constant", "value": value} for value in (0.25, 0.75)]
    >>> game = simlab.play({
    ...     "horizon": 4,
    ...     "loss": "linear",
    ...     "function_class": "simplex",
    ...     "adversary": {"type": "vector_stochastic", "targets": targets},
    ...     "learners": {"uniform": "constant"},
    ... })
    >>> game.learner_loss, game.best_loss
    (2.0, 1.0)
    """

    def check_game(self) -> None:
        super().check_game()
        if not self.game.label_shape:
            raise InputError(
                "needs vector labels, with one coordinate for each expert. Use an adversary with "
                "`outputs`, such as {type: worst_case, outputs: 2}."
            )

    def _create_member_set(self) -> ConvexSet:
        return ProbabilitySimplex(count_outputs(self.game))


def _sum_rows(labels: Floats) -> Floats:
    """Return the sum of `labels` as a vector. NumPy sums pairwise only along a contiguous axis."""
    return np.asarray(np.ascontiguousarray(labels.reshape(len(labels), -1).T).sum(axis=1))
