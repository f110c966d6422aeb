"""The `noisy` Predictor and the `building` adversary."""

import numpy as np
import pytest
from scipy import stats

import simlab
from support import make_setup, play_game


def make_forecaster(examples, bounds=(-1e6, 1e6), **parameters):
    adversary = {"type": "stochastic", "bounds": bounds, "dimension": examples[0].size}
    setup = make_setup(
        horizon=len(examples),
        adversary=adversary,
        function_class={"type": "finite", "members": ["constant"]},
        predictor={"type": "noisy", **parameters},
    )
    predictor = setup.scenario.predictor.build(setup.build_game(), setup.get_seed(0, "predictor"))
    predictor.hand_over(examples, None)
    predictor.start()
    return lambda observed_count: predictor.forecast(
        examples[:observed_count], len(examples) - observed_count
    )


@pytest.mark.parametrize("growth", [0, 0.5, 1])
def test_errors_are_normal_and_grow_with_lead_time(growth):
    forecast = make_forecaster(np.zeros(2100), std=3, growth=growth, longest_lead=64)
    errors = np.array([forecast(observed_count)[:80] for observed_count in range(1, 2001)])
    for lead in (1, 9, 64, 80):
        assert stats.kstest(errors[:, lead - 1] / 3 / min(lead, 64) ** growth, "norm").pvalue > 1e-3
    # Errors are uncorrelated across the rounds of a forecast and across consecutive forecasts.
    assert abs(np.corrcoef(errors[:, 0], errors[:, 1])[0, 1]) < 0.1
    assert abs(np.corrcoef(errors[1:, 0], errors[:-1, 1])[0, 1]) < 0.1


@pytest.mark.parametrize("shape", [(300,), (300, 3)])
def test_forecast_is_independent_of_read_order(shape):
    examples = np.random.default_rng(0).random(shape)
    first, second = (make_forecaster(examples, (0, 1), std=0.1, longest_lead=100) for _ in range(2))
    forecast = np.asarray(first(5))
    second(4)[:]
    backward = [second(5)[t] for t in reversed(range(295))]
    assert np.array_equal(forecast, backward[::-1])
    assert np.array_equal(forecast[90:120], second(5).get_window(80, 200)[10:40])
    assert forecast.shape == examples[5:].shape
    assert 0 < forecast.min() <= forecast.max() < 1


def test_std_can_differ_per_coordinate():
    examples = np.random.default_rng(0).random((50, 2))
    errors = make_forecaster(examples, std=[1, 0])(1)[:] - examples[1:]
    assert errors[:, 0].all()
    assert not errors[:, 1].any()


@pytest.mark.parametrize(("p", "q"), [(0.5, 1), (0.25, 2), (0.6, 0.5)])
@pytest.mark.parametrize("dimension", [1, 2])
def test_heavy_tail_mistake_count_matches_theorem_4_12(p, q, dimension):
    for horizon, epsilon in [(2000, 0.1), (20_000, 0.1), (20_000, 0.4)]:
        metric = {"type": "epsilon_ball", "epsilon": epsilon}
        game = play_game(
            horizon=horizon,
            adversary={"type": "stochastic", "dimension": dimension},
            function_class={"type": "finite", "members": ["constant"]},
            predictor={"type": "noisy", "tail": q, "mistake_exponent": p, "metric": metric},
        )
        expected = horizon**p / epsilon**q
        assert abs(game.mistakes.sum() - expected) < 4 * expected**0.5


@pytest.mark.parametrize(
    ("parameters", "adversary", "message"),
    [
        ({}, "nested", "distances"),
        ({"std": 1, "tail": 1}, "stochastic", "`std` and `tail`"),
        ({"mistake_exponent": 0.5}, "stochastic", "Add `tail"),
        ({"std": [1, 2]}, "stochastic", "dimension 1"),
    ],
)
def test_invalid_noisy_configuration_is_rejected(parameters, adversary, message):
    with pytest.raises(simlab.InputError, match=message):
        play_game(predictor={"type": "noisy", **parameters}, adversary=adversary)


def test_building_labels_match_documented_energy_formula():
    game = play_game(
        horizon=3650,
        adversary={"type": "building", "example": "temperature_and_occupancy"},
        function_class={"type": "finite", "members": ["constant"]},
    )
    temperature, occupancy = game.examples.T
    climate = np.interp(temperature, [-15, 15, 20, 40], [540, 0, 0, 480])
    assert game.labels == pytest.approx(200 + 150 * occupancy + climate)
    assert temperature.std() == pytest.approx((10**2 / 2 + 4**2) ** 0.5, rel=0.05)
    assert np.array_equal(play_game(horizon=3650, adversary="building").examples, temperature)
    with pytest.raises(simlab.InputError, match="200 to 890 kWh"):
        play_game(adversary="building", label_range=[0, 1])
