"""Sequences of values of bounded path length, the comparators of dynamic regret."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from simlab.arrays import Examples, Floats, Member
from simlab.classes.bounded_variation import BoundedVariation
from simlab.core.cost import Cost
from simlab.plugins.function_class import FunctionClass
from simlab.plugins.loss import Loss
from simlab.plugins.parameters import key
from simlab.solvers.best import Best


class PathLength(FunctionClass):
    """Sequences of values in the label range whose path length is at most `max_length`.

    Regret against this class is dynamic regret. A member depends only on the round, so the
    examples may be of any kind.

    Parameters
    ----------
    max_length : float
        The maximum sum of |u(t + 1) − u(t)| over the rounds, in the labels' units.

    Notes
    -----
    This is `bounded_variation` with the round index as the example, and has the same losses and
    cost. It is not a subclass, because a bound for functions of the example does not cover it.

    References
    ----------
    Zinkevich (2003), "Online Convex Programming and Generalized Infinitesimal Gradient Ascent".

    Examples
    --------
    >>> simlab.play({
    ...     "horizon": 100,
    ...     "function_class": {"type": "path_length", "max_length": 0.5},
    ...     "adversary": {"type": "stochastic", "examples": "grid", "target": "step"},
    ...     "learners": {"middle": "constant"},
    ... }).best_loss  # half of the unit step is followed
    25.0
    """

    depends_on_round: ClassVar[bool] = True

    max_length: float = key(..., ge=0, examples=[2])

    def check_game(self) -> None:
        self._build_index_class().check_game()

    def best(self, examples: Examples, labels: Floats, loss: Loss) -> Best:
        return self._build_index_class().best(_list_round_indices(labels), labels, loss)

    def best_at(
        self, examples: Examples, labels: Floats, loss: Loss, rounds: Sequence[int]
    ) -> list[Best]:
        return self._build_index_class().best_at(_list_round_indices(labels), labels, loss, rounds)

    def best_values(self, examples: Examples, labels: Floats, loss: Loss) -> Floats | None:
        return self._build_index_class().best_values(_list_round_indices(labels), labels, loss)

    def sample(self, rng: np.random.Generator) -> Member:
        """Sample a member that treats its input examples as consecutive rounds from round 0."""
        member = self._build_index_class().sample(rng)
        return lambda examples: member(_list_round_indices(examples))

    def rough_cost(self, rounds: Sequence[int]) -> Cost:
        return self._build_index_class().rough_cost(rounds)

    def _build_index_class(self) -> BoundedVariation:
        """Return the equivalent class of functions of the round index."""
        functions, bounds = BoundedVariation(variation=self.max_length), (0, self.game.horizon - 1)
        functions.game = self.game._replace(dimension=1, bounds=bounds, exact=False)
        return functions


def _list_round_indices(rows: Examples) -> Floats:
    return np.arange(len(rows), dtype=np.float64)
