"""Tests of the information available to each role, of noise, and of recorded values."""

import math
from itertools import pairwise

import numpy as np
import pytest

import simlab
from simlab.runs.game import runner
from simlab.runs.game.recorder import digest_stream, record_game
from support import make_game, make_record, make_setup, play_game

GAUSSIAN_NOISE = {"type": "gaussian", "std": 0.3}


class AdaptiveAdversary(simlab.Adversary):
    def choose_example(self, t):
        return float(self.rng.integers(3)) / 2

    def choose_label(self, t, x, prediction):
        return 1 - prediction


class ConstantAdversary(simlab.Adversary):
    def commit_examples(self):
        return np.zeros(self.game.horizon)

    def commit_labels(self, examples):
        return np.full(len(examples), 0.5)


def test_stream_is_independent_of_learner_and_error_rate():
    games = [
        play_game(learner, noise=GAUSSIAN_NOISE, predictor={"type": "faulty", "error_rate": rate})
        for learner, rate in [("constant", 0), ("restart", 0.5)]
    ]
    assert np.array_equal(games[0].examples, games[1].examples)
    assert np.array_equal(games[0].labels, games[1].labels)
    for other in (
        play_game(noise=GAUSSIAN_NOISE, seed=1),
        play_game(noise=GAUSSIAN_NOISE, replicate=1),
    ):
        assert not np.array_equal(games[0].examples, other.examples)


def test_checkpoint_losses_match_prefix_sums():
    members = [0.2, 0.7]
    setup = make_setup(
        "last_label",
        noise=GAUSSIAN_NOISE,
        loss="squared",
        function_class={"type": "finite", "members": members},
        record={"checkpoints": [1, 7, 5000]},
    )
    recorded, game = record_game(setup, "learner")
    assert recorded.rounds == [1, 7, 100]
    for index, count in enumerate(recorded.rounds):
        labels = game.labels[:count]
        expected = math.fsum((game.predictions[:count] - labels) ** 2)
        assert recorded.learner_loss[index] == pytest.approx(expected)
        assert recorded.best_loss[index] == pytest.approx(
            min(((m - labels) ** 2).sum() for m in members)
        )


@pytest.mark.parametrize(("horizon", "count"), [(1, 1), (20, 20), (33, 32), (10**6, 32)])
def test_checkpoints_have_expected_count_and_end_at_horizon(horizon, count):
    rounds = make_setup(horizon=horizon).checkpoints
    assert (len(set(rounds)), rounds[0], rounds[-1]) == (count, 1, horizon)
    assert list(rounds) == sorted(rounds)


def test_stream_digest_depends_on_noise_but_not_learner():
    def compute_digest(learner="constant", **params):
        setup = make_setup(learner, **params)
        return digest_stream(setup, 0, runner.run_game(setup, "learner"))

    assert compute_digest() == compute_digest("last_label") != compute_digest(noise=GAUSSIAN_NOISE)


@pytest.mark.parametrize("use_batches", [True, False])
def test_only_noisy_out_of_range_labels_are_clipped_and_counted(use_batches):
    game = play_game(
        adversary=ConstantAdversary, noise=GAUSSIAN_NOISE, horizon=2000, use_batches=use_batches
    )
    assert game.clipped_count == np.isin(game.labels, [0, 1]).sum()
    assert game.clipped_count / 2000 == pytest.approx(math.erfc(0.5 / 0.3 / 2**0.5), abs=0.02)
    with pytest.raises(simlab.GameError, match=r"0\.5, which is outside label_range"):
        play_game(adversary=ConstantAdversary, label_range=[0.6, 1], noise=GAUSSIAN_NOISE)


@pytest.mark.parametrize("noise_type", ["gaussian", "uniform", "laplace"])
def test_additive_noise_has_configured_std(noise_type):
    noise = {"type": noise_type, "std": 0.2}
    labels = play_game(
        adversary=ConstantAdversary, noise=noise, label_range=[-9, 9], horizon=20000
    ).labels
    assert (labels.mean(), labels.std()) == pytest.approx((0.5, 0.2), abs=0.008)


def test_flip_and_bernoulli_noise_stay_in_label_range():
    game = {"adversary": ConstantAdversary, "label_range": [0.1, 2.1], "horizon": 20000}
    flipped = play_game(noise={"type": "flip", "probability": 0.25}, **game)
    assert np.unique(flipped.labels) == pytest.approx([0.5, 1.7])
    assert (flipped.labels > 1).mean() == pytest.approx(0.25, abs=0.015)
    bernoulli = play_game(noise="bernoulli", **game)
    assert np.unique(bernoulli.labels).tolist() == [0.1, 2.1]
    assert bernoulli.labels.mean() == pytest.approx(0.5, abs=0.025)
    assert flipped.clipped_count == bernoulli.clipped_count == 0


