"""A simulated building whose energy use depends on the temperature and the occupancy."""

from itertools import accumulate
from typing import Literal

import numpy as np

import simlab
from simlab.arrays import Examples, Floats
from simlab.toolkit import StreamMetadata

_TEMPERATURE_RANGE = (-15.0, 40.0)  # °C
_DAYS_PER_YEAR = 365.25
_AUTOCORRELATION = 0.75  # of the temperature anomaly, at a lag of one day
_BASE_LOAD_KWH, _OCCUPANCY_KWH = 200.0, 150.0  # per day
_HEATING_SETPOINT, _HEATING_KWH_PER_DEGREE = 15.0, 18.0  # the setpoints are in °C
_COOLING_SETPOINT, _COOLING_KWH_PER_DEGREE = 20.0, 24.0
_ENERGY_RANGE = (0.0, 1000.0)


class Building(simlab.Adversary):
    """A simulated office building: a round is a day, and the label is its energy use in kWh.

    Add `noise` to model the occupants' behaviour, and the `noisy` Predictor to model weather
    forecasts. A configured `label_range` must contain [200, 890].

    Parameters
    ----------
    example : str
        The variables that form the example.
    weather : float
        The standard deviation of the daily temperature around the seasonal mean, in °C.

    Notes
    -----
    The constants are illustrative. The temperature is a seasonal cycle (12 ± 10 °C) plus an
    autocorrelated anomaly. Occupancy is 0.1 at weekends and between 0.7 and 1 on working days. The
    building uses 200 kWh, plus 150 at full occupancy, 18 per degree below 15 °C and 24 per degree
    above 20 °C.

    References
    ----------
    "Transductive and Learning-Augmented Online Regression", Example 1.1.

    Examples
    --------
    >>> scenario = {"horizon": 365, "adversary": "building", "learners": {"last": "last_label"}}
    >>> game = simlab.play(scenario)
    >>> bool(200 <= game.labels.min() < game.labels.max() <= 890)
    True
    """

    example: Literal["temperature", "temperature_and_occupancy"] = "temperature"
    weather: float = simlab.key(4, ge=0, le=100)

    def describe(self, label_range: tuple[float, float] | None) -> StreamMetadata:
        has_occupancy = self.example != "temperature"
        bounds = [_TEMPERATURE_RANGE, (0.0, 1.0)] if has_occupancy else _TEMPERATURE_RANGE
        return StreamMetadata(bounds=bounds, label_range=_ENERGY_RANGE)

    def check_game(self) -> None:
        low, high = _BASE_LOAD_KWH, _compute_energy(np.array(_TEMPERATURE_RANGE), np.ones(2)).max()
        if self.game.clip(low) != low or self.game.clip(high) != high:
            raise simlab.InputError(
                f"energy use ranges from {low:g} to {high:g} kWh, which exceeds `label_range` "
                f"{list(self.game.label_range)}. Extend or remove `label_range`."
            )

    def commit_examples(self) -> Examples:
        weather_rng, occupancy_rng = self.rng.spawn(2)
        days = np.arange(self.game.horizon)
        shocks = self.weather * weather_rng.standard_normal(len(days))
        shocks[1:] *= np.sqrt(1 - _AUTOCORRELATION**2)
        season = 12 - 10 * np.cos(2 * np.pi * days / _DAYS_PER_YEAR)
        anomalies = accumulate(shocks.tolist(), lambda last, shock: _AUTOCORRELATION * last + shock)
        temperature = (season + np.fromiter(anomalies, float)).clip(*_TEMPERATURE_RANGE)
        occupancy = np.where(days % 7 < 5, occupancy_rng.uniform(0.7, 1, len(days)), 0.1)
        self._energy = _compute_energy(temperature, occupancy)
        if self.example == "temperature":
            return np.asarray(temperature)
        return np.column_stack((temperature, occupancy))

    def commit_labels(self, examples: Examples) -> Floats:
        return self._energy


def _compute_energy(temperature: Floats, occupancy: Floats) -> Floats:
    heating = _HEATING_KWH_PER_DEGREE * np.maximum(_HEATING_SETPOINT - temperature, 0)
    cooling = _COOLING_KWH_PER_DEGREE * np.maximum(temperature - _COOLING_SETPOINT, 0)
    return _BASE_LOAD_KWH + _OCCUPANCY_KWH * occupancy + heating + cooling
