"""The best function in a ball of a kernel's space, by a pivoted Cholesky factor."""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from simlab.arrays import Examples, Floats
from simlab.core.cost import CHECKPOINTS_HINT, Cost
from simlab.solvers.best import Best
from simlab.solvers.least_squares import LeastSquares, estimate_qr_cost, factorise_prefixes
from simlab.spaces.features import PIVOT_TOLERANCE, compute_pivoted_cholesky
from simlab.spaces.labels import to_label_rows, to_point_rows
from simlab.spaces.series import Kernel

_MAX_RANK = 2048
_MAX_FACTOR_SIZE = 2**27
_MAX_EVALUATIONS = 2**32  # kernel evaluations to refine one bracket
_MAX_PASSES = 64
_BLOCK_SIZE = 2**20
_GAP_TOLERANCE = 1e-7  # fraction of the loss of the ball's centre
_ROUNDING_ERROR = 2e-16  # error in u′Ku, as a fraction of trace(K)·‖u‖²


def solve_rkhs(
    space: Kernel, examples: Examples, labels: Floats, rounds: Sequence[int]
) -> list[Best]:
    """Bracket the best loss on the first n rounds, for each n in `rounds`.

    The member lies in the span of the pivots. With K = GG′ + E, any member's inner product with the
    residuals u is at most radius·√(‖G′u‖² + trace(E)·‖u‖²), which gives the lower bound. If the
    rank reaches its limit, E is not small, and the bracket is refined.
    """
    rank = min(_MAX_RANK, _MAX_FACTOR_SIZE // rounds[-1])
    points = to_point_rows(examples[: rounds[-1]])
    factor, _, diagonal = compute_pivoted_cholesky(space, points, rank)

    def get_rows(block: slice) -> tuple[Floats, Floats]:
        return factor[:, block].T, to_label_rows(labels[block], space.game, space.centre)

    brackets = []
    for count, problem in zip(rounds, factorise_prefixes(get_rows, rounds), strict=True):
        weights = problem.solve_in_ball(space.norm)
        loss = problem.compute_loss(weights)
        correlations = problem.correlate_residuals(weights)
        dual_norm = math.sqrt((correlations**2).sum() + diagonal[:count].sum() * loss)
        lower = problem.compute_lower_bound(weights, space.norm * dual_norm)
        if len(factor) == rank and count**2 <= _MAX_EVALUATIONS:
            features, targets = get_rows(slice(count))
            start = features @ weights / (np.linalg.norm(weights) or 1)
            loss, lower = _refine_bracket(space, points[:count], targets, start, loss, lower)
        brackets.append(Best(loss, max(loss - lower, 0.0)))
    return brackets


def _refine_bracket(
    space: Kernel, points: Floats, targets: Floats, start: Floats, upper: float, lower: float
) -> tuple[float, float]:
    """Narrow [`lower`, `upper`] by a Krylov method that multiplies by the full matrix K.

    `start` holds the values of a function of norm 1. The function with values K·u has the maximum
    correlation with the residuals u, which gives a dual bound. That function extends an orthonormal
    basis, whose span contains the next member. The iteration stops when the norm of the new
    direction is near the rounding error, which a large radius would amplify.
    """
    basis, y = start.reshape(-1, 1), targets.reshape(-1, 1)
    blocks = np.array_split(points, math.ceil(len(points) ** 2 / _BLOCK_SIZE))
    pass_count = min(_MAX_EVALUATIONS // len(points) ** 2, _MAX_PASSES)
    rounding = _ROUNDING_ERROR * float(space.compute_diagonal(points).sum())
    for pass_index in range(pass_count + 1):
        residuals = y - basis @ LeastSquares(basis, y).solve_in_ball(space.norm)
        loss = float(np.vdot(residuals, residuals))
        upper = min(upper, loss)
        if pass_index == pass_count or upper - lower <= _GAP_TOLERANCE * np.vdot(y, y):
            break
        u = residuals.reshape(targets.shape)
        values = np.vstack([space.compute_gram(x, points) @ u for x in blocks]).reshape(-1, 1)
        square, projection = max(float(np.vdot(residuals, values)), 0.0), basis.T @ residuals
        # Weak duality, at the best multiple of the residuals.
        support = space.norm * math.sqrt(square + rounding * loss)
        lower = max(lower, max(float(np.vdot(residuals, y)) - support, 0.0) ** 2 / loss)
        remainder = square - float(np.vdot(projection, projection))
        if remainder <= max(1e-9 * square, 1e4 * rounding * loss):
            break
        basis = np.hstack((basis, (values - basis @ projection) / math.sqrt(remainder)))
    return upper, lower


def estimate_rkhs_cost(space: Kernel, rounds: Sequence[int]) -> Cost:
    """Estimate the cost of `solve_rkhs`, with the count of non-negligible terms as the rank."""
    horizon, tolerance = rounds[-1], math.sqrt(PIVOT_TOLERANCE) * space.compute_tail_bound(-1)
    degree = bisect_left(
        range(_MAX_RANK), True, key=lambda k: space.compute_tail_bound(k) <= tolerance
    )
    max_rank = min(_MAX_RANK, _MAX_FACTOR_SIZE // horizon)
    rank = min(space.count_features(degree), max_rank, horizon)
    factor = Cost(horizon * rank * (2e-8 + 2e-10 * rank), 8 * horizon * (rank + 4))
    evaluations = sum(count**2 for count in rounds if rank < count and count**2 <= _MAX_EVALUATIONS)
    seconds = 3 * (rank == max_rank) * evaluations * (1e-8 + 1e-9 * space.game.dimension)
    return factor + estimate_qr_cost(rank, rounds) + Cost(seconds, 0, CHECKPOINTS_HINT)