def test_adaptive_and_committed_adversaries_get_same_noise():
    observed_labels = []

    class AdaptiveAdversary(ConstantAdversary):
        def choose_label(self, t, x, prediction):
            return 0.5

        def observe(self, t, x, y):
            observed_labels.append(y)

    committed, adaptive = (
        play_game(adversary=adversary, noise=GAUSSIAN_NOISE)
        for adversary in (ConstantAdversary, AdaptiveAdversary)
    )
    assert observed_labels == adaptive.labels.tolist() == committed.labels.tolist()
    assert adaptive.clipped_count == committed.clipped_count > 0


def test_adversary_receives_mean_of_sampled_prediction():
    class SamplingLearner(simlab.Learner):
        def predict(self, t, x):
            return simlab.Draw(self.rng.integers(2), mean=0.25)

    game = play_game(SamplingLearner, adversary=AdaptiveAdversary)
    assert set(game.predictions) == {0, 1}
    assert set(game.labels) == {0.75}
    assert game.bound_in_expectation


def test_each_role_accesses_only_permitted_data():
    class OnlineLearner(simlab.Learner):
        def predict(self, t, x):
            assert self.game.forecast is None
            assert not hasattr(self, "examples")
            return 0.5

    class CheckingPredictor(simlab.Predictor):
        def forecast(self, seen, count):
            assert not hasattr(self, "examples")
            assert not seen.flags.writeable
            assert not seen.base[len(seen) :].any()
            return [0.5] * count

    class ExampleReader(simlab.TransductiveLearner):
        def predict(self, t, x):
            assert not self.examples.flags.writeable
            return self.examples[-1]

    assert play_game(OnlineLearner, predictor=CheckingPredictor).mistakes.sum() == 99
    game = play_game(ExampleReader)
    assert set(game.predictions) == {game.examples[-1]}


@pytest.mark.parametrize("base_class", [simlab.Learner, simlab.ForecastLearner])
def test_batches_split_at_mistakes_only_for_forecast_learner(base_class):
    batches = []

    class BatchRecorder(base_class):
        def predict(self, t, x):
            return 0.5

        def play(self, t, examples, labels):
            batches.append((t, t + len(labels)))
            return np.full(len(labels), 0.5)

    game = play_game(BatchRecorder, predictor={"type": "faulty", "mistakes": 5})
    boundaries = [0, *np.flatnonzero(game.mistakes), 100]
    assert len(boundaries) == 7
    assert batches == ([(0, 100)] if base_class is simlab.Learner else list(pairwise(boundaries)))


def test_subclass_overriding_predict_inherits_neither_play_nor_bound():
    from simlab.learners.trees.rank_tree import RankTree

    class OverridingTree(RankTree):
        def predict(self, t, x):
            return 0.125

    game = play_game(OverridingTree)
    assert (set(game.predictions), game.bound) == ({0.125}, None)


def test_play_with_label_lookahead_raises():
    class LookaheadLearner(simlab.Learner):
        def predict(self, t, x):
            return 0.5

        def play(self, t, examples, labels):
            return labels

    with pytest.raises(
        simlab.GameError, match=r"LookaheadLearner failed in round 1 .* single rounds give 0.5"
    ):
        make_record(LookaheadLearner)


@pytest.mark.parametrize("loss", ["absolute", "squared", {"type": "pinball", "quantile": 0.9}])
def test_loss_is_consistent_with_slope_shape_range_and_lipschitz(loss):
    loss = make_game(loss=loss, label_range=[-1, 3]).loss
    predictions, labels = np.meshgrid(np.linspace(-1, 3, 9), np.linspace(-1, 3, 8))
    values, error = loss(predictions, labels), predictions - labels
    curvature, over, under = loss.shape()
    assert values == pytest.approx(curvature * error**2 + np.where(error > 0, over, -under) * error)
    slopes = np.vectorize(loss.slope)(predictions, labels)
    differences = (loss(predictions + 1e-6, labels) - values) / 1e-6
    assert slopes[error != 0] == pytest.approx(differences[error != 0], abs=1e-4)
    assert (loss.range(), loss.lipschitz()) == pytest.approx((values.max(), abs(slopes).max()))
