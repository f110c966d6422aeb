"""Evaluate claims against results. Each claim asserts that a statistic lies in a range."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from simlab.analysis.bounds import get_bound_verdicts
from simlab.analysis.estimates import (
    RELATIVE_TOLERANCE,
    compute_mean,
    compute_std,
    compute_t_quantile,
    count_games,
    estimate_mean,
)
from simlab.analysis.expectation import compute_betting_interval
from simlab.analysis.formatting import format_count, format_interval, format_number, format_value
from simlab.analysis.games import GameArrays, SweepIndex, replace_index
from simlab.analysis.outcome import Outcome, Verdict
from simlab.analysis.rates import fit_axis_rate
from simlab.arrays import Floats
from simlab.core.errors import InputError
lazy from simlab.scenario.claims import RATE_KINDS, Claim

_CONFIDENCE = 0.99
"""The confidence level. At 95%, skewed regret on fair coins passes 7% of barely false claims."""
_MIN_TIED_GAMES = 8
"""The minimum sample size at which P(all games lie on one side of the median) ≤ 1/200."""
_MAX_RELATIVE_GAP = 1e-6  # of the variable that a slope is fitted against
_SEVERITY_ORDER: list[Outcome] = ["FAILED", "UNDECIDED", "held"]
_COUNT_COLUMNS = ("mistakes", "restarts")
_RANDOMNESS_COLUMNS = ("hidden_draws", "bound_in_expectation")
_SLOPE_NAMES = {
    "exponent": "exponent",
    "log_exponent": "power of ln T",
    "log_slope": "slope against ln T",
}


@dataclass(frozen=True)
class _ClaimStatistic:
    """A claim's statistic at one sweep point, with its bracket and confidence interval."""

    point_label: str
    minimum: float = math.nan
    maximum: float = math.nan
    low: float = math.nan
    high: float = math.nan
    tolerance: float = RELATIVE_TOLERANCE
    needs_interval: bool = True
    """Whether the statistic is random, so that a verdict requires a confidence interval."""
    comparison: str = ""
    missing_reason: str = ""
    """The reason why the statistic could not be computed, or an empty string."""
    limits: tuple[float, float] | None = None
    """The claimed range at this sweep point, if a formula defines it."""
    limit_shifts: tuple[tuple[float, float], ...] = ((0, 0), (0, 0))
    """For each of `limits`, its minimum and maximum change within the best loss's bracket."""


def compute_verdicts(games: GameArrays) -> list[Verdict]:
    """Return a verdict for each claim of `games`, then for each violated or undecided bound."""
    return [*(_evaluate_claim(claim, games) for claim in games.claims), *get_bound_verdicts(games)]


def _evaluate_claim(claim: Claim, games: GameArrays) -> Verdict:
    """Return one verdict on `claim` for all its sweep points, with the worst point's values."""
    claim.check_references(games.learners, games.axes)
    iter_stats = _iter_rate_statistics if claim.kind in RATE_KINDS else _iter_mean_statistics
    try:
        stats = list(iter_stats(claim, games))
    except InputError as error:  # The names of plugins' statistics are known only after play.
        stats = [_ClaimStatistic("", missing_reason=error.message.removesuffix("."))]
    outcomes = [_decide_outcome(claim, stat) for stat in stats]
    worst, (outcome, reason) = min(
        zip(stats, outcomes, strict=True),
        key=lambda pair: (_SEVERITY_ORDER.index(pair[1][0]), _compute_margin(claim, pair[0])),
    )
    count, label = sum(other == outcome for other, _ in outcomes), worst.point_label
    if len(stats) == 1:
        scope = f"At {label}: " if label else "Found: "
    elif outcome == "held":
        scope = f"At all {count} sweep points; closest at {label}: "
    else:
        scope = f"At {count} of {len(stats)} sweep points; worst at {label}: "
    description = f"{format_value(claim.says).rstrip('.')}. " if claim.says else ""
    details = worst.missing_reason or _format_statistic(claim, worst)
    statement = _format_claim(claim, games)
    bracket = format_interval(worst.minimum, worst.maximum, 3)
    value = worst.missing_reason or worst.comparison or bracket
    limits = _format_limits(worst)
    text = _end_sentence(f"{description}{statement}. {scope}{details}{limits}{reason}")
    if outcome == "held":
        name = f"{_SLOPE_NAMES.get(claim.kind, claim.of)} " if description else ""
        subject = description.removesuffix(". ") or statement
        return Verdict(outcome, text, f"{subject} ({name}{value}{limits}).")
    if not (worst.comparison or math.isnan(worst.low)):
        value += f" ({format_number(worst.low, 3)} to {format_number(worst.high, 3)})"
    location = label and f" at {label}"
    return Verdict(outcome, text, _end_sentence(f"{statement}: {value}{limits}{location}{reason}"))


