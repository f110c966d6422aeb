"""Running statistics of each series in a table, and the regression inputs derived from them."""

import math

import numpy as np

import simlab
from simlab.arrays import Example, Floats
from simlab.toolkit import get_coordinate, jit

from ..baselines.series_state import SeriesState

RANGE_MARGIN = 3.0  # the maximum distance of a value from the observed range, in range widths
MEAN_WINDOW = 64  # the window of a moving mean, in rounds
_MAX_MAGNITUDE = 1e100  # small enough that the square does not overflow
_RELATIVE_TOLERANCE = 2.0**-46  # a smaller relative difference is treated as 0
_OUTLIER_RATIO = 1e5  # a value that widens the observed range by this factor is discarded
_MIN_SAMPLE_COUNT = 16  # the number of values required before outliers are detected

_LOW, _HIGH, _NEXT_LOW, _NEXT_HIGH, _COUNT, _LATEST, _MEAN, _LATEST_ERROR, _MEAN_ERROR = range(9)
_MAX_STEP = 9
_ROUND, _CHANGE, _SCALE, _LAST_OUTLIER_ROUND, _PREVIOUS_ROUND = range(5)


@jit(entries=())
class SeriesHistory:
    """Running statistics of the first `width` coordinates and the label, for each series.

    An outlier, a value far outside its column's observed range, is clipped. A sleeping expert is
    imputed with the mean of the awake experts. Any other missing field is imputed with its column's
    latest value or moving mean, whichever has had the smaller error. A missing lag uses the label's
    statistics. Learners that play the same rounds can share one instance, which processes each
    round once.
    """

    has_label: bool
    inputs: Floats
    """The columns and the last label, followed by the change in each."""
    last_label: float
    level: float
    scale: float
    is_outlier_free: bool
    """True if `inputs` depends on no outlier."""
    label: float
    """The most recently recorded label, clipped if it is an outlier."""
    is_outlier_label: bool
    needs_reset: bool
    """True if a value that was recorded before clipping started is now detected as an outlier."""

    def __init__(self, game: simlab.Game, width: int, *, standardises: bool = False) -> None:
        columns = np.zeros((10, width + 1))
        columns[[_LOW, _NEXT_LOW]], columns[[_HIGH, _NEXT_HIGH]] = math.inf, -math.inf
        self._columns = SeriesState(game, columns)
        self._scalars = SeriesState(game, np.array([-1.0, 0, 0, -2, -1]))
        self._width, self._has_forecasts = width, game.columns_are_forecasts
        self._lag_start = 0 if self._has_forecasts else width - len(game.lags)
        """The index of the first coordinate that is in the label's units."""
        self._is_standardised = standardises and game.has_series
        self.column_factors = np.ones(width)
        """A factor for each standardised column. Only a migration of stored state changes it."""
        self._origins, self.inputs = np.full((2, 2 * (width + 1)), math.nan)
        self._last_read_round = self._last_recorded_round = -1
        self.has_label = self.is_outlier_free = self.is_outlier_label = self.needs_reset = False
        self.last_label, self.level, self.scale, self.label = 0.0, 0.0, 1.0, 0.0

    def read_example(self, t: int, x: Example) -> None:
        """Set `inputs`, `last_label`, `level` and `scale` for the example `x` of round `t`."""
        if t == self._last_read_round:
            return
        columns, scalars = self._columns.get_array(x), self._scalars.get_array(x)
        self._last_read_round, self.has_label, width = t, bool(scalars[_ROUND] >= 0), self._width
        if not self.has_label:
            return
        self.last_label = float(columns[_LATEST, width])
        if self._is_standardised:
            self.level, self.scale = float(columns[_MEAN, width]), float(scalars[_SCALE])
        self.is_outlier_free = bool(scalars[_LAST_OUTLIER_ROUND] < scalars[_PREVIOUS_ROUND])
        inputs, change, scale = self.inputs, scalars[_CHANGE], self.scale
        mean_forecast = self._average_forecasts(x)
        for j in range(width + 1):
            value = latest = columns[_LATEST, j]
            if j < width:
                field = get_coordinate(x, j)
                value = self._clean_value(columns, j, field, mean_forecast)
                self.is_outlier_free = self.is_outlier_free and not _is_outlier(columns, j, field)
            is_label = j >= self._lag_start
            centre = columns[_MEAN, width if is_label else j] if self._is_standardised else 0.0
            unit = scale if is_label and scale else 1.0
            if self._is_standardised and not is_label:
                unit = _get_max_step(columns, j, value) / self.column_factors[j]
            level, step = (value - centre) / unit, (value - latest if j < width else change) / unit
            if not columns[_COUNT, j]:
                step = math.nan
                level = level if is_label or not self._is_standardised else math.nan
            tolerance = _RELATIVE_TOLERANCE * max(abs(value), abs(latest)) / unit
            inputs[j] = self._subtract_origin(j, level, tolerance)
            inputs[width + 1 + j] = self._subtract_origin(width + 1 + j, step, tolerance)

    def record_row(self, t: int, x: Example, y: float) -> None:
        """Record the row (`x`, `y`), and set `label`, `is_outlier_label` and `needs_reset`."""
        if t == self._last_recorded_round:
            return
        columns, scalars = self._columns.get_array(x), self._scalars.get_array(x)
        mean_forecast = self._average_forecasts(x)
        width, is_latest = self._width, t > scalars[_ROUND]
        self.label = _clip_outlier(columns, width, y)
        self.is_outlier_label = _is_outlier(columns, width, y)
        self._last_recorded_round, self.needs_reset = t, False
        for j in range(width + 1):
            field = get_coordinate(x, j) if j < width else y
            value, count = self._clean_value(columns, j, field, mean_forecast), columns[_COUNT, j]
            if _is_outlier(columns, j, field):
                scalars[_LAST_OUTLIER_ROUND] = max(t, scalars[_LAST_OUTLIER_ROUND])
            if not math.isnan(field):
                self._update_statistics(columns, j, value)
            if is_latest and columns[_COUNT, j]:
                if j == width:
                    scalars[_CHANGE] = value - columns[_LATEST, j] if count else 0.0
                columns[_LATEST, j] = value
            if j == width:
                scalars[_SCALE] = update_moving_mean(scalars[_SCALE], count + 1, abs(value))
            if _discard_outlier(columns, j):
                self.needs_reset = True
                self._origins[j] = self._origins[width + 1 + j] = math.nan
                scalars[_SCALE] = abs(value) if j == width else scalars[_SCALE]
        if is_latest:
            scalars[_PREVIOUS_ROUND], scalars[_ROUND] = scalars[_ROUND], t

    @simlab.uncompiled
    def get_ranges(self) -> Floats:
        """Return each column's minimum and maximum, with the shape (series, 2, width + 1)."""
        return self._columns._arrays[:, [_LOW, _HIGH]]

    def _update_statistics(self, columns: Floats, j: int, value: float) -> None:
        count, source = columns[_COUNT, j], self._width if j >= self._lag_start else j
        if count:
            latest = abs(value - columns[_LATEST, source])
            mean = abs(value - columns[_MEAN, source])
            columns[_LATEST_ERROR, j] = update_moving_mean(columns[_LATEST_ERROR, j], count, latest)
            columns[_MEAN_ERROR, j] = update_moving_mean(columns[_MEAN_ERROR, j], count, mean)
        columns[_MAX_STEP, j] = max(columns[_MAX_STEP, j], abs(value - columns[_LATEST, j]))
        columns[_COUNT, j] = count + 1
        columns[_MEAN, j] = update_moving_mean(columns[_MEAN, j], count + 1, value)
        columns[_NEXT_LOW, j] = min(columns[_NEXT_LOW, j], max(columns[_LOW, j], value))
        columns[_NEXT_HIGH, j] = max(columns[_NEXT_HIGH, j], min(columns[_HIGH, j], value))
        columns[_LOW, j] = min(columns[_LOW, j], value)
        columns[_HIGH, j] = max(columns[_HIGH, j], value)

    def _clean_value(self, columns: Floats, j: int, value: float, mean_forecast: float) -> float:
        """Clip `value`, or impute it if missing. Return NaN if there is no data to impute from."""
        value = mean_forecast if math.isnan(value) else value
        if not math.isnan(value):
            return _clip_outlier(columns, j, value)
        source = self._width if j >= self._lag_start else j
        if not columns[_COUNT, source]:
            return math.nan
        prefers_latest = columns[_LATEST_ERROR, j] <= columns[_MEAN_ERROR, j]
        return float(columns[_LATEST if prefers_latest else _MEAN, source])

    def _average_forecasts(self, x: Example) -> float:
        total, count = 0.0, 0
        if self._has_forecasts:
            for j in range(self._width):
                if not math.isnan(get_coordinate(x, j)):
                    total, count = total + get_coordinate(x, j), count + 1
        return total / count if count else math.nan

    def _subtract_origin(self, index: int, value: float, tolerance: float) -> float:
        """Return `value` minus the first value of input `index`, or 0 if within `tolerance`."""
        if math.isnan(self._origins[index]):
            self._origins[index] = value
        value -= self._origins[index]
        return value if abs(value) > tolerance else 0.0


