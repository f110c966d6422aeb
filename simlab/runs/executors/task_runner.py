"""Execution of a batch of tasks in the current process."""

import gc
import hashlib
import json
import time
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simlab.core.errors import GameError, InputError
from simlab.loading.attribution import format_error
from simlab.loading.inputs import compute_digest
from simlab.loading.user_modules import module_inputs
from simlab.plugins.overrides import is_built_in
from simlab.runs.executors.serialization import FILE_PLACEHOLDER, deserialize_setup
from simlab.runs.executors.tasks import (
    BATCH_SECONDS,
    BatchResult,
    Job,
    MismatchOutcome,
    ObservedInputs,
    Outcome,
    PlayedStream,
    PlayOutcome,
    PrefixDigest,
    ReplayTask,
    SolveOutcome,
    SolveTask,
    Task,
    TaskFailure,
)
from simlab.runs.game import recorder
from simlab.runs.game.cross_check import JobCrossCheck, MismatchError
from simlab.runs.game.runner import Transcript, run_game
from simlab.runs.store import read_tracking
from simlab.scenario.setup import Setup
lazy from simlab.runs.output.rounds import serialize_rounds

_GROUP_SECONDS = 2.0  # for the games of one sweep point and replicate, which share forecasts
_PREFIX_ROUNDS = 128
_PREFIX_SECONDS = 0.5  # the duration of a replayed prefix; less than a worker's startup time


class _LoadedSetup(NamedTuple):
    setup: Setup
    plugins: dict[str | None, list[type]]
    """The user plugins in each learner's game. Key None has those of the function class and loss.
    """


class TaskRunner:
    """A runner of task batches. On a cluster, each user file is at its full path under `mirror`."""

    def __init__(self, mirror: Path | None = None) -> None:
        self._mirror_root = mirror
        self._load_setup = lru_cache(maxsize=4)(partial(_load_setup, mirror=mirror))

    def run_batch(self, batch: list[Task]) -> BatchResult:
        """Run the tasks of `batch` in order, stopping at the time limit or the first failure."""
        start_time = time.monotonic()
        outcomes: list[Outcome] = []
        shared: dict[str, Any] = {}
        for task, next_task in zip(batch, [*batch[1:], None], strict=True):
            outcomes.append(self._run_task(task, shared))
            is_same_group = isinstance(task, Job) and task.is_same_group(next_task)
            shared = shared if is_same_group else {}
            time_limit = _GROUP_SECONDS if is_same_group else BATCH_SECONDS
            if isinstance(outcomes[-1], TaskFailure) or time.monotonic() > start_time + time_limit:
                break
        gc.collect(1)  # Reference cycles among a game's objects can hold large arrays.
        result = BatchResult(outcomes, time.monotonic() - start_time)
        return _to_client_paths(result, self._mirror_root) if self._mirror_root else result

    def _run_task(self, task: Task, shared: dict[str, Any]) -> Outcome:
        try:
            if isinstance(task, Job):
                return _run_job(self._load_setup(task.serialized_setup), task, shared)
            loaded = self._load_setup(task.job.serialized_setup)
            if isinstance(task, SolveTask):
                return _solve_stream(loaded, task)
            return _replay_prefix(loaded, task)
        except MismatchError as error:
            return MismatchOutcome(str(error))
        except (GameError, InputError) as error:
            return TaskFailure(str(error))
        except Exception as error:
            return TaskFailure(f"the game failed: {format_error(error)}")


def _load_setup(serialized: bytes, mirror: Path | None) -> _LoadedSetup:
    setup = deserialize_setup(serialized, mirror)
    learners = (None, *setup.scenario.learners)
    return _LoadedSetup(setup, {name: _list_user_plugins(setup, name) for name in learners})


def _run_job(loaded: _LoadedSetup, job: Job, shared: dict[str, Any]) -> PlayOutcome:
    setup = loaded.setup
    if job.mode != "trust":  # Do not reuse an earlier job's reference game, dry run or search.
        shared = {}
    with JobCrossCheck(job.mode):
        fields, transcript = recorder.record_play(setup, job.learner, job.replicate, shared)
    stream = shared.get("digested")
    if not (stream and np.may_share_memory(stream.labels, transcript.labels)):
        key = job.comparator_key + recorder.digest_stream(setup, job.replicate, transcript)
        stream = shared["digested"] = _extract_stream(key, transcript)
    fields["stream"] = stream.key[-16:]
    chunks, prefix = [], None
    if setup.scenario.record.rounds or setup.is_backtest:
        chunks = list(serialize_rounds(transcript, setup, job.replicate))
    if plugins := loaded.plugins[job.learner]:
        max_rounds = int(job.horizon * _PREFIX_SECONDS / max(transcript.seconds, 1e-9))
        prefix = _digest_prefix(transcript, min(max(max_rounds, _PREFIX_ROUNDS), job.horizon))
    return PlayOutcome(json.dumps(fields), chunks, stream, prefix, _collect_inputs(plugins))


