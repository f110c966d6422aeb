"""Fixed share: exponential weights that track a changing best expert."""

import math

import numpy as np

import simlab
from simlab.arrays import Floats
from simlab.classes.switching import Switching
from simlab.toolkit import has_members_of, jit

from .combiner import Combiner
from .rule import WeightedMean, compute_weighted_mean, find_extremes, normalise_weights


class FixedShare(Combiner):
    """Exponential weights that redistribute a fixed share of the weight in each round.

    Parameters
    ----------
    share : float, optional
        The fraction α of the weight to redistribute. Default: m/(T − 1), where m is the class's
        `switches`, or else 1.
    rate : float, optional
        The learning rate η. Default: √(8·C/T)/G, for the same m.

    Notes
    -----
    Each weight is multiplied by exp(−η·loss), the weights are normalised, and then w ← (1 − α)·w +
    α/K. A sleeping expert incurs the weighted mean loss.

    A sequence of experts with m switches has prior weight at least exp(−C), where C = ln K +
    m·ln(K/α) − (T − 1 − m)·ln(1 − α). Under a loss of range G, regret against that sequence is at
    most C/η + η·T·G²/8, which is G·√(T·C/2) at the default rate. The bound holds against
    `switching` and `experts`. A round costs O(K).

    References
    ----------
    Herbster and Warmuth (1998). Tracking the best expert.

    Cesa-Bianchi and Lugosi (2006). Prediction, Learning, and Games. Theorem 5.2.

    Examples
    --------
    >>> adversary = {"type": "stochastic", "dimension": 3}
    >>> switching = {"type": "switching", "of": "experts", "switches": 2}
    >>> scenario = {"horizon": 1000, "adversary": adversary, "function_class": switching}
    >>> game = simlab.play({**scenario, "learners": {"model": "fixed_share"}})
    >>> round(game.bound), game.regret < game.bound
    (94, True)
    """

    share: float | None = simlab.key(None, ge=1e-100, lt=1)
    rate: float | None = simlab.key(None, gt=0)

    def check_game(self) -> None:
        super().check_game()
        if self.rate is None and math.isinf(self.game.loss.range()):
            raise simlab.InputError("the default `rate` needs a finite loss range. Set `rate`.")

    def needs_label_range(self) -> bool:
        return self.rate is None or super().needs_label_range()

    def needs_horizon_or_bounds(self) -> bool:
        return True

    def create_rule(self, count: int) -> FixedShareWeights:
        switches = self._get_switch_count() or 1
        return FixedShareWeights(self.game, count, switches, self.share, self.rate)

    def bound_column_regret(self) -> float | None:
        assert isinstance(self.rule, FixedShareWeights)
        if (switches := self._get_switch_count()) is None:
            return super().bound_column_regret()
        return self.rule.compute_regret(switches)

    def _get_switch_count(self) -> int | None:
        function_class = self.game.function_class
        if has_members_of(function_class, Switching) and function_class.combines_columns():
            return min(function_class.switches, self.game.horizon - 1)
        return None


@jit
class FixedShareWeights(WeightedMean):
    """The combining rule of `FixedShare`, tuned for `switches` changes of expert."""

    def __init__(
        self, game: simlab.Game, count: int, switches: int, share: float | None, rate: float | None
    ) -> None:
        super().__init__(game.loss, count)
        self._horizon = game.horizon
        self._posterior = np.full(count, 1 / count)
        self._share = share or min(switches / max(game.horizon - 1, 1), 0.5)
        unit_rate = math.sqrt(8 * self._compute_complexity(switches) / game.horizon)
        self._rate = rate or unit_rate / game.loss.range() or 1.0  # 1.0 if the complexity is 0

    def compute_weights(self, advice: Floats) -> Floats:
        weights = self._weights
        for k, weight in enumerate(self._posterior):
            weights[k] = weight
        return normalise_weights(weights, advice)

    def learn(self, advice: Floats, y: float) -> None:
        weights, losses, total = self._posterior, self._compute_losses(advice, y), 0.0
        mean = compute_weighted_mean(self.compute_weights(advice), losses)
        min_loss = find_extremes(losses)[0]
        for k, loss in enumerate(losses):
            weights[k] *= math.exp(self._rate * (min_loss - (mean if math.isnan(loss) else loss)))
            total += weights[k]
        for k in range(len(weights)):
            weights[k] = (1 - self._share) * weights[k] / total + self._share / len(weights)

    def compute_excess(self, index: int) -> float:
        return self.compute_regret(0)

    @simlab.uncompiled
    def compute_regret(self, switches: int) -> float:
        """Return the regret bound against expert sequences with at most `switches` switches."""
        # The complexity is linear in the number of switches, so its maximum is at an endpoint.
        complexity = max(self._compute_complexity(0), self._compute_complexity(switches))
        return complexity / self._rate + self._rate * self._horizon * self.loss.range() ** 2 / 8

    def _compute_complexity(self, switches: int) -> float:
        count, switches = len(self._weights), min(switches, self._horizon - 1)
        log_stay_probability = (self._horizon - 1 - switches) * math.log1p(-self._share)
        return math.log(count) + switches * math.log(count / self._share) - log_stay_probability