def _end_sentence(text: str) -> str:
    return text if text.endswith("?") else f"{text}."


def _get_claimed_range(claim: Claim, stat: _ClaimStatistic) -> tuple[float, float]:
    """Return the range that `claim` asserts for `stat`. An open end is infinite."""
    if stat.limits:
        return stat.limits
    low: Any
    high: Any
    if claim.kind in RATE_KINDS:
        low, high = getattr(claim, claim.kind)
    elif claim.below is not None:
        low, high = None, claim.margin
    elif claim.tolerance is not None:
        center = claim.near or 0
        low, high = center - claim.tolerance, center + claim.tolerance
    else:
        low, high = claim.at_least, claim.at_most
    return -math.inf if low is None else low, math.inf if high is None else high


def _decide_outcome(claim: Claim, stat: _ClaimStatistic) -> tuple[Outcome, str]:
    if stat.missing_reason:
        return "UNDECIDED", ""
    if stat.needs_interval and math.isnan(stat.low):
        return "UNDECIDED", "; one random game gives no confidence interval, so add replicates"
    lower, upper = _get_claimed_range(claim, stat)
    # A tie does not satisfy a `below` claim that has no factor or margin.
    is_strict = claim.below is not None and claim.factor == 1 and claim.margin == 0
    lower, upper = lower - stat.tolerance, upper + stat.tolerance * (-1 if is_strict else 1)
    low, high = (stat.minimum, stat.maximum) if math.isnan(stat.low) else (stat.low, stat.high)
    min_lower, max_lower = (lower + shift for shift in stat.limit_shifts[0])
    min_upper, max_upper = (upper + shift for shift in stat.limit_shifts[1])

    is_inside = max_lower <= stat.minimum and stat.maximum <= min_upper
    is_outside = stat.maximum < min_lower or max_upper < stat.minimum
    is_refuted = high < min_lower or max_upper < low
    is_confirmed = max_lower <= low and high <= min_upper
    if is_confirmed or is_refuted:
        return "held" if is_confirmed == claim.holds else "FAILED", ""
    if is_inside or is_outside:
        return "UNDECIDED", "; add replicates"
    return "UNDECIDED", "; the bracket on the best loss is too wide"


def _compute_margin(claim: Claim, stat: _ClaimStatistic) -> float:
    """Return the margin by which `stat` satisfies `claim`; negative if `claim` fails."""
    if stat.missing_reason:
        return -math.inf
    lower, upper = _get_claimed_range(claim, stat)
    if claim.holds:
        return min(stat.minimum - lower, upper - stat.maximum)
    return max(lower - stat.maximum, stat.minimum - upper)


def _iter_rate_statistics(claim: Claim, games: GameArrays) -> Iterator[_ClaimStatistic]:
    learner = games.learners.index(claim.learner)
    positions = [claim.get_where_indices(values) for values in games.axes]
    is_horizon = claim.fit_variable == "T"
    axis = games.horizon_axis if is_horizon else _find_variable_axis(claim, games, positions)
    if axis is None:
        yield _ClaimStatistic("", missing_reason=f"no swept key changes {claim.fit_variable}")
        return
    along = None if is_horizon else (axis, claim.fit_variable)
    for point in product(*replace_index(tuple(positions), axis, [0])):
        label = games.format_point(point, skip_axes=[axis])
        indices = [(*replace_index(point, axis, i), learner) for i in positions[axis]]
        if reason := _describe_missing_data(claim, games, indices):
            yield _ClaimStatistic(label, missing_reason=reason)
            continue
        if along and _is_bracketed(games, claim.fit_variable, indices):
            reason = f"{claim.fit_variable} is known only within the bracket on the best loss"
            yield _ClaimStatistic(label, missing_reason=reason)
            continue
        if any(np.isposinf(games[claim.of][index]).any() for index in indices):
            if _get_claimed_range(claim, _ClaimStatistic(""))[1] == math.inf:
                yield _ClaimStatistic(label, missing_reason=f"{claim.of} is infinite in some game")
            else:  # No finite rate bounds an infinite mean.
                yield _ClaimStatistic(label, math.inf, math.inf, math.inf, math.inf)
            continue
        min_stds = np.array([_compute_min_std(claim, games, index) for index in indices])
        args = claim.kind, indices[0], claim.of, positions[axis], along
        rate = fit_axis_rate(games, *args, confidence=_CONFIDENCE, min_std=min_stds)
        if rate.exclusions:
            reason = f"the fit had to leave out {'; '.join(rate.exclusions)}"
            yield _ClaimStatistic(label, missing_reason=reason)
        elif math.isnan(rate.value):
            reason = f"{claim.fit_variable} takes only one value"
            yield _ClaimStatistic(label, missing_reason=reason)
        else:
            tolerance = RELATIVE_TOLERANCE * max(1, abs(rate.value))
            ends = rate.minimum, rate.maximum, rate.low, rate.high
            yield _ClaimStatistic(label, *ends, tolerance, _is_random(games, indices))


