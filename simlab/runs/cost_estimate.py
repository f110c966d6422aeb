"""Estimates of a run's time and memory, and of the number of workers that fit in memory."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from math import inf, prod
from pathlib import Path
from typing import NamedTuple

import psutil

from simlab.core.cost import Cost
from simlab.loading.attribution import format_error
from simlab.plugins.adversary import is_committed
from simlab.runs.game.cost import CostBreakdown, estimate_game_costs
from simlab.scenario.setup import Setup
from simlab.scenario.study import Study

_PROCESS_OVERHEAD = Cost(memory=2.5e8)  # Python and the libraries
_WARNING_SECONDS = 1800
_USABLE_MEMORY_FRACTION = 0.8  # of the machine's memory
_MAX_MEMORY_RATIO = 1.5  # of estimated to total memory; estimation error cannot explain more
_SAMPLE_SIZE = 32  # sweep points sampled for each doubling of the horizon
_PROCESS_CGROUP_FILE = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # of cgroups v2, and of v1

type GameCounter = Callable[[], Mapping[str, float]]
"""A function that returns each learner's number of games at one sweep point."""


class ResourceAssessment(NamedTuple):
    """A worker count and warnings. `memory_error` is set if a game cannot fit in memory."""

    worker_count: int
    warnings: list[str]
    memory_error: str | None
    max_game_seconds: float = inf
    """The estimated duration of the slowest game, including its best-loss computation."""


class CostEstimate:
    """A run's cost, extrapolated from a bounded reservoir sample of its sweep points."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._rng = random.Random(0)
        self._counts: Counter[int] = Counter()
        self._samples: dict[int, list[tuple[Setup, Mapping[str, float]]]] = defaultdict(list)

    def add(self, setup: Setup, count_games: GameCounter) -> None:
        bucket = setup.horizon.bit_length()
        self._counts[bucket] += 1
        sample = self._samples[bucket]
        if len(sample) < _SAMPLE_SIZE:
            sample.append((setup, count_games()))
        elif (index := self._rng.randrange(self._counts[bucket])) < _SAMPLE_SIZE:
            sample[index] = setup, count_games()

    def assess_resources(
        self, jobs: int | None, cores: int, *, is_local: bool = True
    ) -> ResourceAssessment:
        """Assess resources for `jobs` workers, or the maximum that fits in memory if None.

        If `is_local` is False, only the time is assessed.
        """
        workers = (jobs or cores) if is_local else 1
        try:
            games, totals, count = self._compute_totals()
        except Exception as error:  # in a plugin's rough_cost
            warning = f"There is no estimate of this run's cost: {format_error(error)}"
            return ResourceAssessment(workers, [warning], None)
        if not games:
            return ResourceAssessment(workers, [], None, 0)
        workers = min(workers, max(round(count), 1))
        largest = max(games, key=lambda game: _sum_costs(game).memory)
        result = ResourceAssessment(workers, [], None)
        if is_local:
            result = _assess_memory(largest, workers, bool(jobs))
        max_seconds = max(_sum_costs(game).seconds for game in games)
        warnings = result.warnings + _list_time_warnings(totals, max_seconds, result.worker_count)
        return result._replace(warnings=warnings, max_game_seconds=max_seconds)

    def _compute_totals(self) -> tuple[list[CostBreakdown], CostBreakdown, float]:
        """Return the sampled games' costs, the run's total cost breakdown and its game count."""
        games, totals, count = [], defaultdict[str, Cost](Cost), 0.0
        points_per_stream = _count_combinations(self._study, ("learners.", "predictor", "timing"))
        for bucket, sample in self._samples.items():
            for setup, counts in sample:
                is_shared = is_committed(setup.scenario.adversary.plugin, "label")
                streams = setup.scenario.replicates / points_per_stream if is_shared else inf
                solve_fraction = min(streams / sum(counts.values()), 1)
                for name, game in estimate_game_costs(setup, counts).items():
                    weight = counts[name] * self._counts[bucket] / len(sample)
                    fractions = 1, 1, solve_fraction
                    for (label, cost), fraction in zip(game.items(), fractions, strict=True):
                        if not (isinstance(cost, Cost) and 0 <= cost.seconds + cost.memory < inf):
                            raise TypeError(f"{cost!r}, for {label}, is not a finite simlab.Cost")
                        totals[label] += cost * (weight * fraction)
                    games.append(game)
                    count += weight
        return games, totals, count


def estimate_study_cost(study: Study) -> CostEstimate:
    """Estimate the cost of all games of `study`, including stored games."""
    estimate = CostEstimate(study)
    for point in study.iter_points():
        estimate.add(point.setup, partial(_count_distinct_games, study, point.setup))
    return estimate


def _count_distinct_games(study: Study, setup: Setup) -> dict[str, float]:
    """Return each learner's game count at `setup`, divided among the points that share a game."""
    counts, names = {}, setup.scenario.learners
    for name in names:
        prefixes = tuple(f"learners.{other}." for other in names if other != name)
        counts[name] = setup.scenario.replicates / _count_combinations(study, prefixes)
    return counts


