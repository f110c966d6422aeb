"""Sequences of experts that switch a few times."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

import numpy as np

from simlab.arrays import Examples, Floats, Integers, Member
from simlab.classes.listed import FiniteClass
from simlab.compiler import jit
from simlab.core.cost import Cost
from simlab.loading.spec import Spec
from simlab.plugins.function_class import FunctionClass
from simlab.plugins.loss import Loss, compute_loss_table
from simlab.plugins.parameters import key

_MAX_TRACEBACK_SIZE = 10**7  # limit on rounds times switches or experts in `best_values`


class Switching(FunctionClass):
    """Sequences of experts that switch to another expert at most `switches` times.

    A member depends on the round, so equal examples can get different values.

    Parameters
    ----------
    of : FiniteClass
        The experts: `experts`, `finite` or any finite class.
    switches : int
        The maximum number of changes of expert.

    Notes
    -----
    The best loss is exact under any loss. With L(j, k) the minimum loss so far of a sequence that
    has at most j switches and ends at the expert k, each round sets

        L(j, k) ← min(L(j, k), min over i of L(j − 1, i)) + the loss of k.

    For K experts this costs O(K·`switches`) time per round and as much memory, for all checkpoints.

    References
    ----------
    Herbster and Warmuth (1998), "Tracking the Best Expert".

    Examples
    --------
    >>> simlab.play({
    ...     "horizon": 100,
    ...     "function_class": {
    ...         "type": "switching", "of": {"type": "finite", "members": [0, 1]}, "switches": 1
    ...     },
    ...     "adversary": {"type": "stochastic", "examples": "sorted", "target": "step"},
    ...     "learners": {"middle": "constant"},
    ... }).best_loss
    0.0
    """

    depends_on_round: ClassVar[bool] = True

    of: Spec[FiniteClass] = key("experts")
    switches: int = key(..., ge=0, examples=[2])

    @cached_property
    def experts(self) -> FiniteClass:
        """The started instance of the class in `of`."""
        return self.part(self.of, number=0)

    def combines_columns(self) -> bool:
        return self.of.build().combines_columns()

    def best(self, examples: Examples, labels: Floats, loss: Loss) -> float:
        return self.best_at(examples, labels, loss, [len(labels)])[0]

    def best_at(
        self, examples: Examples, labels: Floats, loss: Loss, rounds: Sequence[int]
    ) -> list[float]:
        totals = np.zeros((self._count_segments(rounds[-1]), self.experts.size()))
        minima = []
        for start, stop in pairwise([0, *rounds]):
            for losses in self._iter_losses(examples[start:stop], labels[start:stop], loss):
                if np.isnan(losses).any():
                    return [math.nan] * len(rounds)  # the caller rejects NaN and names the class
                _update_totals(totals, losses)
            minima.append(float(totals[-1].min()))
        return minima

    def best_values(self, examples: Examples, labels: Floats, loss: Loss) -> Floats | None:
        count, levels = len(labels), self._count_segments(len(labels))
        if count * max(levels, self.experts.size()) > _MAX_TRACEBACK_SIZE:
            return None
        losses = np.concatenate(list(self._iter_losses(examples, labels, loss)))
        return self._evaluate_sequence(examples, _find_best_sequence(losses, levels))

    def sample(self, rng: np.random.Generator) -> Member:
        """Sample a member that treats its input examples as consecutive rounds from round 0."""
        horizon = self.game.horizon
        starts = np.sort(rng.choice(horizon, self._count_segments(horizon) - 1, replace=False))
        sequence = rng.integers(self.experts.size(), size=len(starts) + 1)
        return lambda examples: self._evaluate_sequence(
            examples, sequence[starts.searchsorted(np.arange(len(examples)))]
        )

    def rough_cost(self, rounds: Sequence[int]) -> Cost:
        states = self._count_segments(rounds[-1]) * self.of.build(self.game).size()
        return Cost(rounds[-1] * (5e-8 + 2e-9 * states), 8 * states, "Allow fewer `switches`.")

    def _count_segments(self, count: int) -> int:
        return min(self.switches + 1, count)

    def _iter_losses(self, examples: Examples, labels: Floats, loss: Loss) -> Iterator[Floats]:
        """Yield every expert's `loss` on `examples` and `labels`, one block of rounds at a time."""
        for rounds, table in self.experts.net(0.0).iter_blocks(examples):
            yield compute_loss_table(loss, table, labels[rounds])

    def _evaluate_sequence(self, examples: Examples, sequence: Integers) -> Floats:
        blocks = self.experts.net(0.0).iter_blocks(examples)
        return np.concatenate([table[range(len(table)), sequence[rows]] for rows, table in blocks])


@jit
def _update_totals(totals: Floats, losses: Floats) -> None:
    """Apply the recurrence for L to `totals`, for each row of `losses`."""
    for t in range(len(losses)):
        switched = np.inf
        for level in range(len(totals)):
            minimum = np.inf
            for expert in range(losses.shape[1]):
                total = totals[level, expert]
                minimum = min(minimum, total)
                totals[level, expert] = min(total, switched) + losses[t, expert]
            switched = minimum


def _find_best_sequence(losses: Floats, levels: int) -> Integers:
    """Return each round's expert in the minimum-loss sequence of at most `levels` segments."""
    count, size = losses.shape
    totals, minima = np.zeros((levels, size)), np.zeros((count + 1, levels))
    leaders = np.zeros((count + 1, levels), np.int64)
    for t in range(count):
        _update_totals(totals, losses[t : t + 1])
        minima[t + 1], leaders[t + 1] = totals.min(axis=1), totals.argmin(axis=1)
    sequence, stop = np.empty(count, np.int64), count
    for level in reversed(range(levels)):
        sequence[:stop] = expert = leaders[stop, level]
        if level and stop:
            suffix_losses = losses[:stop, expert][::-1].cumsum()[::-1]
            stop = int((minima[:stop, level - 1] + suffix_losses).argmin())
    return sequence
