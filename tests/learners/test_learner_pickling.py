"""Tests that every built-in learner can be copied and pickled mid-game."""

import copy
import pickle

import pytest

import simlab
from simlab.loading.registry import get_components
from simlab.plugins.learner import list_rows
from simlab.plugins.parameters import get_parameter_model
from simlab.runs.game import runner
from support import make_setup

HORIZON, HALF_HORIZON = 80, 40
NOISY_GAME = {"horizon": HORIZON, "noise": {"type": "gaussian", "std": 0.1}}
FORECAST = {"predictor": {"type": "faulty", "error_rate": 0.1}}
SQUARED = {"loss": "squared", "label_range": [-1, 1]}
VECTORS = {"adversary": {"type": "stochastic", "dimension": 3}}
GAMES = {
    "line": FORECAST,
    "smooth": {**SQUARED, **FORECAST, "function_class": {"type": "lipschitz", "constant": 1}},
    "linear": {**SQUARED, **VECTORS, "function_class": "linear"},
    "experts": {**VECTORS, "function_class": "experts"},
    "ball": {"loss": "linear", "function_class": "ball"},
    "paths": {
        **SQUARED,
        "function_class": "functionals",
        "adversary": {"type": "stochastic", "examples": "paths", "dimension": 4, "bounds": [-1, 1]},
    },
}


def generate_valid_setups(name):
    fields = get_parameter_model(get_components("learner")[name]).model_fields
    required = {
        parameter: field.examples[0] for parameter, field in fields.items() if field.is_required()
    }
    for params in GAMES.values():
        try:
            yield make_setup({"type": name, **required}, **NOISY_GAME, **params)
        except simlab.InputError:
            continue


def play_second_half(learner, transcript):
    predictions = []
    for t, (x, y) in enumerate(
        zip(list_rows(transcript.examples), list_rows(transcript.labels), strict=True)
    ):
        if t >= HALF_HORIZON:
            predictions.append(learner.predict(t, x))
            learner.update(t, x, y)
    return predictions


@pytest.mark.parametrize("name", get_components("learner"))
def test_mid_game_copy_predicts_same_as_original(name):
    setups = list(generate_valid_setups(name))
    assert setups, "no entry of GAMES is valid for this learner: add one"
    for setup in setups[:2]:
        transcript = runner.run_game(setup, "learner")
        original = runner.run_game(setup, "learner", rounds=HALF_HORIZON).learner
        copies = [copy.deepcopy(original), pickle.loads(pickle.dumps(original))]
        # Run the copies first, so that state shared with the original changes `expected`.
        copied, unpickled, expected = (
            play_second_half(learner, transcript) for learner in [*copies, original]
        )
        assert copied == unpickled == expected
        if not original.needs_forecast():  # `play_second_half` delivers no new forecasts
            assert expected == pytest.approx(
                transcript.predictions[HALF_HORIZON:].tolist(), abs=1e-9
            )
