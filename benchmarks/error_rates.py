"""A sweep of a Predictor's error rate, compared with plain loops and HiGHS.

The peer, peers/numpy_sweep.py, reads the streams and forecasts that simlab drew, and must give the
same regrets. simlab's time includes drawing them.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import count, product
from pathlib import Path
from typing import Any

import numpy as np

import simlab
from benchmarks.harness import ResultRow, compare_timings, print_results
from benchmarks.peers import numpy_sweep

_ERROR_RATES = [0, 0.01, 0.1, 0.3, 0.6]
_SCENARIO: dict[str, Any] = {
    "replicates": 2,
    "function_class": {"type": "bounded_variation", "variation": numpy_sweep.VARIATION},
    "adversary": {"type": "stochastic", "target": "sine"},
    "noise": {"type": "gaussian", "std": 0.1},
    "predictor": {"type": "faulty", "error_rate": 0, "errors": "isolated"},
    "learners": {name: name for name in ("dyadic_tree", "rank_tree", "restart")},
    "sweep": {"predictor.error_rate": _ERROR_RATES},
}


def _draw_streams(scenario: dict[str, Any]) -> dict[str, Any]:
    """Return the examples, labels and forecasts of `scenario`, as the arguments of `run_sweep`."""
    scenario = scenario | {"record": {"rounds": True, "checkpoints": 1}}
    games = [
        [
            simlab.play(scenario, "restart", replicate, {"predictor.error_rate": rate})
            for rate in _ERROR_RATES
        ]
        for replicate in range(scenario["replicates"])
    ]
    return {
        "examples": np.array([row[0].examples for row in games]),
        "labels": np.array([row[0].labels for row in games]),
        "forecasts": np.array([[game.forecasts for game in row] for row in games]),
    }


def _get_regrets(results: simlab.Results) -> Any:
    """Return the regrets in the order of `run_sweep`."""
    return results.summary.sort("replicate", "predictor.error_rate", "learner")["regret"].to_numpy()


def _get_cpu_seconds() -> float:
    """Return the CPU time of this process and of its finished subprocesses."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def _run_python(*arguments: object) -> bytes:
    # An installed package has bytecode.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, check=True).stdout


def _compare_sweep(directory: Path, horizon: int, repeats: int) -> Iterator[ResultRow]:
    scenario = _SCENARIO | {"horizon": horizon}
    scenario_path, streams_path = directory / "sweep.yaml", directory / "streams.npz"
    scenario_path.write_text(json.dumps(scenario))
    np.savez(streams_path, **(streams := _draw_streams(scenario)))
    # Each run has a new output directory, so that it reuses no stored game.
    outputs = (directory / f"results-{horizon}-{index}" for index in count())

    def call_play() -> Any:
        games = product(range(scenario["replicates"]), _ERROR_RATES, scenario["learners"])
        return [
            simlab.play(scenario, learner, replicate, {"predictor.error_rate": rate}).regret
            for replicate, rate, learner in games
        ]

    def call_run() -> Any:
        return _get_regrets(simlab.run(scenario, next(outputs), jobs=1, progress=False))

    def run_command() -> Any:
        output = next(outputs)
        _run_python("-m", "simlab", "run", scenario_path, "--out", output, "--jobs", 1)
        return _get_regrets(simlab.load(output))

    def call_peer() -> Any:
        return np.ravel(numpy_sweep.run_sweep(**streams))

    def run_peer_script() -> Any:
        return np.ravel(json.loads(_run_python(numpy_sweep.__file__, streams_path)))

    for interface, job, peer_job in (
        ("a loop over `simlab.play`", call_play, call_peer),
        ("`simlab.run`", call_run, call_peer),
        ("`simlab run`", run_command, run_peer_script),
    ):
        times = compare_timings(job, peer_job, repeats=repeats, clock=_get_cpu_seconds)
        workload = f"an error-rate sweep, T = {horizon:,}, {interface}: {times.our_seconds:.2f} s"
        peer = f"plain loops and HiGHS: {times.peer_seconds:.2f} s"
        yield ResultRow(workload, peer, times.speedup, 1)


def run_benchmark() -> Iterator[ResultRow]:
    with tempfile.TemporaryDirectory() as directory:
        yield from _compare_sweep(Path(directory), horizon=256, repeats=3)
        yield from _compare_sweep(Path(directory), horizon=8192, repeats=1)


if __name__ == "__main__":
    print_results(run_benchmark())
