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
from scipy.special import logsumexp

import simlab
from support import make_record, make_setup, play_game


def make_variation_class(variation):
    return {"type": "bounded_variation", "variation": variation}


def get_cells(transcript):
    grid, examples = transcript.learner.weights.grid, transcript.examples
    keys = (
        np.minimum(examples * grid.bin_count // 1, grid.bin_count - 1)
        if grid.bin_count
        else examples
    )
    return grid, np.unique(keys, return_inverse=True)[1]


SMALL_CLASSES = [make_variation_class(3), "monotone", {"type": "lipschitz", "constant": 4}]


@pytest.mark.parametrize(
    ("function_class", "points", "loss"),
    [
        *itertools.product(SMALL_CLASSES, [6], LOSSES),
        *itertools.product(["thresholds"], [13], [*LOSSES, Huber]),
    ],
)
def test_message_passing_matches_path_enumeration(function_class, points, loss):
    rng = np.random.default_rng(0)
    game = make_scripted_game(rng.choice(rng.random(points), 60), rng.uniform(-1, 1, 60))
    game.update(function_class=function_class, loss=loss, label_range=[-1, 1])
    learner = {"type": "cover", "scale": 0.7, "rate": 0.8}
    transcript = play_game(learner, **game)
    grid, cells = get_cells(transcript)
    assert grid.cell_count > 1
    paths = np.array(list(itertools.product(range(grid.level_count), repeat=grid.cell_count)))
    log_prior = abs(np.diff(paths)).sum(axis=1) * math.log(grid.step_weight)
    advice = np.linspace(-1, 1, grid.level_count)[paths.T[cells]]
    expected = compute_weighted_means(
        advice, transcript.labels, transcript.game.loss, 0.8, log_prior
    )
    assert transcript.predictions == pytest.approx(expected, abs=1e-12)
    assert np.array_equal(
        play_game(learner, use_batches=False, **game).predictions, transcript.predictions
    )

    # `grid.complexity` must include the exact log normaliser of the prior.
    steps = transcript.game.function_class.greatest_variation() * (grid.level_count - 1) / 2
    assert grid.complexity >= logsumexp(log_prior) - steps * math.log(grid.step_weight) - 1e-12


def predict_last_in_log_space(transcript, rate):
    """Return the last prediction, from dense forward and backward passes in log space."""
    grid, cells = get_cells(transcript)
    levels, steps = np.linspace(0, 1, grid.level_count), np.arange(grid.level_count)
    log_weights = np.zeros((grid.cell_count, grid.level_count))
    np.add.at(log_weights, cells[:-1], -rate * abs(levels - transcript.labels[:-1, None]))
    log_transitions = abs(steps - steps[:, None]) * math.log(grid.step_weight)
    total = log_weights[cells[-1]]
    for side in (log_weights[: cells[-1]], log_weights[: cells[-1] : -1]):
        message = np.zeros(grid.level_count)
        for row in side:
            message = np.logaddexp.reduce(log_transitions + message + row, axis=1)
        total = total + message
    return np.exp(total - logsumexp(total)) @ levels


@pytest.mark.parametrize(
    ("scale", "points"), [(0.25, 301), (0.1, 500), (1 / 24, 1300), (1 / 128, 40)]
)
@pytest.mark.parametrize("rate", [0.5, 1e4])
def test_message_tree_does_not_underflow(scale, points, rate):
    """Near-zero variation with alternating 0/1 labels is the worst case for underflow."""
    rng = np.random.default_rng(points)
    examples = rng.permutation(points) / points
    game = make_scripted_game(examples, examples * 37 // 1 % 2)
    transcript = play_game(
        {"type": "cover", "scale": scale, "rate": rate},
        function_class=make_variation_class(1e-9),
        **game,
    )
    assert transcript.predictions[-1] == pytest.approx(
        predict_last_in_log_space(transcript, rate), abs=1e-8
    )


@pytest.mark.parametrize(
    "function_class",
    [
        lambda width: make_variation_class(2.5 * width),
        lambda _: make_variation_class(0),
        lambda _: "monotone",
        lambda _: "thresholds",
    ],
    ids=["variation", "constants", "monotone", "thresholds"],
)
def test_regret_is_within_bound(function_class):
    for game in generate_hard_games(function_class, [1, 2, 30, 600]):
        result = make_record("cover", **game)
        assert result.regret <= result.bound, game


@pytest.mark.parametrize("loss", LOSSES)
def test_bound_includes_discretization_error(loss):
    game = make_scripted_game([0.5] * 4000, [0.25] * 4000)
    learner = {"type": "cover", "scale": 0.5, "sampled": True}
    result = make_record(learner, function_class=make_variation_class(0), loss=loss, **game)
    assert result.bound / 4 < result.regret < result.bound


def test_sampled_predictions_have_marginal_mean():
    game = {"function_class": make_variation_class(2), "horizon": 1500}
    mean = play_game({"type": "cover", "scale": 0.25}, **game).predictions
    sampled = play_game({"type": "cover", "scale": 0.25, "sampled": True}, **game).predictions
    assert set(sampled) == {0, 0.25, 0.5, 0.75, 1}
    assert abs((sampled - mean).mean()) < 4 * (sampled - mean).std() / math.sqrt(1500)


def test_bound_is_nontrivial_at_ten_thousand_rounds():
    result = make_record("cover", horizon=10_000)
    assert result.regret < result.bound < make_record("constant", horizon=10_000).regret / 2


def test_cover_has_low_regret_on_nested_adversary_unlike_hedge():
    game = {"function_class": "thresholds", "adversary": "nested", "horizon": 1024}
    result = make_record("cover", **game)
    assert result.regret < result.bound < 80
    assert make_record("hedge", **game).regret > 400


@pytest.mark.parametrize("learner", ["cover", "hedge"])
@pytest.mark.parametrize("name", ["lipschitz", "ramps"])
def test_predictions_are_invariant_to_units(learner, name):
    def get_predictions(label_scale, example_scale):
        parameter = {"lipschitz": "constant", "ramps": "slope"}[name]
        return play_game(
            learner,
            function_class={"type": name, parameter: 4 * label_scale / example_scale},
            adversary={"type": "stochastic", "examples": "grid", "bounds": [0, example_scale]},
            label_range=[0, label_scale],
            horizon=65,
        ).predictions

    assert get_predictions(3e6, 1e-9) / 3e6 == pytest.approx(get_predictions(1, 1), abs=1e-9)


def test_greedy_cover_merges_members_within_scale():
    advice = np.tile([0.1, 0.14, 0.5, 0.52, 0.1, 0.9], (50, 1))
    game = {"function_class": "experts", **make_scripted_game(advice, np.full(50, 0.14))}
    assert play_game("cover", **game).bound == pytest.approx(math.sqrt(25 * math.log(5)))
    transcript = play_game({"type": "cover", "scale": 0.05}, **game)
    assert transcript.predictions[0] == pytest.approx((0.1 + 0.5 + 0.9) / 3)
    assert transcript.bound == pytest.approx(math.sqrt(25 * math.log(3)) + 50 * 0.04)


def test_greedy_cover_above_memory_limit_is_rejected():
    game = {"function_class": "experts", "adversary": {"type": "stochastic", "dimension": 1000}}
    with pytest.raises(simlab.InputError, match="Omit `scale`"):
        make_setup({"type": "cover", "scale": 0.1}, horizon=10**6, **game)


def test_ramp_cover_bound_is_independent_of_slope():
    bounds = [
        make_record("cover", function_class={"type": "ramps", "slope": slope}).bound
        for slope in (1e4, 1e9)
    ]
    assert bounds[1] == pytest.approx(bounds[0], rel=0.02)
