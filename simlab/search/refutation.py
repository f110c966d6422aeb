"""Search for a counterexample to a learner's bound, in increasing order of horizon."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import Any

import numpy as np

from simlab.core.errors import InputError
from simlab.plugins.searching import SearchingAdversary, fixed_stream
from simlab.runs.progress import ProgressReporter
from simlab.scenario.assignments import as_yaml
from simlab.scenario.study import SweepPoint
from simlab.search.bound_search import (
    BoundComparison,
    BoundSearch,
    Counterexample,
    make_search_setup,
)
from simlab.search.parallel import SearchExecutor, SearchFactory, SearchTask
from simlab.search.ratio_search import RatioSearch
from simlab.search.shrinking import Shrinker
from simlab.search.verification import DEFAULT_STATES, Verification, verify_bound

_MAX_TRIALS = 3000
_TRIALS_PER_ROUND = 100  # A very short game has few distinct streams.
_ROUND_BUDGET = 2 * 10**6  # The rounds of all trials at one horizon.
_MIN_TRIALS = 30
_TRIAL_OVERHEAD_ROUNDS = 500  # for the estimate of the remaining time
# A rate needs horizons beyond the scenario's. Fewer trials would skip some initial strategies.
_EXTENSION_TRIAL_RANGE = 24, 60
_MAX_EXACT_POINTS = 4096  # more may need fractions that are too long to write
_STREAM_KEYS = ("horizon", "adversary", "noise", "replicates", "record", "description")


class SearchGroup:
    """A group of sweep points that differ only in searched parameters, with shared searches."""

    def __init__(
        self,
        points: list[SweepPoint],
        learner: str,
        trials: int | None,
        create_search: SearchFactory,
        searcher: str,
        min_horizon: int = 1,
    ) -> None:
        self.sweep_points, self.learner = points, learner
        self._trial_count, self.create_search, self._searcher = trials, create_search, searcher
        self.setup = max((point.setup for point in points), key=lambda setup: setup.horizon)
        self.shared_values = {
            key: value
            for key, value in points[0].values.items()
            if key != "horizon" and all(point.values[key] == value for point in points)
        }
        """The value of each swept parameter that is equal at all the sweep points."""
        self.searches: dict[int, BoundSearch] = {}
        """The search at each horizon."""
        self.min_horizon, self.searched_horizons = min_horizon, set[int]()
        self.verification = Verification()
        if min_horizon > self.setup.horizon:
            raise InputError(
                f"min_horizon {min_horizon:,} exceeds the horizon {self.setup.horizon:,}. "
                "Reduce `min_horizon`."
            )
        self._add_search(self.setup.horizon)  # An invalid scenario raises here.

    def __str__(self) -> str:
        return ", ".join(f"{key} = {value}" for key, value in self.shared_values.items())

    @property
    def game_count(self) -> int:
        return sum(search.game_count for search in self.searches.values())

    @property
    def has_bound(self) -> bool:
        return any(search.bounded_game_count for search in self.searches.values())

    def list_halved_horizons(self) -> set[int]:
        """Return the horizon and its repeated halves, since a learner's tuning depends on T."""
        longest = self.setup.horizon
        return {-(-longest // 2**power) for power in range(longest.bit_length())}

    def get_search(self, horizon: int) -> BoundSearch | None:
        """Return the search at `horizon`, or None if `horizon` is too short or invalid."""
        if horizon >= self.min_horizon and horizon not in self.searches:
            with suppress(InputError):
                self._add_search(horizon)
        return self.searches.get(horizon)

    def count_trials(self, horizon: int) -> int:
        if horizon > self.setup.horizon:
            return int(np.clip(self._trial_count or _MAX_TRIALS, *_EXTENSION_TRIAL_RANGE))
        if self._trial_count is not None:
            return self._trial_count
        limit = max(min(_TRIALS_PER_ROUND * horizon, _ROUND_BUDGET // horizon), _MIN_TRIALS)
        return min(limit, _MAX_TRIALS)

    def verify_bound(self, max_states: int) -> Counterexample | None:
        """Search the shortest horizons exhaustively, reducing `max_states` for few trials."""
        fraction = min((self._trial_count or _MAX_TRIALS) / _MAX_TRIALS, 1)
        horizons = range(self.min_horizon, self.setup.horizon + 1)
        self.verification = verify_bound(self.get_search, horizons, int(fraction * max_states))
        return self.verification.counterexample

    def evaluate_scenario_streams(self, horizon: int) -> Iterator[Counterexample | None]:
        """Test the streams of the scenario's configured adversary at `horizon`."""
        for setup in (point.setup for point in self.sweep_points if point.setup.horizon == horizon):
            adversary, search = setup.scenario.adversary, self.get_search(horizon)
            if not search or issubclass(adversary.plugin, SearchingAdversary):
                continue
            if setup.metadata.sleeping:
                continue
            setup = setup.override_keys(predictor=search.setup.scenario.predictor)  # with no search
            examples, labels = BoundSearch(setup, self.learner).extract_stream(adversary)
            if examples.dtype != object or len(set(examples)) <= _MAX_EXACT_POINTS:
                yield search.evaluate_attack(fixed_stream(examples, labels))

    def _add_search(self, horizon: int) -> None:
        setup = make_search_setup(self.setup, horizon, self.count_trials(horizon), self._searcher)
        self.searches[horizon] = self.create_search(setup, self.learner)
        self.searches[horizon].has_default_trials = self._trial_count is None


def group_sweep_points(
    points: Iterable[SweepPoint],
    learner: str,
    trials: int | None,
    search: type[BoundSearch],
    searcher: str,
    min_horizon: int = 1,
) -> list[SearchGroup]:
    """Partition `points` into groups that share searches. `searcher` is the default adversary."""
    groups: dict[str, list[SweepPoint]] = {}
    for point in points:
        groups.setdefault(_compute_group_key(point), []).append(point)
    horizons = sum(
        2 * len(group) + max(point.setup.horizon for point in group).bit_length() + 2
        for group in groups.values()
    )
    create_search = partial(search, test_count=horizons)
    return [
        SearchGroup(group, learner, trials, create_search, searcher, min_horizon)
        for group in groups.values()
    ]


def _compute_group_key(point: SweepPoint) -> str:
    setup = point.setup
    searches = issubclass(setup.scenario.adversary.plugin, SearchingAdversary)
    chosen_keys = set(_STREAM_KEYS) - ({"adversary"} if searches else set())
    values = {
        key: str(value)
        for key, value in point.values.items()
        if key.split(".")[0] not in chosen_keys
    }
    stream: dict[str, Any] = {
        "labels": setup.label_range,
        "bounds": np.array(setup.bounds).tolist(),
    }
    return as_yaml(values | stream)


class Refuter:
    """A search of all sweep points at doubling horizons, with counterexample shrinking."""

    def __init__(
        self,
        groups: list[SearchGroup],
        report_progress: Callable[[str], None],
        jobs: int | None = 1,
        *,
        has_progress_bar: bool = False,
    ) -> None:
        self.groups, self._report_progress = groups, report_progress
        self._executor, self._has_progress_bar = SearchExecutor(jobs), has_progress_bar

    def close(self) -> None:
        self._executor.close()

    @property
    def searches(self) -> list[BoundSearch]:
        return [search for group in self.groups for search in group.searches.values()]

    @property
    def game_count(self) -> int:
        """The number of games that had a bound."""
        return sum(search.bounded_game_count for search in self.searches)

    @property
    def closest(self) -> tuple[BoundComparison, SearchGroup] | None:
        attempts = [
            (search.closest, group)
            for group in self.groups
            for search in group.searches.values()
            if search.closest
        ]
        return max(attempts, key=lambda pair: pair[0].ratio, default=None)

    def verify_bound(self) -> tuple[Counterexample, SearchGroup] | None:
        """Search each group exhaustively, and return the first (counterexample, group) pair."""
        self._report_progress("Searching the shortest games exhaustively.")
        for group in self.groups:
            if result := group.verify_bound(DEFAULT_STATES // len(self.groups)):
                return result, group
        return None

    def find_counterexample(self) -> tuple[Counterexample, SearchGroup] | None:
        """Return the (counterexample, group) pair with the minimum horizon."""
        tasks = [
            (group, horizon)
            for group in self.groups
            for horizon in group.list_halved_horizons()
            | {group.min_horizon, *range(1, min(group.setup.horizon, 4))}
            | {point.setup.horizon for point in group.sweep_points}
        ]
        with closing(self._iter_searches(sorted(tasks, key=lambda task: task[1]))) as searches:
            for group, search in searches:
                streams = group.evaluate_scenario_streams(search.setup.horizon)
                if result := search.counterexample or next(filter(None, streams), None):
                    return result, group
        return None

    def get_infinite_counterexample(self) -> tuple[Counterexample, SearchGroup] | None:
        """Return a (counterexample, group) pair with infinite regret, if a search has found one."""
        for group in self.groups:
            for search in group.searches.values():
                if search.counterexample and search.counterexample.is_infinite:
                    return search.counterexample, group
        return None

    def shrink_counterexample(self, result: Counterexample, group: SearchGroup) -> Counterexample:
        """Bisect the horizon of `result` with new searches in `group`, then simplify the stream."""
        passed = max(
            n for n in {group.min_horizon - 1, *group.searched_horizons} if n < len(result.labels)
        )
        while len(result.labels) - passed > max(len(result.labels) // 8, 1):
            middle = (passed + len(result.labels)) // 2
            shorter = self.search_horizon(group, middle)
            result, passed = (shorter, passed) if shorter else (result, middle)

        def test_candidate(stream: Counterexample) -> Counterexample | None:
            if not (search := group.get_search(len(stream.labels))):
                return None
            if result.failure:
                return search.find_failure(stream)
            simpler = search.evaluate_attack(stream.attack)
            return None if simpler and simpler.failure else simpler

        games = group.count_trials(max(len(result.labels), _MIN_TRIALS)) // 2
        return Shrinker(result, test_candidate, lambda: group.game_count, group.setup).shrink(games)

    def search_horizons(self, tasks: Iterable[tuple[SearchGroup, int]]) -> None:
        """Run the independent search of each (group, horizon) pair in `tasks`."""
        list(self._iter_searches(tasks))

    def search_horizon(self, group: SearchGroup, horizon: int) -> Counterexample | None:
        self.search_horizons([(group, horizon)])
        return group.searches[horizon].counterexample if horizon in group.searches else None

    def _iter_searches(
        self, tasks: Iterable[tuple[SearchGroup, int]]
    ) -> Generator[tuple[SearchGroup, BoundSearch]]:
        """Run the search of each valid entry of `tasks`, and yield (group, search) in order."""
        pairs = [
            (group, search) for group, n in dict.fromkeys(tasks) if (search := group.get_search(n))
        ]
        horizons = [(group, search.setup.horizon) for group, search in pairs]
        rounds = [group.count_trials(n) * (n + _TRIAL_OVERHEAD_ROUNDS) for group, n in horizons]
        search_tasks = [SearchTask(search, group.create_search) for group, search in pairs]
        options: Any = {"is_visible": self._has_progress_bar, "unit": "searches"}
        with (
            ProgressReporter(len(pairs), sum(rounds), **options) as progress,
            closing(self._executor.run_searches(search_tasks)) as searches,
        ):
            for (group, _), round_count, search in zip(pairs, rounds, searches, strict=True):
                group.searched_horizons.add(search.setup.horizon)
                self._report_search(group, search)
                progress.advance(round_count)
                yield group, search

    def _report_search(self, group: SearchGroup, search: BoundSearch) -> None:
        prefix = f"Horizon {search.setup.horizon:,}" + (
            f", {group}" if len(self.groups) > 1 else ""
        )
        if search.counterexample:
            self._report_progress(f"{prefix}: found a counterexample.")
        elif search.closest and isinstance(search, RatioSearch):
            self._report_progress(
                f"{prefix}: regret reached {search.closest.ratio:.3g} times the formula."
            )
        elif search.closest:
            self._report_progress(
                f"{prefix}: regret reached {search.closest.percent_text} of the bound."
            )
