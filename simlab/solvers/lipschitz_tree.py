"""The Lipschitz dynamic program in a splay tree: O(T log T) for every loss and constant.

The derivative of the cost is stored as knots in a splay tree (Sleator and Tarjan, 1985). Each knot
is relative to its parent, so a subtree shifts in O(1) and the minimum can cross many knots at once.

A knot is a pair (value, offset). Under a pinball loss the derivative is a step function that jumps
to `offset` at `value`. Under the squared loss it is a polyline through rounds·value + offset.
"""

from typing import Any, NamedTuple

import numpy as np

from simlab.arrays import Floats
from simlab.compiler import jit
from simlab.solvers.sorted_rounds import Indices

_LEFT, _RIGHT = 0, 1


class _Knot(NamedTuple):
    value: float
    offset: float


@jit(inline="always")
def _shift_knot(knots: Floats, node: int, value: float, offset: float) -> None:
    knots[node, 0] += value
    knots[node, 1] += offset


@jit
def _split_tree(
    knots: Floats,
    children: Indices,
    root: int,
    value_weight: float,
    offset_weight: float,
    target: float,
    low: float,
    high: float,
    outer: Floats,
) -> tuple[_Knot, _Knot]:
    """Split the tree at `root` into weighted sums below `target` and at least `target`.

    Return the nearest knot on each side. The two trees become the children of node 0, which is also
    the null node. Visited knots outside [`low`, `high`] are removed, because their magnitude would
    reduce precision. `outer` stores the last removed knot of each side.
    """
    before = _Knot(outer[_LEFT, 0], outer[_LEFT, 1])
    after = _Knot(outer[_RIGHT, 0], outer[_RIGHT, 1])
    left_tail = right_tail = np.uint32(0)
    node = np.uint32(root)
    value, offset = knots[node, 0], knots[node, 1]
    while node:
        is_left = value_weight * value + offset_weight * offset < target
        inward, outward = np.uint32(is_left), np.uint32(not is_left)
        child = np.uint32(children[node, inward])
        value_step, offset_step = knots[child, 0], knots[child, 1]
        weighted = value_weight * (value + value_step) + offset_weight * (offset + offset_step)
        if child and (weighted < target) == is_left:  # rotate, to halve the path
            inner = np.uint32(children[child, outward])
            children[node, inward], children[child, outward] = inner, node
            knots[inner, 0] += value_step
            knots[inner, 1] += offset_step
            knots[node, 0], knots[node, 1] = -value_step, -offset_step
            node, value, offset = child, value + value_step, offset + offset_step
            child = np.uint32(children[node, inward])
            value_step, offset_step = knots[child, 0], knots[child, 1]
        tail, last = (left_tail, before) if is_left else (right_tail, after)
        if value < low if is_left else value > high:
            outer[outward, 0], outer[outward, 1] = value, offset
            node = np.uint32(0)
        else:
            children[tail, inward] = node
            knots[node, 0] = value - last.value if tail else value
            knots[node, 1] = offset - last.offset if tail else offset
        if is_left:
            left_tail, before = node, _Knot(value, offset)
        else:
            right_tail, after = node, _Knot(value, offset)
        node, value, offset = child, value + value_step, offset + offset_step
    children[left_tail, _RIGHT] = children[right_tail, _LEFT] = 0
    return before, after


@jit
def _join_trees(
    knots: Floats,
    children: Indices,
    outer: Floats,
    node: int,
    knot: _Knot,
    left_shift: _Knot,
    right_shift: _Knot,
) -> None:
    """Shift both subtrees of a split, and join the subtrees under the new root `node` at `knot`."""
    for side, shift in ((_LEFT, left_shift), (_RIGHT, right_shift)):
        children[node, side] = tree = children[0, 1 - side]
        _shift_knot(knots, tree, shift.value - knot.value, shift.offset - knot.offset)
        _shift_knot(outer, side, shift.value, shift.offset)
    knots[node, 0], knots[node, 1] = knot


@jit
def _initialize_tree(
    labels: Floats, knots_per_round: Any
) -> tuple[Floats, Indices, Floats, float, float]:
    """Return an empty tree, its outer knots, and the minimum and maximum of `labels`."""
    min_label = max_label = labels[0]
    for label in labels:
        min_label, max_label = min(min_label, label), max(max_label, label)
    knots = np.empty((knots_per_round * len(labels) + 1, 2), np.float64)
    children = np.empty((knots_per_round * len(labels) + 1, 2), np.int32)
    knots[0, 0] = knots[0, 1] = 0.0
    outer = np.zeros((2, 2), np.float64)
    margin = (max_label - min_label) / 16
    outer[_LEFT, 0], outer[_RIGHT, 0] = min_label - margin, max_label + margin
    return knots, children, outer, min_label, max_label


