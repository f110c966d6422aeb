"""A stream's squared loss as a weighted fit at its distinct examples."""

from typing import NamedTuple

import numpy as np

from simlab.arrays import Examples, Floats
from simlab.spaces.labels import to_point_rows


class GroupedExamples(NamedTuple):
    """The distinct examples in increasing order, with the count and mean label of each."""

    points: Floats
    counts: Floats
    means: Floats
    within_group_loss: float
    """The loss of `means`, which is a lower bound on the loss of any function."""

    def compute_loss(self, values: Floats) -> float:
        return self.within_group_loss + float(self.counts @ (values - self.means) ** 2)

    def compute_dual_bound(self, duals: Floats, support: float) -> float:
        """Return a lower bound by weak duality. `support` bounds `duals`·F over the class."""
        bound = duals @ (2 * self.means - duals / self.counts) - 2 * support
        return self.within_group_loss + max(float(bound), 0.0)


def group_examples(examples: Examples, labels: Floats) -> GroupedExamples:
    points = to_point_rows(examples)
    order = np.lexsort(points.T[::-1])
    points, labels = points[order], labels[order]
    is_first = np.append(True, (points[1:] != points[:-1]).any(axis=1))
    groups = is_first.cumsum() - 1
    counts = np.bincount(groups).astype(np.float64)
    means = np.bincount(groups, labels) / counts
    loss = float(((labels - means[groups]) ** 2).sum())
    return GroupedExamples(points[is_first], counts, means, loss)


def compute_tolerance(count: int, order: float, dimension: int) -> float:
    """Return the target gap in units of Y²: 1/1000 of the regret rate after `count` rounds."""
    return 1e-3 * float(count ** max(dimension / (dimension + 2 * order), 1 - order / dimension))
