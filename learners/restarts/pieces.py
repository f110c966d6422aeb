"""Algorithm 3: a separate learner for each equal piece of the horizon."""

import math
from typing import ClassVar

import simlab
from simlab.arrays import Example
from simlab.toolkit import ExecutionProfile, jit, mark_forwarding

from .epochs import EpochLearner
from .restart import Restart, check_restarts, get_restart_notes, is_transductive


@jit
class Pieces(EpochLearner):
    """Splits the horizon into pieces of equal length, and runs a new `restart` in each.

    A `base` that is not transductive runs in each piece directly, without `restart`. `restarts`
    counts every base except the first.

    Parameters
    ----------
    base : Spec[Learner]
        The learner to restart.
    count : int, optional
        The number of pieces, c + 1 in the paper. A piece has ⌈T/count⌉ rounds. Default: ⌈√T⌉.
    length : int, optional
        The number of rounds in a piece, as an alternative to `count`.
    epsilon : float, optional
        The forecast error that triggers a restart; 0 means any difference. Default: the metric's.

    Notes
    -----
    No base is tuned for more than the piece length b, so with M restarts at misses, regret is at
    most (M + ⌈T/b⌉)·R(b), where R is the bound of `base`. The reported bound is the sum over the
    pieces, which is no larger. A round costs one round of `base`.

    References
    ----------
    "Transductive and Learning-Augmented Online Regression", Algorithm 3 and Lemma 4.6.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 500, "function_class": "thresholds", "adversary": "nested",
    ...     "predictor": "perfect", "learners": {"learner": {"type": "pieces", "count": 4}}})
    >>> game.learner.restarts
    3
    """

    bound_covers_delays: ClassVar[bool] = True
    takes_stand_ins: ClassVar[bool] = True

    base: simlab.Spec[simlab.Learner] = simlab.key("rank_tree")
    count: int | None = simlab.key(None, ge=1)
    length: int | None = simlab.key(None, ge=1)
    epsilon: float | None = simlab.key(None, ge=0)

    def check_game(self) -> None:
        if self.count is not None and self.length is not None:
            raise simlab.InputError("`count` and `length` are mutually exclusive.")
        if self.epsilon is not None:
            check_restarts(self.base, self.epsilon, self.game)

    def needs_examples(self) -> bool:
        return self._get_piece_spec().build(self.game).needs_examples()

    def needs_forecast(self) -> bool:
        return self._get_piece_spec().build(self.game).needs_forecast()

    def start(self) -> None:
        super().start()
        self._spec, self._length = self._get_piece_spec(), self._get_piece_length()
        self._horizon, self._stop = self.game.horizon, 0

    def predict(self, t: int, x: Example) -> float:
        if t == self._stop:
            self._stop = min(t + self._length, self._horizon)
            self.begin_epoch(t, self._stop - t)
        return self.active_learner.predict(t - self.epoch_start, x)

    def update(self, t: int, x: Example, y: float) -> None:
        if t >= self.epoch_start:
            self.active_learner.update(t - self.epoch_start, x, y)
        elif t < self.replacement_round:
            self.update_past_epoch(t, x, y)

    def create_sublearner(self, t: int, horizon: int) -> simlab.Learner:
        sequence = None if self._sequence is None else self._sequence.get_window(t, t + horizon)
        piece = self.sublearner(self._spec, self.game.window(t, t + horizon), sequence)
        if piece.game.feed:
            piece.on_forecast(0)
        return piece

    @mark_forwarding
    def on_forecast(self, t: int) -> None:
        if t < self._stop:
            self.active_learner.on_forecast(t - self.epoch_start)

    @property
    def restarts(self) -> int:
        return max(self.epoch_count - 1, 0) + self.count_inner_restarts()

    def bound(self) -> float | None:
        return super().bound()  # A class that overrides `predict` inherits no bound.

    def game_notes(self) -> list[str]:
        if not isinstance(self.active_learner, Restart):
            return []
        restarts = self.count_inner_restarts()
        return get_restart_notes(self.game, restarts, self.active_learner.epsilon)

    def rough_cost(self, pace: ExecutionProfile) -> simlab.Cost:
        length = min(self._get_piece_length(), self.game.horizon)
        count = self.game.horizon / length
        profile = pace._replace(mistakes=1 + pace.mistakes / count)
        cost = self._get_piece_spec().build(self.game.window(0, length)).rough_cost(profile)
        return simlab.Cost(count * cost.seconds, cost.memory, cost.remedy)

    def _get_piece_length(self) -> int:
        horizon = self.game.horizon
        return self.length or -(-horizon // (self.count or math.isqrt(horizon - 1) + 1))

    def _get_piece_spec(self) -> simlab.Spec[simlab.Learner]:
        if not is_transductive(self.base, self.game):
            return self.base
        return simlab.Spec(Restart, "restart", {"base": self.base, "epsilon": self.epsilon})
