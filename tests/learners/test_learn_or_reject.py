"""Tests that expert, kernel and net learners learn an easy stream or reject the game."""

import numpy as np
import pytest
from expert_support import make_scripted_game

import simlab
from support import play_game

REGRESSORS = ["aar", "kernel_aar", "defensive", "gradient_descent"]
NET_LEARNERS = ["aggregating", "entropy_nets", "universal"]
RNG = np.random.default_rng(0)
SCALAR_EXAMPLES, VECTOR_EXAMPLES = RNG.random(600), RNG.random((600, 8))
STEP_GAME, FIRST_COLUMN_GAME = (
    make_scripted_game(SCALAR_EXAMPLES, SCALAR_EXAMPLES > 0.4),
    make_scripted_game(VECTOR_EXAMPLES, VECTOR_EXAMPLES[:, 0]),
)
GAMES = {
    "thresholds": {"function_class": "thresholds", "loss": "squared", **STEP_GAME},
    "0-1 loss": {"function_class": "thresholds", "loss": "zero_one", **STEP_GAME},
    "experts": {"function_class": "experts", "loss": "squared", **FIRST_COLUMN_GAME},
    "convex": {"function_class": "convex", "loss": "squared", **FIRST_COLUMN_GAME},
    "no class": {"function_class": "none", "loss": "squared", **FIRST_COLUMN_GAME},
}
REJECTED_LEARNERS = {
    "0-1 loss": [*REGRESSORS, *NET_LEARNERS],
    "convex": ["cover"],
    "no class": ["cover", *REGRESSORS[1:], "aggregating", "entropy_nets"],
}


@pytest.mark.parametrize("name", GAMES)
@pytest.mark.parametrize("learner", ["hedge", "cover", *REGRESSORS, *NET_LEARNERS])
def test_learner_halves_midpoint_loss_or_rejects_game(learner, name):
    if learner in REJECTED_LEARNERS.get(name, ()):
        with pytest.raises(simlab.InputError):
            play_game(learner, **GAMES[name])
        return
    game = play_game(learner, **GAMES[name])
    loss, labels = game.game.loss, game.labels[300:]
    assert loss(game.predictions[300:], labels).sum() < loss(0.5, labels).sum() / 2
    assert game.bound is not None or "states no bound" not in game.no_bound_reason
