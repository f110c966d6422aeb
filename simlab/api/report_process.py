"""Drawing a report in a second process, which imports Matplotlib while the games are played."""

import gc
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Self

lazy from simlab.api.results import load_staged_results
lazy from simlab.report import publish_report
lazy from simlab.report.publishing import preload_resources


class ReportProcess:
    """A context manager for a subprocess that draws one report.

    The subprocess exits when its standard input closes, so it never outlives this process. If it
    fails or is not `enabled`, `wait_for_exit` draws in this process and raises errors as usual.
    """

    def __init__(self, *, enabled: bool) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        if enabled:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                bufsize=0,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,  # Only the parent process handles SIGINT.
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            with self._process:
                self._process.kill()

    def submit(self, directory: Path, staging: Path) -> None:
        """Start drawing the results in `staging`, which will be moved to `directory`."""
        self._directories = directory, staging
        if self._process and self._process.stdin:
            with suppress(OSError):  # `wait_for_exit` handles a subprocess that has exited.
                request = json.dumps([str(directory), str(staging)])
                self._process.stdin.write(f"{request}\n".encode())

    def wait_for_exit(self) -> None:
        """Block until the subprocess has written the submitted report."""
        if not self._process or self._process.wait():
            draw_report(*self._directories)


def draw_report(directory: Path, staging: Path) -> None:
    """Write the report of the results in `staging`, which will be moved to `directory`."""
    publish_report(load_staged_results(directory, staging), output_directory=staging)


def _serve_request() -> None:
    gc.set_threshold(100_000)  # Imports allocate many objects but no garbage.
    preload_resources()
    _ = load_staged_results  # resolves the lazy import
    directories = map(Path, json.loads(sys.stdin.readline()))
    threading.Thread(target=_exit_when_input_closes, daemon=True).start()
    draw_report(*directories)


def _exit_when_input_closes() -> None:
    sys.stdin.read()
    os._exit(1)


if __name__ == "__main__":
    with suppress(Exception):
        _serve_request()
        os._exit(0)  # The interpreter's shutdown takes a tenth of a second.
    os._exit(1)
