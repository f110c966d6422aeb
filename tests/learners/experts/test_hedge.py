import itertools
import math

import numpy as np
import pytest
from expert_support import (
    LOSSES,
    Huber,
    compute_weighted_means,
    generate_hard_games,
    make_scripted_game,
)

import simlab
from simlab.classes.listed import FiniteClass
from simlab.compiler.native import is_jit_enabled
from simlab.forecasts.sequences import ArraySequence
from simlab.kernel.rounds import replay_rounds
from simlab.learners.experts.hedge import Hedge
from support import make_record, make_setup, play_game

SPARSE_SYSTEM = {
    "function_class": "juntas",
    "label_range": [-4, 4],
    "adversary": {
        "type": "stochastic",
        "dimension": 8,
        "bounds": [-1, 1],
        "examples": {"type": "linear_system", "support": 4},
    },
    "horizon": 30,
}


def make_expert_game(advice, labels, bounds=(0, 1)):
    return {"function_class": "experts", **make_scripted_game(advice, labels, bounds)}


@pytest.mark.parametrize("loss", [*LOSSES, Huber])
def test_hedge_matches_exponential_weights_on_clipped_advice(loss):
    rng = np.random.default_rng(0)
    advice, labels = rng.uniform(-2, 4, (900, 41)), rng.uniform(-1, 3, 900)
    game = {**make_expert_game(advice, labels, (-2, 4)), "loss": loss, "label_range": [-1, 3]}
    transcript = play_game("hedge", **game)
    max_loss = transcript.game.loss.range()
    rate = math.sqrt(8 * math.log(41) / 900) / max_loss
    expected = compute_weighted_means(advice.clip(-1, 3), labels, transcript.game.loss, rate)
    assert transcript.predictions == pytest.approx(expected, abs=1e-12)
    assert transcript.bound == pytest.approx(max_loss * math.sqrt(900 * math.log(41) / 2))
    assert np.array_equal(
        play_game("hedge", use_batches=False, **game).predictions, transcript.predictions
    )


def test_expert_weight_recovers_from_underflow():
    labels = np.repeat([0.0, 1.0], [100_000, 100_100])
    game = make_expert_game(np.tile([0.0, 1.0], (len(labels), 1)), labels)
    predictions = play_game({"type": "hedge", "rate": 1}, **game).predictions
    assert predictions[100_000] < 1e-100
    assert predictions[200_000] == 0.5
    assert predictions[-1] == pytest.approx(1)


@pytest.mark.parametrize("value", [0.5, 0.1, 1 / 3])
def test_unanimous_advice_is_predicted_exactly(value):
    game = make_expert_game(np.full((20, 3), value), np.linspace(0, 1, 20))
    assert (play_game("hedge", **game).predictions == value).all()


def test_very_large_rate_reduces_to_follow_the_leader():
    game = make_expert_game([[0.2, 0.9]] * 4, [1, 0, 0, 0])
    predictions = play_game({"type": "hedge", "rate": 1e300}, **game).predictions
    assert predictions[[0, 1, 3]] == pytest.approx([0.55, 0.9, 0.2])


def test_single_expert_has_zero_regret():
    result = make_record("hedge", **make_expert_game([0.2, 0.7], [1, 0]))
    assert (result.regret, result.bound) == (0, 0)


def test_sampling_follows_weights_and_adversary_receives_mean():
    game = {"function_class": "experts", "horizon": 3000}
    adversary = {"type": "greedy", "dimension": 3}
    mean = play_game("hedge", adversary=adversary, **game)
    sampled = play_game({"type": "hedge", "sampled": True}, adversary=adversary, **game)
    assert sampled.bound_in_expectation
    assert np.array_equal(sampled.labels, mean.labels)
    assert (sampled.examples == sampled.predictions[:, None]).any(axis=1).all()

    # After the first label the weights are 1 : 1/3 : 1/3, and no later one changes them.
    game = make_expert_game([[0, 1, 1]] + [[0.25, 0.75, 0.75]] * 3000, [0] + [0.5] * 3000)
    learner = {"type": "hedge", "sampled": True, "rate": math.log(3)}
    batched, unbatched = (
        play_game(learner, use_batches=use_batches, **game).predictions
        for use_batches in (True, False)
    )
    assert np.array_equal(batched, unbatched)
    assert (batched == 0.25).mean() == pytest.approx(0.6, abs=0.03)


