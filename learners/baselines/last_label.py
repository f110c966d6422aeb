"""The persistence baseline and the seasonal naive baseline."""

import math
import re
from typing import Any, ClassVar, Literal

import numpy as np

import simlab
from simlab.arrays import Example
from simlab.delays import Period
from simlab.toolkit import get_coordinate, get_row, jit, set_row

from .series_state import SeriesState

_DAYS_PER_UNIT = {
    "ms": 1 / 864e5,
    "s": 1 / 86400,
    "min": 1 / 1440,
    "h": 1 / 24,
    "d": 1,
    "w": 7,
    "mo": 30.4375,
    "y": 365.25,
}


@jit
class LastLabel(simlab.Learner):
    """Predicts the label of the latest round whose label has arrived.

    This is the persistence forecast. Before the first label, the prediction is the middle of the
    label range. In a table with `series`, each series has its own last label, and a series with no
    label yet uses the row's shortest lag. With `lag`, this is the seasonal naive forecast.

    Parameters
    ----------
    lag : int or str, optional
        One of the table's `lags`, such as 7d, or `longest`. The learner predicts the value of that
        lag, and falls back to the last label where the value is missing.

    Notes
    -----
    There is no regret bound. A round costs O(1).

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 4,
    ...     "adversary": {"type": "greedy", "labels": "flip"},
    ...     "learners": {"last_label": "last_label"},
    ... })
    >>> game.labels.tolist(), game.predictions.tolist()
    ([1.0, 0.0, 1.0, 0.0], [0.5, 1.0, 0.0, 1.0])
    """

    takes_vector_labels: ClassVar[bool] = True
    takes_sleeping_experts: ClassVar[bool] = True
    takes_missing_values: ClassVar[bool] = True
    takes_series: ClassVar[bool] = True
    takes_stand_ins: ClassVar[bool] = True

    lag: Literal["longest"] | Period | None = None

    @property
    def _can_compile(self) -> bool:
        return super()._can_compile and self.game.real_labels

    def check_game(self) -> None:
        if self.lag not in (None, "longest") and self._find_lag_index() is None:
            message = f"{self.lag} is not one of the table's `lags`. Add the lag to `lags`."
            raise simlab.InputError(message, ("lag",))

    def needs_label_range(self) -> bool:
        return False

    def needs_horizon_or_bounds(self) -> bool:
        return False

    def start(self) -> None:
        game, index = self.game, self._find_lag_index()
        self.last_labels = SeriesState(game, np.array([game.label_at(game.label_middle)]))
        self.last_rounds = SeriesState(game, np.array([-1]))
        self._has_lag, self._lag_index = index is not None, index or 0
        self._has_real_labels = game.real_labels

    def predict(self, t: int, x: Example) -> Any:
        if self._has_lag and not math.isnan(get_coordinate(x, self._lag_index)):
            return (
                get_coordinate(x, self._lag_index)
                if self._has_real_labels
                else self._read_lag(x, self._lag_index)
            )
        if self.game.has_series and self.last_rounds.get_array(x)[0] < 0:
            return self._predict_from_lags(x)
        return get_row(self.last_labels.get_array(x), 0)

    def update(self, t: int, x: Example, y: float) -> None:
        last_round = self.last_rounds.get_array(x)
        if t > last_round[0]:
            last_round[0] = t
            set_row(self.last_labels.get_array(x), 0, y)

    @simlab.uncompiled
    def _predict_from_lags(self, x: Example) -> float:
        """Return the shortest non-missing lag in `x`, for a series with no observed label."""
        for lag in sorted(self.game.lags, key=_get_lag_length):
            if not math.isnan(x[index := self._get_lag_index(lag)]):
                return self._read_lag(x, index)
        return get_row(self.last_labels.get_array(x), 0)  # type: ignore[no-any-return]

    @simlab.uncompiled
    def _read_lag(self, x: Example, index: int) -> float:
        template = self.last_labels.get_array(x)
        components = x[index:][: template.nbytes // 8]
        return get_row(components.copy().view(template.dtype).reshape(template.shape), 0)  # type: ignore[no-any-return]

    def _find_lag_index(self) -> int | None:
        """Return the coordinate index of `lag` in an example, or None if not in `game.lags`."""
        lags = self.game.lags
        if self.lag is None or not lags:
            return None
        lag = max(lags, key=_get_lag_length) if self.lag == "longest" else self.lag
        has_lag = _get_lag_length(lag) in map(_get_lag_length, lags)
        return self._get_lag_index(lag) if has_lag else None

    def _get_lag_index(self, lag: int | str) -> int:
        game, lengths = self.game, list(map(_get_lag_length, self.game.lags))
        width = math.prod(game.label_shape) * (1 + game.complex_labels)
        offset = width * (len(lengths) - lengths.index(_get_lag_length(lag)))
        return game.dimension - game.has_series - offset


def _get_lag_length(lag: int | str) -> tuple[bool, float]:
    """Return a sort key for `lag`. Durations, in days, sort after row counts."""
    if isinstance(lag, int):
        return False, lag
    count, unit = re.split(r"(?<=\d)(?=\D)", lag)
    return True, round(int(count) * _DAYS_PER_UNIT[unit], 9)
