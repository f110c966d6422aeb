"""Tests of `restart` (Algorithms 2 and 5)."""

import numpy as np
import pytest

import simlab
from support import play_game

NOISE = {"type": "gaussian", "std": 0.2}


@pytest.mark.parametrize("adversary", ["nested", "stochastic", "greedy"])
@pytest.mark.parametrize(
    "predictor", ["perfect", {"type": "faulty", "mistakes": 0, "errors": "derailing"}]
)
def test_restart_without_mistakes_matches_base(adversary, predictor):
    params = {"adversary": adversary, "predictor": predictor, "horizon": 700}
    base, restart = play_game("rank_tree", **params), play_game("restart", **params)
    assert np.array_equal(base.predictions, restart.predictions)
    assert (restart.restarts, restart.bound) == (0, base.bound)


@pytest.mark.parametrize("errors", ["isolated", "derailing"])
def test_restart_matches_reference_algorithm_2(errors):
    forecasts = {}

    class RecordingLearner(simlab.ForecastLearner):
        def on_forecast(self, t):
            forecasts[t] = self.game.forecast[t:]

        def predict(self, t, x):
            return 0.5

    params = {
        "horizon": 900,
        "noise": NOISE,
        "predictor": {"type": "faulty", "mistakes": 8, "errors": errors},
    }
    game = play_game("restart", **params)
    play_game(RecordingLearner, **params)
    expected = np.empty(900)
    for first, epoch_forecast in forecasts.items():

        class EpochAdversary(simlab.Adversary):
            def commit_examples(self, epoch_forecast=epoch_forecast):
                return epoch_forecast

            def commit_labels(self, examples, first=first):
                return game.labels[first:]

        expected[first:] = play_game(
            "rank_tree", adversary=EpochAdversary, horizon=900 - first
        ).predictions
    assert np.array_equal(game.predictions, expected)
    assert game.restarts == 8


@pytest.mark.parametrize("use_batches", [True, False])
def test_restart_compares_epoch_forecast_using_learner_epsilon(use_batches):
    params = {
        "horizon": 1025,
        "adversary": {"type": "stochastic", "examples": "grid", "target": "sine"},
        "predictor": {
            "type": "last_value",
            "lazy": False,
            "metric": {"type": "epsilon_ball", "epsilon": 10 / 1024},
        },
        "use_batches": use_batches,
    }
    game = play_game("restart", **params)
    assert (game.mistakes.sum(), game.restarts) == (0, 102)
    assert play_game({"type": "restart", "epsilon": 0.25}, **params).restarts == 4


def test_bound_is_in_expectation_if_any_base_is_random():
    class RandomInFirstEpoch(simlab.TransductiveLearner):
        def predict(self, t, x):
            return 0.5

        def is_random(self):
            return self.game.horizon == 100

    learner = {"type": "restart", "base": RandomInFirstEpoch}
    assert play_game(learner, predictor={"type": "faulty", "mistakes": 3}).bound_in_expectation


def test_mixture_base_has_bound_only_with_exact_forecasts():
    learner = {"type": "restart", "base": {"type": "mixture", "of": ["rank_tree", "dyadic_tree"]}}
    params = {"function_class": {"type": "lipschitz", "constant": 1}}
    ball = {"type": "perfect", "metric": {"type": "epsilon_ball", "epsilon": 0.1}}
    assert play_game(learner, predictor="perfect", **params).bound > 0
    assert play_game(learner, predictor=ball, **params).bound is None


@pytest.mark.parametrize("learner", ["restart", "pieces"])
def test_sum_of_base_bounds_does_not_require_convex_loss(learner):
    class UnitBoundLearner(simlab.TransductiveLearner):
        def predict(self, t, x):
            return 0.0

        def bound(self):
            return 1.0

    params = {"loss": "zero_one", "function_class": "thresholds"}
    game = play_game(
        {"type": learner, "base": UnitBoundLearner},
        predictor={"type": "faulty", "mistakes": 4},
        **params,
    )
    assert game.bound == game.restarts + 1 >= 5
