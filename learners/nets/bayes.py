"""The aggregating algorithm under log loss, where it is the Bayes mixture.

An expert's score is −ln of its posterior weight, minus the minimum score. It is infinite once the
expert has been certain and wrong.
"""

import math
import sys

import simlab
from simlab.arrays import Floats
from simlab.losses import compute_log_loss
from simlab.toolkit import jit

from .substitution import AggregatingRule

_MIN_NORMAL = sys.float_info.min
_SPACING_BELOW_ONE = sys.float_info.epsilon / 2


@jit(entries=("set_advice", "predict", "update"))
class BayesRule(AggregatingRule):
    """The Bayes mixture of sublearners."""

    def set_advice(self, point: Floats) -> None:
        for expert in range(len(point)):
            self._advice[0, expert] = point[expert]

    def predict(self, t: int, point: Floats, out: Floats) -> None:
        self.set_advice(point)
        out[0] = compute_posterior_mean(self._scores, self._advice[0])

    def update(self, label: Floats) -> None:
        update_posterior(self._scores, self._advice[0], label[0])

    @simlab.uncompiled
    def compute_excess(self, index: int) -> float | None:
        return float(self._log_inverse_prior[index])


def compute_posterior_mean(scores: Floats, advice: Floats) -> float:
    """Return the mean of `advice`, clipped to [0, 1], under weights exp(−`scores`).

    Near 0 and 1 a rounding error can have any log loss, so the mean is rounded towards ½. It is 0
    or 1 only if that is the advice of every expert with a finite score.
    """
    one_mass, zero_mass, low, high = 0.0, 0.0, 1.0, 0.0
    for expert in range(len(scores)):
        if scores[expert] < math.inf:
            weight, value = math.exp(-scores[expert]), min(max(advice[expert], 0.0), 1.0)
            one_mass += weight * value
            zero_mass += weight * (1 - value)
            low, high = min(low, value), max(high, value)
    probability = max(min(one_mass, zero_mass) / (one_mass + zero_mass), _MIN_NORMAL)
    mean = probability if one_mass <= zero_mass else 1 - probability
    if one_mass > zero_mass and 1 - mean < probability:
        mean -= _SPACING_BELOW_ONE
    return float(min(max(mean, low), high))


def update_posterior(scores: Floats, advice: Floats, label: float) -> None:
    """Add each expert's log loss on `label` to `scores`. If all become infinite, reset them."""
    min_score = math.inf
    for expert in range(len(scores)):
        scores[expert] += compute_log_loss(advice[expert], label)
        min_score = min(min_score, scores[expert])
    for expert in range(len(scores)):
        scores[expert] = scores[expert] - min_score if min_score < math.inf else 0.0