def test_delayed_label_is_scored_against_advice_of_same_round():
    rng = np.random.default_rng(1)
    advice, labels = rng.random((40, 3)), rng.random(40)
    game = make_expert_game(advice, labels)
    delayed = play_game({"type": "hedge", "rate": 2}, timing={"label_delay": 3}, **game)
    weights = np.exp(-2 * abs(advice - labels[:, None]).cumsum(axis=0))
    assert delayed.predictions[4:] == pytest.approx(np.average(advice[4:], 1, weights[:-4]))
    assert delayed.bound > play_game({"type": "hedge", "rate": 2}, **game).bound


@pytest.fixture
def replay_spec(tmp_path):
    table = tmp_path / "forecasts.csv"
    table.write_text("ann,bob,sales\n" + "9,30,10\n21,2,20\n" * 200)
    return {"type": "replay", "file": table, "example": ["ann", "bob"], "label": "sales"}


def test_table_advice_is_clipped_to_configured_label_range(replay_spec):
    result = make_record(
        "hedge", function_class="experts", adversary=replay_spec, label_range=[10, 20]
    )
    assert result.best_loss == [400]
    assert result.learner_loss[-1] < 100  # column `ann`, clipped to [10, 20], equals the label


def test_table_advice_is_not_clipped_to_inferred_label_range(replay_spec):
    with pytest.raises(simlab.InputError, match="experts: true"):
        make_setup("hedge", function_class="none", adversary=replay_spec)
    transcript = play_game(
        "hedge", function_class="none", adversary=replay_spec | {"experts": True}
    )
    assert transcript.predictions[-2:] == pytest.approx([9, 21], abs=0.01)


CLASSES = {
    "experts": (lambda width: "experts", {"dimension": 5, "target": "sine"}),
    "juntas": (
        lambda width: {"type": "juntas", "coordinates": 2, "coefficients": [-width, 0.3, width]},
        {"dimension": 3, "target": "step"},
    ),
    "ramps": (lambda width: {"type": "ramps", "slope": 20 * width}, {}),
    "lipschitz": (lambda width: {"type": "lipschitz", "constant": 3 * width}, {}),
    "finite": (lambda width: {"type": "finite", "members": ["step", "sine", "constant"]}, {}),
}


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize("learner", ["hedge", "cover"])
def test_regret_is_within_bound(learner, name):
    function_class, stream = CLASSES[name]
    for game in generate_hard_games(function_class, [1, 7, 150, 400], **stream):
        result = make_record(learner, **game)
        assert result.regret <= result.bound + 1e-12 * result.learner_loss[-1], game


@pytest.mark.parametrize("rate", [0.01, 0.3, 5])
def test_bound_uses_configured_rate(rate):
    game = make_expert_game(np.tile([0.0, 1.0], (400, 1)), np.tile([0.0, 1.0], 200))
    result = make_record({"type": "hedge", "rate": rate}, **game)
    assert result.bound == pytest.approx(math.log(2) / rate + rate * 400 / 8)
    assert result.regret == pytest.approx(200 * (1 / (1 + math.exp(-rate)) - 0.5))


def test_ramp_regret_is_within_bound_against_greedy_adversary():
    ramps = {"type": "ramps", "slope": 1000}
    adversary = {"type": "greedy", "labels": "push", "target": "random"}
    result = make_record("hedge", function_class=ramps, adversary=adversary, horizon=1000)
    assert result.regret < result.bound == pytest.approx(81, abs=0.5)