def _solve_stream(loaded: _LoadedSetup, task: SolveTask) -> SolveOutcome:
    setup, job, plugins = loaded.setup, task.job, loaded.plugins[None]
    is_long = job.horizon > _PREFIX_ROUNDS
    prefix = _digest_best_prefix(setup, job, task.stream) if plugins and is_long else ""
    if prefix and prefix == task.stored_prefix:
        return SolveOutcome(None, prefix, _collect_inputs(plugins))
    best = _compute_best_losses(setup, job, task.stream, setup.checkpoints)
    if plugins and not is_long:
        prefix = _digest_numbers(best)
    losses, gaps = zip(*best, strict=True)
    text = json.dumps({"best_loss": losses, "best_loss_gap": gaps})
    return SolveOutcome(text, prefix, _collect_inputs(plugins))


def _replay_prefix(loaded: _LoadedSetup, task: ReplayTask) -> PrefixDigest:
    setup = loaded.setup
    transcript = run_game(setup, task.job.learner, task.job.replicate, rounds=task.round_count)
    prefix = _digest_prefix(transcript, task.round_count)
    if not loaded.plugins[None]:
        return prefix
    stream = _extract_stream("", transcript)
    return prefix._replace(best_digest=_digest_best_prefix(setup, task.job, stream))


def _extract_stream(key: str, transcript: Transcript) -> PlayedStream:
    return PlayedStream(key, transcript.examples, transcript.labels, transcript.game.exact)


def _compute_best_losses(
    setup: Setup, job: Job, stream: PlayedStream, rounds: tuple[int, ...]
) -> list[Any]:
    metadata = setup.metadata._replace(exact=stream.is_exact)
    setup = replace(setup, metadata=metadata, checkpoints=rounds)
    examples, labels = stream.examples[: rounds[-1]], stream.labels[: rounds[-1]]
    return recorder.solve_best_losses(setup, job.learner, job.replicate, examples, labels)


def _digest_best_prefix(setup: Setup, job: Job, stream: PlayedStream) -> str:
    rounds = (_PREFIX_ROUNDS,) if job.horizon > _PREFIX_ROUNDS else setup.checkpoints
    with suppress(GameError):  # A function class may support only the scenario's checkpoints.
        return _digest_numbers(_compute_best_losses(setup, job, stream, rounds))
    return ""


def _digest_prefix(transcript: Transcript, count: int) -> PrefixDigest:
    columns = [transcript.examples, transcript.predictions, transcript.labels, transcript.mistakes]
    arrays = [column[:count] for column in columns if column is not None]
    arrays.append(transcript.game.loss.value(arrays[1], arrays[2]))
    if count == transcript.game.horizon and transcript.bound is not None:
        arrays.append(np.array([transcript.bound]))
    arrays += [np.array([value]) for value in transcript.statistics.values()]
    return PrefixDigest(count, compute_digest(list(map(_digest_numbers, arrays))))


def _digest_numbers(numbers: Any) -> str:
    """Hash `numbers` to 11 digits, since later digits depend on the CPU and batch boundaries."""
    floats = np.ascontiguousarray(numbers, complex if np.iscomplexobj(numbers) else float)
    reals = floats.view(float)
    mantissas, exponents = np.frexp(np.where(np.isnan(reals), np.pi, reals))
    return hashlib.sha256(np.ldexp(mantissas.round(11), exponents) + 0.0).hexdigest()[:32]


def _list_user_plugins(setup: Setup, learner: str | None) -> list[type]:
    roles = ("function_class", "loss")
    return [
        spec.plugin
        for path, spec in setup.iter_components()
        if not is_built_in(spec.plugin)
        and (path[0] in roles if learner is None else path[0] != "learners" or path[1] == learner)
    ]


def _collect_inputs(plugins: list[type]) -> ObservedInputs:
    inputs = read_tracking.get_inputs(plugins) if plugins else {}
    return ObservedInputs(inputs, frozenset(inputs.keys() & read_tracking.written_files))


def _to_client_paths(result: BatchResult, mirror: Path) -> BatchResult:
    """Map the paths in `result` from `mirror` to client paths, and add the missing files."""

    def strip_mirror(text: str) -> str:
        return text.replace(str(mirror), "")

    outcomes = list(result.outcomes)
    for index, outcome in enumerate(outcomes):
        if isinstance(outcome, TaskFailure):
            outcomes[index] = TaskFailure(strip_mirror(outcome.message))
        elif isinstance(outcome, PlayOutcome | SolveOutcome):
            inputs, written = outcome.accesses
            inputs = {strip_mirror(name): state for name, state in inputs.items()}
            observed = ObservedInputs(inputs, frozenset(map(strip_mirror, written)))
            outcomes[index] = outcome._replace(accesses=observed)
    missing_states = (None, hashlib.sha256(FILE_PLACEHOLDER).hexdigest())
    paths = {
        Path(name.partition(":")[2]).resolve()
        for inputs in list(module_inputs.values())
        for name, state in inputs.items()
        if name.startswith("file:") and state in missing_states
    }
    missing = (Path(strip_mirror(str(path))) for path in paths if path.is_relative_to(mirror))
    return BatchResult(outcomes, result.seconds, tuple(missing))
