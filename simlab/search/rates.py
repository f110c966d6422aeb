"""Statistical test of whether a formula bounds regret up to a constant factor."""

import math
from collections.abc import Iterator
from decimal import ROUND_FLOOR, Context
from typing import Any, NamedTuple, cast

import polars as pl

from simlab.analysis.formatting import format_count, format_number
from simlab.runs.game.cost import estimate_game_costs
from simlab.scenario.formulas import (
    FORMULA_VARIABLES,
    evaluate_formula,
    find_variables,
    list_statistics,
)
from simlab.search.bound_search import Counterexample
from simlab.search.growth import (
    RatioGrowth,
    Verdict,
    find_untested_variables,
    format_trend,
    measure_decay,
    measure_growths,
    measure_statistic_growths,
)
from simlab.search.ratio_search import InfiniteRegretError, RatioEstimate, RatioSearch
from simlab.search.refutation import Refuter, SearchGroup

_MIN_HORIZON, _FINAL_HORIZON = 12_000, 48_000  # 16,384 and 65,536, if horizons are powers of 2
_MAX_SEARCH_SECONDS = 120  # by the estimate, for all sweep points at one further horizon
_REPEAT_TRIALS = 15
_TABLE_REPLICATES, _CONSTANT_REPLICATES = 32, 256
_MAGNITUDE_SCHEMA = {
    "variable": pl.String,
    "value": pl.Float64,
    "setting": pl.String,
    "horizon": pl.Int64,
}
_RATIO_SCHEMA = dict.fromkeys(["regret", "formula", "ratio", "ratio_low", "ratio_high"], pl.Float64)
RATIO_COLUMNS = ("setting", "games", *_RATIO_SCHEMA)
"""Columns of ratios.csv, which therefore cannot also hold a statistic of the same name."""


class RateResult(NamedTuple):
    """The verdict on a rate, with evidence. `lines` holds the verdict, then the caveats."""

    ratios: pl.DataFrame
    magnitudes: pl.DataFrame
    """The worst game at each magnitude of each statistic in the formula."""
    constant: float | None
    growth: RatioGrowth | None
    verdict: Verdict
    lines: list[str]
    game: tuple[RatioSearch, Counterexample] | None = None
    """A game with positive regret in which the formula is not positive, and its search."""


def judge_rate(refuter: Refuter, formula: str) -> RateResult:
    """Extend the searches of `refuter` to longer horizons, and evaluate the rate `formula`."""
    search = _RateSearch(refuter, formula)
    if result := search.reject_nonpositive():
        return result
    limit = search.extend_horizon(_MIN_HORIZON)
    growths = [] if limit else search.measure_growths()
    statistics = list_statistics(formula)
    # A statistic can grow with T, so its growth needs the same confirmation.
    verdicts = [growth.verdict for growth in growths if growth.variable not in statistics]
    # Regret can be linear for thousands of rounds, so growth with T is confirmed in longer games.
    if verdicts and verdicts[0] != "supported" and "rejected" not in verdicts[1:]:
        search.extend_horizon(_FINAL_HORIZON)
        growths = search.measure_growths()
    if result := search.reject_nonpositive():
        return result
    ratios, magnitudes = search.build_table(), search.build_magnitude_table()
    subject = f"The worst regret of {refuter.groups[0].learner!r} over {formula}"
    caveat = "That is evidence, and no proof: "
    if rejected := [growth for growth in growths if growth.verdict == "rejected"]:
        has_horizon = bool({"T", "horizon"} & {*find_variables(formula)})
        growth = max(rejected, key=lambda g: (has_horizon or g.variable != "T", g.exponent))
        lines = [f"REJECTED. {subject} grows like {growth}.", *format_trend(growth)]
        lines += [f"It also grows like {other}." for other in rejected if other is not growth]
        lines.append(f"{caveat}a ratio can level off beyond these games.")
        return RateResult(ratios, magnitudes, None, growth, "rejected", lines)
    untested = find_untested_variables(ratios, magnitudes, formula)
    # The search can miss the worst game of a magnitude, so a falling ratio shows no looseness.
    notes = [line for g in growths if g.variable not in statistics for line in format_trend(g)]
    notes += untested.values()
    if count := sum(cast(RatioSearch, s).undefined_count for s in refuter.searches):
        notes.append(f"The formula has no value in {format_count(count, 'excluded game')}.")
    if unmeasured := [s for s in refuter.searches if s.game_count and not s.closest]:
        horizons = ", ".join(map(str, sorted({s.setup.horizon for s in unmeasured})))
        reason = unmeasured[0].no_bound_reason or "The game failed."
        notes.append(f"Some sweep points are excluded at T = {horizons}: {reason}")
    verdict: Verdict = "undecided"
    if limit:
        headline = f"Undecided. Games of {_MIN_HORIZON:,} rounds or more are needed, but {limit}"
    elif unclear := [growth for growth in growths if growth.verdict == "undecided"]:
        headline = f"Undecided. {subject} changes like {unclear[0]}."
        if (exponent := unclear[0].increment_exponent) is not None:
            headline += (
                f" Its increments, which ignore constants, have the exponent {exponent:z.2f}."
            )
    else:
        tested = " or ".join(
            g.variable for g in growths if g.variable.removeprefix("1/") not in untested
        )
        verdict, headline = "supported", f"Supported. {subject} does not grow with {tested}."
    constant, constant_line = search.estimate_constant()
    lines = [headline, constant_line, *notes, f"{caveat}the search can miss the worst game."]
    return RateResult(ratios, magnitudes, constant, None, verdict, lines)


