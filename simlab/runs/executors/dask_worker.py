"""The worker side of execution on a Dask cluster.

Each task thread runs its batches in its own subprocess. So games do not share an interpreter,
compiled code does not block Dask's heartbeat, and a plugin crash does not kill the Dask worker.
"""

import multiprocessing
import pickle
import socket
import sys
import tempfile
import threading
import time
from collections import deque
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

lazy from distributed import get_client, get_worker

from simlab.core.errors import InputError
from simlab.runs.executors.serialization import FILE_PLACEHOLDER, to_mirror_path
from simlab.runs.executors.tasks import Task
from simlab.runs.executors.workers import WorkerPool
from simlab.runs.store.environment import Environment, get_installed_versions

_IDLE_TIMEOUT_SECONDS = 300  # after which the run of a disconnected client is cleaned up

_runs: dict[str, _RunContext] = {}
_lock = threading.Lock()


class ProjectBundle(NamedTuple):
    """The data that each Dask worker fetches from the scheduler once per run."""

    files: dict[Path, bytes | None]
    """Each file's content, or None for a file that is sent only after a plugin opens it."""
    working_directory: Path
    import_paths: list[Path]
    versions: dict[str, str]


def run_batch(name: str, batch: list[Task]) -> bytes:
    """Run `batch` for the run `name`. Return the pickled result or exception, and log records."""
    records: list[Any] = []
    result: Any
    try:
        with _lock:
            run = _runs[name] = _runs.get(name) or _RunContext(name)
            run.last_use_time = time.monotonic()
        result = run.workers.run_batch(batch)
        with _lock:
            run.last_use_time = time.monotonic()
            records = [run.log_records.popleft() for _ in range(len(run.log_records))]
        if run.environment.has_changed():
            raise InputError(f"simlab was changed on {socket.gethostname()} during the run.")
    except Exception as error:
        result = error
    return pickle.dumps((result, records))


def end_runs(names: list[str]) -> None:
    """Stop this worker's processes for the runs in `names`, and delete those runs' files."""
    for name in names:
        if run := _runs.get(name):
            run.end_event.set()


class _RunContext:
    """One run's files and processes on this worker."""

    def __init__(self, name: str) -> None:
        client: Any = get_client()
        project: ProjectBundle = pickle.loads(client.get_dataset(name))
        self.environment = _check_environment(project.versions)
        self.log_records: deque[Any] = deque()
        self.end_event, self.last_use_time = threading.Event(), time.monotonic()
        temporary = tempfile.TemporaryDirectory(dir=get_worker().local_directory)
        mirror = Path(temporary.name).resolve()
        cwd = to_mirror_path(project.working_directory, mirror)
        cwd.mkdir(parents=True, exist_ok=True)
        for path, content in project.files.items():
            copy = to_mirror_path(path, mirror)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(FILE_PLACEHOLDER if content is None else content)
        paths = [*(to_mirror_path(path, mirror) for path in project.import_paths), *sys.path]
        self.workers = WorkerPool(lambda *args: self.log_records.append(args), paths, mirror, cwd)
        # Dask's nanny makes the worker a daemon, which cannot have children. Ours exit with it.
        multiprocessing.current_process().daemon = False
        threading.Thread(target=self._close_when_idle, args=(name, temporary), daemon=True).start()

    def _close_when_idle(self, name: str, temporary: Any) -> None:
        with temporary, closing(self.workers):
            while True:
                has_ended = self.end_event.wait(_IDLE_TIMEOUT_SECONDS)
                with _lock:
                    is_expired = time.monotonic() > self.last_use_time + _IDLE_TIMEOUT_SECONDS
                    if has_ended or (is_expired and self.workers.is_idle):
                        del _runs[name]
                        return


def _check_environment(expected: dict[str, str]) -> Environment:
    """Return the `Environment` on disk. Raise `InputError` if versions differ from `expected`."""
    environment = Environment()
    libraries = expected.keys() - environment.versions.keys()
    actual = get_installed_versions(libraries) | environment.versions
    if differences := [
        f"{name} is {actual.get(name, 'missing')} there and {version} here"
        for name, version in expected.items()
        if actual.get(name) != version
    ]:
        raise InputError(
            f"the Dask worker on {socket.gethostname()} could give different results from this "
            f"machine: {'; '.join(differences)}. Install the same versions on both hosts."
        )
    return environment
