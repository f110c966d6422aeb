"""Fixed convex combinations of forecasts."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from simlab.arrays import Examples, Floats, Member
from simlab.classes.experts import Experts
from simlab.classes.line_class import get_solvable_shape
from simlab.core.cost import CHECKPOINTS_HINT, Cost
from simlab.core.errors import InputError
from simlab.losses import is_log_loss
from simlab.plugins.function_class import FunctionClass
from simlab.plugins.loss import Loss
from simlab.solvers.best import Best
from simlab.solvers.least_squares import estimate_qr_cost
from simlab.solvers.simplex_fit import fit_combinations, solve_log_loss
from simlab.spaces.labels import get_corners


class Convex(FunctionClass):
    """Weighted means of the example's coordinates, with the same weights in every round.

    The members are x ↦ w·x with w ≥ 0 and Σw = 1. Each coordinate is an expert's forecast.
    Forecasts that are missing or outside the label range are treated as in `experts`.

    Notes
    -----
    The best loss is exact under the absolute, squared and pinball losses. With K forecasts, the
    squared loss costs O(K²) per round and O(K³) per checkpoint, by non-negative least squares. The
    other losses cost a few linear programs per checkpoint, each on about 2√(KT) of the rounds.

    Under log loss the forecasts must lie in [0, 1]. Newton's method finds the best loss, and the
    gradient certifies it. Each step costs O(K²) per round.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 100,
    ...     "function_class": "convex",
    ...     "adversary": {"type": "stochastic", "dimension": 3},
    ...     "learners": {"middle": "constant"},
    ... })
    >>> game.best_loss < 1e-9
    True
    """

    @cached_property
    def experts(self) -> Experts:
        """The class of the individual forecasts."""
        experts = Experts()
        experts.game = self.game
        return experts

    def combines_columns(self) -> bool:
        return True

    def check_game(self) -> None:
        self.game.require_distances()
        if is_log_loss(self.game.loss):
            _require_probabilities(np.array(get_corners(self.game)))
        else:
            get_solvable_shape(self.game.loss)

    def best(self, examples: Examples, labels: Floats, loss: Loss) -> Best:
        return next(self._fit_prefixes(examples, labels, loss, [len(labels)]))[1]

    def best_at(
        self, examples: Examples, labels: Floats, loss: Loss, rounds: Sequence[int]
    ) -> list[Best]:
        return [best for _, best in self._fit_prefixes(examples, labels, loss, rounds)]

    def fit_weights(self, examples: Examples, labels: Floats, loss: Loss) -> Floats:
        """Return the best member's weight for each coordinate."""
        return next(self._fit_prefixes(examples, labels, loss, [len(labels)]))[0]

    def best_values(self, examples: Examples, labels: Floats, loss: Loss) -> Floats:
        return self.experts.values(examples) @ self.fit_weights(examples, labels, loss)

    def sample(self, rng: np.random.Generator) -> Member:
        weights = rng.dirichlet(np.ones(self.game.dimension))
        return lambda examples: self.experts.values(examples) @ weights

    def greatest_variation(self) -> float | None:
        return self.experts.greatest_variation()

    def greatest_change(self, distance: float) -> float | None:
        return self.experts.greatest_change(distance)

    def rough_cost(self, rounds: Sequence[int]) -> Cost:
        size = self.game.dimension
        shape = self.game.loss.shape()
        seconds = 0 if shape and shape.curvature else 5e-7 * size * sum(rounds)
        memory = 40 * size * rounds[-1]
        return estimate_qr_cost(size, rounds) + Cost(seconds, memory, CHECKPOINTS_HINT)

    def _fit_prefixes(
        self, examples: Examples, labels: Floats, loss: Loss, rounds: Sequence[int]
    ) -> Iterator[tuple[Floats, Best]]:
        forecasts = self.experts.values(examples)
        if not is_log_loss(loss):
            return fit_combinations(forecasts - labels[:, None], get_solvable_shape(loss), rounds)
        _require_probabilities(forecasts)
        return (solve_log_loss(forecasts[:count], labels[:count]) for count in rounds)


def _require_probabilities(forecasts: Floats) -> None:
    if forecasts.min() < 0 or forecasts.max() > 1:
        raise InputError(
            "`convex` under `loss: log` needs forecasts in [0, 1], but they range from "
            f"{forecasts.min():g} to {forecasts.max():g}. Clip them, or use the class `experts`."
        )
