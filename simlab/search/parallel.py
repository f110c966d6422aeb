"""Execution of independent searches, in process or in workers, with identical results."""

import sys
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple

lazy import loky
lazy from threadpoolctl import threadpool_limits

from simlab.core.errors import GameError, InputError
from simlab.core.threads import are_threads_limited
from simlab.runs.executors.serialization import deserialize_setup, serialize_setup
from simlab.runs.progress import log_message
from simlab.scenario.setup import Setup
from simlab.search.bound_search import BoundSearch
lazy from simlab.runs.executors.workers import WorkerPool
lazy from simlab.runs.store.identity import IdentityBuilder

_MIN_PARALLEL_SECONDS = 6.0  # of remaining work; a worker takes seconds to start and to load code
_PROCESS_ATTRIBUTES = {"setup", "_runners", "_session", "_validated_plugins", "_last_log_time"}
"""The search attributes that do not affect the result, and are not sent between processes."""

type SearchFactory = Callable[[Setup, str], BoundSearch]


class SearchTask(NamedTuple):
    """A search to run, and the factory with which a worker creates a copy of the search."""

    search: BoundSearch
    create_search: SearchFactory


class SearchExecutor:
    """An executor that runs searches in process until the cost justifies `jobs` workers."""

    def __init__(self, jobs: int | None) -> None:
        self._jobs = loky.cpu_count() if jobs is None else jobs
        self._durations: list[float] = []
        """The duration in seconds of each in-process search. The first includes compilation."""
        self._pool: tuple[WorkerPool, ThreadPoolExecutor] | None = None
        self._exit_stack = ExitStack()

    def run_searches(self, tasks: Sequence[SearchTask]) -> Generator[BoundSearch]:
        """Yield the finished search of each of `tasks`, in order.

        If the generator is closed early, the remaining searches are unchanged.
        """
        futures: dict[int, Future[dict[str, Any] | None]] = {}
        try:
            for index, (search, _) in enumerate(tasks):
                if not futures and self._needs_workers(len(tasks) - index):
                    futures = dict(enumerate(self._submit_tasks(tasks[index:]), index))
                if futures and (state := futures.pop(index).result()) is not None:
                    vars(search).update(state)
                else:
                    self._run_in_process(search)
                yield search
        except BaseException:  # including GeneratorExit and KeyboardInterrupt
            self.close()
            raise

    def close(self) -> None:
        """Shut down the worker pool. A later search starts a new pool if needed."""
        self._pool = None
        self._exit_stack.close()

    def _needs_workers(self, task_count: int) -> bool:
        if min(self._jobs, task_count) < 2:
            return False
        seconds = self._durations[-1] if len(self._durations) > 1 else 0
        return self._pool is not None or seconds * task_count >= _MIN_PARALLEL_SECONDS

    def _run_in_process(self, search: BoundSearch) -> None:
        start_time = time.monotonic()
        with ExitStack() as stack:
            if not are_threads_limited():  # as in a worker, so that rounding is the same
                import_module("scipy.linalg")  # threadpoolctl limits only a BLAS that is loaded.
                stack.enter_context(threadpool_limits(1))
            search.find_counterexample()
        self._durations.append(time.monotonic() - start_time)

    def _submit_tasks(self, tasks: Sequence[SearchTask]) -> list[Future[Any]]:
        """Return a future for each of `tasks`, or no futures if a plugin cannot be serialised."""
        try:
            identities = IdentityBuilder(tasks[0].search.setup.directory)
            for search, _ in tasks:
                identities.identify_game(search.setup, search.learner)
            sources = identities.sources, identities.modified_modules
            setups = [serialize_setup(search.setup, *sources) for search, _ in tasks]
        except InputError:
            self._jobs = 1
            return []
        if not self._pool:
            self._pool = WorkerPool(log_message, sys.path), ThreadPoolExecutor(self._jobs)
            self._exit_stack.callback(self._pool[1].shutdown, cancel_futures=True)
            self._exit_stack.callback(self._pool[0].close)
        workers, threads = self._pool
        return [
            threads.submit(
                workers.call_function, _run_in_worker, setup, create, _get_state(search), reuse=True
            )
            for setup, (search, create) in zip(setups, tasks, strict=True)
        ]


def _run_in_worker(
    serialized: bytes, create_search: SearchFactory, state: dict[str, Any]
) -> dict[str, Any] | None:
    """Return the final search state, or None on an exception, so that the caller retries."""
    with suppress(GameError, InputError):
        setup = deserialize_setup(serialized)
        search = create_search(replace(setup, checkpoints=(setup.horizon,)), state["learner"])
        vars(search).update(state)
        search.find_counterexample()
        return _get_state(search)
    return None


def _get_state(search: BoundSearch) -> dict[str, Any]:
    return {name: value for name, value in vars(search).items() if name not in _PROCESS_ATTRIBUTES}
