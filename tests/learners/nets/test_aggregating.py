"""Tests of Lemma 1 and of implicit nets against the formula on enumerated experts."""

from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import simlab
from simlab.learners.nets.net_choice import create_net_factory
from support import make_game, make_record, make_setup, play_game

SQUARED = {"loss": "squared", "label_range": [-3, 5]}
BERNOULLI_STREAM = {"adversary": {"type": "stochastic", "target": "constant"}, "noise": "bernoulli"}


def predict_by_lemma(advice, labels, strong, prior=None, low=-3.0, high=5.0):
    """Return predictions from advice[round, expert, coordinate], labels[round, coordinate]."""
    advice, half = advice.clip(low, high), (high - low) / 2
    k = half**2 * (2 if strong else 8 * labels.shape[1])
    losses = ((advice - labels[:, None]) ** 2).sum(axis=2)
    log_weights = (losses - losses.cumsum(axis=0)) / k + (0 if prior is None else np.log(prior))
    if not strong:
        return (softmax(log_weights, axis=1)[..., None] * advice).sum(axis=1)
    bottom, top = (
        -k * logsumexp(log_weights - (y - advice[..., 0]) ** 2 / k, axis=1) for y in (low, high)
    )
    return ((low + high) / 2 + (bottom - top) / (4 * half))[:, None]


def make_stream(examples, labels, bounds):
    class ScriptedAdversary(simlab.Adversary):
        def describe(self, label_range):
            return super().describe(label_range)._replace(bounds=bounds)

        def commit_examples(self):
            return examples

        def commit_labels(self, examples):
            return labels

    return {"adversary": ScriptedAdversary, "horizon": len(labels), **SQUARED}


def list_zigzags(steps, cells):
    """Return the values at the knots of every zigzag path within [-3, 5]."""
    levels = np.array(
        [
            np.cumsum([start, *moves])
            for start in range(1, 2 * steps, 2)
            for moves in product([-1, 1], repeat=cells)
        ]
    )
    return -3 + 4 * levels[((levels >= 0) & (levels <= 2 * steps)).all(axis=1)] / steps


@pytest.mark.parametrize("form", ["strong", "mean"])
@pytest.mark.parametrize("use_batches", [True, False])
def test_out_of_range_advice_is_clipped_for_mixing_and_scoring(form, use_batches):
    rng = np.random.default_rng(0)
    forecasts, labels = rng.uniform(-40, 40, (200, 4)), rng.uniform(-3, 5, 200)
    forecasts[:, 2] = np.where(labels > 1, 40, -1)
    prior = [8, 4, 1, 3]
    game = play_game(
        {"type": "aggregating", "form": form, "prior": prior},
        function_class="experts",
        use_batches=use_batches,
        **make_stream(forecasts, labels, [(-40, 40)] * 4),
    )
    expected = predict_by_lemma(forecasts[..., None], labels[:, None], form == "strong", prior)
    assert game.predictions == pytest.approx(expected[:, 0], abs=1e-11)
    assert game.bound == pytest.approx((2 if form == "strong" else 8) * 16 * np.log(16))


@pytest.mark.parametrize(
    "adversary",
    [
        "greedy",
        {"type": "vector_greedy", "outputs": 3},
        {"type": "vector_stochastic", "complex_labels": True, "target": "sine"},
    ],
)
def test_aggregation_of_sublearners_matches_lemma(adversary):
    values, prior = [-3, 0.5, 4], [1, 2, 5]
    sublearners = [{"type": "constant", "value": value} for value in values]
    game = play_game(
        {"type": "aggregating", "of": sublearners, "prior": prior},
        function_class="linear",
        adversary=adversary,
        **SQUARED,
    )
    labels, predictions = (a.reshape(100, -1).view(float) for a in (game.labels, game.predictions))
    advice = np.broadcast_to(np.array(values)[:, None], (100, 3, labels.shape[1]))
    assert predictions == pytest.approx(
        predict_by_lemma(advice, labels, adversary == "greedy", prior), abs=1e-12
    )
    k = 32 if adversary == "greedy" else 128 * labels.shape[1]
    excess = ((predictions - labels) ** 2).sum(axis=1)[:, None] - (
        (advice - labels[:, None]) ** 2
    ).sum(2)
    assert (excess.cumsum(axis=0) <= k * np.log(8 / np.array(prior)) + 1e-9).all()


def test_bound_is_sublearner_bound_plus_prior_term():
    params = {"function_class": "linear", **BERNOULLI_STREAM, **SQUARED}
    mixed = play_game(
        {"type": "aggregating", "of": ["last_label", "aar"], "prior": [3, 1]}, **params
    )
    assert mixed.bound == pytest.approx(play_game("aar", **params).bound + 32 * np.log(4))


