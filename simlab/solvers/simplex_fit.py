"""The best convex combination of a set of forecasts.

Weights sum to 1, so a combination's error is the same combination of the forecasts' errors. The
parameter `errors` has one row for each round and one column for each forecast.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
lazy from scipy.optimize import linprog, nnls

from simlab.arrays import Booleans, Floats
from simlab.solvers.best import Best
from simlab.solvers.least_squares import factorise_prefixes
from simlab.solvers.loss_shape import LossShape

_ROUNDING_TOLERANCE = 1e-9  # fraction of the loss of the best single forecast
_MAX_NEWTON_STEPS = 100
_NEWTON_TOLERANCE = 1e-12  # fraction of the loss
_MAX_RELATIVE_FALL = 0.9
_SAMPLE_STRIDE = 4  # the initial estimate is fitted on every fourth round


def fit_combinations(
    errors: Floats, shape: LossShape, rounds: Sequence[int]
) -> Iterator[tuple[Floats, Best]]:
    """Yield the best weights and their loss, certified by the dual, for each of `rounds`."""
    if not shape.curvature:
        yield from (_solve_pinball(errors[:count], shape.over, shape.under) for count in rounds)
        return
    for problem in factorise_prefixes(lambda rows: (errors[rows], errors[rows, :0]), rounds):
        yield _solve_squared(math.sqrt(shape.curvature) * problem.design)


def solve_log_loss(forecasts: Floats, labels: Floats) -> tuple[Floats, Best]:
    """Return the best weights under log loss and their loss, for `forecasts` in [0, 1].

    The loss is −Σ count·ln(row·weights), with one row for each outcome of each round. Each Newton
    step minimises its quadratic model on the simplex. By convexity, the minimum is no lower than
    the tangent plane at the best vertex.
    """
    rows, counts = np.vstack((forecasts, 1 - forecasts)), np.append(labels, 1 - labels)
    rows, counts = rows[counts > 0], counts[counts > 0]
    weights = np.full(rows.shape[1], 1 / rows.shape[1])

    def compute_loss(weights: Floats) -> float:
        with np.errstate(divide="ignore"):
            return float(0.0 - counts @ np.log((rows @ weights).clip(max=1)))

    if (loss := compute_loss(weights)) == math.inf:
        return weights, Best(loss)
    lower = 0.0
    for _ in range(_MAX_NEWTON_STEPS):
        ratios = rows / (rows @ weights)[:, None]
        lower = max(lower, loss - (counts @ (ratios - 1)).max())
        if loss - lower <= _NEWTON_TOLERANCE * max(loss, 1):
            break
        step = _solve_squared(np.sqrt(counts)[:, None] * (ratios - 2))[0] - weights
        # Limit the fall in each row's probability, since the model is valid only near `weights`.
        step /= max(1, -(ratios @ step).min() / _MAX_RELATIVE_FALL)
        while (new_loss := compute_loss(weights + step)) > loss + _NEWTON_TOLERANCE * max(loss, 1):
            step /= 2
        weights, loss = weights + step, new_loss
    return weights, _make_bracket(loss, lower, max(loss, 1))


def _solve_squared(errors: Floats) -> tuple[Floats, Best]:
    """Find the point of minimum norm in the convex hull of the columns of `errors`.

    If u ≥ 0 minimises ‖errors·u‖² + (Σu − 1)², then u/Σu is that point's weights (Lawson and
    Hanson, 1974).
    """
    norms = np.linalg.norm(errors, axis=0)
    if not norms.min():
        return np.eye(1, len(norms), norms.argmin())[0], Best(0.0)
    scales = norms.min() / norms  # so that an outlying forecast does not reduce precision
    target = np.append(np.zeros(len(errors)), 1.0)
    weights = scales * nnls(np.vstack((errors / norms, scales)), target, maxiter=50 * len(norms))[0]
    weights /= weights.sum()
    residuals = errors @ weights
    loss = float(residuals @ residuals)
    return weights, _make_bracket(loss, 2 * (residuals @ errors).min() - loss, norms.min() ** 2)


def _solve_pinball(errors: Floats, over: float, under: float) -> tuple[Floats, Best]:
    def sum_losses(residuals: Floats) -> Floats:
        return np.asarray(np.maximum(over * residuals, -under * residuals).sum(axis=0))

    weights, slopes = _solve_by_signs(errors, over, under)
    loss = float(sum_losses(errors @ weights))
    return weights, _make_bracket(loss, (slopes @ errors).min(), sum_losses(errors).min())


def _make_bracket(loss: float, lower: float, scale: float) -> Best:
    gap = loss - max(float(lower), 0.0)
    return Best(loss, gap if gap > _ROUNDING_TOLERANCE * scale else 0.0)


def _solve_by_signs(errors: Floats, over: float, under: float) -> tuple[Floats, Floats]:
    """Return the best weights, and the loss's slope in each round, which solves the dual.

    A subsample of the rounds gives approximate weights. Most rounds' errors are then far enough
    from 0 to fix their slopes, and the linear program is solved for the other rounds. A round whose
    fixed sign proves wrong is added to the program (Portnoy and Koenker, 1997).
    """
    count, size = errors.shape
    band = 200 + 2 * math.isqrt(count * size)
    if count <= 2 * band:
        return _solve_dual(errors, np.zeros(count), np.ones(count, bool), over, under)
    estimates = errors @ _solve_by_signs(errors[::_SAMPLE_STRIDE], over, under)[0]
    fixed = np.where(estimates > 0, over, -under)
    # If all the errors of a round have one sign, so has the error of every combination.
    lows, highs = errors.min(axis=1), errors.max(axis=1)
    uncertain = np.flatnonzero((lows < 0) & (highs > 0))
    fixed[(lows >= 0) & (highs > 0)] = over
    nearest = uncertain[np.argsort(abs(estimates[uncertain]) / (highs - lows)[uncertain])]
    is_free = np.zeros(count, bool)
    while True:
        is_free[nearest[:band]] = True
        weights, slopes = _solve_dual(errors, fixed, is_free, over, under)
        is_wrong = ~is_free & (fixed * (errors @ weights) < 0)
        if not is_wrong.any():
            return weights, slopes
        if is_wrong.sum() > band / 4:
            band *= 2
        else:
            is_free |= is_wrong


def _solve_dual(
    errors: Floats, fixed: Floats, is_free: Booleans, over: float, under: float
) -> tuple[Floats, Floats]:
    """Maximise the minimum of slopes·column over `is_free` slopes. Return weights and slopes."""
    slopes = np.where(is_free, 0.0, fixed)
    norms = abs(errors).mean(axis=0)
    if not norms.min():
        return np.eye(1, len(norms), norms.argmin())[0], slopes
    scales, count = norms.min() / norms, int(is_free.sum())
    result = linprog(
        np.append(np.zeros(count), -1.0),
        np.column_stack(((errors[is_free] / -norms).T, scales)),
        slopes @ errors / norms,
        bounds=np.vstack((np.tile([-under, over], (count, 1)), [-np.inf, np.inf])),
        method="highs-ds",
        options={"presolve": False, "dual_feasibility_tolerance": 1e-10},
    )
    if result.status or result.x is None:
        raise ArithmeticError(f"the best convex combination was not found: {result.message}")
    slopes[is_free] = np.clip(result.x[:-1], -under, over)
    weights = scales * np.maximum(-result.ineqlin.marginals, 0)
    return weights / weights.sum(), slopes
