"""Precompilation on a second core, to populate an empty compile cache."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from simlab.compiler.numba_internals import event
from simlab.core.errors import InputError
from simlab.runs.executors.tasks import Job
from simlab.runs.executors.workers import WorkerPool

_MAX_JOBS = 1000


class Precompiler(event.Listener):  # type: ignore[misc]
    """A Numba listener that, on the first compilation, runs the jobs in reverse on a worker.

    The worker's results are discarded. Only the machine code that it caches is used.
    """

    def __init__(self, jobs: Iterable[Job], workers: WorkerPool) -> None:
        distinct = [job for job in islice(jobs, _MAX_JOBS) if job.replicate == 0]
        self._pending_jobs = distinct[1:]  # This process starts with the first.
        self._workers = workers
        self._thread = threading.Thread(target=self._run_pending_jobs, daemon=True)
        event.register("numba:compile", self)

    def on_start(self, _: event.Event) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def on_end(self, _: event.Event) -> None:
        pass

    def close(self) -> None:
        """Stop submitting games to the precompilation worker."""
        event.unregister("numba:compile", self)
        self._pending_jobs.clear()

    def _run_pending_jobs(self) -> None:
        # These exceptions mean that no job is left, or that the worker pool was closed.
        with suppress(IndexError, InputError, RuntimeError):
            while True:
                self._workers.submit([self._pending_jobs.pop()]).result()
