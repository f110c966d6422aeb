"""Fat-shattering dimensions in closed form, and sets of examples that attain them.

A set is shattered at a scale α if there is a level at each of its examples such that every pattern
of "α/2 above" and "α/2 below" is that of some member. A user's class supplies its own sets by
defining `shattered(scale, most)`, which returns at most `most` examples.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from simlab.arrays import Floats
from simlab.classes.bounded_variation import BoundedVariation
from simlab.classes.lipschitz import Lipschitz
from simlab.classes.monotone import Monotone
from simlab.classes.ramps import Ramps
from simlab.classes.thresholds import Thresholds
from simlab.core.errors import InputError
from simlab.plugins.game import Game

_ROUNDING_FACTOR = 1 + 1e-12  # so that ⌊0.3/0.1⌋ is 3
_MAX_SET_SIZE = 2**62


class FatDimension(NamedTuple):
    """The size of a shattered set, and whether that size is the maximum."""

    size: int
    is_exact: bool


def compute_fat_dimension(
    game: Game, scale: float, max_size: int = _MAX_SET_SIZE
) -> FatDimension | None:
    """Compute the fat-shattering dimension of `game.function_class` within the bounds.

    Parameters
    ----------
    game : Game
        The game whose settings are read.
    scale : float
        The scale α, in the labels' units.
    max_size : int
        The limit on the result. A class that defines `shattered` allocates its set, so the limit
        must then fit in memory.

    Returns
    -------
    FatDimension or None
        The size of a shattered set and whether it is the maximum, or None if unknown.

    Examples
    --------
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=Monotone(), metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1,
    ... )
    >>> compute_fat_dimension(game, scale=0.25)
    FatDimension(size=4, is_exact=True)
    """
    if hasattr(game.function_class, "shattered"):
        return FatDimension(len(_get_custom_set(game, scale, max_size)), is_exact=False)
    counts = _compute_grid_shape(game, scale)
    if counts is None:
        return None
    size = 1
    for count in counts:
        size = min(size * count, max_size)
    return FatDimension(size, is_exact=size == 0 or (game.dimension == 1 and size < max_size))


def build_shattered_set(game: Game, scale: float, max_size: int) -> Floats | None:
    """Build the shattered set whose size `compute_fat_dimension` returns.

    Parameters
    ----------
    game : Game
        The game whose settings are read.
    scale : float
        The scale α, in the labels' units.
    max_size : int
        The maximum number of examples.

    Returns
    -------
    ndarray or None
        The examples, or None if no set is known for `game.function_class`.

    Examples
    --------
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=Monotone(), metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1,
    ... )
    >>> build_shattered_set(game, scale=0.3, max_size=10).tolist()
    [0.0, 0.5, 1.0]
    """
    if hasattr(game.function_class, "shattered"):
        return _get_custom_set(game, scale, max_size)
    counts, fat = _compute_grid_shape(game, scale), compute_fat_dimension(game, scale, max_size)
    if counts is None or fat is None:
        return None
    indices, fractions = np.arange(fat.size), np.full((fat.size, game.dimension), 0.5)
    for axis, count in enumerate(counts):
        if count > 1:
            count = min(count, max_size)
            indices, digits = np.divmod(indices, count)
            fractions[:, axis] = digits / max(count - 1, 1)
    return scale_to_bounds(game, fractions)


def scale_to_bounds(game: Game, fractions: Floats) -> Floats:
    """Map rows of `fractions` in [0, 1] to examples within `game.bounds`."""
    low, high = game.bounds
    examples = np.clip(low + (high - low) * fractions, low, high)
    return np.asarray(examples[:, 0] if game.dimension == 1 else examples)


def count_steps(length: float, scale: float) -> int:
    """Return ⌊`length`/`scale`⌋, with a tolerance for rounding error."""
    return math.floor(min(length / scale * _ROUNDING_FACTOR, _MAX_SET_SIZE))


def _compute_grid_shape(game: Game, scale: float) -> list[int] | None:
    """Return the point count on each axis of a uniform grid that is shattered at `scale`."""
    function_class, width = game.function_class, game.label_width
    sides = np.atleast_1d(game.bounds[1] - game.bounds[0]).tolist()
    if isinstance(function_class, Lipschitz) and game.dimension > 1:
        # A set is shattered iff its points are α/L apart. A grid is not the densest such set.
        counts = [count_steps(function_class.constant * side, scale) + 1 for side in sides]
    elif isinstance(function_class, Lipschitz | BoundedVariation):
        counts = [count_steps(function_class.greatest_variation() or 0.0, scale) + 1]
    elif isinstance(function_class, Monotone):
        counts = [count_steps(width, scale)]
    elif isinstance(function_class, Thresholds):
        counts = [1]
    elif isinstance(function_class, Ramps):
        counts = [min(count_steps(function_class.slope * sides[0], width + scale), 1)]
    else:
        return None
    if not count_steps(width, scale):
        return [0]
    return [count if side else min(count, 1) for count, side in zip(counts, sides, strict=True)]


def _get_custom_set(game: Game, scale: float, max_size: int) -> Floats:
    function_class: Any = game.function_class
    result = function_class.shattered(scale, max_size)
    examples = np.asarray(result, np.float64)
    shape = () if game.dimension == 1 else (game.dimension,)
    if not examples.size:
        return np.empty((0, *shape))
    low, high = game.bounds
    has_shape = examples.ndim and examples.shape[1:] == shape
    if not (has_shape and ((low <= examples) & (examples <= high)).all()):
        raise InputError(
            f"{type(function_class).__name__}.shattered({scale:g}, {max_size}) returned "
            f"{result!r:.80}. Return a list of examples of dimension {game.dimension}, within the "
            "bounds."
        )
    return examples[:max_size]