def get_memory_limit() -> float:
    """Return the minimum of the physical memory and this process's cgroup limits, in bytes."""
    sizes = [psutil.virtual_memory().total]
    lines = _PROCESS_CGROUP_FILE.read_text().splitlines() if _PROCESS_CGROUP_FILE.exists() else ()
    for line in lines:
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for controller in _LIMIT_FILES.keys() & controllers.split(","):
            for ancestor in (group, *group.parents):  # SLURM sets the limit on a parent cgroup.
                with suppress(OSError, ValueError):
                    file = _CGROUP_ROOT / controllers / ancestor / _LIMIT_FILES[controller]
                    sizes.append(int(file.read_text()))
    return float(min(sizes))


def _count_combinations(study: Study, prefixes: tuple[str, ...]) -> int:
    """Count the value combinations of the axes whose keys all start with one of `prefixes`."""
    axes = [axis for axis in study.axes if all(f"{key}.".startswith(prefixes) for key in axis)]
    return prod(len(next(iter(axis.values()))) for axis in axes)


def _sum_costs(game: CostBreakdown) -> Cost:
    """Sum the costs in `game`, including memory, since the learner stays loaded during solving."""
    return sum(game.values(), _PROCESS_OVERHEAD)


def _assess_memory(game: CostBreakdown, workers: int, is_explicit: bool) -> ResourceAssessment:
    required, memory = _sum_costs(game).memory, get_memory_limit()
    max_workers = int(_USABLE_MEMORY_FRACTION * memory / required)
    if workers <= max_workers:
        return ResourceAssessment(workers, [], None)
    largest = max(game, key=lambda label: game[label].memory)
    if not max_workers:
        hint = f"{game[largest].remedy} Lower the horizon, or use a larger machine.".lstrip()
    elif is_explicit:
        hint = f"{workers} workers may not fit: give --jobs {max_workers}."
    else:
        hint = f"So it plays {max_workers} at a time, and not {workers}."
    message = (
        f"A game needs about {_format_number(required / 1e9)} GB, mostly for {largest}, "
        f"and this machine has {_format_number(memory / 1e9)} GB. {hint}"
    )
    workers = workers if is_explicit else max(max_workers, 1)
    if required > _MAX_MEMORY_RATIO * memory:
        return ResourceAssessment(workers, [], message)
    return ResourceAssessment(workers, [message], None)


def _list_time_warnings(totals: CostBreakdown, max_seconds: float, workers: int) -> list[str]:
    total = _sum_costs(totals).seconds
    if (wall_seconds := max(total / workers, max_seconds)) <= _WARNING_SECONDS:
        return []
    largest, cost = max(totals.items(), key=lambda item: item[1].seconds)
    cores = "one core" if workers == 1 else f"{workers} cores"
    hint = f"{cost.remedy} A lower horizon, or fewer games, would shorten it.".lstrip()
    return [
        f"This run may take about {_format_duration(wall_seconds)} on {cores}, "
        f"{cost.seconds / total:.0%} of it for {largest}. {hint}"
    ]


def _format_duration(seconds: float) -> str:
    for unit, length in (("years", 365 * 86400), ("days", 86400), ("hours", 3600)):
        if seconds >= 2 * length:
            return f"{_format_number(seconds / length)} {unit}"
    return f"{_format_number(seconds / 60)} minutes"


def _format_number(number: float) -> str:
    return f"{float(f'{number:.2g}'):,.12g}"
