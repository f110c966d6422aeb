"""Check each learner's regret at the horizon against its bound."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from simlab.analysis.estimates import RELATIVE_TOLERANCE, compute_mean, count_games
from simlab.analysis.expectation import (
    estimate_required_games,
    is_bound_violated,
    is_endpoint_bound_violated,
    is_far_above_bound,
    is_significant,
)
from simlab.analysis.formatting import format_count, format_interval, format_number, format_value
from simlab.analysis.games import GameArrays, SweepIndex
from simlab.analysis.outcome import Verdict
from simlab.arrays import Booleans, Floats


class BoundChecks(NamedTuple):
    """Flags by sweep point and learner. Only `is_violated` and `is_undecided` fail a run."""

    is_violated: Booleans
    is_undecided: Booleans
    """Whether regret greatly exceeds a bound in expectation, without statistical significance."""
    is_within_error: Booleans
    """Whether regret exceeds a bound in expectation by no more than the sampling error."""
    is_in_bracket: Booleans


class _BoundTests:
    """The test results of all bounds. Per-game arrays are NaN or False where no test applies."""

    def __init__(self, games: GameArrays) -> None:
        self._games = games
        bound, in_expectation = games["bound"], games["bound_in_expectation"] == 1
        self._excess = games["regret"] - bound - games.tolerance
        self._is_deterministic = ~in_expectation
        self._is_sample = in_expectation & (games["visible_draws"] != 1) & ~np.isnan(self._excess)
        self._samples = np.where(self._is_sample, self._excess, np.nan)
        self._max_deficit = bound + games.tolerance - games.min_regret
        self._test_count = int(self._is_sample.any(axis=-1)[~games.is_duplicate].sum())
        self._mean_excess = self._compute_expected_excess("loss_of_means")
        self._endpoint_excess = self._compute_expected_excess("endpoint_loss")
        self._expected_excess = np.fmax(self._mean_excess, self._endpoint_excess)
        self._has_fixed_stream = ~(games["random_stream"] == 1).any(axis=-1)

    def check_bounds(self) -> BoundChecks:
        games, samples, bound = self._games, self._samples, self._games["bound"]
        violated = (
            ((self._excess > 0) & self._is_deterministic).any(axis=-1)
            | is_bound_violated(samples, self._max_deficit, self._test_count)
            | self._is_violated_by_means
        )
        is_far = self._is_significant(samples) & is_far_above_bound(samples + bound, bound)
        undecided = (is_far | self._is_above_on_random_streams) & ~violated
        above = self._is_above(self._excess) | (compute_mean(self._expected_excess) > 0)
        gaps = games["best_loss_gap"] + np.fmax(games["bound_gap"], 0)
        is_in_bracket = self._is_above(self._excess + gaps) & ~above & ~violated
        return BoundChecks(violated, undecided, above & ~violated & ~undecided, is_in_bracket)

    def describe_excess(self, index: SweepIndex, is_violated: bool) -> str:
        """Describe how regret at `index` exceeds a bound that is violated or undecided."""
        games, excess = self._games, self._excess[index]
        (lower, upper), bound = games.get_bracket("regret", index), games["bound"][index]
        if (violations := (excess > 0) & self._is_deterministic[index]).any():
            worst = int(np.where(violations, excess, -np.inf).argmax())
            return (
                f"regret {format_interval(lower[worst], upper[worst], 7)} is above the bound "
                f"{format_number(bound[worst], 7)} in replicate {worst}; broken in "
                f"{violations.sum()} of {format_count(count_games(lower), 'game')}"
            )
        if (is_infinite := np.isposinf(self._samples[index])).any():
            worst = int(is_infinite.argmax())
            return (
                f"regret is infinite in replicate {worst}, so its expectation is above the bound "
                f"{format_number(bound[worst], 7)}"
            )
        if self._is_violated_by_means[index]:
            worst = int(np.nanargmax(self._expected_excess[index]))
            is_convex = self._mean_excess[index][worst] > 0
            loss = games["loss_of_means" if is_convex else "endpoint_loss"][index][worst]
            return (
                f"the means of the draws in replicate {worst} give regret "
                f"{format_number(loss - games['best_loss'][index][worst], 7)}, above the bound in "
                f"expectation {format_number(bound[worst], 7)}"
            )
        is_sample = self._is_sample[index]
        low, high, mean_bound = (a[is_sample].mean() for a in (lower, upper, bound))
        comparison = f"is above the bound in expectation {format_number(mean_bound, 7)}"
        if not is_violated and self._is_above_on_random_streams[index]:
            regret = mean_bound + compute_mean(self._expected_excess[index])
            return (
                f"regret {format_number(regret, 7)}, by the means of the draws, {comparison}; the "
                "streams are random, so test it on fixed streams with `simlab refute`"
            )
        text = f"mean regret {format_interval(low, high, 7)} {comparison}"
        if is_violated:
            return f"{text} by more than chance can explain"
        samples, max_deficit = self._samples[index], self._max_deficit[index]
        if (count := estimate_required_games(samples, max_deficit, self._test_count)) < np.inf:
            text += f"; about {count:,.0f} replicates would settle whether it is broken"
        return text

    @cached_property
    def _is_violated_by_means(self) -> Booleans:
        excess, round_loss = self._endpoint_excess, self._games.max_round_loss
        is_violated = is_endpoint_bound_violated(excess, round_loss, self._test_count)
        is_violated = is_violated | (self._mean_excess > 0).any(axis=-1)
        return np.asarray(self._has_fixed_stream & is_violated)

    @cached_property
    def _is_above_on_random_streams(self) -> Booleans:
        return np.asarray(~self._has_fixed_stream & self._is_significant(self._expected_excess))

    def _compute_expected_excess(self, column: str) -> Floats:
        """Return regret minus bound with the loss in `column`; NaN if any loss is missing."""
        games, loss = self._games, self._games[column]
        tolerance = games.tolerance + RELATIVE_TOLERANCE * np.nan_to_num(abs(loss), posinf=0)
        excess = loss - games["best_loss"] - games["bound"] - tolerance
        excess = np.where(self._is_sample, excess, np.nan)
        is_complete = count_games(excess) == count_games(self._samples)
        return np.where(is_complete[..., None], excess, np.nan)

    def _is_above(self, excess: Floats) -> Any:
        on_average = compute_mean(np.where(self._is_sample, excess, np.nan)) > 0
        return on_average | ((excess > 0) & self._is_deterministic).any(axis=-1)

    def _is_significant(self, excess: Floats) -> Booleans:
        horizon = compute_mean(self._games["horizon"])
        return is_significant(excess, self._games.max_round_loss, horizon, self._test_count)


def check_bounds(games: GameArrays) -> BoundChecks:
    return _BoundTests(games).check_bounds()


def get_bound_verdicts(games: GameArrays) -> list[Verdict]:
    """Return a verdict for each sweep point and learner whose bound is violated or undecided."""
    tests, verdicts = _BoundTests(games), []
    checks = tests.check_bounds()
    is_reported = (checks.is_violated | checks.is_undecided) & ~games.is_duplicate
    for index in map(tuple, np.argwhere(is_reported)):
        text = tests.describe_excess(index, checks.is_violated[index])
        other_axes = [n for n, owners in games.axis_owners.items() if index[-1] not in owners]
        label = games.format_point(index[:-1], skip_axes=other_axes)
        text = f"{format_value(games.learners[index[-1]])}{label and f' at {label}'}: {text}."
        verdicts.append(Verdict("BROKEN BOUND" if checks.is_violated[index] else "UNDECIDED", text))
    return verdicts


def is_broken_by_middle(middle_loss: Any, best_loss: Any, bound: Any) -> Any:
    """Return True where the regret of the middle prediction in a played game exceeds `bound`."""
    tolerance = RELATIVE_TOLERANCE * (abs(middle_loss) + abs(best_loss))
    return middle_loss - best_loss > bound + tolerance


def is_vacuous(games: GameArrays) -> Booleans:
    """Return a mask of the bounds in `games` that the middle prediction always satisfies."""
    bound = games["bound"]
    has_bound = ~np.isnan(bound)
    # Results from earlier releases have no `vacuous` column, or assume a loss of at least 0.
    vacuous = np.where(np.isnan(games["vacuous"]), bound >= games.max_regret, games["vacuous"] == 1)
    vacuous &= ~is_broken_by_middle(games["middle_loss"], games["best_loss"], bound)
    return np.asarray((vacuous | ~has_bound).all(axis=-1) & has_bound.any(axis=-1))


def get_plotted_bounds(games: GameArrays, index: SweepIndex) -> Floats:
    """Return the mean bounds at `index`, or NaN if a bound is missing or too large to draw.

    The limit is the middle prediction's regret on these labels against any possible member.
    """
    # `greatest_loss` is the fallback for an unknown `middle_loss`.
    middle_loss = np.fmin(games["middle_loss"], games["greatest_loss"])[index]
    limit = middle_loss - np.fmin(games.loss_floor, games["best_loss"])[index]
    bounds = games["bound"][index]
    means, is_complete = compute_mean(bounds), count_games(bounds) == count_games(limit)
    return np.where(is_complete & ~(means > compute_mean(limit)), means, np.nan)
