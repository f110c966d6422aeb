"""The base classes of rules that combine the experts' advice into one prediction."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

import simlab
from simlab.arrays import Floats
from simlab.toolkit import jit

MAX_LOSS = 1e100
"""The replacement for an infinite loss, so that totals can still be subtracted."""


@jit
class CombiningRule(ABC):
    """A rule that combines the advice, one row per expert, into one prediction."""

    @abstractmethod
    def combine(self, advice: Any) -> Any:
        """Return the prediction for `advice`, within the label range."""

    @abstractmethod
    def learn(self, advice: Any, y: Any) -> None:
        """Update the rule with a round's `advice` and its label `y`."""

    @abstractmethod
    @simlab.uncompiled
    def compute_excess(self, index: int) -> float | None:
        """Return a bound on the rule's total loss minus that of expert `index`, or None."""


@jit
class WeightedMean(CombiningRule):
    """A rule that predicts a weighted mean of the advice. A sleeping expert's advice is NaN."""

    def __init__(self, loss: simlab.Loss, count: int) -> None:
        self.loss = loss
        self._weights, self._losses, self._imputed_advice = np.zeros((3, count))

    @abstractmethod
    def compute_weights(self, advice: Floats) -> Floats:
        """Return the weights for `advice`, which sum to 1 and are 0 for sleeping experts.

        The next call overwrites the returned array.
        """

    def combine(self, advice: Floats) -> float:
        return compute_weighted_mean(self.compute_weights(advice), advice)

    def _compute_losses(self, advice: Floats, y: float) -> Floats:
        """Return each expert's loss on the label `y`, or NaN for a sleeping expert.

        `MAX_LOSS` replaces an infinite loss.
        """
        imputed, losses = self._imputed_advice, self._losses
        for k in range(len(advice)):
            imputed[k] = y if math.isnan(advice[k]) else advice[k]
        self.loss.fill(imputed, y, losses)
        for k in range(len(advice)):
            loss = MAX_LOSS if losses[k] == math.inf else losses[k]
            losses[k] = math.nan if math.isnan(advice[k]) else loss
        return losses


@jit
def compute_weighted_mean(weights: Floats, values: Floats) -> float:
    """Return the mean of `values` under normalised `weights`, skipping entries of weight 0."""
    total, low, high = 0.0, math.inf, -math.inf
    for k in range(len(values)):
        if weights[k] > 0:
            total += weights[k] * values[k]
            low, high = min(low, values[k]), max(high, values[k])
    # Clamp, so that rounding cannot move the mean outside the range of the values.
    return float(min(max(total, low), high))


@jit
def normalise_weights(weights: Floats, advice: Floats) -> Floats:
    """Normalise `weights` in place over the awake experts, uniformly if their sum is 0."""
    total, count = 0.0, 0
    for k in range(len(advice)):
        if not math.isnan(advice[k]):
            total, count = total + weights[k], count + 1
    for k in range(len(advice)):
        weights[k] = 0.0 if math.isnan(advice[k]) else weights[k] / total if total else 1 / count
    return weights


@jit
def find_extremes(values: Floats) -> tuple[float, float]:
    """Return the minimum and maximum of `values`, ignoring NaN."""
    low, high = math.inf, -math.inf
    for value in values:
        low, high = value if value < low else low, value if value > high else high
    return low, high