@pytest.mark.parametrize("function_class", ["thresholds", "monotone"])
def test_fixed_net_learns_discontinuous_class_without_bound(function_class):
    steps = {"type": "stochastic", "target": "step"}
    result = make_record("hedge", function_class=function_class, adversary=steps, horizon=2000)
    assert result.bound is None
    assert result.regret < 200  # a constant learner has regret 1000


def test_observed_support_reduces_43750_experts_to_625():
    full = play_game("hedge", **SPARSE_SYSTEM)
    assert full.bound == pytest.approx(8 * math.sqrt(30 * math.log(43_750) / 2))
    restricted = play_game({"type": "hedge", "support": "seen"}, **SPARSE_SYSTEM)
    weights = np.array(list(itertools.product([-0.6, -0.2, 0.2, 0.6, 1], repeat=4)))
    advice = restricted.examples[:, restricted.examples.any(axis=0)] @ weights.T
    rate = math.sqrt(8 * math.log(625) / 30) / 8
    expected = compute_weighted_means(advice, restricted.labels, restricted.game.loss, rate)
    assert restricted.predictions == pytest.approx(expected, abs=1e-12)
    assert restricted.bound is None


def test_cover_of_sparse_system_has_1296_members():
    bound = play_game("cover", **SPARSE_SYSTEM).bound
    assert bound == pytest.approx(8 * math.sqrt(30 * math.log(1296) / 2))


def test_only_observed_support_needs_committed_examples():
    class AdaptiveAdversary(simlab.Adversary):
        def choose_example(self, t):
            return self.rng.random()

        def choose_label(self, t, x, prediction):
            return x

    game = {"function_class": "juntas", "label_range": [-1, 1], "adversary": AdaptiveAdversary}
    result = make_record("hedge", **game)
    assert result.regret <= result.bound
    assert not make_setup("hedge", **game).needs_examples("learner")
    assert make_setup({"type": "hedge", "support": "seen"}, **game).needs_examples("learner")


@pytest.mark.parametrize("base", ["hedge", "cover", {"type": "hedge", "support": "seen"}])
def test_restart_with_perfect_forecast_matches_base(base):
    restarted = play_game({"type": "restart", "base": base}, predictor="perfect", **SPARSE_SYSTEM)
    assert np.array_equal(restarted.predictions, play_game(base, **SPARSE_SYSTEM).predictions)


def test_custom_finite_class_needs_only_size_and_values():
    class Powers(FiniteClass):
        def size(self):
            return 4

        def values(self, examples):
            return examples[:, None] ** np.arange(4)

    for learner in ("hedge", "cover"):
        result = make_record(learner, function_class=Powers, adversary="stochastic", horizon=500)
        assert result.best_loss == [0]
        assert 0 < result.regret < result.bound == pytest.approx(math.sqrt(250 * math.log(4)))


class UnlistedClass(simlab.FunctionClass):
    def best(self, examples, labels, loss):
        return 0.0


@pytest.mark.parametrize(
    ("learner", "function_class", "message"),
    [
        ("hedge", {"type": "ramps", "slope": 1e9}, "the limit of 10,000,000"),
        ({"type": "hedge", "scale": 0}, {"type": "ramps", "slope": 10}, "the limit of"),
        ({"type": "cover", "scale": 1e-9}, {"type": "ramps", "slope": 10}, "the limit of"),
        ({"type": "cover", "scale": 1e-3}, "monotone", "limit of 129 levels"),
        ({"type": "hedge", "support": "seen"}, "monotone", "or use `cover`"),
        ("hedge", UnlistedClass, "derive the class from"),
        ("cover", UnlistedClass, "derive the class from"),
    ],
)
def test_invalid_configuration_is_rejected(learner, function_class, message):
    with pytest.raises(simlab.InputError, match=message):
        make_setup(learner, function_class=function_class)


