"""A fully adaptive adversary that controls the Predictor's error rate."""

import math
from typing import Any, ClassVar

import numpy as np

import simlab
from simlab.arrays import Example
from simlab.toolkit import StreamMetadata, is_committed, jit, overrides_method

from .flip import FlipRule


@jit
class Spoiler(simlab.Adversary):
    """An adversary that plays the forecast example, except in a random fraction of the rounds.

    The Predictor makes exactly round(`error_rate`·(T − 1)) mistakes under either metric, in
    unpredictable rounds. Only forecasts outside the bounds can cause more mistakes. Each label is
    the endpoint of the label range with the larger loss for the learner.

    Parameters
    ----------
    error_rate : float
        The fraction of rounds in which the example deviates from the forecast.
    base : Adversary, optional
        An adversary with `choose_example` and `choose_label`, which supplies the first example, the
        deviating examples and all labels. If its example matches the forecast, it is queried again
        in a later round, so the Predictor may make fewer mistakes. Default: random examples.

    Examples
    --------
    >>> int(simlab.play({
    ...     "horizon": 101, "predictor": "last_value", "learners": {"model": "last_label"},
    ...     "adversary": {"type": "spoiler", "error_rate": 0.2}}).mistakes.sum())
    20
    """

    follows_forecast: ClassVar[bool] = True

    error_rate: float = simlab.key(0.1, ge=0, le=1)
    base: simlab.Spec[simlab.Adversary] | None = None

    def describe(self, label_range: tuple[float, float] | None) -> StreamMetadata:
        return self.base.build().describe(label_range) if self.base else StreamMetadata()

    def check_game(self) -> None:
        if not self.game.has_predictor:
            raise simlab.InputError(
                "needs a forecast. Add a Predictor, such as `predictor: last_value`."
            )
        for item in ("example", "label") if self.base else ():
            assert self.base
            plugin = self.base.plugin
            if is_committed(plugin, item) or not overrides_method(plugin, f"choose_{item}"):
                raise simlab.InputError(
                    f"{self.base.name} must choose each {item} in its round, because most examples "
                    f"equal the forecast. Use a `base` that defines choose_{item}.",
                    ("base",),
                )
        if not self.base and self.error_rate and not self.game.metric.missed(0.5, 1.0):
            raise simlab.InputError(
                "no example in [0, 1] is a mistake for a forecast of 0.5. "
                "Set the metric's `epsilon` to 0.5 or less."
            )

    def start(self) -> None:
        self._mistake_budget = round(self.error_rate * (self.game.horizon - 1))
        self._base = self.part(self.base) if self.base else None
        self._flip_rule, self._has_vectors = FlipRule(self.game), self.game.dimension > 1

    def choose_example(self, t: int) -> Example:
        if t == 0:  # There is no forecast yet.
            return self._choose_miss(t, math.nan)
        forecast, (low, high) = self.game.forecast[t], self.game.bounds
        if self._has_vectors:
            x = np.minimum(np.maximum(forecast, low), high)
        else:
            x = min(max(forecast, low), high)
        # Distribute the remaining mistakes uniformly over the remaining rounds.
        if self.rng.integers(0, self.game.horizon - t) < self._mistake_budget:
            x = self._choose_miss(t, forecast)
        self._mistake_budget -= self.game.metric.missed(forecast, x)
        return x

    def choose_label(self, t: int, x: Example, prediction: float) -> float:
        if self._base is not None:
            return self._base.choose_label(t, x, prediction)
        low, high = self.game.label_range
        return high if self._flip_rule.compute_loss_gap(prediction) > 0 else low

    def observe(self, t: int, x: Example, y: float) -> None:
        if self._base is not None:
            self._base.observe(t, x, y)

    def _choose_miss(self, t: int, forecast: Any) -> Example:
        if self._base is not None:
            return self._base.choose_example(t)
        x = self.rng.random()
        if t == 0 or self.game.metric.missed(forecast, x):
            return x
        return 1.0 if forecast <= 0.5 else 0.0
