"""A transductive learner in any dimension: a chaining tree of the examples' bounding boxes."""

import numpy as np

import simlab
from simlab.arrays import Example, Floats, Integers
from simlab.spaces.labels import to_point_rows
from simlab.toolkit import jit

from .coin_betting import ERROR_TOLERANCE, VISITS, compute_betting_regret, get_no_bound_reason
from .forest import Forest

_WINDOW_RATIO = 16  # between the last rounds of consecutive windows
_MAX_DEPTH = 64
# Relative to a side. Ties between sides, or with a cut, resolve identically whatever the units.
_TIE_TOLERANCE = 1e-6
_STEP, _RADIUS, _SIZE = range(3)


@jit
class BoxTree(simlab.TransductiveLearner):
    """A chaining tree on the known examples, in any dimension.

    Each node is the bounding box of its examples, and is split at the middle of its longest side.
    So the tree ignores the declared bounds, and has no node in an empty region. Each node has a
    coin bettor, as in `dyadic_tree`.

    The rounds are read in windows that end at T, T/16, T/256 and so on. Each window has a new tree,
    so an early restart discards little work.

    Notes
    -----
    Against `lipschitz` in n dimensions, regret is of order √T for n ≤ 2 and T^((n−1)/n) for n > 2,
    up to logarithms, which corrects Corollary 3.5. Regret is lower if the examples lie in clusters
    or near a curve. The bound is computed from the boxes, and needs a convex loss and a class of
    continuous functions. A round costs O(n·depth), with a depth of at most 64. Memory is O(T).

    References
    ----------
    "Transductive and Learning-Augmented Online Regression", Corollary 3.5.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 500, "function_class": {"type": "lipschitz", "constant": 1},
    ...     "learners": {"learner": "box_tree"},
    ...     "adversary": {"type": "stochastic", "dimension": 2}})
    >>> game.regret < game.bound
    True
    """

    def check_game(self) -> None:
        self.game.require_distances()
        self.game.loss.require_slope()

    def start(self) -> None:
        self._forest, self._leaves = Forest(self.game), np.empty(self.game.horizon, np.int64)
        self._horizon, self._read_count = self.game.horizon, 0
        self._windows: list[tuple[int, Floats]] = []
        """Each window's root in the forest, and the boxes of its nodes."""
        self._past_epoch_regret = 0.0

    def predict(self, t: int, x: Example) -> float:
        while t >= self._read_count:
            self._read_window()
        return self._forest.predict(self._leaves[t])

    def update(self, t: int, x: Example, y: float) -> None:
        while t >= self._read_count:
            self._read_window()
        self._forest.learn(self._leaves[t], y)

    @simlab.uncompiled
    def start_epoch(self, first: int, horizon: int) -> bool:
        if not get_no_bound_reason(self.game):
            self._past_epoch_regret = self._compute_regret()
        self._horizon, self._read_count, self._windows = horizon, 0, []
        return True

    def bound(self) -> float | None:
        if reason := get_no_bound_reason(self.game):
            return self.no_bound(reason)
        return self.game.loss.lipschitz() * self.game.label_width * self._compute_regret()

    @simlab.uncompiled
    def _read_window(self) -> None:
        first, stop = self._read_count, self._horizon
        while stop > _WINDOW_RATIO**2 and stop // _WINDOW_RATIO > first:
            stop //= _WINDOW_RATIO
        root = 1 + sum(len(boxes) for _, boxes in self._windows)
        points = to_point_rows(self.sequence.get_values(first, stop))
        leaves, parents, boxes = _build_boxes(points, root)
        self._forest.add_tree(root, parents, np.sqrt(boxes[:, _SIZE] / (stop - first)) / 2)
        self._windows.append((root, boxes))
        self._leaves[first:stop], self._read_count = leaves, stop

    def _compute_regret(self) -> float:
        """Compute the regret bound in label ranges, for a loss with Lipschitz constant 1."""
        regret = sum(self._compute_window_regret(root, boxes) for root, boxes in self._windows)
        return self._past_epoch_regret + regret

    def _compute_window_regret(self, root: int, boxes: Floats) -> float:
        forest, game, nodes = self._forest, self.game, slice(root, root + len(boxes))
        visits, changes = forest.nodes[nodes, VISITS].copy(), boxes[:, :_SIZE].copy()
        # `greatest_change` dominates the cost, so skip unvisited nodes and zero distances.
        indices = (changes * visits[:, None]).nonzero()
        changes[indices] = list(map(game.function_class.greatest_change, changes[indices].tolist()))
        parents, wealth = forest.parents[nodes] - root, forest.initial_wealth[nodes]
        return _compute_pruned_regret(parents, wealth, visits, changes / game.label_width)


