"""AdaHedge: exponential weights with an adaptive learning rate."""

import math

import numpy as np

import simlab
from simlab.arrays import Floats
from simlab.toolkit import jit

from .combiner import Combiner
from .rule import WeightedMean, compute_weighted_mean, find_extremes, normalise_weights


class AdaHedge(Combiner):
    """Exponential weights with an adaptive learning rate, for any loss range and horizon.

    The weights concentrate quickly if one expert is clearly best.

    Notes
    -----
    An expert with total loss L has weight ∝ exp(−η·L), where η = ln K/Δ. Δ is the sum of the past
    mixability gaps: the weighted mean loss minus the mix loss −ln(Σ w·exp(−η·loss))/η. A sleeping
    expert incurs the weighted mean loss.

    Regret against `experts` is at most 2·√(V·ln K) + S·(4·ln K/3 + 2). V is the sum of the
    variances of the losses under the weights, and S is the largest range of one round's losses. A
    round costs O(K).

    References
    ----------
    De Rooij, van Erven, Grünwald and Koolen (2014). Follow the leader if you can, hedge if you
    must. Theorem 6.

    Examples
    --------
    >>> adversary = {"type": "stochastic", "dimension": 3}
    >>> scenario = {"horizon": 1000, "adversary": adversary, "function_class": "experts"}
    >>> game = simlab.play({**scenario, "learners": {"model": "adahedge"}})
    >>> game.regret < game.bound < 5
    True
    """

    registered_as = "adahedge"

    def create_rule(self, count: int) -> AdaptiveWeights:
        return AdaptiveWeights(self.game.loss, count)


@jit
class AdaptiveWeights(WeightedMean):
    """The combining rule of `AdaHedge`."""

    def __init__(self, loss: simlab.Loss, count: int) -> None:
        super().__init__(loss, count)
        self.totals = np.zeros(count)
        self.gap = self.variance = self.max_spread = 0.0
        """Δ, V and S in the notation of `AdaHedge`."""

    def compute_weights(self, advice: Floats) -> Floats:
        return fill_exponential_weights(self.totals, self.gap, advice, self._weights)

    def learn(self, advice: Floats, y: float) -> None:
        self._add_losses(self.compute_weights(advice), self._compute_losses(advice, y))

    def _add_losses(self, weights: Floats, losses: Floats) -> None:
        totals = self.totals
        mean = compute_weighted_mean(weights, losses)
        old_mix_loss = _compute_mix_loss(totals, self.gap)
        # Subtracting the mean keeps the totals small and does not change the weights.
        for k, loss in enumerate(losses):
            if not math.isnan(loss):
                totals[k] += loss - mean
                self.variance += weights[k] * (loss - mean) ** 2
        self.gap += max(old_mix_loss - _compute_mix_loss(totals, self.gap), 0.0)
        low, high = find_extremes(losses)
        self.max_spread = max(self.max_spread, high - low)

    def compute_excess(self, index: int) -> float:
        log_count = math.log(len(self.totals))
        return 2 * math.sqrt(self.variance * log_count) + self.max_spread * (4 * log_count / 3 + 2)


@jit(inline="always")
def _compute_weight(excess_loss: float, gap: float, count: int) -> float:
    """Return exp(−η·`excess_loss`), where η = ln(`count`)/`gap` is infinite if `gap` is 0."""
    if excess_loss == 0:
        return 1.0
    return math.exp(-math.log(count) * excess_loss / gap) if gap else 0.0


@jit
def fill_exponential_weights(totals: Floats, gap: float, advice: Floats, weights: Floats) -> Floats:
    min_total = math.inf
    for k in range(len(totals)):
        if not math.isnan(advice[k]):
            min_total = min(min_total, totals[k])
    for k in range(len(totals)):
        weights[k] = _compute_weight(totals[k] - min_total, gap, len(totals))
    return normalise_weights(weights, advice)


@jit
def _compute_mix_loss(totals: Floats, gap: float) -> float:
    """Return −ln(Σ exp(−η·`totals`))/η. Its increment at a fixed η is one round's mix loss."""
    min_total, weight = find_extremes(totals)[0], 0.0
    for total in totals:
        weight += _compute_weight(total - min_total, gap, len(totals))
    return float(min_total - math.log(weight) * gap / math.log(len(totals)) if gap else min_total)
