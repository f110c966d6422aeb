"""Tests of `mixture` and of the guarantees shared by all composite learners."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mixture_support import compute_reference_hedge

import simlab
from support import make_record, play_game

NOISE = {"type": "gaussian", "std": 0.2}
FAULTY_PREDICTOR = {"type": "faulty", "error_rate": 0.05}
BALL_METRIC = {"type": "epsilon_ball", "epsilon": 0.05}
LIPSCHITZ = {"type": "lipschitz", "constant": 2}
SUBLEARNERS = ["dyadic_tree", "rank_tree", "restart"]
COMPOSITE_LEARNERS = [
    {"type": "mixture", "of": SUBLEARNERS},
    "pieces",
    "restart_mixture",
    "epsilon_search",
    "forecast_tree",
    "robust",
]


class CoinFlipLearner(simlab.Learner):
    def predict(self, t, x):
        return simlab.Draw(float(self.rng.integers(2)), mean=0.5)

    def is_random(self):
        return True


@pytest.mark.parametrize("delay", [0, 7])
def test_mixture_matches_exponential_weights_over_sublearners(delay):
    params = {
        "horizon": 300,
        "noise": NOISE,
        "predictor": FAULTY_PREDICTOR,
        "timing": {"label_delay": delay},
    }
    game = play_game({"type": "mixture", "of": SUBLEARNERS}, **params)
    games = [play_game(item, **params) for item in SUBLEARNERS]
    rounds = 300 + 2 * game.total_delay
    advice = [item.predictions for item in games]
    expected = compute_reference_hedge(advice, game.labels, delay=delay)
    assert game.predictions == pytest.approx(expected, abs=1e-12)
    assert game.bound == pytest.approx(games[1].bound + math.sqrt(rounds * math.log(3) / 2))


def test_single_sublearner_mixture_matches_sublearner():
    standalone, mixed = play_game("rank_tree"), play_game({"type": "mixture", "of": ["rank_tree"]})
    assert np.array_equal(standalone.predictions, mixed.predictions)
    assert standalone.bound == mixed.bound


def test_unanimous_advice_is_predicted_exactly():
    game = play_game(
        {"type": "mixture", "of": [{"type": "constant", "value": 0.1}] * 3}, noise=NOISE
    )
    assert set(game.predictions) == {0.1}


def test_sublearner_weight_recovers_from_underflow():
    class SwitchingAdversary(simlab.Adversary):
        def commit_examples(self):
            return np.zeros(self.game.horizon)

        def commit_labels(self, examples):
            return (np.arange(len(examples)) >= 450_000).astype(float)

    constants = [{"type": "constant", "value": value} for value in (0, 1)]
    game = play_game(
        {"type": "mixture", "of": constants}, adversary=SwitchingAdversary, horizon=10**6
    )
    assert (game.predictions[450_000], game.predictions[-1]) == (0, 1)


def test_online_sublearner_receives_no_forecast_or_examples():
    class OnlineLearner(simlab.Learner):
        def predict(self, t, x):
            return float(self.game.forecast is None and not hasattr(self, "examples"))

        def on_forecast(self, t):
            raise AssertionError("on_forecast was called on an online sublearner")

    game = play_game(
        {"type": "mixture", "of": [OnlineLearner, "rank_tree", "restart"]},
        predictor=FAULTY_PREDICTOR,
    )
    assert game.predictions[0] == pytest.approx((1 + 0.5 + 0.5) / 3)


def test_adversary_receives_mean_of_sampling_sublearner():
    received = []

    class RecordingAdversary(simlab.Adversary):
        def choose_example(self, t):
            return 0.5

        def choose_label(self, t, x, prediction):
            received.append(prediction)
            return 1.0

    game = play_game(
        {"type": "mixture", "of": [CoinFlipLearner, CoinFlipLearner]}, adversary=RecordingAdversary
    )
    assert set(received) == {0.5}
    assert game.bound_in_expectation
    assert {0, 1} < set(game.predictions), "the sublearners must sample independently"


@pytest.mark.parametrize("parent", [{"type": "mixture", "of": []}, {"type": "pieces"}])
def test_custom_forecast_learner_gets_same_forecast_as_sublearner(parent):
    class ForecastReader(simlab.ForecastLearner):
        def predict(self, t, x):
            return float(self.game.forecast[max(t - 2, 0) : t + 3].mean())

    parent = parent | (
        {"of": [ForecastReader]} if "of" in parent else {"base": ForecastReader, "count": 1}
    )
    params = {"predictor": FAULTY_PREDICTOR | {"metric": BALL_METRIC, "jitter": 0.9}}
    assert np.array_equal(
        play_game(parent, **params).predictions, play_game(ForecastReader, **params).predictions
    )


@pytest.mark.parametrize("use_batches", [True, False])
def test_invalid_prediction_error_names_sublearner(use_batches):
    class OutOfRangeLearner(simlab.Learner):
        def predict(self, t, x):
            return 1.5 if t == 3 else 0.5

    with pytest.raises(simlab.GameError, match=r"OutOfRangeLearner.*round 4.*1\.5"):
        play_game(
            {"type": "mixture", "of": ["constant", OutOfRangeLearner]}, use_batches=use_batches
        )


@pytest.mark.parametrize(
    ("learner", "params", "message"),
    [
        ({"type": "mixture", "of": ["constant", "restart"]}, {}, "needs a forecast"),
        (
            {"type": "pieces", "count": 2, "length": 5},
            {"predictor": FAULTY_PREDICTOR},
            "`count` and `length`",
        ),
        (
            {"type": "robust", "base": "dyadic_tree"},
            {"predictor": FAULTY_PREDICTOR},
            "TransductiveLearner",
        ),
        (
            {"type": "epsilon_search", "epsilons": [0, 0.1]},
            {"predictor": FAULTY_PREDICTOR, "adversary": "nested"},
            "distances",
        ),
    ],
)
def test_invalid_configuration_is_rejected(learner, params, message):
    with pytest.raises(simlab.InputError, match=message):
        play_game(learner, **params)


@pytest.mark.parametrize("learner", COMPOSITE_LEARNERS)
@pytest.mark.parametrize(
    "params",
    [
        {"adversary": "nested", "predictor": FAULTY_PREDICTOR | {"errors": "derailing"}},
        {"predictor": {"type": "noisy", "metric": BALL_METRIC}, "function_class": LIPSCHITZ},
        {"predictor": FAULTY_PREDICTOR, "timing": {"forecast_delay": 3}, "loss": "squared"},
    ],
)
def test_batched_and_unbatched_games_are_identical(learner, params):
    batched, unbatched = (
        play_game(learner, horizon=150, use_batches=use_batches, **params)
        for use_batches in (True, False)
    )
    assert np.array_equal(batched.predictions, unbatched.predictions)
    assert (batched.bound, batched.restarts) == (unbatched.bound, unbatched.restarts)


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    learner=st.sampled_from(COMPOSITE_LEARNERS),
    horizon=st.sampled_from([1, 2, 3, 40, 300]),
    loss=st.sampled_from(["absolute", "squared", {"type": "pinball", "quantile": 0.9}]),
    label_range=st.sampled_from([[0, 1], [-5, 3]]),
    size=st.sampled_from([0, 0.5, 4]),
    examples=st.sampled_from(["uniform", "sorted", "clustered", {"type": "grid", "points": 3}]),
    labels=st.sampled_from(["flip", "push"]),
    predictor=st.sampled_from(
        [
            "perfect",
            {"type": "faulty", "error_rate": 0.01, "errors": "derailing"},
            {"type": "faulty", "error_rate": 0.01, "metric": BALL_METRIC, "jitter": 1},
            {"type": "noisy", "std": 0.002, "metric": BALL_METRIC, "lazy": False},
        ]
    ),
    seed=st.integers(0, 100),
)
def test_regret_is_within_bound(learner, size, examples, labels, **params):
    game = make_record(
        learner,
        function_class={"type": "lipschitz", "constant": size},
        adversary={"type": "greedy", "examples": examples, "labels": labels, "target": "random"},
        **params,
    )
    assert game.regret <= game.bound


def test_prior_sets_initial_weights_and_bound():
    params = {"horizon": 300, "noise": NOISE, "function_class": "thresholds"}
    names, prior = ["rank_tree", "last_label", "dyadic_tree"], np.array([1, 7, 2])
    learner = {"type": "mixture", "of": [*names, "restart"], "prior": [*prior.tolist(), 0]}
    game, games = play_game(learner, **params), [play_game(name, **params) for name in names]
    advice, rate = (
        np.array([subgame.predictions for subgame in games]),
        math.sqrt(8 * math.log(3) / 300),
    )
    losses = abs(advice - game.labels)
    weights = prior[:, None] * np.exp(-rate * (losses.cumsum(axis=1) - losses))
    weights /= weights.sum(axis=0)
    assert game.predictions == pytest.approx((weights * advice).sum(axis=0), abs=1e-12)
    assert game.bound == pytest.approx(games[0].bound + math.log(10) / rate + rate * 300 / 8)


@pytest.mark.parametrize("prior", [[1], [0, 0], [1, -1]])
def test_invalid_prior_is_rejected(prior):
    with pytest.raises((simlab.InputError, ValueError), match="prior"):
        play_game({"type": "mixture", "of": ["constant", "last_label"], "prior": prior})


@pytest.mark.parametrize("use_batches", [True, False])
@pytest.mark.parametrize("horizon", [200, 700])
def test_recorded_weights_reproduce_predictions(horizon, use_batches):
    constants = [{"type": "constant", "value": value} for value in (0, 1)]
    game = play_game(
        {"type": "mixture", "of": constants}, horizon=horizon, noise=NOISE, use_batches=use_batches
    )
    weights = game.learner.recorded_by_round()["weights"]
    assert list(weights) == ["constant", "constant 2"]
    stride = math.ceil(horizon / 256)
    expected = game.predictions[::stride].repeat(stride)[:horizon]
    assert np.asarray(weights["constant 2"]) == pytest.approx(expected)
    assert np.asarray(weights["constant"]) == pytest.approx(1 - expected)
