"""A run's sweep points and the jobs for its missing games, in a temporary database."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple

from simlab.backtest.driver import list_label_suffixes
from simlab.runs.cost_estimate import CostEstimate
from simlab.runs.executors.serialization import pickle_value, serialize_setup
from simlab.runs.executors.tasks import Job
from simlab.runs.game.cross_check import GameSampler, get_variant
from simlab.runs.store.identity import Identity
from simlab.runs.store.reuse import ReuseValidator
from simlab.scenario.formulas import find_variables
from simlab.scenario.parameters import is_numeric_axis, list_parameters
from simlab.scenario.study import Study, SweepPoint
from simlab.scenario.tuning import TuningChoice

_SCHEMA = """
CREATE TABLE points (entry);
CREATE TABLE jobs (key, replicate, point, learner, UNIQUE (key, replicate));
"""


class PlanEntry(NamedTuple):
    """A run's metadata for one sweep point."""

    values: dict[str, Any]
    parameters: dict[str, float | None]
    """The value of each of `Plan.parameter_columns`."""
    configured: dict[str, Any]
    point_number: int
    choices: dict[str, TuningChoice]
    horizon: int
    replicate_count: int
    games: dict[str, Identity]
    """Each learner's game identity."""
    comparator: Identity
    serialized_setup: bytes
    variants: dict[str, str]
    """Each learner's `get_variant` result, for the games that have a compiled user class."""

    @property
    def tuned_values(self) -> dict[str, dict[str, Any]]:
        """Each tuned learner's parameter values, as displayed in the tables."""
        return {learner: choice.display_values for learner, choice in self.choices.items()}


