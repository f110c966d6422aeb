"""Tests that precomputed forecast schedules give the same game as event-driven play."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import simlab
from simlab.core.errors import GameError
from simlab.kernel import forecasts
from simlab.learners.restarts.restart_mixture import RestartMixture
from simlab.metrics import EpsilonBall
from simlab.predictors.last_value import LastValue
from simlab.predictors.perfect import Perfect
from simlab.runs.game import runner
from support import make_setup, play_game

BALL_METRIC = {"type": "epsilon_ball", "epsilon": 0.15}
FAULTY_PREDICTOR = {"type": "faulty", "error_rate": 0.2, "errors": "derailing"}
LEARNERS = [
    *("dyadic_tree", "forecast_tree", "restart", "robust"),
    {"type": "restart", "epsilon": 0, "base": {"type": "rank_tree", "rate": 2, "variation": 5}},
    {"type": "pieces", "length": 7},
    {"type": "pieces", "count": 2, "base": {"type": "restart_mixture", "shortest": 5}},
    {"type": "pieces", "count": 3, "base": "forecast_tree"},
    {"type": "epsilon_search", "shortest": 8},
]
GENERIC_PREDICTORS = [
    *(
        "perfect",
        "last_value",
        "placebo",
        FAULTY_PREDICTOR,
        FAULTY_PREDICTOR | {"errors": "isolated"},
    ),
    {"type": "seasonal", "period": 5},
    {"type": "seasonal", "period": 60},
    {"type": "placebo", "base": FAULTY_PREDICTOR},
]
FLOAT_PREDICTORS = [
    *({"type": "column", "lead": lead} for lead in (1, 6, "all")),
    {"type": "noisy", "std": 0.05},
    {"type": "noisy", "std": 0.05, "longest_lead": 4},
    {"type": "noisy", "tail": 1, "mistake_exponent": 0.5},
    {"type": "placebo", "base": "column"},
    {"type": "placebo", "base": "linear_system"},
    FAULTY_PREDICTOR | {"jitter": 1},
]


class SineAdversary(simlab.Adversary):
    """An adversary whose examples are a rounded sine wave, with ties and recorded forecasts."""

    def describe(self, label_range):
        return super().describe(label_range)._replace(has_recorded_forecasts=True)

    def commit_examples(self):
        self.wave = np.round(0.5 + 0.4 * np.sin(np.arange(self.game.horizon) / 7), 1)
        return self.wave

    def commit_labels(self, examples):
        return self.rng.random(len(examples)) * examples

    def recorded_forecasts(self):
        return self.wave + 0.1 * self.rng.choice([0, 0, 0, 1, 2], len(self.wave))


def assert_batching_invariant(learner, **params):
    params["record"] = {"rounds": True}
    batched, event_driven = (
        play_game(learner, use_batches=use_batches, **params) for use_batches in (True, False)
    )
    for name in ("predictions", "mistakes", "forecasts"):
        assert np.array_equal(getattr(batched, name), getattr(event_driven, name), equal_nan=True)
    for name in ("restarts", "bound", "no_bound_reason"):
        assert getattr(batched, name) == getattr(event_driven, name)
    assert batched.learner.game_notes() == event_driven.learner.game_notes()


def merge_parameters(spec, **params):
    return ({"type": spec} if isinstance(spec, str) else spec) | params


GAME_STRATEGIES = {
    "learner": st.sampled_from(LEARNERS),
    "lazy": st.booleans(),
    "horizon": st.sampled_from([1, 2, 9, 70]),
    "timing": st.sampled_from([{}, {}, {"forecast_delay": 3}, {"label_delay": 2}]),
    "seed": st.integers(0, 9),
}


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(predictor=st.sampled_from(GENERIC_PREDICTORS + FLOAT_PREDICTORS), **GAME_STRATEGIES)
def test_batching_is_invariant_on_float_examples(predictor, lazy, **params):
    assert_batching_invariant(
        predictor=merge_parameters(predictor, lazy=lazy, metric=BALL_METRIC),
        adversary=SineAdversary,
        function_class={"type": "lipschitz", "constant": 2},
        **params,
    )


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(predictor=st.sampled_from(GENERIC_PREDICTORS), **GAME_STRATEGIES)
def test_batching_is_invariant_on_exact_examples(predictor, lazy, **params):
    adversary = {"type": "nested", "block_exponent": 0.8}
    assert_batching_invariant(
        predictor=merge_parameters(predictor, lazy=lazy), adversary=adversary, **params
    )


@pytest.mark.parametrize(
    "predictor", [FAULTY_PREDICTOR, "noisy", {"type": "seasonal", "period": 3}]
)
def test_batching_is_invariant_on_vector_examples(predictor):
    assert_batching_invariant(
        "robust",
        predictor=merge_parameters(predictor, metric=BALL_METRIC),
        adversary={"type": "stochastic", "dimension": 2},
        function_class={"type": "lipschitz", "constant": 2},
        horizon=40,
    )


def test_subclass_overrides_disable_inherited_fast_path():
    class WrongPredictor(LastValue):
        def forecast(self, seen, count):
            return np.full(count, 2.0)

    class NoMissMetric(EpsilonBall):
        def missed(self, forecast, example):
            return False

        def misses(self, forecasts, examples):
            return np.zeros(len(examples), bool)

    assert play_game(predictor=WrongPredictor, adversary=SineAdversary).mistakes.sum() == 99
    metric = {"type": NoMissMetric, "epsilon": 1e-6}
    assert not play_game(
        "restart", predictor={"type": "last_value", "metric": metric}
    ).mistakes.any()


@pytest.mark.parametrize("use_batches", [True, False])
@pytest.mark.parametrize("predictor", [FAULTY_PREDICTOR, "noisy", "linear_system"])
@pytest.mark.parametrize("name", ["robust", "epsilon_search"])
def test_copy_and_pickle_preserve_learner_forecast(name, predictor, use_batches):
    params = {"predictor": merge_parameters(predictor, metric=BALL_METRIC), "horizon": 40}
    transcript = play_game(**params)
    original = runner.run_game(
        make_setup(name, **params), "learner", rounds=25, use_batches=use_batches
    ).learner
    outputs = []
    for learner in (copy.deepcopy(original), pickle.loads(pickle.dumps(original)), original):
        outputs.append(learner.game.forecast[:].tolist())
        outputs[-1] += learner.play(25, transcript.examples[25:], transcript.labels[25:]).tolist()
    assert outputs[0] == outputs[1] == outputs[2]


@pytest.mark.parametrize("predictor", [FAULTY_PREDICTOR, "column", "linear_system"])
def test_games_with_shared_cache_match_standalone_games(predictor):
    learners = {"a": "dyadic_tree", "b": "restart", "c": "rank_tree", "d": "forecast_tree"}
    params = {"adversary": SineAdversary, "record": {"rounds": True}, "learners": learners}
    setup, shared = (
        make_setup(predictor=merge_parameters(predictor, metric=BALL_METRIC), **params),
        {},
    )
    for name in learners:
        cached, standalone = (
            runner.run_game(setup, name, shared=shared),
            runner.run_game(setup, name),
        )
        for field in ("examples", "labels", "predictions", "mistakes", "forecasts", "drew_random"):
            assert np.array_equal(
                getattr(cached, field), getattr(standalone, field), equal_nan=True
            )


def test_lazy_forecast_is_read_before_predictor_state_changes():
    class LastValuePredictor(simlab.Predictor):
        def forecast(self, seen, count):
            self.latest = seen[-1]
            return self

        def __getitem__(self, rounds):
            return np.full(rounds.stop - rounds.start, self.latest)

    class ForecastReader(simlab.ForecastLearner):
        def predict(self, t, x):
            return self.game.forecast[-1]

    game = play_game(ForecastReader, predictor=LastValuePredictor)
    assert np.array_equal(game.predictions, game.examples)


def test_requested_forecast_length_is_limited_to_lead():
    counts = []

    class OraclePredictor(simlab.Predictor):
        sees_examples = True

        def forecast(self, seen, count):
            counts.append(count)
            return self.examples[len(seen) :][:count]

    game = play_game(
        "restart", predictor={"type": OraclePredictor, "lead": 3}, record={"rounds": True}
    )
    assert np.flatnonzero(game.mistakes).tolist() == list(range(4, 100, 4))
    assert np.array_equal(game.forecasts[4::4], game.examples[3:-1:4])
    assert (counts, game.restarts) == ([3] * 25, 24)
    built_in = play_game("restart", predictor={"type": "perfect", "lead": 3})
    assert np.array_equal(built_in.predictions, game.predictions)


@pytest.mark.parametrize("adversary", [SineAdversary, "greedy"])
def test_forecast_cache_eviction_preserves_predictions(adversary, monkeypatch):
    class ResamplingPredictor(simlab.Predictor):
        def forecast(self, seen, count):
            return self.rng.choice(seen, count)

    params = {
        "predictor": ResamplingPredictor,
        "adversary": adversary,
        "timing": {"forecast_delay": 2},
    }
    learner = {"type": "restart_mixture", "epsilon": 0.3, "shortest": 10}
    cached = play_game(learner, **params)
    monkeypatch.setattr(forecasts, "_MAX_CACHE_BYTES", 0)
    monkeypatch.setattr(forecasts, "_EVICTION_INTERVAL_BYTES", 0)
    assert np.array_equal(play_game(learner, **params).predictions, cached.predictions)


@pytest.mark.parametrize("adversary", [SineAdversary, "greedy"])
def test_custom_predictor_runs_once_for_all_learners(adversary):
    history_lengths = []

    class CountingPredictor(simlab.Predictor):
        def forecast(self, seen, count):
            history_lengths.append(len(seen))
            return np.full(count, 2.0)

    learners = {"a": "dyadic_tree", "b": "robust", "c": "forecast_tree"}
    setup, shared = (
        make_setup(predictor=CountingPredictor, adversary=adversary, learners=learners),
        {},
    )
    assert [runner.run_game(setup, name, shared=shared).mistakes.sum() for name in "abc"] == [
        99
    ] * 3
    assert history_lengths == list(range(1, 100))


def test_forecasts_of_subclass_overriding_start_are_validated():
    class NanPredictor(Perfect):
        def start(self):
            self.examples = np.where(self.examples > 0.5, np.nan, self.examples)

    with pytest.raises(GameError, match="not a finite number"):
        play_game("restart", predictor=NanPredictor)


class ForecastMeanLearner(simlab.ForecastLearner):
    """A learner that predicts the mean of the latest forecast and supports batches."""

    def on_forecast(self, t):
        assert len(self.game.forecast.history) == t + 1
        self.level = self.game.clip(float(self.game.forecast[:].mean()))

    def predict(self, t, x):
        return self.level

    def play(self, t, examples, labels):
        return np.full(len(labels), self.level)


def test_custom_sublearners_of_subclass_receive_every_forecast():
    class ForecastMeanMixture(RestartMixture):
        def get_specs(self):
            return [
                simlab.Spec(ForecastMeanLearner, ForecastMeanLearner, {})
                for _ in super().get_specs()
            ]

        restarts = None

    mixed, standalone = (
        play_game(learner, predictor=FAULTY_PREDICTOR)
        for learner in (ForecastMeanMixture, ForecastMeanLearner)
    )
    assert np.array_equal(mixed.predictions, standalone.predictions)


@pytest.mark.parametrize(
    "base", [ForecastMeanLearner, {"type": "mixture", "of": ["restart", ForecastMeanLearner]}]
)
def test_piece_starting_mid_batch_has_first_example_in_history(base):
    pieces = [{"type": "pieces", "length": length, "base": base} for length in (7, 5)]
    predictor = {"type": "noisy", "std": 0.02, "metric": BALL_METRIC}
    assert_batching_invariant({"type": "mixture", "of": pieces}, predictor=predictor)


def test_examples_passed_to_sublearner_do_not_modify_stream():
    class HalvingLearner(simlab.ForecastLearner):
        of: simlab.Spec[simlab.Learner] = simlab.key({"type": "mixture", "of": ["restart"]})

        def start(self):
            self.inner = self.sublearner(self.of)

        def predict(self, t, x):
            return self.inner.predict(t, x / 2)

        def play(self, t, examples, labels):
            return self.inner.play(t, examples / 2, labels)

    assert np.array_equal(
        play_game(HalvingLearner, predictor="last_value").examples, play_game().examples
    )
