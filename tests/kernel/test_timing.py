"""Tests of delayed labels and delayed forecasts."""

import numpy as np
import pytest

import simlab
from simlab.runs.game import runner
from support import make_setup, play_game

GAUSSIAN_NOISE = {"type": "gaussian", "std": 0.2}
FAULTY_PREDICTOR = {"type": "faulty", "error_rate": 0.1}


class RecordingLearner(simlab.TransductiveLearner):
    """A learner that records (round, latest predicted round, label) for each update."""

    def start(self):
        self.predicted_rounds, self.updates = [], []

    def predict(self, t, x):
        self.predicted_rounds.append(t)
        return 0.5

    def update(self, t, x, y):
        assert x == self.examples[t]
        self.updates.append((t, self.predicted_rounds[-1], y))


@pytest.mark.parametrize(
    "delay", [0, {"type": "geometric", "mean": 0}, {"type": "uniform", "high": 0}]
)
def test_zero_delay_matches_undelayed_game(delay):
    timing = {"label_delay": delay, "label_drop_rate": 0, "forecast_delay": 0}
    baseline = play_game("restart", noise=GAUSSIAN_NOISE, predictor=FAULTY_PREDICTOR)
    timed = play_game("restart", noise=GAUSSIAN_NOISE, predictor=FAULTY_PREDICTOR, timing=timing)
    assert np.array_equal(baseline.predictions, timed.predictions)
    assert baseline.bound == timed.bound > 0


@pytest.mark.parametrize("delay", [0, 1, 7, 99, 500])
def test_last_label_lags_by_delay_plus_one(delay):
    game = play_game("last_label", noise=GAUSSIAN_NOISE, timing={"label_delay": delay})
    expected = np.concatenate((np.full(delay + 1, 0.5), game.labels))[:100]
    assert np.array_equal(game.predictions, expected)


@pytest.mark.parametrize(
    ("delay", "mean", "std"),
    [
        ({"type": "geometric", "mean": 3}, 3, 12**0.5),
        ({"type": "uniform", "low": 2, "high": 6}, 4, 2**0.5),
    ],
)
def test_randomly_delayed_labels_are_ordered_by_arrival_then_round(delay, mean, std):
    game = play_game(
        RecordingLearner, horizon=4000, noise=GAUSSIAN_NOISE, timing={"label_delay": delay}
    )
    rounds, arrivals, labels = map(np.array, zip(*game.learner.updates, strict=True))
    assert np.array_equal(labels, game.labels[rounds])
    assert len(set(rounds)) == len(rounds) > 3980
    assert (np.diff(rounds) < 0).any()
    assert np.array_equal(np.lexsort((rounds, arrivals)), np.arange(len(rounds)))
    delays = arrivals - rounds
    assert (delays.mean(), delays.std()) == pytest.approx((mean, std), abs=0.25)


def test_dropped_label_is_recorded_but_not_delivered():
    game = play_game(RecordingLearner, horizon=2000, timing={"label_drop_rate": 0.3})
    assert len(game.learner.updates) / 2000 == pytest.approx(0.7, abs=0.04)
    assert np.array_equal(game.labels, play_game(horizon=2000).labels)
    assert play_game(RecordingLearner, timing={"label_drop_rate": 1}).learner.updates == []


@pytest.mark.parametrize("timing", [{"label_delay": 1}, {"label_drop_rate": 0.1}])
def test_bound_is_none_with_delayed_or_dropped_labels(timing):
    params = {"function_class": {"type": "lipschitz", "constant": 1}}
    assert play_game("dyadic_tree", **params).bound
    assert play_game("dyadic_tree", timing=timing, **params).bound is None


@pytest.mark.parametrize("delay", [9, {"type": "geometric", "mean": 9}])
def test_delayed_label_is_routed_to_base_that_predicted(delay):
    bases = []

    class BaseLearner(RecordingLearner):
        def start(self):
            super().start()
            bases.append(self)

    timing = {"label_delay": delay}
    game = play_game(
        {"type": "restart", "base": BaseLearner},
        noise=GAUSSIAN_NOISE,
        predictor=FAULTY_PREDICTOR,
        timing=timing,
    )
    assert len(bases) == 11
    received = []
    for base in bases:
        assert all(t in base.predicted_rounds for t, _, _ in base.updates)
        received += [(100 - base.game.horizon + t, y) for t, _, y in base.updates]
    expected_updates = play_game(
        RecordingLearner, noise=GAUSSIAN_NOISE, timing=timing
    ).learner.updates
    assert sorted(received) == sorted((t, game.labels[t]) for t, _, _ in expected_updates)


@pytest.mark.parametrize("use_batches", [True, False])
def test_new_forecast_arrives_after_forecast_delay(use_batches):
    class Listener(simlab.ForecastLearner):
        def start(self):
            self.arrivals = []

        def on_forecast(self, t):
            self.arrivals.append(t)

        def predict(self, t, x):
            return self.game.forecast[-1] if t < 99 else 0.0

        def play(self, t, examples, labels):
            return [self.predict(t + step, x) for step, x in enumerate(examples)]

    class Staircase(simlab.Adversary):
        def commit_examples(self):
            return np.arange(100) // 20 / 10

        def commit_labels(self, examples):
            return examples

    params = {"adversary": Staircase, "predictor": "last_value", "timing": {"forecast_delay": 3}}
    game = play_game(Listener, use_batches=use_batches, **params)
    assert np.flatnonzero(game.mistakes).tolist() == [20, 40, 60, 80]
    assert game.learner.arrivals == [0, 23, 43, 63, 83]
    assert np.array_equal(game.predictions[3:99], game.examples[:96])


def test_simultaneous_events_follow_documented_order():
    events = []
    setup = make_setup(predictor="last_value", timing={"label_delay": 1, "forecast_delay": 1})
    runner.run_game(setup, "learner", trace=events.append)
    assert [(event.kind, event.sent_round) for event in events if event.t == 2] == [
        ("example", None),
        ("forecast missed", None),
        ("forecast issued", None),
        ("forecast arrives", 1),
        ("prediction", None),
        ("label", None),
        ("label arrives", 1),
    ]
