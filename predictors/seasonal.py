"""The seasonal naive forecast."""

import numpy as np

import simlab
from simlab.arrays import Examples
from simlab.toolkit import CyclicSequence, ForecastTable


class Seasonal(simlab.Predictor):
    """Forecasts that the last `period` examples will repeat.

    A phase of the period that has not been observed yet is forecast as the current example.

    Parameters
    ----------
    period : int
        The length of a season, in rounds.

    Examples
    --------
    >>> rows = {"x": [1, 2, 3] * 20, "y": [0, 1] * 30}
    >>> game = simlab.play({
    ...     "adversary": {"type": "replay", "data": rows, "example": "x", "label": "y"},
    ...     "predictor": {"type": "seasonal", "period": 3}, "learners": {"learner": "constant"}})
    >>> int(game.mistakes.sum())
    2
    """

    period: int = simlab.key(..., ge=1, examples=[24])

    def forecast(self, seen: Examples, count: int) -> CyclicSequence:
        missing = self.period - len(seen)
        if missing <= 0:
            return CyclicSequence(seen[-self.period :], count)
        if missing >= count:
            return CyclicSequence(seen[-1:], count)
        return CyclicSequence(np.concatenate((seen[-1:].repeat(missing, axis=0), seen)), count)

    def forecast_table(self, examples: Examples) -> ForecastTable:
        period = min(self.period, len(examples))  # A longer period never repeats within the game.
        return ForecastTable(examples, examples, np.arange(len(examples)) + 1, period=period)
