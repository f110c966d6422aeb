"""Reference best losses for univariate classes, from general LP and QP solvers.

Tests use them as expected values, and benchmarks as a baseline. There is one variable per distinct
example and, with `variation`, a positive and a negative part per step. The pinball loss adds a
positive and a negative part per residual.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from simlab.arrays import Floats
from simlab.solvers.loss_shape import LossShape


class _ConvexProgram(NamedTuple):
    design: Any
    """The matrix that maps the variables to the function value in each round."""
    equalities: Any
    """The matrix whose product with the variables must be 0."""
    inequalities: Any
    """The matrix whose product with the variables must be at most `limits`."""
    limits: Floats
    bounds: Floats


def solve_reference(
    examples: Floats,
    labels: Floats,
    shape: LossShape,
    *,
    variation: float | None = None,
    constant: float | None = None,
) -> float:
    """Return the best loss given `variation` or `constant`; the default class is monotone."""
    points, groups = np.unique(examples, return_inverse=True)
    size = len(points)
    steps = sparse.eye_array(size - 1, size, k=1) - sparse.eye_array(size - 1, size)
    bounds = np.tile([-np.inf, np.inf], (size, 1))
    equalities: Any
    rows: Any
    if variation is not None:
        slacks = sparse.eye_array(size - 1)
        equalities = sparse.hstack([steps, -slacks, slacks])
        rows = sparse.csr_array([np.repeat([0.0, 1.0], [size, 2 * (size - 1)])])
        limits = np.array([variation])
        bounds = np.vstack([bounds, np.tile([0, np.inf], (2 * (size - 1), 1))])
    elif constant is not None:
        max_steps = constant * np.diff(points)
        equalities = sparse.hstack([steps, -sparse.eye_array(size - 1)])
        rows, limits = sparse.csr_array((0, 2 * size - 1)), np.zeros(0)
        bounds = np.vstack([bounds, np.column_stack([-max_steps, max_steps])])
    else:
        equalities, rows, limits = sparse.csr_array((0, size)), -steps, np.zeros(size - 1)
    design = sparse.eye_array(size, len(bounds), format="csr")[groups]
    program = _ConvexProgram(design, equalities, rows, limits, bounds)
    return (_solve_with_clarabel if shape.curvature else _solve_with_highs)(program, labels, shape)


def _solve_with_highs(program: _ConvexProgram, labels: Floats, shape: LossShape) -> float:
    design, equalities, rows, limits, bounds = program
    count = len(labels)
    slacks = sparse.hstack([-sparse.eye_array(count), sparse.eye_array(count)])
    result = linprog(  # type: ignore[call-overload]  # the stubs omit sparse arrays
        np.repeat([0, shape.over, shape.under], [len(bounds), count, count]),
        A_ub=sparse.hstack([rows, sparse.csr_array((len(limits), 2 * count))]),
        b_ub=limits,
        A_eq=sparse.block_array([[design, slacks], [equalities, None]]),
        b_eq=np.append(labels, np.zeros(equalities.shape[0])),
        bounds=np.vstack([bounds, np.tile([0, np.inf], (2 * count, 1))]),
    )
    if result.status != 0 or result.fun is None:
        raise RuntimeError(f"HiGHS failed: {result.message}")
    return float(result.fun)


def _solve_with_clarabel(program: _ConvexProgram, labels: Floats, shape: LossShape) -> float:
    import clarabel  # type: ignore[import-untyped]

    design, equalities, rows, limits, bounds = program
    identity = sparse.eye_array(len(bounds), format="csr")
    inequalities = sparse.vstack([rows, -identity, identity], format="csr")
    limits = np.concatenate([limits, -bounds[:, 0], bounds[:, 1]])
    finite = np.flatnonzero(np.isfinite(limits))
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
    solution = clarabel.DefaultSolver(
        sparse.csc_matrix(2 * design.T @ design),
        -2 * design.T @ labels,
        sparse.csc_matrix(sparse.vstack([equalities, inequalities[finite]])),
        np.append(np.zeros(equalities.shape[0]), limits[finite]),
        [clarabel.ZeroConeT(equalities.shape[0]), clarabel.NonnegativeConeT(len(finite))],
        settings,
    ).solve()
    if solution.status != clarabel.SolverStatus.Solved:
        raise RuntimeError(f"Clarabel failed: {solution.status}")
    return shape.curvature * float(((design @ np.array(solution.x) - labels) ** 2).sum())
