"""The top level of a run: play the games missing from the store, then rebuild the tables."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import loky

from simlab.core.errors import InputError, log_warning
from simlab.results import SUMMARY_COLUMNS
from simlab.runs.dispatch import Dispatcher
from simlab.runs.executors.precompiler import Precompiler
from simlab.runs.executors.workers import WorkerPool
from simlab.runs.game.cross_check import warn_of_mismatch
from simlab.runs.job_tracker import JobTracker
from simlab.runs.output import directory
from simlab.runs.output.manifest import write_manifest
from simlab.runs.output.scenario_file import write_scenario
from simlab.runs.output.tables import write_tables
from simlab.runs.plan import Plan
from simlab.runs.progress import ProgressReporter, log_message
from simlab.runs.store.database import Store
from simlab.runs.store.identity import IdentityBuilder
from simlab.runs.store.reuse import ReuseValidator
from simlab.runs.tuning import choose_settings
from simlab.scenario.study import Study
lazy from simlab.runs.executors.cluster import ClusterExecutor
lazy from simlab.runs.executors.in_process import (
    MAX_LOCAL_HORIZON,
    MAX_TASK_SECONDS,
    InProcessExecutor,
)


@contextmanager
def play_study(
    study: Study,
    out: str | os.PathLike[str] | None,
    draw: Callable[[Path, Path], None],
    *,
    jobs: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> Iterator[Path]:
    """Run `study`, and yield its output directory while the directory is still locked.

    `out` defaults to results/NAME. `draw` writes the report, given the output and staging
    directories. `jobs` is the number of local workers: by default one per core, limited by memory.
    `scheduler` is a Dask scheduler's address or a client. Raise `InputError` if `out` is unusable
    or a game cannot fit in memory.
    """
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise InputError(f"`jobs` must be a positive integer, or None for all cores, not {jobs!r}.")
    study.check_claim_variables([n for n, dtype in SUMMARY_COLUMNS.items() if dtype.is_numeric()])
    with lock_output_directory(study, out) as (path, store), ExitStack() as stack:
        with closing(WorkerPool(log_message, sys.path)) as workers:
            reuse = ReuseValidator(store, IdentityBuilder(study.directory, path), workers)
            trackers, forces_python = [], False
            for is_pilot in [True, False] if study.tuned_keys else [False]:
                kept_count = 0
                while True:  # twice if a mismatch is found
                    points = study.iter_pilot_points() if is_pilot else study.iter_points()
                    plan = Plan(study, points, reuse)
                    stack.callback(plan.close)
                    plan.forces_python = forces_python
                    tracker = _execute_plan(plan, store, workers, jobs, scheduler, progress)
                    if not tracker.mismatch:
                        break
                    warn_of_mismatch(tracker.mismatch)
                    forces_python, kept_count = True, tracker.discard_compiled_games()
                tracker.finished_count += kept_count
                trackers.append(tracker)
                if is_pilot:
                    choose_settings(study, plan, store)
        with directory.stage_files(path) as staging:
            game_count = write_tables(plan, store, staging)
            write_manifest(study, plan, trackers, game_count, staging)
            write_scenario(study, plan.identities, path, staging)
            if not directory.reuse_report(path, staging):
                draw(path, staging)
        yield path


@contextmanager
def lock_output_directory(
    study: Study, out: str | os.PathLike[str] | None
) -> Iterator[tuple[Path, Store]]:
    """Yield the output directory and the `Store` that locks the directory and marks ownership."""
    path = directory.get_default_path(study.name) if out is None else Path(out).expanduser()
    path = path.absolute()
    with directory.translate_write_errors(path):
        directory.prepare_directory(path)
        with closing(Store(path)) as store:
            yield path, store


def _execute_plan(
    plan: Plan,
    store: Store,
    workers: WorkerPool,
    jobs: int | None,
    scheduler: Any,
    is_visible: bool,
) -> JobTracker:
    resources = plan.estimate.assess_resources(jobs, loky.cpu_count(), is_local=scheduler is None)
    if resources.memory_error:
        raise InputError(f"this run cannot fit in memory. {resources.memory_error}")
    for warning in resources.warnings:
        log_warning(warning)
    with ProgressReporter(plan.job_count, plan.round_count, is_visible=is_visible) as progress:
        tracker = JobTracker(plan, store, progress)
        if not plan.job_count:
            return tracker
        plan.reuse.log_replay_reasons()
        dispatcher = Dispatcher(plan, tracker)
        if scheduler is not None:
            with closing(ClusterExecutor(scheduler, plan.identities)) as cluster:
                dispatcher.run_tasks(cluster)
            return tracker
        # User plugins always run in workers, since they could crash this process.
        is_short = plan.max_horizon <= MAX_LOCAL_HORIZON
        is_fast = resources.max_game_seconds <= MAX_TASK_SECONDS
        if is_short and is_fast and not plan.identities.sources:
            with ExitStack() as stack:
                if resources.worker_count > 1:
                    stack.enter_context(closing(Precompiler(plan.iterate_jobs(), workers)))
                executor = InProcessExecutor(resources.worker_count, plan.round_count)
                dispatcher.run_tasks(stack.enter_context(closing(executor)))
        workers.capacity = resources.worker_count
        dispatcher.run_tasks(workers)
    return tracker
