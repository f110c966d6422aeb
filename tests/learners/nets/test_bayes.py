"""`aggregating` under log loss, and the other learners that accept an expert with infinite loss."""

import math

import numpy as np
import pytest
from expert_support import make_scripted_game
from scipy.special import logsumexp, xlog1py, xlogy

import simlab
from support import play_game

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def compute_losses(predictions, labels):
    return -xlogy(labels, predictions) - xlog1py(1 - labels, -predictions)


def play_experts(learner, advice, labels, **settings):
    """Return the transcript, the learner's total loss and each expert's total loss."""
    advice, labels = np.broadcast_to(advice, (len(labels), np.shape(advice)[-1])), np.array(labels)
    settings = {"function_class": "experts", **make_scripted_game(advice, labels), **settings}
    transcript = play_game(learner, loss="log", **settings)
    loss = math.fsum(compute_losses(transcript.predictions, labels))
    return transcript, loss, np.array([math.fsum(compute_losses(a, labels)) for a in advice.T])


@pytest.mark.parametrize("use_batches", [True, False])
@pytest.mark.parametrize("prior", [None, [1, 2, 3, 4]])
@pytest.mark.parametrize("source", ["experts", "finite", "of"])
def test_loss_equals_the_closed_form(source, prior, use_batches):
    rng, members = np.random.default_rng(0), [0, 0.2, 0.7, 1]
    advice = rng.choice([0.01, 0.3, 0.9], (200, 4)) if source == "experts" else members
    learner, settings = {"type": "aggregating", "prior": prior}, {"use_batches": use_batches}
    if source != "experts":
        settings["function_class"] = {"type": "finite", "members": members}
    if source == "of":
        learner["of"] = [{"type": "constant", "value": value} for value in members]
    transcript, loss, totals = play_experts(learner, advice, rng.random(200) < 0.6, **settings)
    weights = np.array(prior or [1] * 4) / sum(prior or [1] * 4)
    assert loss == pytest.approx(-logsumexp(-totals, b=weights), rel=1e-13)
    expected_bound = None if source == "of" else pytest.approx(-math.log(weights[totals.argmin()]))
    assert transcript.bound == expected_bound


def test_bound_adds_to_that_of_a_sublearner():
    learner = {"type": "aggregating", "of": ["aggregating", "last_label"], "prior": [1, 3]}
    transcript, loss, totals = play_experts(learner, [0, 0.6, 1], [1.0, 1.0, 0.0, 1.0])
    assert transcript.bound == pytest.approx(math.log(3) + math.log(4))
    assert loss - totals.min() == pytest.approx(transcript.bound)  # all others have infinite loss


@pytest.mark.parametrize("label", [0.0, 1.0])
def test_bound_holds_when_a_certain_leader_fails_after_any_number_of_rounds(label):
    """The other expert's weight passes the spacing of floats near 1, and then underflows."""
    for count in [*range(40, 60), 100, 1020, 1060, 1080, 5000]:
        labels = [label] * count + [1 - label, label]
        transcript, loss, totals = play_experts("aggregating", [label, 0.51], labels)
        assert loss - totals.min() <= math.log(2) + 1e-12
        assert transcript.predictions[-1] == 0.51


def test_expert_recovers_from_an_underflowed_weight_in_a_long_game():
    labels = np.repeat([0.0, 1.0], [20_000, 30_000])
    _, loss, totals = play_experts("aggregating", [0.1, 0.9], labels)
    assert loss == pytest.approx(totals.min() + math.log(2), rel=1e-13)


def test_bound_holds_on_fractional_labels_and_extreme_advice():
    rng = np.random.default_rng(0)
    for _ in range(30):
        advice = rng.choice([0, 1e-300, 1e-18, 0.4, 1 - 2**-53, 1], (6, 3))
        advice[:, 0] = advice[:, 0].clip(1e-300, 1 - 2**-53)
        _, loss, totals = play_experts("aggregating", advice, rng.choice([0, 0.3, 1], 6))
        assert loss <= -logsumexp(-totals, b=1 / 3) + 1e-11


def test_weights_are_reset_when_every_expert_has_infinite_loss():
    transcript, loss, _ = play_experts("aggregating", [0, 1], [1.0, 0.0, 0.0, 0.0])
    assert (transcript.predictions.tolist(), loss) == ([0.5, 1, 0.5, 0], math.inf)


@pytest.mark.parametrize("spec", ["convex", {"type": "switching", "switches": 1}])
def test_larger_class_has_no_bound(spec):
    transcript = play_experts("aggregating", [0.2, 0.9], [0.0, 1.0], function_class=spec)[0]
    assert transcript.bound is None


@pytest.mark.parametrize(("bound", "is_refuted"), [(None, False), ("0.9 * log(3)", True)])
def test_refute_keeps_the_bound_and_refutes_a_smaller_one(bound, is_refuted, tmp_path):
    scenario = {
        "horizon": 12,
        "loss": "log",
        "function_class": {"type": "finite", "members": [0, 0.4, 0.9]},
        "adversary": "stochastic",
        "learners": {"bayes": "aggregating"},
    }
    result = simlab.refute(scenario, bound=bound, trials=50, jobs=1, out=tmp_path, progress=False)
    assert result.refuted == is_refuted


@pytest.mark.parametrize(
    "learner", ["adahedge", "follow_the_leader", {"type": "fixed_share", "rate": 1}, "hedge"]
)
@pytest.mark.parametrize("advice", [[0, 0.4, 1], [0, 1]])
def test_other_learners_play_without_a_bound_after_an_infinite_loss(learner, advice):
    transcript = play_experts(learner, advice, [1.0, 0.0, 0.0, 1.0, 1.0, 0.0])[0]
    assert ((transcript.predictions >= 0) & (transcript.predictions <= 1)).all()
    assert transcript.bound is None


def test_hedge_does_not_round_its_mean_to_a_certain_prediction():
    _, loss, totals = play_experts("hedge", [0.5, 1], [1.0] * 100 + [0.0])
    assert loss <= totals.min() + math.log(2)
