"""The search for a counterexample to a learner's bound, and its summary."""

import os
import shlex
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from simlab.analysis.formatting import format_count
from simlab.api.counterexample_files import (
    find_unimportable_plugins,
    save_game,
)
from simlab.core.errors import InputError, UndefinedVariableError, escape_unprintable
from simlab.loading.spec import Spec, to_plain_data
from simlab.plugins.parameters import get_parameter_model
from simlab.runs.output.directory import get_default_path
from simlab.scenario.assignments import as_yaml
from simlab.scenario.formulas import list_statistics, validate_formula
from simlab.scenario.setup import Setup
from simlab.scenario.single_game import iter_learner_points
from simlab.scenario.source import ScenarioLike, read_source
from simlab.search.bound_search import BoundComparison, BoundSearch, Counterexample
from simlab.search.growth import RatioGrowth, Verdict
from simlab.search.rates import RATIO_COLUMNS, judge_rate
from simlab.search.ratio_search import InfiniteRegretError, RatioSearch
from simlab.search.refutation import Refuter, SearchGroup, group_sweep_points
lazy from simlab.report.ratios import draw_ratios, format_ratios


@dataclass(frozen=True, repr=False)
class Refutation:
    """The result of a counterexample search. Its `repr` is the text `summary`."""

    counterexample: Counterexample | None
    """The game found: its `examples`, `labels`, `regret` and `bound`, or a `failure` message."""
    closest: BoundComparison | None
    """The `regret`, `bound` and `horizon` of the game with the maximum regret-to-bound ratio."""
    games: int
    """The number of games played that had a bound."""
    directory: Path | None
    """The directory that holds the files of the counterexample or of the closest game."""
    scenario: dict[str, Any] | None
    """The saved game's YAML file as a dictionary, which can also hold a notebook's classes."""
    summary: str
    ratios: pl.DataFrame | None = None
    """With `rate`: the maximum ratio of regret to the formula, by sweep point and horizon."""
    constant: float | None = None
    """If `rate` is not rejected: a lower limit on the constant by which it must be multiplied."""
    growth: RatioGrowth | None = None
    """If `rate` is rejected: the `variable` with which the ratio grows, and its `exponent`."""
    verdict: Verdict | None = None
    """With `rate`: "rejected", "supported" or "undecided". It is None if the learner fails."""
    verified_horizon: int | None = None
    """The horizon up to which no stream of the exhaustive search violates the bound, if any."""
    magnitudes: pl.DataFrame | None = None
    """With `rate`: the maximum ratio at each magnitude of each statistic in the formula."""

    @property
    def refuted(self) -> bool:
        return self.counterexample is not None or self.growth is not None

    def __repr__(self) -> str:
        return escape_unprintable(self.summary)


