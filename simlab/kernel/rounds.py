"""The single loop over rounds, which games, live learners and searches all use."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simlab.arrays import Examples, Floats, Integers
from simlab.compiler import jit, uncompiled
from simlab.compiler.native import bind_native_calls, is_jit_enabled
from simlab.compiler.values import get_row, is_float_in_range
from simlab.core.draw import Draw, get_draw_mean
from simlab.kernel.driver import Driver
from simlab.kernel.forecasts import ForecastTracker
from simlab.kernel.round_sampler import active_sampler
from simlab.kernel.stream import (
    Stream,
    allocate_labels,
    get_scalar_range,
    has_real_vectors,
    store_member,
)
from simlab.kernel.validation import ReturnValidator
from simlab.plugins.learner import Learner

DROPPED_DELAY = -1
"""The delay of a dropped label."""
MAX_ROUNDS_PER_CALL = 2**16
"""The maximum number of rounds in one compiled call, which Ctrl-C cannot interrupt."""


@jit(entries=("play",))
class RoundLoop:
    """The loop over rounds. It is compiled if the learner and the adversary both are.

    `forecasts` is given if forecasts are evaluated during the game. `stand_ins` replace the
    stream's exact examples for the learner. `emit_event` receives each event of a traced game.
    `first` is the learner's index of the stream's first round.
    """

    def __init__(
        self,
        stream: Stream,
        learner: Learner | Driver,
        delays: Integers | None,
        forecasts: ForecastTracker | None = None,
        stand_ins: Examples | None = None,
        emit_event: Callable[..., None] | None = None,
        first: int = 0,
    ) -> None:
        game = stream.game
        stream.bind_adversary()
        self.predictions = allocate_labels(game)
        self._means, self._is_drawn = allocate_labels(game), np.zeros(game.horizon, np.bool_)
        self._stream, self._forecasts, self._stand_ins = stream, forecasts, stand_ins
        self._examples = stream.examples if stand_ins is None else stand_ins
        self._labels = stream.labels
        self._learner, self._direct_learner = learner, bind_native_calls(learner)
        self._low, self._high = get_scalar_range(game)
        self._has_real_labels = game.real_labels
        self._prediction_set = game.prediction_set if has_real_vectors(game) else None
        self._first_round = first
        if emit_event and delays is None:
            delays = np.zeros(game.horizon, np.int64)
        self._delays, self._emit_event, self._is_traced = delays, emit_event, emit_event is not None
        if delays is not None:
            rounds = np.arange(game.horizon + 1)
            arrivals = np.where(delays == DROPPED_DELAY, game.horizon, rounds[:-1] + delays)
            self._arrival_order = arrivals.argsort(kind="stable")
            self._arrival_offsets = arrivals[self._arrival_order].searchsorted(rounds)
            """The number of labels that have arrived before each round."""
        self._can_compile = (
            not self._is_traced
            and is_jit_enabled(learner)
            and (stream.can_skip or is_jit_enabled(stream.adversary))
        )

    @uncompiled
    def replace_learner(self, learner: Learner) -> None:
        """Continue with `learner`, which is a copy of the current one."""
        self._learner, self._direct_learner = learner, bind_native_calls(learner)

    @uncompiled
    def get_means(self, round_count: int) -> NDArray[Any] | None:
        """Return `round_count` predictions, each `Draw` as its mean, or None without a `Draw`."""
        if not self._is_drawn.any():
            return None
        return np.where(self._is_drawn, self._means, self.predictions)[:round_count]

    @uncompiled
    def count_draws(self) -> int:
        """Return the number of rounds whose prediction was a `Draw`."""
        return int(self._is_drawn.sum())

    @uncompiled
    def cross_check(self, t: int, *, is_next: bool = True) -> int:
        """Pass the revealed round `t` to the active `RoundSampler`. Return the next stop round."""
        if (sampler := active_sampler.get()) is None:
            return t + MAX_ROUNDS_PER_CALL
        stream = self._stream
        if stream.has_committed_labels or t:  # An adaptive adversary has not chosen this label yet.
            y = get_row(self._labels, t if stream.has_committed_labels else t - 1)
        else:
            y = stream.game.label_at(stream.game.label_middle)
        players, x = [self._learner, stream.adversary], get_row(self._examples, t)
        sampler.compare_round(players, t, x, y, is_next=is_next)
        return sampler.get_next_round(t, t + MAX_ROUNDS_PER_CALL)

    def play(self, start: int, stop: int) -> int:
        """Play from round `start`, whose example is already revealed and evaluated.

        Return the first unplayed round: `stop`, or a round in which the forecast must be renewed.
        """
        stream, learner, predictions = self._stream, self._direct_learner, self.predictions
        first, low, high = self._first_round, self._low, self._high
        for t in range(start, stop):
            example = x = stream.reveal_example(t) if t > start else stream.get_example(t)
            if self._forecasts is not None and t > start and self._forecasts.needs_renewal(t, x):
                return t
            if self._stand_ins is not None:
                x = get_row(self._stand_ins, t)
            prediction = learner.predict(first + t, x)
            if not self._has_real_labels:
                if not store_member(predictions, t, prediction, self._prediction_set):
                    self._store_validated_prediction(prediction, t)
                prediction = get_row(predictions, t)
            elif type(prediction) is float and low <= prediction <= high:
                predictions[t] = prediction
            else:
                prediction = self._store_prediction(prediction, t)
            y = stream.reveal_label(t, example, prediction)
            if self._is_traced:
                self._trace_round(t, y)
            if self._delays is None:
                learner.update(first + t, x, y)
                continue
            for index in range(self._arrival_offsets[t], self._arrival_offsets[t + 1]):
                past = self._arrival_order.item(index)
                if self._is_traced:
                    self._trace_arrival(past, t)
                x_past, y_past = get_row(self._examples, past), get_row(self._labels, past)
                learner.update(first + past, x_past, y_past)
        return stop

    def _store_prediction(self, prediction: Any, t: int) -> Any:
        """Store a `prediction` that is not a float in range. Return the value for the adversary."""
        mean = get_draw_mean(prediction)
        if math.isnan(mean) or not is_float_in_range(float(prediction), self._low, self._high):
            self.predictions[t] = value = self._validate_prediction(prediction, t)
            if math.isnan(mean):
                return value
        else:
            self.predictions[t] = float(prediction)
        if not is_float_in_range(mean, self._low, self._high):
            mean = self._validate_prediction(mean, t)
        self._means[t], self._is_drawn[t] = mean, True
        return mean

    @uncompiled
    def _validate_prediction(self, prediction: Any, t: int) -> float:
        validator = ReturnValidator(self._learner, "predict", self._stream.game)
        if isinstance(prediction, Draw):
            validator.validate_label(prediction.mean, self._first_round + t)
        return validator.validate_label(prediction, self._first_round + t)  # type: ignore[no-any-return]

    @uncompiled
    def _store_validated_prediction(self, prediction: Any, t: int) -> None:
        self.predictions[t] = self._validate_prediction(prediction, t)

    @uncompiled
    def _trace_round(self, t: int, y: Any) -> None:
        assert self._emit_event
        self._emit_event(t, "prediction", self.predictions[t])
        is_dropped = self._delays is not None and self._delays[t] == DROPPED_DELAY
        self._emit_event(t, "label dropped" if is_dropped else "label", y)

    @uncompiled
    def _trace_arrival(self, t: int, now: int) -> None:
        assert self._emit_event
        self._emit_event(now, "label arrives", get_row(self._labels, t), t)


def replay_rounds(
    learner: Learner,
    first: int,
    examples: Examples,
    labels: Floats,
    delays: Integers | None = None,
    label_range: tuple[float, float] | None = None,
) -> Floats:
    """Play recorded rounds with a started learner, outside any game.

    Parameters
    ----------
    learner : Learner
        The started learner.
    first : int
        The learner's index of the first round.
    examples, labels : ndarray
        The stream, with one row per round.
    delays : ndarray of int, optional
        The delay of each label in rounds, or -1 for a dropped label.
    label_range : tuple of float, optional
        The range in which the predictions must lie. Default: the learner's label range.

    Returns
    -------
    ndarray
        The predictions, with one row per round.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import replay_rounds
    >>> scenario = {"horizon": 10, "function_class": "thresholds", "adversary": "stochastic"}
    >>> game = simlab.play(scenario | {"learners": {"a": "constant"}}).learner.game
    >>> learner = simlab.Spec.parse(simlab.Learner, "last_label").build(game)
    >>> learner.enter(game, None)
    >>> replay_rounds(learner, 0, np.zeros(3), np.array([1.0, 0.0, 1.0])).tolist()
    [0.5, 1.0, 0.0]
    """
    game = learner.game
    game = game._replace(horizon=len(labels), label_range=label_range or game.label_range)
    stream = Stream.from_rounds(game, examples, labels)
    loop = RoundLoop(stream, learner, delays, first=first)
    t = 0
    while t < len(labels):
        stream.reveal_example(t)
        t = loop.play(t, min(loop.cross_check(t), len(labels)))
    return loop.predictions
