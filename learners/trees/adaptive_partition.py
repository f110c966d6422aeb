"""The weights of `rank_tree`, on cells that are defined by value and can split during a game."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import simlab
from simlab.arrays import Booleans, Example, Examples, Floats, Integers
from simlab.toolkit import count_cuts_below, find_insertion_index, is_compiled, jit

from ..delays.backlog import create_backlog
from .path_tree import PathTree

_NO_ROUND = -1


class _CellRoundLists(NamedTuple):
    """For each cell, a linked list of the rounds of its interior examples, newest first."""

    sizes: Integers
    heads: Integers
    links: Integers


@jit
class AdaptivePartition:
    """A partition that is cut from the expected examples, and locates each example by its value.

    A cell extends up to and includes its cut. Its interior examples are those strictly below the
    cut: rounding a member to one value per cell changes the member only at those examples. Each
    one's step on the cell's log odds is stored, so that a split can assign the step to the new cell
    that contains the example.

    Every round satisfies loss − a member's loss ≤ (step · member − Δ ln Z)/η + η/8, where Z is the
    paths' total weight. Summing gives the bound of `rank_tree` on the final cells, with the maximum
    interior count instead of ⌈T/m⌉ − 1, and with the splits' increase in ln Z added to C.

    Under delays the inequality holds in the order of arrival. A split can change a prediction by
    any amount, so a label that is pending during a split costs the whole range of the loss, as a
    dropped label does.
    """

    def __init__(self, game: simlab.Game, variation: float | None) -> None:
        self.paths = PathTree(game, variation)
        horizon, count = game.horizon, self.paths.cell_count
        self._initial_cell_count, self._horizon = count, horizon
        self.capacity = -(-horizon // count)
        """The target number of examples per cell."""
        self._max_cell_size = 0
        self._round_lists = _CellRoundLists(
            np.zeros(count, np.int64), np.full(count, _NO_ROUND), np.empty(horizon, np.int64)
        )
        self._steps = np.empty(horizon)
        self._values = np.empty(horizon, object if game.exact else np.float64)
        self._cuts = self._values[:0]
        self._split_complexity = 0.0
        self._backlog, self._last_split_round, self._stale_label_count = create_backlog(game), 0, 0

    @simlab.uncompiled
    def initialize_cuts(self, expected: Examples) -> None:
        count = self._initial_cell_count
        self._cuts = np.sort(expected)[(np.arange(1, count) * self._horizon - 1) // count]

    @property
    def is_overfull(self) -> bool:
        return self._max_cell_size > 2 * self.capacity

    def predict(self, t: int, x: Example) -> float:
        if self._backlog is not None:
            self._backlog.record_prediction(t)
        return self.paths.predict(self._find_cell(x))

    def learn(self, t: int, x: Example, y: float) -> None:
        if self._backlog is not None:
            self._backlog.record_label(t)
            self._stale_label_count += t < self._last_split_round
        cell = self._find_cell(x)
        self._steps[t], self._values[t] = self.paths.learn(cell, y), x
        if cell == len(self._cuts) or x != self._cuts[cell]:
            sizes, heads, links = self._round_lists
            links[t], heads[cell] = heads[cell], t
            sizes[cell] += 1
            self._max_cell_size = max(self._max_cell_size, sizes[cell])

    def _find_cell(self, x: Example) -> int:
        if is_compiled():
            return find_insertion_index(self._cuts, x)
        return int(self._cuts.searchsorted(x))  # In Python the examples may be exact.

    @simlab.uncompiled
    def compute_bound(self) -> float:
        paths, variation = self.paths, self.paths.variation
        new_switches = min(variation, len(self._cuts)) - min(
            variation, self._initial_cell_count - 1
        )
        complexity = self._split_complexity - new_switches * math.log(paths.switch_weight)
        delay_cost = self._backlog.compute_drop_cost(paths.rate) if self._backlog else 0.0
        max_size = int(self._round_lists.sizes.max())
        return paths.compute_bound(max_size, complexity, delay_cost + self._stale_label_count)

    @simlab.uncompiled
    def split_overfull(self, expected: Examples) -> None:
        """Split each cell whose past and `expected` interior examples exceed 2·`capacity`."""
        if not (len(expected) or self.is_overfull):
            return
        cells, is_interior = self._find_cells(expected)
        max_size = 2 * self.capacity
        rounds, indices = _find_overfull_rounds(*self._round_lists, cells, is_interior, max_size)
        if len(rounds) or len(indices):
            values = np.sort(np.concatenate((self._values[rounds], expected[indices])))
            cuts = values[self.capacity - 1 :: self.capacity]
            self._split_cells(cuts[np.append(True, cuts[1:] != cuts[:-1])], rounds)

    def _find_cells(self, examples: Examples) -> tuple[Integers, Booleans]:
        """Return the cell index of each of `examples`, and a mask of those below the cell's cut."""
        if self._cuts.dtype != object:
            return _locate_examples(self._cuts, examples)
        cells = self._cuts.searchsorted(examples)
        return cells, cells == self._cuts.searchsorted(examples, side="right")

    def _split_cells(self, cuts: Examples, rounds: Integers) -> None:
        """Insert `cuts` into the overfull cells, whose interior examples are from `rounds`."""
        (sizes, heads, links), count = self._round_lists, len(self._cuts) + len(cuts) + 1
        log_odds, switch = self.paths.log_odds[: len(sizes)], self.paths.switch_weight
        old_log_total = _compute_log_total(log_odds, switch)
        steps, values = self._steps[rounds], self._values[rounds]
        # Remove the interior steps. The remaining log odds are from examples on the old cuts.
        old_cells = self._find_cells(values)[0]
        log_odds -= np.bincount(old_cells, steps, len(log_odds))
        sizes[old_cells], heads[old_cells] = 0, _NO_ROUND

        is_old = np.ones(count, np.bool_)
        is_old[self._cuts.searchsorted(cuts) + np.arange(len(cuts))] = False
        self._cuts = _merge_arrays(self._cuts, is_old[:-1], cuts)
        self._round_lists = _CellRoundLists(
            _merge_arrays(sizes, is_old, 0), _merge_arrays(heads, is_old, _NO_ROUND), links
        )
        cells, is_interior = self._find_cells(values)
        _link_rounds(*self._round_lists, rounds, cells, is_interior)
        log_odds = _merge_arrays(log_odds, is_old, 0.0) + np.bincount(cells, steps, count)
        self._split_complexity += _compute_log_total(log_odds, switch) - old_log_total
        self._max_cell_size = int(self._round_lists.sizes.max())
        self._last_split_round = self._backlog.round_count if self._backlog else 0
        self.paths.replace_cells(log_odds)


