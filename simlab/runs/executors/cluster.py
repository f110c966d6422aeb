"""The client side of execution on a Dask cluster."""

import logging
import os
import pickle
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

lazy from distributed import Client, KilledWorker

from simlab.core.errors import InputError
from simlab.loading.user_modules import is_installed
from simlab.runs.executors import dask_worker
from simlab.runs.executors.tasks import BatchResult, Executor, Task, TaskFailure
from simlab.runs.output.directory import STORE_FILE
from simlab.runs.progress import log_message
from simlab.runs.store.identity import IdentityBuilder

_POLL_SECONDS = 1
_TIMEOUT_SECONDS = 5
_MAX_PLACEHOLDER_FILES = 2000  # placeholders for unsent files, per root directory


class ClusterExecutor(Executor):
    """An executor that submits batches as Dask tasks, and uploads the files that plugins read."""

    def __init__(self, scheduler: Any, identities: IdentityBuilder) -> None:
        if find_spec("distributed") is None:
            hint = "Run: pip install --only-binary :all: distributed"
            raise InputError(f"`scheduler` requires Dask. {hint}")
        if identities.unportable_reads:
            raise InputError(
                f"{identities.unportable_reads[0]}. A Dask worker has other environment variables "
                "and files than this machine, so results could differ. Pass the value as a "
                "parameter of the plugin, or run without `scheduler`."
            )
        self._identities = identities
        self._dataset_names: list[str] = []
        self._sent_files: set[Path] = set()
        self._files_by_future: dict[Future[bytes], set[Path]] = {}
        self._thread_count, self._last_poll_time, self._last_worker_time = 0, 0.0, time.monotonic()
        with ExitStack() as stack:
            self._client = _connect_client(scheduler, stack)
            self._executor = self._client.get_executor(pure=False)
            self._upload_files(set(identities.files.digests))
            self._exit_stack = stack.pop_all()

    @property
    def capacity(self) -> int:  # type: ignore[override]
        if (now := time.monotonic()) > self._last_poll_time + _POLL_SECONDS:
            with _translate_errors():
                self._thread_count = sum(self._client.nthreads().values())
            self._last_poll_time = now
            if self._thread_count:
                self._last_worker_time = now
            elif now > self._last_worker_time + _TIMEOUT_SECONDS:
                log_message("simlab", logging.WARNING, "Waiting for a Dask worker to join.")
        # Two tasks per thread hide network latency, and make an adaptive cluster scale up.
        return 2 * max(self._thread_count, 1)

    def submit(self, batch: list[Task]) -> Future[bytes]:
        call = pickle.dumps(_PickledCall(dask_worker.run_batch, self._dataset_names[-1], batch))
        with _translate_errors(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            future: Future[bytes] = self._executor.submit(pickle.loads, call)
        self._files_by_future[future] = self._sent_files
        return future

    def get_result(self, future: Future[bytes]) -> BatchResult:
        sent = self._files_by_future.pop(future)
        with _translate_errors():
            if isinstance(future.exception(), KilledWorker):
                return BatchResult([TaskFailure("the Dask workers that played it were lost.")], 0)
            result, records = pickle.loads(future.result())
            for record in records:
                log_message(*record)
            if isinstance(result, Exception):
                raise result
        batch: BatchResult = result
        if not (missing := {path for path in batch.missing_files if path.is_file()} - sent):
            return batch
        if not missing <= self._sent_files:
            self._upload_files(self._sent_files | missing)
        return BatchResult([], batch.seconds)  # The dispatcher resubmits the whole batch.

    def close(self) -> None:
        with self._exit_stack:
            # Use a thread, since calls to an unreachable scheduler are slow to fail.
            thread = threading.Thread(target=self._release_resources, daemon=True)
            thread.start()
            thread.join(_TIMEOUT_SECONDS)

    def _release_resources(self) -> None:
        with suppress(Exception):
            self._executor.shutdown(wait=False)
            for name in self._dataset_names:
                self._client.unpublish_dataset(name)
            self._client.run(dask_worker.end_runs, self._dataset_names, on_error="ignore")

    def _upload_files(self, files: set[Path]) -> None:
        """Publish `files` under a new dataset name, so that workers start new processes."""
        paths = [Path(entry).resolve() for entry in sys.path]
        paths = [path for path in paths if not is_installed(path / "module.py")]
        roots = {source.file.parent for source in self._identities.sources.values() if source.file}
        roots = {root for root in roots if not is_installed(root / "module.py")}
        if self._identities.has_native_reads:
            roots = set()  # Native code would silently read a placeholder as data.
        contents: dict[Path, bytes | None] = {}
        for root in roots and {*roots, Path.cwd()}:
            contents |= dict.fromkeys(islice(_walk_files(root), _MAX_PLACEHOLDER_FILES))
        for file in files:
            self._identities.files.digest_file(file)
            contents[file] = file.read_bytes()
        project = dask_worker.ProjectBundle(contents, Path.cwd(), paths, self._identities.versions)
        self._dataset_names.append(f"simlab-{uuid.uuid4().hex}")
        self._sent_files = files
        with _translate_errors():
            # As a task input, the bundle would make Dask prefer the workers that already hold it.
            self._client.publish_dataset(pickle.dumps(project), name=self._dataset_names[-1])


class _PickledCall:
    """A function call that runs on unpickling, so that the scheduler need not import simlab."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> Any:
        return self._call


def _walk_files(root: Path) -> Iterator[Path]:
    """Yield the files under `root` breadth-first, skipping hidden and results directories."""
    queue = [root]
    for directory in queue:
        with suppress(OSError), os.scandir(directory) as entries:
            for entry in entries if not (directory / STORE_FILE).exists() else ():
                if entry.is_file():
                    yield Path(entry)
                elif entry.is_dir(follow_symlinks=False) and not entry.name.startswith((".", "__")):
                    queue.append(Path(entry))


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the cluster failed: {type(error).__name__}: {error}. Check that the scheduler is "
            "running, and that every worker has this version of simlab. Finished games are kept, "
            "and the same command resumes."
        ) from None


def _connect_client(scheduler: Any, stack: ExitStack) -> Any:
    if isinstance(scheduler, Client):
        return scheduler
    if not scheduler:
        raise InputError("`scheduler` is empty. Pass an address such as tcp://HOST:8786.")
    try:
        client: Any = Client(scheduler, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler responds at {scheduler}: {error}. Pass the address that "
            "`dask scheduler` printed, such as tcp://HOST:8786."
        ) from None
    # Closing a client whose scheduler is unreachable logs a redundant traceback.
    logger = logging.getLogger("distributed.client")
    stack.callback(logger.setLevel, logger.level)
    stack.callback(client.close)
    stack.callback(logger.setLevel, logging.CRITICAL)
    return client
