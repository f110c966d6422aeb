"""Exponential weights over experts that are fixed before the first example."""

import math
from typing import Any, Literal, Self

import numpy as np

import simlab
from simlab.arrays import Example, Examples, Floats
from simlab.classes.experts import build_column_experts
from simlab.classes.juntas import Juntas
from simlab.classes.listed import (
    FiniteClass,
    ListedClass,
    Net,
    check_expert_count,
    get_listed_experts,
)
from simlab.classes.no_class import NoClass
from simlab.toolkit import ExampleSequence, ExecutionProfile, jit

from .advice import AdviceCache
from .exponential_weights import (
    ExpertWeights,
    ExponentialWeightsLearner,
    compute_regret_bound,
    find_quantile_index,
    get_max_slope,
)
from .path_grid import choose_grid, is_continuous, list_uniform_groupings
from .path_weights import PathWeights, estimate_path_cost
from .vectorised import compute_exp2, from_sort_key, to_sort_key

_FASTMATH_FLAGS = {"reassoc", "contract", "nsz", "nnan"}
_EXPERT_BLOCK_SIZE = 1024  # The losses of a block fit in the L1 cache.
_MAX_RECORDED_EXPERTS = 32
_MAX_RECORDS = 256
_MAX_REPORTED_WEIGHTS = 2**24  # experts × rounds


class Hedge(ExponentialWeightsLearner):
    """Exponential weights over a finite class, a fixed net of an infinite class, or columns.

    Each expert has the weight exp(−η·total loss), and the prediction is the weighted mean of the
    experts' advice. This is an online learner, and can also be a `base`. The report plots the
    weights of up to 32 experts.

    For `finite`, `experts` and `juntas` the experts are the members, and for `ramps` they are a
    listed net. For any other class of known variation on a line, the experts are the implicit paths
    of `cover`, over equal bins of the bounds. No fixed net approximates every function with a jump,
    so those paths give a bound only for continuous classes, such as `lipschitz`.

    For `convex` and `switching` the experts are the class's base experts, and with no class they
    are the example's columns. These cases have no bound. A sleeping column is imputed with the mean
    of the awake columns.

    Parameters
    ----------
    support : {"all", "seen"}
        For `juntas`: `seen` reads the examples in advance, and keeps the members that use only
        coordinates that are not always 0 (Appendix A). Those members are not a cover, so there is
        no bound.

    Notes
    -----
    Over K experts within α of every member, regret under a convex loss is at most
    G·√(T·ln K/2) + α·L·T, where G is the loss's range and L its Lipschitz constant. With `sampled`,
    the bound holds in expectation, and for α = 0 under any bounded loss. Under a total delay D,
    T + 2D replaces the first T, at the rate tuned for D. A round costs O(K).

    References
    ----------
    Cesa-Bianchi and Lugosi (2006), "Prediction, Learning, and Games".

    "Transductive and Learning-Augmented Online Regression", Theorem 3.1.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 200,
    ...     "function_class": {"type": "finite", "members": [0, 1]},
    ...     "adversary": {"type": "greedy", "labels": "flip"},
    ...     "learners": {"hedge": "hedge"},
    ... })
    >>> round(game.regret, 1), round(game.bound, 1)
    (4.2, 8.3)
    """

    support: Literal["all", "seen"] = "all"

    def needs_examples(self) -> bool:
        return self.support == "seen"

    def check_game(self) -> None:
        super().check_game()
        if self.support == "all":
            self.choose_weights()
        elif not isinstance(self.game.function_class, Juntas):
            message = "`seen` is for the class `juntas` only. Remove `support`, or use `cover`."
            raise simlab.InputError(message, ("support",))

    def choose_weights(self) -> ExpertWeights:
        game, function_class = self.game, self.game.function_class
        if self.support == "seen" and isinstance(function_class, Juntas):
            return ListedWeights(game, function_class.restrict_to_support(self.examples))
        if isinstance(function_class, ListedClass):
            return ListedWeights.from_class(game, self.scale)
        if experts := self._get_fallback_experts():
            return ListedWeights(game, experts.net(0.0)._replace(error=math.inf))
        self.require_experts()
        grid = choose_grid(game, self.scale, list_uniform_groupings(game))
        grid = grid if is_continuous(game) else grid._replace(excess_loss=math.inf)
        return PathWeights(game, grid)

    def recorded_by_round(self) -> dict[str, Any]:
        weights, game = self.weights, self.game
        if not (isinstance(weights, ListedWeights) and len(weights.records)):
            return {}
        table = weights.records.repeat(weights.stride, axis=0)[: game.horizon]
        experts = self._get_fallback_experts()
        has_names = game.columns and experts and experts.combines_columns()
        return {"weights": dict(zip(game.columns, table.T, strict=True)) if has_names else table}

    def _get_fallback_experts(self) -> FiniteClass | None:
        """Return the base experts of the class or, if there is no class, the columns."""
        if isinstance(self.game.function_class, NoClass):
            return build_column_experts(self.game)
        return get_listed_experts(self.game.function_class)

    def rough_cost(self, pace: ExecutionProfile) -> simlab.Cost:
        """Estimate the cost. With `support: seen`, the class's best loss dominates the cost."""
        weights = self.support == "all" and self.choose_weights()
        if isinstance(weights, PathWeights):
            return estimate_path_cost(self.game, weights.grid)
        expert_count = weights.net.size if isinstance(weights, ListedWeights) else 1
        return estimate_listed_cost(self.game, expert_count)


