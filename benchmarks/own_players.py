"""Games with a user's own adversary, learner or loss, each loaded from a plugin file."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import ResultRow, compare_self_timed, print_results
from simlab.runs.game.runner import run_game
from simlab.scenario.model import Scenario
from simlab.scenario.setup import Setup, resolve_setup

_PLUGIN_TEMPLATE = """
import numpy as np

import simlab
from simlab.learners.trees.rank_tree import RankTree


class EmptySubclass(RankTree):
    pass


{decorator}
class AdaptiveAdversary(simlab.Adversary):
    def choose_example(self, t):
        return self.rng.random()

    def choose_label(self, t, x, prediction):
        return 1.0 if prediction < x else 0.0


{decorator}
class BinnedMean(simlab.Learner):
    def start(self):
        self.means, self.counts = np.full(10, 0.5), np.zeros(10)

    def predict(self, t, x):
        return self.means[int(x * 10)]

    def update(self, t, x, y):
        index = int(x * 10)
        self.counts[index] += 1
        self.means[index] += (y - self.means[index]) / self.counts[index]


{decorator}
class AbsoluteLoss(simlab.Loss):
    convex = True

    def value(self, prediction, label):
        return abs(prediction - label)

    def slope(self, prediction, label):
        return 1.0 if prediction > label else -1.0 if prediction < label else 0.0
"""


def _make_adaptive_scenario(plugin_path: Path) -> dict[str, Any]:
    return {
        "horizon": 10**5,
        "function_class": {"type": "bounded_variation", "variation": 2},
        "adversary": f"{plugin_path}:AdaptiveAdversary",
        "learners": {"learner": f"{plugin_path}:BinnedMean"},
    }


def _make_robust_scenario(**parameters: str) -> dict[str, Any]:
    return {
        "horizon": 8192,
        "function_class": "thresholds",
        "adversary": {"type": "stochastic", "target": "sine"},
        "noise": {"type": "gaussian", "std": 0.1},
        "predictor": {"type": "faulty", "error_rate": 0.3},
        "learners": {"learner": {"type": "robust", **parameters}},
    }


def _time_game(setup: Setup) -> tuple[float, float]:
    """Return the learner's total loss, and the game's CPU seconds without compilation."""
    transcript = run_game(setup, "learner")
    return float(abs(transcript.predictions - transcript.labels).sum()), transcript.seconds


def _measure_speedup(*scenarios: dict[str, Any]) -> float:
    """Return the CPU time of the second scenario divided by that of the first."""
    setups = [resolve_setup(Scenario.model_validate(scenario)) for scenario in scenarios]
    return compare_self_timed(*(partial(_time_game, setup) for setup in setups), repeats=9).speedup


def run_benchmark() -> Iterator[ResultRow]:
    with tempfile.TemporaryDirectory() as directory:
        plain, compiled = Path(directory, "plain.py"), Path(directory, "decorated.py")
        plain.write_text(_PLUGIN_TEMPLATE.format(decorator=""))
        compiled.write_text(_PLUGIN_TEMPLATE.format(decorator="@simlab.compiled"))
        ratio = _measure_speedup(_make_adaptive_scenario(compiled), _make_adaptive_scenario(plain))
        yield ResultRow("a compiled learner and adversary", "the same undecorated", ratio, 20)
        robust = _make_robust_scenario()
        ratio = _measure_speedup(_make_robust_scenario(base=f"{plain}:EmptySubclass"), robust)
        yield ResultRow("`robust` on an empty subclass of `RankTree`", "on `rank_tree`", ratio, 0.8)
        ratio = _measure_speedup(robust | {"loss": f"{compiled}:AbsoluteLoss"}, robust)
        yield ResultRow("`robust` under a compiled absolute loss", "under `absolute`", ratio, 0.8)


if __name__ == "__main__":
    print_results(run_benchmark())
