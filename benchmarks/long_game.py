"""The peak memory of `simlab run` for one game of 10⁷ rounds, with exact regret."""

import csv
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

import psutil

from benchmarks.harness import ResultRow, print_results

_SCENARIO = {
    "horizon": 10**7,
    "function_class": {"type": "bounded_variation", "variation": 2},
    "adversary": {"type": "stochastic", "target": "step"},
    "noise": {"type": "gaussian", "std": 0.1},
    "learners": {"rank_tree": "rank_tree"},
}


def _measure_peak_bytes(command: list[str], directory: str) -> int:
    """Return the sum of the processes' peak RSS. Linux records peaks, so polling misses none."""
    peaks: dict[int, int] = {}
    with psutil.Popen(command, cwd=directory, stdout=DEVNULL, stderr=DEVNULL) as run:
        while run.poll() is None:
            with suppress(psutil.Error, OSError):
                for process in (run, *run.children(recursive=True)):
                    peaks[process.pid] = max(peaks.get(process.pid, 0), _read_peak_rss(process))
            time.sleep(0.05)
    if run.returncode:
        raise subprocess.CalledProcessError(run.returncode, command)
    return sum(peaks.values())


def _read_peak_rss(process: psutil.Process) -> int:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines() if psutil.LINUX else []
    peaks = [1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM:")]
    return max([process.memory_info().rss, *peaks])


def run_benchmark() -> list[ResultRow]:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "long.yaml").write_text(json.dumps(_SCENARIO))
        peak = _measure_peak_bytes([sys.executable, "-m", "simlab", "run", "long.yaml"], directory)
        summary = Path(directory, "results", "long", "summary.csv").read_text(encoding="utf-8")
    (game,) = csv.DictReader(summary.splitlines())
    if float(game["best_loss_gap"]):
        raise ValueError(f"the regret is not exact: {game}")
    workload = (
        "peak memory of `simlab run`, all its processes: `rank_tree`, 10⁷ rounds, exact regret"
    )
    return [ResultRow(workload, "2 GB", peak / 2e9, 1, is_upper_limit=True)]


if __name__ == "__main__":
    print_results(run_benchmark())