@jit(inline="always")
def update_moving_mean(mean: float, count: float, value: float) -> float:
    """Return the moving `mean` updated with `value`, which is observation number `count`."""
    return mean + (value - mean) / min(count, MEAN_WINDOW)


@jit(inline="always")
def _get_max_step(columns: Floats, j: int, value: float) -> float:
    """Return the largest change of column `j` between two rows, including the change to `value`.

    The first value counts as a change from 0. Unlike the largest value, this unit does not grow
    with a trend, so dividing by it preserves the trend.
    """
    step = abs(value - columns[_LATEST, j])
    return float(step if step > columns[_MAX_STEP, j] else columns[_MAX_STEP, j]) or 1.0


@jit(inline="always")
def _clip_outlier(columns: Floats, j: int, value: float) -> float:
    low, high = columns[_LOW, j], columns[_HIGH, j]
    if low < high:
        margin = RANGE_MARGIN * (high - low)
        value = min(max(value, low - margin), high + margin)
    elif low == high and abs(value - low) <= _RELATIVE_TOLERANCE * abs(low):
        value = low
    return float(min(max(value, -_MAX_MAGNITUDE), _MAX_MAGNITUDE))


@jit(inline="always")
def _is_outlier(columns: Floats, j: int, value: float) -> bool:
    low, high = columns[_LOW, j], columns[_HIGH, j]
    is_far = value < low - RANGE_MARGIN * (high - low) or value > high + RANGE_MARGIN * (high - low)
    return bool(is_far and low < high and columns[_COUNT, j] >= _MIN_SAMPLE_COUNT)


@jit(inline="always")
def _discard_outlier(columns: Floats, j: int) -> bool:
    """Remove an outlier from the range of column `j`. Return True if an outlier was removed.

    Such a value escapes clipping if all earlier values of the column were equal.
    """
    inner_width = columns[_NEXT_HIGH, j] - columns[_NEXT_LOW, j]
    is_extreme = 0 < _OUTLIER_RATIO * inner_width < columns[_HIGH, j] - columns[_LOW, j]
    if columns[_COUNT, j] < _MIN_SAMPLE_COUNT or not is_extreme:
        return False
    columns[_LOW, j], columns[_HIGH, j] = columns[_NEXT_LOW, j], columns[_NEXT_HIGH, j]
    columns[_MEAN, j], columns[_COUNT, j] = columns[_LATEST, j], 1
    columns[_MAX_STEP, j] = inner_width
    return True
