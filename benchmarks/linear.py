"""The search over vector labels, beside PEPit's exact worst case of online gradient descent."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import simlab
from benchmarks.harness import (
    ResultRow,
    compare_self_timed,
    has_peer_environment,
    run_peer_script,
    time_job,
)

_OUTPUTS = 3
_INITIAL_POINT = (np.arange(1, _OUTPUTS + 1) / math.hypot(*range(1, _OUTPUTS + 1))).tolist()
_FEW_TRIALS = 100
_SOLVER_TOLERANCE = 1e-5  # relative, of PEPit's semidefinite solver
_PEER = "PEPit with SCS"


@simlab.compiled
class UserDescent(simlab.Learner):
    """`projected_descent` as a user would write it."""

    takes_vector_labels = True
    rate: float
    initial: list[float]

    def start(self) -> None:
        self.point = np.array(self.initial)

    def predict(self, t: int, x: Any) -> Any:
        return self.point

    def update(self, t: int, x: Any, y: Any) -> None:
        self.point = self.game.prediction_set.project(self.point - self.rate * y)


def run_benchmark() -> Iterator[ResultRow]:
    yield from _measure_adagrad()
    if not has_peer_environment("PEPit"):
        return
    for horizon in (4, 16, 25):
        yield from _compare_with_pepit("projected_descent", horizon, 1, _FEW_TRIALS)
    yield from _compare_with_pepit(UserDescent, 25, 1, _FEW_TRIALS)
    yield from _compare_with_pepit("projected_descent", 25, 1, None)
    # No initial strategy attains these worst cases.
    for rate_factor in (0.5, 1, 2):
        yield from _compare_with_pepit("projected_descent", 10, rate_factor, None)


def _search_worst_game(learner: Any, horizon: int, trials: int | None) -> Any:
    adversary = {"type": "worst_case", "outputs": _OUTPUTS, "trials": trials}
    scenario = {"horizon": horizon, "loss": "linear", "function_class": "ball"}
    return simlab.play(scenario | {"adversary": adversary, "learners": {"it": learner}})


def _compare_with_pepit(
    plugin: Any, horizon: int, rate_factor: float, trials: int | None
) -> Iterator[ResultRow]:
    """Search with `rate_factor` times the rate 2/√T, from a point on the ball's boundary."""
    rate = rate_factor * 2 / math.sqrt(horizon)
    learner = {"type": plugin, "rate": rate, "initial": _INITIAL_POINT}
    fractions = []

    def check_regrets(actual: float, exact: float) -> bool:
        fractions.append(actual / exact)
        return actual <= exact * (1 + _SOLVER_TOLERANCE)

    times = compare_self_timed(
        partial(time_job, lambda: _search_worst_game(learner, horizon, trials).regret),
        partial(run_peer_script, "pepit_descent.py", horizon, rate),
        check=check_regrets,
        repeats=3 if trials else 1,
    )
    name = getattr(plugin, "__name__", plugin)
    workload = f"`{name}`, T = {horizon}, rate {rate:.3g}, {trials or 'default'} trials"
    yield ResultRow(f"{workload}: % of the worst regret", _PEER, 100 * fractions[0], 99)
    seconds = f"{times.our_seconds:.2f} s against {times.peer_seconds:.2f} s"
    yield ResultRow(f"{workload}: {seconds}", _PEER, times.speedup, 20 if horizon == 25 else 0)


def _measure_adagrad() -> Iterator[ResultRow]:
    """Compare with √T, the game's value, which some stream forces on every learner."""
    _search_worst_game("adagrad", 8, 1100)  # compiles
    for trials in (_FEW_TRIALS, None):
        game, seconds = time_job(partial(_search_worst_game, "adagrad", 1024, trials))
        if game.regret > game.bound:
            raise ValueError(f"the regret {game.regret} exceeds AdaGrad's bound {game.bound}")
        result = f"regret {game.regret:.1f}, bound {game.bound:.1f}, {seconds:.2f} s"
        workload = f"`adagrad`, T = 1,024, {trials or 'default'} trials: {result}"
        yield ResultRow(workload, "the game's value, 32", game.regret / 32, 1)
