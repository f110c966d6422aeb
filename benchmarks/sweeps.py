"""The scaling of whole sweeps with workers and games, and the cost of repeating a sweep.

`--quick` shrinks the sweeps to check that the benchmark runs. Its figures are not meaningful.
"""

import json
import os
import sys
import tempfile
import time
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import simlab
from benchmarks.harness import ResultRow, compare_timings, print_results
from simlab.runs.game.runner import run_game
from simlab.scenario.study import load_study
from tests.solvers.programs import solve_reference

STEP_SCENARIO = {
    "function_class": {"type": "bounded_variation", "variation": 2},
    "adversary": {"type": "stochastic", "target": "step"},
    "noise": {"type": "gaussian", "std": 0.1},
    "learners": {"transductive": "rank_tree", "online": "dyadic_tree"},
}

PLUGIN_SOURCE = """
from pathlib import Path
import simlab

class Smoother(simlab.Learner):
    rate: float = 0.1

    def start(self):
        self.value = float(Path(__file__).with_name("start.txt").read_text())

    def predict(self, t, x):
        return self.value

    def update(self, t, x, y):
        self.value += self.rate * (y - self.value)
"""


class CommandUsage(NamedTuple):
    """The resource usage and results of one `simlab run`, including start-up and the report."""

    wall_seconds: float
    cpu_seconds: float
    """The CPU time of the command and its workers."""
    peak_memory: int
    """The peak memory of the largest process."""
    results: Any


def run_command(directory: Path, jobs: int, **overrides: Any) -> CommandUsage:
    file = directory.with_suffix(".yaml")
    file.write_text(json.dumps(STEP_SCENARIO | overrides))
    command = [sys.executable, "-m", "simlab", "run", file, "--out", directory, "--jobs", str(jobs)]
    redirects = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    environment = dict(os.environ, PYTHONDONTWRITEBYTECODE="")  # An installed simlab has bytecode.
    start = time.perf_counter()
    _, status, usage = os.wait4(
        os.posix_spawn(command[0], command, environment, file_actions=redirects), 0
    )
    wall_seconds = time.perf_counter() - start
    if status:
        raise RuntimeError(f"simlab run failed on {file.read_text()}")
    return CommandUsage(
        wall_seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, simlab.load(directory)
    )


def _measure_two_workers(directory: Path, min_seconds: float) -> list[ResultRow]:
    overrides: dict[str, Any] = {"sweep": {"horizon": [25_000, 50_000, 100_000]}, "replicates": 2}
    serial = run_command(directory / "trial", 1, **overrides)
    while serial.wall_seconds < min_seconds:
        overrides["replicates"] = round(
            overrides["replicates"] * min(8, 1.3 * min_seconds / serial.wall_seconds)
        )
        serial = run_command(directory / f"one-{overrides['replicates']}", 1, **overrides)
    parallel = run_command(directory / "two", 2, **overrides)
    if not serial.results.regret.equals(parallel.results.regret):
        raise ValueError("the regrets with `--jobs 1` and `--jobs 2` differ")
    games = run_command(directory / "two", 2, **overrides).results.manifest["games"]
    workload = f"a sweep of {games['asked']:,} games"
    replayed_fraction = games["played"] / games["asked"]
    speedup = serial.wall_seconds / parallel.wall_seconds
    return [
        ResultRow(f"{workload} on two workers, wall time", "one worker", speedup, 1.6),
        ResultRow(
            f"{workload} repeated, games played", "its first run", replayed_fraction, 0, True
        ),
    ]


def _measure_user_plugin(directory: Path, replicates: int) -> ResultRow:
    (directory / "smoother.py").write_text(PLUGIN_SOURCE)
    (directory / "start.txt").write_text("0.5")
    overrides = {
        "horizon": 20_000,
        "replicates": replicates,
        "learners": {"smoother": "smoother.py:Smoother"},
        "sweep": {"learners.smoother.rate": {"from": 0.1, "to": 1, "step": 0.1}},
    }
    first, repeated = (run_command(directory / "own", 1, **overrides) for _ in range(2))
    if repeated.results.manifest["games"]["played"]:
        raise ValueError("repeating a finished sweep replayed games instead of reusing them")
    workload = f"a finished sweep of {10 * replicates} games of a user's plugin repeated, CPU time"
    return ResultRow(
        workload,
        "its first run",
        repeated.cpu_seconds / first.cpu_seconds,
        0.2,
        is_upper_limit=True,
    )


def _measure_tiny_games(directory: Path, game_count: int) -> list[ResultRow]:
    small, large = (
        run_command(directory / f"tiny-{size}", 1, horizon=32, replicates=size // 2)
        for size in (game_count, 10 * game_count)
    )
    workload, peer = f"{10 * game_count:,} tiny games", f"{game_count:,} of them"
    time_ratio = large.cpu_seconds / small.cpu_seconds / 10
    memory_ratio = large.peak_memory / small.peak_memory
    return [
        ResultRow(f"{workload}, CPU time of each", peer, time_ratio, 2, is_upper_limit=True),
        ResultRow(f"{workload}, peak memory", peer, memory_ratio, 1.25, is_upper_limit=True),
    ]


def _compare_with_highs(directory: Path, game_count: int) -> ResultRow:
    overrides: dict[str, Any] = {
        "horizon": 10_000,
        "learners": {"transductive": "rank_tree"},
        "replicates": game_count,
        "record": {"checkpoints": 1},
    }
    setup = next(load_study(STEP_SCENARIO | overrides).iter_points()).setup
    transcript = run_game(setup, "transductive")
    shape, run_indices = transcript.game.loss.shape(), count()
    cpu_seconds = []

    def run_sweep() -> float:
        usage = run_command(directory / f"whole-{next(run_indices)}", 1, **overrides)
        cpu_seconds.append(usage.cpu_seconds)
        return float(usage.results.summary["best_loss"][0])

    # The peer computes only the best loss, and only for the first game.
    times = compare_timings(
        run_sweep,
        lambda: solve_reference(transcript.examples, transcript.labels, shape, variation=2),
        repeats=3,
    )
    workload = (
        f"a whole command of {game_count} games of 10,000 rounds, start-up and report included"
    )
    return ResultRow(
        f"{workload}, per game",
        "one HiGHS solve",
        times.peer_seconds * game_count / median(cpu_seconds[1:]),
        40,
    )


def run_benchmark(*, quick: bool = False) -> list[ResultRow]:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        run_command(directory / "compiling", 1, horizon=100)
        return [
            _compare_with_highs(directory, 2 if quick else 200),
            *_measure_two_workers(directory, 0 if quick else 60),
            _measure_user_plugin(directory, 1 if quick else 20),
            *_measure_tiny_games(directory, 20 if quick else 1000),
        ]


if __name__ == "__main__":
    print_results(run_benchmark(quick="--quick" in sys.argv))
