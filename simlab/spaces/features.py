"""Finite feature maps for a ball of a Hilbert space, with their approximation errors."""

import math

import numpy as np
lazy from scipy.linalg import solve_triangular

from simlab.arrays import Examples, Floats
from simlab.spaces.feature_map import VALUES_PER_BLOCK, BlockFeatureMap, FeatureMap
from simlab.spaces.labels import get_corners, to_point_rows
from simlab.spaces.series import MAX_FEATURES, Kernel, SeriesSpace

PIVOT_TOLERANCE = 1e-13
"""The fraction of K(x, x) below which a Cholesky residual equals rounding error."""
_MAX_CANDIDATES = 4 * MAX_FEATURES
_MAX_CANDIDATE_VALUES = 2**24  # candidates times coordinates
_ROUNDING_ERROR = 1e-14  # fraction of K(x, x) that is added to each measured residual


def build_features(space: SeriesSpace) -> FeatureMap:
    """Build a finite feature map for `space`.

    The features are orthonormal coordinates of a subspace, so projection does not increase the norm
    of a member.

    Parameters
    ----------
    space : SeriesSpace
        The space to approximate.

    Returns
    -------
    FeatureMap
        The truncated series, or Nyström features for a kernel whose series is too long.

    Examples
    --------
    >>> from simlab.spaces.series import LinearKernel
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1,
    ... )
    >>> build_features(LinearKernel(game, norm=1.0, centre=0.0)).feature_count
    1
    """
    degree = space.choose_degree()
    if isinstance(space, Kernel) and not space.is_tail_negligible(degree):
        return NystromFeatures(space)
    features = space.build_feature_map(degree)
    features.tail_bound = space.norm * space.compute_tail_bound(degree)
    return features


class NystromFeatures(BlockFeatureMap):
    """Nyström features: kernel sections at landmarks, for a series with too many features."""

    def __init__(self, space: Kernel) -> None:
        game = space.game
        low, high = get_corners(game)
        # The seed is fixed. Clipping puts some candidates on the faces, where the error is largest.
        count = min(_MAX_CANDIDATES, _MAX_CANDIDATE_VALUES // game.dimension)
        unit = np.random.default_rng(0).uniform(-0.02, 1.02, (count, game.dimension))
        candidates = low + (high - low) * unit.clip(0, 1)
        factor, pivots, _ = compute_pivoted_cholesky(space, candidates, MAX_FEATURES)
        super().__init__(len(pivots), VALUES_PER_BLOCK // max(len(pivots), game.dimension))
        self._space, self._landmarks = space, candidates[pivots]
        self._cholesky_factor = np.asfortranarray(factor[:, pivots].T)
        self._residual_trace = 0.0

    def compute_rows(self, t: int, examples: Examples) -> Floats:
        points = to_point_rows(examples)
        sections = self._space.compute_gram(points, self._landmarks).T
        values = solve_triangular(self._cholesky_factor, sections, lower=True, check_finite=False).T
        diagonal = self._space.compute_diagonal(points)
        residuals = abs(diagonal - (values**2).sum(axis=1)) + _ROUNDING_ERROR * diagonal
        self._residual_trace += residuals.sum()
        return np.asarray(values)

    def get_error(self) -> float:
        return self._space.norm * math.sqrt(self._residual_trace / self._space.game.horizon)


def compute_pivoted_cholesky(
    space: Kernel, points: Floats, max_rank: int
) -> tuple[Floats, list[int], Floats]:
    """Factorise K = GG′ + E with rank at most `max_rank`. Return G′, its pivots and diag(E)."""
    residuals = space.compute_diagonal(points)
    tolerance = PIVOT_TOLERANCE * residuals.max()
    max_rank, factor = min(len(points), max_rank), np.zeros((0, len(points)))
    pivots: list[int] = []
    while (rank := len(pivots)) < max_rank and residuals.max() > tolerance:
        pivot = int(residuals.argmax())
        if rank == len(factor):  # grow on demand: the rank is usually far below `max_rank`
            factor.resize((min(rank + 32, max_rank), len(points)), refcheck=False)
        row = space.compute_gram(points[pivot : pivot + 1], points)[0]
        factor[rank] = (row - factor[:rank, pivot] @ factor[:rank]) / math.sqrt(residuals[pivot])
        residuals -= factor[rank] ** 2
        residuals[pivot] = 0
        pivots.append(pivot)
    return factor[:rank], pivots, abs(residuals)
