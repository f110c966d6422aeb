"""The game's value at every sweep point of a study, for the figures of regret."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from simlab.analysis import game_values as stored
from simlab.analysis.estimates import subsample_indices
from simlab.compiler import get_cpu_seconds
from simlab.complexity.random_labels import ExpectedRegret, SamplingBudget
from simlab.complexity.value import estimate_mean_game_value
from simlab.core.errors import InputError
from simlab.loading.attribution import attribute_plugin_errors
from simlab.loading.inputs import InputStates
from simlab.losses import Absolute
from simlab.plugins.adversary import is_committed
from simlab.plugins.overrides import is_built_in
from simlab.runs.executors.serialization import deserialize_setup, serialize_setup
from simlab.runs.executors.workers import WorkerPool
from simlab.runs.progress import log_message
from simlab.runs.store.database import TRANSIENT_PREFIX
from simlab.runs.store.identity import IdentityBuilder
from simlab.runs.store.read_tracking import get_inputs
from simlab.scenario.setup import Setup
from simlab.scenario.study import Study, SweepPoint

_MAX_SWEEP_POINTS = 200
_MAX_CHECKPOINTS = 32


class StudyGameValues:
    """The game value at each sweep point. Raises `InputError` if no point has a game value.

    Attributes
    ----------
    estimates : dict
        The estimated value, by sweep point key.
    is_storable : bool
        True if a later command can verify that the plugins' inputs are unchanged.
    skipped_count : int
        The number of sweep points that were skipped because of the time limit.
    """

    def __init__(self, study: Study, budget: SamplingBudget) -> None:
        self._study, self._identities = study, IdentityBuilder(study.directory)
        self._sweep_points = self._select_sweep_points()
        keys = {name: self._compute_key(point.setup) for name, point in self._sweep_points.items()}
        self.is_storable = not any(key.startswith(TRANSIENT_PREFIX) for key in keys.values())
        setups = {keys[name]: point.setup for name, point in self._sweep_points.items()}
        estimate = self._estimate_in_worker if self._identities.sources else _estimate_values
        estimates = estimate(setups, budget)
        self.estimates = {name: estimates[key] for name, key in keys.items() if key in estimates}
        self.skipped_count = len(self._sweep_points) - len(self.estimates)
        self._sweep_points = {name: self._sweep_points[name] for name in self.estimates}

    def to_table(self) -> pl.DataFrame:
        """Return a table with one row per sweep point and checkpoint."""
        rows: list[dict[str, Any]] = []
        for name, point in self._sweep_points.items():
            estimate = self.estimates[name]
            for index, count in enumerate(_select_checkpoints(point.setup)):
                row = {k: float(v[index]) for k, v in estimate.regret.to_columns().items()}
                rows.append({**point.values, "round": count, **row, "draws": estimate.sample_count})
        return pl.DataFrame(rows, infer_schema_length=None)

    def encode_file(self, directory: Path) -> tuple[Path, bytes]:
        values = {
            name: (np.array(_select_checkpoints(point.setup), float), self.estimates[name].regret)
            for name, point in self._sweep_points.items()
        }
        identities = self._identities
        # The manifest stores the Python version in a different format.
        packages = {k: v for k, v in identities.versions.items() if k != "python"}
        content = stored.encode_values(values, packages, identities.files.get_relative_digests())
        return stored.get_values_path(directory, self._study.to_resolved_dict()), content

    def _estimate_in_worker(
        self, setups: dict[str, Setup], budget: SamplingBudget
    ) -> dict[str, ExpectedRegret]:
        """Estimate the values of `setups` in a worker, tracking files read by user plugins."""
        # The serialized setups include the learners, so identify their sources too.
        identities = IdentityBuilder(self._study.directory)
        for setup in setups.values():
            for learner in setup.scenario.learners:
                identities.identify_game(setup, learner)
        payloads = {
            key: serialize_setup(setup, identities.sources, identities.modified_modules)
            for key, setup in setups.items()
        }
        with closing(WorkerPool(log_message, sys.path)) as workers:
            estimates, inputs = workers.call_function(_estimate_and_track_inputs, payloads, budget)
        self._identities.track_inputs(inputs)
        return estimates

    def _select_sweep_points(self) -> dict[str, SweepPoint]:
        points: dict[str, SweepPoint] = {}
        for point in self._study.iter_points():
            loss, adversary = point.setup.scenario.loss, point.setup.scenario.adversary
            if loss.plugin is Absolute and is_committed(adversary.plugin, "example"):
                points.setdefault(stored.get_point_key(point.values), point)
            if len(points) > _MAX_SWEEP_POINTS:
                raise InputError(f"the sweep has more than {_MAX_SWEEP_POINTS} points.")
        if not points:
            raise InputError("the game's value requires absolute loss and committed examples.")
        return points

    def _compute_key(self, setup: Setup) -> str:
        """Return a cache key for `setup` that excludes the learners and the Predictor's errors."""
        shared = setup.override_keys(learners={"": None}, predictor=setup.metric)
        return f"{self._identities.identify_game(shared, '').key}/{setup.scenario.replicates}"


def _estimate_and_track_inputs(
    payloads: dict[str, bytes], budget: SamplingBudget
) -> tuple[dict[str, ExpectedRegret], InputStates]:
    with attribute_plugin_errors():
        setups = {key: deserialize_setup(scenario) for key, scenario in payloads.items()}
        estimates = _estimate_values(setups, budget)
    return estimates, get_inputs(
        spec.plugin
        for setup in setups.values()
        for path, spec in setup.iter_components()
        if path[0] not in ("learners", "predictor") and not is_built_in(spec.plugin)
    )


def _estimate_values(setups: dict[str, Setup], budget: SamplingBudget) -> dict[str, ExpectedRegret]:
    """Estimate the value of each of `setups`, shortest game first, until the time limit."""
    # Checkpoints make each draw more expensive.
    shared = budget._replace(max_seconds=2 * budget.max_seconds, estimate_count=2 * len(setups))
    estimates, start_time = {}, get_cpu_seconds()
    for key, setup in sorted(setups.items(), key=lambda item: (item[1].horizon, item[1].dimension)):
        estimates[key] = estimate_mean_game_value(setup, _select_checkpoints(setup), shared)
        if budget.sample_count is None and get_cpu_seconds() - start_time > shared.max_seconds:
            break
    return estimates


def _select_checkpoints(setup: Setup) -> list[int]:
    indices = subsample_indices(len(setup.checkpoints), _MAX_CHECKPOINTS)
    return [setup.checkpoints[index] for index in indices]
