"""The best Lipschitz function within a budget of total variation, by a search for its penalty.

The best path at each penalty gives a lower bound, by weak duality. A convex combination of a path
above the budget and one within it is a member. The search ends when the two bounds agree.
"""

import math
from typing import NamedTuple

import numpy as np

from simlab.arrays import Floats
from simlab.compiler import jit
from simlab.solvers.lipschitz_tree import find_penalised_limits
from simlab.solvers.loss_shape import LossShape
from simlab.solvers.sorted_rounds import FitResult, SortedRounds, compute_variation, sum_losses

_ROUNDING_TOLERANCE = 1e-12  # a relative gap below this is rounding error
_MAX_PROBES = 200


class _PathCandidate(NamedTuple):
    penalty: float
    values: Floats
    loss: float
    variation: float


def fit_within_variation(
    line: SortedRounds, shape: LossShape, constant: float, budget: float, relaxed: FitResult
) -> FitResult:
    """Return the best fit with Lipschitz constant `constant` and total variation at most `budget`.

    `relaxed` is the best fit with the same Lipschitz constant and no limit on total variation.
    """
    if compute_variation(relaxed.values) <= budget or np.ptp(line.labels) == 0:
        return relaxed
    labels = line.labels - line.label_offset
    curvature, over, under = shape

    def make_candidate(penalty: float, values: Floats) -> _PathCandidate:
        loss = sum_losses(values, labels, *shape)
        return _PathCandidate(penalty, values, loss, compute_variation(values))

    def solve_penalised(penalty: float, max_slope: float = constant) -> _PathCandidate:
        keys, level = line.keys, penalty / (2 * curvature or 1)
        limits = find_penalised_limits(keys, labels, max_slope, curvature > 0, over, under, level)
        return make_candidate(penalty, _backtrack_path(keys, limits, max_slope))

    slope = 2 * curvature * float(np.ptp(labels)) + max(over, under)
    infeasible = make_candidate(0.0, relaxed.values - line.label_offset)
    feasible = solve_penalised(slope * len(labels), 0.0)  # a constant is optimal at this penalty
    best, lower = feasible, relaxed.loss if budget else feasible.loss
    for _ in range(_MAX_PROBES):
        if infeasible.variation <= budget:  # the excess was rounding error from the label offset
            return relaxed
        weight = (budget - feasible.variation) / (infeasible.variation - feasible.variation)
        blend = make_candidate(
            0.0, feasible.values + weight * (infeasible.values - feasible.values)
        )
        best = min(best, blend, key=lambda member: member.loss)
        # The intersection of the two tangents to the dual function.
        penalty = (feasible.loss - infeasible.loss) / (infeasible.variation - feasible.variation)
        if best.loss - lower <= _ROUNDING_TOLERANCE * (best.loss + penalty * budget):
            return FitResult(best.values + line.label_offset, best.loss)
        if infeasible.penalty and feasible.penalty > 16 * infeasible.penalty:
            penalty = math.sqrt(infeasible.penalty * penalty)
        probe = solve_penalised(min(max(penalty, infeasible.penalty), feasible.penalty))
        lower = max(lower, probe.loss + probe.penalty * (probe.variation - budget))
        if probe.variation > budget:
            infeasible = probe
        else:
            feasible = probe
    return FitResult(best.values + line.label_offset, best.loss, max(best.loss - lower, 0.0))


@jit
def _backtrack_path(keys: Floats, limits: Floats, constant: float) -> Floats:
    """Recover the path backwards: clip the next value to `limits`, then to the maximum step."""
    values = np.empty(len(keys), np.float64)
    value = values[-1] = limits[-1, 0]
    for i in range(len(keys) - 2, -1, -1):
        max_step = constant * (keys[i + 1] - keys[i])
        target = min(max(value, limits[i, 0]), limits[i, 1])
        value = values[i] = min(max(target, value - max_step), value + max_step)
    return values
