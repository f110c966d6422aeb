"""An online learner for the maximum, minimum or median of functions of single coordinates."""

import math
from typing import ClassVar, Literal

import numpy as np

import simlab
from simlab.arrays import Example
from simlab.classes.aggregation import Aggregation
from simlab.toolkit import jit

from ..mixtures.adahedge import AdaptiveWeights
from ..mixtures.ensemble import Ensemble
from .additive_tree import AdditiveTree, choose_tree_depth
from .coin_betting import ERROR_TOLERANCE
from .dyadic_tree import compute_unit_scaling, find_interval

_OrderStatistic = Literal["max", "min", "median"]
_WEIGHT, _SQUARES = range(2)


class AggregateTree(Ensemble):
    """Learns one function per coordinate, and predicts their maximum, minimum or median.

    This learner is designed for the class `aggregation`.

    Parameters
    ----------
    by : {"mean", "max", "min", "median"}, optional
        The aggregate. Default: the class's aggregate, or else a mixture of all four.
    fallback : Spec[Learner]
        The learner that provides the bound. `box_tree` is the transductive choice.

    Notes
    -----
    Each of the k functions f is a sum of weights along a path of a binary tree of depth ⌈log2 T⌉,
    and a is their aggregate, all in label ranges. In round t the loss's slope, scaled to [−1, 1],
    is split among the trees in proportion to exp(−|f − a|·√t/2). Given its tree's gradient g, a
    node l levels below the root adds g² to its sum S, and takes an AdaGrad step of
    −2^(−0.75·l)·g/(4·√(1 + S)).

    The problem is not convex, and no bound is proved for these steps. So the rule of `adahedge`
    mixes their prediction with that of `fallback`, and the bound is the fallback's bound plus the
    rule's. The bound is of order T^((k−1)/k) for k ≥ 3, up to logarithms. The measured regret on a
    member's own values grows far more slowly, as the scenario `aggregation-max` shows. For the
    mean, which is convex, `additive_tree` replaces the AdaGrad trees.

    A round costs O(k·log T), and memory is O(k·T), up to 2²² nodes, plus the cost of `fallback`.

    References
    ----------
    Duchi, Hazan and Singer (2011), "Adaptive subgradient methods for online learning and stochastic
    optimization".

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 500, "function_class": {"type": "aggregation", "by": "max", "constant": 2},
    ...     "learners": {"learner": "aggregate_tree"},
    ...     "adversary": {"type": "stochastic", "dimension": 3, "target": "random"}})
    >>> game.regret < game.bound
    True
    """

    takes_stand_ins: ClassVar[bool] = True

    by: Literal["mean"] | _OrderStatistic | None = None
    fallback: simlab.Spec[simlab.Learner] = simlab.key("dyadic_tree")

    def check_game(self) -> None:
        self.game.loss.require_slope()

    def get_specs(self) -> list[simlab.Spec[simlab.Learner]]:
        function_class = self.game.function_class
        aggregates = [self.by] if self.by else ["mean", "max", "min", "median"]
        if not self.by and isinstance(function_class, Aggregation):
            aggregates = ["mean" if function_class.is_additive else function_class.by]
        return [*map(_create_learner_spec, aggregates), self.fallback]

    def create_rule(self, count: int) -> AdaptiveWeights:
        return AdaptiveWeights(self.game.loss, count)


def _create_learner_spec(aggregate: str) -> simlab.Spec[simlab.Learner]:
    if aggregate == "mean":
        return simlab.Spec(AdditiveTree, "mean", {})
    return simlab.Spec(_AdaGradTrees, aggregate, {"by": aggregate})


@jit
class _AdaGradTrees(simlab.Learner):
    """One tree per coordinate, trained by AdaGrad. Each is a binary heap with root node 1."""

    takes_stand_ins: ClassVar[bool] = True

    by: _OrderStatistic = "max"

    def start(self) -> None:
        game = self.game
        self.depth, self.scaling = choose_tree_depth(game), compute_unit_scaling(game)
        self.loss, self.max_slope = game.loss, float(game.loss.lipschitz())
        self.low, self.high = map(float, game.label_range)
        self.rates = 2 ** (-0.75 * np.arange(self.depth + 1)) / 4
        """The learning rate of each level."""
        self.nodes = np.zeros((game.dimension, 2 << self.depth, 2))
        self.leaves = np.zeros(game.dimension, np.int64)
        self.values, self.fractions = np.zeros((2, game.dimension))

    def predict(self, t: int, x: Example) -> float:
        return self._to_label(self._compute_aggregate(x))

    def update(self, t: int, x: Example, y: float) -> None:
        aggregate = self._compute_aggregate(x)
        prediction = self._to_label(aggregate)
        if abs(prediction - y) <= ERROR_TOLERANCE * (self.high - self.low):
            return
        slope = self.loss.slope(prediction, y) / self.max_slope
        self._split_gradient(aggregate, math.sqrt(t + 1) / 2)
        nodes, rates, depth = self.nodes, self.rates, self.depth
        for tree, leaf in enumerate(self.leaves):
            gradient = slope * self.fractions[tree]
            for level in range(depth + 1):
                node = leaf >> (depth - level)
                nodes[tree, node, _SQUARES] += gradient**2
                step = rates[level] * gradient / math.sqrt(1 + nodes[tree, node, _SQUARES])
                nodes[tree, node, _WEIGHT] -= step

    def _compute_aggregate(self, x: Example) -> float:
        """Compute the aggregate at `x`, and store each tree's leaf and value."""
        point = x if isinstance(x, np.ndarray) else float(x)
        nodes, values, depth = self.nodes, self.values, self.depth
        for tree in range(len(values)):
            interval = find_interval(point, tree, self.scaling, depth)
            node = self.leaves[tree] = (1 << depth) + interval
            value = 0.5
            while node:
                value += nodes[tree, node, _WEIGHT]
                node >>= 1
            values[tree] = value
        if self.by == "median":
            return float(np.median(values))
        return float(values.max() if self.by == "max" else values.min())

    def _split_gradient(self, aggregate: float, sharpness: float) -> None:
        values, fractions, min_distance, total = self.values, self.fractions, math.inf, 0.0
        for value in values:
            min_distance = min(min_distance, abs(value - aggregate))
        for tree, value in enumerate(values):
            fractions[tree] = math.exp((min_distance - abs(value - aggregate)) * sharpness)
            total += fractions[tree]
        for tree in range(len(fractions)):
            fractions[tree] /= total

    def _to_label(self, fraction: float) -> float:
        return min(max(self.low + (self.high - self.low) * fraction, self.low), self.high)
