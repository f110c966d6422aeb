"""The kernel aggregating algorithm for regression."""

import math

import numpy as np
lazy from scipy.linalg.blas import dtpsv

from simlab.arrays import Floats
from simlab.classes.norm_ball import FunctionSpace
from simlab.spaces.labels import count_outputs
from simlab.spaces.series import Kernel, SeriesSpace

from .aar import Aar
from .ridge import FeatureRidge, Ridge
from .space_learner import KernelLearner, SpaceLearner


class KernelAar(KernelLearner, Aar):
    """`aar` with the kernel of a function class, such as `analytic`, `rkhs` or `holder`.

    Notes
    -----
    The prediction is (y₁ … yₜ₋₁, 0)·(K + ridge·I)⁻¹·kₜ. Under squared loss, regret is at most
    ridge·‖F‖² + Y²·ln det(I + K/ridge), where Y is half the width of the label range. This is O(ln²
    T) for `analytic`. Truncated features that approximate each class member within e add T·e·(2Y +
    e). For vector and complex labels, Y² is multiplied by the number of real coordinates. The
    kernel form costs O(t²) in round t, and is limited to 20,000 rounds.

    `analytic` and `rkhs` have a series of features, of which O(log T) suffice in one dimension. The
    cost of a round is quadratic in the number of features, which is limited to 1,024. If a kernel
    needs more, the features are kernel sections at up to 1,024 points, and e is measured during the
    game.

    `holder`, `sobolev`, `besov` and any class of continuous functions, such as `lipschitz`, use a
    tree of local polynomials, which costs O(log T) per round. The tree is limited to 32 bisections
    per coordinate, 64 in total, and 2²⁶ stored values. The bound includes the error of this
    truncation. Other classes use a Lipschitz tree, and have no bound.

    References
    ----------
    Gammerman, Kalnishkan and Vovk (2004). On-line prediction with kernels and the complexity
    approximation principle.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 1000,
    ...     "loss": "squared",
    ...     "label_range": [-1, 1],
    ...     "function_class": "rkhs",
    ...     "adversary": {"type": "greedy", "labels": "flip"},
    ...     "learners": {"kernel_aar": "kernel_aar"},
    ... })
    >>> round(game.regret), round(game.bound)
    (23, 25)
    """

    def _create_series_ridge(self, space: SeriesSpace, ridge: float) -> Ridge:
        kernel = self._select_kernel()
        return GramRidge(kernel, ridge) if kernel else FeatureRidge(space, ridge)

    def _create_default_space(self) -> FunctionSpace:
        return SpaceLearner._create_default_space(self)


class GramRidge(Ridge):
    """Ridge regression on the Gram matrix K, in O(t²) per round.

    The state is C⁻¹y and the Cholesky factor C of K + ridge·I, which grows by one row per round.
    BLAS dominates the run time, so the methods are not compiled.
    """

    def __init__(self, space: Kernel, ridge: float) -> None:
        game = space.game
        self._space, self._ridge, self._point_count = space, ridge, 0
        self.penalty, self.log_det = ridge * space.norm**2, 0.0
        self._points = np.zeros((game.horizon, game.dimension))
        self._packed_factor = np.zeros(game.horizon * (game.horizon + 1) // 2)
        self._whitened_labels = np.zeros((game.horizon, count_outputs(game)))

    def predict(self, t: int, point: Floats, out: Floats) -> None:
        count, points = self._point_count, point[None].copy()
        row = self._space.compute_gram(points, self._points[:count])[0]
        if count:
            row = dtpsv(count, self._packed_factor, row, trans=1)  # C⁻¹kₜ
        growth = 1 + max(self._space.compute_diagonal(points)[0] - row @ row, 0) / self._ridge
        fitted = row @ self._whitened_labels[:count]  # kernel ridge regression
        out[:] = fitted / growth  # equivalent to including the current point with label 0
        self._last_round = points[0], row, growth, fitted

    def update(self, label: Floats) -> None:
        count, (point, row, growth, fitted) = self._point_count, self._last_round
        pivot, start = math.sqrt(self._ridge * growth), count * (count + 1) // 2
        self._points[count], self._whitened_labels[count] = point, (label - fitted) / pivot
        self._packed_factor[start : start + count], self._packed_factor[start + count] = row, pivot
        self._point_count += 1
        self.log_det += math.log(growth)
