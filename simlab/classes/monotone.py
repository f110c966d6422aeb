"""Non-decreasing functions."""

import math

import numpy as np
lazy from scipy.optimize import isotonic_regression

from simlab.arrays import Member
from simlab.classes.line import Line
from simlab.classes.line_class import LineClass, sample_step_function
from simlab.core.interval import count_segments
from simlab.solvers.loss_shape import LossShape
from simlab.solvers.path_counts import compute_log_monotone_count
from simlab.solvers.penalised_path import PenalisedPathSolver
from simlab.solvers.sorted_rounds import FitResult, normalise_slopes, sum_losses


def fit_monotone(line: Line, shape: LossShape) -> FitResult:
    """Fit the best non-decreasing function on `line` under the loss `shape`.

    >>> line = Line.of(np.array([0.1, 0.5, 0.9]), np.array([0.0, 1.0, 0.0]))
    >>> fit_monotone(line, LossShape(1.0, 0.0, 0.0)).values.tolist()
    [0.0, 0.5, 0.5]
    """
    if shape.curvature:
        counts, means = line.pool_ties()
        return line.expand_fit(counts, isotonic_regression(means, weights=counts).x, shape)
    solver = PenalisedPathSolver(line, *normalise_slopes(shape))
    values = solver.solve(rise_penalty=0.0, fall_penalty=math.inf)
    return FitResult(values, sum_losses(values, line.labels, *shape))


class Monotone(LineClass):
    """Non-decreasing functions from a line to the label range.

    Only the order of the examples matters, so they may be exact.

    Notes
    -----
    The best loss is an isotonic regression, exact under the absolute, squared, pinball and log
    losses. It costs a sort and one linear pass.

    References
    ----------
    Ayer, Brunk, Ewing, Reid and Silverman (1955). Barlow and Brunk (1972), for log loss.

    Examples
    --------
    >>> from simlab.losses import Squared
    >>> Monotone().best(np.array([0.1, 0.9]), np.array([1.0, 0.0]), Squared())
    Best(loss=0.5, gap=0.0)
    """

    def fit(self, line: Line, shape: LossShape) -> FitResult:
        return fit_monotone(line, shape)

    def _has_only_order_constraints(self) -> bool:
        return True

    def sample(self, rng: np.random.Generator) -> Member:
        values = rng.uniform(*self.game.label_range, rng.integers(4, 17))
        return sample_step_function(self.game, rng, np.sort(values))

    def greatest_variation(self) -> float:
        return self.game.label_width

    def compute_log_cover(self, points: int, scale: float) -> tuple[float, float]:
        """Bound ln of the sup-norm covering number at `scale`, on any `points` examples."""
        # Rounding to `level_count` levels is a cover, and as many levels fit over 2·scale apart.
        level_count = count_segments(self.game.label_width, 2 * scale)
        log_size = compute_log_monotone_count(points, level_count)
        return log_size, log_size