def _is_bracketed(games: GameArrays, formula: str, indices: list[SweepIndex]) -> bool:
    low, high = games.evaluate_bracket(formula)
    return any((high[i] - low[i] > _MAX_RELATIVE_GAP * abs(high[i])).any() for i in indices)


def _find_variable_axis(claim: Claim, games: GameArrays, positions: list[list[int]]) -> int | None:
    """Return the axis along which `claim.fit_variable` varies most, preferring non-horizon axes."""
    means = compute_mean(games.evaluate_formula(claim.fit_variable))
    values = np.nan_to_num(means[..., games.learners.index(claim.learner)][np.ix_(*positions)])
    spans = {n: float(np.ptp(values, axis=n).max()) for n in range(values.ndim)}
    varying = [n for n, size in spans.items() if size > 0]
    others = [n for n in varying if "horizon" not in games.axes[n]]
    return max(others or varying, key=spans.__getitem__, default=None)


def _iter_mean_statistics(claim: Claim, games: GameArrays) -> Iterator[_ClaimStatistic]:
    min_values, max_values = games.get_bracket(claim.of)
    overrides = {
        n: claim.get_against_indices(axis)[0]
        for n, axis in enumerate(games.axes)
        if axis.keys() & claim.other_point.keys()
    }
    has_points, factor = False, claim.factor
    formula_values = list(map(games.evaluate_formula, claim.formulas.values()))
    for point in product(*map(claim.get_where_indices, games.axes)):
        indices = [(*point, games.learners.index(claim.learner))]
        if claim.other_learner is not None:
            other_point = (overrides.get(n, i) for n, i in enumerate(point))
            indices.append((*other_point, games.learners.index(claim.other_learner)))
            if indices[0] == indices[1]:
                continue
        has_points = True
        label, index, other = games.format_point(point), indices[0], indices[-1]
        if reason := _describe_missing_data(claim, games, indices):
            yield _ClaimStatistic(label, missing_reason=reason)
            continue
        lower, upper, comparison = min_values[index], max_values[index], ""
        if claim.other_learner is not None:
            means = [(compute_mean(min_values[i]), compute_mean(max_values[i])) for i in indices]
            comparison = " against ".join(format_interval(float(a), float(b)) for a, b in means)
            other_lower, other_upper = factor * min_values[other], factor * max_values[other]
            if _has_same_best_loss(games, index, other):
                # Both regrets subtract the same unknown best loss, so their bracket ends pair up.
                ends = lower - other_lower, upper - other_upper
                lower, upper = np.minimum(*ends), np.maximum(*ends)
            else:
                lower, upper = lower - other_upper, upper - other_lower
        is_identical = _has_same_predictions(claim, games, indices)
        min_std = 0 if is_identical else _compute_tie_std(claim, games, indices, lower)
        estimate = estimate_mean(lower, upper, _CONFIDENCE, min_std)
        is_random = _is_random(games, indices) and not is_identical
        tolerance = _get_tolerance(claim, games, index)
        low, high = float(estimate.low), float(estimate.high)
        thresholds = [values[index] for values in formula_values]
        for end in thresholds:  # A threshold can be correlated with the regret, so pair them.
            paired = estimate_mean(lower - end, upper - end, _CONFIDENCE, min_std)
            span = float(paired.low + compute_mean(end)), float(paired.high + compute_mean(end))
            is_one_sided = None in (claim.at_least, claim.at_most)
            low, high = span if is_one_sided else (min(low, span[0]), max(high, span[1]))
        if not is_identical and (support := _compute_support(claim, games, indices, lower)):
            low = compute_betting_interval(lower, *support, _CONFIDENCE)[0]
            high = compute_betting_interval(upper, *support, _CONFIDENCE)[1]
        numbers = float(estimate.minimum), float(estimate.maximum), low, high
        stat = _ClaimStatistic(label, *numbers, tolerance, is_random, comparison)
        yield _add_limits(stat, claim, games, index) if thresholds else stat
    if not has_points:
        yield _ClaimStatistic("", missing_reason="its only sweep point is compared with itself")


