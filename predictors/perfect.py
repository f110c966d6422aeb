"""A Predictor with no mistakes."""

from typing import ClassVar

import simlab
from simlab.arrays import Examples
from simlab.toolkit import ForecastTable


class Perfect(simlab.Predictor):
    """Forecasts the committed examples exactly.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 100, "adversary": "nested",
    ...     "predictor": "perfect", "learners": {"learner": "constant"}})
    >>> int(game.mistakes.sum())
    0
    """

    sees_examples: ClassVar[bool] = True

    def forecast(self, seen: Examples, count: int) -> Examples:
        return self.examples[len(seen) :]

    def forecast_table(self, examples: Examples) -> ForecastTable:
        return ForecastTable(examples, self.examples)

    def rough_mistakes(self) -> float:
        return 0
