"""Storage for the advice of rounds whose labels are pending."""

import numpy as np

from simlab import uncompiled
from simlab.arrays import Floats
from simlab.toolkit import jit, set_row

_FREE_SLOT = -1


@jit(entries=())
class AdviceBuffer:
    """A ring buffer of rows, indexed by round, that grows instead of overwriting a pending row."""

    def __init__(self, template: Floats, max_delay: int) -> None:
        self._max_delay = max_delay
        self._rounds, self._rows = np.full(1, _FREE_SLOT), np.zeros_like(template)[None]

    def put(self, t: int, advice: Floats) -> None:
        while max(t - self._max_delay, 0) <= self._rounds[t & (len(self._rounds) - 1)] < t:
            self._double_capacity()
        slot = t & (len(self._rounds) - 1)
        self._rounds[slot] = t
        set_row(self._rows, slot, advice)

    def pop(self, t: int) -> Floats:
        slot = t & (len(self._rounds) - 1)
        if self._rounds[slot] != t:
            raise KeyError("`update` got a round `t` that has no pending label")
        self._rounds[slot] = _FREE_SLOT
        return self._rows[slot]  # type: ignore[no-any-return]

    @uncompiled
    def _double_capacity(self) -> None:
        size, is_pending = 2 * len(self._rounds), self._rounds != _FREE_SLOT
        rounds = np.full(size, _FREE_SLOT)
        rows = np.resize(self._rows, (size, *self._rows.shape[1:]))
        slots = self._rounds[is_pending] % size
        rounds[slots], rows[slots] = self._rounds[is_pending], self._rows[is_pending]
        self._rounds, self._rows = rounds, rows
