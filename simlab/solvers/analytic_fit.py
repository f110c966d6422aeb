"""Primal and dual bounds on the best loss of an analytic function of bounded modulus."""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from simlab.arrays import Examples, Floats
from simlab.solvers.best import Best
from simlab.solvers.least_squares import LeastSquares, factorise_prefixes
from simlab.spaces.domains import AnalyticDomain, ComplexArray
from simlab.spaces.labels import get_label_radius, to_label_rows, to_point_rows

_MIN_DEGREE = 32
_MAX_REFINED_DEGREE = 128
_MAX_DEGREE = 256
_CONSTRAINTS_PER_DEGREE = 6  # on each boundary curve
_FINE_GRID_SIZE = 2**15  # number of points on each curve at which the modulus is certified


class BoundaryBasis:
    """The basis of `domain` up to `degree`, scaled to the unit ball, with real weights."""

    def __init__(self, domain: AnalyticDomain, degree: int) -> None:
        self._domain, self._degree = domain, degree
        self._series = self._expand_basis(domain.compute_boundary_series(degree))
        self._frequencies = np.arange(-degree, degree + 1)
        self.weight_count = self._series.shape[2]
        grid = self._evaluate_on_grid(self._series, _CONSTRAINTS_PER_DEGREE * degree)
        self.grid = grid.reshape(-1, self.weight_count)
        """The basis values at evenly spaced points of each curve, with one row for each point."""

    def build_design(self, points: Floats) -> ComplexArray:
        """Return the matrix from weights to values at `points`, in the labels' units."""
        basis = self._domain.evaluate_basis(points, self._degree)
        return self._domain.radius * self._expand_basis(basis)

    def compute_supremum(self, weights: Floats) -> float:
        """Bound the modulus of the function with `weights` on the boundary, hence in the domain."""
        moduli, slack = self._compute_moduli(self._series @ weights)
        return float((moduli.max(axis=1) + slack).max())

    def decompose_form(self, form: Floats, masses: ComplexArray) -> tuple[float, float]:
        """Split the linear form `form` into an integral over the boundary and a remainder.

        The density is `masses` on the grid without the frequencies above the degree, so it is
        orthogonal to a member's higher terms. Return an upper bound on the L¹ norm of the density,
        and the norm of the remainder.
        """
        spectrum = np.fft.fft(masses.reshape(len(self._series), -1))[:, self._frequencies]
        moduli, slack = self._compute_moduli(spectrum)
        remainder = form - np.einsum("cf,cfw->w", spectrum.conj(), self._series).real
        return float((moduli.mean(axis=1) + slack).sum()), float(np.linalg.norm(remainder))

    def _compute_moduli(self, spectrum: ComplexArray) -> tuple[Floats, Floats]:
        """Return the moduli of `spectrum` on a fine grid, and each curve's interpolation error."""
        slack = abs(spectrum) @ self._frequencies**2 * (2 * math.pi / _FINE_GRID_SIZE) ** 2 / 8
        return np.abs(self._evaluate_on_grid(spectrum, _FINE_GRID_SIZE)), slack

    def _evaluate_on_grid(self, spectrum: ComplexArray, point_count: int) -> ComplexArray:
        padded = np.zeros((len(spectrum), point_count, *spectrum.shape[2:]), np.complex128)
        padded[:, self._frequencies] = spectrum
        return np.fft.ifft(padded, axis=1, norm="forward")

    def _expand_basis(self, basis: Floats | ComplexArray) -> ComplexArray:
        blocks = (basis, 1j * basis) if self._domain.has_complex_weights else (basis + 0j,)
        return np.asarray(np.concatenate(blocks, axis=-1))


def solve_analytic(
    domain: AnalyticDomain, examples: Examples, labels: Floats, rounds: Sequence[int]
) -> list[Best]:
    """Bracket the best loss on the first n rounds, for each n in `rounds`."""
    radius = get_label_radius(domain.game, domain.centre)
    tolerance = 1e-6 * radius / (domain.radius * rounds[-1])
    degree = bisect_left(
        range(_MAX_DEGREE), True, key=lambda k: domain.compute_tail_bound(k) <= tolerance
    )
    degree = max(degree, _MIN_DEGREE)
    brackets = _compute_brackets(domain, degree, examples, labels, rounds)
    # Where the modulus constraint is active, terms that are tiny at the examples can still matter.
    while 2 * degree <= _MAX_REFINED_DEGREE:
        degree *= 2
        if wide := [count for count in rounds if brackets[count].gap > radius**2 / 50]:
            for count, refined in _compute_brackets(domain, degree, examples, labels, wide).items():
                brackets[count] = min(brackets[count], refined, key=lambda bracket: bracket.gap)
    return [brackets[count] for count in rounds]