def _merge_arrays(old: NDArray[Any], is_old: Booleans, new: Any) -> NDArray[Any]:
    merged = np.empty(len(is_old), old.dtype)
    merged[is_old], merged[~is_old] = old, new
    return merged


@jit
def _locate_examples(cuts: Floats, examples: Floats) -> tuple[Integers, Booleans]:
    cells = count_cuts_below(cuts, examples)
    is_interior = np.ones(len(cells), np.bool_)
    for index, cell in enumerate(cells):
        is_interior[index] = cell == len(cuts) or examples[index] < cuts[cell]
    return cells, is_interior


@jit
def _link_rounds(
    sizes: Integers,
    heads: Integers,
    links: Integers,
    rounds: Integers,
    cells: Integers,
    is_interior: Booleans,
) -> None:
    for index in range(len(rounds)):
        if is_interior[index]:
            t, cell = rounds[index], cells[index]
            links[t] = heads[cell]
            heads[cell] = t
            sizes[cell] += 1


@jit
def _find_overfull_rounds(
    sizes: Integers,
    heads: Integers,
    links: Integers,
    cells: Integers,
    is_interior: Booleans,
    max_size: int,
) -> tuple[Integers, Integers]:
    """Return the past rounds, and the indices into `cells`, in cells larger than `max_size`."""
    loads = sizes.copy()
    for index, cell in enumerate(cells):
        loads[cell] += is_interior[index]
    count = 0
    for cell in range(len(sizes)):
        count += sizes[cell] * (loads[cell] > max_size)
    rounds = np.empty(count, np.int64)
    for cell in range(len(sizes) if count else 0):
        t = heads[cell] if loads[cell] > max_size else _NO_ROUND
        while t != _NO_ROUND:
            count -= 1
            rounds[count] = t
            t = links[t]
    indices = np.empty(len(cells), np.int64)
    for index, cell in enumerate(cells):
        indices[count] = index
        count += is_interior[index] and loads[cell] > max_size
    return rounds, indices[:count]


@jit
def _compute_log_total(log_odds: Floats, switch: float) -> float:
    """Compute ln Z, the log of the paths' total weight, in one pass over `log_odds`."""
    low = high = 1.0
    log_total = 0.0
    for odds in log_odds:
        ratio = math.exp(-abs(odds))
        low, high = (low * ratio, high) if odds > 0 else (low, high * ratio)
        total = low + high
        log_total += max(odds, 0.0) + math.log(total)
        low, high = (low + switch * high) / total, (high + switch * low) / total
    return log_total
