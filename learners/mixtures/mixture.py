"""Exponential weights over other learners."""

import math
from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np
from pydantic import Field

import simlab
from simlab.arrays import Floats
from simlab.toolkit import jit

from ..delays.backlog import Backlog, compute_effective_horizon
from .ensemble import Ensemble
from .rule import WeightedMean, find_extremes


@jit
class ExponentialWeights(WeightedMean):
    """The weighted mean of the advice, with each weight ∝ `prior` · exp(−η · total loss).

    η = √(8·ln K/T)/G, where G is the loss range and K is `expert_count`, by default the length of
    `prior`. Under a convex loss, the excess loss over a sublearner of prior weight w is at most
    ln(1/w)/η + ηG²T/8, which is G·√(T·ln K / 2) for w = 1/K (Cesa-Bianchi and Lugosi, 2006, Theorem
    2.2). With a total delay D, T + 2D replaces T, and η is tuned for the configured delays.
    """

    def __init__(self, game: simlab.Game, prior: Floats, expert_count: float | None = None) -> None:
        super().__init__(game.loss, len(prior))
        self._horizon, self._loss_range = game.horizon, game.loss.range()
        self._log_inverse_prior = np.log(prior.sum() / prior)
        rounds = compute_effective_horizon(game.horizon, game.stated_delays.mean)
        self._rate = math.sqrt(8 * np.log(expert_count or len(prior)) / rounds) / self._loss_range
        self.log_weights = -self._log_inverse_prior

    def compute_weights(self, advice: Floats) -> Floats:
        weights, total = self._weights, self._exponentiate_weights()
        for index in range(len(weights)):
            weights[index] /= total
        return weights

    def combine(self, advice: Floats) -> float:
        weights, total, weighted_sum = self._weights, self._exponentiate_weights(), 0.0
        for index in range(len(weights)):
            weighted_sum += weights[index] * advice[index]
        # Clamp, so that rounding cannot move the mean outside the range of the advice.
        low, high = find_extremes(advice)
        return float(min(max(weighted_sum / total, low), high))

    def learn(self, advice: Floats, y: float) -> None:
        losses, log_weights = self._losses, self.log_weights
        self.loss.fill(advice, y, losses)
        for index in range(len(losses)):
            log_weights[index] -= self._rate * losses[index]

    def _exponentiate_weights(self) -> float:
        """Write the unnormalised weights to `_weights`, and return their sum."""
        weights, log_weights, total = self._weights, self.log_weights, 0.0
        max_log_weight = find_extremes(log_weights)[1]
        for index in range(len(weights)):
            weights[index] = math.exp(log_weights[index] - max_log_weight)
            total += weights[index]
        return total

    @simlab.uncompiled
    def drop_expert(self, index: int) -> None:
        """Set the weight of expert `index` to 0 permanently."""
        self.log_weights[index] = -math.inf

    @simlab.uncompiled
    def compute_excess(self, index: int, backlog: Backlog | None = None) -> float | None:
        if not self.loss.convex or self.log_weights[index] == -math.inf:
            return None
        if not self._rate:
            return 0.0
        rate, loss_range = self._rate, self._loss_range
        variance_cost = rate * loss_range**2 * self._horizon / 8
        delay_cost = loss_range * backlog.compute_cost(rate * loss_range) if backlog else 0.0
        return float(self._log_inverse_prior[index] / rate + variance_cost + delay_cost)


class WeightedEnsemble(Ensemble):
    """An ensemble under exponential weights. Candidates with prior weight 0 are not built."""

    bound_covers_delays: ClassVar[bool] = True

    if TYPE_CHECKING:  # at run time the annotation would declare a parameter
        rule: ExponentialWeights

    @abstractmethod
    def get_candidates(self) -> list[tuple[simlab.Spec[simlab.Learner], float]]:
        """Return each candidate learner's spec with its unnormalised prior weight."""

    def check_game(self) -> None:
        self.game.loss.require_continuous()
        if self.game.loss.range() == math.inf:
            raise simlab.InputError(
                "the learning rate needs a finite loss range, but the loss is unbounded on "
                f"`label_range` {list(self.game.label_range)}. "
                "Narrow `label_range` or clip the loss. Under log loss, mix with `aggregating`."
            )

    def compute_excess(self, index: int) -> float | None:
        if self._backlog is None:
            return super().compute_excess(index)
        has_proof = type(self.rule) is ExponentialWeights  # a subclass may use another rule
        return self.rule.compute_excess(index, self._backlog) if has_proof else None

    def get_specs(self) -> list[simlab.Spec[simlab.Learner]]:
        return [spec for spec, weight in self.get_candidates() if weight]

    def create_rule(self, count: int) -> ExponentialWeights:
        prior = np.array([weight for _, weight in self.get_candidates() if weight])
        return ExponentialWeights(self.game, np.maximum(prior / prior.max(), 1e-300))


class Mixture(WeightedEnsemble):
    """Exponential weights over any combination of online, transductive and forecast learners.

    The prediction is the weighted mean of the sublearners' predictions.

    Parameters
    ----------
    of : list of Learner
        The learners to mix.
    prior : list of float, optional
        An unnormalised prior weight for each learner. A weight of 0 excludes the learner. Default:
        equal weights.

    Notes
    -----
    Under a convex loss of range G, the mixture's loss exceeds that of the best of K sublearners by
    at most the mixing term G·√(T·ln K / 2). The regret bound is the minimum sublearner bound plus
    this term. For a sublearner of `prior` weight w, the term is G·(ln(1/w) + ln K)·√(T/(8·ln K)).
    With a configured total delay D, T + 2D replaces T, and only sublearner bounds that cover delays
    are used. A round costs one round of each sublearner.

    References
    ----------
    "Transductive and Learning-Augmented Online Regression", Theorem 3.1, with learners as the
    experts.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 500, "function_class": "thresholds", "adversary": "stochastic",
    ...     "learners": {"both": {"type": "mixture", "of": ["rank_tree", "constant"]}}})
    >>> game.regret < game.bound
    True
    """

    takes_stand_ins: ClassVar[bool] = True

    of: list[simlab.Spec[simlab.Learner]] = simlab.key(
        ..., min_length=1, examples=[["dyadic_tree", "last_label"]]
    )
    prior: list[Annotated[float, Field(ge=0)]] | None = None

    def check_game(self) -> None:
        super().check_game()
        if self.prior is not None and not (len(self.prior) == len(self.of) and any(self.prior)):
            message = f"expected {len(self.of)} prior weights, not all 0, got {self.prior}."
            raise simlab.InputError(message, ("prior",))

    def get_candidates(self) -> list[tuple[simlab.Spec[simlab.Learner], float]]:
        return list(zip(self.of, self.prior or [1.0] * len(self.of), strict=False))
