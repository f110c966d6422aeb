"""The SimPy simulation of one game between an adversary, a Predictor and a learner.

Simulation time is measured in rounds. The steps of a round have this order:

1. the adversary reveals the example;
2. the current forecast is evaluated, and renewed if it missed;
3. forecasts arrive at the learner, oldest first;
4. the learner predicts, and the adversary reveals the label;
5. labels arrive at the learner, oldest first.

SimPy schedules batches of rounds and the arrival of forecasts. It has a process for the adversary,
one for the learner and, if forecasts are evaluated or sent during play, one for the Predictor.
These processes wake only in the first round of a batch, for steps 1, 2 and 4. Step 3 is a timeout.

The learner's process then plays the whole batch in one call, with no SimPy event. `RoundLoop.play`
performs steps 4 and 5 of the first round, and steps 1, 2 (without renewal), 4 and 5 of the others.
It reads label arrivals from a sorted array, and runs compiled unless a player runs as Python. If
the stream is committed and no label is delayed, a learner's own `play` can replace that loop.

A batch ends before a forecast is renewed or arrives. `RoundLoop` also stops before a cross-checked
round, and after `MAX_ROUNDS_PER_CALL` rounds. In a traced game, each batch is one round. Forecasts
of committed examples can be evaluated before the game, and then end a batch only if the learner
handles their arrival. So a game without a Predictor can be a single batch.
"""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import numpy as np
import simpy

from simlab.arrays import Examples, Integers, make_read_only
from simlab.forecasts.forecast import ExampleHistory, ForecastFeed, ForecastState
from simlab.forecasts.sequences import ArraySequence
from simlab.kernel.driver import Driver
from simlab.kernel.forecasts import ForecastTracker
from simlab.kernel.rounds import RoundLoop
from simlab.kernel.session import GameSession
from simlab.kernel.stream import Stream
from simlab.kernel.validation import ReturnValidator
from simlab.plugins.learner import Learner, uses_play

_EXAMPLE_PHASE, _EVALUATION_PHASE, _DELIVERY_PHASE, _PREDICTION_PHASE = 0.0, 0.25, 0.5, 0.75

type _Process = Generator[simpy.Event]


class TraceEvent(NamedTuple):
    """One event of a game's trace. Rounds count from 0."""

    t: int
    kind: str
    value: Any = None
    sent_round: int | None = None
    """For an arrival, the round in which the forecast or label was sent."""


