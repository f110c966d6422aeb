"""Ridge regression for tabular data, with exponential forgetting."""

import math

import numpy as np

import simlab
from simlab.arrays import Floats
from simlab.toolkit import jit

from .series_history import RANGE_MARGIN, update_moving_mean
from .table_learner import TableLearner, update_moments

MAX_INPUTS = 1024
_OUTLIER_FACTOR = 2.0  # in units of the mean absolute error
_MIN_COVARIANCE = 1e-200  # stops a constant column's covariances from decaying to slow subnormals


@jit
class ForgettingRidge(TableLearner):
    """Ridge regression with an intercept and exponential forgetting, for inputs in any units.

    This learner has no regret bound. Use `aar` for ridge regression with a bound.

    Parameters
    ----------
    forgetting : float
        The fraction by which each row's weight decays per round.
    penalty : float
        The strength of each coefficient's shrinkage towards 0, as an equivalent number of rows.

    Notes
    -----
    The fit minimises Σ w(s)·(target(s) − b − θ·z(s))² + `penalty`·Σ var(z_j)·θ_j², where w(s) is
    the weight of row s and the variances are computed from past rows. Under absolute or pinball
    loss, a row whose error exceeds twice the mean absolute error is downweighted in proportion
    (Huber weighting). θ is recomputed whenever 1/64 of the total weight is new. Each input is
    clipped to within three widths of its observed range. A round costs O(d²) for d columns.

    References
    ----------
    Hoerl and Kennard (1970). Ridge regression: biased estimation for nonorthogonal problems.

    Huber (1964). Robust estimation of a location parameter.

    Examples
    --------
    >>> adversary = {"type": "stochastic", "target": "sine", "examples": "sorted"}
    >>> scenario = {"horizon": 500, "adversary": adversary, "loss": "squared"}
    >>> losses = [
    ...     simlab.play({**scenario, "learners": {"model": name}}).learner_loss
    ...     for name in ("forgetting_ridge", "constant")
    ... ]
    >>> losses[0] < losses[1] / 50
    True
    """

    forgetting: float = simlab.key(0.0, ge=0, lt=1)
    penalty: float = simlab.key(1.0, ge=1e-6)

    def check_game(self) -> None:
        super().check_game()
        if (count := len(self.get_input_indices())) > MAX_INPUTS:
            message = f"accepts at most {MAX_INPUTS:,} inputs, got {count:,}. Use fewer columns."
            raise simlab.InputError(message)

    def needs_label_range(self) -> bool:
        return False

    def needs_horizon_or_bounds(self) -> bool:
        return False

    def start(self) -> None:
        super().start()
        self._decay, self._penalty = 1.0 - self.forgetting, float(self.penalty)
        self._outlier_factor = _OUTLIER_FACTOR if self.quantile else math.inf
        self.reset_model()

    @simlab.uncompiled
    def reset_model(self) -> None:
        size = len(self._input_indices)
        self.coefficients, self.input_means, self.variances = np.zeros((3, size))
        self.input_minima, self.input_maxima = np.full(size, math.inf), np.full(size, -math.inf)
        self.means, self._deviations = np.zeros((2, size + 1))
        """The weighted means of the inputs, followed by that of the target."""
        self.products, self._factor = np.zeros((2, size + 1, size + 1))
        """The lower triangle of the weighted sums of products of deviations from the means."""
        self.row_count = self.total_weight = self.mean_error = self._unfitted_count = 0.0

    def estimate_target(self, inputs: Floats, gradient: Floats) -> float:
        means, coefficients = self.means, self.coefficients
        lows, highs = self.input_minima, self.input_maxima
        estimate = means[-1]
        for j in range(len(inputs)):
            margin = RANGE_MARGIN * (highs[j] - lows[j])
            value = min(max(inputs[j], lows[j] - margin), highs[j] + margin)
            estimate += coefficients[j] * (value - means[j])
        return float(estimate)

    def learn(self, inputs: Floats, target: float, estimate: float, gradient: Floats) -> None:
        means, products, deviations, size = self.means, self.products, self._deviations, len(inputs)
        error, decay = abs(target - estimate), self._decay
        threshold = self._outlier_factor * self.mean_error
        weight = threshold / error if error > threshold > 0 else 1.0
        self.row_count += 1
        self.mean_error = update_moving_mean(self.mean_error, self.row_count, error)
        self.total_weight = decay * self.total_weight + weight
        update_moments(self.input_means, self.variances, self.row_count, inputs)
        lows, highs, fraction = self.input_minima, self.input_maxima, weight / self.total_weight
        for j in range(size):
            lows[j], highs[j] = min(lows[j], inputs[j]), max(highs[j], inputs[j])
        for j in range(size + 1):
            deviations[j] = (inputs[j] if j < size else target) - means[j]
            means[j] += fraction * deviations[j]
        for i in range(size + 1):
            step = weight * (1 - fraction) * deviations[i]
            for j in range(i + 1):
                products[i, j] = decay * products[i, j] + step * deviations[j]

        self._unfitted_count += 1
        # A solve costs O(size³), so solves are also at least size/32 rows apart.
        if self._unfitted_count >= max(self.total_weight / 64, size / 32):
            self._unfitted_count = 0.0
            _solve_cholesky(
                products, self.variances, self._penalty, self._factor, self.coefficients
            )


@jit(fastmath={"reassoc", "contract"})
def _solve_cholesky(
    products: Floats, variances: Floats, penalty: float, factor: Floats, coefficients: Floats
) -> None:
    """Solve the ridge equations by Cholesky factorisation, and write the result to `coefficients`.

    The diagonal of `factor` stores reciprocals. A constant input gets the coefficient 0.
    """
    size = len(coefficients)
    for i in range(size + 1):
        for j in range(min(i + 1, size)):
            if abs(products[i, j]) < _MIN_COVARIANCE:
                products[i, j] = 0.0
            residual = products[i, j]
            for k in range(j):
                residual -= factor[i, k] * factor[j, k]
            if j < i:
                factor[i, j] = residual * factor[j, j]
            else:
                residual += penalty * variances[j]
                factor[j, j] = 1 / math.sqrt(residual) if residual > 0 else 0.0
    for i in range(size - 1, -1, -1):
        coefficients[i] = factor[size, i] * factor[i, i]
        for k in range(i):
            factor[size, k] -= factor[i, k] * coefficients[i]
