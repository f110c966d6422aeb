"""ML-Poly: polynomially weighted averages, with a learning rate for each expert."""

import math

import numpy as np

import simlab
from simlab.arrays import Floats
from simlab.classes.convex import Convex
from simlab.toolkit import has_members_of, jit

from .combiner import Combiner
from .rule import WeightedMean, compute_weighted_mean, normalise_weights


class MlPoly(Combiner):
    """A parameter-free combination of forecasts that competes with their convex combinations.

    Notes
    -----
    This is ML-Poly on the linearised loss. Let p be the prediction and g the slope of the loss at
    p. An expert's regret in a round is r = g·(p − forecast), or 0 while the expert sleeps. Its
    weight is ∝ η·max(R, 0), where R = Σ r, η = 1/(B + Σ r²), and B is the maximum r² of any expert
    so far. B makes the weights scale-invariant, as in the opera package. For a delayed label, p is
    recomputed from the current weights and the forecasts of the label's round.

    The paper's potential gives R ≤ √(Φ/η), where Φ = Σ η·r² over all rounds and experts, so the
    bound is of order √(K·ln T·Σ r²). It holds against `experts` and `convex`. A round costs O(K).

    References
    ----------
    Gaillard, Stoltz and van Erven (2014). A second-order bound with excess losses.

    Examples
    --------
    >>> adversary = {"type": "stochastic", "dimension": 3}
    >>> scenario = {"horizon": 1000, "adversary": adversary, "function_class": "convex"}
    >>> game = simlab.play({**scenario, "learners": {"model": "ml_poly"}})
    >>> game.regret < game.bound < 100
    True
    """

    def check_game(self) -> None:
        super().check_game()
        self.game.loss.require_slope()

    def create_rule(self, count: int) -> PolynomialWeights:
        return PolynomialWeights(self.game.loss, count)

    def bound_column_regret(self) -> float | None:
        if has_members_of(self.game.function_class, Convex):
            return self.compute_max_excess() + self.compute_clipping_cost()
        return super().bound_column_regret()


@jit
class PolynomialWeights(WeightedMean):
    """The combining rule of `MlPoly`."""

    def __init__(self, loss: simlab.Loss, count: int) -> None:
        super().__init__(loss, count)
        self.totals, self.squares = np.zeros((2, count))
        """R and Σ r², for each expert."""
        self.max_square = self.potential = 0.0
        """B and Φ in the notation of `MlPoly`."""

    def compute_weights(self, advice: Floats) -> Floats:
        weights = self._weights
        for k, total in enumerate(self.totals):
            inverse_rate = self.max_square + self.squares[k]
            weights[k] = total / inverse_rate if total > 0 and inverse_rate > 0 else 0.0
        return normalise_weights(weights, advice)

    def learn(self, advice: Floats, y: float) -> None:
        self._accumulate_regrets(self._linearize_regrets(advice, y))

    def compute_excess(self, index: int) -> float:
        return math.sqrt(self.potential) * math.sqrt(self.max_square + self.squares[index])

    def _linearize_regrets(self, advice: Floats, y: float) -> Floats:
        prediction = compute_weighted_mean(self.compute_weights(advice), advice)
        regrets = self._losses
        slope = 0.0 if prediction == y else self.loss.slope(prediction, y)
        for k, forecast in enumerate(advice):
            regrets[k] = 0.0 if math.isnan(forecast) else slope * (prediction - forecast)
        return regrets

    def _accumulate_regrets(self, regrets: Floats) -> None:
        totals, squares, old_max = self.totals, self.squares, self.max_square
        new_max = old_max
        for regret in regrets:
            new_max = max(new_max, regret**2)
        for k, regret in enumerate(regrets):
            if regret**2:
                # An expert with no weight adds to the potential only at its new, smaller rate.
                inverse_rate = squares[k] + (old_max if totals[k] > 0 else new_max + regret**2)
                self.potential += regret**2 / inverse_rate
                totals[k] += regret
                squares[k] += regret**2
        self.max_square = new_max
