"""Mixing weights for a table of several series, which do not depend on any series' units."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np

import simlab
from simlab.arrays import Example, Floats
from simlab.toolkit import get_coordinate, jit

from .auto_weights import DampedAdaptiveWeights, DampedPolynomialWeights
from .ensemble import Ensemble
from .ml_poly import MlPoly
from .rule import WeightedMean, compute_weighted_mean, find_extremes

_RELATIVE_TOLERANCE = 1e-12


@jit
class SeriesWeights(WeightedMean):
    """A per-series AdaHedge mixture of a shared rule and a local rule.

    The shared rule suits short and new series. Its regrets are divided by the maximum so far in
    their series, so all series have equal influence. The local rule suits a series that differs
    from the others, and provides the bound. Call `select_series` before any other method.

    Parameters
    ----------
    game
        A game with `has_series`.
    count
        The number of experts.
    create_rule
        Returns a new `DampedPolynomialWeights` or `DampedAdaptiveWeights` for `count` experts.
    """

    def __init__(self, game: simlab.Game, count: int, create_rule: Callable[[], Any]) -> None:
        super().__init__(game.loss, count)
        self.shared_rule, self._local_rule = create_rule(), create_rule()
        self._selector = DampedAdaptiveWeights(game.loss, 2, 0.0)
        self._candidates = np.zeros(2)
        """The predictions of the shared rule and of the local rule."""
        # A row for each series. `_local_rule` and `_selector` hold those of the selected series.
        self._local_states = np.zeros((1, 3, count + 1))
        self._selector_states, self._max_regrets = np.zeros((1, 3, 3)), np.zeros(1)
        self._series, self._series_coordinate = 0, game.dimension - 1

    def select_series(self, x: Example) -> None:
        """Select the state of the series that contains the example `x`, for subsequent calls."""
        self._load_series(int(get_coordinate(x, self._series_coordinate)))

    def compute_weights(self, advice: Floats) -> Floats:
        shared = self.shared_rule.compute_weights(advice)
        local = self._local_rule.compute_weights(advice)
        self._candidates[0] = compute_weighted_mean(shared, advice)
        self._candidates[1] = compute_weighted_mean(local, advice)
        fractions, weights = self._selector.compute_weights(self._candidates), self._weights
        for k in range(len(weights)):
            weights[k] = fractions[0] * shared[k] + fractions[1] * local[k]
        return weights

    def learn(self, advice: Floats, y: float) -> None:
        self.learn_damped(advice, y, False)

    def learn_damped(self, advice: Floats, y: float, is_ignored: bool) -> None:
        """Score `advice` against the label `y`. If `is_ignored`, no weight changes."""
        # The rules are scale-free, so they would learn from rounding errors as from real regrets.
        if _is_constant(advice):
            return
        series = self._series
        self.compute_weights(advice)
        if not _is_constant(self._candidates):
            self._selector.learn_damped(self._candidates, y, is_ignored)
        self._local_rule.learn_damped(advice, y, is_ignored)
        self._save_series()
        regrets = self.shared_rule.compute_regrets(advice, y)
        min_regret, max_regret = find_extremes(regrets)
        unit = max(self._max_regrets[series], max_regret, -min_regret)
        if unit > 0 and not is_ignored:
            self._max_regrets[series] = unit
            for k in range(len(regrets)):
                regrets[k] /= unit
            self.shared_rule.add_regrets(regrets, False)

    @simlab.uncompiled
    def restart(self) -> None:
        """Reset the selected series' weights. Keep the shared rule, whose regrets are bounded."""
        self._local_rule.restart()
        self._selector.restart()
        self._max_regrets[self._series] = 0.0
        self._save_series()

    @simlab.uncompiled
    def compute_excess(self, index: int) -> float:
        total = 0.0
        for series in range(len(self._max_regrets)):
            self._load_series(series)
            total += self._selector.compute_excess(1) + self._local_rule.compute_excess(index)
        return total

    def _load_series(self, series: int) -> None:
        if series >= len(self._max_regrets):
            self._grow_states(2 * series)
        self._series = series
        self._local_rule.load_state(self._local_states[series])
        self._selector.load_state(self._selector_states[series])

    def _save_series(self) -> None:
        self._local_rule.save_state(self._local_states[self._series])
        self._selector.save_state(self._selector_states[self._series])

    @simlab.uncompiled
    def _grow_states(self, capacity: int) -> None:
        self._local_states, self._selector_states, self._max_regrets = (
            np.concatenate([states, np.zeros((capacity - len(states), *states.shape[1:]))])
            for states in (self._local_states, self._selector_states, self._max_regrets)
        )


@jit
def _is_constant(values: Floats) -> bool:
    """Return True if the `values` that are not NaN are equal up to rounding."""
    low, high = find_extremes(values)
    return high - low <= _RELATIVE_TOLERANCE * max(abs(low), abs(high))


@jit
class _SeriesMlPoly(MlPoly):
    """`ml_poly` on the columns of a table of several series, under `SeriesWeights`."""

    takes_series: ClassVar[bool] = True

    def get_expert_names(self) -> list[str]:
        return [f"column {k}" for k in range(1, self.game.dimension)]

    def create_rule(self, count: int) -> Any:
        create_rule = partial(DampedPolynomialWeights, self.game.loss, count, 0.0)
        return SeriesWeights(self.game, count, create_rule)

    def predict(self, t: int, x: Example) -> float:
        rule: Any = self.rule
        rule.select_series(x)
        return Ensemble.predict(self, t, x)

    def update(self, t: int, x: Example, y: float) -> None:
        rule: Any = self.rule
        rule.select_series(x)
        Ensemble.update(self, t, x, y)

    def bound(self) -> float | None:
        return super().bound()  # a class that overrides `predict` does not inherit `bound`

    def compute_max_excess(self) -> float:
        return max(self.rule.compute_excess(k) or 0.0 for k in range(self.game.dimension - 1))


SERIES_ML_POLY = simlab.Spec(_SeriesMlPoly, _SeriesMlPoly, {})
