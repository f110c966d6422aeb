"""The regret of the default `minimax` on bounded variation, as a multiple of √(VT).

The game's value is about 0.95·√(VT), so no learner's worst case is below that.
"""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import simlab
from benchmarks.harness import ResultRow, print_results
from benchmarks.worst_case import make_search

VARIATION = 2
SINE_ADVERSARY = {"type": "stochastic", "target": "sine"}
STREAMS: dict[str, dict[str, Any]] = {
    "`greedy`, flip": {"adversary": {"type": "greedy", "labels": "flip"}},
    "`greedy`, push": {"adversary": {"type": "greedy", "labels": "push"}},
    "a noiseless sine": {"adversary": SINE_ADVERSARY},
    "a noisy sine": {"adversary": SINE_ADVERSARY, "noise": {"type": "gaussian", "std": 0.1}},
}
HORIZONS, REPLICATE_COUNT = (1024, 4096, 16384), 16


def iter_regrets(horizon: int) -> Iterator[tuple[str, list[float]]]:
    scenario = {
        "horizon": horizon,
        "replicates": REPLICATE_COUNT,
        "function_class": {"type": "bounded_variation", "variation": VARIATION},
        "learners": {"minimax": "minimax"},
    }
    for name, overrides in STREAMS.items():
        yield (
            name,
            [simlab.play(scenario | overrides, replicate=n).regret for n in range(REPLICATE_COUNT)],
        )

    # Search once, and evaluate the resulting strategy on new playouts.
    search = make_search(scenario | {"adversary": "greedy"})
    strategy = search.run()
    yield "`worst_case`", [search.play(strategy).regret for _ in range(REPLICATE_COUNT)]


def run_benchmark() -> Iterator[ResultRow]:
    for horizon in HORIZONS:
        for name, regrets in iter_regrets(horizon):
            workload = f"regret of `minimax` against {name}, T = {horizon:,}"
            yield ResultRow(
                workload, "√(VT)", fmean(regrets) / math.sqrt(VARIATION * horizon), 1.2, True
            )


if __name__ == "__main__":
    print_results(run_benchmark())
