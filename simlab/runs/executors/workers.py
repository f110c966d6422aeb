"""Worker processes that run tasks, locally or on a Dask worker's host."""

import os
import re
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import loky

from simlab.core.errors import GameError, InputError
from simlab.loading.inputs import WORKER_VARIABLES
from simlab.runs.executors import worker_process
from simlab.runs.executors.tasks import BatchResult, Executor, Task, TaskFailure

_MAX_START_ATTEMPTS = 3
_MAX_THREADS = 2**12
_start_lock = threading.Lock()


class WorkerPool(Executor):
    """A pool of single-process loky executors, since a crash fails every future of an executor.

    Each process is a new interpreter, which never runs the user's script, and exits with the thread
    that started it. `log` receives the logger name, level and text of each log record.
    """

    def __init__(
        self,
        log: Callable[[str, int, str], None],
        paths: list[Any],
        mirror: Path | None = None,
        cwd: Path = Path(),
    ) -> None:
        self._thread_pool = ThreadPoolExecutor(_MAX_THREADS)
        self._processes: set[Any] = set()
        self._idle_processes: list[Any] = []
        receiver, self._pipe = Pipe()
        self._init_arguments = self._pipe, list(map(str, paths)), mirror, cwd
        threading.Thread(target=_forward_logs, args=(receiver, log), daemon=True).start()

    @property
    def is_idle(self) -> bool:
        return len(self._idle_processes) == len(self._processes)

    def submit(self, batch: list[Task]) -> Future[BatchResult]:
        return self._thread_pool.submit(self.run_batch, batch)

    def run_batch(self, batch: list[Task], is_last_attempt: bool = False) -> BatchResult:
        """Run `batch`. If the process crashes, retry only the first task, and skip the others."""
        process = self._acquire_process()
        try:
            result: BatchResult = process.submit(worker_process.run_batch, batch).result()
        except BrokenExecutor as error:
            self._processes.discard(process)
            if not is_last_attempt:
                return self.run_batch(batch[:1], len(batch) == 1)
            message = f"the game was tried 2 times, and {_describe_exit(error)}"
            return BatchResult([TaskFailure(message)], 0)
        self._idle_processes.append(process)
        return result

    def call_function[ResultT](
        self, function: Callable[..., ResultT], *arguments: Any, reuse: bool = False
    ) -> ResultT:
        """Call `function` in a worker process, where the plugins' file reads are tracked.

        The process is new and serves only this call, unless `reuse` is True.
        """
        process = self._acquire_process() if reuse else self._start_process()
        try:
            result: ResultT = process.submit(function, *arguments).result()
        except BrokenExecutor as error:
            raise GameError(f"a plugin failed: {_describe_exit(error)}") from None
        if reuse:
            self._idle_processes.append(process)
        return result

    def close(self) -> None:
        with _start_lock:
            self._pipe.close()
        for process in list(self._processes):
            process.shutdown(kill_workers=True)
        self._thread_pool.shutdown()

    def _acquire_process(self) -> Any:
        try:
            return self._idle_processes.pop()
        except IndexError:
            return self._start_process()

    def _start_process(self) -> Any:
        for _ in range(_MAX_START_ATTEMPTS):
            with _start_lock:
                if self._pipe.closed:
                    break
                process = loky.ProcessPoolExecutor(
                    1,
                    initializer=worker_process.initialize_worker,
                    initargs=self._init_arguments,
                    env=WORKER_VARIABLES,
                )
                self._processes.add(process)
                # Python starts loky's processes with the working directory first on sys.path,
                # where a plugin named random.py would shadow the standard module.
                previous, os.environ["PYTHONSAFEPATH"] = os.environ.get("PYTHONSAFEPATH"), "1"
                try:
                    ready = process.submit(int)
                finally:
                    del os.environ["PYTHONSAFEPATH"]
                    os.environ.update({} if previous is None else {"PYTHONSAFEPATH": previous})
            if not ready.exception():
                return process
            self._processes.discard(process)
        raise InputError("the worker process failed to start. See the error output above.")


def _forward_logs(pipe: Any, log: Callable[[str, int, str], None]) -> None:
    with suppress(EOFError, OSError), pipe:
        while True:
            log(*pipe.recv())


def _describe_exit(error: BrokenExecutor) -> str:
    code = re.search(r"\{\w+\((-?\d+)\)\}", str(error))  # loky has no exit code attribute
    cause = "ended" if code is None else f"exited with status {code[1]}"
    # Windows has no signals in exit codes: a negative code there is an NTSTATUS value.
    if sys.platform != "win32" and code and (number := -int(code[1])) > 0:
        hint = ", as happens when memory runs out" if number == signal.SIGKILL else ""
        cause = f"was ended by signal {number} ({signal.strsignal(number)}){hint}"
    return f"its worker process {cause}."
