"""Follow the leader: predict with the expert that has the minimum cumulative loss."""

import math

import numpy as np

import simlab
from simlab.arrays import Floats
from simlab.toolkit import jit

from .adahedge import fill_exponential_weights
from .combiner import Combiner
from .rule import WeightedMean, compute_weighted_mean, find_extremes


class FollowTheLeader(Combiner):
    """The prediction of the expert with the minimum cumulative loss, averaged over ties.

    Notes
    -----
    A sleeping expert incurs the leaders' mean loss. Regret against `experts` is at most the sum of
    the loss ranges of the rounds in which a leader is overtaken. This sum is small if one expert is
    clearly best, and linear in T if the leader alternates. A round costs O(K).

    References
    ----------
    De Rooij, van Erven, Grünwald and Koolen (2014). Follow the leader if you can, hedge if you
    must. Lemma 10.

    Examples
    --------
    >>> adversary = {"type": "stochastic", "dimension": 3}
    >>> scenario = {"horizon": 1000, "adversary": adversary, "function_class": "experts"}
    >>> game = simlab.play({**scenario, "learners": {"model": "follow_the_leader"}})
    >>> game.regret <= game.bound <= 1
    True
    """

    def create_rule(self, count: int) -> LeaderWeights:
        return LeaderWeights(self.game.loss, count)


@jit
class LeaderWeights(WeightedMean):
    """Equal weights on the awake leaders: exponential weights with an infinite learning rate."""

    def __init__(self, loss: simlab.Loss, count: int) -> None:
        super().__init__(loss, count)
        self._totals, self._spreads = np.zeros(count), 0.0

    def compute_weights(self, advice: Floats) -> Floats:
        return fill_exponential_weights(self._totals, 0.0, advice, self._weights)

    def learn(self, advice: Floats, y: float) -> None:
        totals, losses = self._totals, self._compute_losses(advice, y)
        mean = compute_weighted_mean(self.compute_weights(advice), losses)
        min_total, max_leader_total = find_extremes(totals)[0], -math.inf
        for k, loss in enumerate(losses):
            was_leader = totals[k] == min_total
            totals[k] += mean if math.isnan(loss) else loss
            if was_leader:
                max_leader_total = max(max_leader_total, totals[k])
        if max_leader_total > find_extremes(totals)[0]:
            low, high = find_extremes(losses)
            self._spreads += high - low

    def compute_excess(self, index: int) -> float:
        return self._spreads