class Engine:
    """The simulation of one game, whose players are already built.

    `player` makes the predictions. To allow its own `play` method, pass it as `batch_learner` too.
    If `stand_ins` is given, `player` receives these floats instead of the exact examples.
    """

    def __init__(
        self,
        stream: Stream,
        forecasts: ForecastTracker | None,
        player: Learner | Driver,
        *,
        label_delays: Integers | None = None,
        forecast_delay: int = 0,
        batch_learner: Learner | None = None,
        trace: Callable[[TraceEvent], None] | None = None,
        stand_ins: Examples | None = None,
    ) -> None:
        self.is_in_batch = False
        """True while `batch_learner.play` runs, and after it has failed."""
        self._stream = stream
        self._forecasts = forecasts
        self._player = player
        self._label_delays = label_delays
        self._forecast_delay = forecast_delay
        self._trace = trace
        self._stand_ins = stand_ins
        can_batch = stream.can_skip and label_delays is None and not trace
        self._batch_learner = batch_learner if can_batch else None
        self._is_precomputed = forecasts is not None and forecasts.committed_examples is not None
        self._env = simpy.Environment()
        self._batch_done = self._env.event()
        self._game_done = self._env.event()
        self._error: BaseException | None = None
        self._t = 0

    def run(self, round_count: int) -> RoundLoop:
        """Play the first `round_count` rounds. An exception of a player propagates unchanged."""
        self._round_count = round_count
        forecasts, live = self._forecasts, None if self._is_precomputed else self._forecasts
        self._start_player()
        if self._batch_learner is not None and not uses_play(self._batch_learner):
            self._batch_learner = None
        emit = self._emit_event if self._trace else None
        delays, stand_ins = self._label_delays, self._stand_ins
        self._loop = RoundLoop(self._stream, self._player, delays, live, stand_ins, emit)
        self._send_rounds = [round_count]
        """A stack of the remaining rounds that send a precomputed forecast, above a sentinel."""
        if forecasts and not live and self._player.needs_forecast():
            is_sent = forecasts.get_send_mask()[:round_count]
            self._send_rounds += np.flatnonzero(is_sent)[::-1].tolist()
        self._env.process(self._run_process(_EXAMPLE_PHASE, self._step_adversary))
        if live or len(self._send_rounds) > 1:
            self._env.process(self._run_process(_EVALUATION_PHASE, self._step_predictor))
        self._env.process(self._run_process(_PREDICTION_PHASE, self._step_learner))
        self._env.run(until=self._game_done)
        if self._error:
            raise self._error
        mistake_count = int(forecasts.mistakes[:round_count].sum()) if forecasts else 0
        self._forecast_state.mistake_count = mistake_count
        return self._loop

    def open_session(self, examples: Examples, use_memory: bool) -> GameSession:
        """Start the learner, and return a session in place of `run`. The stream is committed."""
        self._start_player()
        learner, forecasts, horizon = self._player, self._forecasts, len(examples)
        assert isinstance(learner, Learner)
        arrivals = np.zeros(0, np.int64)
        if forecasts:
            self._forecast_state.mistake_count = int(forecasts.mistakes.sum())
        if forecasts and self._forecast_state.has_listener and learner.needs_forecast():
            sent = np.flatnonzero(forecasts.get_send_mask())
            arrivals = np.where(sent, sent + self._forecast_delay, 0)
        loop, arrivals = (
            RoundLoop(self._stream, learner, self._label_delays),
            arrivals[arrivals < horizon],
        )
        return GameSession(loop, self._stream, learner, examples, arrivals, use_memory)

    def evict_forecasts(self) -> None:
        """Evict the forecast versions that the learner can no longer read."""
        if self._forecasts:
            versions = [reader.version for reader in self._forecast_state.readers]
            self._forecasts.evict_versions(versions, int(self._forecast_state.active_versions[-1]))

    def _start_player(self) -> None:
        """Connect the adversary and the player to the forecasts, and call `player.enter`."""
        stream, forecasts, game = self._stream, self._forecasts, self._stream.game
        history, examples = stream.history, stream.committed_examples
        if self._stand_ins is not None:
            examples, game = self._stand_ins, game._replace(exact=False, stand_ins=True)
            history = ExampleHistory(examples, history.count)
        state = self._forecast_state = ForecastState(history)
        if forecasts:
            stream.forecast_state.versions = forecasts.versions
            state.versions = forecasts.stand_in_table if game.stand_ins else forecasts.versions
            if self._is_precomputed:
                stream.forecast_state.active_versions = forecasts.active_versions
                if self._player.needs_forecast():
                    state.active_versions = forecasts.get_delayed_versions(self._forecast_delay)
        game = game._replace(feed=ForecastFeed(state, 0, game.horizon))
        self._player.enter(game, None if examples is None else ArraySequence(examples))

    def _run_process(self, phase: float, action: Callable[[int], None]) -> _Process:
        """Call `action(t)` at time `t + phase`, for the first round `t` of each batch."""
        while self._t < self._round_count:
            batch_done = self._batch_done
            yield self._env.timeout(self._t + phase - self._env.now)
            self._call_capturing_error(action, self._t)
            yield batch_done

    def _call_capturing_error(self, action: Callable[..., object], *arguments: Any) -> None:
        # SimPy would raise a copy of the exception, and some exception classes cannot be copied.
        try:
            if not self._error:
                action(*arguments)
        except (Exception, SystemExit) as error:
            self._error = error
            self._game_done.succeed()

    def _schedule_action(self, time: float, action: Callable[..., object], *arguments: Any) -> None:
        event = self._env.timeout(time - self._env.now)
        event.callbacks.append(lambda _: self._call_capturing_error(action, *arguments))

    def _step_adversary(self, t: int) -> None:
        if self._stream.history.count.item() == t:
            self._stream.reveal_example(t)
        if self._trace:
            self._emit_event(t, "example", self._stream.get_example(t))

    def _step_predictor(self, t: int) -> None:
        forecasts = self._forecasts
        assert forecasts
        if not self._is_precomputed:
            is_sent = self._evaluate_forecast(forecasts, t)
        elif is_sent := self._send_rounds[-1] == t:
            self._send_rounds.pop()
        if is_sent:
            self._emit_event(t, "forecast issued")
            time = (t + self._forecast_delay if t else 0) + _DELIVERY_PHASE
            self._schedule_action(time, self._deliver_forecast, forecasts.version, t)

    def _evaluate_forecast(self, forecasts: ForecastTracker, t: int) -> bool:
        """Return True if round `t` sends a forecast: a new version, or the same after a mistake."""
        previous = forecasts.version
        is_due = not t or forecasts.needs_renewal(t, self._stream.get_example(t))
        if t and self._trace:
            kind = "forecast missed" if forecasts.mistakes[t] else "forecast held"
            self._emit_event(t, kind, forecasts.versions.get_example(previous, t))
        if not is_due:
            return False
        if forecasts.needs_eviction():
            self.evict_forecasts()
        forecasts.renew_forecast(t)
        version = self._stream.forecast_state.active_versions[0] = forecasts.version
        return version != previous or bool(forecasts.mistakes[t])

    def _deliver_forecast(self, version: int, sent_round: int) -> None:
        if not self._is_precomputed:
            self._forecast_state.active_versions[0] = version
        self._emit_event(self._t, "forecast arrives", sent_round=sent_round)
        if self._forecast_state.has_listener:
            self._player.on_forecast(self._t)

    def _step_learner(self, t: int) -> None:
        # A learner can build its sublearners, and so its listeners, as late as round 0.
        if t and not self._forecast_state.has_listener:
            del self._send_rounds[1:]
        next_event_round = int(min(self._env.peek(), self._send_rounds[-1]))
        stop = t + 1 if self._trace else max(next_event_round, t + 1)
        limit = self._loop.cross_check(t)
        if self._batch_learner is not None:
            is_live = self._forecasts and not self._is_precomputed
            self._play_batch(self._batch_learner, t, t + 1 if is_live else stop)
            self._loop.cross_check(self._t - 1, is_next=False)
        else:
            self._t = self._loop.play(t, min(stop, limit))
        if self._t == self._round_count:
            self._game_done.succeed()
        else:
            batch_done, self._batch_done = self._batch_done, self._env.event()
            batch_done.succeed()

    def _play_batch(self, learner: Learner, start: int, stop: int) -> None:
        stream = self._stream
        assert stream.committed_examples is not None
        # A view would expose the later rounds through its `base`.
        examples = make_read_only(stream.committed_examples[start:stop].copy())
        labels = make_read_only(stream.labels[start:stop].copy())
        self.is_in_batch = True
        predictions = learner.play(start, examples, labels)
        validate = ReturnValidator(learner, "play", stream.game).validate_labels
        self._loop.predictions[start:stop] = validate(predictions, start, stop - start)
        self.is_in_batch = False
        stream.history.extend(stream.committed_examples, stop)
        self._t = stop

    def _emit_event(
        self, t: int, kind: str, value: Any = None, sent_round: int | None = None
    ) -> None:
        if self._trace:
            self._trace(TraceEvent(t, kind, value, sent_round))
