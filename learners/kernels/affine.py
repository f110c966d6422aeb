"""Linear functions of shifted and scaled coordinates."""

from typing import Any, Self

import numpy as np

import simlab
from simlab.arrays import Floats
from simlab.spaces.feature_map import FeatureMap
from simlab.spaces.labels import get_corners
from simlab.spaces.series import AffineFeatures, LinearKernel


class AffineKernel(LinearKernel):
    """The functions label_middle + θ·φ(x), where φ(x) = ((x − origin)·scale, constant)."""

    def __init__(
        self, game: simlab.Game, norm: float, origin: Any, scale: Any, constant: float
    ) -> None:
        super().__init__(game, norm, game.label_middle)
        self._origin, self._scale, self._constant = origin, scale, constant

    @classmethod
    def from_forecasts(cls, game: simlab.Game) -> Self:
        """Create a space with all convex combinations of the forecast columns of `game`."""
        return cls(game, 1.0, game.label_middle, 1.0, 0.0)

    @classmethod
    def from_bounds(cls, game: simlab.Game) -> Self:
        """Create a space with an intercept, which scales `game.bounds` to [−1, 1]."""
        low, high = get_corners(game)
        scale = 2 / np.where(high > low, high - low, np.inf)
        return cls(game, game.label_width / 2, (low + high) / 2, scale, 1.0)

    def count_features(self, degree: int) -> int:
        return self.game.dimension + 1

    def build_feature_map(self, degree: int) -> FeatureMap:
        return AffineFeatures(self.game.dimension, self._origin, self._scale, self._constant)

    def compute_features(self, points: Floats, degree: int = 0) -> Floats:
        scaled = (points - self._origin) * self._scale
        return np.column_stack((scaled, np.full(len(points), self._constant)))

    def compute_tail_bound(self, degree: int) -> float:
        corners = abs(self.compute_features(np.array(get_corners(self.game))))
        return float(np.linalg.norm(corners.max(axis=0))) if degree < 0 else 0.0

    def compute_gram(self, points: Floats, others: Floats) -> Floats:
        return super().compute_gram(self.compute_features(points), self.compute_features(others))

    def compute_diagonal(self, points: Floats) -> Floats:
        return super().compute_diagonal(self.compute_features(points))
