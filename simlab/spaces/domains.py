"""Bounded analytic functions on a strip, a disk or an ellipse, as series of features."""

import math
from abc import abstractmethod
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from simlab.arrays import Floats
from simlab.compiler import jit
from simlab.spaces.feature_map import FeatureMap
from simlab.spaces.game_protocol import GameLike
from simlab.spaces.labels import get_max_norm
from simlab.spaces.series import SeriesSpace, compute_power_slope, compute_power_tail

type ComplexArray = NDArray[np.complex128]
_CIRCLE, _ARC, _PLANE = range(3)


class AnalyticDomain(SeriesSpace):
    """Analytic functions Σ θ(k)·ψ(k), in a basis ψ that is orthonormal on the domain's boundary.

    ‖θ‖ is therefore the root mean square of the function on the boundary, which is at most its
    supremum, `radius`.
    """

    def __init__(self, game: GameLike, radius: float) -> None:
        super().__init__(game, radius, game.label_middle)
        self.radius = radius

    @property
    def has_complex_weights(self) -> bool:
        return self.game.complex_labels

    def evaluate_basis(self, points: Floats, degree: int) -> Floats | ComplexArray:
        """Evaluate the basis ψ up to `degree`, with one row for each of `points`."""
        return self.compute_features(points, degree)

    @abstractmethod
    def compute_boundary_series(self, degree: int) -> ComplexArray:
        """Return the Fourier series of ψ on each boundary curve, as [curve, frequency, ψ].

        Frequencies range from −`degree` to `degree`.
        """


class Strip(AnalyticDomain):
    """Functions of period 2π on |Im z| < `width`, where z = x·`frequency` for an example x."""

    def __init__(self, game: GameLike, radius: float, width: float, frequency: float) -> None:
        super().__init__(game, radius)
        self.width = width
        self.frequency = frequency

    def count_features(self, degree: int) -> int:
        return 2 * degree + 1

    def build_feature_map(self, degree: int) -> FeatureMap:
        outer, inner = _compute_coefficients(self.width, degree)
        amplitudes = 2 * np.sqrt(outer * inner)  # √(2/cosh 2hk)
        origin, count = self.game.bounds[0], self.count_features(degree)
        return _PowerFeatures(_CIRCLE, origin, self.frequency, amplitudes, count)

    def compute_tail_bound(self, degree: int) -> float:
        return _compute_tail_bound(self.width, degree)

    def compute_max_slope(self) -> float:
        ratio = math.exp(-self.width)
        return 2 * ratio * compute_power_slope(ratio) * self.frequency

    def compute_boundary_series(self, degree: int) -> ComplexArray:
        outer, inner = _compute_coefficients(self.width, degree)
        k = np.arange(1, degree + 1)
        # A function that is real on the real axis has the same modulus on both edges.
        edges = [(outer, inner), (inner, outer)][: 1 + self.has_complex_weights]
        series = np.zeros((len(edges), 2 * degree + 1, 2 * degree + 1), np.complex128)
        series[:, degree, 0] = 1
        for edge, (positive, negative) in zip(series, edges, strict=True):
            edge[degree + k, k], edge[degree - k, k] = positive, negative
            edge[degree + k, degree + k], edge[degree - k, degree + k] = (
                -1j * positive,
                1j * negative,
            )
        return series


class Ellipse(AnalyticDomain):
    """Analytic functions on an ellipse whose foci are the ends of the bounds.

    The semi-axes sum to `axes` times half the distance between the foci.
    """

    def __init__(self, game: GameLike, radius: float, axes: float) -> None:
        super().__init__(game, radius)
        self.width = math.log(axes)

    def count_features(self, degree: int) -> int:
        return degree + 1

    def build_feature_map(self, degree: int) -> FeatureMap:
        (low, high), (outer, inner) = self.game.bounds, _compute_coefficients(self.width, degree)
        amplitudes, count = 2 * np.sqrt(outer * inner), self.count_features(degree)
        return _PowerFeatures(_ARC, low, 2 / (high - low or 1), amplitudes, count)

    def compute_tail_bound(self, degree: int) -> float:
        return _compute_tail_bound(self.width, degree)

    def compute_max_slope(self) -> float:
        # A Chebyshev polynomial's slope is at most k² (Markov), and Σ k⁴qᵏ has a closed form.
        low, high = self.game.bounds
        q = math.exp(-2 * self.width)
        total = q * (1 + 11 * q + 11 * q**2 + q**3) / (1 - q) ** 5
        return 4 * math.sqrt(total) / float(high - low or 1)

    def compute_boundary_series(self, degree: int) -> ComplexArray:
        k, coefficients = np.arange(1, degree + 1), _compute_coefficients(self.width, degree)
        series = np.zeros((1, 2 * degree + 1, degree + 1), np.complex128)
        series[0, degree, 0] = 1
        series[0, degree + k, k], series[0, degree - k, k] = coefficients
        return series


