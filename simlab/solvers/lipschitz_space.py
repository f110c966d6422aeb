"""The best Lipschitz function of vectors.

Under a pinball loss the dual is a circulation: flow enters at a label, moves between examples at
the cost of their distance, and leaves at a lower label. A pair gets an arc once it is violated.
"""

import numpy as np
lazy from scipy.spatial import KDTree

from simlab.arrays import Examples, Floats, Integers
from simlab.solvers.best import Best
from simlab.solvers.envelopes import HolderCondition, build_kd_tree, find_nearest_member
from simlab.solvers.grouped_examples import compute_tolerance, group_examples
from simlab.solvers.holder_fit import solve_holder
from simlab.solvers.loss_shape import LossShape
from simlab.solvers.network_simplex import CAPACITY, COST, FLOW, HEAD, TAIL, ArcTable, FlowNetwork
from simlab.solvers.sorted_rounds import normalise_slopes, sum_losses

_NEIGHBOUR_COUNT = 8
_MAX_ITERATIONS = 200
_ROUNDING_TOLERANCE = 1e-12  # fraction of the label spread, per round


def solve_lipschitz(points: Examples, labels: Floats, shape: LossShape) -> Best:
    """Bracket the best loss of a 1-Lipschitz function. Scale `points` for other constants."""
    spread = float(np.ptp(labels))
    if spread == 0:
        return Best(0.0)
    points, labels = points / spread, (labels - labels.min()) / spread
    if shape.curvature:
        # The tolerance is in units of half the spread, squared.
        gap = compute_tolerance(len(labels), 1.0, points.shape[1]) / 4
        loss, gap = solve_holder(group_examples(points, labels), HolderCondition(), gap)
        unit = shape.curvature * spread**2
    else:
        over, under = normalise_slopes(shape)
        loss, gap = _solve_pinball(points, labels, over, under)
        unit = spread * shape.over / over
    return Best(unit * loss, unit * gap)


def _solve_pinball(points: Floats, labels: Floats, over: float, under: float) -> Best:
    points, groups = np.unique(points, axis=0, return_inverse=True)
    order, boxes = build_kd_tree(points)
    points, groups = points[order], order.argsort()[groups]
    network = _build_label_network(groups + 1, labels, over, under)
    pairs = _find_neighbour_pairs(points)
    for _ in range(_MAX_ITERATIONS):
        _add_arcs(network, points, pairs)
        network.solve()
        values = network.potentials[1:].clip(0, 1)
        member, pairs = find_nearest_member(points, boxes, values, HolderCondition())
        upper = sum_losses(member[groups], labels, 0.0, over, under)
        gap = upper - _compute_dual_bound(network)
        if gap <= _ROUNDING_TOLERANCE * len(labels) * min(over, under):
            return Best(upper)
        if not len(pairs):
            break
    return Best(upper, gap)


def _build_label_network(nodes: Integers, labels: Floats, over: float, under: float) -> FlowNetwork:
    """Build a network with one arc to and one arc from the root per distinct (node, label)."""
    rows, counts = np.unique(np.column_stack((nodes, labels)), axis=0, return_counts=True)
    nodes, labels = rows[:, 0].astype(np.int64), rows[:, 1].astype(np.float64)
    roots = np.zeros_like(nodes)
    arcs = ArcTable.from_endpoints(
        np.append(nodes, roots),
        np.append(roots, nodes),
        np.append(labels, -labels),
        np.append(over * counts, under * counts),
    )
    return FlowNetwork(arcs, np.unique(nodes, return_index=True)[1])


def _find_neighbour_pairs(points: Floats) -> Integers:
    count = min(_NEIGHBOUR_COUNT + 1, len(points))
    nearest = np.reshape(KDTree(points).query(points, count)[1], (-1, count))[:, 1:].ravel()
    pairs = np.column_stack((np.arange(len(points)).repeat(count - 1), nearest))
    pairs = pairs[nearest < len(points)]  # KDTree returns len(points) if the distance overflows
    return np.concatenate((pairs, pairs[:, ::-1]))


def _add_arcs(network: FlowNetwork, points: Floats, pairs: Integers) -> None:
    tails, heads = np.divmod(np.unique(pairs @ (len(points), 1)), len(points))
    distances = np.linalg.norm(points[tails] - points[heads], axis=1)
    is_near = distances < 1  # values are in [0, 1], so other pairs cannot be violated
    tails, heads, costs = tails[is_near] + 1, heads[is_near] + 1, distances[is_near]
    network.add_arcs(ArcTable.from_endpoints(tails, heads, costs, np.full(len(costs), np.inf)))


def _compute_dual_bound(network: FlowNetwork) -> float:
    """Return the weak-duality lower bound of `network`, with unbalanced flow at maximum cost."""
    ints, floats = network.arcs
    flows, size = floats[:, FLOW].clip(0, floats[:, CAPACITY]), len(network.potentials)
    surplus = np.bincount(ints[:, TAIL], flows, size) - np.bincount(ints[:, HEAD], flows, size)
    return max(float(-(flows * floats[:, COST]).sum() - np.abs(surplus[1:]).sum()), 0.0)
