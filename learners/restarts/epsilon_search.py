"""A mixture of Algorithm 6 over a geometric grid of ε."""

from typing import Annotated, ClassVar

from pydantic import Field

import simlab
from simlab.arrays import Example
from simlab.spaces.labels import get_diameter
from simlab.toolkit import ExecutionProfile, jit

from ..baselines.constant import Constant
from ..mixtures.ensemble import Ensemble
from .restart import check_restarts
from .restart_mixture import MIN_PIECE_LENGTH, RestartEnsemble, RestartMixture

_FLOAT_BITS = 52


@jit
class EpsilonSearch(RestartEnsemble):
    """Mixes `restart_mixture` over a grid of ε, to adapt to an unknown forecast error size.

    The grid halves the diameter of the bounds until no member changes by more than 1/T of the label
    range, and ends with 0. For exact examples the grid is only 0. `restarts` counts the restarts of
    the ε with the lowest loss.

    Each ε restarts on the active forecast, which a lazy Predictor renews only after a miss under
    the scenario's metric. So keep the metric at `zero_one`, or set `lazy: false`. Otherwise an ε
    below the metric's radius restarts on stale forecasts, and more often than necessary.

    Parameters
    ----------
    base : Spec[Learner]
        The transductive learner to restart.
    epsilons : list of float, optional
        The values of ε to use instead of the grid.
    shortest : int
        The minimum piece length, and the minimum mean number of rounds between restarts. With 1, no
        ε is dropped.

    Notes
    -----
    The search reaches the infimum over ε in Theorem 4.12 within a constant factor. The bound is
    that of the best ε plus G·√(T·ln K / 2), for K values of ε.

    An ε that has restarted more than T/`shortest` times has a bound linear in T, and is dropped.
    The largest ε is never dropped. Nor is the smallest for a class with jumps, where only ε = 0 has
    a bound. A round costs O(log² T) rounds of `base`.

    References
    ----------
    "Transductive and Learning-Augmented Online Regression", section 4 and Theorem 4.12.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 256, "function_class": {"type": "lipschitz", "constant": 1},
    ...     "adversary": "stochastic",
    ...     "predictor": {"type": "noisy", "std": 0.001},
    ...     "learners": {"learner": "epsilon_search"}})
    >>> game.regret < game.bound
    True
    """

    takes_stand_ins: ClassVar[bool] = True

    base: simlab.Spec[simlab.Learner] = simlab.key("rank_tree")
    epsilons: list[Annotated[float, Field(ge=0)]] | None = simlab.key(None, min_length=1)
    shortest: int = simlab.key(MIN_PIECE_LENGTH, ge=1)

    def check_game(self) -> None:
        super().check_game()
        check_restarts(self.base, max(self.epsilons or [0]), self.game)

    def get_candidates(self) -> list[tuple[simlab.Spec[simlab.Learner], float]]:
        params = {"base": self.base, "lengths": "halving", "shortest": self.shortest}
        return [
            (simlab.Spec(RestartMixture, "restart_mixture", {**params, "epsilon": epsilon}), 1.0)
            for epsilon in self._list_epsilons()
        ]

    def get_expert_names(self) -> list[str]:
        return [f"epsilon {epsilon:.15g}" for epsilon in self._list_epsilons()]

    def start(self) -> None:
        super().start()
        self._next_check_round = 0
        has_jumps = self.game.function_class.greatest_change(0.0) is None
        self._prunable_indices = list(range(1, len(self.parts) - has_jumps))
        self._max_restarts = self.game.horizon // self.shortest

    def predict(self, t: int, x: Example) -> float:
        if t >= self._next_check_round:
            self._prune_sublearners(t)
        return Ensemble.predict(self, t, x)

    def bound(self) -> float | None:
        # A class that overrides `predict` inherits no bound, so `bound` is overridden too.
        # Dropping a sublearner only lowers the total weight, so the other guarantees still hold.
        # Under delays it would change the weights of pending rounds, so delays are not covered.
        return super().bound()

    def game_notes(self) -> list[str]:
        return []  # A small ε is expected to restart in rounds that are not Predictor mistakes.

    @property
    def restarts(self) -> int:
        return int(self.parts[self.rule.log_weights.argmax()].restarts)

    def rough_cost(self, pace: ExecutionProfile) -> simlab.Cost:
        """Estimate the cost of two values of ε, because most other sublearners are pruned."""
        return self.get_specs()[0].build(self.game).rough_cost(pace) * 2

    def _list_epsilons(self) -> list[float]:
        return sorted(set(self.epsilons or self._build_grid()), reverse=True)

    def _build_grid(self) -> list[float]:
        game = self.game
        if game.exact or game.stand_ins:
            return [0.0]
        diameter = get_diameter(game)
        grid = [0.0]
        for halvings in range(1, _FLOAT_BITS):
            grid.append(diameter / 2**halvings)
            change = game.function_class.greatest_change(grid[-1])
            fraction = 2.0**-halvings if change is None else change / game.label_width
            if fraction * game.horizon <= 1 + 1e-9:
                break
        return grid

    @simlab.uncompiled
    def _prune_sublearners(self, t: int) -> None:
        """Drop the sublearners with over `_max_restarts` restarts; schedule the next check."""
        restarts = {index: int(self.parts[index].restarts) for index in self._prunable_indices}
        for index in (index for index, count in restarts.items() if count > self._max_restarts):
            self._prunable_indices.remove(index)
            self.rule.drop_expert(index)
            self.replace_sublearner(index, simlab.Spec(Constant, "constant", {"value": None}))
        max_count = max((restarts[index] for index in self._prunable_indices), default=0)
        self._next_check_round = t + max(self._max_restarts + 1 - max_count, self.shortest)
