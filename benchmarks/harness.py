"""Timing of simlab and a peer: interleaved runs, median CPU times, and a check of the results."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

_PEER_ENVIRONMENT = Path(__file__).parents[1] / ".venv-peers"


class TimingPair(NamedTuple):
    """Median CPU seconds of one run of each side."""

    our_seconds: float
    peer_seconds: float

    @property
    def speedup(self) -> float:
        return self.peer_seconds / self.our_seconds

    @property
    def slowdown(self) -> float:
        return self.our_seconds / self.peer_seconds


class ResultRow(NamedTuple):
    """One measurement. `target` is the minimum `ratio`, or the maximum if `is_upper_limit`."""

    workload: str
    peer: str
    ratio: float
    target: float
    is_upper_limit: bool = False

    @property
    def is_target_met(self) -> bool:
        return self.ratio <= self.target if self.is_upper_limit else self.ratio >= self.target


def is_close(actual: Any, expected: Any) -> bool:
    """Return True if `actual` equals `expected` within the tolerance of a general solver."""
    return np.shape(actual) == np.shape(expected) and bool(
        np.allclose(actual, expected, rtol=1e-7, atol=0)
    )


def compare_timings(
    job: Callable[[], Any],
    peer_job: Callable[[], Any],
    *,
    check: Callable[[Any, Any], bool] = is_close,
    repeats: int = 5,
    clock: Callable[[], float] = time.process_time,
) -> TimingPair:
    """Time `job` and `peer_job` alternately, `repeats` times each.

    An untimed first run of each triggers compilation. Raise ValueError if `check` rejects the
    results of those two runs.
    """
    return compare_self_timed(
        lambda: time_job(job, clock),
        lambda: time_job(peer_job, clock),
        check=check,
        repeats=repeats,
    )


def time_job(
    job: Callable[[], Any], clock: Callable[[], float] = time.process_time
) -> tuple[Any, float]:
    """Run `job`, and return its result and its seconds by `clock`."""
    start = clock()
    result = job()
    return result, clock() - start


def compare_self_timed(
    job: Callable[[], tuple[Any, float]],
    peer_job: Callable[[], tuple[Any, float]],
    *,
    check: Callable[[Any, Any], bool] = is_close,
    repeats: int = 5,
) -> TimingPair:
    """Time two jobs as `compare_timings` does. Each job returns its result and its seconds."""
    results = job()[0], peer_job()[0]
    if not check(*results):
        raise ValueError(f"simlab's result {results[0]!r} differs from the peer's {results[1]!r}")
    seconds = [(job()[1], peer_job()[1]) for _ in range(repeats)]
    return TimingPair(*map(median, zip(*seconds, strict=True)))


def has_peer_environment(peer: str) -> bool:
    """Return True if .venv-peers is installed. Otherwise say that `peer` is skipped."""
    if not (is_installed := (_PEER_ENVIRONMENT / "installed").exists()):
        hint = f"With python3.14 on PATH, `make bench` installs it in {_PEER_ENVIRONMENT.name}."
        print(f"Skipping {peer}. {hint}", file=sys.stderr)
    return is_installed


def run_peer_script(name: str, *arguments: Any) -> tuple[Any, float]:
    """Run benchmarks/peers/`name` in .venv-peers, and return its result and its CPU seconds."""
    script = Path(__file__).parent / "peers" / name
    command = [_PEER_ENVIRONMENT / "bin" / "python", "-I", script, *map(str, arguments)]
    result, seconds = json.loads(subprocess.check_output(command))
    return result, seconds


def print_results(rows: Iterable[ResultRow]) -> None:
    """Print `rows` as a Markdown table."""
    print("| work | peer | ratio | target | met |\n| --- | --- | --- | --- | --- |")
    for row in rows:
        ratio = f"{row.ratio:,.{0 if row.ratio >= 100 else 2}f}×"
        target = f"at {'most' if row.is_upper_limit else 'least'} {row.target:g}×"
        status = "yes" if row.is_target_met else "NO"
        print(f"| {row.workload} | {row.peer} | {ratio} | {target} | {status} |")
