"""An experimental control for the value of a forecast."""

from typing import Any, ClassVar

import numpy as np

import simlab
from simlab.arrays import Examples, make_read_only
from simlab.toolkit import ExampleHistory, ForecastTable, ReturnValidator

from .column import Column

_ONE_STEP_SPEC = simlab.Spec(Column, "column", {"lead": 1, "lazy": False, "metric": None})


class Placebo(simlab.Predictor):
    """Shuffles the forecasts of `base`, which keeps their distribution and removes their timing.

    A learner's gain with `base` over the placebo measures the value of knowing when each example
    occurs. A gain with both comes from the learner's algorithm, or from knowing the distribution of
    the examples.

    A `base` that reads the examples or recorded forecasts receives them shuffled, and keeps its
    lead. A `base` that reads only the past is called once in each round of the true stream. Its
    one-step forecasts are then shuffled, and revealed one round ahead.

    Parameters
    ----------
    base : Spec[Predictor]
        The Predictor to shuffle.
    lazy : bool, optional
        If true, request a new forecast only after a miss, instead of in every round. Default: the
        value of `base`.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 101, "function_class": "thresholds",
    ...     "adversary": "stochastic", "learners": {"learner": "constant"},
    ...     "predictor": {"type": "placebo", "base": "perfect"}})
    >>> int(game.mistakes.sum()) > 90
    True
    """

    sees_examples: ClassVar[bool] = True
    sees_recorded_forecasts: ClassVar[bool] = True

    base: simlab.Spec[simlab.Predictor] = simlab.key("perfect")
    lazy: bool | None = None  # type: ignore[assignment]

    def check_game(self) -> None:
        base_metric = self.base.keys["metric"]
        if base_metric.name != "zero_one" and base_metric.to_data() != self.metric.to_data():
            message = "is not used to count mistakes. Set `metric` on `placebo`, not on `base`."
            raise simlab.InputError(message, ("base", "metric"))

    def start(self) -> None:
        order, plugin = self.rng.permutation(self.game.horizon), self.base.plugin
        recorded = self.recorded_forecasts if self.game.has_recorded_forecasts else None
        spec = self.base
        if not (plugin.sees_examples or plugin.sees_recorded_forecasts):
            # Round 0 has no forecast to shuffle.
            spec, recorded = _ONE_STEP_SPEC, self._collect_one_step_forecasts()
            order = np.append(0, order[order > 0])
        self._shuffled_examples = make_read_only(self.examples[order])
        self._base = spec.build(self.game, self._spawn_seed())
        recorded = None if recorded is None else make_read_only(recorded[order])
        self._base.hand_over(self._shuffled_examples, recorded)
        self._base.start()
        if self.lazy is None:
            self.lazy = self._base.lazy
        if self.lead is None and not self._base.has_table():
            self.lead = self._base.lead

    def forecast(self, seen: Examples, count: int) -> Any:
        return self._base.forecast(self._shuffled_examples[: len(seen)], count)

    def forecast_table(self, examples: Examples) -> ForecastTable | None:
        if not self._base.has_table():
            return None
        if table := self._base.forecast_table(self._shuffled_examples):
            table.true_examples = examples
        return table

    def _collect_one_step_forecasts(self) -> Examples:
        base, horizon = self.part(self.base), self.game.horizon
        validator = ReturnValidator(base, "forecast", self.game)
        history, forecasts = ExampleHistory(np.zeros_like(self.examples)), self.examples.copy()
        for t in range(1, horizon):
            history.extend(self.examples, t)
            count = min(base.lead, horizon - t) if isinstance(base.lead, int) else horizon - t
            forecast = base.forecast(history.examples, count)
            forecasts[t] = validator.validate_examples(forecast[0:1], t, 1, bounded=False)[0]
        return forecasts
