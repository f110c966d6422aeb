"""Fitting an aggregate of 1-Lipschitz functions into [0, 1], one of each coordinate."""

import math
from collections.abc import Callable

import numpy as np

from simlab.arrays import Floats
from simlab.solvers.best import Best
from simlab.solvers.lipschitz_bounded import allocate_stacks, find_min_cost_path
from simlab.solvers.loss_shape import LossShape
from simlab.solvers.sorted_rounds import sum_losses

type AggregateFunction = Callable[[Floats], Floats]
"""Maps the terms, with one row for each coordinate, to one value for each round."""

_ROUNDING_TOLERANCE = 1e-13  # fraction of the label spread, per round
_MAX_SWEEPS = 2000
_WORK_SCALE = 2 * 10**8  # number of fitted values after which the accepted gap is loss/√T
_STEP_UPDATE_INTERVAL = 25  # sweeps between updates of the step size
_ANNEALING_SWEEPS = 60
_PROXIMAL_WEIGHT = 0.002  # keeps a term unchanged in rounds where it does not affect the aggregate


class _CoordinateSolver:
    """A solver for 1-Lipschitz functions of one coordinate of the examples."""

    def __init__(self, column: Floats, stacks: Floats) -> None:
        positions, self._group_indices = np.unique(column, return_inverse=True)
        self._max_steps = np.append(1.0, np.minimum(np.diff(positions), 1.0))
        self._stacks = stacks

    def minimise_cost(self, weights: Floats, linear: Floats) -> Floats:
        """Return the member v that minimises Σ `weights`·v²/2 − `linear`·v, indexed by round."""
        weights = np.asarray(np.bincount(self._group_indices, weights), np.float64)
        linear = np.asarray(np.bincount(self._group_indices, linear), np.float64)
        values = find_min_cost_path(self._max_steps, weights, linear, self._stacks)
        return values[self._group_indices]

    def compute_minorant(self, limits: Floats) -> Floats:
        """Return the largest 1-Lipschitz function that is at most `limits` in every round."""
        minima = np.full(len(self._max_steps), np.inf)
        np.minimum.at(minima, self._group_indices, limits)
        offsets = self._max_steps.cumsum()
        from_left = np.minimum.accumulate(minima - offsets) + offsets
        from_right = np.minimum.accumulate((minima + offsets)[::-1])[::-1] - offsets
        values = np.minimum(from_left, from_right).clip(limits.min(), minima)
        return np.asarray(values[self._group_indices])


def _build_solvers(points: Floats) -> list[_CoordinateSolver]:
    stacks = allocate_stacks(len(points))
    return [_CoordinateSolver(column, stacks) for column in points.T]


