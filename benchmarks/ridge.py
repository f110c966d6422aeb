"""The speed of `aar` compared with River, and the growth of a `kernel_aar` round's cost with T."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from river.linear_model import BayesianLinearRegression

import simlab
from benchmarks.harness import ResultRow, compare_timings, print_results
from simlab.arrays import Floats
from simlab.runs.game.runner import Transcript, run_game
from simlab.scenario.model import Scenario
from simlab.scenario.setup import resolve_setup

_SHORT_HORIZON, _LONG_HORIZON = 10_000, 100_000


def _make_game_runner(
    learner: str, function_class: str, horizon: int, dimension: int = 1
) -> Callable[[], Transcript]:
    """Return a function that plays a whole game on a precomputed noisy sine."""
    rng = np.random.default_rng(0)
    points = rng.random((horizon, dimension))
    labels = rng.normal(np.sin(2 * np.pi * points[:, 0]), 0.2).clip(-1, 1)

    class FixedAdversary(simlab.Adversary):
        dimension: int = points.shape[1]

        def commit_examples(self) -> Floats:
            return points.squeeze()

        def commit_labels(self, examples: Floats) -> Floats:
            return labels

    scenario = {
        "horizon": horizon,
        "loss": "squared",
        "label_range": [-1, 1],
        "function_class": function_class,
        "adversary": FixedAdversary,
        "learners": {learner: learner},
    }
    setup = resolve_setup(Scenario.model_validate(scenario))
    return lambda: run_game(setup, learner)


def _compare_with_river() -> ResultRow:
    play_aar = _make_game_runner("aar", "linear", 50_000, dimension=8)
    transcript = play_aar()
    rows = [dict(enumerate(x)) for x in transcript.examples.tolist()]
    labels = transcript.labels.tolist()

    def play_river() -> Floats:
        model: Any = BayesianLinearRegression(alpha=1, beta=1)
        predictions = []
        for x, y in zip(rows, labels, strict=True):
            predictions.append(model.predict_one(x))
            model.learn_one(x, y)
        return np.array(predictions)

    def is_consistent(game: Transcript, ridge: Floats) -> bool:
        """Return True if AAR's last prediction is River's ridge prediction with AAR's shrinkage."""
        history, x = game.examples[:-1], game.examples[-1]
        shrunk = ridge[-1] / (1 + x @ np.linalg.solve(np.eye(8) + history.T @ history, x))
        return math.isclose(game.predictions[-1], game.game.clip(shrunk), abs_tol=1e-6)

    times = compare_timings(play_aar, play_river, check=is_consistent)
    return ResultRow("`aar`, 8 features", "River's BayesianLinearRegression", times.speedup, 30)


def _measure_scaling(function_class: str, power: int) -> ResultRow:
    """Time a round at two horizons. The limit is the growth of (ln T)^`power`, plus 25%."""
    play_long, play_short = (
        _make_game_runner("kernel_aar", function_class, horizon)
        for horizon in (_LONG_HORIZON, _SHORT_HORIZON)
    )
    repeats = _LONG_HORIZON // _SHORT_HORIZON
    times = compare_timings(
        play_long, lambda: [play_short() for _ in range(repeats)], check=lambda *_: True
    )
    target = round(1.25 * (math.log(_LONG_HORIZON) / math.log(_SHORT_HORIZON)) ** power, 2)
    workload = f"a round of `kernel_aar` on `{function_class}`, T = {_LONG_HORIZON:,}"
    return ResultRow(
        workload, f"a round at T = {_SHORT_HORIZON:,}", times.slowdown, target, is_upper_limit=True
    )


def run_benchmark() -> list[ResultRow]:
    return [_compare_with_river(), _measure_scaling("analytic", 2), _measure_scaling("holder", 1)]


if __name__ == "__main__":
    print_results(run_benchmark())
