"""Nearest-neighbour regression on a table's most recent rows, with a learned metric."""

import math

import numpy as np

import simlab
from simlab.arrays import Floats, Integers
from simlab.toolkit import jit

from .table_learner import TableLearner, update_moments

_TIE_FACTOR = 1 - 1e-9  # closer distances are ties, so rounding errors do not select a neighbour
_MIN_RELEVANCE = 0.01  # relative to the mean; lets a downweighted input recover


@jit
class NearestNeighbours(TableLearner):
    """A weighted mean of the targets of the nearest rows, under a learned metric.

    This learner has no regret bound.

    Parameters
    ----------
    neighbours : int
        The number of rows to average.
    memory : int
        The number of most recent rows to search.
    rate : float
        The learning rate of the metric. With 0, all relevances m_j stay 1.

    Notes
    -----
    The squared distance is Σ m_j·(z_j − z′_j)²/var(z_j), with the variances computed from past
    rows. The i-th nearest row has weight 1/i, and ties go to the more recent row. After each label,
    ln m_j takes a normalised gradient step on the error of kernel regression over the neighbours,
    which downweights irrelevant inputs. A round costs O(`memory`·d) for d columns.

    References
    ----------
    Stone (1977). Consistent nonparametric regression.

    Weinberger and Tesauro (2007). Metric learning for kernel regression.

    Examples
    --------
    >>> scenario = {"horizon": 500, "adversary": {"type": "stochastic", "target": "sine"}}
    >>> neighbours = {"type": "nearest_neighbours", "target": "label"}
    >>> losses = [
    ...     simlab.play({**scenario, "learners": {"model": learner}}).learner_loss
    ...     for learner in (neighbours, "constant")
    ... ]
    >>> losses[0] < losses[1] / 5
    True
    """

    neighbours: int = simlab.key(8, ge=1, le=1000)
    memory: int = simlab.key(1024, ge=1, le=10**6)
    rate: float = simlab.key(0.4, ge=0, le=10)

    def needs_label_range(self) -> bool:
        return False

    def needs_horizon_or_bounds(self) -> bool:
        return False

    def start(self) -> None:
        super().start()
        self._rate, self._scales = float(self.rate), np.zeros(len(self._input_indices))
        self._distances, self._nearest_distances = np.zeros(self.memory), np.zeros(self.neighbours)
        self._nearest_indices = np.zeros(self.neighbours, np.int64)
        self.reset_model()

    @simlab.uncompiled
    def reset_model(self) -> None:
        size = len(self._input_indices)
        self.rows = np.zeros((size + 1, self.memory))
        """A ring buffer with one column per table row: the inputs, followed by the target."""
        self.means, self.variances = np.zeros((2, size))
        self.relevances, self.row_count = np.ones(size), 0

    def estimate_target(self, inputs: Floats, gradient: Floats) -> float:
        """Return the weighted mean of the targets of the rows nearest to `inputs`.

        `gradient` receives the derivative with respect to each ln m_j, scaled to [−1, 1].
        """
        rows, variances, scales = self.rows, self.variances, self._scales
        for j in range(len(inputs)):
            scales[j] = self.relevances[j] / variances[j] if variances[j] > 0 else 0.0
        distances = self._distances[: min(self.row_count, rows.shape[1])]
        nearest = self._nearest_distances[: len(distances)]
        indices = self._nearest_indices[: len(distances)]
        _compute_distances(rows, scales, inputs, distances)
        _find_nearest(distances, self.row_count % rows.shape[1], nearest, indices)

        # Subtract the nearest target, so that equal targets give a gradient of exactly 0.
        first, total, total_weight, normaliser = rows[-1, indices[0]], 0.0, 0.0, 0.0
        for rank, row in enumerate(indices):
            total += (rows[-1, row] - first) / (rank + 1)
            total_weight += 1 / (rank + 1)
        for rank, row in enumerate(indices):
            influence = (rows[-1, row] - first - total / total_weight) / (rank + 1)
            normaliser += abs(influence) * nearest[-1]
            for j in range(len(inputs)):
                gradient[j] -= influence * scales[j] * (rows[j, row] - inputs[j]) ** 2
        for j in range(len(inputs)):
            gradient[j] = gradient[j] / normaliser if 0 < normaliser < math.inf else 0.0
        return float(first + total / total_weight)

    def learn(self, inputs: Floats, target: float, estimate: float, gradient: Floats) -> None:
        relevances, rows, total = self.relevances, self.rows, 0.0
        step = self._rate if estimate < target else -self._rate if estimate > target else 0.0
        for j in range(len(inputs)):
            if abs(gradient[j]) <= 2:  # false only if a distance overflowed
                relevances[j] *= math.exp(step * gradient[j])
            total += relevances[j]
        slot = self.row_count % rows.shape[1]
        for j in range(len(inputs)):
            relevances[j] = max(relevances[j] / (total / len(inputs)), _MIN_RELEVANCE)
            rows[j, slot] = inputs[j]
        rows[-1, slot] = target
        self.row_count += 1
        update_moments(self.means, self.variances, self.row_count, inputs)


@jit(fastmath={"contract"})
def _compute_distances(rows: Floats, scales: Floats, inputs: Floats, distances: Floats) -> None:
    last = len(inputs) - 1
    for row in range(len(distances)):
        distances[row] = 0.0
    for j in range(0, len(inputs), 2):  # two inputs per pass, since stores dominate the cost
        k = min(j + 1, last)
        first, first_input, first_scale = rows[j], inputs[j], scales[j]
        second, second_input, second_scale = rows[k], inputs[k], scales[k] * (k > j)
        for row in range(len(distances)):
            a, b = first[row] - first_input, second[row] - second_input
            distances[row] += first_scale * a * a + second_scale * b * b


@jit
def _find_nearest(distances: Floats, end: int, nearest: Floats, indices: Integers) -> None:
    """Write the smallest `distances` to `nearest` in ascending order, and their rows to `indices`.

    `distances` is a ring buffer whose most recent entry precedes the index `end`.
    """
    for rank in range(len(nearest)):
        nearest[rank], indices[rank] = math.inf, 0
    threshold = math.inf
    for first, stop in ((0, end), (end, len(distances))):
        backwards = distances[first:stop][::-1]
        for step in range(stop - first):
            distance = backwards[step]
            if distance < threshold:
                rank = len(nearest) - 1
                while rank and distance < _TIE_FACTOR * nearest[rank - 1]:
                    nearest[rank], indices[rank] = nearest[rank - 1], indices[rank - 1]
                    rank -= 1
                nearest[rank], indices[rank] = distance, stop - 1 - step
                threshold = _TIE_FACTOR * nearest[-1]