class MistakeLoss(simlab.Loss):
    def value(self, prediction, label):
        return float(prediction != label)

    def slope(self, prediction, label):
        return 0.0


@pytest.mark.parametrize("loss", ["zero_one", MistakeLoss])
@pytest.mark.parametrize("learner", ["hedge", "cover"])
def test_noiseless_step_is_learnt_under_zero_one_loss(learner, loss):
    examples = np.random.default_rng(0).random(1000)
    game = {
        "function_class": "thresholds",
        "loss": loss,
        **make_scripted_game(examples, examples > 0.4),
    }
    result = make_record(learner, **game)
    assert result.regret < math.sqrt(1000 * math.log(1001) / 2)
    assert (result.bound is None) == (learner == "hedge")
    with pytest.raises(simlab.InputError, match="rarely equals the label"):
        make_setup({"type": learner, "sampled": False}, **game)


def test_expected_zero_one_regret_is_within_bound_on_all_sequences():
    """With experts 0 and 1, the mistake probability equals the mean's absolute loss."""
    game = {"function_class": {"type": "finite", "members": [0, 1]}, "loss": "zero_one"}
    transcript = play_game("hedge", horizon=8, **game)
    assert transcript.bound_in_expectation
    regrets = []
    for labels in itertools.product([0.0, 1.0], repeat=8):
        learner = Hedge()
        learner.enter(transcript.game, None)
        regrets.append(-min(sum(labels), 8 - sum(labels)))
        for t, y in enumerate(labels):
            regrets[-1] += abs(learner.predict(t, 0.5).mean - y)
            learner.update(t, 0.5, y)
    assert (
        transcript.bound / 2
        < max(regrets)
        <= transcript.bound
        == pytest.approx(2 * math.log(2) ** 0.5)
    )


def test_hedge_under_log_loss_matches_bayes_rule():
    class Log(simlab.Loss):
        def value(self, prediction, label):
            return -label * np.log(prediction) - (1 - label) * np.log(1 - prediction)

    probabilities, labels = np.array([0, 0.2, 0.7, 1]), np.random.default_rng(0).random(60) < 0.7
    transcript = play_game(
        "hedge", loss=Log, **make_expert_game(np.tile(probabilities, (60, 1)), labels)
    )
    likelihoods = np.where(labels[:, None], probabilities, 1 - probabilities).cumprod(axis=0)[:-1]
    assert transcript.predictions[1:] == pytest.approx(
        likelihoods @ probabilities / likelihoods.sum(axis=1)
    )
    assert "unbounded" in transcript.no_bound_reason


@pytest.mark.parametrize(
    ("value", "members", "reason"),
    [
        (lambda error: error + 9 * (error == 0.25), [0, 0.25], "exceeds its own range"),
        (lambda error: 1.0 * (error % 2 > 0), [0, 2], "Clipping to the label range"),
    ],
)
def test_sampled_bound_is_none_if_loss_violates_assumptions(value, members, reason):
    class IrregularLoss(simlab.Loss):
        def value(self, prediction, label):
            return value(abs(prediction - label))

    game = make_expert_game([members] * 3, [0] * 3, (0, 2)) | {
        "loss": IrregularLoss,
        "label_range": [0, 1],
    }
    assert reason in play_game("hedge", **game).no_bound_reason


def test_cover_has_no_bound_if_clipping_increases_loss():
    class IrregularLoss(simlab.Loss):
        def value(self, prediction, label):
            return 1.0 * (abs(prediction - label) % 2 > 0)

    game = make_expert_game([[1, 2]] * 9, [0] * 9, (0, 2)) | {
        "loss": IrregularLoss,
        "label_range": [0, 1],
    }
    result = make_record("cover", **game)
    assert (result.regret, result.bound) == (9, None)