@jit
def _build_boxes(points: Floats, root: int) -> tuple[Integers, Integers, Floats]:
    """Build a tree on `points`, and return their leaves, the nodes' parents and the nodes' boxes.

    `points` is permuted in place. Nodes are numbered from `root`, whose parent is 0. A box is a row
    of three values: the distance from its parent's centre to its own, its radius, and its point
    count.
    """
    count, dimension = points.shape
    rounds, leaves = np.arange(count), np.empty(count, np.int64)
    parents, boxes = np.zeros(2 * count, np.int64), np.zeros((2 * count, 3))
    centres = np.zeros((_MAX_DEPTH + 2, dimension))  # along the path to the current node
    low, high = np.empty(dimension), np.empty(dimension)
    stack = np.zeros((_MAX_DEPTH + 2, 4), np.int64)
    stack[0, 1], top, node = count, 1, -1
    while top:
        top, node = top - 1, node + 1
        first, stop, depth = stack[top, 0], stack[top, 1], stack[top, 2]
        parents[node] = stack[top, 3]
        for axis in range(dimension):
            low[axis] = high[axis] = points[first, axis]
        for index in range(first + 1, stop):
            for axis in range(dimension):
                low[axis] = min(low[axis], points[index, axis])
                high[axis] = max(high[axis], points[index, axis])
        step = diagonal = longest = 0.0
        split_axis = 0
        for axis in range(dimension):
            side = high[axis] - low[axis]
            centre = centres[depth + 1, axis] = low[axis] + side / 2
            step = np.hypot(step, centre - centres[depth, axis])
            diagonal = np.hypot(diagonal, max(high[axis] - centre, centre - low[axis]))
            if side > longest * (1 + _TIE_TOLERANCE):
                longest, split_axis = side, axis
        boxes[node, _STEP], boxes[node, _RADIUS], boxes[node, _SIZE] = step, diagonal, stop - first
        if longest == 0 or depth == _MAX_DEPTH:
            for index in range(first, stop):
                leaves[rounds[index]] = root + node
            continue
        middle = first
        for index in range(first, stop):
            is_below = points[index, split_axis] - low[split_axis] <= longest * (
                0.5 - _TIE_TOLERANCE
            )
            rounds[index], rounds[middle] = rounds[middle], rounds[index]
            for axis in range(dimension):
                value = points[index, axis]
                points[index, axis], points[middle, axis] = points[middle, axis], value
            middle += is_below
        stack[top, 0], stack[top, 1] = middle, stop
        stack[top + 1, 0], stack[top + 1, 1] = first, middle
        stack[top, 2] = stack[top + 1, 2] = depth + 1
        stack[top, 3] = stack[top + 1, 3] = root + node
        top += 2
    return leaves, parents[: node + 1], boxes[: node + 1]


@jit
def _compute_pruned_regret(
    parents: Integers, wealth: Floats, visits: Floats, changes: Floats
) -> float:
    """Compute the regret bound against a member's values at the box centres of the best pruning.

    `changes` holds a member's maximum change over each box's step and over its radius. Node 0 is
    the root, and parents precede their children.
    """
    child_costs, has_children = np.zeros(len(parents)), np.zeros(len(parents), np.bool_)
    cost = total_wealth = 0.0
    for node in range(len(parents) - 1, -1, -1):
        if not visits[node]:
            continue
        weight = min(changes[node, _STEP], 1.0) if node else 0.5
        leaf_cost = visits[node] * min(changes[node, _RADIUS], 1.0)
        subtree_cost = min(leaf_cost, child_costs[node]) if has_children[node] else leaf_cost
        cost = compute_betting_regret(wealth[node], weight, visits[node]) + subtree_cost
        # Below the pruning the comparator is 0, so a bettor loses at most its initial wealth.
        total_wealth += wealth[node]
        if node:
            child_costs[parents[node]] += cost
            has_children[parents[node]] = True
    return float(cost + total_wealth + visits[0] * ERROR_TOLERANCE)
