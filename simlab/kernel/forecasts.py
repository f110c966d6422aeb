"""Tracking the Predictor's current forecast: evaluation, renewal and eviction."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from simlab.arrays import Booleans, Example, Examples, Integers
from simlab.compiler import jit, uncompiled
from simlab.compiler.values import get_row, is_compiled, set_row
from simlab.forecasts.forecast import NO_VERSION, ExampleHistory
from simlab.forecasts.sequences import ArraySequence
from simlab.forecasts.table import ForecastTable
from simlab.forecasts.versions import ForecastStore, LazyForecastStore
from simlab.kernel.predictor_adapter import PredictorAdapter
from simlab.metrics import ZeroOneMetric
from simlab.plugins.predictor import Predictor

_MAX_CACHE_BYTES = 2**28  # of cached forecasts, which all learners on a stream share
_EVICTION_INTERVAL_BYTES = 2**24


@jit(entries=("evaluate_rounds",))
class ForecastTracker:
    """The Predictor's current forecast and the record of its mistakes.

    `history` holds the examples that the Predictor receives. With `committed` examples, all rounds
    are evaluated before the game, from the Predictor's table if it has one. With `keep`, each
    round's forecast is stored in `forecast_values`.
    """

    def __init__(
        self,
        predictor: Predictor,
        history: ExampleHistory,
        committed: Examples | None,
        *,
        keep: bool,
    ) -> None:
        game, self._history = predictor.game, history
        self._metric, self._is_lazy = game.metric, bool(predictor.lazy)
        self.committed_examples = self._examples = committed
        self.mistakes = np.zeros(game.horizon, dtype=np.bool_)
        self.distances = np.zeros(game.horizon)
        """The Euclidean distance between each round's example and its forecast; 0 in round 0."""
        self.forecast_values = np.full(history.array.shape, np.nan) if keep else None
        """The forecast of each round's example, as of just before that round."""
        self.version = NO_VERSION
        """The version of the current forecast."""
        self.active_versions = np.zeros(game.horizon, np.int64)
        """If precomputed, the current version after each round's renewal."""
        self.current_round = 0
        self.is_complete = True
        """Whether every version so far is still readable."""
        self.table: ForecastTable | None = None
        if committed is not None and not game.sleeping and predictor.has_table():
            self.table = predictor.forecast_table(committed)
        self.versions: ForecastStore = self.table or LazyForecastStore(history.array)
        self._evaluated_store = self.versions
        self._views = self.table.is_view if self.table else None
        self._adapter, self._bytes_at_eviction = PredictorAdapter(predictor), 0
        # The zero-one metric depends only on the order of exact examples, and floats are faster.
        self.stand_in_table: ForecastTable | None = None
        self._rounded_table: ForecastTable | None = None
        if self.table and game.exact and type(game.metric).missed is ZeroOneMetric.missed:
            self._evaluated_store = self.stand_in_table = self.table.stand_in_table
            self._examples = self.stand_in_table.true_examples
            self._rounded_table = self.table.round_to_floats()
            self._rounded_examples = self._rounded_table.true_examples

    def needs_renewal(self, t: int, x: Example) -> bool:
        """Evaluate the current forecast on the example `x`. Return True if it must be renewed."""
        forecast = self._evaluated_store.get_example(self.version, t)
        is_mistake = self.mistakes[t] = self._metric.missed(forecast, x)
        example = x
        if self._rounded_table is not None:  # A stand-in is not the nearest float.
            forecast = self._rounded_table.get_example(self.version, t)
            example = get_row(self._rounded_examples, t)
        if self.forecast_values is not None:
            set_row(self.forecast_values, t, forecast)
        if isinstance(x, np.ndarray):
            self.distances[t] = _compute_distance(forecast, x)
        else:
            distance = abs(float(forecast) - float(example))
            if distance > 0:  # False for NaN, which is a missing value
                self.distances[t] = distance
        return is_mistake or not self._is_lazy

    def renew_forecast(self, t: int) -> None:
        if t and t + 1 == len(self.active_versions):
            return  # nothing is left to forecast
        if self._views is None:
            self.version = self._request_forecast(t)
        elif not (t and self._views[t] and self._views[self.version]):
            self.version = t

    def evaluate_rounds(self, round_count: int) -> None:
        """Evaluate the first `round_count` rounds of a committed stream, without other players."""
        if self._examples is not None:
            for t in range(round_count):
                self.current_round = t
                if not t or self.needs_renewal(t, get_row(self._examples, t)):
                    self.renew_forecast(t)
                self.active_versions[t] = self.version

    @uncompiled
    def precompute_rounds(self, round_count: int) -> None:
        self.evaluate_rounds(round_count)
        self.active_versions[round_count:] = self.version
        self.is_complete &= self._adapter.is_materialized

    @uncompiled
    def get_send_mask(self) -> Booleans:
        """Return a mask of the rounds in which a precomputed forecast is sent to the learner."""
        return np.asarray(self.mistakes | (np.diff(self.active_versions, prepend=NO_VERSION) != 0))

    @uncompiled
    def get_delayed_versions(self, delay: int) -> Integers:
        """Return `active_versions` delayed by `delay` rounds, except for the first forecast."""
        send_rounds = np.arange(len(self.active_versions)) - min(delay, len(self.active_versions))
        return np.asarray(self.active_versions[send_rounds.clip(0)])

    @uncompiled
    def evict_versions(self, referenced: Iterable[int], since: int) -> None:
        """Evict the versions before `since` that are not in `referenced`."""
        if isinstance(self.versions, LazyForecastStore):
            self.versions.retain_versions(referenced, since)
            self._bytes_at_eviction, self.is_complete = self._adapter.byte_count, False

    @uncompiled
    def needs_eviction(self) -> bool:
        return self._adapter.byte_count > self._bytes_at_eviction + _EVICTION_INTERVAL_BYTES

    @uncompiled
    def _request_forecast(self, t: int) -> int:
        assert isinstance(self.versions, LazyForecastStore)
        if self.committed_examples is not None:
            self._history.extend(self.committed_examples, t + 1)
            if self._adapter.byte_count > _MAX_CACHE_BYTES and self.needs_eviction():
                self.evict_versions((), self.version)
        examples = self._history.examples
        has_future = t + 1 < len(self.active_versions)
        future = self._adapter(examples) if has_future else ArraySequence(examples[:0])
        if future is None:
            return self.version
        self.versions.add(t, future)
        return t


def _compute_distance(forecast: Any, x: Any) -> float:
    """Return the Euclidean distance between two vectors, without their NaN coordinates."""
    if not is_compiled():  # `cumsum` adds in the order of the loop below.
        return math.sqrt(np.fmax(np.square(forecast - x), 0).cumsum()[-1])
    total = 0.0
    for axis in range(len(x)):
        difference = forecast[axis] - x[axis]
        total += 0.0 if math.isnan(difference) else difference * difference
    return math.sqrt(total)
