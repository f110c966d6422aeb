"""Defensive forecasting in Hilbert and Banach spaces."""

import math

import numpy as np

import simlab
from simlab.arrays import Floats
from simlab.spaces.labels import compute_excess_loss, count_outputs, get_label_radius
from simlab.toolkit import jit

from .expansions import Expansion, ExpansionLearner, apply_link
from .row_learner import Regressor


class Defensive(ExpansionLearner):
    """Defensive forecasting: keeps the residuals uncorrelated with the features and predictions.

    The features are those of `kernel_aar`. Each real coordinate of a label is predicted separately,
    and the coordinates' bounds are summed.

    Parameters
    ----------
    power : float
        The exponent p of the ℓp norm on the weights. 2 selects the Hilbert form, and a larger value
        the Banach form.

    Notes
    -----
    The prediction is a root μ of Σ (μ·μᵢ + K(x, xᵢ))·(yᵢ − μᵢ) − (μ² + K(x, x))·μ, or else the
    endpoint of the label range that the sign of this expression selects.

    Let U be the maximum norm of a class member times the maximum norm of the features, and Y the
    maximum distance of a label from the class's centre. Under squared loss, the Hilbert form has
    regret at most 2Y(Y + U)·√T. The Banach form has regret at most 2Y(Y + U)·(4T)^(1 − 1/p), with U
    measured in ℓp. Truncated features add the same term as for `kernel_aar`. The Hilbert form also
    supports classes of low smoothness, on a tree of finite depth, where U grows with T. A round
    costs O(features), O(log T) on a tree, or O(t) in kernel form.

    References
    ----------
    Vovk (2006). Metric entropy in competitive on-line prediction. Section 6.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 1000,
    ...     "loss": "squared",
    ...     "label_range": [-1, 1],
    ...     "function_class": "rkhs",
    ...     "adversary": {"type": "greedy", "labels": "flip"},
    ...     "learners": {"defensive": "defensive"},
    ... })
    >>> round(game.regret), round(game.bound)
    (61, 127)
    """

    power: float = simlab.key(2, ge=2, le=100)

    _regressor: DefensiveRegressor

    def check_game(self) -> None:
        super().check_game()
        if self.form == "kernel" and self.power != 2:
            message = f"`form: kernel` requires `power: 2`, got {self.power:g}. Remove `power`."
            raise simlab.InputError(message, ("power",))

    def _create_regressor(self) -> tuple[Regressor, float]:
        game, centre = self.game, self.space.centre
        self._rate = 2 * ((1 if self.power == 2 else 4) * game.horizon) ** (1 - 1 / self.power)
        function = self._create_expansion(self.power, self._rate)
        return DefensiveRegressor(function, game, centre, self.power), centre

    def compute_class_bound(self, ratio: float = 1.0) -> float:
        # The features are weighted by U/Y relative to the prediction, which minimises the bound.
        regressor, power, weight = self._regressor, self.power, self._regressor.norm_ratio
        # (1 + weight·ratio^p)^(1/p), rearranged so that a large `ratio` does not overflow.
        member_norm = ratio * (ratio**-power + weight) ** (1 / power)
        scale = self._rate * regressor.label_radius**2
        output_bound = scale * member_norm * (1 + weight) ** (1 - 1 / power)
        error = ratio * regressor.function.get_error()
        excess_loss = compute_excess_loss(self.game, self.space.centre, error)
        return float(count_outputs(self.game) * output_bound + excess_loss)


@jit
class DefensiveRegressor(Regressor):
    """The state of defensive forecasting, with labels in units of Y.

    `function` accumulates residual × features, and `prediction_weights` residual × prediction.
    """

    def __init__(self, function: Expansion, game: simlab.Game, centre: float, power: float) -> None:
        self.function, self.features, self.power = function, function.features, float(power)
        self.label_radius = get_label_radius(game, centre) / math.sqrt(count_outputs(game))
        self.norm_ratio = function.norm / self.label_radius
        self.low, self.high = ((end - centre) / self.label_radius for end in game.label_range)
        self.prediction_weights = np.zeros(count_outputs(game))
        self._prediction = np.zeros(count_outputs(game))

    def predict(self, t: int, point: Floats, out: Floats) -> None:
        squared_norm, power, weight = self.function.set_point(t, point), self.power, self.norm_ratio
        cubic = 1.0 if power == 2 else 0.0  # the Banach form has no term in μ² + K(x, x)
        for output in range(len(out)):
            offset = weight * self.function.evaluate(output, power)
            slope = (
                apply_link(self.prediction_weights[output], power) - cubic * weight * squared_norm
            )
            self._prediction[output] = _find_root(cubic, slope, offset, self.low, self.high)
            out[output] = self._prediction[output] * self.label_radius

    def update(self, label: Floats) -> None:
        for output in range(len(label)):
            error = label[output] / self.label_radius - self._prediction[output]
            self.prediction_weights[output] += error * self._prediction[output]
            self.function.add_features(output, error)


def _find_root(cubic: float, slope: float, offset: float, low: float, high: float) -> float:
    """Return μ such that (y − μ)·S(μ) ≤ 0 for all y in [`low`, `high`].

    S(μ) = `offset` + `slope`·μ − `cubic`·μ³.
    """
    middle = min(max(0.0, low), high)
    if offset + middle * (slope - cubic * middle * middle) == 0:
        return middle
    if offset + high * (slope - cubic * high * high) >= 0:
        return high
    if offset + low * (slope - cubic * low * low) <= 0:
        return low
    for _ in range(52):
        middle = (low + high) / 2
        is_positive = offset + middle * (slope - cubic * middle * middle) > 0
        low, high = (middle, high) if is_positive else (low, middle)
    return middle
