"""Tests that validation rejects games with an unsupported loss or excessive memory use."""

import numpy as np
import pytest

import simlab
from simlab.losses import Squared
from support import make_record, make_setup, play_game

SHAPE_DEPENDENT_CLASSES = [
    {"type": "bounded_variation", "variation": 1},
    {"type": "lipschitz", "constant": 1},
    {"type": "aggregation", "constant": 1},
    {"type": "ramps", "slope": 3},
    *["monotone", "linear", "rkhs", "analytic", "holder", "sobolev", "besov", "functionals"],
]


class BooleanLoss(simlab.Loss):
    """A user's 0-1 loss, whose values are booleans."""

    def value(self, prediction, label):
        return abs(prediction - label) > 0.25


class ClippedSquaredLoss(Squared):
    def value(self, prediction, label):
        return np.minimum((prediction - label) ** 2, 0.1)


@pytest.mark.parametrize("loss", ["zero_one", BooleanLoss, ClippedSquaredLoss])
def test_shape_dependent_class_rejects_unsupported_loss(loss):
    for function_class in SHAPE_DEPENDENT_CLASSES:
        with pytest.raises(simlab.InputError, match=r"function_class.*loss"):
            make_setup(function_class=function_class, loss=loss, label_range=[0, 1])


@pytest.mark.parametrize("loss", ["zero_one", BooleanLoss, ClippedSquaredLoss])
@pytest.mark.parametrize(
    ("function_class", "members"),
    [
        ("thresholds", lambda x: [1.0 * (x >= cut) for cut in [*x, np.inf]]),
        ("experts", lambda x: [x]),
        ({"type": "finite", "members": [0, 1, "step"]}, lambda x: [0 * x, x**0, 1.0 * (x >= 0.5)]),
        ({"type": "juntas", "coefficients": [0, 1, 2]}, lambda x: [0 * x, x, 2 * x]),
    ],
)
def test_best_loss_matches_enumeration_for_any_loss(function_class, members, loss):
    examples = {"type": "grid", "points": 5, "shuffle": True}
    params = {
        "function_class": function_class,
        "loss": loss,
        "label_range": [0, 1],
        "adversary": {"type": "stochastic", "examples": examples, "target": "step"},
        "noise": {"type": "flip", "probability": 0.3},
    }
    transcript, record = play_game(**params), make_record(**params, record={"checkpoints": 5})
    losses = [
        transcript.game.loss(values, transcript.labels).cumsum()
        for values in members(transcript.examples)
    ]
    expected = np.min(losses, axis=0)[np.array(record.rounds) - 1]
    assert record.best_loss == pytest.approx(expected)


@pytest.mark.parametrize(
    ("function_class", "stream"),
    [
        ("juntas", {"dimension": 8}),
        ("experts", {"bounds": [[0, 5], [0, 1], [-1, 1]]}),
    ],
)
def test_default_target_is_in_range_member_in_every_replicate(function_class, stream):
    params = {"function_class": function_class, "adversary": {"type": "stochastic", **stream}}
    for replicate in range(12):
        record = make_record(
            **params, horizon=10, loss="zero_one", label_range=[0, 1], replicate=replicate
        )
        assert record.best_loss[-1] == 0


def test_default_target_is_clipped_if_no_member_is_in_range():
    adversary = {"type": "stochastic", "bounds": [-1, 2], "dimension": 3}
    transcript = play_game(function_class="experts", adversary=adversary)
    assert transcript.labels.tolist() in transcript.examples.clip(0, 1).T.tolist()


@pytest.mark.parametrize(
    ("function_class", "stream"),
    [
        ("experts", {"examples": "linear_system"}),
        ("experts", {"examples": {"type": "clustered", "clusters": 10**6}}),
        ({"type": "juntas", "coordinates": 99_999, "coefficients": [1]}, {}),
        ("linear", {"type": "vector_stochastic", "outputs": 100_000}),
    ],
)
def test_setup_above_memory_limit_is_rejected(function_class, stream):
    adversary = {"type": "stochastic", "dimension": 100_000, **stream}
    params = {"loss": "squared", "label_range": [0, 1], "horizon": 3}
    with pytest.raises(simlab.InputError, match="the limit of"):
        make_setup(function_class=function_class, adversary=adversary, **params)


def test_sparse_linear_system_supports_high_dimension():
    examples = {"type": "linear_system", "support": 4}
    adversary = {"type": "stochastic", "dimension": 100_000, "examples": examples}
    transcript = play_game(function_class="experts", adversary=adversary, horizon=3)
    assert np.count_nonzero(np.ptp(transcript.examples, axis=0)) == 4
