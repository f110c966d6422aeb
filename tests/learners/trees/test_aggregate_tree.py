"""Tests of the updates, bound and loss of `aggregate_tree`."""

from collections import defaultdict

import numpy as np
import pytest

import simlab
from simlab.compiler.native import is_jit_enabled
from simlab.kernel.rounds import replay_rounds
from support import make_record, play_game

ORDER_STATISTICS = ["max", "min", "median"]


def make_game(by, dimension=3, **adversary):
    return {
        "function_class": {"type": "aggregation", "by": by, "constant": 2},
        "adversary": {"type": "stochastic", "dimension": dimension, "target": "random"} | adversary,
    }


def predict_reference(aggregate, examples, labels, depth):
    """Yield the predictions of the documented update rule under absolute loss."""
    weights, squares = defaultdict(float), defaultdict(float)
    for t, (x, y) in enumerate(zip(examples, labels, strict=True), 1):
        paths = [
            [(axis, level, int(coordinate * 2**level)) for level in range(depth + 1)]
            for axis, coordinate in enumerate(x)
        ]
        values = np.array([0.5 + sum(weights[node] for node in path) for path in paths])
        yield (prediction := np.clip(aggregate(values), 0, 1))
        soft_weights = np.exp(-abs(values - aggregate(values)) * t**0.5 / 2)
        for path, gradient in zip(
            paths, np.sign(prediction - y) * soft_weights / soft_weights.sum(), strict=True
        ):
            for level, node in enumerate(path):
                squares[node] += gradient**2
                weights[node] -= 2 ** (-0.75 * level) * gradient / (4 * (1 + squares[node]) ** 0.5)


@pytest.mark.parametrize("by", ORDER_STATISTICS)
def test_updates_match_reference_formula(by):
    params = make_game(by, 4) | {"horizon": 128}
    game = play_game("aggregate_tree", **params)
    sublearner = game.learner.sublearner(game.learner.get_specs()[0])
    expected = list(predict_reference(getattr(np, by), game.examples, game.labels, 7))
    assert replay_rounds(sublearner, 0, game.examples, game.labels) == pytest.approx(
        expected, abs=1e-9
    )
    assert is_jit_enabled(sublearner)
    assert is_jit_enabled(game.learner)


@pytest.mark.parametrize("by", [*ORDER_STATISTICS, "mean"])
def test_loss_is_below_box_tree_with_known_or_unknown_aggregate(by):
    def compute_loss(learner, **params):
        game = play_game(learner, horizon=8192, **make_game(by) | params)
        return abs(game.predictions - game.labels).sum(), game

    (configured_loss, game), (box_loss, _) = (
        compute_loss("aggregate_tree"),
        compute_loss("box_tree"),
    )
    assert configured_loss < 0.6 * box_loss
    columns = {f"x{axis}": column for axis, column in enumerate(game.examples.T)}
    table = {"data": columns | {"y": game.labels}, "example": list(columns), "label": "y"}
    inferred_loss, _ = compute_loss(
        "aggregate_tree",
        adversary={"type": "replay", "bounds": [0, 1], **table},
        function_class="none",
        label_range=[0, 1],
    )
    assert inferred_loss < 0.6 * box_loss


@pytest.mark.parametrize("fallback", ["dyadic_tree", "box_tree"])
@pytest.mark.parametrize("labels", ["flip", "push"])
@pytest.mark.parametrize("loss", ["absolute", "squared"])
def test_bound_is_fallback_bound_plus_mixing_term(fallback, labels, loss):
    examples = {"type": "grid", "points": 2}
    params = make_game("max", type="greedy", labels=labels, examples=examples)
    params |= {"horizon": 1000, "loss": loss}
    learner = {"type": "aggregate_tree", "fallback": fallback}
    result, game = make_record(learner, **params), play_game(learner, **params)
    assert result.regret + result.best_loss_gap[-1] <= result.bound
    fallback_learner = game.learner.parts[-1]
    fallback_predictions = replay_rounds(
        game.learner.sublearner(game.learner.fallback), 0, game.examples, game.labels
    )
    losses = [
        game.game.loss.value(values, game.labels).sum()
        for values in (game.predictions, fallback_predictions)
    ]
    assert losses[0] - losses[1] <= game.bound - fallback_learner.bound() < 4 * 1000**0.5


def test_predictions_are_invariant_to_units():
    predictions = play_game("aggregate_tree", **make_game("median")).predictions
    params = make_game("median", bounds=[10, 14]) | {"label_range": [-100, 900]}
    params["function_class"]["constant"] = 500
    assert play_game("aggregate_tree", **params).predictions == pytest.approx(
        1000 * predictions - 100
    )


def test_bound_is_none_under_non_convex_loss():
    class ConcaveLoss(simlab.Loss):
        def value(self, prediction, label):
            return 1.5 * abs(prediction - label) - (prediction - label) ** 2 / 2

        def slope(self, prediction, label):
            return 1.5 * np.sign(prediction - label) - (prediction - label)

    params = {"loss": ConcaveLoss, "function_class": {"type": "finite", "members": [0, 1]}}
    assert play_game("hedge", adversary="greedy", **params).bound is not None
    learner = {"type": "aggregate_tree", "fallback": "hedge", "by": "max"}
    assert play_game(learner, adversary="greedy", **params).bound is None
