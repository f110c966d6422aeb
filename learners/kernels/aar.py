"""The aggregating algorithm for regression."""

import simlab
from simlab.classes.norm_ball import FunctionSpace
from simlab.spaces.labels import compute_excess_loss, get_label_radius
from simlab.spaces.levels import MultilevelSpace
from simlab.spaces.series import LinearKernel, SeriesSpace
from simlab.toolkit import ExecutionProfile

from .affine import AffineKernel
from .ridge import FeatureRidge, Ridge, TreeRidge
from .space_learner import SpaceLearner

_MAX_DIMENSION = 10_000


class Aar(SpaceLearner):
    """The aggregating algorithm for regression (Vovk–Azoury–Warmuth).

    This is ridge regression whose Gram matrix includes the current example. Labels may be vectors
    or complex numbers.

    Parameters
    ----------
    ridge : float, optional
        The regularisation strength. For `linear`, its unit is the square of the examples' unit.
        Default: (Y/radius)², which scales with the units of the data.

    Notes
    -----
    With A = ridge·I + Σ xx′, including the current x, the prediction is x′A⁻¹ Σ yx, clipped to the
    label range. Under squared loss, regret against `linear` is at most ridge·radius² + Y²·ln
    det(A/ridge), where Y is the maximum norm of a label. A round costs O(d²) for d coordinates, and
    d is limited to 10,000.

    `juntas`, `experts` and `convex` are subsets of a linear ball, so the same bound applies. For
    `experts` and `convex`, forecasts and labels are centred on the midpoint of the label range. For
    other classes, `aar` equals the feature form of `kernel_aar`. With no class, or a class without
    features such as `bounded_variation`, the features are a constant and the coordinates, each
    scaled to [−1, 1] by its bounds, and there is no regret bound.

    References
    ----------
    Vovk (2001). Competitive on-line statistics.

    Azoury and Warmuth (2001). Relative loss bounds for on-line density estimation with the
    exponential family of distributions.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 1000,
    ...     "loss": "squared",
    ...     "label_range": [-1, 1],
    ...     "function_class": "linear",
    ...     "adversary": {"type": "greedy", "examples": "basis", "dimension": 5},
    ...     "learners": {"aar": "aar"},
    ... })
    >>> round(game.regret), round(game.bound)
    (24, 28)
    """

    ridge: float | None = simlab.key(None, gt=0)

    _regressor: Ridge

    def check_game(self) -> None:
        super().check_game()
        uses_coordinates = isinstance(self.space, LinearKernel) and not self._select_kernel()
        if uses_coordinates and self.game.dimension > _MAX_DIMENSION:
            raise simlab.InputError(
                f"the dimension {self.game.dimension:,} exceeds the limit of {_MAX_DIMENSION:,}. "
                "Use `gradient_descent`, or `kernel_aar` with a small `horizon`."
            )

    def _create_regressor(self) -> tuple[Ridge, float]:
        space = self.space
        if isinstance(space, MultilevelSpace):
            return TreeRidge(space, self.ridge or 1.0), space.centre
        default_ridge = (get_label_radius(self.game, space.centre) / space.norm) ** 2
        return self._create_series_ridge(space, self.ridge or default_ridge), space.centre

    def compute_class_bound(self, ratio: float = 1.0) -> float:
        ridge, centre = self._regressor, self.space.centre
        regret = ratio**2 * ridge.penalty + get_label_radius(self.game, centre) ** 2 * ridge.log_det
        return float(regret + compute_excess_loss(self.game, centre, ratio * ridge.get_error()))

    def rough_cost(self, pace: ExecutionProfile) -> simlab.Cost:
        space, horizon = self.space, self.game.horizon
        if isinstance(space, MultilevelSpace):
            return super().rough_cost(pace)
        if self._select_kernel():
            seconds = horizon**2 * (1e-8 + 1e-10 * horizon)
            return simlab.Cost(seconds, 4 * horizon**2, "Use `form: features`.")
        count = space.count_features(space.choose_degree())
        hint = f"A round costs {count:,}² steps, where `gradient_descent` takes {count:,}."
        update_cost = simlab.Cost(3e-10 * count**2 * horizon, 8 * count**2, hint)
        return update_cost + super().rough_cost(pace)

    def _create_series_ridge(self, space: SeriesSpace, ridge: float) -> Ridge:
        return FeatureRidge(space, ridge)

    def _create_default_space(self) -> FunctionSpace:
        return AffineKernel.from_bounds(self.game)
