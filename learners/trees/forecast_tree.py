"""A learner that derives its intervals from the forecast, and does not restart at a miss."""

from typing import ClassVar

import numpy as np

import simlab
from simlab.arrays import Example, Examples
from simlab.toolkit import ExampleSequence, get_active_version, jit

from .growing_tree import GrowingTree

_READ_AHEAD_FACTOR = 8  # rounds of forecast read for each round played


@jit
class ForecastTree(GrowingTree, simlab.ForecastLearner):
    """Runs `rank_tree` on intervals derived from the forecast, and splits them without restarting.

    The first forecast is split into m intervals. Each true example updates the interval that
    contains it, and a miss resets nothing. An interval is split once it holds more than 2T/m
    examples, counting past examples and the upcoming examples of the newest forecast. With a
    perfect forecast, the predictions equal those of `rank_tree`.

    Notes
    -----
    This learner is an extension of "Transductive and Learning-Augmented Online Regression". It is
    `growing_tree` with a forecast, and has the same bound for any forecasts. Isolated errors add
    little regret. Against derailing errors, no learner has a worst-case regret below √(MT). A round
    costs O(log T), amortised, however often the forecast changes.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 500, "function_class": "thresholds", "adversary": "nested",
    ...     "learners": {"learner": "forecast_tree"},
    ...     "predictor": {"type": "faulty", "error_rate": 0.5}})
    >>> game.regret < game.bound
    True
    """

    bound_covers_delays: ClassVar[bool] = True
    takes_stand_ins: ClassVar[bool] = True

    def start(self) -> None:
        super().start()
        assert self.game.feed
        self._active_versions = self.game.feed.state.active_versions
        self._start_round = self.game.feed.start
        self._version = self._last_read_round = 0
        """The version and the round of the most recent forecast read."""
        self._read_stop = self.game.horizon

    def predict(self, t: int, x: Example) -> float:
        if t and get_active_version(self._active_versions, self._start_round + t) != self._version:
            self._read_stop = t
            earliest = max(t, self._last_read_round + self._cells.capacity)
            self._next_check_round = min(self._next_check_round, earliest)
        return GrowingTree.predict(self, t, x)

    def bound(self) -> float | None:
        return super().bound()  # A class that overrides `predict` inherits no bound.

    def _update_partition(self, t: int, point: Example) -> None:
        """Update the cells in round `t`. Forecast reads are amortised to O(T) values in total."""
        if t and t < max(self._read_stop, self._last_read_round + self._cells.capacity):
            GrowingTree._update_partition(self, t, point)
            return
        self._version = get_active_version(self._active_versions, self._start_round + t)
        elapsed = t - self._last_read_round
        if t:
            self._last_read_round, self._read_stop = t, t + _READ_AHEAD_FACTOR * elapsed // 2
            self._split_by_forecast(t, _READ_AHEAD_FACTOR * elapsed)
        else:
            self._initialize_cells(point)
        self._next_check_round = t + self._cells.capacity

    @simlab.uncompiled
    def _split_by_forecast(self, t: int, count: int) -> None:
        future = self._get_forecast(t)
        points = self._project_examples(future.get_values(0, min(count, future.length)))
        self._cells.split_overfull(points)

    def _get_initial_points(self, first: Examples) -> Examples:
        future = self._get_forecast(0)
        future_points = self._project_examples(future.get_values(0, future.length))
        points = np.concatenate((first, future_points))
        return points.astype(object) if self.game.exact else points

    def _get_forecast(self, t: int) -> ExampleSequence:
        assert self.game.feed
        return self.game.feed.get_suffix(t, self._version)
