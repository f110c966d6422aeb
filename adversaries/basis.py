"""Basis vectors: the worst-case examples for linear prediction."""

import numpy as np

import simlab
from simlab.arrays import Examples
from simlab.spaces.labels import get_corners


class Basis(simlab.ExampleSource):
    """Basis vectors in cyclic order, which make each coordinate an independent game.

    In each round, one coordinate equals its bound of larger magnitude, and the others are 0,
    clipped to their bounds. With `greedy` labels, regret against `linear` is about d·Y²·ln T.

    Examples
    --------
    >>> adversary = {"type": "greedy", "examples": "basis", "dimension": 2}
    >>> scenario = {"horizon": 3, "adversary": adversary, "learners": {"model": "constant"}}
    >>> game = simlab.play(scenario)
    >>> game.examples.tolist()
    [[1.0, 0.0], [0.0, 1.0], [1.0, 0.0]]
    """

    def draw(self) -> Examples:
        game = self.game
        low, high = get_corners(game)
        examples = np.tile(np.clip(0.0, low, high), (game.horizon, 1))
        rounds = np.arange(game.horizon)
        axes = rounds % game.dimension
        examples[rounds, axes] = np.where(-low > high, low, high)[axes]
        return examples[:, 0] if game.dimension == 1 else examples