@pytest.mark.parametrize("form", ["strong", "mean"])
@pytest.mark.parametrize(("steps", "cells"), [(1, 1), (1, 4), (2, 5), (3, 8), (9, 7)])
def test_implicit_net_matches_enumeration(steps, cells, form):
    rng = np.random.default_rng(steps + cells)
    knots = np.linspace(10, 14, cells + 1)
    examples = rng.permutation(np.append(rng.uniform(10, 14, 60), knots))
    labels = rng.choice([-3, 5, 0.3], len(examples))
    learner = {"type": "aggregating", "scale": 4 / steps, "form": form}
    params = make_stream(examples, labels, (10, 14))
    params["function_class"] = {"type": "lipschitz", "constant": cells / steps}
    advice = np.array([np.interp(examples, knots, path) for path in list_zigzags(steps, cells)]).T
    expected = predict_by_lemma(advice[..., None], labels[:, None], form == "strong")[:, 0]
    for use_batches in (True, False):
        game = play_game(learner, use_batches=use_batches, **params)
        assert game.predictions == pytest.approx(expected, abs=1e-11)


def test_predictions_are_exact_when_weight_ratio_exceeds_float_range():
    """The labels form a step that no member fits, and the step is inverted at round 5000."""
    examples = np.random.default_rng(0).uniform(0, 1, 12_000)
    labels = np.where((examples < 0.5) == (np.arange(12_000) < 5000), -3.0, 5.0)
    params = make_stream(examples, labels, (0, 1))
    game = play_game(
        {"type": "aggregating", "scale": 1},
        function_class={"type": "lipschitz", "constant": 4},
        **params,
    )
    advice = np.array([np.interp(examples, np.linspace(0, 1, 5), p) for p in list_zigzags(4, 4)]).T
    assert np.ptp(((advice - labels[:, None])[:5000] ** 2).sum(axis=0)) / 32 > 2000
    expected = predict_by_lemma(advice[..., None], labels[:, None], True)[:, 0]
    assert game.predictions == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("function_class", "scale"),
    [
        ({"type": "lipschitz", "constant": 9}, 1),
        ({"type": "holder", "order": 0.5, "constant": 8}, 2),
    ],
)
def test_every_member_is_within_net_error_of_zigzag(function_class, scale):
    game = make_game(function_class=function_class, **SQUARED)
    net, points = create_net_factory(game.function_class)(scale), np.linspace(0, 1, 400)
    knots = np.linspace(0, 1, net.cell_count + 1)
    members = np.array(
        [np.interp(points, knots, p) for p in list_zigzags(net.step_count, net.cell_count)]
    )
    assert net.error <= scale
    assert np.log(len(members)) <= net.log_size
    for seed in range(40):
        member = game.function_class.sample(np.random.default_rng(seed))(points)
        assert abs(members - member).max(axis=1).min() <= net.error + 1e-9


def test_product_net_matches_enumeration():
    rng = np.random.default_rng(1)
    examples, labels = rng.random((80, 2)), rng.uniform(-3, 5, 80)
    game = play_game(
        {"type": "aggregating", "scale": 3},
        function_class={"type": "holder", "constant": 4},
        **make_stream(examples, labels, [(0, 1)] * 2),
    )
    members = np.array(list(product([-3 + 4 / 3, 1, 5 - 4 / 3], repeat=4)))
    advice = members[:, (examples >= 0.5) @ [2, 1]].T
    assert game.predictions == pytest.approx(
        predict_by_lemma(advice[..., None], labels[:, None], True)[:, 0]
    )


def test_mean_form_on_vector_labels_matches_enumeration():
    game = play_game(
        {"type": "aggregating", "scale": 2},
        function_class={"type": "linear", "radius": 6},
        adversary="vector_greedy",
        **SQUARED,
    )
    advice = game.examples[:, None, None] * np.array(list(product([-4, 0, 4], repeat=2)))
    assert game.predictions == pytest.approx(predict_by_lemma(advice, game.labels, False))


def test_lipschitz_bound_has_expected_leading_constant():
    params = {
        "function_class": {"type": "lipschitz", "constant": 3},
        **BERNOULLI_STREAM,
        "horizon": 2000,
    }
    bound = make_record("aggregating", loss="squared", label_range=[-1, 1], **params).bound
    assert 3.3 < bound / np.sqrt(3 * 2000) < 3.6


@pytest.mark.parametrize(
    ("params", "game", "message"),
    [
        ({"prior": [1, 2]}, {}, "known order"),
        ({"of": ["aar"], "prior": [1, 2]}, {}, "2 weights for 1 experts"),
        ({"of": ["aar"], "scale": 1}, {}, "Remove `scale` or `of`"),
        ({"scale": 1e-300}, {}, "the limit of"),
        ({}, {"adversary": {"type": "stochastic", "dimension": 400}}, "kernel_aar"),
        ({"form": "strong"}, {"adversary": "vector_stochastic"}, "only real labels"),
    ],
)
def test_invalid_configuration_is_rejected(params, game, message):
    with pytest.raises(simlab.InputError, match=message):
        make_setup({"type": "aggregating", **params}, function_class="linear", **SQUARED, **game)
