"""The base classes of function classes and of single functions."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from simlab.arrays import Examples, Floats, Member
from simlab.core.cost import CHECKPOINTS_HINT, Cost
from simlab.core.errors import GameError
from simlab.loading.attribution import locate_definition
from simlab.plugins.component import Component
from simlab.plugins.game import Game
from simlab.plugins.loss import Loss
from simlab.plugins.overrides import get_definition_depth
from simlab.solvers.best import Best
lazy from simlab.spaces.convex_sets import ConvexSet


class Function(Component):
    """A function of the examples: an adversary's target, or a member of a finite class.

    Examples
    --------
    >>> import numpy as np
    >>> class Square(simlab.Function):
    ...     def __call__(self, examples):
    ...         return examples**2
    >>> Square()(np.array([0.5, 1.0])).tolist()
    [0.25, 1.0]
    """

    kind: ClassVar[str] = "function"

    @abstractmethod
    def __call__(self, examples: Examples) -> Floats:
        """Return the function's value at each row of `examples`."""


class FunctionClass(Component):
    """The set of functions that regret is measured against. Define `best`.

    Attributes
    ----------
    unbounded : bool
        Whether members can take values outside the label range, which the scenario must then set.
    depends_on_round : bool
        Whether a member can give equal examples different values in different rounds.
    default_label_range : tuple of float
        The label range if neither the scenario nor the adversary sets one.

    Examples
    --------
    >>> class BinaryConstants(simlab.FunctionClass):
    ...     def best(self, examples, labels, loss):
    ...         return min(loss.value(value, labels).sum() for value in (0.0, 1.0))
    >>> adversary = {"type": "stochastic", "target": {"type": "constant", "value": 1}}
    >>> scenario = {"horizon": 10, "adversary": adversary, "learners": {"a": "constant"}}
    >>> simlab.play(scenario | {"function_class": BinaryConstants}).regret
    5.0
    """

    kind: ClassVar[str] = "class"
    unbounded: ClassVar[bool] = False
    depends_on_round: ClassVar[bool] = False
    default_label_range: ClassVar[tuple[float, float]] = (0.0, 1.0)

    @abstractmethod
    def best(self, examples: Examples, labels: Floats, loss: Loss) -> float | Best:
        """Compute the minimum total loss of any member.

        Parameters
        ----------
        examples, labels : ndarray
            The stream, with one row per round.
        loss : Loss
            The loss function.

        Returns
        -------
        float or Best
            The minimum, or a certified interval that contains it.
        """

    def best_at(
        self, examples: Examples, labels: Floats, loss: Loss, rounds: Sequence[int]
    ) -> Sequence[float | Best]:
        """Compute `best` on several prefixes of the stream.

        Parameters
        ----------
        examples, labels : ndarray
            The stream, with one row per round.
        loss : Loss
            The loss function.
        rounds : sequence of int
            The lengths of the prefixes, in increasing order.

        Returns
        -------
        sequence of float or Best
            The best loss of each prefix.
        """
        return [self.best(examples[:count], labels[:count], loss) for count in rounds]

    def best_values(self, examples: Examples, labels: Floats, loss: Loss) -> Floats | None:
        """Compute the best member's values, for `played.best_values` and counterexamples' figures.

        Parameters
        ----------
        examples, labels : ndarray
            The stream, with one row per round.
        loss : Loss
            The loss function.

        Returns
        -------
        ndarray or None
            The value in each round, or None if unknown.
        """
        return None

    def get_prediction_set(self) -> ConvexSet | None:
        """Return the set in which predictions must lie, if it differs from the label range.

        Returns
        -------
        ConvexSet or None
            By default None.
        """
        return None

    def get_label_set(self) -> ConvexSet | None:
        """Return the set in which labels must lie, if it is smaller than the label range.

        Returns
        -------
        ConvexSet or None
            By default None.
        """
        return None

    def combines_columns(self) -> bool:
        """Return True if members select or mix the example's coordinates, as experts' forecasts.

        It is called before `self.game` is set, so it may read only parameters.

        Returns
        -------
        bool
            If True, the class accepts sleeping experts.
        """
        return False

    def rough_cost(self, rounds: Sequence[int]) -> Cost:
        """Estimate the cost of `best_at`. This method runs before `start`, and must be fast.

        Parameters
        ----------
        rounds : sequence of int
            The lengths of the prefixes, in increasing order.

        Returns
        -------
        Cost
            The CPU seconds and peak bytes. The default suits a linear-time solver.
        """
        seconds = 1.3e-7 * (rounds[-1] + sum(rounds)) + 1e-4 * len(rounds)
        return Cost(seconds, 80 * rounds[-1], CHECKPOINTS_HINT)

    def sample(self, rng: np.random.Generator) -> Member:
        """Draw a random member.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        callable
            A function from an array of examples to an array of values.
        """
        raise NotImplementedError(f"{type(self).__name__} must define sample(rng)")

    def greatest_variation(self) -> float | None:
        """Return the maximum total variation of a member on a line, clipped to the label range.

        Returns
        -------
        float or None
            The maximum, or None if unknown.
        """
        return None

    def greatest_change(self, distance: float) -> float | None:
        """Return the maximum change of a member between two examples within `distance`.

        Parameters
        ----------
        distance : float
            A Euclidean distance.

        Returns
        -------
        float or None
            The maximum, or None if it is unknown or the members are discontinuous.
        """
        return None


