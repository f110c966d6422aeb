"""Primal and dual bounds on the best loss of a Hölder function of order at most 1.

The dual has one flow for each pair of examples. Only pairs that have been violated are stored.
"""

from collections.abc import Sequence

import numpy as np

from simlab.arrays import Floats, Integers
from simlab.compiler import jit
from simlab.core.cost import CHECKPOINTS_HINT, Cost
from simlab.solvers.best import Best
from simlab.solvers.envelopes import HolderCondition, build_kd_tree, find_nearest_member
from simlab.solvers.grouped_examples import GroupedExamples

_RELAXATION_FACTOR = 1.5
_MAX_ITERATIONS = 200
_MAX_STEPS = 2 * 10**9
_TOLERANCE_DOUBLING_STEPS = 5 * 10**7  # steps after which the tolerance has doubled


def solve_holder(data: GroupedExamples, condition: HolderCondition, tolerance: float) -> Best:
    """Bracket the best loss on `data`. The accepted gap grows from `tolerance` with the cost."""
    order, boxes = build_kd_tree(data.points)
    data = data._replace(
        points=data.points[order], counts=data.counts[order], means=data.means[order]
    )
    size, values = len(order), data.means.copy()
    pairs, flows = np.zeros((0, 2), np.int64), np.zeros(0)
    upper, lower, steps = np.inf, data.within_group_loss, 0

    for iteration in range(_MAX_ITERATIONS):
        member, violated = find_nearest_member(data.points, boxes, values, condition)
        upper = min(upper, data.compute_loss(member))
        max_gap = tolerance * (1 + steps / _TOLERANCE_DOUBLING_STEPS)
        if upper - lower <= max_gap or steps > _MAX_STEPS:
            break
        candidates = np.vstack((pairs[flows > 0], violated))
        indices = np.unique(candidates @ (size, 1), return_index=True)[1]
        # Shuffle the pairs: in sorted order, a change would propagate in one direction only.
        indices = indices[np.argsort(indices * 0.6180339887498949 % 1)]
        pairs = candidates[indices]
        flows = np.append(flows[flows > 0], np.zeros(2 * size))[indices]
        offsets = data.points[pairs[:, 0]] - data.points[pairs[:, 1]]
        distances = np.linalg.norm(offsets, np.inf if condition.uses_sup_metric else None, axis=1)
        max_changes = condition.constant * distances**condition.order
        sweeps = 10 * (iteration + 1)
        _relax_flows(pairs, max_changes, 1 / data.counts, flows, values, sweeps)
        steps += sweeps * len(pairs)
        duals = np.bincount(pairs[:, 0], flows, size) - np.bincount(pairs[:, 1], flows, size)
        support = float(flows @ max_changes)
        lower = max(lower, data.compute_dual_bound(duals.astype(np.float64), support))
    return Best(upper, max(upper - lower, 0.0))


def estimate_holder_cost(dimension: int, rounds: Sequence[int]) -> Cost:
    """Estimate the cost of a search for violated pairs at each checkpoint in `rounds`."""
    seconds = sum(2e-3 + 5e-5 * count + 2e-9 * dimension * count**2 for count in rounds)
    return Cost(seconds, (1000 + 100 * dimension) * rounds[-1], CHECKPOINTS_HINT)


@jit
def _relax_flows(
    pairs: Integers, limits: Floats, inverses: Floats, flows: Floats, values: Floats, sweeps: int
) -> None:
    """Update `flows` and `values` by over-relaxed coordinate ascent (Hildreth, 1957).

    `limits` is the maximum difference within each pair, and `inverses` is 1/count for each point.
    """
    for _ in range(sweeps):
        for pair in range(len(pairs)):
            high, low = pairs[pair, 0], pairs[pair, 1]
            excess = values[high] - values[low] - limits[pair]
            change = _RELAXATION_FACTOR * excess / (inverses[high] + inverses[low])
            change = max(change, -flows[pair])
            flows[pair] += change
            values[high] -= change * inverses[high]
            values[low] += change * inverses[low]
