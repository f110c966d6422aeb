"""Exhaustive verification of a bound on a grid of streams, within a state budget."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from simlab.analysis.estimates import RELATIVE_TOLERANCE
from simlab.arrays import Floats
from simlab.compiler.memory import SnapshotError, find_transient_names
from simlab.core.errors import GameError, InputError, UndefinedVariableError
from simlab.kernel.session import GameSession
from simlab.plugins.function_class import compute_best_values
from simlab.plugins.method_reads import find_reachable_names
from simlab.plugins.searching import StreamGrid
from simlab.runs.game import runner
from simlab.runs.game.bound_evaluator import compute_min_best_loss
from simlab.scenario.formulas import find_variables, uses_learner
from simlab.search.bound_search import BoundComparison, BoundSearch, Counterexample
from simlab.search.exhaustive import (
    COPY_COST,
    PLACEMENTS_TEXT,
    ExactResult,
    Objective,
    StateLimitError,
    search_exhaustively,
)
from simlab.search.trials import AdversarySearch
from simlab.solvers.best import Best

DEFAULT_STATES = 2**24
_STATISTICS_COST = 4 * COPY_COST  # of a bound that reads statistics
_BEST_VALUES_COST = 32 * COPY_COST  # two calls of the solver
_MAX_HORIZONS_WITHOUT_BOUND = 4
_SLACK = 1e-3  # The ratio to a bound of 0 amplifies rounding errors.
_ONE_SEED = "one draw of the game's random numbers"


class Verification(NamedTuple):
    """The result of exhaustive searches at consecutive horizons."""

    horizon: int | None = None
    """The last horizon up to which no stream on the grid violates the bound."""
    scope: str = ""
    """A description of the streams that were searched."""
    counterexample: Counterexample | None = None
    obstacle: str | None = None
    """The reason that the search stopped, or None at the state budget or the last horizon."""


class _ExactGames(AdversarySearch):
    _error_patterns = BoundSearch._error_patterns


def verify_bound(
    get_search: Callable[[int], BoundSearch | None], horizons: Iterable[int], max_states: int
) -> Verification:
    """Search each of `horizons` exhaustively, until a counterexample or `max_states` is reached."""
    result, is_seeded, scorer = Verification(), False, _RatioScorer()
    for index, search in enumerate(filter(None, map(get_search, horizons))):
        setup, horizon = search.setup, search.setup.horizon
        if uses_learner(setup.scenario.bound) and _has_transient_statistics(search):
            obstacle = "`get_statistics` reads state that a snapshot does not save."
            return Verification(obstacle=obstacle)
        games = _ExactGames(setup, search.learner, 0, runner.RUNNERS)
        try:
            grid = games.build_searcher().build_grid()
            worst = scorer.search_grid(games, grid, max_states)
        except StateLimitError:
            obstacle = f"at T = {horizon:,}, an exhaustive search exceeds its budget."
            return result if result.horizon else Verification(obstacle=obstacle)
        except GameError:  # The annealing search reports a failure.
            return result._replace(obstacle=f"a game of {horizon:,} rounds failed.")
        except UndefinedVariableError:
            raise
        except InputError as error:
            return result._replace(obstacle=error.message)
        max_states -= worst.cost
        if worst.score == -math.inf:
            if result.horizon is None and index >= _MAX_HORIZONS_WITHOUT_BOUND:
                break
            continue
        if counterexample := search.evaluate_attack(worst.attack):
            return result._replace(counterexample=counterexample)
        if worst.score > 1 + RELATIVE_TOLERANCE:
            obstacle = f"at T = {horizon}, the bound is inside the bracket of the worst regret."
            return result._replace(obstacle=obstacle)
        transcript = games.play_trial(worst.attack)
        if transcript.bound_in_expectation:
            return result._replace(obstacle="an exhaustive search needs a deterministic learner.")
        regret, bound = games.score_transcript(transcript).regret, transcript.bound
        if bound is None or BoundComparison(regret, bound, horizon).ratio > worst.score + _SLACK:
            return result._replace(obstacle="`bound` reads state that a snapshot does not save.")
        is_seeded |= transcript.uses_seeded_rng
        limits = [PLACEMENTS_TEXT] * bool(games.mistake_count) + [_ONE_SEED] * is_seeded
        result = Verification(
            horizon, f"{grid}, with {' and '.join(limits)}," if limits else str(grid)
        )
    return result


def _has_transient_statistics(search: BoundSearch) -> bool:
    plugin = search.setup.scenario.learners[search.learner].plugin
    return bool(find_transient_names(plugin) & find_reachable_names(plugin, "get_statistics"))


class _RatioScorer:
    """The objective of the searches, which stop merging nodes once the bound needs their order."""

    def __init__(self) -> None:
        self._has_read_best_values = False

    def search_grid(self, games: _ExactGames, grid: StreamGrid, max_states: int) -> ExactResult:
        """Return the stream on `grid` with the maximum ratio of regret to the bound."""
        formula = games.setup.scenario.bound
        reads_stream = self._has_read_best_values or "learner_loss" in find_variables(formula)
        reads_learner = formula is None or uses_learner(formula)
        cost = _STATISTICS_COST if reads_stream or uses_learner(formula) else COPY_COST
        cost += _BEST_VALUES_COST * self._has_read_best_values
        objective = Objective(self._compute_ratio, reads_learner, reads_stream, cost)
        result = search_exhaustively(games, games.setup, grid, objective, max_states)
        # Merged nodes run the same code up to the first read, so the merged search detects it.
        if self._has_read_best_values and not reads_stream:
            return self.search_grid(games, grid, max_states)
        return result

    def _solve_best_values(self, session: GameSession) -> Floats | None:
        self._has_read_best_values = True
        return compute_best_values(session.game, session.examples.copy(), session.labels.copy())

    def _compute_ratio(self, session: GameSession, loss: float, best: Best) -> float:
        """Return the ratio of the regret's upper end to the bound, or -inf if there is no bound.

        Return inf if `bound` raises or the ratio is NaN, so that a whole game reports the failure.
        """
        solve = partial(self._solve_best_values, session)
        ends = [best.loss]
        if best.gap:  # The bound may depend on the best loss.
            ends.append(compute_min_best_loss(session.game, best))
        try:
            bounds = [session.compute_bound(end, loss, solve) for end in ends]
        except SnapshotError:
            raise
        except Exception:
            return math.inf
        if bounds[0] is None:
            return -math.inf
        bound = min(-math.inf if value is None else value for value in bounds)
        ratio = BoundComparison(loss - best.loss + best.gap, bound, len(session.labels)).ratio
        return math.inf if math.isnan(ratio) else ratio
