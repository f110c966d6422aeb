"""Shattering and covering by search, in a table of members' values at examples."""

import math
from contextlib import suppress
from functools import cache, cached_property

import numpy as np
lazy from scipy.spatial.distance import pdist, squareform

from simlab.arrays import Booleans, Floats
from simlab.core.interval import RELATIVE_TOLERANCE, ValueInterval

_MAX_STEPS = 20_000  # per search
_MAX_EXHAUSTIVE_VALUES = 2**14  # the largest table in which every value is tried as a threshold
_SAMPLED_POINT_COUNT, _SAMPLED_THRESHOLD_COUNT = 32, 8

type _Split = tuple[int, int]
"""Bitmasks of the members at or below a threshold at one example, and of members `scale` above."""


class _StepLimitError(Exception):
    pass


class _StepBudget:
    """A limit on search steps, which unlike a timeout keeps results reproducible."""

    def __init__(self) -> None:
        self._remaining_count = _MAX_STEPS

    def consume_steps(self, count: int = 1) -> None:
        self._remaining_count -= count
        if self._remaining_count < 0:
            raise _StepLimitError


class BehaviourTable:
    """Members' values at examples: `table` has one row per example and one column per member.

    Lower bounds hold for any class that contains these members. Upper bounds are given only if
    `is_complete`, which means that `table` has every behaviour of the class.
    """

    def __init__(self, table: Floats, *, is_complete: bool) -> None:
        self._table = np.unique(np.unique(table, axis=1), axis=0)
        self._member_count: int = self._table.shape[1]
        self._is_complete = is_complete
        self._get_splits = cache(self._list_splits)

    def bound_fat_dimension(self, scale: float) -> ValueInterval:
        """Bound the size of the largest set of examples that is shattered at `scale`."""
        budget, max_size = _StepBudget(), 0

        def extend_set(groups: list[int], splits: list[_Split], size: int) -> None:
            nonlocal max_size
            max_size = max(max_size, size)
            if size + min(map(int.bit_count, groups)).bit_length() - 1 <= max_size:
                return
            budget.consume_steps(len(splits))
            splits = [(a, b) for a, b in splits if all(a & group and b & group for group in groups)]
            for index, split in enumerate(splits):
                if size + len(splits) - index <= max_size or max_size == self._max_depth:
                    return
                budget.consume_steps()
                halves = [group & side for group in groups for side in split]
                extend_set(halves, splits[index + 1 :], size + 1)

        try:
            extend_set([2**self._member_count - 1], self._get_splits(scale), 0)
        except _StepLimitError:
            return self._make_interval(max_size, is_finished=False)
        return self._make_interval(max_size, is_finished=True)

    def bound_sequential_dimension(self, scale: float) -> ValueInterval:
        """Bound the depth of the deepest tree of examples that is shattered at `scale`."""
        budget, splits, depth = _StepBudget(), self._get_splits(scale), 0

        @cache
        def has_tree(group: int, depth: int) -> bool:
            if not depth:
                return True
            for low, high in splits:
                budget.consume_steps()
                sides = group & low, group & high
                is_large = min(map(int.bit_count, sides)) >= 2 ** (depth - 1)
                if is_large and all(has_tree(side, depth - 1) for side in sides):
                    return True
            return False

        try:
            while depth < self._max_depth and has_tree(2**self._member_count - 1, depth + 1):
                depth += 1
        except _StepLimitError:
            return self._make_interval(depth, is_finished=False)
        return self._make_interval(depth, is_finished=True)

    def bound_log_cover(self, scale: float) -> ValueInterval:
        """Bound the log covering number at `scale`, by graph colouring.

        Members can share a centre if and only if no two are more than 2·`scale` apart.
        """
        is_separated = self._distances > 2 * scale * (1 + RELATIVE_TOLERANCE)
        packing_size, candidates = 0, np.ones(self._member_count, bool)
        while candidates.any():
            packing_size, candidates = (
                packing_size + 1,
                candidates & is_separated[candidates.argmax()],
            )
        if not self._is_complete:
            return ValueInterval(math.log(packing_size))
        low, high = _bound_chromatic_number(
            [_to_bitmask(row) for row in is_separated], packing_size
        )
        return ValueInterval(math.log(low), math.log(high))

    @cached_property
    def _distances(self) -> Floats:
        return np.asarray(squareform(pdist(self._table.T, "chebyshev")))

    @property
    def _max_depth(self) -> int:
        return self._member_count.bit_length() - 1

    def _make_interval(self, count: int, *, is_finished: bool) -> ValueInterval:
        if not self._is_complete:
            return ValueInterval(count)
        is_exact = is_finished and self._table.size <= _MAX_EXHAUSTIVE_VALUES
        return ValueInterval(count, count if is_exact else self._max_depth)

    def _list_splits(self, scale: float) -> list[_Split]:
        """Return the splits of the members at `scale`, the most balanced first."""
        rows, is_exhaustive = self._table, self._table.size <= _MAX_EXHAUSTIVE_VALUES
        if not is_exhaustive:
            rows = rows[np.argsort(-rows.std(axis=1), kind="stable")[:_SAMPLED_POINT_COUNT]]
        splits: dict[_Split, None] = {}
        levels = np.arange(_SAMPLED_THRESHOLD_COUNT) / _SAMPLED_THRESHOLD_COUNT
        for row in rows:
            values = np.unique(row) if is_exhaustive else np.quantile(row, levels, method="lower")
            lows = row <= values[:, None]
            highs = row - values[:, None] >= scale * (1 - RELATIVE_TOLERANCE)
            # Among thresholds with the same high members, the last has the most low members.
            counts = highs.sum(axis=1)
            for index in np.flatnonzero(counts > np.append(counts[1:], 0)):
                splits[_to_bitmask(lows[index]), _to_bitmask(highs[index])] = None
        return sorted(splits, key=lambda split: -min(map(int.bit_count, split)))


def _to_bitmask(mask: Booleans) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def _bound_chromatic_number(neighbours: list[int], lower_bound: int) -> tuple[int, int]:
    """Bound the chromatic number of the graph with the adjacency bitmasks `neighbours`.

    Greedy colouring gives the upper bound. For up to 64 vertices, a backtracking search then
    increments `lower_bound` until a colouring exists or the step budget is exhausted.
    """
    groups: list[int] = []
    for vertex, adjacent in enumerate(neighbours):
        index = next((n for n, group in enumerate(groups) if not group & adjacent), None)
        if index is None:
            groups.append(1 << vertex)
        else:
            groups[index] |= 1 << vertex
    budget = _StepBudget()

    def can_colour(vertex: int, partition: tuple[int, ...]) -> bool:
        if vertex == len(neighbours):
            return True
        choices = (*partition, 0)[:lower_bound]
        budget.consume_steps(len(choices))
        return any(
            can_colour(vertex + 1, (*partition[:n], group | 1 << vertex, *partition[n + 1 :]))
            for n, group in enumerate(choices)
            if not group & neighbours[vertex]
        )

    with suppress(_StepLimitError):
        while lower_bound < len(groups) and len(neighbours) <= 64:
            if can_colour(0, ()):
                return lower_bound, lower_bound
            lower_bound += 1
    return lower_bound, len(groups)
