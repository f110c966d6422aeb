"""Search at one horizon for the maximum ratio of regret to a rate's formula."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from simlab.core import limits
from simlab.runs.game import runner
from simlab.scenario.formulas import FORMULA_VARIABLES, evaluate_formula, list_statistics
from simlab.scenario.setup import Setup
from simlab.search.bound_search import (
    MIN_REPLICATES,
    ZERO_TOLERANCE,
    BoundSearch,
    Counterexample,
    compute_excess,
)

_STANDARD_ERRORS = 3  # between a mean ratio and its limits
_MIN_REGRET = 1e-6  # A smaller regret against a formula of 0 may be a solver's error.


class InfiniteRegretError(Exception):
    """Raised to end the test of a rate, once a search has found an infinite regret."""


class RatioEstimate(NamedTuple):
    """The worst game of a `RatioSearch`, as the columns of ratios.csv.

    `ratio_low` and `ratio_high` allow for sampling error and for the bracket of the regret.
    """

    dimension: int
    mistakes: int
    total_delay: int
    regret: float
    formula: float
    ratio: float
    ratio_low: float
    ratio_high: float
    variables: dict[str, float]
    """The value of each of the formula's variables, with built-in ones by column name."""


class RatioSearch(BoundSearch):
    """A search for the maximum regret-to-bound ratio. Only an error or infinite regret stops it."""

    def __init__(self, setup: Setup, learner: str, test_count: int = 1) -> None:
        super().__init__(setup, learner, test_count)
        self.worst_by_magnitude: dict[tuple[str, int], tuple[float, Counterexample]] = {}
        """The maximum ratio and its game, for each statistic and each exponent of 4 in its size."""
        self.max_sizes: dict[str, float] = {}
        """The maximum absolute value of each statistic, unless that is 0."""
        self.nonpositive_game: Counterexample | None = None
        """The game of maximum positive regret among those in which the formula is not positive."""
        self.undefined_count = 0
        """The number of games in which the formula has no value."""

    def _record_variables(self, transcript: runner.Transcript, regret: float, attack: Any) -> None:
        bound, values = transcript.bound, transcript.bound_variables
        if bound is None:
            self.undefined_count += 1
            return
        formula, stream = self.setup.scenario.bound or 0, (transcript.examples, transcript.labels)
        game = Counterexample.from_attack(attack, *stream, regret, bound)
        for name in list_statistics(formula):
            if not 0 < (size := abs(values[FORMULA_VARIABLES.get(name, name)])) < math.inf:
                continue
            self.max_sizes[name] = max(self.max_sizes.get(name, 0), size)
            key = name, math.frexp(size)[1] // 2
            ratio = regret / bound if bound >= ZERO_TOLERANCE else 0
            if ratio > self.worst_by_magnitude.get(key, (0,))[0]:
                self.worst_by_magnitude[key] = ratio, game
        worst_regret = self.nonpositive_game and self.nonpositive_game.regret
        if bound < ZERO_TOLERANCE and regret > (worst_regret or _MIN_REGRET):
            is_positive = compute_excess(replace(transcript, bound=0.0), regret) > 0
            if is_positive and _is_zero_in_long_games(formula, values):
                self.nonpositive_game = game

    def reopen(self, hints: tuple[Any, ...], trials: int) -> None:
        """Prepare to search again from `hints`, with at most `trials` trials, keeping `closest`."""
        adversary = self.setup.scenario.adversary
        adversary = adversary.sharing(trials=min(trials, adversary.keys["trials"]))
        self.setup = self.setup.override_keys(adversary=adversary)
        self.hints, self.is_finished = hints, False

    def estimate_ratio(
        self, replicates: int, stream: Counterexample | None = None
    ) -> RatioEstimate:
        """Replay `stream`, by default `closest_game`. A random learner gets `replicates` new seeds.

        If the formula is not positive, the ratio is infinite for a positive regret, and else 0.
        """
        stream = stream or self.closest_game
        assert stream
        games, variables = [], []
        for _ in range(replicates if self.is_in_expectation else 1):
            game = self.score_transcript(transcript := self.play_trial(stream.attack))
            if game.regret == math.inf and transcript.bound is not None:
                self._finish(self._reproduce_infinite_regret(stream.attack, transcript))
                raise InfiniteRegretError
            bound = transcript.bound or 0
            games.append((game.score, bound, game.best_loss_gap, transcript.bound_gap))
            variables.append(transcript.bound_variables)
        scores, formulas, gaps, formula_gaps = np.array(games).T
        regret, formula, gap = scores.mean(), formulas.mean(), gaps.mean()
        ratio, error = regret / formula if formula >= ZERO_TOLERANCE else 0.0, 0.0
        if len(games) > 1:
            error = _STANDARD_ERRORS * np.std(scores - ratio * formulas, ddof=1) / len(games) ** 0.5
        mistakes = 0 if transcript.mistakes is None else int(transcript.mistakes.sum())
        if formula < ZERO_TOLERANCE:
            ratios = (math.inf if regret - error > _MIN_REGRET else 0.0,) * 3
        else:
            min_formula = formula - formula_gaps.mean()
            max_ratio = (regret + error + gap) / min_formula if min_formula > 0 else math.inf
            ratios = ratio, ratio - error / formula, max(max_ratio, ratio)
        means = {name: float(np.mean([row[name] for row in variables])) for name in variables[0]}
        counts = transcript.game.dimension, mistakes, transcript.total_delay
        low, high = float(ratios[1]), float(ratios[2])
        return RatioEstimate(
            *counts, float(regret), float(formula), float(ratios[0]), low, high, means
        )

    def _can_violate_bound(self, transcript: runner.Transcript, regret: float) -> bool:
        return regret == math.inf

    def evaluate_attack(self, adversary: Any) -> Counterexample | None:
        result = super().evaluate_attack(adversary)
        return result if result and (result.failure or result.is_infinite) else None

    def _estimate_replicate_count(self, adversary: Any) -> int:
        return MIN_REPLICATES

    def _record_bound(self, transcript: runner.Transcript, regret: float, gap: float) -> bool:
        if transcript.bound is not None and transcript.bound < ZERO_TOLERANCE:
            self.no_bound_reason = "The formula is not positive here."
            return False
        return super()._record_bound(transcript, regret, gap)


def _is_zero_in_long_games(formula: str | float, values: dict[str, float]) -> bool:
    """Return False if `formula` is positive at `values` once T is large, as log(T) is."""
    long_game = values | {"horizon": limits.MAX_HORIZON}
    return bool(evaluate_formula(formula, long_game.get) < ZERO_TOLERANCE)