def refute(
    scenario: ScenarioLike,
    learner: str | None = None,
    *,
    bound: str | float | None = None,
    rate: str | float | None = None,
    trials: int | None = None,
    min_horizon: int = 1,
    jobs: int | None = None,
    out: str | os.PathLike[str] | None = None,
    set: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Refutation:
    """Search for a game in which a learner violates its bound or fails, and save that game.

    If there is no such game, save the one whose regret is closest to the bound.

    Parameters
    ----------
    scenario : str, path-like or dict
        A YAML file, the name of a bundled scenario, or a dictionary.
    learner : str, optional
        The name of a learner in the scenario. The default is the first.
    bound : str or float, optional
        A formula to test instead of the learner's own bound.
    rate : str or float, optional
        A formula to test up to a constant factor. It excludes `bound`.
    trials : int, optional
        The number of games for each sweep point and each horizon up to the scenario's.
    min_horizon : int
        The minimum number of rounds in a game, including the counterexample.
    jobs : int, optional
        The maximum number of worker processes, by default one per core. It does not affect results.
    out : str or path-like, optional
        The output directory. The default is results/NAME-refuted, or results/NAME-rate with `rate`.
    set : mapping, optional
        Values to override, by dotted key.
    progress : bool
        False to suppress progress output.

    Returns
    -------
    Refutation
        The result: `refuted` is True if the bound or rate is violated or the learner fails, and
        `counterexample` holds any game found. Print it for a summary.

    Raises
    ------
    InputError
        If the input is invalid, or there is no bound to test.

    Examples
    --------
    >>> scenario = {"horizon": 8, "function_class": "thresholds", "adversary": "stochastic"}
    >>> scenario["learners"] = {"last": "last_label"}
    >>> simlab.refute(scenario, bound=1, progress=False).refuted
    True
    """
    if bound is not None and rate is not None:
        raise InputError("`bound` and `rate` are mutually exclusive. Pass only one of the two.")
    for option, value in {"min_horizon": min_horizon, "jobs": 1 if jobs is None else jobs}.items():
        if not isinstance(value, Integral) or value < 1:
            raise InputError(f"{option} must be a positive integer, not {value!r}.")
    formula = rate if bound is None else bound
    settings = dict(set or {})
    if formula is not None:
        settings["bound"] = validate_formula(str(formula))
    if clashes := {*RATIO_COLUMNS} & {*list_statistics(rate)}:
        raise InputError(f"'{min(clashes)}' is a column of ratios.csv, so no rate can use it.")
    points = list(iter_learner_points(read_source(scenario), learner, settings))
    first = points[0].setup
    name = first.resolve_learner_name(None)
    suffix = "refuted" if rate is None else "rate"
    directory = get_default_path(f"{first.scenario.name}-{suffix}") if out is None else Path(out)
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} is a file. Set `out` to a directory for the counterexample.")

    def print_progress(text: str) -> None:
        if progress:
            print(escape_unprintable(text), file=sys.stderr, flush=True)

    search_class = BoundSearch if rate is None else RatioSearch
    groups = group_sweep_points(points, name, trials, search_class, "worst_case", int(min_horizon))
    refuter = Refuter(groups, print_progress, jobs, has_progress_bar=progress)
    with closing(refuter), _explain_replaced_adversary(first):
        violation = refuter.verify_bound() if rate is None else None
        violation = violation or refuter.find_counterexample()
        if rate is not None and not violation:
            with suppress(InfiniteRegretError):
                result = _build_rate_result(refuter, settings["bound"], directory)
            violation = refuter.get_infinite_counterexample()
        if violation:
            result = _build_counterexample_result(refuter, *violation, directory, print_progress)
            if rate is not None and violation[0].is_infinite:
                result = replace(result, verdict="rejected")
        elif rate is None:
            summary, closest = _format_not_refuted(refuter, name), _get_closest_attempt(refuter)
            result = Refutation(None, closest, refuter.game_count, directory, None, summary)
    if not result.scenario:
        result = _save_closest_game(refuter, result, directory, is_rate=rate is not None)
    return replace(result, verified_horizon=_get_verified_horizon(groups))


@contextmanager
def _explain_replaced_adversary(setup: Setup) -> Iterator[None]:
    """Add the likely cause to an `UndefinedVariableError`, if the adversary has statistics."""
    try:
        yield
    except UndefinedVariableError as error:
        if not setup.override_keys(learners={}).can_have_statistics:
            raise
        raise InputError(
            f"{error}\n`refute` replaces the adversary with its search, so a formula cannot use "
            "the adversary's statistics. Compute the number in the learner's `get_statistics`."
        ) from None


def _build_counterexample_result(
    refuter: Refuter,
    game: Counterexample,
    group: SearchGroup,
    directory: Path,
    print_progress: Callable[[str], None],
) -> Refutation:
    """Save `game` to `directory`, then shrink the game and save the result with a figure."""
    stem = directory / "counterexample"
    search, description = group.searches[len(game.labels)], _format_counterexample(game, group)
    save_game(stem, search, game, description, figure=False)
    print_progress(f"Saved it in {directory}. Shrinking it.")
    game = refuter.shrink_counterexample(game, group)
    search, description = group.searches[len(game.labels)], _format_counterexample(game, group)
    scenario = save_game(stem, search, game, description)
    lines = [f"{'FAILED' if game.failure else 'REFUTED'}. {description}"]
    if search.is_learner_random and not (game.failure or search.is_in_expectation):
        lines.append("The learner draws at random. For a bound in expectation, define is_random.")
    if not game.is_reproduced:
        lines.append("Raise `replicates` in the saved scenario until a run has that draw.")
    summary = "\n".join([*lines, _format_replay_hint(stem, search)])
    statistics = _get_closest_attempt(refuter), refuter.game_count
    return Refutation(game, *statistics, directory, scenario, summary)


