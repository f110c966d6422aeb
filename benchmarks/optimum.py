"""The speed of the best loss: compared with HiGHS, and at 32 checkpoints compared with one."""

import numpy as np

from benchmarks.harness import ResultRow, compare_timings, print_results
from simlab.arrays import Floats
from simlab.classes.bounded_variation import BoundedVariation
from simlab.classes.line_class import LineClass
from simlab.classes.lipschitz import Lipschitz
from simlab.losses import Absolute
from tests.solvers.programs import solve_reference

LOSS = Absolute()


def make_noisy_step(horizon: int) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(0)
    examples = rng.random(horizon)
    return examples, rng.normal(np.where(examples < 0.5, 0.25, 0.75), 0.1).clip(0, 1)


def _compare_with_highs(
    name: str, plugin: type[LineClass], target: float, **parameters: float
) -> ResultRow:
    examples, labels = make_noisy_step(10_000)
    function_class = plugin(**parameters)
    times = compare_timings(
        lambda: function_class.best(examples, labels, LOSS).loss,
        lambda: solve_reference(examples, labels, LOSS.shape(), **parameters),
    )
    return ResultRow(f"{name} optimum, T = 10,000", "HiGHS", times.speedup, target)


def _measure_checkpoints() -> ResultRow:
    examples, labels = make_noisy_step(100_000)
    rounds = np.geomspace(1, len(labels), 32).round().astype(int)
    rounds = np.maximum(rounds, np.arange(1, 33)).tolist()
    function_class = BoundedVariation(variation=2)
    times = compare_timings(
        lambda: function_class.best_at(examples, labels, LOSS, rounds)[-1],
        lambda: function_class.best(examples, labels, LOSS),
        repeats=15,
    )
    workload = "all 32 checkpoints, T = 100,000, a noisy step"
    return ResultRow(workload, "one solve at the horizon", times.slowdown, 2.5, is_upper_limit=True)


def run_benchmark() -> list[ResultRow]:
    return [
        _compare_with_highs("bounded-variation", BoundedVariation, 500, variation=2),
        _compare_with_highs("Lipschitz", Lipschitz, 200, constant=2),
        _measure_checkpoints(),
    ]


if __name__ == "__main__":
    print_results(run_benchmark())
