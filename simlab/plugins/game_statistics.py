"""The statistics of a finished game, which a learner's `bound` reads as `self.played`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from simlab.arrays import Floats, make_read_only
from simlab.core.errors import UndefinedVariableError


@dataclass
class GameStatistics:
    """The values of T, K, M, D, E and L in a bound's formula, and the comparator."""

    horizon: int
    dimension: int
    mistakes: int
    """The number of the Predictor's mistakes, or 0 without a Predictor."""
    total_delay: int
    """The sum over all predictions of the number of outstanding labels."""
    forecast_error: float
    """The summed Euclidean distance between forecasts and examples, or 0 without a Predictor."""
    _solve_best_loss: Callable[[], float]
    _solve_best_values: Callable[[], Floats | None]

    @cached_property
    def best_loss(self) -> float:
        """The function class's best loss, as in summary.csv. It is computed on first access."""
        return self._solve_best_loss()

    @cached_property
    def best_values(self) -> Floats:
        """The best member's value in each round, by row. It is computed on first access.

        If the function class gives no values, `bound` ends here and the game has no bound.
        """
        if (values := self._solve_best_values()) is None:
            raise UndefinedVariableError(
                "`played.best_values` is undefined, since `best_values` of the function class "
                "gives no values that attain its best loss."
            )
        return make_read_only(np.array(values))

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Expose these statistics to the learner and its sublearners within a `with` block."""
        token = _active_statistics.set(self)
        try:
            yield
        finally:
            _active_statistics.reset(token)


_active_statistics: ContextVar[GameStatistics | None] = ContextVar("played", default=None)


class StatisticsDescriptor:
    """A non-data descriptor, so that a learner can define its own attribute named `played`."""

    def __get__(self, learner: Any, owner: type) -> GameStatistics:
        if learner is None:
            return self  # type: ignore[return-value]
        statistics = _active_statistics.get()
        if statistics is None or statistics.horizon != learner.game.horizon:
            raise AttributeError(
                "`self.played` is available only in bound() and get_statistics(), after a whole "
                "game. A learner that restarts, or plays only some of the rounds, must count its "
                "own rounds."
            )
        return statistics
