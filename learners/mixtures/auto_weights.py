"""The combining rules of `auto`: variants of ML-Poly and AdaHedge that are robust to outliers."""

import math

import numpy as np

import simlab
from simlab.arrays import Example, Floats
from simlab.toolkit import jit

from .adahedge import AdaptiveWeights
from .ml_poly import PolynomialWeights
from .rule import compute_weighted_mean, find_extremes

_MAX_GROWTH_FACTOR = 3.0


@jit(entries=())
class RegretDamper:
    """A limiter that scales a round's regrets to at most 3 times the previous maximum.

    This limits the influence of one outlier label (Cutkosky, 2019). A regret bound must add
    `clipped_regrets`, the total regret removed for each expert.
    """

    clipped_regrets: Floats
    max_regret: float

    def __init__(self, count: int) -> None:
        self.clipped_regrets, self.max_regret = np.zeros(count), 0.0

    def damp(self, regrets: Floats, is_ignored: bool) -> None:
        """Scale `regrets` in place, to 0 if `is_ignored` (a round predicted before any label)."""
        low, high = find_extremes(regrets)
        size = max(high, -low)
        limit = _MAX_GROWTH_FACTOR * self.max_regret if self.max_regret else math.inf
        factor = 0.0 if is_ignored else limit / size if size > limit else 1.0
        self.max_regret = max(self.max_regret, factor * size)
        for k, regret in enumerate(regrets):
            regrets[k] = factor * regret
            self.clipped_regrets[k] += max(regret - regrets[k], 0.0)


@jit
class DampedPolynomialWeights(PolynomialWeights):
    """ML-Poly on damped regrets.

    If `initial_bias` is nonzero, expert 0 has all the weight until the first nonzero regret. Its
    cumulative regret R then increases by `initial_bias`·√B.
    """

    def __init__(self, loss: simlab.Loss, count: int, initial_bias: float) -> None:
        super().__init__(loss, count)
        self._initial_bias, self.damper = initial_bias, RegretDamper(count)

    def compute_weights(self, advice: Floats) -> Floats:
        if self._initial_bias and not self.max_square:
            return _select_first_expert(self._weights)
        return PolynomialWeights.compute_weights(self, advice)

    def learn_damped(self, advice: Floats, y: float, is_ignored: bool) -> None:
        self.add_regrets(self.compute_regrets(advice, y), is_ignored)

    def compute_regrets(self, advice: Floats, y: float) -> Floats:
        return self._linearize_regrets(advice, y)

    def add_regrets(self, regrets: Floats, is_ignored: bool) -> None:
        old_max = self.max_square
        self.damper.damp(regrets, is_ignored)
        self._accumulate_regrets(regrets)
        if self.max_square and not old_max:
            self.totals[0] += self._initial_bias * math.sqrt(self.max_square)
            self.potential += self._initial_bias**2

    def select_series(self, x: Example) -> None:
        """Ignore `x`, because this rule has one state for all series. See `SeriesWeights`."""

    def save_state(self, state: Floats) -> None:
        """Write the rule's state to `state`, of shape (3, experts + 1)."""
        for k in range(len(self.totals)):
            state[0, k], state[1, k] = self.totals[k], self.squares[k]
            state[2, k] = self.damper.clipped_regrets[k]
        state[0, -1], state[1, -1] = self.max_square, self.potential
        state[2, -1] = self.damper.max_regret

    def load_state(self, state: Floats) -> None:
        """Restore the `state` that `save_state` wrote. An all-zero `state` is the initial state."""
        for k in range(len(self.totals)):
            self.totals[k], self.squares[k] = state[0, k], state[1, k]
            self.damper.clipped_regrets[k] = state[2, k]
        self.max_square, self.potential = float(state[0, -1]), float(state[1, -1])
        self.damper.max_regret = float(state[2, -1])

    @simlab.uncompiled
    def restart(self) -> None:
        self.damper.clipped_regrets[:] = [self.compute_excess(k) for k in range(len(self.totals))]
        self.totals[:] = self.squares[:] = 0
        self.max_square = self.potential = self.damper.max_regret = 0.0

    def compute_excess(self, index: int) -> float:
        excess = PolynomialWeights.compute_excess(self, index)
        return excess + float(self.damper.clipped_regrets[index])


@jit
class DampedAdaptiveWeights(AdaptiveWeights):
    """AdaHedge on damped regrets: the weighted mean loss minus each expert's loss.

    If `initial_bias` is nonzero, expert 0 has all the weight until the first nonzero regret. The
    other experts' total losses then increase by `initial_bias` times that regret's magnitude.
    """

    def __init__(self, loss: simlab.Loss, count: int, initial_bias: float) -> None:
        super().__init__(loss, count)
        self._initial_bias, self.damper = initial_bias, RegretDamper(count)

    def compute_weights(self, advice: Floats) -> Floats:
        if self._initial_bias and not self.damper.max_regret:
            return _select_first_expert(self._weights)
        return AdaptiveWeights.compute_weights(self, advice)

    def learn_damped(self, advice: Floats, y: float, is_ignored: bool) -> None:
        self.add_regrets(self.compute_regrets(advice, y), is_ignored)

    def compute_regrets(self, advice: Floats, y: float) -> Floats:
        weights, losses = self.compute_weights(advice), self._compute_losses(advice, y)
        mean = compute_weighted_mean(weights, losses)
        for k in range(len(losses)):
            losses[k] = mean - losses[k]
        return losses

    def add_regrets(self, regrets: Floats, is_ignored: bool) -> None:
        """Accumulate `regrets`. Call directly after `compute_regrets`, which sets the weights."""
        weights, losses, old_max = self._weights, regrets, self.damper.max_regret
        self.damper.damp(regrets, is_ignored)
        bias = 0.0 if old_max else self._initial_bias * self.damper.max_regret
        for k in range(len(losses)):
            losses[k] = -losses[k]
            # The bound includes the bias, and this round, whose weights were not AdaHedge's.
            self.totals[k] += bias * (k > 0)
            self.damper.clipped_regrets[k] += 2 * bias
        self._add_losses(weights, losses)

    def select_series(self, x: Example) -> None:
        """Ignore `x`, because this rule has one state for all series. See `SeriesWeights`."""

    def save_state(self, state: Floats) -> None:
        """Write the rule's state to `state`, of shape (3, experts + 1)."""
        for k in range(len(self.totals)):
            state[0, k], state[2, k] = self.totals[k], self.damper.clipped_regrets[k]
        state[0, -1], state[1, 0], state[1, -1] = self.gap, self.variance, self.max_spread
        state[2, -1] = self.damper.max_regret

    def load_state(self, state: Floats) -> None:
        """Restore the `state` that `save_state` wrote. An all-zero `state` is the initial state."""
        for k in range(len(self.totals)):
            self.totals[k], self.damper.clipped_regrets[k] = state[0, k], state[2, k]
        self.gap, self.variance = float(state[0, -1]), float(state[1, 0])
        self.max_spread, self.damper.max_regret = float(state[1, -1]), float(state[2, -1])

    @simlab.uncompiled
    def restart(self) -> None:
        self.damper.clipped_regrets[:] = [self.compute_excess(k) for k in range(len(self.totals))]
        self.totals[:] = 0
        self.gap = self.variance = self.max_spread = self.damper.max_regret = 0.0

    def compute_excess(self, index: int) -> float:
        excess = AdaptiveWeights.compute_excess(self, index)
        return excess + float(self.damper.clipped_regrets[index])


@jit
def _select_first_expert(weights: Floats) -> Floats:
    for k in range(len(weights)):
        weights[k] = k == 0
    return weights