def test_bound_uses_full_range_of_periodic_loss():
    class Angle(simlab.Loss):
        def value(self, prediction, label):
            return 1 - np.cos(prediction - label)

    game = make_expert_game([[0, np.pi]] * 400, [0] * 400, (0, 7)) | {"label_range": [0, 2 * np.pi]}
    result = make_record("hedge", loss=Angle, **game)
    assert result.regret < result.bound == pytest.approx(2 * math.sqrt(200 * math.log(2)))


def test_hedge_without_class_mixes_columns_and_has_no_bound():
    rng = np.random.default_rng(0)
    game = make_expert_game(rng.random((50, 3)), rng.random(50))
    transcript = play_game("hedge", **game | {"function_class": "none"})
    assert np.array_equal(transcript.predictions, play_game("hedge", **game).predictions)
    assert transcript.bound is None


@pytest.mark.parametrize("function_class", ["convex", {"type": "switching", "switches": 2}])
def test_hedge_on_derived_class_mixes_base_experts_and_has_no_bound(function_class):
    rng = np.random.default_rng(0)
    game = make_expert_game(rng.random((50, 3)), rng.random(50))
    transcript = play_game("hedge", **game | {"function_class": function_class})
    assert np.array_equal(transcript.predictions, play_game("hedge", **game).predictions)
    assert transcript.bound is None


@pytest.mark.parametrize("loss", ["absolute", Huber])
@pytest.mark.parametrize("function_class", ["experts", "none"])
def test_missing_advice_is_imputed_and_weights_are_recorded(function_class, loss, tmp_path):
    rng = np.random.default_rng(0)
    advice, labels = rng.random((600, 3)).round(3), rng.random(600).round(3)
    advice[::4, 1] = np.nan
    rows = [",".join(map(str, row)).replace("nan", "") for row in np.c_[advice, labels].tolist()]
    (tmp_path / "t.csv").write_text("\n".join(["a,b,c,y", *rows]))
    replay = {"type": "replay", "file": tmp_path / "t.csv", "example": [*"abc"], "label": "y"}
    game = {"adversary": replay | {"experts": True}, "loss": loss, "label_range": [0, 1]}
    transcript = play_game(
        {"type": "hedge", "rate": 2}, function_class=function_class, horizon=600, **game
    )
    advice[::4, 1] = advice[::4, ::2].mean(axis=1)
    assert transcript.predictions == pytest.approx(
        compute_weighted_means(advice, labels, transcript.game.loss, 2)
    )
    assert (transcript.bound is None) == (function_class == "none")

    weights = transcript.learner.recorded_by_round()["weights"]
    means = (np.column_stack([weights[name] for name in "abc"]) * advice).sum(axis=1)
    assert means[::3] == pytest.approx(transcript.predictions[::3])  # 256 records at most


@pytest.mark.parametrize("loss", ["absolute", Huber])
def test_thousands_of_experts_match_reference_weights(loss):
    rng = np.random.default_rng(0)
    advice, labels = rng.uniform(-0.2, 1.2, (20, 2500)), rng.random(20)
    game = make_expert_game(advice, labels, (-1, 2)) | {"loss": loss, "label_range": [0, 1]}
    transcript = play_game({"type": "hedge", "rate": 3}, **game)
    expected = compute_weighted_means(advice.clip(0, 1), labels, transcript.game.loss, 3)
    assert transcript.predictions == pytest.approx(expected, abs=1e-12)
    assert is_jit_enabled(transcript.learner)


def test_precomputed_advice_is_ignored_if_example_differs():
    """A custom learner can pass `hedge` examples that differ from the game's examples."""
    members = {"type": "finite", "members": ["step", "sine", 0.3]}
    transcript = play_game("hedge", function_class=members, adversary="stochastic", horizon=200)
    learner = Hedge()
    learner.enter(transcript.game, ArraySequence(transcript.examples[::-1]))
    assert np.array_equal(
        replay_rounds(learner, 0, transcript.examples, transcript.labels), transcript.predictions
    )
