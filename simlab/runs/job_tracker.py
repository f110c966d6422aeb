"""Handling of task outcomes: queueing solve tasks, storing games and recording failures."""

import logging
import time
from collections import deque
from typing import Any, NamedTuple

from simlab.loading.inputs import InputStates, record_input
from simlab.runs.executors.tasks import (
    Job,
    MismatchOutcome,
    Outcome,
    PlayOutcome,
    SolveOutcome,
    SolveTask,
    Task,
    TaskFailure,
)
from simlab.runs.plan import Plan
from simlab.runs.progress import ProgressReporter
from simlab.runs.store.database import Store, StoredGame
from simlab.runs.store.environment import get_environment
from simlab.runs.store.reuse import describe_modified_file

_MAX_LISTED_FAILURES = 1000
_SAVE_INTERVAL_SECONDS = 0.1
_MAX_PENDING_BYTES = 2**26
_CODE_CHANGED_WARNING = (
    "simlab or a numeric library has changed on disk since this process started, so new games are "
    "not kept for later commands. Restart the process."
)


class _Solution(NamedTuple):
    best_losses: str
    prefix: str
    inputs: InputStates


class JobTracker:
    """A buffer that holds each played game until its stream is solved, and then stores the game."""

    def __init__(self, plan: Plan, store: Store, progress: ProgressReporter) -> None:
        self.solve_queue: deque[SolveTask] = deque()
        self.finished_count = 0
        self.failures: list[dict[str, Any]] = []
        self.notes: list[str] = []
        self.mismatch = ""
        """The first difference that a cross-check found between compiled code and Python."""
        self._compiled_count = 0
        self._plan = plan
        self._store = store
        self._progress = progress
        self._pending_games: dict[str, list[tuple[Job, PlayOutcome]]] = {}
        self._pending_bytes = 0
        self._failed_streams: dict[str, str] = {}
        self._last_save_time = time.monotonic()
        self._is_dirty = False

    @property
    def is_full(self) -> bool:
        """True if the pending games exceed `_MAX_PENDING_BYTES`, so that no job should start."""
        return self._pending_bytes > _MAX_PENDING_BYTES

    def validate_job(self, job: Job) -> bool:
        """Return True if the files of `job` are unmodified. Otherwise record a failure."""
        if error := self._find_modified_file(job):
            self._fail_job(job, error)
        return not error

    def handle_outcome(self, task: Task, outcome: Outcome) -> None:
        job = task if isinstance(task, Job) else task.job
        accesses = outcome.accesses if isinstance(outcome, PlayOutcome | SolveOutcome) else None
        if error := accesses and self._plan.reuse.find_conflict(accesses):
            outcome = TaskFailure(error)
        match task, outcome:
            case Job(), PlayOutcome():
                self._handle_play_outcome(job, outcome)
            case Job(), TaskFailure(message):
                self._fail_job(job, message)
            case Job(), MismatchOutcome(message):
                self.mismatch = self.mismatch or message
            case SolveTask(stream=stream), SolveOutcome():
                self._handle_solve_outcome(job, stream.key, outcome)
            case SolveTask(stream=stream), TaskFailure(message):
                self._failed_streams[stream.key] = message
                for pending_job, _ in self._pop_pending(stream.key):
                    self._fail_job(pending_job, message)

    def discard_compiled_games(self) -> int:
        """Delete the plan's games that have a compiled user class, including those of earlier runs.

        Return the number of other games that this tracker has finished.
        """
        for entry in self._plan.iterate_entries():
            for learner in entry.variants:
                self._store.delete(entry.games[learner].key)
        return self.finished_count - self._compiled_count

    def save_if_due(self) -> None:
        if time.monotonic() > self._last_save_time + _SAVE_INTERVAL_SECONDS:
            self.save()

    def save(self) -> None:
        if self._is_dirty and not get_environment().has_changed():
            self._store.commit()
        elif self._is_dirty and not self.notes:
            self.notes.append(_CODE_CHANGED_WARNING)
            logging.getLogger("simlab").warning(_CODE_CHANGED_WARNING)
        self._is_dirty = False
        self._last_save_time = time.monotonic()

    def _handle_play_outcome(self, job: Job, outcome: PlayOutcome) -> None:
        key = outcome.stream.key
        if key in self._failed_streams:
            self._fail_job(job, self._failed_streams[key])
            return
        if key not in self._pending_games:
            solution, is_trusted = self._find_solution(key)
            if solution and is_trusted:
                self._finish_job(job, outcome, solution)
                return
            self.solve_queue.append(SolveTask(job, outcome.stream, solution and solution.prefix))
        stream = outcome.stream._replace(examples=None, labels=None)
        self._pending_games.setdefault(key, []).append((job, outcome._replace(stream=stream)))
        self._pending_bytes += _estimate_bytes(outcome)

    def _find_solution(self, key: str) -> tuple[_Solution | None, bool]:
        """Return the newest valid solution under `key`, and whether its origin is trusted."""
        for origin, (best, prefix) in self._store.get(key):
            if (inputs := self._plan.reuse.get_inputs(origin)) is not None:
                return _Solution(best, prefix, inputs), origin in self._store.trusted_origins
        return None, False

    def _handle_solve_outcome(self, job: Job, key: str, outcome: SolveOutcome) -> None:
        best, inputs = outcome.best_losses, outcome.accesses.inputs
        if best is None and (stored := self._find_solution(key)[0]):
            best, inputs = stored.best_losses, stored.inputs | inputs
        assert best
        if not self._find_modified_file(job):
            comparator = self._plan.get_entry(job.point_id).comparator
            origin = self._plan.reuse.get_origin(comparator, "", inputs)
            self._store.put(key, 0, origin, [best, outcome.prefix])
        for pending in self._pop_pending(key):
            self._finish_job(*pending, _Solution(best, outcome.prefix, inputs))

    def _pop_pending(self, key: str) -> list[tuple[Job, PlayOutcome]]:
        games = self._pending_games.pop(key)
        self._pending_bytes -= sum(_estimate_bytes(outcome) for _, outcome in games)
        return games

    def _finish_job(self, job: Job, outcome: PlayOutcome, solution: _Solution) -> None:
        if error := self._find_modified_file(job):
            self._fail_job(job, error)
            return
        inputs = dict(outcome.accesses.inputs)
        for name, state in solution.inputs.items():
            record_input(inputs, name, state)
        entry = self._plan.get_entry(job.point_id)
        origin = self._plan.reuse.get_origin(entry.games[job.learner], job.learner, inputs)
        prefix = outcome.prefix and outcome.prefix._replace(best_digest=solution.prefix)
        stored = StoredGame(outcome.record, solution.best_losses, prefix, len(outcome.round_chunks))
        self._store.add_game(job.key, job.replicate, origin, stored, outcome.round_chunks)
        self._is_dirty = True
        self.finished_count += 1
        self._compiled_count += job.learner in entry.variants
        self._progress.advance(job.horizon)

    def _fail_job(self, job: Job, message: str) -> None:
        failure = {
            "learner": job.learner,
            "replicate": job.replicate,
            "values": self._plan.get_entry(job.point_id).values,
            "message": self._find_modified_file(job) or message,
            "command": self._plan.format_replay_command(job),
        }
        if len(self.failures) < _MAX_LISTED_FAILURES:
            self.failures.append(failure)
        self._progress.report_failure(failure, job.horizon)

    def _find_modified_file(self, job: Job) -> str | None:
        """Return an error message if a file of `job` was modified during the run."""
        files = self._plan.get_entry(job.point_id).games[job.learner].files
        modified = next(filter(self._plan.identities.files.is_modified, files), None)
        return describe_modified_file(modified) if modified else None


def _estimate_bytes(outcome: PlayOutcome) -> int:
    return 2**12 + len(outcome.record) + sum(map(len, outcome.round_chunks))
