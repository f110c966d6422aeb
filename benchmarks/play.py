"""The speed of the kernel and the tree learners, compared with bare SimPy and Vowpal Wabbit."""

import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np
import simpy

import simlab
from benchmarks.harness import (
    ResultRow,
    compare_self_timed,
    compare_timings,
    has_peer_environment,
    print_results,
    run_peer_script,
    time_job,
)
from simlab.runs.game.recorder import record_game
from simlab.runs.game.runner import Transcript, run_game
from simlab.scenario.setup import Setup
from simlab.scenario.study import load_study

_SIMPY_PEER = "three bare SimPy processes passing a token through Stores"
_LEVEL_COUNT = 20


class AdaptiveAdversary(simlab.Adversary):
    """An uncompiled adversary with uniform examples, and labels far from the prediction."""

    def choose_example(self, t: int) -> float:
        return self.rng.random()

    def choose_label(self, t: int, x: float, prediction: float) -> float:
        return float(prediction <= 0.5)


def make_setup(learner: Any, horizon: int, **overrides: Any) -> Setup:
    """Resolve a scenario that is a noisy step on uniform examples, apart from `overrides`."""
    scenario = {
        "horizon": horizon,
        "function_class": {"type": "bounded_variation", "variation": 2},
        "adversary": {"type": "stochastic", "target": {"type": "step", "low": 0.2, "high": 0.8}},
        "noise": {"type": "gaussian", "std": 0.1},
        "learners": {"learner": learner},
    }
    return next(load_study(scenario | overrides).iter_points()).setup


def pass_token(rounds: int) -> int:
    env = simpy.Environment()
    stores = [simpy.Store(env) for _ in range(3)]

    def forward_token(inbox: simpy.Store, outbox: simpy.Store) -> Generator[simpy.Event, int]:
        for _ in range(rounds):
            outbox.put((yield inbox.get()) + 1)

    for index, inbox in enumerate(stores):
        env.process(forward_token(inbox, stores[(index + 1) % 3]))
    stores[0].put(0)
    env.run()
    return int(stores[0].items[0]) // 3


def compare_with_vowpal_wabbit(setup: Setup) -> list[ResultRow]:
    """Return one row, or none if `make bench` has not created the peers' environment."""
    if not has_peer_environment("Vowpal Wabbit"):
        return []

    def compute_mean_loss(game: Transcript) -> float:
        return float(np.abs(game.predictions - game.labels).mean())

    game = run_game(setup, "learner")
    with tempfile.TemporaryDirectory() as directory:
        data_path, cache_path = Path(directory, "rounds.txt"), Path(directory, "rounds.cache")
        with data_path.open("w") as file:
            for x, y in zip(game.examples.tolist(), game.labels.tolist(), strict=True):
                # One feature for each dyadic interval that contains the example.
                nodes = (str(int((1 + x) * (1 << level))) for level in range(_LEVEL_COUNT))
                file.write(f"{y} | {' '.join(nodes)}\n")
        options = f"--coin --loss_function quantile -b {_LEVEL_COUNT} --noconstant --quiet"

        def run_peer() -> tuple[float, float]:
            files = ["--data", str(data_path), "--cache_file", str(cache_path)]
            quantile_loss, seconds = run_peer_script("vowpal_wabbit.py", *options.split(), *files)
            return 2 * quantile_loss, seconds

        # The algorithms differ, so check that each loss is below half of the best constant's.
        constant_loss = np.abs(game.labels - np.median(game.labels)).mean()
        times = compare_self_timed(
            lambda: time_job(lambda: compute_mean_loss(run_game(setup, "learner"))),
            run_peer,
            check=lambda *losses: max(losses) < constant_loss / 2,
        )
    workload = "`rank_tree`, 10⁶ committed rounds, drawing and sorting included"
    peer = "Vowpal Wabbit `--coin` from its cache, 20 sparse features"
    return [ResultRow(workload, peer, times.speedup, 4)]


def run_benchmark() -> list[ResultRow]:
    committed = make_setup("rank_tree", 10**6)
    adaptive = make_setup("dyadic_tree", 10**5, adversary=AdaptiveAdversary, noise=None)
    batch_times = compare_timings(
        lambda: len(run_game(committed, "learner").labels), lambda: pass_token(10**6), repeats=3
    )
    adaptive_times = compare_timings(
        lambda: len(run_game(adaptive, "learner").labels), lambda: pass_token(10**5)
    )
    recorded_times = compare_timings(
        lambda: record_game(adaptive, "learner")[0].rounds[-1], lambda: pass_token(10**5)
    )
    workload = "a Python adversary against `dyadic_tree`, 10⁵ rounds"
    return [
        ResultRow("`rank_tree`, 10⁶ committed rounds", _SIMPY_PEER, batch_times.speedup, 15),
        *compare_with_vowpal_wabbit(committed),
        ResultRow(f"{workload}, play alone", _SIMPY_PEER, adaptive_times.speedup, 2),
        ResultRow(
            f"{workload}, with exact regret at 32 checkpoints",
            _SIMPY_PEER,
            recorded_times.speedup,
            1,
        ),
    ]


if __name__ == "__main__":
    print_results(run_benchmark())
