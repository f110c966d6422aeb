"""The minimum-cost Lipschitz path within [0, 1], under a quadratic or linear cost.

The dynamic program stores the derivative of the optimal cost, as a function of the path's last
value, as pieces on two stacks: one for each side of its root. A piece is a jump, or a segment whose
slope is the sum of the weights since its creation. Each step pushes a segment of slope 0 on both
stacks, and trims the same length at the limits 0 and 1.
"""

import numpy as np

from simlab.arrays import Floats, Integers
from simlab.compiler import jit

_LENGTH, _WEIGHT_OFFSET, _JUMP = range(3)


def allocate_stacks(point_count: int) -> Floats:
    """Allocate working memory for `find_min_cost_path`, reusable across calls."""
    return np.empty((2, 4 * point_count + 2, 3))


@jit
def find_min_cost_path(
    max_steps: Floats, weights: Floats, linear: Floats, stacks: Floats
) -> Floats:
    """Minimise Σ `weights`·v²/2 − `linear`·v subject to |v[i] − v[i − 1]| ≤ `max_steps[i]`.

    `max_steps[0]` must be 1, and no entry may exceed 1.
    """
    values = np.empty(len(weights))
    bottoms, tops = np.zeros(2, np.int64), np.zeros(2, np.int64)
    minimiser = total = 0.0
    _push_piece(stacks, bottoms, tops, 1, 1.0, 0.0, 0.0)
    for i in range(len(weights)):
        for side in range(2):
            _push_piece(stacks, bottoms, tops, side, max_steps[i], total, 0.0)
            _trim_stack(stacks, bottoms, tops, side, max_steps[i])
        total += weights[i]
        slope = weights[i] * minimiser - linear[i]
        side, remaining = int(slope < 0), abs(slope)
        while remaining > 0 and tops[side] > bottoms[side]:
            top = tops[side] - 1
            length, offset = stacks[side, top, _LENGTH], stacks[side, top, _WEIGHT_OFFSET]
            jump = stacks[side, top, _JUMP]
            rise = jump + length * (total - offset)
            if rise > remaining:
                length, jump = length * (remaining / rise), jump * (remaining / rise)
                stacks[side, top, _LENGTH] -= length
                stacks[side, top, _JUMP] -= jump
            else:
                tops[side] = top
            remaining -= rise
            minimiser += length if side else -length
            _push_piece(stacks, bottoms, tops, 1 - side, length, offset, jump)
        if remaining > 0:  # the minimum is at 0 or 1, with a nonzero derivative
            minimiser = float(side)
            _push_piece(stacks, bottoms, tops, 1 - side, 0.0, total, remaining)
        values[i] = min(max(minimiser, 0.0), 1.0)
    for i in range(len(weights) - 1, 0, -1):
        value, max_step = values[i], max_steps[i]
        values[i - 1] = min(max(values[i - 1], value - max_step), value + max_step)
    return values


@jit(inline="always")
def _push_piece(
    stacks: Floats,
    bottoms: Integers,
    tops: Integers,
    side: int,
    length: float,
    offset: float,
    jump: float,
) -> None:
    top = tops[side]
    can_merge = top > bottoms[side] and stacks[side, top - 1, _WEIGHT_OFFSET] == offset
    if can_merge and (stacks[side, top - 1, _JUMP] > 0) == (jump > 0):
        stacks[side, top - 1, _LENGTH] += length
        stacks[side, top - 1, _JUMP] += jump
    else:
        stacks[side, top, _LENGTH], stacks[side, top, _WEIGHT_OFFSET] = length, offset
        stacks[side, top, _JUMP] = jump
        tops[side] = top + 1


@jit(inline="always")
def _trim_stack(
    stacks: Floats, bottoms: Integers, tops: Integers, side: int, length: float
) -> None:
    while bottoms[side] < tops[side] and stacks[side, bottoms[side], _LENGTH] <= length:
        length -= stacks[side, bottoms[side], _LENGTH]
        bottoms[side] += 1
    if bottoms[side] < tops[side]:
        stacks[side, bottoms[side], _LENGTH] -= length