def solve_mean(points: Floats, labels: Floats, shape: LossShape) -> Best:
    """Bracket the best loss of a mean of 1-Lipschitz functions, by backfitting.

    For a pinball loss, backfitting runs inside the method of multipliers (Boyd and others, 2011).
    Any feasible slopes of the loss give a lower bound by weak duality, even before convergence. The
    accepted gap grows with the work done.
    """
    if np.ptp(labels) == 0:
        return Best(0.0)
    solvers, (count, size) = _build_solvers(points), points.shape
    curvature, over, under = shape
    ones, zeros = np.ones(count), np.zeros(count)
    terms = np.full((size, count), labels.mean())
    fitted, target, excess = terms[0].copy(), labels, zeros
    tolerance = _ROUNDING_TOLERANCE * count * (curvature + max(over, under)) * float(np.ptp(labels))
    upper, lower, step, previous = math.inf, 0.0, 0.0, (zeros, zeros)
    for sweep in range(1, _MAX_SWEEPS + 1):
        for term, solver in zip(terms, solvers, strict=True):
            fitted -= term / size
            term[:] = solver.minimise_cost(ones, size * (target - fitted))
            fitted += term / size
        _balance_offsets(terms)
        fitted = terms.mean(axis=0)
        upper = min(upper, sum_losses(fitted, labels, *shape))
        if upper <= tolerance:
            return Best(upper)
        if curvature:
            slopes = 2 * curvature * (fitted - labels)
        else:
            step = step or float(np.abs(fitted - labels).mean()) / math.sqrt(over * under)
            shifted = fitted + excess
            excess = (shifted - labels).clip(-under * step, over * step)
            split, slopes = shifted - excess, excess / step
            if sweep % _STEP_UPDATE_INTERVAL == 0:
                # `step` converts slopes to values. Move it towards the ratio of their changes.
                changes = np.linalg.norm(np.subtract((split, slopes), previous), axis=1)
                if sweep > _STEP_UPDATE_INTERVAL and changes.all():
                    step *= float(np.clip(changes[0] / changes[1] / step, 1 / 16, 16)) ** 0.5
                previous, excess = (split, slopes), slopes * step
            target = split - excess
        if sweep % (5 if sweep < _STEP_UPDATE_INTERVAL else _STEP_UPDATE_INTERVAL) == 0:
            minimiser = sum(solver.minimise_cost(zeros, -slopes) for solver in solvers) / size
            quadratic = float(slopes @ slopes) / (4 * curvature) if curvature else 0.0
            lower = max(lower, float(slopes @ (minimiser - labels)) - quadratic)
            work = sweep * size * (count + 400)  # the overhead of a call equals 400 values
            if upper - lower <= max(tolerance, upper / math.sqrt(count) * work / _WORK_SCALE):
                break
    return Best(upper, upper - lower if upper - lower > tolerance else 0.0)


def _balance_offsets(terms: Floats) -> None:
    """Shift `terms` in place, with a constant sum, to balance the slack to the limits 0 and 1."""
    minima = terms.min(axis=1)
    slack = np.maximum(minima + 1 - terms.max(axis=1), 0)
    if slack.any():
        terms += (slack * (minima.sum() / slack.sum()) - minima)[:, None]


def run_local_search(
    points: Floats, labels: Floats, shape: LossShape, aggregate: AggregateFunction
) -> float:
    """Return the minimum loss that a local search finds for `aggregate` (max, min or median).

    Each term fits the residuals of the rounds in which it is within about `bandwidth` of the
    aggregate, by reweighted least squares. The bandwidth decreases geometrically.
    """
    solvers, spread = _build_solvers(points), float(np.ptp(labels))
    curvature, over, under = shape

    def compute_loss(terms: Floats) -> float:
        return sum_losses(aggregate(terms), labels, *shape)

    # If any maximum or minimum fits the labels exactly, the minorants or the majorants do.
    minorants = np.array([solver.compute_minorant(labels) for solver in solvers])
    majorants = np.array([-solver.compute_minorant(-labels) for solver in solvers])
    best = min(compute_loss(minorants), compute_loss(majorants))
    if best <= _ROUNDING_TOLERANCE * len(labels) * (curvature + max(over, under)) * spread:
        return best
    # Start once with equal terms, and then with offset terms in up to three orders.
    levels = np.linspace(-spread / 4, spread / 4, len(solvers))
    staggered = [(np.roll(levels, shift), 0.1) for shift in range(min(len(levels), 3))]
    for offsets, max_bandwidth in [(0 * levels, 0.5), *staggered]:
        terms = np.add.outer(offsets, np.full(len(labels), labels.mean()))
        for bandwidth in spread * np.geomspace(max_bandwidth, 1e-3, _ANNEALING_SWEEPS):
            for term, solver in zip(terms, solvers, strict=True):
                fitted = aggregate(terms)
                residuals = labels - fitted
                proximity = np.exp(-np.abs(term - fitted) / bandwidth)
                if curvature:
                    weights = np.ones(len(labels))
                else:
                    slopes = np.where(residuals > 0, under, over) / (over + under)
                    weights = slopes / np.maximum(np.abs(residuals), bandwidth)
                quadratic = weights * (proximity + _PROXIMAL_WEIGHT)
                linear = quadratic * term + weights * proximity * residuals
                term[:] = solver.minimise_cost(quadratic, linear)
            best = min(best, compute_loss(terms))
    return best
