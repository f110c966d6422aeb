"""Progress reporting on standard error."""

import logging
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from typing import Any, Self

lazy from rich import console, progress

from simlab.core.errors import escape_unprintable

_MAX_PRINTED_FAILURES = 20
_STATUS_INTERVAL_SECONDS = 30


class ProgressReporter:
    """A progress bar if stderr is a terminal, and otherwise a periodic status line.

    The remaining time is extrapolated from the number of completed rounds.
    """

    def __init__(
        self, game_count: int, round_count: int, *, is_visible: bool, unit: str = "games"
    ) -> None:
        self._unit = unit
        self._game_count, self._round_count = game_count, round_count
        self._completed_games = self._completed_rounds = self._failure_count = 0
        self._start_time = self._last_print_time = time.monotonic()
        self._is_visible = is_visible and game_count > 0
        self._refresh: Callable[[], None] = self._print_status if self._is_visible else lambda: None
        self._logged_messages: set[str] = set()
        self._printed_details: set[str] = set()
        self._detail = ""
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        logger = logging.getLogger("simlab")
        logger.addFilter(self._is_new_message)
        self._exit_stack.callback(logger.removeFilter, self._is_new_message)
        details = logging.getLogger("simlab.progress")
        details.addFilter(self._capture_detail)
        self._exit_stack.callback(details.removeFilter, self._capture_detail)
        if self._is_visible and not logger.hasHandlers():
            # `logging.lastResort` shows only warnings, and the compilation notice is INFO.
            handler = logging.StreamHandler()
            logger.addHandler(handler)
            self._exit_stack.callback(logger.removeHandler, handler)
            self._exit_stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logger.level or logging.INFO)
        if self._is_visible and sys.stderr.isatty():
            self._start_bar()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def advance(self, round_count: int) -> None:
        self._completed_games += 1
        self._completed_rounds += round_count
        self._detail = ""
        self._refresh()

    def report_failure(self, failure: dict[str, Any], round_count: int) -> None:
        self._failure_count += 1
        if self._failure_count <= _MAX_PRINTED_FAILURES:
            game = [f"learner {failure['learner']!r}", f"replicate {failure['replicate']}"]
            game += [f"{name}={value}" for name, value in failure["values"].items()]
            summary, _, details = failure["message"].partition("\n")
            lines = [f"Failed ({', '.join(game)}): {summary}"]
            if "\n" in details and details in self._printed_details:
                details = "  The details are the same as above."
            self._printed_details.add(details)
            lines += [details] if details else []
            lines += [f"  Replay it: {failure['command']}"] if failure["command"] else []
            print(escape_unprintable("\n".join(lines)), file=sys.stderr, flush=True)
        elif self._failure_count == _MAX_PRINTED_FAILURES + 1:
            print("More games have failed: see manifest.json.", file=sys.stderr, flush=True)
        self.advance(round_count)

    def _is_new_message(self, record: logging.LogRecord) -> bool:
        """Return True for the first `record` with a given text, since workers log duplicates."""
        text = record.getMessage()
        is_new = text not in self._logged_messages
        self._logged_messages.add(text)
        return is_new

    def _capture_detail(self, record: logging.LogRecord) -> bool:
        """Move `record`, a game's progress message, from the log to the status line."""
        self._detail = escape_unprintable(f" ({record.getMessage()})")
        self._refresh()
        return False

    def _format_status(self) -> str:
        status = f"{self._completed_games:,} of {self._game_count:,} {self._unit}"
        status += f", {self._failure_count:,} failed" if self._failure_count else ""
        if self._completed_rounds:
            elapsed = time.monotonic() - self._start_time
            remaining = elapsed * (self._round_count / self._completed_rounds - 1)
            status += f", {timedelta(seconds=round(remaining))} left"
        return status + self._detail

    def _print_status(self) -> None:
        if time.monotonic() > self._last_print_time + _STATUS_INTERVAL_SECONDS:
            self._last_print_time = time.monotonic()
            print(self._format_status(), file=sys.stderr, flush=True)

    def _start_bar(self) -> None:
        bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=console.Console(stderr=True, soft_wrap=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        task = bar.add_task(self._format_status(), total=self._round_count)
        self._exit_stack.enter_context(bar)
        self._refresh = lambda: bar.update(
            task, completed=self._completed_rounds, description=self._format_status()
        )


def log_message(name: str, level: int, text: str) -> None:
    """Log a worker's message `text` to the logger `name` of this process."""
    logging.getLogger(name).log(level, text)