class _RateSearch:
    """The searches of a `Refuter`, extended to longer horizons, and the resulting ratios."""

    def __init__(self, refuter: Refuter, formula: str) -> None:
        self._refuter, self._formula = refuter, formula
        self._replays: dict[int, tuple[Counterexample, RatioEstimate]] = {}
        """The estimates of games other than a search's worst, by the `id` of the game."""
        self._groups = [g for g in refuter.groups if any(s.closest for s in g.searches.values())]
        self._estimates: dict[RatioSearch, RatioEstimate] = {}
        self._horizon = max(group.setup.horizon for group in self._groups)

    def extend_horizon(self, min_horizon: int) -> str | None:
        """Double the horizon to at least `min_horizon`, or return the reason for failure."""
        while self._horizon < min_horizon:
            horizon, seconds = 2 * self._horizon, 0.0
            for group in self._groups:
                if not (search := group.get_search(horizon)):
                    return f"a player rejects the horizon {horizon:,}."
                search.hints = group.searches[max(n for n in group.searches if n < horizon)].hints
                costs = estimate_game_costs(search.setup, [search.learner])[search.learner]
                seconds += sum(cost.seconds for cost in costs.values())
            if seconds > _MAX_SEARCH_SECONDS:
                return (
                    f"the search at T = {horizon:,} would take about {seconds:,.0f} seconds. "
                    "Raise `horizon` to search there anyway."
                )
            self._refuter.search_horizons((group, horizon) for group in self._groups)
            searches = [group.searches[horizon] for group in self._groups]
            if any(s.counterexample and s.counterexample.is_infinite for s in searches):
                raise InfiniteRegretError
            if failure := next(filter(None, (s.counterexample for s in searches)), None):
                return f"a game of {horizon:,} rounds failed: {failure}"
            if not any(search.closest for search in searches):
                return f"T = {horizon:,} has no ratio. {searches[0].no_bound_reason}"
            self._horizon = horizon
        return None

    def measure_growths(self) -> list[RatioGrowth]:
        """Measure the ratio's growth, excluding growth caused only by a stronger strategy.

        If growth with T is possible, shorter games first get the strategies of the longest.
        """
        if measure_growths(self.build_table())[0].verdict != "supported":
            tasks = [
                (group, horizon)
                for group in self._groups
                for horizon, search in group.searches.items()
                if search.closest and self._horizon // 64 <= horizon < self._horizon
            ]
            for group, horizon in tasks:
                search = cast(RatioSearch, group.searches[horizon])
                search.reopen(group.searches[self._horizon].hints, _REPEAT_TRIALS)
                self._estimates.pop(search, None)
            self._refuter.search_horizons(tasks)
        ratios, magnitudes = self.build_table(), self.build_magnitude_table()
        growths = measure_growths(ratios, self._formula)
        for name in list_statistics(self._formula):
            growths += measure_statistic_growths(magnitudes, ratios, name, growths[0].verdict)
            sizes = [s.max_sizes[name] for _, s in self._iter_searches() if name in s.max_sizes]
            if sizes and self._can_vanish():
                growths += measure_decay(magnitudes, name, min(sizes))
        return growths

    def _can_vanish(self) -> bool:
        """Return False if the formula of each worst game is positive with its statistics at 0."""
        names = (FORMULA_VARIABLES.get(name, name) for name in list_statistics(self._formula))
        zeros = dict.fromkeys(names, 0.0)
        rows = (estimate.variables | zeros for estimate in self._estimates.values())
        return not all(evaluate_formula(self._formula, row.get) > 0 for row in rows)

    def _iter_searches(self) -> Iterator[tuple[SearchGroup, RatioSearch]]:
        for group in self._refuter.groups:
            for _, search in sorted(cast(dict[int, RatioSearch], group.searches).items()):
                if search.game_count and not search.counterexample:
                    yield group, search

    def _replay_game(self, search: RatioSearch, game: Counterexample, count: int) -> RatioEstimate:
        if id(game) not in self._replays:
            self._replays[id(game)] = game, search.estimate_ratio(count, game)
        return self._replays[id(game)][1]

    def reject_nonpositive(self) -> RateResult | None:
        """Return a rejection if a game has positive regret and a formula that is not positive."""
        has_statistics = bool(list_statistics(self._formula))
        candidates = [
            (group, search, search.nonpositive_game)
            for group, search in self._iter_searches()
            # A short game can have M = 0 or D = 0, whatever the scenario sets.
            if search.nonpositive_game
            and (has_statistics or search.setup.horizon >= group.setup.horizon > 1)
        ]
        if not candidates:
            return None
        group, search, game = max(candidates, key=lambda item: item[2].regret or 0)
        estimate = self._replay_game(search, game, _CONSTANT_REPLICATES)
        if estimate.ratio < math.inf:
            return None
        values = {
            name: estimate.variables[FORMULA_VARIABLES.get(name, name)]
            for name in find_variables(self._formula)
        }
        name = min(values, key=lambda name: abs(values[name]))
        assignments = [f"{key} = {format_number(value)}" for key, value in values.items()]
        setting = f" with {group}" if group.shared_values else ""
        lines = [
            f"REJECTED. In {format_count(search.setup.horizon, 'round')}{setting}, the "
            f"{'mean ' * search.is_in_expectation}regret of {group.learner!r} is "
            f"{format_number(estimate.regret)}, but {self._formula} is "
            f"{format_number(estimate.formula)} at {', '.join(assignments)}.",
            f"No constant factor makes that a bound. For large values only, write {name} + 1 for "
            f"{name}, or add a term to the formula.",
        ]
        growth = RatioGrowth(name, math.inf, values[name], values[name], "rejected")
        tables = self.build_table(), self.build_magnitude_table()
        return RateResult(*tables, None, growth, "rejected", lines, (search, game))

    def build_magnitude_table(self) -> pl.DataFrame:
        """Return a table with the worst game of any horizon at each magnitude of each statistic."""
        entries = [
            (key, ratio, game, group, search)
            for group, search in self._iter_searches()
            for key, (ratio, game) in search.worst_by_magnitude.items()
        ]
        worst = {entry[0]: entry for entry in sorted(entries, key=lambda entry: entry[:2])}
        rows = []
        for (name, _), _, game, group, search in worst.values():
            estimate = self._replay_game(search, game, _TABLE_REPLICATES)
            value = estimate.variables[FORMULA_VARIABLES.get(name, name)]
            if value and 0 < estimate.ratio < math.inf:
                numbers = (getattr(estimate, column) for column in _RATIO_SCHEMA)
                rows.append((name, value, str(group), search.setup.horizon, *numbers))
        return pl.DataFrame(rows, _MAGNITUDE_SCHEMA | _RATIO_SCHEMA, orient="row")

    def build_table(self) -> pl.DataFrame:
        """Return a table with the worst game of each setting and horizon."""
        rows: list[dict[str, Any]] = []
        for group in self._groups:
            for horizon, search in sorted(cast(dict[int, RatioSearch], group.searches).items()):
                if search.closest and not search.counterexample:
                    if search not in self._estimates:
                        self._estimates[search] = search.estimate_ratio(_TABLE_REPLICATES)
                    row = group.shared_values | {"setting": str(group), "horizon": horizon}
                    row |= (estimate := self._estimates[search])._asdict()
                    del row["variables"]
                    row["games"] = search.bounded_game_count
                    rows.append(row | {k: v for k, v in estimate.variables.items() if k not in row})
        return pl.DataFrame(rows, infer_schema_length=None, strict=False)

    def estimate_constant(self) -> tuple[float, str]:
        """Return a lower bound on the rate's constant, and a message that reports the bound."""
        search = max(self._estimates, key=lambda search: self._estimates[search].ratio_low)
        estimate, rounds = self._estimates[search], format_count(search.setup.horizon, "round")
        if search.is_in_expectation:  # The maximum of noisy means is biased upward.
            estimate = search.estimate_ratio(_CONSTANT_REPLICATES)
            rounds += f", replayed with {_CONSTANT_REPLICATES} new seeds"
        line = f"Any valid constant is at least {_format_lower_limit(estimate.ratio_low)}, "
        line += f"from a game of {rounds}."
        if estimate.ratio_high - estimate.ratio_low > 1e-4 * abs(estimate.ratio):
            line += f" That game's ratio may be as high as {format_number(estimate.ratio_high)}."
        return estimate.ratio_low, line


def _format_lower_limit(value: float) -> str:
    """Format `value` with four significant digits, rounded down."""
    return f"{Context(prec=4, rounding=ROUND_FLOOR).create_decimal(f'{value:.12g}'):f}"
