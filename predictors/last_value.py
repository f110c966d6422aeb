"""The persistence forecast."""

import numpy as np

import simlab
from simlab.arrays import Examples
from simlab.toolkit import CyclicSequence, ForecastTable


class LastValue(simlab.Predictor):
    """Forecasts that the current example will repeat.

    Every change of the example is a mistake.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 100, "adversary": {"type": "nested", "blocks": 5},
    ...     "predictor": "last_value", "learners": {"learner": "constant"}})
    >>> int(game.mistakes.sum())
    4
    """

    def forecast(self, seen: Examples, count: int) -> CyclicSequence:
        return CyclicSequence(seen[-1:], count)

    def forecast_table(self, examples: Examples) -> ForecastTable:
        return ForecastTable(examples, examples, np.arange(len(examples)) + 1)
