"""Tests of E, the summed distance between forecasts and examples."""

import numpy as np
import pytest

import simlab
from simlab.metrics import EpsilonBall
from simlab.runs.game.runner import run_game
from simlab.scenario.study import load_study

SCENARIO = {
    "horizon": 200,
    "function_class": {"type": "finite", "members": [0, 1]},
    "learners": {"it": "constant"},
    "record": {"rounds": True},
    "bound": "E",
}
BALL_METRIC = {"type": "epsilon_ball", "epsilon": 0.3}


class PythonMetric(EpsilonBall):
    """A metric that is not compiled, so that forecasts are evaluated in Python."""

    def missed(self, forecast, example):
        return super().missed(forecast, example)


@pytest.mark.parametrize(
    ("adversary", "predictor"),
    [
        ({"type": "stochastic"}, "last_value"),
        ({"type": "stochastic"}, {"type": "faulty", "mistakes": 9}),
        ({"type": "greedy"}, {"type": "last_value", "metric": BALL_METRIC}),
        ({"type": "stochastic", "dimension": 12}, "last_value"),
        ({"type": "nested", "blocks": 200}, "last_value"),
    ],
)
def test_forecast_error_is_sum_of_distances(adversary, predictor):
    scenario = SCENARIO | {"adversary": adversary, "predictor": predictor}
    setup = load_study(scenario).get_untuned_point().setup
    game = run_game(setup, "it")
    differences = (game.forecasts - game.examples.astype(float))[1:].reshape(199, -1)
    assert game.bound == pytest.approx(np.linalg.norm(differences, axis=1).sum(), rel=1e-12)
    assert game.bound > 0
    assert run_game(setup, "it", use_batches=False).forecast_error == game.bound
    assert simlab.play(scenario | {"timing": {"forecast_delay": 5}}).forecast_error == game.bound


def test_python_and_compiled_distances_are_equal():
    scenario = SCENARIO | {"adversary": {"type": "stochastic", "dimension": 12}}
    metrics = BALL_METRIC, BALL_METRIC | {"type": PythonMetric}
    compiled, python = (
        simlab.play(scenario | {"predictor": {"type": "last_value", "metric": metric}}).bound
        for metric in metrics
    )
    assert compiled == python


def test_last_value_has_path_length_of_examples(tmp_path):
    scenario = SCENARIO | {
        "adversary": "stochastic",
        "sweep": {"predictor": ["none", "last_value"]},
    }
    summary = simlab.run(scenario, out=tmp_path, jobs=1, progress=False).summary
    path_length = np.abs(np.diff(simlab.play(scenario).examples)).sum()
    assert summary["forecast_error"].to_list() == pytest.approx([0, path_length])