class Disk(AnalyticDomain):
    """Analytic functions on |z| < `disk_radius`, where an example is z or (Re z, Im z)."""

    def __init__(self, game: GameLike, radius: float, disk_radius: float) -> None:
        super().__init__(game, radius)
        self.disk_radius = disk_radius
        self._is_planar = game.dimension == 2
        if self._is_planar and game.complex_labels:
            # Learners fit the real and imaginary parts separately, and each can have the full norm.
            self.norm *= math.sqrt(2)

    @property
    def has_complex_weights(self) -> bool:
        return self._is_planar or self.game.complex_labels

    def count_features(self, degree: int) -> int:
        return self.game.dimension * degree + 1

    def evaluate_basis(self, points: Floats, degree: int) -> Floats | ComplexArray:
        features = self.compute_features(points, degree)
        if not self._is_planar:
            return features
        return features[:, : degree + 1] + 1j * np.insert(features[:, degree + 1 :], 0, 0, axis=1)

    def build_feature_map(self, degree: int) -> FeatureMap:
        count = self.count_features(degree)
        return _PowerFeatures(_PLANE, 0.0, 1 / self.disk_radius, np.ones(degree), count)

    def compute_tail_bound(self, degree: int) -> float:
        return compute_power_tail(get_max_norm(self.game) / self.disk_radius, degree)

    def compute_max_slope(self) -> float:
        return compute_power_slope(get_max_norm(self.game) / self.disk_radius) / self.disk_radius

    def compute_boundary_series(self, degree: int) -> ComplexArray:
        return np.eye(2 * degree + 1, degree + 1, -degree, dtype=np.complex128)[None]


@jit
class _PowerFeatures(FeatureMap):
    """The features 1 and Re(amplitude(k)·zᵏ), then the imaginary parts if `count` includes them.

    With u = (x − `origin`)·`scale`, z is e^(iu) for `_CIRCLE` (the Fourier basis), e^(i·arccos(u −
    1)) for `_ARC` (the Chebyshev basis) and u for `_PLANE`.
    """

    def __init__(
        self, curve: int, origin: float, scale: float, amplitudes: Floats, count: int
    ) -> None:
        self._curve, self._origin, self._scale = curve, float(origin), float(scale)
        self._amplitudes, self.feature_count = amplitudes, count

    def fill(self, t: int, point: Floats, out: Floats) -> None:
        u, amplitudes = (point[0] - self._origin) * self._scale, self._amplitudes
        if self._curve == _CIRCLE:
            z = complex(math.cos(u), math.sin(u))
        elif self._curve == _ARC:
            u = min(max(u, 0.0), 2.0)
            z = complex(u - 1, math.sqrt(u * (2 - u)))
        else:
            z = complex(u, point[1] * self._scale if len(point) > 1 else 0.0)
        out[0], power, degree = 1.0, z, len(amplitudes)
        for k in range(degree):
            out[1 + k] = amplitudes[k] * power.real
            if self.feature_count > 1 + degree:
                out[1 + degree + k] = amplitudes[k] * power.imag
            power *= z


@lru_cache
def _compute_coefficients(width: float, degree: int) -> tuple[Floats, Floats]:
    """Return pairs of ratio e^(2·`width`·k) whose squares sum to 1, for k from 1 to `degree`."""
    ratios = np.exp(-2 * width * np.arange(1, degree + 1))
    return 1 / np.hypot(1, ratios), ratios / np.hypot(1, ratios)


def _compute_tail_bound(width: float, degree: int) -> float:
    """Return an upper bound on the norm of the features above `degree`.

    The features of degree k > 0 have a squared norm of at most 4·e^(−2·`width`·k).
    """
    squares = 4 * math.exp(-2 * width * max(degree + 1, 1)) / -math.expm1(-2 * width)
    return math.sqrt(squares + (degree < 0))
