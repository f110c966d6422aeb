"""Primal and dual bounds on the best loss of a spline ball. The dual covers all levels."""

import math
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array, diags_array, hstack

from simlab.arrays import Booleans, Floats, Integers
from simlab.solvers.best import Best
from simlab.solvers.grouped_examples import GroupedExamples
from simlab.solvers.projection import BallProjection
from simlab.spaces.spline_ball import SplineBall, get_dual_exponent

_MAX_DEPTH = 52  # the number of fraction bits in a float
_CHECK_INTERVAL = 25
_MAX_ITERATIONS = 20_000
_MAX_PRODUCTS = 10**10
_TOLERANCE_DOUBLING_PRODUCTS = 5 * 10**8  # products after which the tolerance has doubled


def solve_spline_ball(ball: SplineBall, data: GroupedExamples, tolerance: float) -> Best:
    """Bracket the best loss on `data`. The accepted gap grows from `tolerance` with the cost.

    The method is accelerated projected gradient with restarts (O'Donoghue and Candès, 2015). Weight
    0 is the constant, within ±1, and the others lie in the unit ball. The labels in `data` are
    relative to the middle of the label range.
    """
    count = data.counts.sum()
    spread = math.sqrt(count * data.compute_loss(np.zeros(1)))
    levels = (j for j in range(_MAX_DEPTH) if 4 * spread * ball.compute_tail_bound(j) <= tolerance)
    depth, dual = next(levels, _MAX_DEPTH), get_dual_exponent(ball.norm_exponent)
    design, scales, is_shared = _build_design(ball, data.points, depth)
    tail_factor = (1 - _compute_min_norm(ball) ** dual) ** (1 / dual)
    weighted = (design * data.counts[:, None]).T.tocsr()
    is_tall = design.shape[1] * 2**ball.game.dimension < design.shape[0]
    gram = weighted @ design if is_tall else None
    products = 2 * design.nnz if gram is None else gram.nnz
    projection_cost = 10 if ball.norm_exponent in (1, 2, math.inf) else 200
    products += design.shape[1] * projection_cost

    def apply_gram(weights: Floats) -> Any:
        return weighted @ (design @ weights) if gram is None else gram @ weights

    def compute_bounds(weights: Floats) -> tuple[float, float, float]:
        """Return the loss of `weights`, and the lower bounds with and without deeper levels."""
        values = design @ weights
        duals = data.counts * (data.means - values)
        slopes = design.T @ duals
        # Below the last level, a spline covers one isolated point or some of the shared points.
        isolated = tail_factor * _compute_norm(duals * ~is_shared, dual)
        tail = ball.compute_tail_bound(depth) * np.array([isolated, abs(duals[is_shared]).sum()])
        within = _compute_norm(np.append(slopes[1:], 0), dual)
        total = _compute_norm(np.append(tail, within), dual)
        floor, ceiling = (
            data.compute_dual_bound(duals, abs(slopes[0]) + norm) for norm in (total, within)
        )
        return data.compute_loss(values), floor, ceiling

    # No entry is negative, so this diagonal dominates the Gram matrix (Schur's test). Any positive
    # probe is valid; this one gives larger steps to the coarse levels, whose weights change most.
    probe = (scales / scales[0]) ** -0.25
    metric = apply_gram(probe) / probe
    project, target = BallProjection(metric[1:], ball.norm_exponent), weighted @ data.means
    weights = lookahead = np.zeros(len(metric))
    upper, lower, k = math.inf, 0.0, 0
    for iteration in range(max(min(_MAX_ITERATIONS, _MAX_PRODUCTS // products), 100) + 1):
        if iteration % _CHECK_INTERVAL == 0:
            loss, floor, ceiling = compute_bounds(weights)
            upper, lower = min(upper, loss), max(lower, floor)
            max_gap = tolerance * (1 + iteration * products / _TOLERANCE_DOUBLING_PRODUCTS)
            if upper - lower <= max_gap or upper - ceiling <= max_gap / 2:
                break
        updated = lookahead + (target - apply_gram(lookahead)) / metric
        updated[0], updated[1:] = min(max(updated[0], -1), 1), project(updated[1:])
        step = updated - weights
        k = 0 if (metric * step) @ (lookahead - updated) > 0 else k + 1
        weights, lookahead = updated, updated + k / (k + 3) * step
    return Best(upper, max(upper - lower, 0.0))


def _compute_norm(vector: Floats, power: float) -> float:
    largest = float(abs(vector).max())
    return largest and largest * float(np.linalg.norm(vector / largest, power))


def _compute_min_norm(ball: SplineBall) -> float:
    """Return the minimum dual norm of one level's splines of `ball`, which sum to 1 at a point."""
    return float((ball.degree + 1) ** (-ball.game.dimension / ball.norm_exponent))


def _build_design(
    ball: SplineBall, points: Floats, depth: int
) -> tuple[csr_array, Floats, Booleans]:
    """Return the design matrix, its column scales, and which points share a last-level spline.

    The splines that cover only one point are merged into one column, by their dual norm.
    """
    size, dual, half = len(points), get_dual_exponent(ball.norm_exponent), ball.game.label_width / 2
    blocks, scales = [csr_array(np.full((size, 1), half))], [np.array([half])]
    norms, is_shared = np.zeros(size), np.ones(size, bool)
    for level in range(depth + 1):
        cells, values = ball.evaluate_splines(points, level)
        if is_shared.any():
            rows, splines = np.flatnonzero(is_shared), _index_splines(cells[is_shared], ball.degree)
            sizes = np.bincount(splines.ravel(), (values[rows] > 0).ravel())
            row, column = np.nonzero((sizes[splines] > 1) & (values[rows] > 0))
            columns = (sizes > 1).cumsum()
            entries = values[rows[row], column] * ball.compute_amplitude(level)
            indices = rows[row], columns[splines[row, column]] - 1
            blocks.append(csr_array((entries, indices), shape=(size, columns[-1])))
            scales.append(np.full(columns[-1], ball.compute_amplitude(level)))
            values[rows[row], column] = 0
            is_shared[rows] = np.bincount(row, minlength=len(rows)) > 0
        # Relative to level 0, so that powers do not overflow.
        terms = np.column_stack((norms, values * 0.5 ** (level * ball.decay_exponent)))
        norms = np.linalg.norm(terms, dual, axis=1)
    tail = ~is_shared * _compute_min_norm(ball) * ball.compute_tail_bound(depth)
    norms = np.linalg.norm(np.column_stack((norms, tail / ball.compute_amplitude(0))), dual, axis=1)
    isolated = np.flatnonzero(norms > 1e-100)
    blocks.append(diags_array(norms * ball.compute_amplitude(0), format="csr")[:, isolated])
    scales.append(norms[isolated] * ball.compute_amplitude(0))
    return hstack(blocks, format="csr"), np.concatenate(scales), is_shared


def _index_splines(cells: Floats, degree: int) -> Integers:
    """Return the spline indices of each of `cells`. Adjacent cells share indices."""
    indices = np.zeros((len(cells), 1), np.int64)
    for axis, cell in enumerate(cells.T):
        knots, ranks = np.unique(cell[:, None] + np.arange(degree + 1), return_inverse=True)
        indices = (indices[:, :, None] * len(knots) + ranks[:, None, :]).reshape(len(cells), -1)
        if axis:
            indices = np.unique(indices, return_inverse=True)[1]
    return indices