@jit(entries=())
class ListedWeights(ExpertWeights):
    """Weights over a listed net, stored as total losses so that no weight underflows."""

    __transient__ = "records", "_advice_cache"

    def __init__(self, game: simlab.Game, net: Net) -> None:
        check_expert_count(net.size)
        super().__init__(game, math.log(net.size), game.horizon * get_max_slope(game) * net.error)
        self.net = net

    @classmethod
    def from_class(
        cls, game: simlab.Game, scale: float | None, examples: Examples | None = None
    ) -> Self:
        """Create weights over a net of the class of `game` at `scale`, or a cover on `examples`."""
        listed = game.function_class
        assert isinstance(listed, ListedClass)
        if isinstance(listed, FiniteClass) and examples is not None and not game.loss.convex:
            # A cover merges members that are equal once clipped, which could hide a clipping loss.
            blocks = listed.net(0.0).iter_blocks(examples)
            if any((table != table.clip(*game.label_range)).any() for _, table in blocks):
                examples = None
        if scale is not None:
            net = listed.net(scale) if examples is None else listed.build_cover(examples, scale)
            return cls(game, net)

        def compute_bound(net: Net) -> float:
            weights = cls(game, net)
            return compute_regret_bound(game, weights.complexity, weights.excess_loss)

        return cls(game, listed.choose_net(compute_bound, examples))

    def start(self, rate: float, sequence: ExampleSequence | None) -> None:
        super().start(rate, sequence)
        game, size = self.game, self.net.size
        self._advice_cache = AdviceCache(game, self.net, sequence)
        self._low, self._high = map(float, game.label_range)
        self._totals, self._min_total, self._base2_rate = np.zeros(size), 0.0, rate / math.log(2)
        # Removing an infinite loss common to all experts needs the whole round in one block.
        block_size = min(size, _EXPERT_BLOCK_SIZE) if self._max_spread < math.inf else size
        self._advice, self._losses = np.empty(block_size), np.empty(block_size)
        self._weights = np.empty(size)
        self._needs_clipping_check = not (game.loss.convex or self.excess_loss)
        self.stride = math.ceil(game.horizon / _MAX_RECORDS)
        is_recorded = size <= _MAX_RECORDED_EXPERTS and size * game.horizon <= _MAX_REPORTED_WEIGHTS
        self.records = np.full((math.ceil(game.horizon / self.stride) * is_recorded, size), np.nan)
        """The weights in every `stride`-th round. Empty if the expert count exceeds the limit."""

    def predict(self, t: int, x: Example, quantile: float) -> tuple[float, float]:
        values, low, high = self._advice_cache.get_advice(t, x), self._low, self._high
        totals, min_total, rate = self._totals, self._min_total, self._base2_rate
        mean, mass = _compute_mean_advice(values, low, high, totals, min_total, rate)
        sample, records = mean, self.records
        row = t // self.stride if len(records) else 0
        if row < len(records) and t == row * self.stride:
            _fill_weights(totals, min_total, rate, 1 / mass, records[row])
        if quantile >= 0:
            _fill_weights(totals, min_total, rate, 1.0, self._weights)
            sample = values[find_quantile_index(self._weights, quantile * mass)]
        return min(max(mean, low), high), min(max(sample, low), high)

    def learn(self, t: int, x: Example, y: float) -> None:
        values, block_size = self._advice_cache.get_advice(t, x), len(self._advice)
        min_total, min_loss, max_loss = math.inf, math.inf, -math.inf
        for start in range(0, len(values), block_size):
            stop = start + block_size
            block, totals = values[start:stop], self._totals[start:stop]
            advice, losses = self._advice[: len(block)], self._losses[: len(block)]
            if _clip_advice(block, self._low, self._high, advice) and self._needs_clipping_check:
                self._check_clipping(block, advice, y)
            low, high = self._fill_losses(advice, y, losses)
            offset = low if block_size == len(values) else 0.0
            min_total = min(min_total, _add_losses(totals, self._min_total, losses, offset))
            min_loss, max_loss = min(min_loss, low), max(max_loss, high)
        self._min_total = min_total
        self.has_exceeded_range |= max_loss - min_loss > self._max_spread

    @simlab.uncompiled
    def _check_clipping(self, values: Floats, advice: Floats, y: float) -> None:
        is_clipped = values != advice
        loss, labels = self.loss, np.full(is_clipped.sum(), y)
        self.has_clipping_loss |= any(
            loss(advice[is_clipped], labels) > loss(values[is_clipped], labels)
        )


