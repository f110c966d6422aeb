"""A game whose players are built once, and whose rounds are replayed from snapshots."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from simlab.arrays import Examples, Floats, Integers
from simlab.compiler import jit, uncompiled
from simlab.compiler.memory import MemorySnapshots, SnapshotError
from simlab.compiler.native import CompilationContext, is_jit_enabled
from simlab.forecasts.sequences import ArraySequence
from simlab.kernel.rounds import RoundLoop
from simlab.kernel.snapshots import CopySnapshots, is_shared
from simlab.kernel.stream import Stream
from simlab.kernel.validation import estimate_cancellation
from simlab.plugins.function_class import compute_best_by_round
from simlab.plugins.learner import Learner

_MAX_CHECKPOINTS = 8
# The rounds between checkpoints must take longer than saving one.
_WORDS_PER_ROUND, _ROUNDS_PER_COPY = 16, 256


@jit(entries=("replay_labels",))
class GameSession:
    """A game on committed examples that can be replayed with other labels, without a rebuild.

    A search gets one from `PrivateGameRunner.open_session`. Compiled classes can call it too.

    Parameters
    ----------
    loop, stream, learner
        The kernel's objects, before the first round.
    examples : array of float
        The writable array of which the stream's examples are a view.
    forecast_rounds : array of int
        The rounds before which the learner's `on_forecast` is called.
    use_memory : bool
        Whether to try snapshots of a compiled learner's memory before those that copy it.

    Attributes
    ----------
    labels : array of float
        The labels, which the caller changes in place.
    predictions : array of float
        The predictions of the latest replay.
    compute_bound : callable
        Returns the learner's bound in its current state, given the best loss.
    objective : callable or None
        The score to maximise, from the session, its loss and the best loss. None means the regret.
    snapshots : object
        Saves and restores the learner's state.
    is_compiled, uses_memory : bool
        Whether the learner is compiled, and whether its snapshots are copies of its memory.
    has_failed : bool
        Whether a snapshot has turned out to be incomplete, so that the session is unusable.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import fixed_stream
    >>> class Replayer(simlab.SearchingAdversary):
    ...     def search(self, games):
    ...         stream = fixed_stream(np.zeros(3), np.zeros(3))
    ...         with games.open_session(stream).activate() as session:
    ...             session.labels[1] = 1
    ...             session.replay_labels(1)
    ...         print(session.predictions)
    ...         return stream
    >>> game = simlab.play({"horizon": 3, "adversary": Replayer, "learners": {"a": "last_label"}})
    [0.5 0.  1. ]
    """

    labels: Floats
    predictions: Floats
    snapshots: Any

    def __init__(
        self,
        loop: RoundLoop,
        stream: Stream,
        learner: Learner,
        examples: Examples,
        forecast_rounds: Integers,
        use_memory: bool,
    ) -> None:
        self.game, self.learner, self.stream, self._loop = learner.game, learner, stream, loop
        self.labels, self.predictions, horizon = stream.labels, loop.predictions, self.game.horizon
        self.examples = examples
        self.compute_bound: Callable[..., float | None]
        self.objective: Callable[[GameSession, float, float], float] | None = None
        self.has_failed, self.is_compiled = False, is_jit_enabled(learner)
        self._forecast_rounds = np.append(forecast_rounds, horizon)
        self.snapshots = None
        if use_memory and not len(forecast_rounds):
            with suppress(SnapshotError):
                self.snapshots = MemorySnapshots(learner, is_shared)
        self.uses_memory = self._can_compile = self.snapshots is not None
        self.snapshots = self.snapshots or CopySnapshots(learner, self._replace_learner)
        self.checkpoints = self.snapshots.allocate_states(_MAX_CHECKPOINTS)
        spacing = (
            self.checkpoints.shape[-1] // _WORDS_PER_ROUND if self.uses_memory else _ROUNDS_PER_COPY
        )
        self._spacing = max(spacing, -(-horizon // _MAX_CHECKPOINTS))
        self._valid_count = np.zeros(1, np.int64)
        """The number of rounds for which the predictions and the checkpoints are up to date."""
        with self.activate():
            self.snapshots.save(self.checkpoints, 0)

    @uncompiled
    @contextmanager
    def activate(self) -> Iterator[GameSession]:
        """Return the context manager for the calls that play rounds.

        Yields
        ------
        GameSession
            This session.
        """
        try:
            for native in self.snapshots.natives:
                native.python_hook = _raise_snapshot_error
            with CompilationContext(user_classes=self.is_compiled):
                yield self
        except SnapshotError:
            self.has_failed = True
            raise
        finally:
            for native in self.snapshots.natives:
                native.python_hook = None

    def replay_labels(self, first_round: int) -> None:
        """Update `predictions`, from the last checkpoint before the labels changed.

        Parameters
        ----------
        first_round : int
            The first round whose label has changed since the previous call.
        """
        horizon, spacing = len(self.labels), self._spacing
        checkpoint = min(first_round, self._valid_count[0], horizon - 1) // spacing
        self.snapshots.restore(self.checkpoints, checkpoint)
        for start in range(checkpoint * spacing, horizon, spacing):
            if start > checkpoint * spacing:
                self.snapshots.save(self.checkpoints, start // spacing)
            self.play_rounds(start, min(start + spacing, horizon))
        self._valid_count[0] = horizon

    @uncompiled
    def compute_score(self) -> float:
        """Compute the score of the latest replay, with the class's solver.

        Returns
        -------
        float
            The value of `objective`, or else the regret.
        """
        game, labels = self.game, self.labels
        losses = np.asarray(game.loss.value(self.predictions, labels))
        loss = float(losses.sum()) - estimate_cancellation(losses)
        (best,) = compute_best_by_round(game, self.examples, labels.copy(), [len(labels)])
        return self.objective(self, loss, best.loss) if self.objective else loss - best.loss

    @uncompiled
    def replace_examples(self, examples: Examples) -> None:
        """Change the examples. The next replay starts from the first round.

        The forecasts stay as they were, and so does what the learner's `start` has derived from
        the examples. So for such games a replay only approximates a whole game.

        Parameters
        ----------
        examples : array of float
            The new examples.
        """
        self.examples[:], self._valid_count[0] = examples, 0
        if isinstance(sequence := self.learner._sequence, ArraySequence):
            sequence.clear_cache()

    def play_rounds(self, start: int, stop: int) -> None:
        """Play from the learner's current state.

        Parameters
        ----------
        start, stop : int
            The first round, and the round after the last.
        """
        index = 0
        while start < stop:
            self.stream.reveal_example(start)
            while self._forecast_rounds[index] <= start:
                if self._forecast_rounds[index] == start:
                    self._deliver_forecast(start)
                index += 1
            start = self._loop.play(start, min(stop, self._forecast_rounds[index]))

    @uncompiled
    def _deliver_forecast(self, t: int) -> None:
        self.learner.on_forecast(t)

    @uncompiled
    def _replace_learner(self, learner: Learner) -> None:
        self.learner = learner
        self._loop.replace_learner(learner)


def _raise_snapshot_error() -> None:
    raise SnapshotError
