"""The minimum-cost circulation in a network to which arcs can be added between solves.

The primal network simplex method, with strongly feasible trees against cycling (Cunningham, 1976)
and block search for the entering arc (Grigoriadis, 1986). Node 0 is the root.
"""

from typing import NamedTuple

import numpy as np

from simlab.arrays import Floats, Integers
from simlab.compiler import jit

TAIL, HEAD, STATE = range(3)
COST, CAPACITY, FLOW = range(3)
FULL, IN_TREE, EMPTY = -1, 0, 1
_PARENT, _ARC, _DEPTH, _CHILD, _NEXT, _PREVIOUS = range(6)
_COST_TOLERANCE = 1e-14  # absolute, for costs and potentials of order 1


class ArcTable(NamedTuple):
    """Two tables with one row for each arc: (tail, head, state) and (cost, capacity, flow)."""

    int_fields: Integers
    float_fields: Floats

    @classmethod
    def from_endpoints(
        cls, tails: Integers, heads: Integers, costs: Floats, capacities: Floats
    ) -> ArcTable:
        """Create arcs from `tails` to `heads` with zero flow."""
        return cls(
            np.column_stack((tails, heads, np.full(len(tails), EMPTY))).astype(np.int64),
            np.column_stack((costs, capacities, np.zeros(len(tails)))),
        )


class FlowNetwork:
    """A flow network and its spanning tree.

    `potentials` is the dual solution: flow on an arc reduces the cost if the potential difference
    of its ends exceeds its cost.
    """

    def __init__(self, arcs: ArcTable, tree_arcs: Integers) -> None:
        """Initialise the spanning tree. `tree_arcs[i]` is an arc from node i + 1 to the root."""
        self.arcs = arcs
        self.potentials = np.append(0.0, arcs.float_fields[tree_arcs, COST])
        arcs.int_fields[tree_arcs, STATE] = IN_TREE
        nodes = np.arange(len(self.potentials))
        self._tree = tree = np.zeros((len(nodes), 6), np.int64)
        tree[1:, _ARC], tree[1:, _DEPTH], tree[0, _CHILD] = tree_arcs, 1, 1
        tree[1:-1, _NEXT], tree[1:, _PREVIOUS] = nodes[2:], nodes[:-1]

    def add_arcs(self, arcs: ArcTable) -> None:
        ints, floats = (np.vstack(pair) for pair in zip(self.arcs, arcs, strict=True))
        self.arcs = ArcTable(ints, floats)

    def solve(self) -> None:
        _run_simplex(*self.arcs, self._tree, self.potentials)


@jit
def _run_simplex(ints: Integers, floats: Floats, tree: Integers, potentials: Floats) -> None:
    count, block = len(ints), 16 + int(np.sqrt(len(ints)) / 4)
    arc = scanned = 0
    while scanned < count:
        entering, min_cost = -1, -_COST_TOLERANCE
        for _ in range(block):
            arc = arc + 1 if arc + 1 < count else 0
            difference = potentials[ints[arc, TAIL]] - potentials[ints[arc, HEAD]]
            reduced_cost = ints[arc, STATE] * (floats[arc, COST] - difference)
            if reduced_cost < min_cost:
                entering, min_cost = arc, reduced_cost
        scanned = scanned + block if entering < 0 else 0
        if entering >= 0:
            _pivot_on_arc(ints, floats, tree, potentials, entering)


@jit(inline="always")
def _pivot_on_arc(
    ints: Integers, floats: Floats, tree: Integers, potentials: Floats, entering: int
) -> None:
    """Augment the flow on the cycle that `entering` closes, and update the spanning tree."""
    state = ints[entering, STATE]
    source, sink = ints[entering, int(state == FULL)], ints[entering, int(state != FULL)]
    # The leaving arc is the last blocking arc on the cycle, counted from its apex.
    down, up = source, sink
    down_slack, up_slack, down_block, up_block = floats[entering, CAPACITY], np.inf, 0, 0
    while down != up:
        is_upward = tree[up, _DEPTH] >= tree[down, _DEPTH]
        node = up if is_upward else down
        arc = tree[node, _ARC]
        slack = floats[arc, FLOW]
        if (ints[arc, TAIL] == node) == is_upward:
            slack = floats[arc, CAPACITY] - slack
        if is_upward:
            if slack <= up_slack:
                up_slack, up_block = slack, node
            up = tree[node, _PARENT]
        else:
            if slack < down_slack:
                down_slack, down_block = slack, node
            down = tree[node, _PARENT]
    amount, blocks_up = max(min(down_slack, up_slack), 0.0), up_slack <= down_slack
    if amount > 0:
        floats[entering, FLOW] += state * amount
        for node, upward in ((source, -amount), (sink, amount)):
            while node != up:
                arc = tree[node, _ARC]
                floats[arc, FLOW] += upward if ints[arc, TAIL] == node else -upward
                node = tree[node, _PARENT]
    blocker = up_block if blocks_up else down_block
    leaving = tree[blocker, _ARC] if blocker else entering
    is_full = (ints[leaving, TAIL] == blocker) == blocks_up if blocker else state == EMPTY
    ints[entering, STATE] = IN_TREE
    ints[leaving, STATE] = FULL if is_full else EMPTY
    floats[leaving, FLOW] = floats[leaving, CAPACITY] if is_full else 0.0
    if blocker:
        top, parent = (sink, source) if blocks_up else (source, sink)
        _reroot_subtree(tree, top, parent, entering, blocker)
        _set_potentials(ints, floats, tree, potentials, top)


@jit(inline="always")
def _reroot_subtree(tree: Integers, node: int, parent: int, arc: int, last: int) -> None:
    """Attach `node` to `parent` by `arc`, and reverse the former path from `node` to `last`."""
    while parent != last:
        old_parent, old_arc = tree[node, _PARENT], tree[node, _ARC]
        previous, next_node = tree[node, _PREVIOUS], tree[node, _NEXT]
        if previous:
            tree[previous, _NEXT] = next_node
        else:
            tree[old_parent, _CHILD] = next_node
        tree[next_node, _PREVIOUS] = previous
        first = tree[parent, _CHILD]
        tree[first, _PREVIOUS] = tree[parent, _CHILD] = node
        tree[node, _NEXT], tree[node, _PREVIOUS] = first, 0
        tree[node, _PARENT], tree[node, _ARC] = parent, arc
        node, parent, arc = old_parent, node, old_arc


@jit(inline="always")
def _set_potentials(
    ints: Integers, floats: Floats, tree: Integers, potentials: Floats, top: int
) -> None:
    """Recompute each potential under `top` from the parent node, to avoid accumulating error."""
    node = top
    while True:
        parent, arc = tree[node, _PARENT], tree[node, _ARC]
        cost = floats[arc, COST]
        potentials[node] = potentials[parent] + (cost if ints[arc, TAIL] == node else -cost)
        tree[node, _DEPTH] = tree[parent, _DEPTH] + 1
        if tree[node, _CHILD]:
            node = tree[node, _CHILD]
            continue
        while node != top and not tree[node, _NEXT]:
            node = tree[node, _PARENT]
        if node == top:
            return
        node = tree[node, _NEXT]
