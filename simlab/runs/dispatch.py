"""The loop that submits batches of tasks to an executor."""

from collections import defaultdict, deque
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from simlab.runs.executors.tasks import BATCH_SECONDS, Executor, Job, SolveTask, Task
from simlab.runs.job_tracker import JobTracker
from simlab.runs.plan import Plan

_MAX_BATCH_SIZE = 256
_POLL_SECONDS = 0.1


class Dispatcher:
    """A task scheduler that runs solve tasks before jobs, to limit the streams held in memory.

    Batch sizes adapt to the measured task duration. The jobs of one sweep point and replicate share
    a batch, unless that would leave a worker idle.
    """

    def __init__(self, plan: Plan, tracker: JobTracker) -> None:
        self._tracker = tracker
        self._new_jobs = filter(tracker.validate_job, plan.iterate_jobs())
        self._remaining_count = plan.job_count
        self._queues: dict[type, deque[Any]] = {Job: deque(), SolveTask: tracker.solve_queue}
        self._batch_sizes: dict[type, int] = defaultdict(lambda: 1)

    def run_tasks(self, executor: Executor) -> None:
        """Submit batches until no task remains or `executor.capacity` is 0."""
        pending: dict[Future[Any], list[Task]] = {}
        try:
            while True:
                while len(pending) < (capacity := executor.capacity):
                    if not (batch := self._build_batch(capacity)):
                        break
                    if len(pending) % 2:  # Two workers then compile different learners first.
                        batch.reverse()
                    pending[executor.submit(batch)] = batch
                if not pending:
                    return
                for future in wait(pending, _POLL_SECONDS, FIRST_COMPLETED).done:
                    self._handle_outcomes(pending.pop(future), *executor.get_result(future)[:2])
                self._tracker.save_if_due()
        finally:
            self._tracker.save()  # Commit the finished games, also on KeyboardInterrupt.

    def _build_batch(self, capacity: int) -> list[Task]:
        if (queue := self._queues[SolveTask]) or self._tracker.is_full:
            return [queue.popleft() for _ in range(min(self._batch_sizes[SolveTask], len(queue)))]
        size = min(self._batch_sizes[Job], self._remaining_count // (2 * capacity))
        jobs, batch = self._queues[Job], list[Any]()
        for _ in range(min(-(-self._remaining_count // capacity), _MAX_BATCH_SIZE)):
            if (job := jobs.popleft() if jobs else next(self._new_jobs, None)) is None:
                break
            if batch and len(batch) >= size and not job.is_same_group(batch[-1]):
                jobs.appendleft(job)
                break
            batch.append(job)
        self._remaining_count -= len(batch)
        return batch

    def _handle_outcomes(self, batch: list[Task], outcomes: list[Any], seconds: float) -> None:
        for task, outcome in zip(batch, outcomes, strict=False):
            self._tracker.handle_outcome(task, outcome)
        kind, unstarted = type(batch[0]), batch[len(outcomes) :]
        self._queues[kind].extendleft(reversed(unstarted))
        self._remaining_count += len(unstarted) * (kind is Job)
        target_size = int(len(outcomes) / max(seconds, 1e-6) * BATCH_SECONDS / 2)
        self._batch_sizes[kind] = max(1, min(target_size, 4 * len(outcomes), _MAX_BATCH_SIZE))
