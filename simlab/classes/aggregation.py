"""k-fold aggregations of Lipschitz functions."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, ClassVar, Literal

import numpy as np
import pydantic

from simlab.arrays import Examples, Floats, Member
from simlab.classes.fat_shattering import count_steps, scale_to_bounds
from simlab.classes.line_class import get_solvable_shape
from simlab.classes.lipschitz import Lipschitz, check_pair_count, sample_piecewise_linear
from simlab.core.cost import Cost
from simlab.core.errors import InputError
from simlab.plugins.function_class import FunctionClass
from simlab.plugins.loss import Loss
from simlab.plugins.parameters import key
from simlab.solvers.aggregate_fit import run_local_search, solve_mean
from simlab.solvers.best import Best
from simlab.solvers.holder_fit import estimate_holder_cost
from simlab.solvers.lipschitz_space import solve_lipschitz
from simlab.solvers.loss_shape import LossShape
from simlab.spaces.labels import get_corners

MAX_VALUE_COUNT = 2 * 10**6
"""The limit on rounds times coordinates."""
MAX_ORDERED_DIMENSION = 100
"""The limit on the dimension k of a maximum, minimum or median, whose search costs O(k²)."""

_Slope = Annotated[float, pydantic.Field(ge=0)]


class Aggregation(FunctionClass):
    """The mean, maximum, minimum or median of k Lipschitz functions, one of each coordinate.

    Each function stays within the label range. The functions read different coordinates, because an
    aggregate of functions of one coordinate is `lipschitz` again. The median of an even number of
    values is the mean of the middle two.

    Parameters
    ----------
    by : {"mean", "max", "min", "median"}
        How the functions are combined.
    constant : float or list of float
        The maximum slope, in label units per example unit; or one for each coordinate.

    Notes
    -----
    The best loss is a bracket, under the absolute, squared and pinball losses. For the mean it is
    narrow, because backfitting converges to a dual bound. The other aggregates are not convex.
    Their upper bound comes from a local search and their lower bound from `lipschitz` in k
    dimensions, so on noisy labels the bracket is wide, unless examples repeat.

    The mean costs O(T·k) per sweep, for up to 2,000 sweeps, and the others O(T·k²). Rounds times
    coordinates is limited to 2·10⁶. All but the mean also have the cost and the limit of
    `lipschitz`.

    References
    ----------
    "Transductive and Learning-Augmented Online Regression", Corollary 3.7.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 100,
    ...     "function_class": {"type": "aggregation", "by": "max", "constant": 2},
    ...     "adversary": {"type": "stochastic", "dimension": 2, "target": "constant"},
    ...     "learners": {"middle": "constant"},
    ... })
    >>> game.best_loss
    0.0
    """

    size_key: ClassVar[str] = "constant"

    by: Literal["mean", "max", "min", "median"] = "mean"
    constant: _Slope | list[_Slope] = key(..., examples=[2])

    @property
    def slopes(self) -> Floats:
        return np.broadcast_to(np.array(self.constant, np.float64), self.game.dimension)

    @property
    def is_additive(self) -> bool:
        """True if the aggregate equals the mean, as does a median of two functions."""
        return self.by == "mean" or self.game.dimension <= (2 if self.by == "median" else 1)

    def check_game(self) -> None:
        game = self.game
        game.require_distances()
        get_solvable_shape(game.loss)
        if isinstance(self.constant, list) and len(self.constant) != game.dimension:
            raise InputError(
                f"lists {len(self.constant)} slopes, and the examples have dimension "
                f"{game.dimension}. Set `constant` to one slope per coordinate, or a scalar.",
                ("constant",),
            )
        if game.dimension > 1 and game.horizon * game.dimension > MAX_VALUE_COUNT:
            raise InputError(
                f"{game.horizon:,} rounds of {game.dimension:,} coordinates exceed the limit "
                f"of {MAX_VALUE_COUNT:,} values for the best loss. Reduce `horizon`."
            )
        if not self.is_additive:
            check_pair_count(game)
            if game.dimension > MAX_ORDERED_DIMENSION:
                raise InputError(
                    f"a {self.by} of {game.dimension:,} functions exceeds the limit of "
                    f"{MAX_ORDERED_DIMENSION}. Use fewer coordinates, or `by: mean`."
                )

    def best(self, examples: Examples, labels: Floats, loss: Loss) -> Best:
        if examples.ndim == 1:
            return Lipschitz(constant=self.slopes[0]).best(examples, labels, loss)
        low, width = self.game.label_range[0], self.game.label_width
        curvature, over, under = get_solvable_shape(loss)
        shape = LossShape(curvature * width, over, under)
        points = (examples - examples.min(axis=0)) * (self.slopes / width)
        targets = (labels - low) / width
        if self.is_additive:
            upper, gap = solve_mean(points, targets, shape)
        else:
            upper = run_local_search(points, targets, shape, self._aggregate_values)
            # No member changes more than its steepest term, so each is 1-Lipschitz in `points`.
            relaxed = solve_lipschitz(points, targets, shape)
            gap = min(max(upper - (relaxed.loss - relaxed.gap), 0.0), upper)
        return Best(width * upper, width * gap)

    def sample(self, rng: np.random.Generator) -> Member:
        game, terms = self.game, []
        for low, high, slope in zip(*get_corners(game), self.slopes, strict=True):
            axis_game = game._replace(bounds=(low, high))
            terms.append(sample_piecewise_linear(axis_game, rng, slope, slope * (high - low)))

        def evaluate_member(examples: Examples) -> Floats:
            columns = examples.reshape(len(examples), -1).T
            values = [term(column) for term, column in zip(terms, columns, strict=True)]
            return self._aggregate_values(np.array(values)).clip(*self.game.label_range)

        return evaluate_member

    def greatest_variation(self) -> float | None:
        return float(self._max_variations[0]) if self.game.dimension == 1 else None

    def greatest_change(self, distance: float) -> float:
        return min(self._max_slope * distance, self.game.label_width)

    def shattered(self, scale: float, most: int) -> Floats:
        """Return at most `most` shattered points, on the diagonal or on the edges at one corner."""
        game = self.game
        if not count_steps(game.label_width, scale):
            return np.empty(0)
        steps = [min(count_steps(v, scale), most) for v in self._max_variations.tolist()]
        if self.by in ("max", "min") and sum(steps) > min(steps) + 1:
            # Along one edge, the other terms stay at the end of the range that has no effect.
            edges = np.diff(np.minimum(np.cumsum([0, *steps]), most))
            fractions = np.zeros((edges.sum(), game.dimension))
            positions = np.concatenate([np.arange(1, n + 1) / max(n, 1) for n in edges])
            fractions[np.arange(edges.sum()), np.arange(game.dimension).repeat(edges)] = positions
            return scale_to_bounds(game, fractions)
        diagonal = np.linspace(0, 1, min(min(steps) + 1, most))
        return scale_to_bounds(game, diagonal[:, None].repeat(game.dimension, axis=1))

    def rough_cost(self, rounds: Sequence[int]) -> Cost:
        size = self.game.dimension
        if size == 1:
            return super().rough_cost(rounds)
        fit = estimate_holder_cost(0, rounds) * size
        return fit if self.is_additive else fit + estimate_holder_cost(size, rounds)

    def _aggregate_values(self, terms: Floats) -> Floats:
        return np.asarray(getattr(np, self.by)(terms, axis=0))

    @property
    def _max_variations(self) -> Floats:
        return np.asarray(self.slopes * (self.game.bounds[1] - self.game.bounds[0]))

    @cached_property
    def _max_slope(self) -> float:
        if self.is_additive:
            return math.hypot(*self.slopes) / self.game.dimension
        return float(self.slopes.max())
