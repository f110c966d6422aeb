"""Tests of `growing_tree`, the variant of `forecast_tree` that needs no forecast."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import simlab
from support import make_record, play_game

NOISE = {"type": "gaussian", "std": 0.1}


def test_growing_tree_matches_forecast_tree_with_uniform_grid_forecast():
    class GridPredictor(simlab.Predictor):
        def start(self):
            self.points = np.linspace(0, 1, self.game.horizon + 1)[1:]

        def forecast(self, seen, count):
            return self.points[len(seen) :]

    class SkewedAdversary(simlab.Adversary):
        def commit_examples(self):
            return np.append(1 / self.game.horizon, self.rng.random(self.game.horizon - 1) ** 6)

        def commit_labels(self, examples):
            return self.rng.random(len(examples))

    params = {"adversary": SkewedAdversary, "horizon": 1024}
    online, with_forecast = (
        play_game("growing_tree", **params),
        play_game("forecast_tree", predictor=GridPredictor, **params),
    )
    assert np.array_equal(online.predictions, with_forecast.predictions)
    assert online.bound == with_forecast.bound


@pytest.mark.parametrize("examples", ["uniform", {"type": "clustered", "scales": 8}])
def test_regret_on_iid_examples_is_comparable_to_rank_tree(examples):
    adversary = {"type": "stochastic", "examples": examples, "target": "sine"}
    params = {"adversary": adversary, "horizon": 4096, "noise": NOISE}
    assert (
        make_record("growing_tree", **params).regret
        <= 1.5 * make_record("rank_tree", **params).regret
    )


def test_regret_on_nested_adversary_is_linear():
    game = make_record("growing_tree", adversary="nested", horizon=1024)
    assert 512 - 4 * 16 < game.regret <= game.bound


@pytest.mark.parametrize("adversary", ["nested", {"type": "stochastic", "dimension": 2}])
def test_batched_and_unbatched_predictions_are_identical(adversary):
    params = {"adversary": adversary, "function_class": {"type": "finite", "members": ["step"]}}
    batched, unbatched = (
        play_game("growing_tree", use_batches=use_batches, **params)
        for use_batches in (True, False)
    )
    assert np.array_equal(batched.predictions, unbatched.predictions)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    horizon=st.sampled_from([1, 5, 300]),
    loss=st.sampled_from(["absolute", "squared"]),
    examples=st.sampled_from(["sorted", "clustered", {"type": "grid", "points": 9}]),
    labels=st.sampled_from(["flip", "push"]),
    seed=st.integers(0, 100),
)
def test_regret_is_within_bound(examples, labels, **params):
    adversary = {"type": "greedy", "examples": examples, "labels": labels, "target": "random"}
    game = make_record("growing_tree", adversary=adversary, **params)
    assert game.regret <= game.bound
