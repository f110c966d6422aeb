"""The speed of `hedge`, compared with River's EWARegressor and with an in-place NumPy loop."""

from collections.abc import Callable
from functools import partial

import numpy as np
from river import base, ensemble, optim
from threadpoolctl import threadpool_limits

from benchmarks.harness import ResultRow, compare_timings, print_results
from simlab.arrays import Floats
from simlab.runs.game.runner import Transcript, run_game
from simlab.scenario.model import Scenario
from simlab.scenario.setup import resolve_setup

LEARNING_RATE = 0.1


class _ColumnExpert(base.Regressor):
    """A minimal River model that predicts the value of the feature `column`."""

    def __init__(self, column: int) -> None:
        self.column = column

    def learn_one(self, x: dict[int, float], y: float) -> None:
        pass

    def predict_one(self, x: dict[int, float]) -> float:
        return x[self.column]


def _make_game_runner(
    function_class: str, horizon: int, dimension: int
) -> Callable[[], Transcript]:
    """Return a function that plays `hedge` on a cached stream, as a sweep point's learners do."""
    scenario = {
        "horizon": horizon,
        "label_range": [-4, 4],
        "function_class": function_class,
        "adversary": {"type": "stochastic", "dimension": dimension, "bounds": [-1, 1]},
        "noise": {"type": "gaussian", "std": 0.1},
        "learners": {"hedge": {"type": "hedge", "rate": LEARNING_RATE}},
    }
    return partial(run_game, resolve_setup(Scenario.model_validate(scenario)), "hedge", shared={})


def _are_predictions_close(actual: Floats, expected: Floats) -> bool:
    # River normalises its weights only after a label, so its first prediction is the experts' sum.
    return bool(np.allclose(actual[1:], expected[1:], rtol=0, atol=1e-9))


def _compare_with_river() -> ResultRow:
    play_hedge = _make_game_runner("experts", 10_000, 100)
    transcript = play_hedge()
    game, examples, labels = transcript.game, transcript.examples, transcript.labels
    rounds = [
        (dict(enumerate(x)), y) for x, y in zip(examples.tolist(), labels.tolist(), strict=True)
    ]

    def play_river() -> Floats:
        experts = [_ColumnExpert(column) for column in range(game.dimension)]
        model = ensemble.EWARegressor(experts, optim.losses.Absolute(), LEARNING_RATE)
        predictions = []
        for x, y in rounds:
            predictions.append(model.predict_one(x))
            model.learn_one(x, y)
        return np.array(predictions)

    times = compare_timings(
        lambda: play_hedge().predictions, play_river, check=_are_predictions_close
    )
    return ResultRow("`hedge`, 100 experts", "River's EWARegressor", times.speedup, 300)


def _compare_with_numpy() -> ResultRow:
    """Time `hedge` and a NumPy loop. Only simlab's time includes computing the advice."""
    play_hedge = _make_game_runner("juntas", 500, 8)
    transcript = play_hedge()
    table, labels = transcript.game.function_class.values(transcript.examples), transcript.labels

    def play_numpy() -> Floats:
        log_weights, weights, losses = np.zeros((3, table.shape[1]))
        predictions = np.empty(len(labels))
        for t, advice in enumerate(table):
            np.exp(log_weights, out=weights)
            predictions[t] = weights @ advice / weights.sum()
            np.subtract(advice, labels[t], out=losses)
            np.abs(losses, out=losses)
            losses *= LEARNING_RATE
            log_weights -= losses
            log_weights -= log_weights.max()
        return predictions

    with threadpool_limits(1):
        times = compare_timings(
            lambda: play_hedge().predictions, play_numpy, check=_are_predictions_close
        )
    return ResultRow(
        "`hedge`, 43,750 experts", "a NumPy loop, advice precomputed", times.speedup, 3
    )


def run_benchmark() -> list[ResultRow]:
    return [_compare_with_river(), _compare_with_numpy()]


if __name__ == "__main__":
    print_results(run_benchmark())
