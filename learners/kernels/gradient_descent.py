"""Projected gradient descent with a step size that adapts to the cumulative loss."""

import math

import numpy as np

from simlab import uncompiled
from simlab.arrays import Floats
from simlab.spaces.labels import compute_excess_loss, count_outputs
from simlab.toolkit import jit

from .expansions import Expansion, ExpansionLearner
from .row_learner import Regressor


class GradientDescent(ExpansionLearner):
    """Projected gradient descent, with a step size that decreases as the cumulative loss grows.

    This is the self-confident algorithm on the features of `kernel_aar`, scaled to norm at most 1.
    Labels may be vectors or complex numbers.

    Notes
    -----
    Let k be the maximum squared norm of a class member times that of the features. After predicting
    μ = w·φ(x), the learner adds (y − μ)·φ(x)·√(k/(k + cumulative loss/2)) to w, and projects w onto
    the class's ball.

    Under squared loss, regret is at most 8k + 8·√(k·(L/2 + k)), where L is the best loss in the
    class. The reported bound replaces L with the minimum of the learner's loss and the loss of the
    class's centre. Truncated features add the same term as for `kernel_aar`. A round costs
    O(features), O(log T) on a tree, or O(t) in kernel form.

    References
    ----------
    Auer, Cesa-Bianchi and Gentile (2002). Adaptive and self-confident on-line learning algorithms.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 1000,
    ...     "loss": "squared",
    ...     "label_range": [-1, 1],
    ...     "function_class": "rkhs",
    ...     "adversary": {"type": "greedy", "labels": "flip"},
    ...     "learners": {"gradient_descent": "gradient_descent"},
    ... })
    >>> round(game.regret), round(game.bound)
    (87, 187)
    """

    _regressor: DescentRegressor

    def _create_regressor(self) -> tuple[Regressor, float]:
        function = self._create_expansion(2, 8 * math.sqrt(self.game.horizon / 2))
        return DescentRegressor(function, count_outputs(self.game)), self.space.centre

    def compute_class_bound(self, ratio: float = 1.0) -> float | None:
        if ratio > 1:
            return self.no_bound("The game's class is larger than the ball of `for_class`.")
        regressor = self._regressor
        k, loss = regressor.radius**2, min(regressor.loss, regressor.centre_loss)
        error = compute_excess_loss(self.game, self.space.centre, regressor.function.get_error())
        return float(8 * k + 8 * math.sqrt(k * (loss / 2 + k)) + error)


@jit
class DescentRegressor(Regressor):
    """The state of gradient descent. w = `scale` × `function.weights`, so projection is O(1)."""

    def __init__(self, function: Expansion, output_count: int) -> None:
        self.function, self.features, self.radius = function, function.features, function.norm
        self.scale, self.squared_norm = 1.0, 0.0
        self.loss = self.centre_loss = 0.0
        self._prediction, self._squared_features = np.zeros(output_count), 0.0

    def predict(self, t: int, point: Floats, out: Floats) -> None:
        self._squared_features = self.function.set_point(t, point)
        for output in range(len(out)):
            self._prediction[output] = self.scale * self.function.evaluate(output, 2.0)
            out[output] = self._prediction[output]

    def update(self, label: Floats) -> None:
        prediction, radius, loss, dot = self._prediction, self.radius, 0.0, 0.0
        for output in range(len(label)):
            loss += (label[output] - prediction[output]) ** 2
            dot += (label[output] - prediction[output]) * prediction[output]
            self.centre_loss += label[output] ** 2
        self.loss += loss
        step = radius / math.sqrt(radius**2 + self.loss / 2)
        for output in range(len(label)):
            residual = label[output] - prediction[output]
            self.function.add_features(output, step * residual / self.scale)
        self.squared_norm += step * (2 * dot + step * loss * self._squared_features)
        if self.squared_norm > radius**2:
            self.scale *= radius / math.sqrt(self.squared_norm)
            self.squared_norm = radius**2
        if self.scale < 1e-100:
            self._rescale_weights()

    @uncompiled
    def _rescale_weights(self) -> None:
        self.function.weights *= self.scale
        self.scale = 1.0
