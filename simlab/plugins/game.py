"""The rules of a game, as plugins see them."""

from typing import Any, NamedTuple

import numpy as np

from simlab.arrays import make_read_only
from simlab.core.errors import InputError
from simlab.forecasts.forecast import Forecast, ForecastFeed
from simlab.plugins.compiled_game import CompiledGame
lazy from simlab.plugins.function_class import FunctionClass
lazy from simlab.plugins.loss import Loss
lazy from simlab.plugins.predictor import Metric
lazy from simlab.spaces.convex_sets import Box, ConvexSet
lazy from simlab.spaces.labels import count_outputs

UNBOUNDED_LABEL_RANGE = (-1e150, 1e150)
"""The default label range of a learner that needs none. The squared width is a finite float."""


class ConfiguredDelays(NamedTuple):
    """The label delays that the scenario's `timing` configures, independent of any random draw.

    Attributes
    ----------
    mean : float
        The mean delay in rounds, or 0 if it is not configured, as for a duration.
    longest : int or None
        The maximum delay in rounds, or None if no limit is configured.
    drops : bool
        Whether a label may never arrive.

    Examples
    --------
    >>> scenario = {"horizon": 10, "function_class": "thresholds", "adversary": "stochastic"}
    >>> scenario |= {"timing": {"label_delay": 3}, "learners": {"a": "constant"}}
    >>> simlab.play(scenario).learner.game.stated_delays.longest
    3
    """

    mean: float = 0.0
    longest: int | None = 0
    drops: bool = False


