"""A forecast by system identification."""

import math

import numpy as np

import simlab
from simlab.arrays import Examples, Floats, make_read_only
from simlab.toolkit import CyclicSequence, ExampleSequence, LazySequence, jit

_MAX_STATE_SIZE = 1000
_NOISE_FLOOR = 1e-11  # Singular values below this fraction of the largest are rounding error.


class LinearSystem(simlab.Predictor):
    """Fits x(t+1) = A·x(t) + b to the past examples, and simulates the system forward.

    Use this Predictor with the metric `epsilon_ball`, because under `zero_one` a rounding error
    counts as a miss. The forecast is clipped to the bounds, so an unstable fit cannot overflow.

    Parameters
    ----------
    order : int
        The number of past examples that determine the next one. A sine wave on a line needs 2.

    Notes
    -----
    The fit is by least squares. If it is underdetermined, the solution closest to repeating the
    last example is used. A noiseless system with s non-constant coordinates is identified from
    s + 2 examples, up to rounding. With d = dimension × `order`, a fit costs O(d³), an example
    O(d²), and a forecast round O(d²) when it is first read.

    References
    ----------
    "Transductive and Learning-Augmented Online Regression", the discussion after Theorems 4.10 and
    4.12.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 101, "function_class": "thresholds",
    ...     "adversary": {"type": "stochastic", "examples": "grid"},
    ...     "learners": {"learner": "constant"},
    ...     "predictor": {"type": "linear_system",
    ...                   "metric": {"type": "epsilon_ball", "epsilon": 1e-6}}})
    >>> int(game.mistakes.sum())
    1
    """

    order: int = simlab.key(1, ge=1)

    def check_game(self) -> None:
        self.game.require_distances()
        if (size := self.order * self.game.dimension) > _MAX_STATE_SIZE:
            raise simlab.InputError(
                f"order {self.order} in dimension {self.game.dimension} requires {size:,} states, "
                f"above the limit of {_MAX_STATE_SIZE:,}. Decrease `order`, or choose `seasonal`."
            )

    def start(self) -> None:
        self._bounds = np.reshape(self.game.bounds, (2, -1))
        widths = self._bounds[1] - self._bounds[0]
        self._scales = np.where(widths > 0, widths, 1.0)
        self._input_count = self.order * self.game.dimension + 1
        # The R factor of the matrix with one row [past examples, 1, next step] per round.
        self._qr_factor: Floats = np.zeros((0, self._input_count + self.game.dimension))
        self._fitted_count = self.order

    def forecast(self, seen: Examples, count: int) -> ExampleSequence:
        if len(seen) <= self.order:
            return CyclicSequence(seen[-1:], count)
        points = seen.reshape(len(seen), -1)
        # Centre on the first example and scale by the bounds, so the fit is independent of units.
        scaled = (points[self._fitted_count - self.order :] - points[0]) / self._scales
        lags = [scaled[lag : len(scaled) - self.order + lag] for lag in range(self.order)]
        rows = np.hstack([*lags, np.ones((len(lags[0]), 1)), scaled[self.order :] - lags[-1]])
        factor = np.asarray(np.linalg.qr(np.vstack((self._qr_factor, rows)), mode="r"))
        self._qr_factor = factor[: self._input_count]
        self._fitted_count = len(seen)
        inputs, steps = np.hsplit(self._qr_factor, [self._input_count])
        system = np.linalg.lstsq(inputs, steps, rcond=_NOISE_FLOOR)[0]
        normalization = np.array([points[0], self._scales, *self._bounds])
        future = _Trajectory(
            np.ascontiguousarray(system.T), normalization, points[-self.order :], count
        )
        return LazySequence(future.get_values, count)

    def rough_mistakes(self) -> float:
        """Estimate √T mistakes, or T under `zero_one`, where a rounding error is a miss."""
        return math.sqrt(self.game.horizon) if self.game.metric.radius else self.game.horizon

    def rough_seconds(self) -> float:
        return 2e-4 + 1e-9 * (self.order * self.game.dimension) ** 3


class _Trajectory:
    """The future states of the system, computed lazily."""

    def __init__(self, system: Floats, normalization: Floats, past: Floats, count: int) -> None:
        self._system_matrix = system
        self._normalization = normalization
        self._order = len(past)
        self._max_length = len(past) + count
        self._points = past

    def get_values(self, start: int, stop: int) -> Examples:
        filled_count, required_count = len(self._points), self._order + stop
        if required_count > filled_count:
            points = np.empty((min(2 * required_count, self._max_length), len(self._system_matrix)))
            points[:filled_count] = self._points
            _simulate_system(self._system_matrix, self._normalization, points, filled_count)
            self._points = make_read_only(points)
        rows = self._points[self._order + start : required_count]
        return rows[:, 0] if len(self._system_matrix) == 1 else rows


@jit
def _simulate_system(
    system: Floats, normalization: Floats, points: Floats, filled_count: int
) -> None:
    origin, scales, low, high = (
        normalization[0],
        normalization[1],
        normalization[2],
        normalization[3],
    )
    dimension, state = len(system), np.empty(system.shape[1])
    order = (len(state) - 1) // dimension
    state[-1] = 1.0
    for t in range(filled_count, len(points)):
        for lag in range(order):
            for axis in range(dimension):
                offset = points[t - order + lag, axis] - origin[axis]
                state[lag * dimension + axis] = offset / scales[axis]
        for axis in range(dimension):
            step = 0.0
            for entry in range(len(state)):
                step += system[axis, entry] * state[entry]
            value = points[t - 1, axis] + step * scales[axis]
            points[t, axis] = min(max(value, low[axis]), high[axis])
