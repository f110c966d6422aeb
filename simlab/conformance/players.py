"""An adversary and a learner that are used only to check Predictors."""

from typing import Any, ClassVar

import numpy as np

from simlab.arrays import Example, Examples
from simlab.plugins.adversary import Adversary, StreamMetadata
from simlab.plugins.learner import ForecastLearner


class RecordedForecastAdversary(Adversary):
    """An adversary that supplies recorded forecasts, as a replayed table can."""

    def describe(self, label_range: tuple[float, float] | None) -> StreamMetadata:
        return StreamMetadata(has_recorded_forecasts=True)

    def commit_examples(self) -> Examples:
        return self.rng.random(self.game.horizon)

    def commit_labels(self, examples: Examples) -> Examples:
        return examples

    def recorded_forecasts(self) -> Examples:
        return self.rng.random(self.game.horizon)


class ForecastRecorder(ForecastLearner):
    """A learner that records each forecast up to the horizon, not only for the next round."""

    takes_vector_labels: ClassVar[bool] = True

    def start(self) -> None:
        self.forecasts: list[Examples] = []

    def on_forecast(self, t: int) -> None:
        self.forecasts.append(np.array(self.game.forecast.get_values(t, self.game.horizon)))

    def predict(self, t: int, x: Example) -> Any:
        return self.game.middle_prediction
