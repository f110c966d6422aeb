"""The minimum squared loss within a budget of total variation.

As the penalty on variation grows, adjacent groups fuse and never split (Friedman, Hastie, Höfling
and Tibshirani, 2007), and the variation is convex, decreasing and piecewise linear. So Newton's
method reaches the budget's penalty from below, on a decreasing number of groups, and is exact once
a step fuses no groups.
"""

import numpy as np

from simlab.arrays import Floats
from simlab.compiler import jit
from simlab.solvers.loss_shape import LossShape
from simlab.solvers.sorted_rounds import FitResult, SortedRounds, compute_variation, pool_groups


def fit_squared_loss(line: SortedRounds, shape: LossShape, budget: float) -> FitResult:
    counts, means = line.pool_ties()
    if budget == 0:
        counts, means = pool_groups(counts, means, np.zeros(len(counts), np.bool_))
    while (excess := compute_variation(means) - budget) > 0:
        signs = np.sign(np.diff(means)).astype(np.int8)
        sign_changes = np.append(signs, np.int8(0))  # 2 at a local minimum, −2 at a local maximum
        sign_changes[1:] -= signs
        penalty = excess / float((sign_changes**2 / counts).sum())
        is_split = np.diff(_denoise_means(counts, means, penalty)) * signs > 0
        if is_split.all():
            return line.expand_fit(counts, means + penalty * sign_changes / counts, shape)
        counts, means = pool_groups(counts, means, np.append(is_split, True))
    return line.expand_fit(counts, means, shape)


@jit
def _denoise_means(counts: Floats, means: Floats, penalty: float) -> Floats:
    """Minimise Σ count·(value − mean)²/2 + penalty·variation in linear time (Johnson, 2013).

    The derivative of the optimal prefix cost ranges from −`penalty` to `penalty`. Its slope changes
    by `deltas` at `knots`.
    """
    size = len(means)
    floors, ceilings = np.empty(size, np.float64), np.empty(size, np.float64)
    knots, deltas = np.empty(2 * size, np.float64), np.empty(2 * size, np.float64)
    first, last = size, size - 1
    for i in range(size):
        count, mean = counts[i], means[i]
        outer = penalty if i else 0.0
        target = -penalty if i < size - 1 else 0.0

        x = knots[first] if i else mean
        height, slope = count * (x - mean) - outer, count
        while first <= last and height + slope * (knots[first] - x) < target:
            height += slope * (knots[first] - x)
            x, slope, first = knots[first], slope + deltas[first], first + 1
        floor, floor_slope = x + (target - height) / slope, slope

        x = knots[last] if i else mean
        height, slope = count * (x - mean) + outer, count
        while first <= last and height + slope * (knots[last] - x) > penalty:
            height += slope * (knots[last] - x)
            x, slope, last = knots[last], slope - deltas[last], last - 1
        ceiling = max(floor, x + (penalty - height) / slope)

        first, last = first - 1, last + 1
        knots[first], deltas[first] = floor, floor_slope
        knots[last], deltas[last] = ceiling, -slope
        floors[i], ceilings[i] = floor, ceiling
    for i in range(size - 2, -1, -1):
        floors[i] = min(max(floors[i + 1], floors[i]), ceilings[i])
    return floors
