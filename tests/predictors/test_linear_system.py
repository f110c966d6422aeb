import numpy as np
import pytest

import simlab
from simlab.predictors.linear_system import LinearSystem
from support import make_game, make_setup, play_game


def get_mistakes(examples, epsilon, order=1, lazy=True, **stream):
    metric = {"type": "epsilon_ball", "epsilon": epsilon}
    return play_game(
        function_class="experts",
        adversary={"type": "stochastic", "target": "sine", "examples": examples, **stream},
        predictor={"type": "linear_system", "order": order, "metric": metric, "lazy": lazy},
        horizon=400,
    ).mistakes


def start_predictor(dimension=1, **parameters):
    predictor = LinearSystem(**parameters)
    adversary = {"type": "stochastic", "dimension": dimension}
    predictor.game = make_game(function_class="experts", adversary=adversary)
    predictor.start()
    return predictor


@pytest.mark.parametrize("bounds", [(-1, 1), (5e6, 7e6), (0, 1e-9)])
@pytest.mark.parametrize("radius", [0.9, 1])
def test_system_is_identified_after_support_plus_two_examples(radius, bounds):
    system = {"type": "linear_system", "radius": radius, "support": 4}
    epsilon = 1e-6 * (bounds[1] - bounds[0])
    for lazy in (True, False):
        mistakes = get_mistakes(system, epsilon, lazy=lazy, dimension=8, bounds=bounds)
        assert mistakes[1:4].all()
        assert not mistakes[6:].any()


def test_scalar_sine_wave_requires_order_two():
    assert get_mistakes("periodic", 1e-6, order=2).sum() <= 4
    assert get_mistakes("periodic", 1e-6).sum() > 300


def test_fit_matches_least_squares_for_any_batch_sizes():
    history = np.random.default_rng(0).random((60, 3))
    predictor = start_predictor(3)
    for count in (1, 2, 3, 30, 30, 60):
        forecast = predictor.forecast(history[:count], 5)
    inputs = np.column_stack((history, np.ones(60)))
    system = np.linalg.lstsq(inputs[:-1], history[1:])[0]
    assert forecast[0] == pytest.approx(inputs[-1] @ system)
    assert forecast[1] == pytest.approx(np.append(forecast[0], 1) @ system)


def test_constant_examples_are_forecast_exactly():
    assert (start_predictor().forecast(np.full(7, 0.3), 50)[:] == 0.3).all()


def test_unstable_fit_is_bounded_and_independent_of_read_order():
    history = 0.5 + 1e-4 * (-3.0) ** np.arange(6)
    forecast = start_predictor().forecast(history, 10**8)
    prefix = forecast[:3].copy()
    assert prefix[0] == pytest.approx(0.5 + 1e-4 * 3**6)
    assert set(forecast[5000:5100]) == {0, 1}
    assert np.array_equal(start_predictor().forecast(history, 10**8)[:5000][:3], prefix)


def test_exact_examples_and_excessive_order_are_rejected():
    with pytest.raises(simlab.InputError, match="exact numbers"):
        make_setup(adversary="nested", predictor="linear_system")
    with pytest.raises(simlab.InputError, match="the limit of"):
        make_setup(predictor={"type": "linear_system", "order": 5000})
