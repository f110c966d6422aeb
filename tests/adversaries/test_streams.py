import math

import numpy as np
import pytest

import simlab
from support import make_record, play_game

SINGLETON_CLASS = {"function_class": {"type": "finite", "members": [0.5]}}


def draw_examples(examples, horizon=600, **overrides):
    adversary = {"type": "stochastic", "examples": examples, "target": "constant", **overrides}
    return play_game(adversary=adversary, horizon=horizon, **SINGLETON_CLASS).examples


@pytest.mark.parametrize(
    "examples", ["uniform", "sorted", "grid", "periodic", "clustered", "linear_system"]
)
def test_examples_scale_with_bounds(examples):
    unit = draw_examples(examples, dimension=2)
    assert unit.shape == (600, 2)
    assert len(np.unique(unit)) > 10
    assert draw_examples(examples, bounds=[[-3, 5], [0, 1e-9]]) == pytest.approx(
        unit * [8, 1e-9] + [-3, 0], rel=1e-9, abs=1e-14
    )


def test_example_generators_produce_expected_structure():
    assert (np.diff(draw_examples("sorted")) > 0).all()
    assert draw_examples("grid", 5).tolist() == [0, 0.25, 0.5, 0.75, 1]
    shuffled = draw_examples({"type": "grid", "points": 3, "shuffle": True}, 90, dimension=2)
    assert np.unique(shuffled, axis=0, return_counts=True)[1].tolist() == [10] * 9
    periodic = draw_examples({"type": "periodic", "period": 7})
    assert np.array_equal(periodic[7:], periodic[:-7])
    clustered = np.sort(draw_examples({"type": "clustered", "clusters": 3, "spread": 1e-6}))
    assert (np.diff(clustered) > 1e-6).sum() == 2


def test_linear_system_has_configured_spectral_radius():
    states = draw_examples(
        {"type": "linear_system", "radius": 0.99, "support": 3}, dimension=5, bounds=[-1, 1]
    )
    active_states = states[:, states.any(axis=0)]
    matrix = np.linalg.lstsq(active_states[:-1], active_states[1:])[0]
    assert active_states[:-1] @ matrix == pytest.approx(active_states[1:], abs=1e-12)
    assert abs(np.linalg.eigvals(matrix)) == pytest.approx([0.99] * 3)


def test_targets_match_formulas():
    overrides = {"label_range": [10, 20]}
    step = play_game(
        adversary={"type": "stochastic", "target": {"type": "step", "at": [0.2, 0.7]}}, **overrides
    )
    assert np.array_equal(step.labels, 10 + 10 * ((step.examples >= 0.2) & (step.examples < 0.7)))
    sine = play_game(adversary={"type": "stochastic", "target": "sine"}, **overrides)
    assert sine.labels == pytest.approx(15 + 5 * np.sin(2 * np.pi * sine.examples))
    tent = {"type": "piecewise", "points": [[0, 0], [1, 0], [0.5, 1]]}
    piecewise = play_game(adversary={"type": "stochastic", "target": tent})
    assert piecewise.labels == pytest.approx(1 - abs(2 * piecewise.examples - 1))


def test_random_target_is_class_member():
    assert make_record(adversary="stochastic").best_loss == pytest.approx([0], abs=1e-9)


def test_greedy_labels_oppose_prediction():
    flip = play_game("dyadic_tree", adversary="greedy")
    assert np.array_equal(flip.labels, flip.predictions <= 0.5)
    push = play_game("dyadic_tree", adversary={"type": "greedy", "labels": "push"})
    target = play_game()
    assert np.array_equal(push.examples, target.examples)
    assert np.array_equal(push.labels, target.labels >= push.predictions)


@pytest.mark.parametrize("blocks", [1, 7, 64, 333])
def test_best_threshold_matches_majority_of_every_nested_block(blocks):
    overrides = {"adversary": {"type": "nested", "blocks": blocks}, "horizon": 1000}
    game = play_game(predictor="last_value", **overrides)
    starts = [block * 1000 // blocks for block in range(1, blocks)]
    assert np.flatnonzero(game.mistakes).tolist() == starts
    minorities = sum(
        min(block_labels.sum(), (1 - block_labels).sum())
        for block_labels in np.split(game.labels, starts)
    )
    assert make_record(function_class="thresholds", **overrides).best_loss == [minorities]


def test_nested_regret_matches_closed_form():
    overrides = {"adversary": {"type": "nested", "blocks": 64}, "function_class": "thresholds"}
    regrets = [make_record(horizon=4096, replicate=r, **overrides).regret for r in range(40)]
    mean_walk = sum(math.comb(64, heads) * abs(2 * heads - 64) for heads in range(65)) / 2**64
    assert np.mean(regrets) == pytest.approx(64 * mean_walk / 2, abs=4 * np.std(regrets) / 40**0.5)


@pytest.mark.parametrize("adversary", ["greedy", "spoiler"])
def test_randomized_learner_errs_in_half_of_rounds_under_zero_one_loss(adversary):
    game = {"horizon": 400, "loss": "zero_one", "adversary": adversary, "predictor": "last_value"}
    experts = {"type": "finite", "members": [0, 1]}
    result = simlab.play(game | {"function_class": experts, "learners": {"it": "hedge"}})
    assert result.learner_loss > 200 - 3 * 10  # Each round has loss 1 with probability ≥ ½.