class Game(NamedTuple):
    """The rules of one game, which every plugin reads as `self.game`.

    Attributes
    ----------
    horizon : int
        The number of rounds.
    loss : Loss
        The loss function.
    function_class : FunctionClass
        The functions that regret is measured against.
    label_range : tuple of float
        The minimum and maximum of each real coordinate of a label and, unless the class is `ball`
        or `simplex`, of a prediction.
    bounds : tuple
        The minimum and maximum of the examples: two floats, or two vectors.
    dimension : int
        The number of coordinates of an example.
    metric : Metric
        The rule that decides whether a forecast is a mistake.
    exact : bool
        Whether the examples are exact numbers instead of floats.
    label_shape : tuple of int
        () for scalar labels, and (k,) for vectors.
    complex_labels : bool
        Whether the labels are complex.
    columns : tuple of str
        The name of each coordinate of the example, if the adversary declares names.
    columns_are_forecasts : bool
        Whether each coordinate of the example is an expert's forecast of the label.
    sleeping : bool
        Whether a coordinate can be NaN, for a missing forecast or a missing field.
    lags : tuple of int or str
        A table's `lags`. The lagged labels, in this order, are the example's last coordinates
        before any series index.
    has_series : bool
        Whether the example's last coordinate is its series index, counted from 0.
    has_predictor : bool
        Whether the scenario has a Predictor.
    has_recorded_forecasts : bool
        Whether the adversary provides recorded forecasts of its examples.
    delayed : bool
        Whether a label can arrive late, out of order, or never.
    longest_delay : int
        The maximum delay drawn for this game. Use it to size buffers, and never for tuning.
    stated_delays : ConfiguredDelays
        The configured delays, which a learner may use for tuning.
    feed : ForecastFeed or None
        The source of `forecast`, or None for a plugin that may not read forecasts.
    stand_ins : bool
        Whether the examples are floats that replace exact numbers and have the same order.

    Examples
    --------
    >>> scenario = {"horizon": 10, "function_class": "thresholds", "adversary": "stochastic"}
    >>> game = simlab.play(scenario | {"learners": {"a": "constant"}}).learner.game
    >>> game.label_range, game.clip(1.5), game.window(2, 6).horizon
    ((0.0, 1.0), 1.0, 4)
    """

    horizon: int
    loss: Loss
    function_class: FunctionClass
    label_range: tuple[float, float]
    bounds: tuple[Any, Any]
    dimension: int
    metric: Metric
    exact: bool = False
    label_shape: tuple[int, ...] = ()
    complex_labels: bool = False
    columns: tuple[str, ...] = ()
    columns_are_forecasts: bool = False
    sleeping: bool = False
    lags: tuple[int | str, ...] = ()
    has_series: bool = False
    has_predictor: bool = False
    has_recorded_forecasts: bool = False
    delayed: bool = False
    longest_delay: int = 0
    stated_delays: ConfiguredDelays = ConfiguredDelays()
    feed: ForecastFeed | None = None
    stand_ins: bool = False

    def __compiled__(self, names: set[str]) -> CompiledGame:
        return CompiledGame(self, names)

    @property
    def forecast(self) -> Forecast:
        """The current forecast, indexed by round. Later forecasts do not modify this object.

        It is None before the first example, without a Predictor, and for a plugin that may not read
        forecasts.
        """
        return self.feed and self.feed.get_current()  # type: ignore[return-value]

    @property
    def label_width(self) -> float:
        """The length of the label range."""
        return self.label_range[1] - self.label_range[0]

    @property
    def label_middle(self) -> float:
        """The midpoint of the label range."""
        return (self.label_range[0] + self.label_range[1]) / 2

    @property
    def real_labels(self) -> bool:
        """Whether a label is one real number."""
        return not (self.label_shape or self.complex_labels)

    @property
    def label_set(self) -> ConvexSet:
        """The set of valid labels, as vectors of real coordinates. Only `ball` restricts it."""
        custom = self.function_class.get_label_set()
        return custom or Box(count_outputs(self), *self.label_range)

    @property
    def prediction_set(self) -> ConvexSet:
        """The set of valid predictions, which `ball` and `simplex` separate from the labels."""
        custom = self.function_class.get_prediction_set()
        return custom or Box(count_outputs(self), *self.label_range)

    @property
    def prediction_range(self) -> tuple[float, float]:
        """The minimum and maximum of each real coordinate of a prediction."""
        custom = self.function_class.get_prediction_set()
        return (custom.low, custom.high) if custom else self.label_range

    @property
    def middle_prediction(self) -> Any:
        """The centre of `prediction_set`, in the shape and type of a label."""
        custom = self.function_class.get_prediction_set()
        return self.label_at(custom.centre.item(0) if custom else self.label_middle)

    def label_at(self, value: float) -> Any:
        """Create a label whose real coordinates all equal `value`.

        Parameters
        ----------
        value : float
            The value of each real coordinate.

        Returns
        -------
        float, complex or ndarray
            A label of the game's shape and type.
        """
        number = complex(value, value) if self.complex_labels else value
        return make_read_only(np.full(self.label_shape, number)) if self.label_shape else number

    def clip(self, value: float) -> float:
        """Clip `value` to the label range.

        Parameters
        ----------
        value : float
            The number to clip.

        Returns
        -------
        float
            The nearest number in the label range.
        """
        low, high = self.label_range
        return low if value < low else high if value > high else value

    def window(self, start: int, stop: int) -> Game:
        """Create a game that consists of rounds `start` to `stop` - 1 of this game.

        Parameters
        ----------
        start, stop : int
            The first round, and the round after the last.

        Returns
        -------
        Game
            A game whose rounds count from 0.
        """
        feed = self.feed
        feed = feed and ForecastFeed(feed.state, feed.start + start, feed.start + stop)
        return self._replace(horizon=stop - start, feed=feed)

    def require_line(self) -> None:
        """Raise `InputError` if the examples are vectors. Call this method in `check_game`."""
        if self.dimension != 1:
            raise InputError(
                f"needs examples on a line, but the examples have {self.dimension} coordinates. "
                "Use one coordinate, or a component that accepts vectors."
            )

    def require_distances(self) -> None:
        """Raise `InputError` for exact examples, whose distances no float can represent."""
        if self.exact:
            raise InputError(
                "needs distances between examples, but exact numbers support only ordering. "
                "Choose an `adversary` with float examples, or a component that uses no distances."
            )
