"""A baseline for noisy or mostly zero series, used as a sublearner of `auto`."""

from typing import ClassVar

import numpy as np

import simlab
from simlab.arrays import Example
from simlab.toolkit import jit

from .series_state import SeriesState

_WINDOW_SIZE = 128
_RING_ROW, _SORTED_ROW = range(2)


def get_loss_quantile(loss: simlab.Loss) -> float:
    """Return the quantile that minimises an absolute or pinball `loss`, or 0 for other losses."""
    shape = loss.shape()
    return shape.under / (shape.over + shape.under) if shape and not shape.curvature else 0.0


@jit
class _RunningQuantile(simlab.Learner):
    """Predicts the median of a series' last 128 labels, or the pinball loss's quantile."""

    takes_sleeping_experts: ClassVar[bool] = True
    takes_missing_values: ClassVar[bool] = True
    takes_series: ClassVar[bool] = True

    def needs_label_range(self) -> bool:
        return False

    def needs_horizon_or_bounds(self) -> bool:
        return False

    def start(self) -> None:
        self.quantile = get_loss_quantile(self.game.loss) or 0.5
        self.label_counts = SeriesState(self.game, np.zeros(1, np.int64))
        self.labels = SeriesState(self.game, np.zeros((2, _WINDOW_SIZE)))

    def predict(self, t: int, x: Example) -> float:
        count = min(self.label_counts.get_array(x)[0], _WINDOW_SIZE)
        if not count:
            return self.game.label_middle
        return float(self.labels.get_array(x)[_SORTED_ROW, int(self.quantile * count)])

    def update(self, t: int, x: Example, y: float) -> None:
        counts, labels = self.label_counts.get_array(x), self.labels.get_array(x)
        window, index = labels[_SORTED_ROW], min(counts[0], _WINDOW_SIZE - 1)
        if counts[0] >= _WINDOW_SIZE:  # Overwrite the oldest label.
            while window[index] > labels[_RING_ROW, counts[0] % _WINDOW_SIZE]:
                index -= 1
        while index and window[index - 1] > y:
            window[index], index = window[index - 1], index - 1
        while index < min(counts[0], _WINDOW_SIZE - 1) and window[index + 1] < y:
            window[index], index = window[index + 1], index + 1
        window[index] = labels[_RING_ROW, counts[0] % _WINDOW_SIZE] = y
        counts[0] += 1


RUNNING_QUANTILE = simlab.Spec(_RunningQuantile, _RunningQuantile, {})