def _compute_brackets(
    domain: AnalyticDomain, degree: int, examples: Examples, labels: Floats, rounds: Sequence[int]
) -> dict[int, Best]:
    game, boundary = domain.game, BoundaryBasis(domain, degree)
    radius = get_label_radius(game, domain.centre)

    def build_rows(block: slice) -> tuple[Floats, Floats]:
        values = boundary.build_design(to_point_rows(examples[block]))
        targets = to_label_rows(labels[block], game, domain.centre)
        design = np.vstack((values.real, values.imag)) if game.complex_labels else values.real
        return design, targets.T.reshape(-1, 1)

    tail = domain.radius * domain.compute_tail_bound(degree)
    return {
        count: _compute_bracket(problem, boundary, tail * math.sqrt(count), radius)
        for count, problem in zip(rounds, factorise_prefixes(build_rows, rounds), strict=True)
    }


def _compute_bracket(
    problem: LeastSquares, boundary: BoundaryBasis, tail: float, radius: float
) -> Best:
    """Bracket the best loss. `tail` bounds the norm of a member's truncated terms."""

    def compute_lower(weights: Floats, masses: ComplexArray) -> float:
        form = problem.correlate_residuals(weights)[:, 0]
        integral, remainder = boundary.decompose_form(form, masses)
        tail_term = tail * math.sqrt(problem.compute_loss(weights))
        return problem.compute_lower_bound(weights, integral + math.hypot(remainder, tail_term))

    def compute_upper(weights: Floats) -> float:
        return problem.compute_loss(weights / max(boundary.compute_supremum(weights[:, 0]), 1))

    # The ball of root mean square 1 contains the class, and its minimiser is often a member.
    weights, masses = problem.solve_in_ball(1.0), np.zeros(len(boundary.grid), complex)
    upper, lower = compute_upper(weights), compute_lower(weights, masses)
    tolerance = 1e-4 * radius**2
    weights = weights * (0.5 / max(boundary.compute_supremum(weights[:, 0]), 0.5))
    penalty = (problem.compute_loss(weights) - lower) / len(boundary.grid)
    while min(upper - lower, 20 * penalty * len(boundary.grid)) > tolerance + 1e-8 * upper:
        weights, masses = _minimise_barrier(problem, boundary.grid, weights, penalty)
        upper = min(upper, compute_upper(weights))
        lower = max(lower, compute_lower(weights, masses))
        penalty /= 10
    return Best(upper, max(upper - lower, 0.0))


def _minimise_barrier(
    problem: LeastSquares, grid: ComplexArray, weights: Floats, penalty: float
) -> tuple[Floats, ComplexArray]:
    """Minimise loss − `penalty`·Σ ln(1 − |F|²) over `grid` by Newton's method.

    Return the weights and the Lagrange multipliers.
    """
    hessian = problem.design.T @ problem.design

    def compute_objective(trial: Floats) -> float:
        slack = 1 - abs(grid @ trial) ** 2
        if slack.min() > 0:
            return float(problem.compute_loss(trial) - penalty * np.log(slack).sum())
        return math.inf

    for _ in range(50):
        values = grid @ weights
        slack = 1 - abs(values) ** 2
        masses = penalty * values / slack
        descent = problem.correlate_residuals(weights) - (grid.conj().T @ masses).real
        radial = (values.conj() * grid).real / slack
        rows = np.vstack((grid.real / np.sqrt(slack), grid.imag / np.sqrt(slack), 2**0.5 * radial))
        step = np.linalg.solve(hessian + penalty * (rows.T @ rows), descent)
        decrement, value, length = float(np.vdot(step, descent)), compute_objective(weights), 1.0
        while length > 1e-6 and (
            compute_objective(weights + length * step) > value - length * decrement / 4
        ):
            length /= 2
        if length <= 1e-6:
            break
        # A first-order update for the full step makes the multipliers nearly stationary.
        masses += penalty * (grid @ step + 2 * values * (radial @ step)) / slack
        weights = weights + length * step
        if decrement <= penalty:
            break
    return weights, masses[:, 0]
