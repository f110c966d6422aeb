"""The rounds of a live learner that have no label yet."""

from bisect import bisect
from collections.abc import Callable

import numpy as np

from simlab.arrays import Floats
from simlab.core.errors import InputError


class PendingRounds:
    """The rounds that await a label, indexed by round and by example."""

    def __init__(self) -> None:
        self.last_labelled_index = -1
        self._examples: dict[int, bytes] = {}
        self._rounds: dict[bytes, list[int]] = {}

    def add(self, t: int, point: Floats) -> None:
        self._examples[t] = point.tobytes()
        self._rounds.setdefault(self._examples[t], []).append(t)

    def remove(self, t: int) -> None:
        if example := self._examples.pop(t, None):
            self._rounds[example].remove(t)
            if not self._rounds[example]:
                del self._rounds[example]

    def get_point(self, t: int | None) -> Floats | None:
        return np.frombuffer(self._examples[t]) if t in self._examples else None

    def map_points(self, transform: Callable[[Floats], Floats]) -> None:
        examples, self._examples, self._rounds = self._examples, {}, {}
        for t, example in examples.items():
            self.add(t, transform(np.frombuffer(example)))

    def find_round(self, point: Floats, requested: int | None) -> int | None:
        """Return the index of the pending round that matches `point` and `requested`, or None.

        The default is the first such round after the last labelled one, so that a dropped label
        does not shift later labels. If there is no later round, it is the last such round.
        """
        rounds = self._rounds.get(point.tobytes(), [])
        if requested is None:
            index = min(bisect(rounds, self.last_labelled_index), len(rounds) - 1)
            return rounds[index] if rounds else None
        if requested not in rounds:
            raise InputError(f"round {requested!r} has no pending label for this example.")
        return int(requested)
