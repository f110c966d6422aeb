"""The grid of paths that approximates a class of known variation on a line.

Round a member to the grid with one random offset for all cells. The resulting path is unbiased, and
within one level of the member. In expectation the path takes variation/spacing steps, and its error
is at most half a spacing. A bound that is linear in the steps and the error holds for each path, so
it also holds in expectation.
"""

import math
from typing import NamedTuple

import numpy as np

import simlab
from simlab.arrays import Floats, Integers
from simlab.classes.listed import select_near_optimal
from simlab.classes.thresholds import Thresholds
from simlab.toolkit import has_members_of, jit

from .exponential_weights import compute_regret_bound, get_max_slope

MAX_LEVELS = 129
_MIN_JUMP_WEIGHT = 1e-140  # for a jump across the whole grid; see `path_weights._MESSAGE_SUM`
# In cell widths. An example on an edge falls in the same cell whatever the units.
_EDGE_TOLERANCE = 1e-6


class CellGrouping(NamedTuple):
    """A grouping of the examples into `count` cells, with a member's maximum `error` in a cell."""

    count: int  # type: ignore[assignment]
    error: float
    bin_count: int | None = None
    """The number of equal bins within the bounds, or None if each example has its own cell."""


class PathGrid(NamedTuple):
    """The paths over `level_count` evenly spaced levels in `cell_count` cells.

    `ExpertWeights` defines `complexity` and `excess_loss`.
    """

    level_count: int
    cell_count: int
    bin_count: int | None
    step_weight: float
    complexity: float
    excess_loss: float


def choose_grid(game: simlab.Game, scale: float | None, groupings: list[CellGrouping]) -> PathGrid:
    """Return the cheapest grid over `groupings` whose regret bound is near the minimum."""
    level_counts = list_level_counts(game, scale)
    grids = [_build_grid(game, levels, cells) for levels in level_counts for cells in groupings]
    return select_near_optimal(
        [(compute_regret_bound(game, grid.complexity, grid.excess_loss), grid) for grid in grids]
    )


def list_level_counts(game: simlab.Game, scale: float | None) -> list[int]:
    """Return the candidate level counts. Raise InputError if `scale` needs over `MAX_LEVELS`."""
    if has_members_of(game.function_class, Thresholds):
        return [2]
    if scale is None:
        # More levels help only a nearly constant class, and a round costs O(levels³).
        max_count = min(2 + 2 * game.horizon ** (1 / 3), MAX_LEVELS)
        return sorted({round(max_count * 0.9**step) for step in range(42)} - {0, 1})
    min_scale = game.label_width / (MAX_LEVELS - 1)
    if scale < min_scale * (1 - 1e-9):
        raise simlab.InputError(
            f"{scale:g} needs a grid above the limit of {MAX_LEVELS} levels. "
            f"Set `scale` to at least {min_scale:g}, or omit `scale`.",
            ("scale",),
        )
    return [math.ceil(game.label_width / scale * (1 - 1e-9)) + 1]


def list_uniform_groupings(game: simlab.Game) -> list[CellGrouping]:
    """Return groupings of `game.bounds` into equal bins, from coarse to fine.

    For a class with jumps, `error` is a typical value, not an upper bound.
    """
    function_class, length = game.function_class, game.bounds[1] - game.bounds[0]
    groupings = []
    for bin_count in sorted(
        {round(2 ** (step / 2)) for step in range(2 * game.horizon.bit_length())}
    ):
        change = function_class.greatest_change(length / bin_count * (0.5 + _EDGE_TOLERANCE))
        mean_change = (function_class.greatest_variation() or 0.0) / (2 * bin_count)
        groupings.append(
            CellGrouping(bin_count, mean_change if change is None else change, bin_count)
        )
    return groupings


@jit
def find_uniform_cell(x: float, left: float, right: float, bin_count: int) -> int:
    position = (x - left) / (right - left or 1.0) * bin_count + _EDGE_TOLERANCE
    return int(min(max(position, 0), bin_count - 1))


@jit
def find_uniform_cells(examples: Floats, left: float, right: float, bin_count: int) -> Integers:
    cells = np.empty(len(examples), np.int64)
    for t in range(len(cells)):
        cells[t] = find_uniform_cell(examples[t], left, right, bin_count)
    return cells


def is_continuous(game: simlab.Game) -> bool:
    return game.function_class.greatest_change(0.0) is not None


def _build_grid(game: simlab.Game, levels: int, cells: CellGrouping) -> PathGrid:
    edges, spacing = cells.count - 1, game.label_width / (levels - 1)
    steps = min((game.function_class.greatest_variation() or 0.0) / spacing, edges * (levels - 1))
    weight = steps / (edges + math.hypot(edges, steps)) if edges else 0.0
    weight = max(weight, _MIN_JUMP_WEIGHT ** (1 / (levels - 1)))
    choices = min((1 + weight) / (1 - weight), 1 + (levels - 1) * weight)
    complexity = math.log(levels) - steps * math.log(weight) + edges * math.log(choices)
    if has_members_of(game.function_class, Thresholds):
        rounding = 0.0
    elif shape := game.loss.shape():
        rounding = (shape.curvature * spacing + shape.over + shape.under) * spacing / 4
    else:
        rounding = get_max_slope(game) * spacing / 2
    excess = game.horizon * (rounding + get_max_slope(game) * cells.error)
    return PathGrid(levels, cells.count, cells.bin_count, weight, complexity, excess)
