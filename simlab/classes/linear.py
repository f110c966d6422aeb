"""Linear functions: the finite-dimensional class, of type I."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from simlab.arrays import Examples, Floats, Member
from simlab.classes.norm_ball import NormBall
from simlab.core.cost import Cost
from simlab.core.errors import InputError
from simlab.plugins.loss import Loss
from simlab.plugins.parameters import key
from simlab.solvers.best import Best
from simlab.solvers.least_squares import estimate_qr_cost, factorise_prefixes
from simlab.spaces.labels import as_labels, count_outputs, get_corners, to_label_rows, to_point_rows
from simlab.spaces.series import LinearKernel

_MAX_WEIGHT_COUNT = 10**8


class Linear(NormBall):
    """Linear functions x ↦ θ·x with no intercept, whose θ has Euclidean norm at most `radius`.

    Members are not clipped, so the scenario must set `label_range`. For vector or complex labels θ
    is a matrix, under the Frobenius norm. For an intercept, add a constant coordinate.

    Parameters
    ----------
    radius : float
        The maximum norm of θ, in label units per example unit.

    Notes
    -----
    The best loss is exact, under squared loss only. For d coordinates it costs O(d²) per round and
    O(d³) per checkpoint.

    References
    ----------
    Vovk (2006), section 4: classes of type I.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 100, "loss": "squared", "label_range": [0, 1],
    ...     "function_class": {"type": "linear", "radius": 0.3},
    ...     "adversary": {"type": "stochastic", "examples": "basis", "target": "constant"},
    ...     "learners": {"middle": "constant"},
    ... })
    >>> round(game.best_loss, 9)  # the labels are 0.5 at x = 1, and θ is at most 0.3
    4.0
    """

    unbounded: ClassVar[bool] = True
    takes_vector_labels: ClassVar[bool] = True

    radius: float = key(1, gt=0)

    def check_game(self) -> None:
        super().check_game()
        if (count := self.game.dimension * count_outputs(self.game)) > _MAX_WEIGHT_COUNT:
            raise InputError(
                f"θ would have {count:,} entries, above the limit of {_MAX_WEIGHT_COUNT:,}. Use "
                "fewer coordinates in the examples or the labels."
            )

    def space(self) -> LinearKernel:
        return LinearKernel(self.game, self.radius, centre=0.0)

    def best_at(
        self, examples: Examples, labels: Floats, loss: Loss, rounds: Sequence[int]
    ) -> list[Best]:
        def get_rows(block: slice) -> tuple[Floats, Floats]:
            return to_point_rows(examples[block]), to_label_rows(labels[block], self.game, 0.0)

        return [
            Best(problem.compute_loss(problem.solve_in_ball(self.radius)))
            for problem in factorise_prefixes(get_rows, rounds)
        ]

    def sample(self, rng: np.random.Generator) -> Member:
        """Sample a member that spans much of `label_range`, clipped to `label_range`."""
        count = count_outputs(self.game)
        columns = [self._sample_weights(rng, self.radius / math.sqrt(count)) for _ in range(count)]
        weights = np.column_stack(columns)
        return lambda examples: as_labels(to_point_rows(examples) @ weights, self.game, 0.0)

    def _sample_weights(self, rng: np.random.Generator, radius: float) -> Floats:
        low, high = get_corners(self.game)
        bottom, top = self.game.label_range
        middle, half = (low + high) / 2, (high - low) / 2
        direction = rng.standard_normal(len(low))
        aligned = abs(direction) * np.where(middle < 0, -1, 1)
        # Mixed signs leave a label range that starts at 0, so try weights of one sign next.
        for candidate in (direction, aligned, -aligned, middle, -middle):
            unit = candidate / (np.linalg.norm(candidate) or 1)
            minimum, maximum = unit @ middle - abs(unit) @ half, unit @ middle + abs(unit) @ half
            max_length = min(
                radius,
                top / maximum if maximum > 0 else math.inf,
                bottom / minimum if minimum < 0 else math.inf,
            )
            length = max_length * (1 - 1e-12)
            if length > 0 and bottom <= length * minimum and length * maximum <= top:
                return np.asarray(length * unit)
        return np.zeros(len(low))

    def greatest_change(self, distance: float) -> float:
        return self.radius * distance

    def rough_cost(self, rounds: Sequence[int]) -> Cost:
        return estimate_qr_cost(self.game.dimension + count_outputs(self.game), rounds)
