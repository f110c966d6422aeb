"""Execution in the calling process, for runs too short to amortize starting workers."""

import signal
import threading
from concurrent.futures import Future
from contextlib import ExitStack
from importlib import import_module
from typing import Any

lazy from threadpoolctl import threadpool_limits

from simlab.compiler import get_cpu_seconds
from simlab.core.threads import are_threads_limited
from simlab.runs.executors.task_runner import TaskRunner
from simlab.runs.executors.tasks import BatchResult, Executor, Job, Task

MAX_LOCAL_HORIZON = 20_000
MAX_TASK_SECONDS = 1.0  # per task, since Ctrl-C cannot interrupt compiled code in this process
_MIN_PARALLEL_SECONDS = 3.0  # of remaining work; a worker takes about one second to start


class InProcessExecutor(Executor):
    """A synchronous executor that sets `capacity` to 0 to transfer tasks to worker processes."""

    def __init__(self, jobs: int, rounds: int) -> None:
        self._can_parallelize = jobs > 1
        self._remaining_rounds = rounds
        self._timed_rounds, self._timed_seconds = 0, 0.0
        self._started_task_types: set[type] = set()
        self._is_interrupted = False
        self._runner = TaskRunner()
        self._exit_stack = ExitStack()
        if not are_threads_limited():
            import_module("scipy.linalg")  # threadpoolctl limits only a BLAS that is loaded.
        self._exit_stack.enter_context(threadpool_limits(1))
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            previous = signal.signal(signal.SIGINT, self._handle_interrupt)
            self._exit_stack.callback(signal.signal, signal.SIGINT, previous)

    def submit(self, batch: list[Task]) -> Future[BatchResult]:
        start_time = get_cpu_seconds()
        outcomes = self._runner.run_batch(batch).outcomes
        if self._is_interrupted:
            raise KeyboardInterrupt
        seconds = get_cpu_seconds() - start_time
        rounds = sum(task.horizon for task in batch[: len(outcomes)] if isinstance(task, Job))
        self._remaining_rounds -= rounds
        # The first batch of each task type includes import time, so it is not timed.
        if type(batch[0]) in self._started_task_types:
            self._timed_rounds += rounds
            self._timed_seconds += seconds
        self._started_task_types.add(type(batch[0]))
        is_slow = seconds > MAX_TASK_SECONDS * len(outcomes)
        if is_slow or (self._can_parallelize and self._needs_workers()):
            self.capacity = 0
        future: Future[BatchResult] = Future()
        future.set_result(BatchResult(outcomes, seconds))
        return future

    def close(self) -> None:
        self._exit_stack.close()

    def _needs_workers(self) -> bool:
        seconds = self._timed_seconds
        if seconds < _MIN_PARALLEL_SECONDS / 10:
            return False
        return seconds * self._remaining_rounds > _MIN_PARALLEL_SECONDS * self._timed_rounds

    def _handle_interrupt(self, *_: Any) -> None:
        # Numba can suppress KeyboardInterrupt, or convert it to an error that fails the game.
        self._is_interrupted = True
        raise KeyboardInterrupt
