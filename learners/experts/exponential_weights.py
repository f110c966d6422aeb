"""The parameters, round logic, learning rate and bound shared by `hedge` and `cover`."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import simlab
from simlab.arrays import Example, Floats
from simlab.classes.listed import ListedClass
from simlab.losses import ZeroOne
from simlab.toolkit import ExampleSequence, jit

from ..delays.backlog import compute_effective_horizon, create_backlog
from ..mixtures.rule import MAX_LOSS
from .vectorised import find_min_max

_TOLERANCE_FACTOR = 1 + 1e-9


@jit(entries=())
class ExpertWeights(ABC):
    """Exponential weights over a set of experts.

    Attributes
    ----------
    complexity : float
        −ln of the prior weight of the expert that approximates a member: ln K for a uniform prior.
    excess_loss : float
        The maximum loss of that expert beyond the member's, or infinity if no such expert is
        guaranteed.
    has_exceeded_range : bool
        True if two experts' losses have differed by more than the loss's range in a round.
    has_clipping_loss : bool
        True if clipping has increased an expert's loss, which is impossible under a convex loss.
    """

    def __init__(self, game: simlab.Game, complexity: float, excess: float) -> None:
        self.game, self.loss = game, game.loss
        self.complexity, self.excess_loss = complexity, excess
        self.has_exceeded_range = self.has_clipping_loss = False

    @simlab.uncompiled
    def start(self, rate: float, sequence: ExampleSequence | None) -> None:
        """Initialise the weights. `sequence` holds the committed examples, if there are any."""
        self._rate, self._max_spread = rate, float(self.loss.range() * _TOLERANCE_FACTOR)

    @abstractmethod
    def predict(self, t: int, x: Example, quantile: float) -> tuple[float, float]:
        """Return the mean advice, and the advice at `quantile` of the weights (−1 to skip)."""

    @abstractmethod
    def learn(self, t: int, x: Example, y: float) -> None:
        """Update each expert's weight with its loss on the label `y`."""

    def clip_mean(self, mean: float) -> float:
        """Under an unbounded loss, move `mean` off the endpoints, which rounding can reach."""
        if self._max_spread < math.inf:
            return mean
        low, high = float(self.game.label_range[0]), float(self.game.label_range[1])
        return min(max(mean, math.nextafter(low, high)), math.nextafter(high, low))

    def _fill_losses(self, advice: Floats, y: float, losses: Floats) -> tuple[float, float]:
        """Fill `losses`, capped at `MAX_LOSS`, and return their minimum and maximum."""
        self.loss.fill(advice, y, losses)
        low, high = find_min_max(losses)
        if not -MAX_LOSS < low <= high < MAX_LOSS:
            for expert in range(len(losses)):
                if not losses[expert] < MAX_LOSS:
                    losses[expert] = 0.0 if advice[expert] == y else MAX_LOSS  # 0·ln 0 is 0
            low, high = find_min_max(losses)
        return low, high


@jit
def find_quantile_index(weights: Floats, mass: float) -> int:
    """Return the first index at which the cumulative sum of `weights` exceeds `mass`."""
    expert, remainder = 0, mass - weights[0]
    while remainder >= 0 and expert < len(weights) - 1:
        expert += 1
        remainder -= weights[expert]
    return expert


def get_loss_range(game: simlab.Game) -> float:
    """Return the loss range G of `game`; if infinite, the middle label's maximum loss / ln 2."""
    if (loss_range := game.loss.range()) < math.inf:
        return loss_range
    return float(max(game.loss(game.label_middle, y) for y in game.label_range)) / math.log(2)


def get_max_slope(game: simlab.Game) -> float:
    """Return the loss's Lipschitz constant L.

    For a loss with no usable slope, return a mean slope, which is valid only for choosing a net.
    """
    has_slope = game.loss.has_usable_slope()
    return game.loss.lipschitz() if has_slope else get_loss_range(game) / game.label_width


def compute_regret_bound(game: simlab.Game, complexity: float, excess: float) -> float:
    """Compute the regret bound for `complexity` at the default rate, under the delays of `game`."""
    rounds = compute_effective_horizon(game.horizon, game.stated_delays.mean)
    return get_loss_range(game) * math.sqrt(rounds * complexity / 2) + excess


