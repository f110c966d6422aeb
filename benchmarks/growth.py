"""The measured cost of each learner and class, compared with its `rough_cost` estimate.

The warnings before a run use these estimates. Each component plays the first of `_GAMES` that it
accepts, at horizons that quadruple until the time exceeds `_TARGET_SECONDS`. The default estimate
is linear in the horizon. Memory is the peak that Python, NumPy and Numba allocate. `python -m
benchmarks.growth NAME…` measures only the named components.
"""

import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import scipy.linalg  # noqa: F401  `threadpool_limits` limits only a BLAS that is already loaded.
from threadpoolctl import threadpool_limits

from benchmarks.harness import ResultRow, print_results
from simlab.core.cost import Cost
from simlab.loading.registry import get_components
from simlab.plugins.parameters import get_parameter_model
from simlab.runs.game.cost import estimate_game_costs
from simlab.runs.game.runner import run_game
from simlab.scenario.model import Scenario
from simlab.scenario.setup import Setup, resolve_setup

_MAX_GROWTH_RATIO = 2.5  # Allows for logarithms and CPU caches. An extra factor of T gives 4.
_MAX_ESTIMATE_RATIO = 10.0
_NEGLIGIBLE_COST = Cost(0.02, 3e7)  # Smaller estimates are rounded up to this cost.
_TARGET_SECONDS = 0.1
_RESOLUTION_SECONDS = 1e-3  # Shorter times are noise.
_HORIZONS = [4**power for power in range(3, 10)]

_SCALAR_GAME = {
    "function_class": {"type": "bounded_variation", "variation": 2},
    "adversary": "stochastic",
    "noise": {"type": "gaussian", "std": 0.1},
    "label_range": [0, 1],
}
_LIPSCHITZ_GAME = _SCALAR_GAME | {
    "function_class": {"type": "lipschitz", "constant": 2},
    "loss": "squared",
}
_VECTOR_CONFIG = {"adversary": {"type": "stochastic", "dimension": 8}}
_PATH_CONFIG = {"adversary": {"type": "stochastic", "dimension": 16, "examples": "paths"}}
_GAMES = [
    _SCALAR_GAME,
    _SCALAR_GAME | {"predictor": {"type": "faulty", "error_rate": 0.01}},
    _LIPSCHITZ_GAME,
    _LIPSCHITZ_GAME | _VECTOR_CONFIG | {"function_class": "linear"},
    _LIPSCHITZ_GAME | _VECTOR_CONFIG | {"function_class": "experts"},
    _LIPSCHITZ_GAME | _PATH_CONFIG | {"function_class": "functionals"},
    _SCALAR_GAME | {"adversary": {"type": "stochastic", "target": "sine"}},
]


def make_setup(kind: str, name: str, horizon: int) -> Setup:
    """Resolve the first of `_GAMES` that accepts the component, with example parameter values."""
    fields = get_parameter_model(get_components(kind)[name]).model_fields
    parameters = {key: field.examples[0] for key, field in fields.items() if field.is_required()}
    config = {"type": name, **parameters}
    overrides = {"learners": {"learner": config}}
    if kind == "class":
        overrides = {"learners": {"learner": "constant"}, "function_class": config}
    for game in _GAMES:
        with suppress(ValueError):
            return resolve_setup(Scenario.model_validate({**game, **overrides, "horizon": horizon}))
    raise LookupError(f"the {kind} {name} accepts none of `_GAMES` at T = {horizon}")


def _make_workload(kind: str, setup: Setup) -> tuple[Callable[[], Any], Cost]:
    """Return a job and its estimated cost: a learner's game, or a class's best losses."""
    kernel, learner, best = estimate_game_costs(setup, ["learner"])["learner"].values()
    if kind == "learner":
        return partial(run_game, setup, "learner"), kernel + learner
    transcript = run_game(setup, "learner")
    best_at, loss = transcript.game.function_class.best_at, transcript.game.loss
    workload = partial(
        best_at, transcript.examples, transcript.labels, loss, list(setup.checkpoints)
    )
    return workload, best


def _measure_seconds(workload: Callable[[], Any]) -> float:
    start = time.process_time()
    workload()
    return time.process_time() - start


def _measure_component(kind: str, name: str) -> Iterator[ResultRow]:
    ratios = []
    for horizon in _HORIZONS:
        workload, estimate = _make_workload(kind, make_setup(kind, name, horizon))
        seconds = min(_measure_seconds(workload) for _ in range(2))  # The first run may compile.
        ratios.append(
            max(seconds, _RESOLUTION_SECONDS) / max(estimate.seconds, _RESOLUTION_SECONDS)
        )
        if seconds > _TARGET_SECONDS and len(ratios) > 1:
            break
    tracemalloc.start()
    workload()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    cost_ratio = max(
        seconds / max(estimate.seconds, _NEGLIGIBLE_COST.seconds),
        peak / max(estimate.memory, _NEGLIGIBLE_COST.memory),
    )
    title = f"{kind} `{name}`, T = {horizon:,}"
    growth = ratios[-1] / ratios[-2]
    for metric, peer, ratio, limit in (
        ("growth from T/4", "its estimate's", growth, _MAX_GROWTH_RATIO),
        ("time or memory", "its estimate", cost_ratio, _MAX_ESTIMATE_RATIO),
    ):
        yield ResultRow(f"{title}: {metric}", peer, ratio, limit, is_upper_limit=True)


def run_benchmark(names: tuple[str, ...] = ()) -> list[ResultRow]:
    """Measure the components in `names`, or all components if `names` is empty."""
    components = [(kind, name) for kind in ("learner", "class") for name in get_components(kind)]
    with threadpool_limits(1):
        selected = [(kind, name) for kind, name in components if not names or name in names]
        return [row for kind, name in selected for row in _measure_component(kind, name)]


if __name__ == "__main__":
    print_results(run_benchmark(tuple(sys.argv[1:])))
