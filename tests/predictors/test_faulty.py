import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import simlab
from support import play_game

STREAMS = [
    {"type": "stochastic", "target": "constant"},
    {"type": "stochastic", "target": "constant", "examples": {"type": "grid", "points": 1}},
    {"type": "stochastic", "target": "constant", "bounds": [[0, 1], [5, 7]]},
    {"type": "greedy", "examples": {"type": "grid", "points": 3}},
]
SINGLETON_CLASS = {"function_class": {"type": "finite", "members": [0.5]}}


def make_faulty_spec(**parameters):
    return {"type": "faulty", **parameters}


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    horizon=st.integers(1, 300),
    rate=st.sampled_from([0, 0.01, 0.3, 0.5, 1]),
    adversary=st.sampled_from(STREAMS),
    epsilon=st.sampled_from([None, 0.01, 0.499, 0.5, 50]),
    jitter=st.sampled_from([0, 1]),
    parameters=st.fixed_dictionaries(
        {
            "errors": st.sampled_from(["isolated", "derailing"]),
            "pattern": st.sampled_from(["random", "periodic", "burst", "early", "late"]),
            "lazy": st.booleans(),
        }
    ),
)
def test_mistake_count_matches_error_rate(horizon, rate, adversary, epsilon, jitter, parameters):
    if epsilon:
        parameters |= {"metric": {"type": "epsilon_ball", "epsilon": epsilon}, "jitter": jitter}
    predictor = make_faulty_spec(error_rate=rate, **parameters)
    game = play_game(horizon=horizon, adversary=adversary, predictor=predictor, **SINGLETON_CLASS)
    assert game.mistakes.sum() == round(rate * (horizon - 1))


@pytest.mark.parametrize(
    ("parameters", "count"),
    [({"mistakes": 17}, 17), ({"mistake_exponent": 0.5}, 20), ({"mistake_exponent": 1}, 399)],
)
@pytest.mark.parametrize("errors", ["isolated", "derailing"])
def test_mistakes_and_mistake_exponent_set_count_on_exact_examples(parameters, count, errors):
    game = play_game(
        "restart",
        horizon=400,
        adversary="nested",
        predictor=make_faulty_spec(errors=errors, **parameters),
    )
    assert game.mistakes.sum() == game.restarts == count


def test_higher_error_rate_includes_errors_of_lower_rate():
    metric = {"type": "epsilon_ball", "epsilon": 0.45}
    low, high = (
        play_game(
            predictor=make_faulty_spec(error_rate=rate, metric=metric), record={"rounds": True}
        )
        for rate in (0.2, 0.6)
    )
    assert high.mistakes[low.mistakes].all()
    assert np.array_equal(high.forecasts[low.mistakes], low.forecasts[low.mistakes])
    assert 0 <= np.nanmin(high.forecasts) <= np.nanmax(high.forecasts) <= 1


class FirstForecastRecorder(simlab.ForecastLearner):
    def predict(self, t, x):
        if t == 0:
            self.first_forecast = self.game.forecast[:]
        return 0.5


def test_only_derailing_errors_corrupt_later_rounds():
    isolated = play_game(FirstForecastRecorder, predictor=make_faulty_spec(mistakes=10))
    assert np.array_equal(isolated.learner.first_forecast != isolated.examples, isolated.mistakes)
    derailing = play_game(
        FirstForecastRecorder, predictor=make_faulty_spec(mistakes=10, errors="derailing")
    )
    is_mistake = derailing.learner.first_forecast != derailing.examples
    assert np.array_equal(is_mistake, np.arange(100) >= derailing.mistakes.argmax())
