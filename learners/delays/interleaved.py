"""A reduction from delayed labels to immediate labels, by round-robin copies of a learner."""

import math
from typing import ClassVar

import numpy as np

import simlab
from simlab.arrays import Example, make_read_only
from simlab.toolkit import (
    ArraySequence,
    ConfiguredDelays,
    ExecutionProfile,
    has_independent_draws,
    jit,
)

from .backlog import get_sublearner_bound


@jit
class Interleaved(simlab.Learner):
    """Runs d + 1 copies of a learner round-robin, so that no copy sees a delay of up to d.

    Copy i plays the rounds i, i + d + 1 and so on as a separate game, so each label arrives before
    the copy's next round. A transductive `base` receives the examples of its own rounds. Each copy
    learns from a fraction of the labels, so on easy streams `base` alone has a lower loss.

    Parameters
    ----------
    base : Spec[Learner]
        The learner to copy.
    copies : int, optional
        The number of copies. Default: 1 more than the scenario's maximum delay, or than the mean
        delay if delays are unbounded.

    Notes
    -----
    The bound is the sum of the copies' bounds, plus the loss's range for each of the at most d
    labels that are pending at the horizon. For a base with regret √T, the total is about
    √((d + 1)·T), which is the optimal order. If a label is dropped, or arrives after its copy's
    next round, the copies play under delays, and there is a bound only if the bound of `base`
    covers delays.

    A round costs one round of `base`. Memory is the sum over the copies.

    References
    ----------
    Weinberger and Ordentlich (2002), "On delayed prediction of individual sequences".

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 600, "function_class": {"type": "lipschitz", "constant": 1},
    ...     "adversary": "stochastic", "timing": {"label_delay": 2},
    ...     "learners": {"learner": {"type": "interleaved", "base": "dyadic_tree"}}})
    >>> len(game.learner.parts), game.regret < game.bound
    (3, True)
    """

    bound_covers_delays: ClassVar[bool] = True
    takes_stand_ins: ClassVar[bool] = True
    takes_vector_labels: ClassVar[bool] = True

    base: simlab.Spec[simlab.Learner] = simlab.key("dyadic_tree")
    copies: int | None = simlab.key(None, ge=1)

    def check_game(self) -> None:
        if self.base.build(self.game).needs_forecast():
            raise simlab.InputError(
                f"{self.base.name} reads the forecast, but each copy plays a subset of rounds. "
                "Make `interleaved` the base of `restart` or `robust` instead.",
                ("base",),
            )
        delays = self.game.stated_delays
        if self.copies is None and delays.longest is None and not delays.mean:
            raise simlab.InputError(
                "is required, because the scenario does not specify its delays in rounds. Set "
                "`copies` to 1 more than the maximum delay in rounds.",
                ("copies",),
            )

    def needs_examples(self) -> bool:
        return self.base.build(self.game).needs_examples()

    def start(self) -> None:
        count, sequence = self._count_copies(), self._sequence
        examples = None if sequence is None else sequence.get_values(0, len(sequence))
        learners = []
        for copy in range(count):
            if examples is not None:
                sequence = ArraySequence(make_read_only(examples[copy::count].copy()))
            learners.append(self.sublearner(self.base, self._create_subgame(copy, count), sequence))
        self.parts = tuple(learners)
        self._round_count, self._pending_counts = 0, np.zeros(count, np.int64)

    def predict(self, t: int, x: Example) -> float:
        copy_round, copy = divmod(t, len(self._pending_counts))
        self._round_count = t + 1
        self._pending_counts[copy] += 1
        return self.parts[copy].predict(copy_round, x)

    def update(self, t: int, x: Example, y: float) -> None:
        copy_round, copy = divmod(t, len(self._pending_counts))
        self._pending_counts[copy] -= 1
        self.parts[copy].update(copy_round, x, y)

    def bound(self) -> float | None:
        total, learners = 0.0, self.parts[: self._round_count]
        for learner, pending_count in zip(learners, self._pending_counts, strict=False):
            if (bound := get_sublearner_bound(learner)) is None:
                return self.no_bound(learner.no_bound_reason or "`base` states no bound.")
            # A bound that is measured during play excludes a round whose label never arrived.
            has_excluded_round = pending_count and not learner.game.delayed
            total += bound + (self.game.loss.range() if has_excluded_round else 0.0)
        return total

    def is_random(self) -> bool:
        return any(learner.is_random() for learner in self.parts)

    def declares_independent_draws(self) -> bool:
        return all(map(has_independent_draws, self.parts))

    def rough_cost(self, pace: ExecutionProfile) -> simlab.Cost:
        count = self._count_copies()
        cost = self.base.build(self._create_subgame(0, count)).rough_cost(pace)
        hint = cost.remedy or "Each copy is a separate learner: lower `copies`."
        return simlab.Cost(count * (cost.seconds + 5e-4), count * (cost.memory + 2e4), hint)

    def _count_copies(self) -> int:
        delays = self.game.stated_delays
        delay = math.ceil(delays.mean) if delays.longest is None else delays.longest
        return min(self.copies or delay + 1, self.game.horizon)

    def _create_subgame(self, copy: int, count: int) -> simlab.Game:
        game, (mean, longest, drops) = self.game, self.game.stated_delays
        longest = None if longest is None else longest // count
        return game._replace(
            horizon=len(range(copy, game.horizon, count)),
            delayed=game.delayed and (drops or game.longest_delay >= count),
            longest_delay=game.longest_delay // count,
            stated_delays=ConfiguredDelays(0.0 if longest == 0 else mean / count, longest, drops),
        )