@jit(fastmath=_FASTMATH_FLAGS)
def _compute_mean_advice(
    values: Floats, low: float, high: float, totals: Floats, min_total: float, base2_rate: float
) -> tuple[float, float]:
    """Compute the weighted mean of `values` and the total weight. `base2_rate` is η/ln 2."""
    # Averaging the differences from one expert is exact if all experts agree.
    origin, mass, moment = min(max(values[0], low), high), 0.0, 0.0
    for expert in range(len(values)):
        weight = compute_exp2(base2_rate * (min_total - totals[expert]))
        mass += weight
        moment += weight * (min(max(values[expert], low), high) - origin)
    return origin + moment / mass, mass


@jit(fastmath=_FASTMATH_FLAGS)
def _fill_weights(
    totals: Floats, min_total: float, base2_rate: float, scale: float, weights: Floats
) -> None:
    """Fill `weights` from `totals`. Merging this into `_compute_mean_advice` is 50% slower."""
    for expert in range(len(totals)):
        weights[expert] = scale * compute_exp2(base2_rate * (min_total - totals[expert]))


@jit
def _add_losses(totals: Floats, min_total: float, losses: Floats, offset: float) -> float:
    """Add `losses` to `totals`, and return the new minimum total.

    Only differences matter, so `min_total` and `offset` are subtracted to preserve precision.
    """
    min_key = np.int64(2**63 - 1)
    for expert in range(len(totals)):
        totals[expert] = total = (totals[expert] - min_total) + (losses[expert] - offset)
        min_key = min(min_key, to_sort_key(total))
    return from_sort_key(min_key)


@jit(fastmath=_FASTMATH_FLAGS)
def _clip_advice(values: Floats, low: float, high: float, advice: Floats) -> bool:
    """Write the clipped `values` to `advice`. Return True if any is outside [`low`, `high`]."""
    clipped_count = 0
    for expert in range(len(values)):
        value = values[expert]
        advice[expert] = clipped = min(max(value, low), high)
        clipped_count += clipped != value
    return clipped_count > 0


def estimate_listed_cost(game: simlab.Game, expert_count: int) -> simlab.Cost:
    hint = f"Each round updates {expert_count:,} experts: use a smaller class or coarser `scale`."
    return simlab.Cost(4e-9 * expert_count * game.horizon, 40 * expert_count, hint)
