"""The Lipschitz dynamic program on two heaps, for pinball losses with small integer slopes.

Each side of the minimum stores its breakpoints by depth: the signed position minus the cumulative
allowed change, so a step shifts all of them in O(1). A breakpoint that crosses the minimum is the
nearest on its new side, so it is pushed on a stack. Only new labels need the heap.
"""

import numpy as np

from simlab.arrays import Floats
from simlab.compiler import jit


@jit(inline="always")
def _push_heap(heaps: Floats, side: int, size: int, depth: float) -> None:
    hole = size + 1
    while hole > 1 and heaps[side, hole >> 1] > depth:
        heaps[side, hole] = heaps[side, hole >> 1]
        hole >>= 1
    heaps[side, hole] = depth


@jit(inline="always")
def _pop_heap(heaps: Floats, side: int, size: int) -> None:
    depth, hole = heaps[side, size], 1
    heaps[side, size] = np.inf
    while 2 * hole < size:
        child = 2 * hole + (heaps[side, 2 * hole + 1] < heaps[side, 2 * hole])
        if heaps[side, child] >= depth:
            break
        heaps[side, hole], hole = heaps[side, child], child
    if size > 1:
        heaps[side, hole] = depth


@jit
def find_minima_by_heaps(
    keys: Floats, labels: Floats, constant: float, over: float, under: float
) -> Floats:
    """Return, for each i, the last value of the best path through `labels[: i + 1]`."""
    count = len(labels)
    # Side 0 is the left. Indices start at 1. An empty heap or stack has an infinite top depth.
    heaps = np.empty((2, count + 1), np.float64)
    stacks = np.empty((2, 2 * count + 1, 2), np.float64)  # depths and weights
    sizes, tops = np.zeros(2, np.int64), np.zeros(2, np.int64)
    heaps[0, 1] = heaps[1, 1] = stacks[0, 0, 0] = stacks[1, 0, 0] = np.inf
    minima = np.empty(count, np.float64)
    for i in range(count):
        offset, label = constant * (keys[i] - keys[0]), labels[i]
        side = int(-label - offset < min(heaps[0, 1], stacks[0, tops[0], 0]))
        other, sign = 1 - side, 2.0 * side - 1
        _push_heap(heaps, side, sizes[side], sign * label - offset)
        sizes[side] += 1
        remaining = under if side else over  # the weight that must cross the minimum
        while remaining > 0:
            if heaps[side, 1] < stacks[side, tops[side], 0]:
                tops[side] += 1
                stacks[side, tops[side], 0] = heaps[side, 1]
                stacks[side, tops[side], 1] = over + under
                _pop_heap(heaps, side, sizes[side])
                sizes[side] -= 1
            top = tops[side]
            distance, weight = stacks[side, top, 0] + offset, min(remaining, stacks[side, top, 1])
            remaining -= weight
            stacks[side, top, 1] -= weight
            tops[side] -= stacks[side, top, 1] == 0
            tops[other] += 1
            stacks[other, tops[other], 0], stacks[other, tops[other], 1] = (
                -distance - offset,
                weight,
            )
            minima[i] = sign * distance
    return minima
