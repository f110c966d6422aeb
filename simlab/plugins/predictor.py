"""The base classes of Predictors and of the metrics that evaluate their forecasts."""

from abc import abstractmethod
from functools import lru_cache
from typing import Any, ClassVar

from simlab.arrays import Booleans, Example, Examples
from simlab.compiler.interfaces import Interface
from simlab.loading.spec import Spec
from simlab.plugins.component import Component
from simlab.plugins.overrides import get_definition_depth
from simlab.plugins.parameters import key
lazy from simlab.forecasts.table import ForecastTable


class Metric(Component):
    """A rule that decides whether a forecast of an example is a mistake.

    Examples
    --------
    >>> from simlab.plugins.predictor import Metric
    >>> class WrongSideMetric(Metric):
    ...     def missed(self, forecast, example):
    ...         return (forecast < 0.5) != (example < 0.5)
    ...     misses = missed
    >>> WrongSideMetric().missed(0.4, 0.6)
    True
    """

    kind: ClassVar[str] = "metric"
    __interface__ = Interface("metric", {"missed": "example example -> bool"})

    @property
    def radius(self) -> float:
        """The maximum Euclidean distance from the example of a forecast that is not a mistake."""
        return 0.0

    @abstractmethod
    def misses(self, forecasts: Examples, examples: Examples) -> Booleans:
        """Evaluate the forecasts of several rounds.

        Parameters
        ----------
        forecasts, examples : ndarray
            The forecasts and the true examples, with one row per round.

        Returns
        -------
        ndarray of bool
            Whether each forecast is a mistake.
        """

    @abstractmethod
    def missed(self, forecast: Example, example: Example) -> bool:
        """Evaluate the forecast of one round.

        Parameters
        ----------
        forecast, example : float or ndarray
            The forecast and the true example.

        Returns
        -------
        bool
            Whether the forecast is a mistake.
        """

    def has_radius(self) -> bool:
        """Return True if `radius` is valid for this metric.

        Returns
        -------
        bool
            False if a subclass overrides `missed` or `misses` without overriding `radius`.
        """
        return _is_override_current(type(self), "radius", "missed", "misses")


class Predictor(Component):
    """The player that forecasts the examples of all remaining rounds. Define `forecast`.

    Parameters
    ----------
    metric : Metric
        The rule that decides whether a forecast is a mistake.
    lazy : bool
        Request a new forecast only after a mistake, instead of in every round.
    lead : int, optional
        The maximum number of examples to request. The last is repeated for all later rounds.

    Attributes
    ----------
    sees_examples : bool
        Whether the Predictor receives the committed examples, as `self.examples`.
    sees_recorded_forecasts : bool
        Whether it receives the adversary's recorded forecasts, as `self.recorded_forecasts`.

    Examples
    --------
    >>> class LagPredictor(simlab.Predictor):
    ...     def forecast(self, seen, count):
    ...         return [seen[-1]] * count
    >>> scenario = {"horizon": 10, "function_class": "thresholds", "adversary": "stochastic"}
    >>> played = simlab.play(scenario | {"predictor": LagPredictor, "learners": {"a": "constant"}})
    >>> int(played.mistakes.sum())
    9
    """

    kind: ClassVar[str] = "predictor"
    sees_examples: ClassVar[bool] = False
    sees_recorded_forecasts: ClassVar[bool] = False

    metric: Spec[Metric] = key("zero_one")
    lazy: bool = True
    lead: int | None = key(None, ge=1)

    def hand_over(self, examples: Examples | None, recorded: Examples | None) -> None:
        """Store the parts of the adversary's committed data that the Predictor declares it reads.

        Parameters
        ----------
        examples : ndarray or None
            The committed examples, which are stored if `sees_examples` is True.
        recorded : ndarray or None
            The recorded forecasts, which are stored if `sees_recorded_forecasts` is True.
        """
        if self.sees_examples and examples is not None:
            self.examples = examples
        if self.sees_recorded_forecasts and recorded is not None:
            self.recorded_forecasts = recorded

    @abstractmethod
    def forecast(self, seen: Examples, count: int) -> Any:
        """Forecast the next `count` examples.

        Parameters
        ----------
        seen : ndarray
            The examples so far, including the current one.
        count : int
            The number of remaining rounds, at most `lead`.

        Returns
        -------
        array_like
            An array, or a sliceable sequence that computes its items on demand. A view of the
            previous array means that the forecast is unchanged.
        """

    def forecast_table(self, examples: Examples) -> ForecastTable | None:
        """Compute the forecasts of all rounds at once. It is called after `start`.

        Parameters
        ----------
        examples : ndarray
            The committed examples.

        Returns
        -------
        ForecastTable or None
            Exactly what `forecast` would return in each round, or None if there is no table.
        """
        return None

    def has_table(self) -> bool:
        """Return True if `forecast_table` may be used instead of `forecast`.

        Returns
        -------
        bool
            False if `lead` is set, or if a subclass overrides `forecast` or `start` without
            overriding `forecast_table`.
        """
        is_current = _is_override_current(type(self), "forecast_table", "forecast", "start")
        return is_current and self.lead is None

    def rough_mistakes(self) -> float:
        """Estimate the number of mistakes, for cost estimates. It is called before `start`.

        Returns
        -------
        float
            By default, half of the horizon.
        """
        return self.game.horizon / 2

    def rough_seconds(self) -> float:
        """Estimate the time of one forecast, for cost estimates. It is called before `start`.

        Returns
        -------
        float
            The CPU seconds, including the kernel's processing of the forecast.
        """
        return 5e-5


@lru_cache
def _is_override_current(plugin: type, name: str, *methods: str) -> bool:
    """Return True unless one of `methods` is overridden in a subclass of the owner of `name`."""
    depth = get_definition_depth(plugin, name)
    return all(depth <= get_definition_depth(plugin, method) for method in methods)
