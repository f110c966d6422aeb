"""The two forecast metrics of "Transductive and Learning-Augmented Online Regression", §4."""

import sys
from typing import Any

import numpy as np

from simlab.arrays import Booleans, Example, Examples, Floats
from simlab.compiler import jit
from simlab.plugins.parameters import key
from simlab.plugins.predictor import Metric

_MACHINE_EPSILON = sys.float_info.epsilon


@jit
class ZeroOneMetric(Metric):
    """The exact-match metric: any difference from the example is a mistake.

    Examples
    --------
    >>> from simlab.metrics import ZeroOneMetric
    >>> ZeroOneMetric().missed(0.5, 0.5001)
    True
    """

    registered_as = "zero_one"

    @property
    def radius(self) -> float:
        return 0.0

    def misses(self, forecasts: Examples, examples: Examples) -> Booleans:
        differs: Booleans = forecasts != examples
        return differs if differs.ndim == 1 else np.asarray(differs.any(axis=1))

    def missed(self, forecast: Example, example: Example) -> bool:
        if isinstance(example, np.ndarray):
            return bool((forecast != example).any())
        return bool(forecast != example)


@jit
class EpsilonBall(Metric):
    """The ε-ball metric: a Euclidean distance of at least `epsilon` is a mistake.

    A distance that equals `epsilon` up to floating-point rounding is a mistake too.

    Parameters
    ----------
    epsilon : float
        The minimum distance that is a mistake, in the examples' units.

    Examples
    --------
    >>> from simlab.metrics import EpsilonBall
    >>> metric = EpsilonBall(epsilon=0.1)
    >>> metric.missed(0.25, 0.3), metric.missed(0.2, 0.3)
    (False, True)
    """

    epsilon: float = key(..., gt=0, examples=[0.05])

    def check_game(self) -> None:
        self.game.require_distances()

    @property
    def radius(self) -> float:
        return self.epsilon

    def misses(self, forecasts: Examples, examples: Examples) -> Booleans:
        threshold = self._get_miss_threshold(_compute_norms(examples))
        return np.asarray(_compute_norms(forecasts - examples) >= threshold)

    def missed(self, forecast: Example, example: Example) -> bool:
        if not isinstance(example, np.ndarray):
            return bool(abs(forecast - example) >= self._get_miss_threshold(abs(example)))
        distance = norm = 0.0
        for axis in range(len(example)):
            distance = np.hypot(distance, forecast[axis] - example[axis])
            norm = np.hypot(norm, example[axis])
        return bool(distance >= self._get_miss_threshold(norm))

    def _get_miss_threshold(self, norm: Any) -> Any:
        # The rounding error of an example far larger than `epsilon` exceeds 1e-9 * `epsilon`.
        return self.epsilon * (1 - 1e-9) - np.minimum(_MACHINE_EPSILON * norm, self.epsilon / 2)


def _compute_norms(rows: Examples) -> Floats:
    return np.asarray(np.hypot.reduce(np.abs(rows), axis=1) if rows.ndim == 2 else np.abs(rows))


def create_metric(epsilon: float) -> Metric:
    """Create the forecast metric with tolerance `epsilon`.

    Parameters
    ----------
    epsilon : float
        The minimum distance that is a mistake, or 0 to count any difference.

    Returns
    -------
    Metric
        The ε-ball metric, or the zero-one metric if `epsilon` is 0.

    Examples
    --------
    >>> from simlab.metrics import create_metric
    >>> create_metric(0.1).radius, create_metric(0).radius
    (0.1, 0.0)
    """
    return EpsilonBall(epsilon=epsilon) if epsilon else ZeroOneMetric()