def _add_limits(
    stat: _ClaimStatistic, claim: Claim, games: GameArrays, index: SweepIndex
) -> _ClaimStatistic:
    """Add to `stat` the means of `claim.at_least` and `claim.at_most` over the games at `index`."""
    limits, shifts = [-math.inf, math.inf], list(stat.limit_shifts)
    for side, formula in enumerate((claim.at_least, claim.at_most)):
        if formula is not None:
            values = games.evaluate_formula(formula)[index]
            is_played, limits[side] = ~np.isnan(values), float(compute_mean(values))
            low, high = (end[index] - values for end in games.evaluate_bracket(formula))
            # The mean is NaN, which decides nothing, if the other end has no value.
            shifts[side] = float(low[is_played].mean()), float(high[is_played].mean())
    return replace(stat, limits=(limits[0], limits[1]), limit_shifts=tuple(shifts))


def _get_tolerance(claim: Claim, games: GameArrays, index: SweepIndex) -> float:
    is_count = claim.of in _COUNT_COLUMNS
    return RELATIVE_TOLERANCE if is_count else float(compute_mean(games.tolerance[index]))


def _is_random(games: GameArrays, indices: list[SweepIndex]) -> bool:
    """Return False only if the results record that the games at `indices` used no randomness."""
    return any(games["drew_random"][index][0] != 0 for index in indices)


def _compute_tie_std(
    claim: Claim, games: GameArrays, indices: list[SweepIndex], values: Floats
) -> float:
    """Return a minimum standard deviation for a few random games whose `values` tie, or else 0.

    Such games may tie by chance. The minimum is half of the maximum increment of one round.
    """
    is_tied = not compute_std(values) > _get_tolerance(claim, games, indices[0])
    is_random = any((games["drew_random"][index] == 1).any() for index in indices)
    if not (is_tied and is_random and count_games(values) < _MIN_TIED_GAMES):
        return 0
    return (1 if claim.of in _COUNT_COLUMNS else float(games.max_round_loss[indices[0]])) / 2


def _compute_support(
    claim: Claim, games: GameArrays, indices: list[SweepIndex], values: Floats
) -> tuple[float, float] | None:
    """Return the statistic's support if one random draw may determine a whole game, or else None.

    That is possible if a learner is random and has hidden draws, or if it has either property and
    all `values` tie.
    """
    if claim.of in _COUNT_COLUMNS or count_games(values) < 2:
        return None
    is_tied = not compute_std(values) > _get_tolerance(claim, games, indices[0])
    limits, is_needed = [], False
    for index in indices:
        is_hidden, is_random = ((games[name][index] == 1).any() for name in _RANDOMNESS_COLUMNS)
        lower, upper = games.get_bracket(claim.of, index)
        if (is_hidden and is_random) or (is_tied and (is_hidden or is_random)):
            is_needed, ends = True, (games.loss_floor, games["greatest_loss"])
            ends = (games.min_regret, games.max_regret) if claim.of == "regret" else ends
            lower, upper = np.fmin(lower, ends[0][index]), np.fmax(upper, ends[1][index])
        limits.append((float(np.nanmin(lower)), float(np.nanmax(upper))))
    (low, high), *others = limits
    for other_low, other_high in others:
        low, high = low - claim.factor * other_high, high - claim.factor * other_low
    return (low, high) if is_needed else None


def _compute_min_std(claim: Claim, games: GameArrays, index: SweepIndex) -> float:
    """Return a minimum standard deviation that makes a rate's t interval valid at `index`."""
    values = games[claim.of][index]
    if not (limits := _compute_support(claim, games, [index], values)):
        return _compute_tie_std(claim, games, [index], values)
    interval, count = compute_betting_interval(values, *limits, _CONFIDENCE), count_games(values)
    half_width = abs(interval - compute_mean(values)).max()
    return float(half_width * count**0.5 / compute_t_quantile((1 + _CONFIDENCE) / 2, count - 1))


