"""Tests of a transcript's `no_bound_reason` and randomness flags."""

import numpy as np
import pytest

import simlab
from simlab.runs.game import runner
from support import make_setup, play_game

UNTRACKED_RNG = np.random.default_rng()


class RandomLearner(simlab.Learner):
    def predict(self, t, x):
        return UNTRACKED_RNG.random()

    def bound(self):
        return self.no_bound("Predictions are random.")


class RandomFunction(simlab.Function):
    def __call__(self, examples):
        return UNTRACKED_RNG.random(len(examples))


DETERMINISTIC_ADVERSARY = {"type": "stochastic", "examples": "grid", "target": "sine"}


def test_random_learner_does_not_mark_other_games_random():
    learners = {"own": RandomLearner, "built_in": "robust"}
    setup, shared = (
        make_setup(adversary=DETERMINISTIC_ADVERSARY, predictor="last_value", learners=learners),
        {},
    )
    assert runner.run_game(setup, "own", shared=shared).drew_random
    assert not runner.run_game(setup, "built_in", shared=shared).drew_random


@pytest.mark.parametrize("source", ["none", "own", "spawned"])
def test_draw_from_game_rng_sets_uses_seeded_rng(source):
    class Sublearner(simlab.Learner):
        def predict(self, t, x):
            rng = self.rng.spawn(1)[0] if source == "spawned" else self.rng
            return 0.5 if source == "none" else rng.random()

    game = play_game(
        {"type": "mixture", "of": [Sublearner, "constant"]},
        adversary=DETERMINISTIC_ADVERSARY,
        horizon=5,
    )
    assert game.uses_seeded_rng == (source != "none")


@pytest.mark.parametrize(
    "params",
    [
        {"adversary": "stochastic"},
        {"adversary": DETERMINISTIC_ADVERSARY | {"target": RandomFunction}},
        {"learner": {"type": "mixture", "of": ["constant", RandomLearner]}},
        pytest.param({"learner": "river"}, id="river"),
        {"noise": {"type": "gaussian", "std": 0.1}},
        {"predictor": {"type": "faulty", "error_rate": 0.5}},
        {"timing": {"label_drop_rate": 0.1}},
        {"timing": {"label_delay": {"type": "geometric", "mean": 2}}},
    ],
)
def test_random_component_in_any_role_sets_drew_random(params):
    assert play_game(**{"adversary": DETERMINISTIC_ADVERSARY, **params}).drew_random


@pytest.mark.parametrize(
    ("learner", "params", "reason"),
    [
        ("constant", {}, "states no bound"),
        (RandomLearner, {}, "Predictions are random."),
        ("dyadic_tree", {"timing": {"label_delay": 2}}, "late or dropped"),
    ],
)
def test_missing_bound_has_reason(learner, params, reason):
    game = play_game(learner, **params)
    assert game.bound is None
    assert reason in game.no_bound_reason


def test_no_bound_reason_is_none_if_bound_exists():
    assert play_game("rank_tree").no_bound_reason is None
