"""Trees with a coin bettor on each node. A round updates one leaf and its ancestors."""

import math

import numpy as np

import simlab
from simlab.arrays import Floats, Integers
from simlab.toolkit import jit

from .coin_betting import COLUMN_COUNT, WEIGHT, CoinBettingModel, get_initial_wealth, update_bettor


@jit
class CompleteForest(CoinBettingModel):
    """`count` complete binary trees that sum their predictions and split the initial wealth.

    Each tree selects one leaf per round. A tree is stored as a binary heap: the root is node 1, and
    the parent of node i is i // 2.
    """

    def __init__(self, game: simlab.Game, count: int, depth: int) -> None:
        super().__init__(game, count * (2 << depth))
        self.depth = depth
        self.initial_wealth = np.array([get_initial_wealth(i) for i in range(depth + 1)]) / count
        self.leaves, self._prediction = np.zeros(count, np.int64), math.nan
        """Each tree's selected leaf, and the cached prediction (NaN if it is stale)."""

    def select_leaf(self, tree: int, leaf: int) -> None:
        if leaf != self.leaves[tree]:
            self.leaves[tree], self._prediction = leaf, math.nan

    def predict(self) -> float:
        if math.isnan(self._prediction):
            nodes, leaves, depth, fraction = self.nodes, self.leaves, self.depth, 0.5
            for tree in range(len(leaves)):
                offset, node = tree * (2 << depth), (1 << depth) + leaves[tree]
                while node:
                    fraction += nodes[np.uint64(offset + node), WEIGHT]
                    node >>= 1
            self._prediction = self._to_label(fraction)
        return self._prediction

    def learn(self, y: float) -> None:
        outcome, self._prediction = self._compute_outcome(self.predict(), y), math.nan
        nodes, leaves, wealth, depth = self.nodes, self.leaves, self.initial_wealth, self.depth
        for tree in range(len(leaves)):
            offset, leaf = tree * (2 << depth), (1 << depth) + leaves[tree]
            for level in range(depth + 1):
                update_bettor(nodes, offset + (leaf >> (depth - level)), wealth[level], outcome)


@jit
class Forest(CoinBettingModel):
    """Trees of any shape, of which one predicts per round. Node 0 is the parent of each root."""

    def __init__(self, game: simlab.Game) -> None:
        super().__init__(game, 1)
        self.parents, self.initial_wealth = np.zeros(1, np.int64), np.zeros(1)

    def predict(self, leaf: int) -> float:
        nodes, parents, node, fraction = self.nodes, self.parents, leaf, 0.5
        while node:
            fraction += nodes[node, WEIGHT]
            node = parents[node]
        return self._to_label(fraction)

    def learn(self, leaf: int, y: float) -> None:
        outcome = self._compute_outcome(self.predict(leaf), y)
        nodes, parents, wealth, node = self.nodes, self.parents, self.initial_wealth, leaf
        while node:
            update_bettor(nodes, node, wealth[node], outcome)
            node = parents[node]

    @simlab.uncompiled
    def add_tree(self, start: int, parents: Integers, wealth: Floats) -> None:
        """Write the tree given by `parents` from node index `start`, overwriting existing nodes."""
        if (stop := start + len(parents)) > len(self.nodes):
            nodes = np.zeros((stop, COLUMN_COUNT))
            nodes[:start] = self.nodes[:start]
            self.nodes = nodes
            self.parents = np.concatenate((self.parents[:start], parents))
            self.initial_wealth = np.concatenate((self.initial_wealth[:start], wealth))
        else:  # after a restart
            self.nodes[start:stop] = 0.0
            self.parents[start:stop], self.initial_wealth[start:stop] = parents, wealth
