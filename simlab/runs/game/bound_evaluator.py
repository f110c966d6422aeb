"""The evaluation of a finished game's bound: the scenario's formula, or the learner's own."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

from numpy.typing import NDArray

from simlab.classes.no_class import NoClass
from simlab.core.errors import UndefinedVariableError
from simlab.kernel.validation import InvalidValueError, ReturnValidator
from simlab.plugins.game import Game
from simlab.plugins.game_statistics import GameStatistics
from simlab.plugins.learner import Learner
from simlab.plugins.loss import has_valid_limits
from simlab.plugins.overrides import covers_delays, has_stale_metadata
from simlab.runs.game.variables import MissingStatisticError, read_statistics, resolve_variables
from simlab.scenario.formulas import evaluate_formula
from simlab.scenario.setup import Setup
from simlab.solvers.best import Best

_NO_BOUND_REASON = "The learner states no bound for this game."


class GameBound(NamedTuple):
    """A game's bound, or the reason for its absence, with the numbers that it was computed from."""

    value: float | None
    reason: str | None
    statistics: dict[str, float]
    variables: dict[str, float]
    gap: float = 0.0
    """How far below `value` the bound may lie, because the best loss is only bracketed."""


def compute_min_best_loss(game: Game, best: Best) -> float:
    """Return the lower end of the bracket `best`, which is negative only if the loss can be."""
    min_loss = best.loss - best.gap
    return min_loss if game.loss.compute_min_value() < 0 else max(min_loss, 0.0)


@dataclass(frozen=True)
class BoundEvaluator:
    """Evaluates the bound of the learner `name`, whose `game` had the given `labels`."""

    setup: Setup
    name: str
    game: Game
    learner: Learner
    labels: NDArray[Any]
    compute_loss: Callable[[], float]
    adversary_statistics: dict[str, float]
    reads_statistics: bool = True

    def evaluate_bracket(self, played: GameStatistics, solve_best: Callable[[], Best]) -> GameBound:
        """Return the larger of the bounds at the two ends of the best loss's bracket."""
        bound = self.evaluate_bound(played)
        if bound.value is None or "best_loss" not in vars(played) or not (best := solve_best()).gap:
            return bound
        min_loss = compute_min_best_loss(self.game, best)
        try:
            other = self.evaluate_bound(replace(played, _solve_best_loss=lambda: min_loss)).value
        except ArithmeticError, ValueError, InvalidValueError:  # as from a logarithm of 0
            other = None
        if other is None:
            return bound._replace(gap=math.inf)
        return bound._replace(value=max(bound.value, other), gap=abs(bound.value - other))

    def evaluate_bound(self, played: GameStatistics) -> GameBound:
        """Return the bound at the best loss of `played`."""
        if len(self.labels) < self.game.horizon:
            return GameBound(None, "The game was stopped before its horizon.", {}, {})
        statistics, formula = self.adversary_statistics, self.setup.scenario.bound
        with played.activate():
            if self.reads_statistics:
                statistics = statistics | read_statistics(self.learner, statistics)
            if isinstance(self.game.function_class, NoClass):
                reason = "The scenario has no function_class to state a bound against."
                return GameBound(None, reason, statistics, {})
            if formula is None:
                return GameBound(*self._call_learner_bound(), statistics, {})
        return self._evaluate_formula(formula, played, statistics)

    def _evaluate_formula(
        self, formula: str | float, played: GameStatistics, statistics: dict[str, float]
    ) -> GameBound:
        count = self.learner.restarts
        restarts = float(count) if isinstance(count, Integral) else math.nan
        columns = {"learner_loss": self.compute_loss, "restarts": lambda: restarts}
        try:
            variables = resolve_variables(self.setup, self.name, played, columns, statistics)
        except MissingStatisticError as error:
            return GameBound(None, str(error), statistics, {})
        if math.isnan(value := float(evaluate_formula(formula, variables.__getitem__))):
            return GameBound(None, "The formula has no value here.", statistics, variables)
        return GameBound(value, None, statistics, variables)

    def _call_learner_bound(self) -> tuple[float | None, str | None]:
        """Return `(bound, None)`, or `(None, reason)` if the learner has no bound for the game."""
        game, learner = self.game, self.learner
        if type(learner).bound is Learner.bound:
            return None, _NO_BOUND_REASON
        if game.delayed and not covers_delays(learner):
            return None, "The learner's bound does not cover late or dropped labels."
        is_class_agnostic = hasattr(learner.bound, "is_class_agnostic")
        if has_stale_metadata(game.function_class) and not is_class_agnostic:
            return None, "The class redefines its members, and inherits facts about its parent's."
        learner.no_bound_reason = None
        try:
            bound: Any = learner.bound()
        except UndefinedVariableError as error:
            return None, error.message
        if bound is None or bound == math.inf:
            return None, learner.no_bound_reason or _NO_BOUND_REASON
        if not isinstance(bound, Real) or not math.isfinite(bound):
            problem = f"{bound!r}, which is not a number"
            raise ReturnValidator(learner, "bound", game).create_error(None, problem)
        if not has_valid_limits(game.loss, self.labels):
            return None, "At these labels the loss exceeds its own range() or lipschitz()."
        return float(bound), None
