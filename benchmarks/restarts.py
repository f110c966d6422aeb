"""The growth of CPU time with the horizon, for learners that use a faulty forecast."""

from functools import partial
from typing import Any

from benchmarks.harness import ResultRow, compare_timings, print_results
from simlab.runs.game.runner import run_game
from simlab.scenario.model import Scenario
from simlab.scenario.setup import resolve_setup

ISOLATED_PREDICTOR = {"type": "faulty", "error_rate": 0.1}


def _play_game(learner: str, predictor: Any, horizon: int) -> float:
    """Play one game, and return the fraction of rounds in which the Predictor made a mistake."""
    scenario = {
        "horizon": horizon,
        "function_class": {"type": "bounded_variation", "variation": 2},
        "adversary": {"type": "stochastic", "target": "sine"},
        "noise": {"type": "gaussian", "std": 0.1},
        "predictor": predictor,
        "learners": {learner: learner},
    }
    mistakes = run_game(resolve_setup(Scenario.model_validate(scenario)), learner).mistakes
    assert mistakes is not None
    return float(mistakes.mean())


def _measure_scaling(learner: str, predictor: Any, errors: str) -> ResultRow:
    play_game = partial(_play_game, learner, predictor)
    times = compare_timings(
        partial(play_game, 100_000),
        partial(play_game, 10_000),
        check=lambda long, short: abs(long - short) < 0.01,
        repeats=3,
    )
    workload = f"`{learner}`, T = 100,000, {errors}"
    return ResultRow(workload, "the same at T = 10,000", times.slowdown, 18, is_upper_limit=True)


def run_benchmark() -> list[ResultRow]:
    noisy_predictor = {"type": "noisy", "metric": {"type": "epsilon_ball", "epsilon": 0.05}}
    return [
        _measure_scaling("restart", ISOLATED_PREDICTOR, "isolated errors at a rate of 0.1"),
        _measure_scaling("restart_mixture", ISOLATED_PREDICTOR, "isolated errors at a rate of 0.1"),
        _measure_scaling("forecast_tree", noisy_predictor, "a wholly new forecast at each miss"),
    ]


if __name__ == "__main__":
    print_results(run_benchmark())