def compute_best_by_round(
    game: Game, examples: Examples, labels: Floats, rounds: Sequence[int]
) -> list[Best]:
    """Compute the best loss of the game's function class on several prefixes of a stream.

    Parameters
    ----------
    game : Game
        The game, which gives the function class and the loss.
    examples, labels : ndarray
        The stream, with one row per round.
    rounds : sequence of int
        The lengths of the prefixes, in increasing order.

    Returns
    -------
    list of Best
        The best loss of each prefix, which is infinite if every member's loss is.

    Raises
    ------
    GameError
        If the function class returns an invalid result.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import compute_best_by_round
    >>> scenario = {"horizon": 10, "function_class": "thresholds", "adversary": "stochastic"}
    >>> game = simlab.play(scenario | {"learners": {"a": "constant"}}).learner.game
    >>> examples, labels = np.array([0.5, 0.5]), np.array([0.0, 1.0])
    >>> [best.loss for best in compute_best_by_round(game, examples, labels, [1, 2])]
    [0.0, 1.0]
    """
    function_class = game.function_class
    plugin = type(function_class)
    # An inherited `best_at` would ignore a subclass's own `best`.
    overrides_best = get_definition_depth(plugin, "best") < get_definition_depth(plugin, "best_at")
    best_at = FunctionClass.best_at if overrides_best else plugin.best_at
    results = best_at(function_class, examples, labels, game.loss, rounds)
    return [as_best(function_class, *pair) for pair in zip(results, rounds, strict=True)]


def as_best(function_class: FunctionClass, result: float | Best, count: int) -> Best:
    """Convert the `result` for `count` rounds to a `Best`. Raise `GameError` if it is invalid."""
    try:
        # A plain pair is rejected, since it could also mean the loss and the best member.
        loss, gap = map(float, result if isinstance(result, Best) else (result, 0.0))
    except TypeError, ValueError:
        loss = gap = math.nan
    if loss == math.inf:  # The caller decides, since regret is then undefined.
        return Best(loss, 0.0)
    if math.isfinite(loss) and 0 <= gap < math.inf:
        return Best(loss, gap)
    plugin = type(function_class)
    raise GameError(
        f"class {plugin.__name__} failed in round {count} (t = {count - 1}): best returned "
        f"{result!r:.200}, where a finite loss or simlab.Best(loss, gap) is needed.\n"
        f"  {locate_definition(plugin, 'best')}"
    )


def compute_best_values(game: Game, examples: Examples, labels: Floats) -> Floats | None:
    """Return `best_values`, or None if their loss differs from `best`, as it may in a subclass."""
    values = game.function_class.best_values(examples, labels, game.loss)
    if values is None:
        return None
    (best,) = compute_best_by_round(game, examples, labels, [len(labels)])
    loss = float(np.sum(game.loss.value(values, labels)))
    tolerance = 1e-9 * np.nan_to_num(game.loss.range(), posinf=1)
    return values if math.isclose(loss, best.loss, abs_tol=tolerance) else None