def _has_same_predictions(claim: Claim, games: GameArrays, indices: list[SweepIndex]) -> bool:
    """Return True if `claim` is a `matches` whose learners made identical predictions."""
    if claim.matches is None or claim.of in _COUNT_COLUMNS:
        return False
    index, other = indices
    values, checksums = games[claim.of], games["predictions_checksum"]
    is_close = abs(values[index] - values[other]) <= _get_tolerance(claim, games, index)
    return bool((is_close & (checksums[index] == checksums[other]))[~np.isnan(values[index])].all())


def _has_same_best_loss(games: GameArrays, index: SweepIndex, other: SweepIndex) -> bool:
    return all(
        np.array_equal(games[name][index], games[name][other], equal_nan=True)
        for name in ("best_loss", "best_loss_gap")
    )


def _describe_missing_data(claim: Claim, games: GameArrays, indices: list[SweepIndex]) -> str:
    """Describe the data that `claim` lacks at `indices`, or return "" if it is complete.

    Any failed game counts, because the remaining games would be a biased sample.
    """
    total = sum(games.replicate_counts[index[:-1]] for index in indices)
    if failed := sum(games.failed_counts[index] for index in indices):
        return f"{failed} of its {format_count(total, 'game')} failed"
    if total > sum(count_games(games[claim.of][index]) for index in indices):
        if claim.of == "regret":
            return "there is no regret without a function_class; add one, or `of: learner_loss`"
        return f"the summary has no {claim.of} here"
    for formula in claim.formulas.values():
        values = games.evaluate_formula(formula)
        if count := total - sum(count_games(values[index]) for index in indices):
            subject = f"the formula {format_value(formula)}"
            return f"{subject} has no value in {count} of its {format_count(total, 'game')}"
    is_infinite = [np.isinf(games[claim.of][index]).any() for index in indices]
    if claim.other_learner is not None and all(is_infinite):
        return "both values are infinite"
    return ""


def _format_claim(claim: Claim, games: GameArrays) -> str:
    lower, upper = _get_claimed_range(claim, _ClaimStatistic(""))
    subject = f"{format_value(claim.learner)}'s {claim.of}"
    other = f"{format_value(claim.other_learner)}'s"
    if claim.other_point:
        values = (
            f"{games.key_labels[name]} = {format_value(value)}"
            for name, value in claim.other_point.items()
        )
        other += f" at {', '.join(values)}"
    if claim.kind in RATE_KINDS:
        subject = f"The {_SLOPE_NAMES[claim.kind]} of {subject}"
        if claim.fit_variable != "T":
            subject += f", with {format_value(claim.fit_variable)} in place of T,"
    if claim.below is not None:
        factor = "" if claim.factor == 1 else f"{format_value(claim.factor)} times "
        sign = "plus" if claim.margin > 0 else "minus"
        margin = f" {sign} {format_value(abs(claim.margin))}" if claim.margin else ""
        predicate = f"below {factor}{other}{margin}"
    elif claim.tolerance is not None:
        center = other if claim.near is None else format_value(claim.near)
        predicate = f"within {format_value(claim.tolerance)} of {center}"
    elif lower == -math.inf:
        predicate = f"at most {format_value(upper)}"
    elif upper == math.inf:
        predicate = f"at least {format_value(lower)}"
    else:
        predicate = f"between {format_value(lower)} and {format_value(upper)}"
    return f"{subject} is {'' if claim.holds else 'not '}{predicate}"


def _format_limits(stat: _ClaimStatistic) -> str:
    ends = [format_number(end, 3) for end in stat.limits or () if math.isfinite(end)]
    return f" against {' and '.join(ends)}" if ends else ""


def _format_statistic(claim: Claim, stat: _ClaimStatistic) -> str:
    text = format_interval(stat.minimum, stat.maximum)
    if stat.comparison:
        scaled = "" if claim.factor == 1 else " after the factor"
        text = f"{stat.comparison}, a difference of {text}{scaled}"
    if math.isnan(stat.low):
        return f"{text} (one replicate, so no interval)"
    return f"{text} ({_CONFIDENCE:.0%}: {format_number(stat.low)} to {format_number(stat.high)})"
