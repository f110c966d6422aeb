"""What `worst_case` finds where the answer is known, and what its trials cost."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import simlab
from benchmarks.harness import ResultRow, compare_timings, print_results
from simlab.runs.game import runner
from simlab.runs.game.recorder import record_game
from simlab.search.trials import AdversarySearch
from tests.search.conjectures import Hedge, Smoother

VARIATION_CLASS = {"type": "bounded_variation", "variation": 2}
ENDPOINT_CLASS = {"type": "finite", "members": [0, 1]}


def run_benchmark() -> Iterator[ResultRow]:
    yield from _measure_known_cases()
    yield from _measure_worst_errors()
    yield from _measure_overheads()
    yield from _measure_trial_rates()
    yield from _measure_exhaustive_search()


def _make_scenario(
    learner: Any, function_class: Any, horizon: int, adversary: Any
) -> dict[str, Any]:
    rules = {"horizon": horizon, "function_class": function_class, "adversary": adversary}
    return rules | {"learners": {"it": learner}}


def make_search(scenario: dict[str, Any], **keys: Any) -> AdversarySearch:
    """The private games of `worst_case` with these keys, in place of the scenario's adversary."""
    setup, name, _ = simlab.play(scenario).origin
    adversary = {"type": "worst_case", "dimension": setup.dimension, **keys}
    setup = AdversarySearch(setup, name, 0, runner.RUNNERS).build_setup(adversary)
    return AdversarySearch(setup, name, 0, runner.RUNNERS)


def _measure_known_cases() -> Iterator[ResultRow]:
    for title, learner, function_class, horizon, known, target in (
        ("rank_tree, variation 2", "rank_tree", VARIATION_CLASS, 1024, "regret 78", 78),
        ("dyadic_tree, thresholds", "dyadic_tree", "thresholds", 256, "regret 120", 120),
        (
            "a user's Hedge",
            Hedge,
            ENDPOINT_CLASS,
            256,
            "97% of backward induction",
            0.97 * compute_hedge_max_regret(256),
        ),
    ):
        simlab.play(
            _make_scenario(learner, function_class, horizon, {"type": "worst_case", "trials": 20})
        )
        start = time.process_time()
        regret = simlab.play(_make_scenario(learner, function_class, horizon, "worst_case")).regret
        seconds, work = time.process_time() - start, f"worst_case on {title}, T = {horizon:,}"
        yield ResultRow(f"{work}: regret {regret:.4g}", known, regret / target, 1)
        yield ResultRow(f"{work}: time", "30 s", seconds / 30, 1, is_upper_limit=True)


def _measure_worst_errors() -> Iterator[ResultRow]:
    scenario = _make_scenario("forecast_tree", VARIATION_CLASS, 1024, "worst_case")
    scenario |= {"predictor": {"type": "faulty", "mistakes": 102, "pattern": "worst"}}
    simlab.play(scenario, set={"adversary.trials": 20})
    regret, seconds = time_call(lambda: simlab.play(scenario).regret)
    work = "worst_case on forecast_tree with 102 isolated errors, T = 1,024"
    yield ResultRow(f"{work}: regret {regret:.4g}", "regret 100", regret / 100, 1)
    yield ResultRow(f"{work}: time", "60 s", seconds / 60, 1, is_upper_limit=True)


def compute_hedge_max_regret(horizon: int) -> float:
    """Hedge's worst regret, by backward induction on the lead of the high labels."""
    leads = np.arange(-horizon, horizon + 1)
    high = 1 / (1 + np.exp(-math.sqrt(8 * math.log(2) / horizon) * leads))
    value = (abs(leads) - horizon) / 2
    for _ in range(horizon):
        value = np.maximum(1 - high + np.roll(value, -1), high + np.roll(value, 1))
    return float(value[horizon])


def _measure_overheads() -> Iterator[ResultRow]:
    scenario = _make_scenario("rank_tree", VARIATION_CLASS, 100, "greedy")
    origin = simlab.play(scenario).origin
    times = compare_timings(
        lambda: simlab.play(scenario).regret, lambda: record_game(*origin)[0].regret, repeats=200
    )
    yield ResultRow(
        "what simlab.play adds to 100 rounds",
        "2 ms",
        (times.our_seconds - times.peer_seconds) / 2e-3,
        1,
        True,
    )


def _measure_trial_rates() -> Iterator[ResultRow]:
    """Compare trials per second with a search that plays every trial as a whole game."""
    for learner, function_class, horizon, trials, target in (
        ("rank_tree", VARIATION_CLASS, 64, 200_000, 20),
        ("dyadic_tree", "thresholds", 64, 200_000, 20),
        ("hedge", ENDPOINT_CLASS, 64, 200_000, 20),
        ("rank_tree", VARIATION_CLASS, 1024, 40_000, 4),
        (Hedge, ENDPOINT_CLASS, 64, 30_000, 3),
    ):
        scenario = _make_scenario(learner, function_class, horizon, "greedy")
        make_search(scenario, trials=1100).run()  # compiles
        _, seconds = time_call(make_search(scenario, trials=trials).run)
        _, peer_seconds = time_call(make_search(scenario, trials=1000).run)
        name = getattr(learner, "__name__", learner)
        workload, ratio = f"trials per second on {name}", peer_seconds / 1000 * trials / seconds
        yield ResultRow(f"{workload}, T = {horizon:,}", "whole games", ratio, target)


def _measure_exhaustive_search() -> Iterator[ResultRow]:
    adversary = {"type": "worst_case", "exhaustive": True}
    scenario = _make_scenario(Smoother, ENDPOINT_CLASS, 24, adversary)
    _, seconds = time_call(lambda: simlab.play(scenario))
    yield ResultRow("2^24 streams whose states never merge: time", "60 s", seconds / 60, 1, True)


def time_call(job: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return job(), time.process_time() - start


if __name__ == "__main__":
    print_results(run_benchmark())
