"""Algorithms 4 and 6: a mixture of `pieces` learners with different piece lengths."""

import math
from collections import Counter
from typing import ClassVar, Literal

import numpy as np

import simlab
from simlab.toolkit import ExecutionProfile

from ..mixtures.mixture import ExponentialWeights, WeightedEnsemble
from .pieces import Pieces
from .restart import Restart, check_restarts

MIN_PIECE_LENGTH = 32
"""Against variation 2, R(32) is about 16, so the paper's bound for shorter pieces exceeds T."""


class RestartEnsemble(WeightedEnsemble):
    """An ensemble of restarting sublearners, whose requirements are known without building them."""

    def needs_examples(self) -> bool:
        return False

    def needs_forecast(self) -> bool:
        return True


class RestartMixture(RestartEnsemble):
    """Mixes `pieces` of many lengths, to adapt to an unknown number of forecast mistakes.

    `restarts` is M, the restart count of the piece that spans the whole horizon.

    Parameters
    ----------
    base : Spec[Learner]
        The transductive learner to restart.
    epsilon : float, optional
        The forecast error that triggers a restart; 0 means any difference. Default: the metric's.
    lengths : {"halving", "all"}
        The piece lengths: T, ⌈T/2⌉, ⌈T/4⌉ and so on, or the paper's ⌈T/(c + 1)⌉ for c = 0 … T − 1.
    shortest : int, optional
        The minimum piece length. Default: 32 for `halving`, 1 for `all`.

    Notes
    -----
    With M restarts and a base whose bound is R, regret is at most
    (M + ⌈T/b⌉)·R(b) + G·√(T·ln K / 2) for each of the K lengths b, and so of order √((M + 1)·T) for
    `rank_tree`. With ε > 0 the bound has the same extra term as for `restart`. The reported bound
    is that of the best length, computed from the bases that were started.

    A round costs K rounds of `base`, and a miss costs K new bases. K is about log2(T/32) for
    `halving`, which loses a constant factor, and 2√T for `all`. Memory is the sum over the
    sublearners.

    References
    ----------
    "Transductive and Learning-Augmented Online Regression", Algorithms 4 and 6, Lemmas 4.6 and 4.9.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 512, "function_class": "thresholds", "adversary": "nested",
    ...     "predictor": {"type": "faulty", "mistakes": 3},
    ...     "learners": {"learner": "restart_mixture"}})
    >>> [piece.length for piece in game.learner.parts], game.regret < game.bound
    ([512, 256, 128, 64, 32], True)
    """

    takes_stand_ins: ClassVar[bool] = True

    base: simlab.Spec[simlab.Learner] = simlab.key("rank_tree")
    epsilon: float | None = simlab.key(None, ge=0)
    lengths: Literal["halving", "all"] = "halving"
    shortest: int | None = simlab.key(None, ge=1)

    def check_game(self) -> None:
        super().check_game()
        check_restarts(self.base, self.epsilon, self.game)

    def get_candidates(self) -> list[tuple[simlab.Spec[simlab.Learner], float]]:
        counts = self._count_experts_by_length()
        return [(self._create_pieces_spec(length), count) for length, count in counts.items()]

    def create_rule(self, count: int) -> ExponentialWeights:
        prior = np.array(list(self._count_experts_by_length().values()), float)
        return ExponentialWeights(self.game, prior, expert_count=prior.sum())

    def get_expert_names(self) -> list[str]:
        return [f"pieces of {length}" for length in self._count_experts_by_length()]

    @property
    def restarts(self) -> int:
        return int(self.parts[0].restarts)

    def rough_cost(self, pace: ExecutionProfile) -> simlab.Cost:
        """Estimate the cost. For `lengths: all`, extrapolate from the piece length √T."""
        if self.lengths == "halving":
            return super().rough_cost(pace)
        root = math.isqrt(self.game.horizon)
        cost = self._create_pieces_spec(root).build(self.game).rough_cost(pace) * (2 * root)
        return simlab.Cost(cost.seconds, cost.memory, "Use `lengths: halving`.")

    def _create_pieces_spec(self, length: int) -> simlab.Spec[simlab.Learner]:
        restart = simlab.Spec(Restart, "restart", {"base": self.base, "epsilon": self.epsilon})
        params = {"base": restart, "length": length, "count": None, "epsilon": None}
        return simlab.Spec(Pieces, "pieces", params)

    def _count_experts_by_length(self) -> dict[int, int]:
        """Map each piece length, descending, to the paper's expert count for that length."""
        horizon, is_halving = self.game.horizon, self.lengths == "halving"
        min_length = min(self.shortest or (MIN_PIECE_LENGTH if is_halving else 1), horizon)
        if is_halving:
            counts = (1 << level for level in range(horizon.bit_length() + 1))
            experts = {-(-horizon // count): 1 for count in counts}
        else:
            experts = Counter(-(-horizon // count) for count in range(1, horizon + 1))
        return {length: count for length, count in experts.items() if length >= min_length}
