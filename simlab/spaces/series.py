"""Hilbert spaces whose features form a series that can be truncated, and three kernels."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from functools import cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
lazy from scipy.spatial.distance import cdist
lazy from scipy.special import gammainc

from simlab.arrays import Floats, Integers
from simlab.compiler import jit
from simlab.spaces.feature_map import FeatureMap
from simlab.spaces.game_protocol import GameLike
from simlab.spaces.labels import (
    compute_excess_loss,
    get_corners,
    get_diameter,
    get_label_radius,
    get_max_norm,
)

MAX_FEATURES = 1024
"""The feature count at which every series is truncated. Regret bounds include the tail."""


class SeriesSpace(ABC):
    """A ball of a Hilbert space: x ↦ `centre` + θ·φ(x), with ‖θ‖ ≤ `norm`.

    Parameters
    ----------
    game : Game
        The game whose settings are read.
    norm : float
        The radius of the ball.
    centre : float
        The constant function at the centre of the ball.

    Examples
    --------
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1,
    ... )
    >>> space = GaussianKernel(game, norm=1.0, centre=0.5, scale=0.25)
    >>> isinstance(space, SeriesSpace), space.is_tail_negligible(space.choose_degree())
    (True, True)
    """

    def __init__(self, game: GameLike, norm: float, centre: float) -> None:
        self.game = game
        self.norm = norm
        self.centre = centre

    @abstractmethod
    def count_features(self, degree: int) -> int:
        """Count the features up to `degree`.

        Parameters
        ----------
        degree : int
            The degree at which the series is truncated.

        Returns
        -------
        int
            The length of the truncated vector φ(x).
        """

    @abstractmethod
    def build_feature_map(self, degree: int) -> FeatureMap:
        """Build the feature map φ up to `degree`.

        Parameters
        ----------
        degree : int
            The degree at which the series is truncated.

        Returns
        -------
        FeatureMap
            A map with `count_features(degree)` features.
        """

    def compute_features(self, points: Floats, degree: int) -> Floats:
        """Evaluate φ up to `degree` at `points`.

        Parameters
        ----------
        points : ndarray
            One row of coordinates for each example.
        degree : int
            The degree at which the series is truncated.

        Returns
        -------
        ndarray
            One row of features for each point.
        """
        return self.build_feature_map(degree).compute_table(points)

    @abstractmethod
    def compute_tail_bound(self, degree: int) -> float:
        """Bound the norm of the features above `degree`.

        Parameters
        ----------
        degree : int
            The degree at which the series is truncated. With -1, the tail is the whole series.

        Returns
        -------
        float
            An upper bound that holds for every example within the bounds.
        """

    @abstractmethod
    def compute_max_slope(self) -> float:
        """Bound the norm of the directional derivatives of φ.

        Returns
        -------
        float
            An upper bound that holds in every direction, for every example within the bounds.
        """

    def is_tail_negligible(self, degree: int) -> bool:
        """Return True if truncation at `degree` adds little to a regret bound.

        Parameters
        ----------
        degree : int
            The degree at which the series is truncated.

        Returns
        -------
        bool
            True if the excess loss is at most Y²/10, for the label radius Y.
        """
        error = self.norm * self.compute_tail_bound(degree)
        excess_loss = compute_excess_loss(self.game, self.centre, error)
        return bool(excess_loss <= get_label_radius(self.game, self.centre) ** 2 / 10)

    def choose_degree(self) -> int:
        """Choose the degree at which to truncate the series.

        Returns
        -------
        int
            The smallest degree with a negligible tail, or else the largest within `MAX_FEATURES`.
        """
        degree_count = bisect_right(range(MAX_FEATURES), MAX_FEATURES, key=self.count_features)
        return bisect_left(range(max(degree_count - 1, 0)), True, key=self.is_tail_negligible)


class Kernel(SeriesSpace):
    """A series space whose kernel K(x, x′) = φ(x)·φ(x′) has a closed form.

    Examples
    --------
    >>> import numpy as np
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1,
    ... )
    >>> kernel = SzegoKernel(game, norm=1.0, centre=0.5, scale=2.0)
    >>> isinstance(kernel, Kernel), kernel.compute_diagonal(np.array([[0.0]])).tolist()
    (True, [1.0])
    """

    @abstractmethod
    def compute_gram(self, points: Floats, others: Floats) -> Floats:
        """Compute the kernel matrix between `points` and `others`.

        Parameters
        ----------
        points, others : ndarray
            One row of coordinates for each example.

        Returns
        -------
        ndarray
            K, with one row for each of `points` and one column for each of `others`.
        """

    @abstractmethod
    def compute_diagonal(self, points: Floats) -> Floats:
        """Compute the diagonal of the kernel matrix of `points`.

        Parameters
        ----------
        points : ndarray
            One row of coordinates for each example.

        Returns
        -------
        ndarray
            K(x, x) for each point x.
        """


class LinearKernel(Kernel):
    """The linear kernel K(x, x′) = x·x′.

    Examples
    --------
    >>> import numpy as np
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1,
    ... )
    >>> points = np.array([[0.5], [1.0]])
    >>> LinearKernel(game, norm=1.0, centre=0.0).compute_gram(points, points).tolist()
    [[0.25, 0.5], [0.5, 1.0]]
    """

    def count_features(self, degree: int) -> int:
        return self.game.dimension

    def build_feature_map(self, degree: int) -> FeatureMap:
        return AffineFeatures(self.game.dimension)

    def compute_features(self, points: Floats, degree: int) -> Floats:
        return points

    def compute_tail_bound(self, degree: int) -> float:
        return get_max_norm(self.game) if degree < 0 else 0.0

    def compute_max_slope(self) -> float:
        return 1.0

    def compute_gram(self, points: Floats, others: Floats) -> Floats:
        return points @ others.T

    def compute_diagonal(self, points: Floats) -> Floats:
        return np.asarray((points * points).sum(axis=1))


class _TaylorKernel(Kernel):
    """A power series in the inner product of two points, measured in units of `scale`."""

    def __init__(self, game: GameLike, norm: float, centre: float, scale: float) -> None:
        super().__init__(game, norm, centre)
        self.scale = scale

    def count_features(self, degree: int) -> int:
        return math.comb(degree + self.game.dimension, degree)


class GaussianKernel(_TaylorKernel):
    """The kernel exp(−‖x − x′‖²/(2·`scale`²)), expanded about the midpoint of the bounds."""

    def build_feature_map(self, degree: int) -> FeatureMap:
        low, high = get_corners(self.game)
        parents, axes, powers, _ = _list_monomials(self.game.dimension, degree)
        ratios = np.sqrt(1 / powers, dtype=float)
        return _MonomialFeatures((low + high) / 2, self.scale, 0.5, parents, axes, ratios)

    def compute_tail_bound(self, degree: int) -> float:
        # The squared features of each degree sum to a Poisson probability.
        mean = (get_diameter(self.game) / (2 * self.scale)) ** 2
        return 1.0 if degree < 0 else math.sqrt(gammainc(degree + 1, mean))

    def compute_max_slope(self) -> float:
        return 1 / self.scale

    def compute_gram(self, points: Floats, others: Floats) -> Floats:
        return np.asarray(np.exp(cdist(points, others, "sqeuclidean") / (-2 * self.scale**2)))

    def compute_diagonal(self, points: Floats) -> Floats:
        return np.ones(len(points))


class SzegoKernel(_TaylorKernel):
    """The Szegő kernel 1/(1 − x·x′/`scale`²)."""

    def build_feature_map(self, degree: int) -> FeatureMap:
        parents, axes, powers, totals = _list_monomials(self.game.dimension, degree)
        origin = np.zeros(self.game.dimension)
        return _MonomialFeatures(origin, self.scale, 0.0, parents, axes, (totals / powers) ** 0.5)

    def compute_tail_bound(self, degree: int) -> float:
        return compute_power_tail(get_max_norm(self.game) / self.scale, degree)

    def compute_max_slope(self) -> float:
        return compute_power_slope(get_max_norm(self.game) / self.scale) / self.scale

    def compute_gram(self, points: Floats, others: Floats) -> Floats:
        return 1 / (1 - points @ others.T / self.scale**2)

    def compute_diagonal(self, points: Floats) -> Floats:
        return np.asarray(1 / (1 - ((points / self.scale) ** 2).sum(axis=1)))


def compute_power_tail(ratio: float, degree: int) -> float:
    """Return the Euclidean norm of the sequence `ratio`^k, for k > `degree`."""
    return ratio ** (degree + 1) / math.sqrt(1 - ratio**2)


def compute_power_slope(ratio: float) -> float:
    """Return the Euclidean norm of the sequence of derivatives k·`ratio`^(k−1)."""
    return math.sqrt((1 + ratio**2) / (1 - ratio**2) ** 3)


@jit
class AffineFeatures(FeatureMap):
    """The features (x − `origin`)·`scale`, followed by `constants`.

    Parameters
    ----------
    dimension : int
        The number of coordinates of an example.
    origin, scale : float or ndarray
        The offset and the factor, for all coordinates or for each.
    *constants : float
        Constant features, such as 1 for an intercept.

    Examples
    --------
    >>> import numpy as np
    >>> AffineFeatures(1, 0.5, 2.0, 1.0).compute_table(np.array([[0.75]])).tolist()
    [[0.5, 1.0]]
    """

    def __init__(
        self, dimension: int, origin: Any = 0.0, scale: Any = 1.0, *constants: float
    ) -> None:
        self._origin, self._scale = np.full(dimension, origin), np.full(dimension, scale)
        self._constants, self.feature_count = np.array(constants), dimension + len(constants)

    def fill(self, t: int, point: Floats, out: Floats) -> None:
        origin, scale, constants = self._origin, self._scale, self._constants
        for axis in range(len(point)):
            out[axis] = (point[axis] - origin[axis]) * scale[axis]
        for k in range(len(constants)):
            out[len(point) + k] = constants[k]


@jit
class _MonomialFeatures(FeatureMap):
    """Weighted monomials of u = (x − `origin`)/`scale`, times exp(−`damping`·‖u‖²).

    Each feature is its parent times a coordinate and a ratio, so no power or weight can overflow.
    """

    def __init__(
        self,
        origin: Floats,
        scale: float,
        damping: float,
        parents: Integers,
        axes: Integers,
        ratios: Floats,
    ) -> None:
        self._origin, self._scale, self._damping = origin, float(scale), damping
        self._parents, self._axes, self._ratios = parents, axes, ratios
        self._scaled_point, self.feature_count = np.zeros(len(origin)), len(parents) + 1

    def fill(self, t: int, point: Floats, out: Floats) -> None:
        scaled, parents, axes, ratios = self._scaled_point, self._parents, self._axes, self._ratios
        square = 0.0
        for axis in range(len(point)):
            scaled[axis] = (point[axis] - self._origin[axis]) / self._scale
            square += scaled[axis] * scaled[axis]
        out[0] = math.exp(-self._damping * square)
        for k in range(len(parents)):
            out[k + 1] = out[parents[k]] * (scaled[axes[k]] * ratios[k])


@cache
def _list_monomials(dimension: int, degree: int) -> tuple[Integers, ...]:
    """Return the parent, added axis, power of that axis and degree of each monomial but 1."""
    # A monomial has `degree` factors. Factor 0 is the constant 1, and factor i is axis i - 1.
    monomials = list(combinations_with_replacement(range(dimension + 1), degree))
    indices, rows = {factors: index for index, factors in enumerate(monomials)}, []
    for factors in monomials[1:]:
        one_count = factors.count(0)
        parent, factor = (0, *factors[:one_count], *factors[one_count + 1 :]), factors[one_count]
        rows.append((indices[parent], factor - 1, factors.count(factor), degree - one_count))
    return tuple(np.array(rows, np.int64).reshape(-1, 4).T.copy())
