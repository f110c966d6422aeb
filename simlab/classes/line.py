"""A stream sorted by example, and its prefixes."""

from collections.abc import Iterator, Sequence

import numpy as np

from simlab.arrays import Examples, Floats
from simlab.compiler import jit
from simlab.core.exact import compute_sort_keys
from simlab.solvers.sorted_rounds import Indices, SortedRounds


class Line(SortedRounds):
    """Rounds sorted by example. Build one with `Line.of`.

    Parameters
    ----------
    keys : ndarray
        The sort key of each example, in increasing order.
    labels : ndarray
        The labels, in the same order.
    rounds : ndarray
        The original index of each round, in the same order.

    Examples
    --------
    >>> line = Line.of(examples=np.array([0.9, 0.1]), labels=np.array([1.0, 0.0]))
    >>> line.labels.tolist(), line.by_round(line.labels).tolist()
    ([0.0, 1.0], [1.0, 0.0])
    """

    def __init__(self, keys: Floats, labels: Floats, rounds: Indices) -> None:
        super().__init__(keys, labels)
        self.round_indices = rounds

    @classmethod
    def of(cls, examples: Examples, labels: Floats) -> Line:
        """Sort rounds by example.

        Parameters
        ----------
        examples : ndarray
            One number for each round. Exact numbers are allowed.
        labels : ndarray
            One label for each round.

        Returns
        -------
        Line
            The sorted rounds.
        """
        keys = np.asarray(compute_sort_keys(examples), np.float64)
        order = keys.argsort()
        return cls(keys[order], np.asarray(labels, np.float64)[order], order.astype(np.int32))

    def by_round(self, values: Floats) -> Floats:
        """Reorder `values` from the sorted order to the order of the rounds.

        Parameters
        ----------
        values : ndarray
            One value for each round, in the order of this line.

        Returns
        -------
        ndarray
            The same values, indexed by round.
        """
        result = np.empty(len(self))
        result[self.round_indices] = values
        return result

    def take_prefix(self, count: int) -> Line:
        """Select the first `count` rounds, without sorting again.

        Parameters
        ----------
        count : int
            The number of rounds.

        Returns
        -------
        Line
            The rounds whose original index is below `count`.
        """
        if count >= len(self):
            return self
        (indices,) = (self.round_indices < count).nonzero()
        line = Line(self.keys[indices], self.labels[indices], self.round_indices[indices])
        if "label_ranking" in vars(self):
            ranks, levels = self.label_ranking
            line.label_ranking = _compact_ranks(ranks[indices], levels)
        return line


def iter_prefixes(examples: Examples, labels: Floats, rounds: Sequence[int]) -> Iterator[Line]:
    """Yield the `Line` of the first n rounds for each n in increasing `rounds`, longest first."""
    if len(rounds):
        line = Line.of(examples[: rounds[-1]], labels[: rounds[-1]])
        for count in reversed(rounds):
            line = line.take_prefix(count)
            yield line


@jit
def _compact_ranks(ranks: Indices, levels: Floats) -> tuple[Indices, Floats]:
    """Remove the `levels` that `ranks` does not use, and renumber `ranks` in place."""
    new_ranks = np.zeros(len(levels), np.int32)
    for rank in ranks:
        new_ranks[rank] = 1
    new_levels, count = np.empty(len(ranks) + 1, np.float64), 0
    for rank in range(len(levels)):
        new_levels[count] = levels[rank]
        new_ranks[rank], count = count, count + new_ranks[rank]
    for i in range(len(ranks)):
        ranks[i] = new_ranks[ranks[i]]
    return ranks, new_levels[:count]