@jit
class ExponentialWeightsLearner(simlab.TransductiveLearner):
    """The base class of `hedge` and `cover`, which differ only in their experts.

    Parameters
    ----------
    scale : float, optional
        The net's precision α, in the labels' units. Default: the coarsest precision whose bound is
        within 1% of the best; 0 for a finite class.
    rate : float, optional
        The learning rate η, per unit of loss. Default: √(8·ln K/(T + 2D))/G, for the configured
        delays; under an unbounded loss, the rate that gives Bayes' rule for log loss.
    sampled : bool, optional
        If true, predict the advice of one expert, sampled by weight, instead of the weighted mean.
        Default: true only under a non-convex loss, such as `zero_one`.
    """

    bound_covers_delays: ClassVar[bool] = True
    takes_sleeping_experts: ClassVar[bool] = True

    scale: float | None = simlab.key(None, ge=0)
    rate: float | None = simlab.key(None, gt=0, le=1e300)
    sampled: bool | None = None

    _committed_examples: ExampleSequence | None = None

    @abstractmethod
    def choose_weights(self) -> ExpertWeights:
        """Return this learner's `ExpertWeights`. The caller must call their `start` method."""

    def check_game(self) -> None:
        if self.sampled is False:
            try:
                self.game.loss.require_continuous()
            except simlab.InputError:
                message = "is false, but a weighted mean rarely equals the label. Omit `sampled`."
                raise simlab.InputError(message, ("sampled",)) from None

    def require_experts(self) -> None:
        """Raise InputError unless the class is a `ListedClass` or has known variation on a line."""
        game, function_class = self.game, self.game.function_class
        has_paths = game.dimension == 1 and function_class.greatest_variation() is not None
        if not (has_paths or isinstance(function_class, ListedClass)):
            raise simlab.InputError(
                "needs a class that lists its members or a net, or a univariate class of known "
                f"variation, got {type(function_class).__name__}. Choose "
                "another learner, such as box_tree (transductive) or dyadic_tree (online), or "
                "derive the class from simlab.classes.listed.ListedClass."
            )

    def enter(self, game: simlab.Game, sequence: ExampleSequence | None) -> None:
        self._committed_examples = sequence  # also when online, for `AdviceCache`'s blocks
        super().enter(game, sequence)

    def start(self) -> None:
        game, self._is_sampled = self.game, self.is_random()
        self.weights = self.choose_weights()
        self._sampling_rng = self.rng if self._is_sampled else None
        self._backlog = create_backlog(game)
        rounds = compute_effective_horizon(game.horizon, game.stated_delays.mean)
        is_bounded = game.loss.range() < math.inf
        default_rate = math.sqrt(8 * self.weights.complexity / rounds) if is_bounded else 1.0
        self._rate = self.rate or default_rate / get_loss_range(game)
        self.weights.start(self._rate, self._committed_examples)

    def predict(self, t: int, x: Example) -> float:
        if self._backlog is not None:
            self._backlog.record_prediction(t)
        if self._sampling_rng is not None:
            mean, sample = self.weights.predict(t, x, self._sampling_rng.random())
            return simlab.Draw(sample, mean)
        return self.weights.clip_mean(self.weights.predict(t, x, -1.0)[0])

    def update(self, t: int, x: Example, y: float) -> None:
        if self._backlog is not None:
            self._backlog.record_label(t)
        self.weights.learn(t, x, y)

    def bound(self) -> float | None:
        """Return Cesa-Bianchi and Lugosi's (2006) Theorem 2.2, with a prior, range and delays."""
        loss, weights, backlog = self.game.loss, self.weights, self._backlog
        if weights.excess_loss == math.inf:
            return self.no_bound("The experts may not approximate every member of the class.")
        if loss.range() == math.inf or weights.has_exceeded_range:
            return self.no_bound("The loss is unbounded, or exceeds its own range().")
        if not (loss.convex or self._is_sampled):
            return self.no_bound("The loss is not declared convex, and `sampled` is false.")
        if weights.excess_loss and not (loss.convex and loss.has_usable_slope()):
            return self.no_bound("The bound for a net needs a convex loss with a slope.")
        if weights.has_clipping_loss:
            return self.no_bound("Clipping to the label range increased a member's loss.")
        has_pending_labels = backlog and backlog.label_count < backlog.round_count
        if has_pending_labels and not (loss.convex or type(loss) is ZeroOne):
            return self.no_bound("The loss's range is checked per label, and some never arrived.")
        if not weights.complexity:
            return weights.excess_loss
        loss_range, rate = loss.range(), self._rate * loss.range()
        regret = weights.complexity / rate + rate * self.game.horizon / 8
        delay_cost = backlog.compute_cost(rate) if backlog else 0.0
        return loss_range * (regret + delay_cost) + weights.excess_loss

    def is_random(self) -> bool:
        return not self.game.loss.looks_convex() if self.sampled is None else self.sampled

    def declares_independent_draws(self) -> bool:
        return True
