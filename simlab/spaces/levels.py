"""Functions of low smoothness as sums of local polynomials on the cells of a bisection tree."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from simlab.arrays import Floats, Integers
from simlab.compiler import jit, uncompiled
from simlab.spaces.game_protocol import GameLike
from simlab.spaces.labels import compute_excess_loss, get_corners
from simlab.spaces.splines import build_subdivision, fill_splines

MAX_BISECTIONS = 32
"""The maximum number of bisections along one coordinate."""
MAX_LEVELS = 64
_MAX_TREE_VALUES = 2**26  # summed over the nodes of one tree
# A fraction of the box, so that an example on an edge is in the same cell in any units.
_EDGE_TOLERANCE = 2.0**-44


class MultilevelSpace(NamedTuple):
    """A space whose members are `centre` plus a polynomial on each cell of each level.

    Level 0 is a box that starts at the lowest corner of the bounds. Each further level bisects the
    cells of the previous level along one axis. A polynomial is represented in the B-splines of its
    cell.

    Attributes
    ----------
    game : Game
        The game that defines the bounds, the label range and the horizon.
    side_lengths : ndarray
        The side lengths of the box at level 0.
    split_axes : ndarray
        The axis along which each level is bisected.
    degree : int
        The degree of the polynomials along each axis.
    norm_exponent : float
        The exponent p of the ℓp norm in `norm_bounds`.
    norm_bounds : ndarray
        For each level, an upper bound on the ℓp norm of a member's coefficients on all its cells.
    tail_bounds : ndarray
        For each level, an upper bound on the supremum of a member's terms on deeper levels.

    Examples
    --------
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1,
    ... )
    >>> space = build_continuous_space(game, lambda distance: distance)
    >>> space.count_coefficients()[:4].tolist()
    [1.0, 2.0, 4.0, 8.0]
    """

    game: GameLike
    side_lengths: Floats
    split_axes: Integers
    degree: int
    norm_exponent: float
    norm_bounds: Floats
    tail_bounds: Floats

    @property
    def centre(self) -> float:
        """The middle of the label range."""
        return self.game.label_middle

    @property
    def block_size(self) -> int:
        """The number of coefficients on a cell."""
        return int((self.degree + 1) ** self.game.dimension)

    def count_coefficients(self) -> Floats:
        """Count the coefficients that the examples of one game can use.

        Returns
        -------
        ndarray
            The maximum count on each level.
        """
        cell_counts: Floats = np.exp2(np.arange(len(self.norm_bounds)))
        return np.minimum(cell_counts, self.game.horizon) * self.block_size

    def compute_norms(self, power: float) -> Floats:
        """Bound the norm of the coefficients that the examples of one game can use.

        Parameters
        ----------
        power : float
            The exponent p of the ℓp norm.

        Returns
        -------
        ndarray
            An upper bound for each level.
        """
        exponent = max(1 / power - 1 / self.norm_exponent, 0)
        return np.asarray(self.norm_bounds * self.count_coefficients() ** exponent)

    def choose_depth(self, bounds: Floats, values_per_coefficient: int) -> int:
        """Choose the depth of a tree, among the depths that fit in memory.

        Parameters
        ----------
        bounds : ndarray
            The regret bound at each depth, without the excess loss of truncation.
        values_per_coefficient : int
            The number of floats that the learner stores for each coefficient.

        Returns
        -------
        int
            The smallest depth whose bound plus excess loss is within 2% of the minimum.
        """
        sizes = self.count_coefficients().cumsum() * values_per_coefficient
        totals = bounds + compute_excess_loss(self.game, self.centre, self.tail_bounds)
        totals = totals[: max(int((sizes <= _MAX_TREE_VALUES).sum()), 1)]
        return int((totals <= 1.02 * totals.min()).argmax())


def build_continuous_space(game: GameLike, modulus: Callable[[float], Any]) -> MultilevelSpace:
    """Build piecewise constants for the functions that have a given modulus of continuity.

    The functions take values in the label range. The coefficient of a cell is the value at its
    centre minus the value at the centre of its parent.

    Parameters
    ----------
    game : Game
        The game whose settings are read.
    modulus : callable
        Maps a distance to the maximum change of a function over that distance.

    Returns
    -------
    MultilevelSpace
        A space of degree 0 that always bisects the longest side.

    Examples
    --------
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1,
    ... )
    >>> build_continuous_space(game, lambda distance: distance).tail_bounds[:3].tolist()
    [0.5, 0.25, 0.125]
    """
    low, high = get_corners(game)
    sides = high - low
    axes: list[int] = []
    norms, tails = [game.label_width / 2], [modulus(math.hypot(*sides) / 2)]
    for _ in range(min(MAX_BISECTIONS * int((sides > 0).sum()), MAX_LEVELS)):
        axis = int((sides >= sides.max() * (1 - 1e-9)).argmax())
        if axes.count(axis) == MAX_BISECTIONS:
            break
        axes.append(axis)
        sides[axis] /= 2
        norms.append(modulus(sides[axis] / 2))
        tails.append(modulus(math.hypot(*sides) / 2))
    return MultilevelSpace(
        game, high - low, np.array(axes, np.int64), 0, math.inf, np.array(norms), np.array(tails)
    )


@jit(entries=())
class CellTree:
    """The cells of a multilevel space down to a depth, indexed in order of first visit.

    Parameters
    ----------
    space : MultilevelSpace
        The space that defines the cells.
    depth : int
        The number of bisections from the root to a leaf.

    Attributes
    ----------
    nodes : ndarray
        After `find_path`, the indices of the cells that contain the point, from the root down.
    branches : ndarray
        After `find_path`, the half (0 or 1) that contains the point at each bisection.
    values : ndarray
        After `find_path`, the values of the leaf's B-splines at the point.
    subdivisions : ndarray
        For each level and half, the matrix from a cell's coefficients to those of the half.

    Examples
    --------
    >>> import numpy as np
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1,
    ... )
    >>> tree = CellTree(build_continuous_space(game, lambda distance: distance), depth=3)
    >>> weights = tree.grow_capacity(np.zeros(0))
    >>> tree.find_path(np.array([0.7]))
    >>> tree.branches.tolist()
    [1, 0, 1]
    """

    nodes: Integers
    branches: Integers
    values: Floats
    subdivisions: Floats

    def __init__(self, space: MultilevelSpace, depth: int) -> None:
        dimension = space.game.dimension
        self._origin = get_corners(space.game)[0]
        self._scale = 1 / np.where(space.side_lengths > 0, space.side_lengths, np.inf)
        self._axes = space.split_axes[:depth].copy()
        self._children, self._node_count = np.zeros((0, 2), np.int64), 1
        self._position, self._axis_values = np.zeros(dimension), np.zeros(space.degree + 1)
        self.nodes, self.branches = np.zeros(depth + 1, np.int64), np.zeros(depth, np.int64)
        self.values = np.zeros(space.block_size)
        self.subdivisions = np.empty((depth, 2, space.block_size, space.block_size))
        for level, side in np.ndindex(depth, 2):
            axis = self._axes.item(level)
            self.subdivisions[level, side] = build_subdivision(space.degree, dimension, axis, side)

    def find_path(self, point: Floats) -> None:
        """Set `nodes`, `branches` and `values` for `point`. `is_full()` must be False.

        Parameters
        ----------
        point : ndarray
            The coordinates of one example.
        """
        children, axes, position = self._children, self._axes, self._position
        nodes, branches, node = self.nodes, self.branches, 0
        for axis in range(len(position)):
            fraction = (point[axis] - self._origin[axis]) * self._scale[axis]
            position[axis] = min(max(fraction + _EDGE_TOLERANCE, 0.0), 1.0)
        for level in range(len(axes)):
            side = branches[level] = 1 if position[axes[level]] >= 0.5 else 0
            position[axes[level]] = 2 * position[axes[level]] - side
            if children[node, side] == 0:
                children[node, side] = self._node_count
                self._node_count += 1
            node = nodes[level + 1] = children[node, side]
        fill_splines(position, self._axis_values, self.values)

    def is_full(self) -> bool:
        """Return True if `grow_capacity` must be called before the next `find_path`.

        Returns
        -------
        bool
            True if a path of new nodes would exceed the capacity.
        """
        return self._node_count + len(self._axes) > len(self._children)

    @uncompiled
    def grow_capacity(self, array: Floats) -> Floats:
        """Increase the node capacity of the tree and of `array`.

        Parameters
        ----------
        array : ndarray
            An array with one row for each node.

        Returns
        -------
        ndarray
            A copy of `array`, padded with zeros to the new capacity.
        """
        count = (self._node_count + 4 * len(self._axes)) * 3 // 2
        self._children = _pad_rows(self._children, count)
        return _pad_rows(array, count)  # type: ignore[no-any-return]


def _pad_rows(array: Any, row_count: int) -> Any:
    padded = np.zeros((row_count, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    return padded
