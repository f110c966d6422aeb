"""The minimax transductive learner, whose existence Theorem 3.3 proves."""

import math
from copy import copy

import numpy as np

import simlab
from simlab.arrays import Example
from simlab.classes.bounded_variation import BoundedVariation
from simlab.classes.monotone import Monotone
from simlab.classes.no_class import require_class
from simlab.classes.thresholds import Thresholds
from simlab.losses import Absolute
from simlab.toolkit import (
    ExecutionProfile,
    has_members_of,
    is_within_label_range,
    jit,
    mark_class_agnostic,
    uses_loss_argument,
)

from .minimax_playouts import ExhaustivePlayouts, SampledPlayouts
from .minimax_tree import TreePlayouts, choose_cell_count

_PLAYOUT_FACTOR = 8  # default playouts per unit of √T
_FAILURE_PROBABILITY = 1e-9


@jit
class Minimax(simlab.TransductiveLearner):
    """Plays the minimax strategy of the transductive game, exactly or by random playouts.

    This is the Minimax forecaster of Cesa-Bianchi and Shamir (2011), which attains Theorem 3.3. It
    supports any function class.

    Parameters
    ----------
    playouts : int, optional
        The number N of random playouts, rounded up to an even number. Default: 8·√T.
    exact_up_to : int
        The maximum horizon at which all 2^T sign sequences are enumerated instead of sampled.

    Notes
    -----
    Take the label range as [0, 1]. A past round has the sign σ = −slope/L, where L is the loss's
    Lipschitz constant, and any other round has a uniform random sign. With Φ = E sup Σ
    σ(t)·(f(x(t)) − ½), the prediction is

        ½ + (Φ if this round's sign is +1, minus Φ if it is −1)/2.

    With enumeration, regret is at most L·Φ₀ in every game, where Φ₀ is Φ before the first round.
    Under absolute loss, L·Φ₀ is the game's value, so no learner has a lower guarantee. Enumeration
    costs 2^T best-loss computations.

    With sampling, Φ is a mean over N playouts, whose signs are drawn once, in antithetic pairs, and
    Φ₀ is the sample mean. Regret is then at most L·Φ₀ plus L times the sum over rounds of
    −mean(sign·that playout's prediction). For fixed past signs, that sum is a reverse martingale
    with T·N/2 steps of at most 1/N. Azuma's inequality and a union bound over all 2^T sign
    sequences give, against any adversary and with failure probability 10⁻⁹,

        regret ≤ L·(Φ₀ + √(T·(T·ln 2 + 21)/N)).

    This bound needs two-valued signs: the absolute loss, or the pinball loss on the three classes
    below. Labels may lie anywhere in the range. With the default N the bound grows as T^(3/4), and
    is loose: regret on bounded variation stays within 1.2·√(VT) in `python -m benchmarks.minimax`.

    On `bounded_variation`, `monotone` and `thresholds`, a (max, +) tree over intervals of examples
    bounds the supremum, in O(N·log T) per round and O(N·√(VT)) memory. On any other class a round
    costs N best-loss computations, so a game costs at least N·T², which limits T to hundreds of
    rounds.

    References
    ----------
    Cesa-Bianchi and Shamir (2011), "Efficient online learning via randomized rounding".

    "Transductive and Learning-Augmented Online Regression", Theorem 3.3.

    Examples
    --------
    >>> simlab.play({
    ...     "horizon": 5,
    ...     "function_class": "thresholds",
    ...     "adversary": "greedy",
    ...     "learners": {"optimal": "minimax"},
    ... }).regret
    1.375
    """

    playouts: int | None = simlab.key(None, ge=1, le=10**6, examples=[2])
    exact_up_to: int = simlab.key(10, ge=0, le=20)

    def check_game(self) -> None:
        require_class(self.game.function_class)
        self.game.loss.require_slope()
        function_class = copy(self.game.function_class)
        function_class.game = self._create_absolute_game()
        try:
            function_class.check_game()
        except simlab.InputError as error:
            raise simlab.InputError(
                "needs the class's best absolute loss under any game loss, but the class "
                f"rejects the absolute loss: {error.message} Choose another learner."
            ) from None

    def start(self) -> None:
        game, examples, count = self.game, self.examples, self._count_playouts()
        self._max_slope = float(game.loss.lipschitz())
        self._has_two_slopes = self._is_piecewise_linear()
        self._low, self._high = map(float, game.label_range)
        self._predictions = np.full(game.horizon, np.nan)
        self._playouts: ExhaustivePlayouts | TreePlayouts | SampledPlayouts
        if not self.is_random():
            self._playouts = ExhaustivePlayouts(self._create_absolute_game(), examples)
        elif self._has_tree():
            self._playouts = TreePlayouts(examples, self._get_variation(), count, self.rng)
        else:
            self._playouts = SampledPlayouts(
                self._create_absolute_game(), examples, count, self.rng
            )

    def predict(self, t: int, x: Example) -> float:
        if not 0 <= t < len(self._predictions):
            raise IndexError("the round index `t` exceeds the committed examples")
        low, high = self._low, self._high
        prediction = (low + high) / 2 + (high - low) * self._playouts.compute_offset(t) / 2
        self._predictions[t] = prediction = min(max(prediction, low), high)
        return prediction

    def update(self, t: int, x: Example, y: float) -> None:
        has_prediction = 0 <= t < len(self._predictions) and not math.isnan(self._predictions[t])
        prediction = self._predictions[t] if has_prediction else self.predict(t, x)
        if self._has_two_slopes and prediction == y:
            # At the label, the slope of either side is a valid subgradient.
            prediction = self._high if y == self._low else self._low
        self._playouts.learn(t, -self.game.loss.slope(prediction, y) / self._max_slope)

    @mark_class_agnostic
    def bound(self) -> float | None:
        game, playouts, shape = self.game, self._playouts, self.game.loss.shape()
        if not game.loss.convex:
            return self.no_bound("The loss is not declared convex.")
        is_linear = self._is_piecewise_linear()
        is_absolute = shape is not None and is_linear and shape.over == shape.under
        if self.is_random() and not (is_linear if self._has_tree() else is_absolute):
            return self.no_bound("With playouts, no bound is proved under this loss.")
        # Clipping a member to the label range lowers its absolute loss, but maybe not other losses.
        if not (is_absolute or is_within_label_range(game, self.examples)):
            return self.no_bound("Members leave the label range, and the loss is not `absolute`.")
        if not uses_loss_argument(self._create_absolute_game(), game, self.examples):
            return self.no_bound("The class's `best` ignores its `loss` argument.")
        horizon = game.horizon
        regret = playouts.game_value + playouts.gap * (1 + horizon / 2)
        if self.is_random():
            exponent = horizon * math.log(2) - math.log(_FAILURE_PROBABILITY)
            regret += math.sqrt(horizon * exponent / self._count_playouts())
        return self._max_slope * game.label_width * regret

    def is_random(self) -> bool:
        return self.game.horizon > self.exact_up_to

    def rough_cost(self, pace: ExecutionProfile) -> simlab.Cost:
        horizon, count = self.game.horizon, self._count_playouts()
        if self.is_random() and self._has_tree():
            cells = choose_cell_count(horizon, min(self._get_variation() or 1, horizon))
            seconds = horizon * (1e-5 + 3e-9 * count * cells.bit_length())
            memory = count * (32 * cells + horizon / 16)
            return simlab.Cost(seconds, memory, "Use `rank_tree`, or fewer `playouts`.")
        best = self.game.function_class.rough_cost([horizon])
        if not self.is_random():
            memory = best.memory + 400 * 2**horizon
            return simlab.Cost(best.seconds * 2**horizon, memory, "Lower `exact_up_to`.")
        hint = "Every round computes best losses: use `rank_tree`, or fewer `playouts`."
        return simlab.Cost(best.seconds * horizon * count, best.memory + 3 * horizon * count, hint)

    @property
    def _can_compile(self) -> bool:
        """True only for `TreePlayouts`. The other playouts compute best losses in Python."""
        return isinstance(self._playouts, TreePlayouts) and super()._can_compile

    def _is_piecewise_linear(self) -> bool:
        """Return True if the loss's slope takes only two values."""
        shape = self.game.loss.shape()
        return shape is not None and not shape.curvature

    def _count_playouts(self) -> int:
        return 2 * math.ceil((self.playouts or _PLAYOUT_FACTOR * math.sqrt(self.game.horizon)) / 2)

    def _has_tree(self) -> bool:
        families = BoundedVariation, Monotone, Thresholds
        return any(has_members_of(self.game.function_class, family) for family in families)

    def _get_variation(self) -> float | None:
        """Return the class's variation in label ranges, or None for a non-decreasing class."""
        function_class = self.game.function_class
        if isinstance(function_class, BoundedVariation):
            return function_class.variation / self.game.label_width
        return None

    def _create_absolute_game(self) -> simlab.Game:
        loss = Absolute()
        loss.game = self.game
        return self.game._replace(loss=loss)
