"""Rounds sorted by example: the input and the result type of the solvers on a line."""

from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simlab.arrays import Booleans, Floats, Integers
from simlab.compiler import jit
from simlab.solvers.loss_shape import LossShape

type Indices = NDArray[np.int32]

_BLOCK_SIZE = 2048  # blockwise summation keeps rounding error from growing with the horizon
_MAX_DENOMINATOR = 10**4


class FitResult(NamedTuple):
    """A minimiser's `values`, in its line's order, and its loss. See `simlab.Best` for `gap`."""

    values: Floats
    loss: float
    gap: float = 0.0


class SortedRounds:
    """Labels sorted by example, with the sort key of each example in `keys`."""

    def __init__(self, keys: Floats, labels: Floats) -> None:
        self.keys = keys
        self.labels = labels
        self.is_group_end: Booleans = np.ones(len(keys), np.bool_)
        """True for the last round of each group of equal examples."""
        np.not_equal(keys[:-1], keys[1:], out=self.is_group_end[:-1])

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def label_ranking(self) -> tuple[Indices, Floats]:
        """Each label's rank, and the distinct labels in order."""
        return _rank_labels(self.labels, self.labels.argsort())

    @cached_property
    def label_offset(self) -> float:
        """The common offset of the labels, which solvers subtract before summing labels."""
        return float(min(max(0.0, self.labels.min()), self.labels.max()))

    def pool_ties(self) -> tuple[Floats, Floats]:
        """Return each distinct example's round count and its mean label minus `label_offset`."""
        return pool_groups(np.ones(len(self)), self.labels - self.label_offset, self.is_group_end)

    def expand_fit(self, counts: Floats, values: Floats, shape: LossShape) -> FitResult:
        """Build the fit that repeats `values`, relative to `label_offset`, `counts` times."""
        return self.build_fit(np.repeat(values, counts.astype(np.int64)), shape)

    def build_fit(self, values: Floats, shape: LossShape) -> FitResult:
        """Build the fit from `values`, relative to `label_offset`. Modifies `values` in place."""
        loss = sum_losses(values, self.labels - self.label_offset, *shape)
        values += self.label_offset
        return FitResult(values, loss)


def normalise_slopes(shape: LossShape) -> tuple[float, float]:
    """Return `over` and `under`, scaled to integers if possible so that sums are exact."""
    quantile = shape.under / (shape.over + shape.under)
    under, total = Fraction(quantile).limit_denominator(_MAX_DENOMINATOR).as_integer_ratio()
    if 0 < under < total and abs(under / total - quantile) < 1e-15:
        return float(total - under), float(under)
    return shape.over / (shape.over + shape.under), quantile


def pool_groups(counts: Floats, means: Floats, ends: Booleans) -> tuple[Floats, Floats]:
    """Merge consecutive groups up to each True in `ends`. Return the new counts and means."""
    starts = np.flatnonzero(np.append(True, ends[:-1]))
    if len(starts) == len(counts):
        return counts, means
    totals = np.add.reduceat(counts, starts)
    return totals, np.add.reduceat(counts * means, starts) / totals


@jit(fastmath={"reassoc", "nsz"})
def sum_losses(
    values: Floats, labels: Floats, curvature: float, over: float, under: float
) -> float:
    total = 0.0
    for first in range(0, len(values), _BLOCK_SIZE):
        block_values = values[first : first + _BLOCK_SIZE]
        block_labels = labels[first : first + _BLOCK_SIZE]
        block = 0.0
        for i in range(len(block_values)):
            error = block_values[i] - block_labels[i]
            block += error * (curvature * error + (over if error > 0 else -under))
        total += block
    return total


@jit(fastmath={"reassoc", "nsz"})
def compute_variation(values: Floats) -> float:
    total = 0.0
    for first in range(0, len(values), _BLOCK_SIZE):
        window = values[first : first + _BLOCK_SIZE + 1]
        block = 0.0
        for i in range(len(window) - 1):
            block += abs(window[i + 1] - window[i])
        total += block
    return total


@jit
def _rank_labels(labels: Floats, order: Integers) -> tuple[Indices, Floats]:
    ranks, levels = np.empty(len(labels), np.int32), np.empty(len(labels), np.float64)
    rank, last = -1, np.nan
    for i in order:
        rank += labels[i] != last
        levels[rank] = last = labels[i]
        ranks[i] = rank
    return ranks, levels[: rank + 1]