class Plan:
    """The jobs of a run. Sweep points with an identical game share one job for that game."""

    def __init__(self, study: Study, points: Iterable[SweepPoint], reuse: ReuseValidator) -> None:
        self.swept_keys = study.swept_keys
        self.reuse, self.identities = reuse, reuse.identities
        self.value_types: dict[str, set[type]] = {name: set() for name in study.swept_keys}
        self.tuned_types: dict[str, set[type]] = {name: set() for name in study.tuned_keys}
        self.job_count = self.round_count = self.max_horizon = 0
        self.records_rounds = self.has_vector_examples = self.has_vector_labels = False
        self.has_dates = self.has_series = False
        self.forces_python = False
        """True after a cross-check mismatch: compiled user classes then run as Python."""
        self.backtest_series: dict[str, None] = {}
        self.backtest_labels: dict[str, None] = {}
        """The suffix after "label" in the name of each label column."""
        self.parameter_changes: dict[str, dict[int, float | None]] = {}
        """By sweep point index, the values that differ from the manifest's scenario and axes."""
        keys = (*study.swept_keys, *study.tuned_keys)
        self.parameter_columns = [v for v in study.formula_variables if "." in v and v not in keys]
        """The parameters that formulas use, except those that have a column already."""
        self.bound_variables: dict[str, None] = {}
        self.can_have_statistics = False
        self.game_count = study.game_count
        self._base_parameters = list_parameters(study.to_resolved_dict())
        self._numeric_axes = {k for axis in study.axes for k in axis if is_numeric_axis(axis[k])}
        self.estimate = CostEstimate(study)
        self._study = study
        self._first_point = next(study.iter_points())
        self._is_replayable = study.format_replay_command(self._first_point, "", 0) is not None
        self._database = sqlite3.connect("")  # a private temporary file
        self._database.executescript(_SCHEMA)
        self.get_entry = lru_cache(maxsize=64)(self._load_entry)
        for point_id, point in enumerate(points, 1):
            self._record_schema(point)
            self._add_point(point_id, point, self._record_parameters(point))

    def iterate_entries(self) -> Iterator[PlanEntry]:
        rows = self._database.execute("SELECT entry FROM points ORDER BY rowid")
        return (pickle.loads(entry) for (entry,) in rows)

    def iterate_jobs(self) -> Iterator[Job]:
        query = "SELECT point, learner, replicate, key FROM jobs ORDER BY rowid"
        sampler = GameSampler()
        for point_id, learner, replicate, key in self._database.execute(query):
            entry = self.get_entry(point_id)
            point_fields = entry.comparator.key, entry.horizon, entry.serialized_setup
            job = Job(point_id, learner, replicate, key, *point_fields)
            variant = entry.variants.get(learner)
            if variant and self.forces_python:
                job = job._replace(mode="python")
            elif variant and sampler.select_game((learner, variant), entry.horizon):
                job = job._replace(mode="compare")
            yield job

    def format_replay_command(self, job: Job) -> str | None:
        entry = self.get_entry(job.point_id)
        point = self._first_point._replace(values=entry.values, settings=entry.configured)
        return self._study.format_replay_command(point, job.learner, job.replicate)

    def close(self) -> None:
        self._database.close()

    def _load_entry(self, point_id: int) -> PlanEntry:
        (row,) = self._database.execute("SELECT entry FROM points WHERE rowid = ?", (point_id,))
        entry: PlanEntry = pickle.loads(row[0])
        return entry

    def _add_point(self, point_id: int, point: SweepPoint, parameters: dict[str, Any]) -> None:
        setup, replicates = point.setup, point.setup.scenario.replicates
        ids = self.identities
        games = {name: ids.identify_game(setup, name) for name in setup.scenario.learners}
        comparator = ids.identify_comparator(setup)
        serialize = cache(lambda: serialize_setup(setup, ids.sources, ids.modified_modules))

        def create_job(name: str, replicate: int) -> Job:
            key = games[name].key
            return Job(point_id, name, replicate, key, comparator.key, setup.horizon, serialize())

        is_stored = {
            name: self.reuse.find_reusable(game.key, replicates, partial(create_job, name))
            for name, game in games.items()
        }
        new_count = self._database.executemany(
            "INSERT OR IGNORE INTO jobs VALUES (?, ?, ?, ?)",
            (
                (game.key, replicate, point_id, name)
                for replicate in range(replicates)
                for name, game in games.items()
                if not is_stored[name][replicate]
            ),
        ).rowcount
        if new_count:
            self.estimate.add(setup, self._count_new_jobs)
        self.job_count += new_count
        self.round_count += new_count * setup.horizon
        self.max_horizon = max(self.max_horizon, setup.horizon if new_count else 0)
        entry = PlanEntry(
            values=point.values,
            parameters=parameters,
            configured=point.settings if self._is_replayable else {},
            point_number=point.point_index,
            choices=point.choices,
            horizon=setup.horizon,
            replicate_count=replicates,
            games=games,
            comparator=comparator,
            serialized_setup=serialize() if new_count else b"",
            variants={
                name: repr(variant)
                for name, game in games.items()
                if game.plugins and (variant := get_variant(setup, name))
            },
        )
        self._database.execute("INSERT INTO points VALUES (?)", (pickle_value(entry),))

    def _count_new_jobs(self) -> dict[str, int]:
        """Return each learner's number of jobs that `job_count` does not include yet."""
        query = "SELECT learner, count(*) FROM jobs WHERE rowid > ? GROUP BY learner"
        return dict(self._database.execute(query, (self.job_count,)))

    def _record_parameters(self, point: SweepPoint) -> dict[str, float | None]:
        """Update `parameter_changes`, and return the values of `parameter_columns` at `point`."""
        values = point.setup.list_parameters()
        for name in (self._base_parameters | values).keys() - self._numeric_axes:
            if (value := values.get(name)) != self._base_parameters.get(name):
                self.parameter_changes.setdefault(name, {})[point.point_index] = value
        return {name: values.get(name) for name in self.parameter_columns}

    def _record_schema(self, point: SweepPoint) -> None:
        tuned = chain.from_iterable(c.display_values.items() for c in point.choices.values())
        types = self.value_types | self.tuned_types
        for name, value in (*point.values.items(), *tuned):
            # A seed can exceed the range of an Int64 column.
            overflows = type(value) is int and abs(value) >= 2**63
            types[name].add(str if overflows else type(value))
        self.can_have_statistics |= point.setup.can_have_statistics
        self.bound_variables |= dict.fromkeys(find_variables(point.setup.scenario.bound))
        metadata = point.setup.metadata
        if metadata.table and point.setup.is_backtest:
            self.backtest_series |= dict.fromkeys(metadata.table.series_columns)
            self.backtest_labels |= dict.fromkeys(list_label_suffixes(metadata))
        if point.setup.scenario.record.rounds:
            self.has_dates |= bool(metadata.timeline and metadata.timeline.has_dates)
            self.has_series |= bool(metadata.table and metadata.table.series_columns)
            self.records_rounds = True
            self.has_vector_examples |= point.setup.dimension > 1
            self.has_vector_labels |= bool(metadata.label_shape) or metadata.complex_labels
