import numpy as np
import pytest

import simlab
from support import play_game


@pytest.mark.parametrize("epsilon", [None, 0.05, 0.5])
@pytest.mark.parametrize("lazy", [True, False])
@pytest.mark.parametrize("predictor", [{"type": "last_value"}, {"type": "seasonal", "period": 3}])
def test_mistake_count_matches_error_rate(predictor, lazy, epsilon):
    metric = {"type": "epsilon_ball", "epsilon": epsilon} if epsilon else "zero_one"
    for rate, horizon in [(0, 41), (0.1, 41), (0.5, 41), (1, 41), (1, 1), (1, 2)]:
        game = play_game(
            horizon=horizon,
            adversary={"type": "spoiler", "error_rate": rate},
            predictor=predictor | {"lazy": lazy, "metric": metric},
            record={"rounds": True},
        )
        distances = abs(game.forecasts - game.examples)[1:]
        assert (distances > 0).sum() == game.mistakes.sum() == round(rate * (horizon - 1))
        assert (distances[distances > 0] >= (epsilon or 0)).all()


def test_out_of_bounds_forecasts_count_as_mistakes():
    class OutOfBoundsPredictor(simlab.Predictor):
        def forecast(self, seen, count):
            return np.where(np.arange(len(seen), len(seen) + count) < 4, 9.0, 0.5)

    game = play_game(
        horizon=101,
        adversary={"type": "spoiler", "error_rate": 0.2},
        predictor=OutOfBoundsPredictor,
    )
    assert game.mistakes[1:4].all()
    assert game.mistakes.sum() == 20


def test_labels_are_endpoint_with_higher_loss():
    loss = {"type": "pinball", "quantile": 0.9}
    game = {"adversary": "spoiler", "predictor": "last_value"}
    assert set(play_game({"type": "constant", "value": 0.8}, **game).labels) == {0}
    assert set(play_game({"type": "constant", "value": 0.8}, **game, loss=loss).labels) == {1}


def test_scenario_without_predictor_is_rejected():
    with pytest.raises(simlab.InputError, match="Add a Predictor"):
        play_game(adversary="spoiler")


def test_epsilon_too_large_for_any_mistake_is_rejected():
    predictor = {"type": "last_value", "metric": {"type": "epsilon_ball", "epsilon": 0.6}}
    with pytest.raises(simlab.InputError, match="is a mistake for a forecast"):
        play_game(adversary="spoiler", predictor=predictor)


class CornerAdversary(simlab.Adversary):
    """Adversary that negates the forecast, and labels by the sign of the first coordinate."""

    bounds = (-2, 2)
    dimension = 2

    def start(self):
        self.observed_count = 0

    def choose_example(self, t):
        assert self.observed_count == t
        return -self.game.forecast[t] if t else np.array([2.0, -2.0])

    def choose_label(self, t, x, prediction):
        return float(x[0] > 0)

    def observe(self, t, x, y):
        self.observed_count += 1


@pytest.mark.parametrize("rate", [0, 0.25, 1])
def test_base_adversary_chooses_mispredicted_examples_and_all_labels(rate):
    game = play_game(
        horizon=41,
        function_class="experts",
        adversary={"type": "spoiler", "error_rate": rate, "base": CornerAdversary},
        predictor="last_value",
    )
    assert game.mistakes.sum() == 40 * rate
    signs = (-1.0) ** game.mistakes.cumsum()
    assert (game.examples == np.outer(signs, [2, -2])).all()
    assert (game.labels == (signs > 0)).all()


def test_base_without_choose_example_is_rejected():
    with pytest.raises(simlab.InputError, match="defines choose_example"):
        play_game(adversary={"type": "spoiler", "base": "greedy"}, predictor="last_value")
