"""Functions of bounded total variation."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

import numpy as np

from simlab.arrays import Member
from simlab.classes.line import Line
from simlab.classes.line_class import (
    MAX_PIECES,
    LineClass,
    sample_random_walk,
    sample_step_function,
)
from simlab.plugins.parameters import key
from simlab.solvers.loss_shape import LossShape
from simlab.solvers.path_counts import compute_variation_packing
from simlab.solvers.sorted_rounds import FitResult
from simlab.solvers.variation_pinball import PenaltySearch
from simlab.solvers.variation_squared import fit_squared_loss


def fit_variation(line: Line, shape: LossShape, variation: float) -> FitResult:
    """Fit the best function whose total variation is at most `variation`.

    Parameters
    ----------
    line : Line
        The rounds, sorted by example.
    shape : LossShape
        The squared loss or a pinball loss, as `Loss.shape` returns it.
    variation : float
        The maximum total variation, in the labels' units.

    Returns
    -------
    FitResult
        The function's `values` in the order of `line`, and its `loss`.

    Examples
    --------
    >>> line = Line.of(np.array([0.1, 0.5, 0.9]), np.array([0.0, 1.0, 0.0]))
    >>> fit_variation(line, LossShape(0.0, 1.0, 1.0), variation=1).loss
    0.5
    """
    if shape.curvature:
        return fit_squared_loss(line, shape, variation)
    return PenaltySearch(shape, variation).fit(line)


class BoundedVariation(LineClass):
    """Functions on a line whose total variation is at most `variation`.

    Only the order of the examples matters, so they may be exact.

    Parameters
    ----------
    variation : float
        The maximum sum of all rises and falls, in the labels' units.

    Notes
    -----
    The best loss is exact under the absolute, squared and pinball losses. It costs a sort and a few
    linear passes, each of which solves the problem with a penalty on variation. With `variation: 0`
    the members are the constants, and the best loss is also exact under log loss.

    References
    ----------
    Kolmogorov, Pock and Rolínek (2016); Johnson (2013).

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 100,
    ...     "function_class": {"type": "bounded_variation", "variation": 0.5},
    ...     "adversary": {"type": "stochastic", "examples": "grid", "target": "step"},
    ...     "learners": {"middle": "constant"},
    ... })
    >>> game.best_loss  # half of the unit step is fitted
    25.0
    """

    size_key: ClassVar[str] = "variation"

    variation: float = key(..., ge=0, examples=[2])

    def fit(self, line: Line, shape: LossShape) -> FitResult:
        return fit_variation(line, shape, self.variation)

    def fit_prefixes(self, lines: Iterable[Line], shape: LossShape) -> Iterator[FitResult]:
        if shape.curvature or type(self).fit is not BoundedVariation.fit:
            return super().fit_prefixes(lines, shape)
        return map(PenaltySearch(shape, self.variation).fit, lines)

    def _has_only_order_constraints(self) -> bool:
        return self.variation == 0

    def sample(self, rng: np.random.Generator) -> Member:
        """Sample a step function with jumps small enough to use the full `variation`."""
        min_jumps = int(min(4 * self.variation / self.game.label_width, MAX_PIECES / 2)) + 1
        sizes = rng.uniform(1, 2, rng.integers(min_jumps, 2 * min_jumps))
        values = sample_random_walk(self.game, rng, sizes / sizes.sum() * self.variation)
        return sample_step_function(self.game, rng, values)

    def greatest_variation(self) -> float:
        return self.variation

    def greatest_change(self, distance: float) -> float | None:
        return None if self.variation else 0.0

    def compute_log_cover(self, points: int, scale: float) -> tuple[float, float]:
        """Bound ln of the sup-norm covering number at `scale`, on any `points` examples."""
        return compute_variation_packing(points, self.variation, self.game.label_width, scale)