def _save_closest_game(
    refuter: Refuter, result: Refutation, directory: Path, *, is_rate: bool
) -> Refutation:
    """Write the closest game's files to `directory`, and return `result` with its scenario."""
    assert refuter.closest
    (closest, group), stem = refuter.closest, directory / "worst_game"
    search = group.searches[closest.horizon]
    assert search.closest_game
    note = (
        f"Learner {group.learner!r}, {_format_game(closest.horizon, group)}: "
        f"{'mean regret' if search.is_in_expectation else 'regret'} is {closest.regret:.6g}, and "
        f"the {'formula' if is_rate else 'bound'} is {closest.bound:.6g}."
    )
    scenario = save_game(stem, search, search.closest_game, note, is_rate=is_rate)
    summary = f"{result.summary}\n{_format_replay_hint(stem, search)}"
    return replace(result, scenario=scenario, summary=summary)


def _format_replay_hint(stem: Path, search: BoundSearch) -> str:
    command = f"simlab run {shlex.quote(f'{stem}.yaml')}"
    if classes := find_unimportable_plugins(search.setup):
        command = f"simlab.run(result.scenario), since no file can name {', '.join(classes)}."
    return f"Wrote {stem.name}.csv, .yaml and .png in {stem.parent}. To see it again:\n  {command}"


def _build_rate_result(refuter: Refuter, formula: str, directory: Path) -> Refutation:
    if not refuter.closest:
        reason = _get_no_bound_reason(refuter.groups[0])
        raise InputError(f"no game has a ratio to {formula}. {reason}")
    rate = judge_rate(refuter, formula)
    ratios, (verdict, *caveats) = rate.ratios, rate.lines
    try:
        directory.mkdir(parents=True, exist_ok=True)
        ratios.write_csv(directory / "ratios.csv")
        if list_statistics(formula):
            rate.magnitudes.write_csv(directory / "magnitudes.csv")
        else:
            (directory / "magnitudes.csv").unlink(missing_ok=True)
        draw_ratios(directory / "ratios.png", ratios, rate.magnitudes, formula, verdict)
    except OSError as error:
        raise InputError(f"{verdict}\nWriting the ratios to {directory} failed: {error}.") from None
    lines = [format_ratios(ratios, formula), verdict, *caveats]
    lines += _format_search_scope(refuter.groups)
    files = "magnitudes.csv, " * bool(list_statistics(formula)) + "ratios.csv and .png"
    summary = "\n".join([*lines, f"Wrote {files} in {directory}."])
    closest, games = _get_closest_attempt(refuter), refuter.game_count
    evidence = ratios, rate.constant, rate.growth, rate.verdict
    scenario = None
    if rate.game:
        stem = directory / "worst_game"
        scenario = save_game(stem, *rate.game, verdict, is_rate=True)
        summary += f"\n{_format_replay_hint(stem, rate.game[0])}"
    result = Refutation(None, closest, games, directory, scenario, summary, *evidence)
    return replace(result, magnitudes=rate.magnitudes)


def _get_closest_attempt(refuter: Refuter) -> BoundComparison | None:
    return refuter.closest[0] if refuter.closest else None


def _format_counterexample(game: Counterexample, group: SearchGroup) -> str:
    return f"Learner {group.learner!r}, {_format_game(len(game.labels), group)}: {game}"


def _format_game(horizon: int, group: SearchGroup) -> str:
    return format_count(horizon, "round") + (f" with {group}" if group.shared_values else "")


