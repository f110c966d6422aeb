"""Mistake detection, forecast updates, and Predictors that use only past examples."""

import numpy as np
import pytest

import simlab
from simlab.metrics import EpsilonBall
from support import play_game


def make_stream_config(examples, is_committed=True):
    class CommittedAdversary(simlab.Adversary):
        bounds = (min(examples), max(examples))

        def commit_examples(self):
            return examples

        def commit_labels(self, examples):
            return np.zeros(len(examples))

    class AdaptiveAdversary(CommittedAdversary):
        def choose_example(self, t):
            return examples[t]

        def choose_label(self, t, x, prediction):
            return 0.0

    return {
        "adversary": CommittedAdversary if is_committed else AdaptiveAdversary,
        "horizon": len(examples),
    }


def make_ball_metric(epsilon):
    return {"type": "epsilon_ball", "epsilon": epsilon}


@pytest.mark.parametrize("is_committed", [True, False])
@pytest.mark.parametrize(("lazy", "mistakes"), [(True, 99), (False, 0)])
def test_lazy_forecast_changes_mistake_count(lazy, mistakes, is_committed):
    predictor = {"type": "last_value", "lazy": lazy, "metric": make_ball_metric(10 / 1024)}
    game = play_game(
        predictor=predictor, **make_stream_config(np.arange(1000) / 1024, is_committed)
    )
    assert game.mistakes.sum() == mistakes


@pytest.mark.parametrize("offset", [0, 1000, 10**9])
def test_distance_of_exactly_epsilon_is_mistake_despite_rounding(offset):
    grid = np.array([float(f"{offset + step // 10}.{step % 10}") for step in range(60)])
    for epsilon, is_mistake in [(0.1, True), (0.1001, False)]:
        metric = EpsilonBall(epsilon=epsilon)
        assert (metric.misses(grid[1:], grid[:-1]) == is_mistake).all()
        assert set(map(metric.missed, grid[1:].tolist(), grid[:-1].tolist(), strict=False)) == {
            is_mistake
        }


def test_epsilon_ball_uses_euclidean_distance():
    points = np.array([[0.3, 0.4], [0.3, 0.39], [0.49, 0]])
    assert EpsilonBall(epsilon=0.5).misses(points, 0 * points).tolist() == [True, False, False]


@pytest.mark.parametrize("is_committed", [True, False])
@pytest.mark.parametrize("lazy", [True, False])
@pytest.mark.parametrize("period", [1, 3, 7, 500])
def test_seasonal_matches_definition(period, lazy, is_committed):
    examples = np.random.default_rng(period).integers(4, size=120) / 4
    predictor = {
        "type": "seasonal",
        "period": period,
        "lazy": lazy,
        "metric": make_ball_metric(0.5),
    }
    game = play_game(
        predictor=predictor, record={"rounds": True}, **make_stream_config(examples, is_committed)
    )
    forecast_round = 0
    for t in range(1, 120):
        source = t - period * -((forecast_round - t) // period)
        expected = examples[source if source >= 0 else forecast_round]
        is_mistake = abs(expected - examples[t]) >= 0.5
        assert (game.forecasts[t], game.mistakes[t]) == (expected, is_mistake)
        forecast_round = t if is_mistake or not lazy else forecast_round
    assert np.isnan(game.forecasts[0])
    assert not game.mistakes[0]


def test_forecast_matches_past_examples_and_stored_forecast_is_immutable():
    class ForecastRecorder(simlab.ForecastLearner):
        def start(self):
            self.history, self.forecasts = [], []

        def predict(self, t, x):
            self.history.append(x)
            self.forecasts.append(self.game.forecast)
            assert self.game.forecast[: t + 1].tolist() == self.history
            assert len(self.game.forecast) == 100
            return 0.5

    game = play_game(
        ForecastRecorder, predictor={"type": "last_value", "metric": make_ball_metric(0.3)}
    )
    assert set(game.learner.forecasts[0][:]) == {game.examples[0]}


def test_predictor_may_reuse_buffer_or_compute_on_demand():
    class BufferPredictor(simlab.Predictor):
        def start(self):
            self.buffer = np.zeros(self.game.horizon)

        def forecast(self, history, count):
            self.buffer[:] = history[-1]
            return self.buffer[len(history) :]

    class RepeatedValue:
        def __init__(self, value):
            self.value = value

        def __getitem__(self, rounds):
            return [self.value] * (rounds.stop - rounds.start)

    class OnDemandPredictor(simlab.Predictor):
        def forecast(self, history, count):
            return RepeatedValue(history[-1])

    games = [
        play_game("restart", predictor={"type": kind, "metric": make_ball_metric(0.4)})
        for kind in ("last_value", BufferPredictor, OnDemandPredictor)
    ]
    assert 0 < games[0].mistakes.sum() < 99
    for game in games[1:]:
        assert np.array_equal(game.mistakes, games[0].mistakes)
        assert np.array_equal(game.predictions, games[0].predictions)


def test_view_of_same_array_does_not_trigger_on_forecast():
    class ForecastCounter(simlab.ForecastLearner):
        call_count = 0

        def on_forecast(self, t):
            self.call_count += 1

        def predict(self, t, x):
            return 0.5

    game = play_game(ForecastCounter, predictor={"type": "perfect", "lazy": False})
    assert (game.learner.call_count, game.mistakes.sum()) == (1, 0)
