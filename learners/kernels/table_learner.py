"""The base class of regressions on tabular data, with causal inputs and a quantile offset."""

import math
from abc import abstractmethod
from typing import ClassVar, Literal

import numpy as np

import simlab
from simlab.arrays import Example, Floats, Integers
from simlab.toolkit import UNBOUNDED_LABEL_RANGE, get_coordinate, jit

from ..baselines.running_quantile import get_loss_quantile
from ..baselines.series_state import SeriesState
from ..mixtures.advice_buffer import AdviceBuffer
from .series_history import SeriesHistory, update_moving_mean

_BASE, _SCALE, _ESTIMATE = -3, -2, -1  # A scale of 0 excludes the round from training.
_MEAN_ERROR, _COUNT = range(2)


@jit
class TableLearner(simlab.Learner):
    """The base class of regressions that are independent of units, ranges and the horizon.

    `SeriesHistory` builds the inputs, clips outliers and imputes missing fields. Under absolute or
    pinball loss, the prediction is offset by a multiple of the series' mean absolute error. The
    multiple tracks the loss's quantile by stochastic approximation (Robbins and Monro, 1951).

    Parameters
    ----------
    inputs : str
        `levels` uses the columns and the last label. `changes` uses the columns' changes since the
        last label's row. The last change in the label is always an input.
    target : str
        The regression target: the label, or its change from the last known label.
    standardise_series : bool
        With `series`: whether to standardise each series separately. Each column is centred on its
        moving mean and divided by its largest change, and labels are divided by their mean
        magnitude. If false, all series use the table's units.
    """

    takes_sleeping_experts: ClassVar[bool] = True
    takes_missing_values: ClassVar[bool] = True
    takes_series: ClassVar[bool] = True

    inputs: Literal["levels", "changes", "both"] = "levels"
    target: Literal["label", "change"] = "change"
    standardise_series: bool = True

    @abstractmethod
    def estimate_target(self, inputs: Floats, gradient: Floats) -> float:
        """Return the estimate for `inputs`. Values written to `gradient` are passed to `learn`."""

    @abstractmethod
    def learn(self, inputs: Floats, target: float, estimate: float, gradient: Floats) -> None:
        """Train on `inputs` and `target`, given the round's `estimate` and `gradient`."""

    @abstractmethod
    def reset_model(self) -> None:
        """Reset the model. Called when an outlier is detected in a previously learned row."""

    def check_game(self) -> None:
        self.game.require_distances()
        self.game.loss.require_continuous()

    def get_input_indices(self) -> Integers:
        """Return the indices of the entries of `SeriesHistory.inputs` that `inputs` selects."""
        levels = self.game.dimension - self.game.has_series + 1
        if self.inputs == "levels":
            return np.append(np.arange(levels), 2 * levels - 1)
        return np.arange(levels if self.inputs == "changes" else 0, 2 * levels)

    def start(self) -> None:
        game, self._input_indices = self.game, self.get_input_indices()
        width = self._width = game.dimension - game.has_series
        self.history = SeriesHistory(game, width, standardises=self.standardise_series)
        self.quantile = get_loss_quantile(game.loss)
        self.offset, self._offset_step_count = 0.0, 0
        self.error_stats = SeriesState(game, np.zeros(2))
        self._is_differenced, self._has_learnt = self.target == "change", False
        is_unbounded = game.label_range == UNBOUNDED_LABEL_RANGE and not game.columns_are_forecasts
        self._initial_column_start = width - len(game.lags) if is_unbounded else 0
        # The layout is: inputs, gradient, base, scale, estimate.
        self._round_buffer = np.zeros(2 * len(self._input_indices) + 3)
        self._pending = AdviceBuffer(self._round_buffer, game.longest_delay)

    def predict(self, t: int, x: Example) -> float:
        history, buffer, size = self.history, self._round_buffer, len(self._input_indices)
        history.read_example(t, x)
        if not history.has_label:
            buffer[_SCALE] = 0.0
            self._pending.put(t, buffer)
            return self._predict_initial(x)
        inputs, indices = history.inputs, self._input_indices
        for j in range(size):
            buffer[j], buffer[size + j] = inputs[indices[j]], 0.0
        last, scale = history.last_label, history.scale
        base = last if self._is_differenced else history.level
        if self._has_learnt:
            estimate = self.estimate_target(buffer[:size], buffer[size : 2 * size])
        else:
            estimate = (last - base) / scale if scale else 0.0
        buffer[_BASE], buffer[_ESTIMATE] = base, estimate
        buffer[_SCALE] = scale * history.is_outlier_free
        self._pending.put(t, buffer)
        offset = self.offset * self.error_stats.get_array(x)[_MEAN_ERROR]
        return self.game.clip(base + scale * estimate + offset)

    def update(self, t: int, x: Example, y: float) -> None:
        buffer, size = self._pending.pop(t), len(self._input_indices)
        base, scale, estimate = buffer[_BASE], buffer[_SCALE], buffer[_ESTIMATE]
        self.history.record_row(t, x, y)
        label = self.history.label
        if scale and not self.history.is_outlier_label:
            self.learn(buffer[:size], (label - base) / scale, estimate, buffer[size : 2 * size])
            self._has_learnt = True
            if self.quantile:
                error = label - (base + scale * estimate)
                self._track_quantile(self.error_stats.get_array(x), error)
        if self.history.needs_reset:
            self.reset_model()
            self.error_stats.get_array(x)[_COUNT] = self.error_stats.get_array(x)[_MEAN_ERROR] = 0.0
            self._has_learnt, self.offset, self._offset_step_count = False, 0.0, 0

    def _predict_initial(self, x: Example) -> float:
        """Return the initial prediction: the mean of the columns of `x` within the label range."""
        (low, high), total, count = self.game.label_range, 0.0, 0
        for j in range(self._initial_column_start, self._width):
            if low <= get_coordinate(x, j) <= high:
                total, count = total + get_coordinate(x, j), count + 1
        return self.game.clip(total / count) if count else self.game.label_middle

    def _track_quantile(self, errors: Floats, error: float) -> None:
        self._offset_step_count += 1
        residual, quantile = error - self.offset * errors[_MEAN_ERROR], self.quantile
        if residual and not math.isnan(residual):
            # The step size has a lower limit, so that the offset can track a drift.
            step = 1 / (quantile * (1 - quantile) * min(self._offset_step_count + 16, 1024))
            self.offset += step * (quantile - (residual < 0))
        errors[_COUNT] += 1
        errors[_MEAN_ERROR] = update_moving_mean(errors[_MEAN_ERROR], errors[_COUNT], abs(error))


@jit(inline="always")
def update_moments(means: Floats, variances: Floats, count: float, inputs: Floats) -> None:
    """Update `means` and `variances` with `inputs`, observation number `count` (Welford, 1962)."""
    fraction = 1 / count
    for j in range(len(inputs)):
        deviation = inputs[j] - means[j]
        means[j] += fraction * deviation
        variances[j] = (1 - fraction) * (variances[j] + fraction * deviation * deviation)