def _format_not_refuted(refuter: Refuter, name: str) -> str:
    if not refuter.closest:
        raise InputError(
            f"learner {name!r} has no bound to refute. {_get_no_bound_reason(refuter.groups[0])} "
            "Select another learner with --learner, pass a formula with --bound, or compute the "
            "worst-case regret with `adversary: worst_case`."
        )
    closest, group = refuter.closest
    searches = [search for search in refuter.searches if search.bounded_game_count]
    horizon = max(search.setup.horizon for search in searches)
    mean = "mean " if group.searches[closest.horizon].is_in_expectation else ""
    lines = [
        f"Not refuted in {refuter.game_count:,} games of up to {format_count(horizon, 'round')}. "
        "That is evidence, and no proof.",
        *_format_verification(refuter.groups),
        f"Learner {name!r} came closest in {_format_game(closest.horizon, group)}: {mean}regret "
        f"{closest.regret:.6g} is {closest.percent_text} of its bound of {closest.bound:.6g}.",
    ]
    if closest.ratio > 1 and mean:
        lines.append("That is above it, by too little for these games to rule out chance.")
    if all(search.is_vacuous for search in searches):
        lines.append("The bound is vacuous: always predicting the middle meets it. Raise horizon.")
    if undecided := sum(search.undecided_count for search in searches):
        lines.append(
            f"Undecided in {undecided:,} games: the bound lay inside the regret's bracket."
        )
    lines += [
        f"Not tested with {other}: {_get_no_bound_reason(other)}"
        for other in refuter.groups
        if not other.has_bound
    ]
    return "\n".join([*lines, *_format_search_scope(refuter.groups)])


def _format_verification(groups: list[SearchGroup]) -> list[str]:
    """Format the exhaustive search's result: one line, or several if `groups` differ."""
    texts = {str(group): _describe_verification(group) for group in groups if group.has_bound}
    if len(texts) == len(groups) and len(distinct := set(texts.values())) == 1:
        return list(distinct)
    return [f"With {setting}: {text}" for setting, text in texts.items()]


def _describe_verification(group: SearchGroup) -> str:
    result, first = group.verification, group.min_horizon
    if result.horizon is None:
        return f"Nothing is proved: {result.obstacle or 'the shortest games have no bound.'}"
    start = f"from T = {first:,} " if first > 1 else ""
    ending = f" The proof ends there: {result.obstacle}" if result.obstacle else ""
    return (
        f"No stream of {result.scope} breaks the bound {start}up to T = {result.horizon:,}.{ending}"
    )


def _get_verified_horizon(groups: list[SearchGroup]) -> int | None:
    """Return the minimum verified horizon of `groups`, excluding those known to have no bound."""
    tested = [group for group in groups if group.has_bound or not group.searched_horizons]
    return min((group.verification.horizon or 0 for group in tested), default=0) or None


def _get_no_bound_reason(group: SearchGroup) -> str | None:
    return group.searches[group.setup.horizon].no_bound_reason


def _format_search_scope(groups: list[SearchGroup]) -> list[str]:
    """Return lines that list the swept keys, and the settings that all `groups` share."""
    settings = list(map(_format_settings, groups))
    common = [item for item in settings[0].items() if all(item in s.items() for s in settings)]
    fixed = [f"{key} = {value}" for key, value in common]
    keys = ", ".join(groups[0].shared_values)
    lines = [f"Tried all {len(groups)} settings of {keys}."] if len(groups) > 1 else []
    return [*lines, f"Held fixed: {'; '.join(fixed)}."]


def _format_settings(group: SearchGroup) -> dict[str, str]:
    setup, scenario = group.setup, group.setup.scenario
    bounds = np.array(setup.bounds).T.tolist()
    settings: dict[str, Any] = {"label_range": setup.label_range, "bounds": bounds}
    if setup.dimension > 1:
        pairs = np.unique(bounds, axis=0).tolist()
        settings["bounds"] = pairs[0] if len(pairs) == 1 else bounds
        settings["dimension"] = setup.dimension
    for role in ("loss", "function_class", "predictor"):
        if spec := getattr(scenario, role):
            defaults = get_parameter_model(spec.plugin).model_fields
            settings[role] = spec.name
            for key, value in spec.keys.items():
                is_name_only = isinstance(value, Spec) and not value.keys
                plain_value = value.name if is_name_only else to_plain_data(value)
                if key in defaults and plain_value != defaults[key].default:
                    settings[f"{role}.{key}"] = plain_value
    timing = to_plain_data(scenario.timing)
    settings |= {f"timing.{key}": value for key, value in timing.items() if value}
    return {key: textwrap.shorten(as_yaml(value), 60) for key, value in settings.items()}
