"""The base class of learners that run a new sublearner in each epoch of rounds."""

from abc import abstractmethod
from collections import deque

import simlab
from simlab.arrays import Example
from simlab.toolkit import ExampleSequence, has_independent_draws, jit

from ..delays.backlog import get_sublearner_bound


class _PlaceholderLearner(simlab.Learner):
    """The value of `active_learner` before the first round."""

    def predict(self, t: int, x: Example) -> float:
        raise NotImplementedError


@jit
class EpochLearner(simlab.Learner):
    """The base class of `restart` and `pieces`.

    Under any loss, the best loss over all rounds is at least the sum of the epochs' best losses, so
    the bound is the sum of the epochs' bounds. An epoch treats a label that arrives after its end
    as dropped, so the sum also holds under delays if each sublearner's bound does.
    """

    @abstractmethod
    def create_sublearner(self, t: int, horizon: int) -> simlab.Learner:
        """Return a started learner for an epoch of at most `horizon` rounds from round `t`."""

    def start(self) -> None:
        self.active_learner: simlab.Learner = _PlaceholderLearner()
        """The sublearner of the current epoch."""
        self.epoch_start = self.epoch_count = self.replacement_round = 0
        self.epoch_examples: ExampleSequence | None = None
        """The examples that the sublearner receives instead of the true examples, if any."""
        self._past_epochs: deque[tuple[range, simlab.Learner, ExampleSequence | None]] = deque()
        self._past_bound, self._past_restart_count, self._has_random_epoch = 0.0, 0, False
        self._past_no_bound_reason: str | None = None

    def begin_epoch(self, t: int, horizon: int) -> None:
        if not (self.epoch_count and self.active_learner.start_epoch(t, horizon)):
            self._replace_sublearner(t, horizon)
        self.epoch_start, self.epoch_count = t, self.epoch_count + 1

    def bound(self) -> float | None:
        if self._past_no_bound_reason:
            return self.no_bound(self._past_no_bound_reason)
        if (bound := get_sublearner_bound(self.active_learner)) is None:
            return self.no_bound(self.active_learner.no_bound_reason or "`base` states no bound.")
        return self._past_bound + bound

    def is_random(self) -> bool:
        return self._has_random_epoch or self.active_learner.is_random()

    def declares_independent_draws(self) -> bool:
        return has_independent_draws(self.active_learner)

    def count_inner_restarts(self) -> int:
        return self._past_restart_count + int(self.active_learner.restarts or 0)

    @simlab.uncompiled
    def _replace_sublearner(self, t: int, horizon: int) -> None:
        if self.epoch_count:
            if (total := EpochLearner.bound(self)) is None:
                self._past_no_bound_reason = self.no_bound_reason
            self._past_bound, self._has_random_epoch = total or 0.0, self.is_random()
            self._past_restart_count = self.count_inner_restarts()
            rounds = range(self.epoch_start, t)
            self._past_epochs.append((rounds, self.active_learner, self.epoch_examples))
        # Keep a past sublearner only while one of its labels can still arrive.
        while self._past_epochs and self._past_epochs[0][0].stop + self.game.longest_delay <= t:
            self._past_epochs.popleft()
        self.active_learner = self.create_sublearner(t, horizon)
        self.replacement_round = t if self.epoch_count else 0

    @simlab.uncompiled
    def update_past_epoch(self, t: int, x: Example, y: float) -> None:
        """Pass the delayed label `y` to the sublearner of round `t`, if not reset since then."""
        for rounds, learner, examples in reversed(self._past_epochs):
            if (index := t - rounds.start) >= 0:
                if t in rounds:
                    learner.update(index, x if examples is None else examples.get_row(index), y)
                return
