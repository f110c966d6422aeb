"""The entry points of a worker process. Slow imports are deferred until SIGINT is ignored."""

import ctypes
import gc
import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

lazy from simlab.runs.executors.task_runner import TaskRunner
lazy from simlab.runs.store.read_tracking import install_audit_hook

_PR_SET_PDEATHSIG = 1
_runner: Any = None


class _PipeLogHandler(logging.Handler):
    def __init__(self, pipe: Any) -> None:
        super().__init__()
        self._pipe = pipe

    def emit(self, record: logging.LogRecord) -> None:
        self._pipe.send((record.name, record.levelno, record.getMessage()))


def initialize_worker(pipe: Any, paths: list[str], mirror: Path | None, cwd: Path) -> None:
    """Set up signals, standard streams, logging through `pipe`, `sys.path` and the audit hook.

    On a cluster, `mirror` is the directory that holds copies of the user's files.
    """
    global _runner
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent process handles Ctrl-C.
    if sys.platform == "linux":
        # Compiled code holds the GIL, which can block the `_exit_with_parent` thread.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    threading.Thread(target=_exit_with_parent, args=(pipe,), daemon=True).start()
    del os.environ["PYTHONSAFEPATH"]
    # Redirect stdin from the null device, and stdout to stderr.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    logger = logging.getLogger("simlab")
    logger.setLevel(logging.INFO)
    logger.addHandler(_PipeLogHandler(pipe))
    logger.propagate = False

    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    # Resolve the lazy imports first: a user's file on `paths` could shadow a library's module.
    install_hook, runner_class = install_audit_hook, TaskRunner
    sys.path[:] = paths
    os.chdir(cwd)
    install_hook()
    _runner = runner_class(mirror)
    gc.freeze()


def run_batch(batch: list[Any]) -> Any:
    return _runner.run_batch(batch)


def _exit_with_parent(pipe: Any) -> None:
    with suppress(EOFError, OSError):
        pipe.recv()
    os._exit(0)
