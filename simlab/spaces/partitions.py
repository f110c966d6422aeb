"""Partitions of the example space into cells on which class members are nearly constant."""

import math
from collections.abc import Callable

import numpy as np

from simlab.arrays import Floats
from simlab.compiler import jit, uncompiled
from simlab.spaces.game_protocol import GameLike
from simlab.spaces.labels import get_corners

type ModulusFunction = Callable[[float], float]
"""A modulus of continuity: maps a distance to the maximum change of a member."""

# A fraction of a step, so that an example on an edge is in the same cell in any units.
_EDGE_TOLERANCE = 1e-9


@jit
class GridPartition:
    """A uniform grid over the bounds.

    Parameters
    ----------
    game : Game
        The game whose settings are read.
    divisions : int
        The number of cells along the longest side.
    modulus : callable
        Maps a distance to the maximum change of a member over that distance.

    Examples
    --------
    >>> import numpy as np
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1,
    ... )
    >>> GridPartition(game, 4, lambda distance: distance).find_cell(np.array([0.6]))
    2
    """

    def __init__(self, game: GameLike, divisions: int, modulus: ModulusFunction) -> None:
        self._origin, high = get_corners(game)
        sides = high - self._origin
        fractions = sides / (sides.max() or 1)
        self._grid_shape = np.ceil(divisions * fractions).clip(1).astype(np.int64)
        self._cell_sides = sides / self._grid_shape
        self._modulus = modulus
        self.cell_count = math.prod(self._grid_shape.tolist())

    def find_cell(self, point: Floats) -> int:
        """Find the cell that contains `point`.

        Parameters
        ----------
        point : ndarray
            The coordinates of one example.

        Returns
        -------
        int
            The index of the cell, below `cell_count`.
        """
        cell, shape = 0, self._grid_shape
        for axis in range(len(point) - 1, -1, -1):
            if shape[axis] > 1:
                position = (point[axis] - self._origin[axis]) / self._cell_sides[axis]
                index = min(max(int(position + _EDGE_TOLERANCE), 0), shape[axis] - 1)
                cell = cell * shape[axis] + index
        return cell

    @uncompiled
    def get_max_change(self) -> float:
        """Return the maximum change of a member within a cell.

        Returns
        -------
        float
            The maximum difference between a member's values at an example and at its cell's centre.
        """
        return self._modulus(math.hypot(*self._cell_sides) * (0.5 + _EDGE_TOLERANCE))


def get_path_range(game: GameLike) -> tuple[float, float]:
    """Return the initial value of a path and its maximum distance from that value.

    Parameters
    ----------
    game : Game
        The game whose settings are read.

    Returns
    -------
    start, radius : float
        The midpoint of the bounds and half their length.

    Examples
    --------
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(2.0, 6.0), dimension=1,
    ... )
    >>> get_path_range(game)
    (4.0, 2.0)
    """
    low, high = get_corners(game)
    return float(high.max() + low.min()) / 2, float(high.max() - low.min()) / 2


@jit
class PathPartition:
    """A partition of paths by the lattice path that tracks each (Kolmogorov and Tikhomirov).

    The coordinates of an example are the values of a path at evenly spaced times after its start. A
    lattice path moves up or down at the maximum slope in each step. A path within that slope stays
    within one step of its lattice path. Steeper paths may not, so `find_cell` measures the
    distance.

    Parameters
    ----------
    game : Game
        The game whose settings are read.
    step_count : int
        The number of steps of a lattice path. There are 2^`step_count` cells.
    modulus : callable
        Maps a distance to the maximum change of a member over that distance.

    Examples
    --------
    >>> import numpy as np
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(-np.ones(2), np.ones(2)), dimension=2,
    ... )
    >>> partition = PathPartition(game, 2, lambda distance: distance)
    >>> bin(partition.find_cell(np.array([0.5, 0.0])))  # up, then down
    '0b10'
    """

    def __init__(self, game: GameLike, step_count: int, modulus: ModulusFunction) -> None:
        self._start_value, radius = get_path_range(game)
        self._step_size, self._step_count, self._modulus = radius / step_count, step_count, modulus
        self._times = np.arange(1, game.dimension + 1) * step_count / game.dimension
        self._knots = np.arange(1, step_count + 1) * game.dimension / step_count
        self._path, self._lattice_path = np.zeros(game.dimension + 1), np.zeros(step_count + 1)
        self._max_distance = -1.0
        self.cell_count = 2**step_count

    def find_cell(self, point: Floats) -> int:
        """Find the lattice path that tracks `point`, and record the distance between them.

        Parameters
        ----------
        point : ndarray
            The values of one path.

        Returns
        -------
        int
            The index of the cell. Its bits are the steps, with 1 for up.
        """
        path, lattice, step_size = self._path, self._lattice_path, self._step_size
        cell, max_distance = 0, self._max_distance
        for axis in range(len(point)):
            path[axis + 1] = point[axis] - self._start_value
        for k in range(self._step_count):
            value = _interpolate_path(path, self._knots[k])
            is_up = int(value >= lattice[k] - _EDGE_TOLERANCE * step_size)
            cell, lattice[k + 1] = 2 * cell + is_up, lattice[k] + (2 * is_up - 1) * step_size
        for axis in range(len(point)):
            value = _interpolate_path(lattice, self._times[axis])
            max_distance = max(max_distance, abs(path[axis + 1] - value))
        self._max_distance = max_distance
        return cell

    @uncompiled
    def get_max_change(self) -> float:
        """Return the maximum change of a member between a path and its lattice path.

        Returns
        -------
        float
            The modulus at the maximum distance that `find_cell` has measured, or at one step before
            the first call.
        """
        return self._modulus(self._step_size if self._max_distance < 0 else self._max_distance)


type Partition = GridPartition | PathPartition


def _interpolate_path(path: Floats, time: float) -> float:
    """Interpolate `path`, whose values are at the times 0, 1, 2, …, linearly at `time`."""
    index = min(int(time), len(path) - 2)
    fraction = time - index
    return float(path[index] * (1 - fraction) + path[index + 1] * fraction)
