"""The Krichevsky–Trofimov bettor on vectors, with a reduction for constrained predictions."""

from typing import Any

import numpy as np

import simlab
from simlab.arrays import Example, Floats
from simlab.toolkit import compute_dot, jit

from ..trees.coin_betting import compute_betting_regret
from .linear_learner import LinearLearner, compute_norm

_WEALTH_LIMIT_FACTOR = 1e6
_MIN_DISTANCE = 1e-8  # in diameters; rounding determines the direction of a shorter projection


@jit
class CoinBetting(LinearLearner):
    """Coin betting, which needs no rate, for the linear loss on `ball` or `simplex`.

    An outcome is −label/G, where G is the maximum norm of a label. Round t, counted from 1,
    predicts the centre of the class plus the bet W·(Σ outcomes)/t. The wealth W then changes by the
    inner product of the bet and the outcome (Orabona and Pál, 2016). If the class is `constrained`,
    the prediction is projected onto it, and an outcome loses its component that points further
    outside (Cutkosky and Orabona, 2018; Cutkosky, 2020).

    Parameters
    ----------
    initial_wealth : float
        The initial wealth ε, in the units of a prediction.

    Notes
    -----
    Without delays, the regret against a member at distance r from the centre is at most
    G·(ε + r·√(T·ln(1 + 24·T²·r²/ε²))), by Corollary 5 of Orabona and Pál. The reported bound has
    the maximum r of the class. A round costs at most one projection.

    On equal labels, an unconstrained bettor's wealth would almost double in each round, and
    overflow. So whenever W exceeds 10⁶·T·max(r, ε), the learner stops betting half of it. That half
    exceeds the total gain of any member, so the bound still holds.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 4,
    ...     "loss": "linear",
    ...     "function_class": {"type": "ball", "constrained": False},
    ...     "adversary": {"type": "stochastic", "target": {"type": "constant", "value": -1}},
    ...     "learners": {"bettor": "coin_betting"},
    ... })
    >>> game.predictions.tolist()
    [0.0, 0.5, 1.0, 1.875]
    """

    initial_wealth: float = simlab.key(1.0, ge=1e-30, le=1e30)

    def start(self) -> None:
        super().start()
        self._radius = self.member_set.compute_max_distance(self.point)
        self._is_constrained = self.game.prediction_set is self.member_set
        self._centre, self._bet = self.point.copy(), np.zeros(len(self.point))
        self._outcome_sum, self._outcome_count = np.zeros(len(self.point)), 0
        self._wealth = self.initial_wealth
        self._max_wealth = (
            _WEALTH_LIMIT_FACTOR * self.game.horizon * max(self._radius, self._wealth)
        )

    def update(self, t: int, x: Example, y: Any) -> None:
        outcome = self._to_vector(y) / -self.max_label_norm
        if self._is_constrained:
            outcome = self._remove_outward_component(outcome)
        self._wealth += compute_dot(outcome, self._bet)
        if self._wealth > self._max_wealth:
            self._wealth /= 2
        self._outcome_count += 1
        for axis in range(len(outcome)):
            self._outcome_sum[axis] += outcome[axis]
            self._bet[axis] = self._wealth * self._outcome_sum[axis] / (self._outcome_count + 1)
        point = self._centre + self._bet
        self.point = self.member_set.project(point) if self._is_constrained else point

    def _remove_outward_component(self, outcome: Floats) -> Floats:
        normal = self._centre + self._bet - self.point
        distance = compute_norm(normal)
        if distance <= _MIN_DISTANCE * self.diameter:
            return outcome
        return outcome - normal * (max(compute_dot(outcome, normal), 0.0) / distance / distance)

    def bound(self) -> float:
        regret = compute_betting_regret(self.initial_wealth, self._radius, self.game.horizon)
        return self.max_label_norm * (self.initial_wealth + regret)
