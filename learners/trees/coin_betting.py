"""Krichevsky–Trofimov bettors, one per node of a tree, whose weights sum to a prediction.

A node is a row of `COLUMN_COUNT` numbers, initially 0. Weights are in label ranges.
"""

import math

import numpy as np

import simlab
from simlab.arrays import Floats
from simlab.toolkit import jit

GAIN, OUTCOMES, VISITS, WEIGHT, COLUMN_COUNT = range(5)
ERROR_TOLERANCE = 1e-12  # In label ranges. A smaller error is rounding, and gives the outcome 0.


@jit
class CoinBettingModel:
    """An array of bettors, and the mapping from labels to outcomes. Subclasses define the tree."""

    def __init__(self, game: simlab.Game, count: int) -> None:
        self.loss, self.max_slope = game.loss, float(game.loss.lipschitz())
        self.low, self.high = map(float, game.label_range)
        self.nodes = np.zeros((count, COLUMN_COUNT))

    def _to_label(self, fraction: float) -> float:
        return min(max(self.low + (self.high - self.low) * fraction, self.low), self.high)

    def _compute_outcome(self, prediction: float, y: float) -> float:
        """Compute the negative slope of the loss at `prediction`, scaled to [−1, 1]."""
        # At the label any subgradient is valid, but a non-zero one could grow a weight without
        # limit while the prediction is clipped.
        if abs(prediction - y) <= ERROR_TOLERANCE * (self.high - self.low):
            return 0.0
        return -self.loss.slope(prediction, y) / self.max_slope


@jit(inline="always")
def update_bettor(nodes: Floats, node: int, initial_wealth: float, outcome: float) -> None:
    """Record an `outcome` in [−1, 1], and bet the mean outcome as a fraction of the wealth."""
    row = np.uint64(node)
    nodes[row, GAIN] += outcome * nodes[row, WEIGHT]
    nodes[row, OUTCOMES] += outcome
    nodes[row, VISITS] += 1
    wealth = initial_wealth + nodes[row, GAIN]
    nodes[row, WEIGHT] = wealth * nodes[row, OUTCOMES] / (nodes[row, VISITS] + 1)


def get_no_bound_reason(game: simlab.Game) -> str | None:
    """Return the reason why a tree of bettors has no bound in `game`, or None if a bound exists."""
    if not game.loss.convex:
        return "The loss is not declared convex."
    if game.function_class.greatest_change(0.0) is None:
        return "The bound needs a class whose members do not jump, such as `lipschitz`."
    return None


@jit
def compute_betting_regret(initial_wealth: float, weight: float, rounds: float) -> float:
    """Compute the regret bound against a fixed `weight`, minus `initial_wealth`.

    See Orabona and Pál (2016), Corollary 5.
    """
    return weight * math.sqrt(rounds * math.log1p(24 * (rounds * weight / initial_wealth) ** 2))


def get_initial_wealth(level: int) -> float:
    return 0.5 / math.sqrt(1 << level)