@jit(inline="always")
def _add_label(
    knots: Floats,
    children: Indices,
    outer: Floats,
    root: int,
    label: float,
    squared: bool,
    over: float,
    under: float,
    low: float,
    high: float,
) -> int:
    """Add the loss of `label` to the cost, and return the new root."""
    if squared:
        _shift_knot(knots, root, 0.0, -label)
        outer[_LEFT, 1] -= label
        outer[_RIGHT, 1] -= label
        return root
    before, _ = _split_tree(knots, children, root, 1.0, 0.0, label, low, high, outer)
    knot = _Knot(label, before.offset + over)
    _join_trees(knots, children, outer, root + 1, knot, _Knot(0.0, -under), _Knot(0.0, over))
    return root + 1


@jit(inline="always")
def _add_end_knot(knots: Floats, children: Indices, root: int, length: float, slope: float) -> int:
    """Add the right end of the zero-slope segment that starts at `root`. Return the new node."""
    end = root + 1
    _shift_knot(knots, children[root, _RIGHT], -length, slope * length)
    children[end, _LEFT], children[end, _RIGHT] = root, children[root, _RIGHT]
    children[root, _RIGHT] = 0
    knots[end, 0], knots[end, 1] = knots[root, 0] + length, knots[root, 1] - slope * length
    knots[root, 0], knots[root, 1] = -length, slope * length
    return end


@jit
def find_minima_by_tree(
    keys: Floats, labels: Floats, constant: float, squared: bool, over: float, under: float
) -> Floats:
    """Return the last value of the best path up to each round, valid at each group's end."""
    knots, children, outer, min_label, max_label = _initialize_tree(labels, np.int64(2))
    low, high, spread = outer[_LEFT, 0], outer[_RIGHT, 0], max_label - min_label
    minima = np.empty(len(labels), np.float64)
    root: Any = np.int64(0)  # a literal 0 would compile the callees twice
    for i in range(len(labels)):
        label, count = labels[i], i + 1.0
        root = _add_label(knots, children, outer, root, label, squared, over, under, low, high)
        minima[i] = label
        step = spread  # a step above the label spread has no further effect
        if i + 1 < len(keys):
            step = min(step, constant * (keys[i + 1] - keys[i]))
        if step == 0:
            continue
        slope = count if squared else 0.0
        before, after = _split_tree(knots, children, root, slope, 1.0, 0.0, low, high, outer)
        minimiser = after.value
        if squared:
            fall, rise = slope * before.value + before.offset, slope * after.value + after.offset
            if rise > fall:
                minimiser -= (after.value - before.value) * rise / (rise - fall)
        minima[i] = minimiser = min(max(minimiser, min_label), max_label)
        root += 1
        left_shift, right_shift = _Knot(-step, slope * step), _Knot(step, -slope * step)
        knot = _Knot(minimiser - step, -slope * (minimiser - step))
        _join_trees(knots, children, outer, root, knot, left_shift, right_shift)
        if squared:
            root = _add_end_knot(knots, children, root, 2 * step, slope)
    return minima


@jit
def find_penalised_limits(
    keys: Floats,
    labels: Floats,
    constant: float,
    squared: bool,
    over: float,
    under: float,
    penalty: float,
) -> Floats:
    """Return the values where the derivative is −`penalty` and `penalty`, for each round.

    `penalty` multiplies the total variation. A step shifts only the knots outside these two values.
    For the last round, both values are the minimiser.
    """
    knots, children, outer, min_label, max_label = _initialize_tree(labels, np.int64(4))
    low, high = outer[_LEFT, 0], outer[_RIGHT, 0]
    limits = np.empty((len(labels), 2), np.float64)
    root: Any = np.int64(0)
    for i in range(len(labels)):
        label = labels[i]
        root = _add_label(knots, children, outer, root, label, squared, over, under, low, high)
        step, slope, level = max_label - min_label, i + 1.0 if squared else 0.0, 0.0
        if i + 1 < len(keys):
            step, level = min(step, constant * (keys[i + 1] - keys[i])), penalty
        for side in range(2):
            sign = 2.0 * side - 1
            limits[i, side] = max_label if side else min_label
            if step == 0:
                continue
            target = sign * level
            before, after = _split_tree(knots, children, root, slope, 1.0, target, low, high, outer)
            fall = slope * before.value + before.offset - target
            rise = slope * after.value + after.offset - target
            x, start, end = after.value, _Knot(0.0, 0.0), _Knot(0.0, 0.0)
            if fall >= 0 or rise < 0:  # the derivative never reaches `target`, so no knot shifts
                x, knot = min_label if fall >= 0 else max_label, before
            else:
                if squared:
                    x -= (after.value - before.value) * rise / (rise - fall)
                shift = _Knot(sign * step, -sign * slope * step)
                start, end = (start, shift) if side else (shift, end)
                knot = _Knot(x + start.value, target - slope * x + start.offset)
            limits[i, side] = min(max(x, min_label), max_label)
            root += 1
            _join_trees(knots, children, outer, root, knot, start, end)
            if squared:
                root = _add_end_knot(knots, children, root, end.value - start.value, slope)
    return limits
