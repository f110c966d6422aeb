"""Conversion of arbitrary values at a set of points to the values of a Hölder function.

Values extend to a Hölder function if and only if every pair meets its condition (McShane, 1934).
"""

from typing import NamedTuple

import numpy as np

from simlab.arrays import Floats, Integers
from simlab.compiler import jit

_LEAF_SIZE = 8


class HolderCondition(NamedTuple):
    """The condition |F(x) − F(x′)| ≤ `constant`·‖x − x′‖^`order`, in the ℓ2 or sup norm."""

    order: float = 1.0
    constant: float = 1.0
    uses_sup_metric: bool = False


def build_kd_tree(points: Floats) -> tuple[Integers, Floats]:
    """Build a k-d tree in heap layout. Return the order of `points` and each node's box."""
    size, order = len(points), np.arange(len(points))
    corners = [np.zeros((1, 2, points.shape[1]))]
    for level in range(((size - 1) // _LEAF_SIZE).bit_length() + 1):
        edges = np.arange((1 << level) + 1) * size >> level
        ordered = points[order]
        low, high = (end.reduceat(ordered, edges[:-1]) for end in (np.minimum, np.maximum))
        corners.append(np.stack((low, high), axis=1))
        nodes = np.arange(1 << level).repeat(np.diff(edges))
        keys = ordered[np.arange(size), (high - low).argmax(axis=1)[nodes]]
        order = order[np.lexsort((keys, nodes))]
    return order, np.concatenate(corners)


def find_nearest_member(
    points: Floats, boxes: Floats, values: Floats, condition: HolderCondition
) -> tuple[Floats, Integers]:
    """Return the mean of the two envelopes of `values`, and pairs that violate `condition`.

    Each pair is (index of the high value, index of the low value). `points` must be in the order
    that `build_kd_tree` returns.
    """
    below, lows = _compute_envelope(points, boxes, values, condition)
    above, highs = _compute_envelope(points, boxes, -values, condition)
    indices = np.arange(len(points))
    pairs = np.concatenate((np.column_stack((indices, lows)), np.column_stack((highs, indices))))
    return (below - above) / 2, pairs[pairs[:, 0] != pairs[:, 1]]


@jit
def _compute_envelope(
    points: Floats, boxes: Floats, values: Floats, condition: HolderCondition
) -> tuple[Floats, Integers]:
    """Return the largest member below `values`, and the attaining index for each of `points`."""
    size, leaf_count = len(points), len(boxes) // 2
    minima, starts = np.full(len(boxes), np.inf), np.arange(leaf_count + 1) * size // leaf_count
    for node in range(len(boxes) - 1, 0, -1):
        if node < leaf_count:
            minima[node] = min(minima[2 * node], minima[2 * node + 1])
        else:
            for j in range(starts[node - leaf_count], starts[node - leaf_count + 1]):
                minima[node] = min(minima[node], values[j])
    envelope, sources, stack = np.empty(size), np.empty(size, np.int64), np.empty(128, np.int64)
    source = 0
    for i in range(size):
        # The source of the previous point is a good initial guess, and prunes most of the tree.
        change = _compute_max_change(points[i], points[source], points[source], condition)
        best = values[source] + change
        if values[i] <= best:
            best, source = values[i], i
        stack[0], top = 1, 1
        while top:
            top -= 1
            node = stack[top]
            if minima[node] >= best:
                continue
            change = _compute_max_change(points[i], boxes[node, 0], boxes[node, 1], condition)
            if minima[node] + change >= best:
                continue
            if node < leaf_count:
                first = 2 * node + (minima[2 * node + 1] < minima[2 * node])
                stack[top], stack[top + 1] = first ^ 1, first
                top += 2
                continue
            for j in range(starts[node - leaf_count], starts[node - leaf_count + 1]):
                if values[j] < best:
                    change = _compute_max_change(points[i], points[j], points[j], condition)
                    if values[j] + change < best:
                        best, source = values[j] + change, j
        envelope[i], sources[i] = best, source
    return envelope, sources


@jit(inline="always")
def _compute_max_change(
    point: Floats, low: Floats, high: Floats, condition: HolderCondition
) -> float:
    """Return a member's maximum change from `point` to the nearest point of [`low`, `high`]."""
    order, constant, uses_sup_metric = condition
    square = 0.0
    for axis in range(len(point)):
        side = max(low[axis] - point[axis], point[axis] - high[axis], 0.0) ** 2
        square = max(square, side) if uses_sup_metric else square + side
    return float(constant * (np.sqrt(square) if order == 1 else square ** (order / 2)))
