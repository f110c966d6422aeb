"""The playouts of `minimax` for any class, computed from the class's best absolute loss."""

from itertools import product

import numpy as np

import simlab
from simlab.arrays import Booleans, Examples, Floats, make_read_only
from simlab.toolkit import compute_best_by_round


class _BestLossPlayouts:
    """Playouts that evaluate the supremum through the best absolute loss in `game`.

    For labels at the ends of the range, the best loss is T/2 − sup Σ σ(t)·(f(x(t)) − ½).
    """

    def __init__(self, game: simlab.Game, examples: Examples) -> None:
        self._game, self._examples = game, examples
        self.gap = 0.0
        """The maximum optimality gap of any best loss so far, in label ranges."""

    def _compute_best_losses(self, is_high: Booleans) -> Floats:
        """Compute the best loss, in label ranges, for each row of the label mask `is_high`."""
        game, (low, high) = self._game, map(float, self._game.label_range)
        labels = (make_read_only(np.where(row, high, low)) for row in is_high)
        results = [compute_best_by_round(game, self._examples, y, [len(y)])[0] for y in labels]
        losses, gaps = np.array(results).T / game.label_width
        self.gap = max(self.gap, float(gaps.max()))
        return np.asarray(losses)


class ExhaustivePlayouts(_BestLossPlayouts):
    """A table of all 2^T best losses. A sign in (−1, 1) is a random sign with that mean."""

    def __init__(self, game: simlab.Game, examples: Examples) -> None:
        super().__init__(game, examples)
        horizon = len(examples)
        losses = self._compute_best_losses(np.array(list(product((False, True), repeat=horizon))))
        self._table, self._signs = losses.reshape((2,) * horizon), np.zeros(horizon)
        self.game_value = horizon / 2 - float(losses.mean())

    def compute_offset(self, t: int) -> float:
        table = self._table
        for index, sign in reversed(list(enumerate(self._signs))):
            table = table @ ((1, -1) if index == t else ((1 - sign) / 2, (1 + sign) / 2))
        return float(table)

    def learn(self, t: int, sign: float) -> None:
        self._signs[t] = sign


class SampledPlayouts(_BestLossPlayouts):
    """Random playouts that cache their best loss, so a round solves only the flipped sequence."""

    def __init__(
        self, game: simlab.Game, examples: Examples, playouts: int, rng: np.random.Generator
    ) -> None:
        super().__init__(game, examples)
        signs = rng.integers(2, size=(playouts // 2, len(examples)), dtype=bool)
        self._is_high, self._rng = np.vstack((signs, ~signs)), rng
        self._losses = self._compute_best_losses(self._is_high)
        self._flipped_losses: dict[int, Floats] = {}
        self.game_value = len(examples) / 2 - float(self._losses.mean())

    def compute_offset(self, t: int) -> float:
        changes = self._get_flipped_losses(t) - self._losses
        return float(np.where(self._is_high[:, t], changes, -changes).clip(-1, 1).mean())

    def learn(self, t: int, sign: float) -> None:
        is_high = self._rng.random(len(self._is_high)) < (1 + sign) / 2
        is_unchanged = is_high == self._is_high[:, t]
        self._losses = np.where(is_unchanged, self._losses, self._get_flipped_losses(t))
        self._is_high[:, t] = is_high
        self._flipped_losses.clear()

    def _get_flipped_losses(self, t: int) -> Floats:
        if t not in self._flipped_losses:
            flipped = self._is_high ^ (np.arange(len(self._examples)) == t)
            self._flipped_losses = {t: self._compute_best_losses(flipped)}
        return self._flipped_losses[t]
