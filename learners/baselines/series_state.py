"""A learner's state for each series of a table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import simlab
from simlab.arrays import Example
from simlab.toolkit import get_coordinate, jit


@jit(entries=())
class SeriesState:
    """One array per series, each a copy of `initial`. A game without series has one array."""

    def __init__(self, game: simlab.Game, initial: NDArray[Any]) -> None:
        self._has_series, self._series_axis = game.has_series, game.dimension - 1
        self._initial_array, self._arrays = initial, initial[None].copy()

    def get_array(self, x: Example) -> Any:
        """Return the array for the series of `x`. The view is valid until the next call."""
        series = 0
        if self._has_series:
            series = int(get_coordinate(x, self._series_axis))
            if series >= len(self._arrays):
                self._grow_arrays(series)
        return self._arrays[series]

    @simlab.uncompiled
    def _grow_arrays(self, series: int) -> None:
        new_arrays = np.broadcast_to(self._initial_array, (series + 1, *self._initial_array.shape))
        self._arrays = np.ascontiguousarray(np.concatenate([self._arrays, new_arrays]))
