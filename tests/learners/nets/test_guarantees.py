"""Tests of the bounds of Theorems 2 to 4 and type IV, using each bracket's lower end."""

import numpy as np
import pytest

import simlab
from simlab.classes.approximation import compute_approximation_error
from support import make_game, make_record, make_setup, play_game

SQUARED = {"loss": "squared", "label_range": [-3, 5]}
LIPSCHITZ = {"type": "lipschitz", "constant": 2}
LINE_STREAM = {"bounds": [10, 14]}
PATH_STREAM = {"examples": "paths", "dimension": 6, "bounds": [-2, 6]}
ALL_NORMS = {"type": "entropy_nets", "all_norms": True}
LABELS = {
    "coin": ({"type": "stochastic", "target": "constant"}, "bernoulli"),
    "flip": ({"type": "greedy"}, None),
    "push": ({"type": "greedy", "labels": "push", "target": "random"}, None),
}


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize(
    ("learner", "function_class", "examples"),
    [
        ("aggregating", LIPSCHITZ, LINE_STREAM),
        ({"type": "aggregating", "form": "mean"}, LIPSCHITZ, {**LINE_STREAM, "examples": "sorted"}),
        ("aggregating", "experts", {"dimension": 5, "bounds": [-3, 5]}),
        ("aggregating", {"type": "linear", "radius": 3}, {"bounds": [-1, 1]}),
        ("entropy_nets", LIPSCHITZ, {**LINE_STREAM, "examples": "grid"}),
        ("entropy_nets", {"type": "holder", "constant": 2}, {"dimension": 2}),
        ("entropy_nets", "functionals", PATH_STREAM),
        (ALL_NORMS, {"type": "linear", "radius": 30}, {"bounds": [-0.1, 0.1]}),
        ({**ALL_NORMS, "for_class": LIPSCHITZ, "largest_norm": 16}, "sobolev", LINE_STREAM),
        ("universal", LIPSCHITZ, LINE_STREAM),
        ("universal", "sobolev", LINE_STREAM),
        ("path_cells", "functionals", PATH_STREAM),
    ],
)
def test_regret_is_within_bound(learner, function_class, examples, labels):
    adversary, noise = LABELS[labels]
    params = {"function_class": function_class, "adversary": adversary | examples, "noise": noise}
    game = make_record(learner, horizon=400, **params, **SQUARED)
    assert game.regret + game.best_loss_gap[-1] <= game.bound < game.greatest_loss / 2


def test_all_scales_bound_is_within_prior_term_of_best_scale():
    params = {"function_class": LIPSCHITZ, "horizon": 500, **SQUARED}
    single_scale_bounds = [
        play_game({"type": "aggregating", "scale": 4 / 2**i}, **params).bound for i in range(1, 9)
    ]
    penalties = 32 * (2 * np.log(np.arange(1, 9)) + 0.498)
    assert (
        min(single_scale_bounds)
        < play_game("entropy_nets", **params).bound
        <= min(single_scale_bounds + penalties)
    )


def test_all_norms_overhead_is_doubly_logarithmic_in_norm():
    """The examples scale as 1/`radius`, so the function values do not depend on `radius`."""

    def get_bound(learner, radius):
        adversary = {"type": "stochastic", "bounds": [-2 / radius, 2 / radius]}
        function_class = {"type": "linear", "radius": radius}
        return play_game(
            learner, function_class=function_class, adversary=adversary, **SQUARED
        ).bound

    for j in (2, 10, 20):
        extra = get_bound(ALL_NORMS, 4 * 2**j) - get_bound("entropy_nets", 4 * 2**j)
        assert 32 * 2 * np.log(j) < extra <= 32 * (2 * np.log(j) + 0.498)


def test_approximation_error_is_near_closed_form():
    """The maximum over d of (3·√d − c·d)/2 is 9/(8c)."""
    holder = make_game(function_class={"type": "holder", "order": 0.5, "constant": 3}, **SQUARED)
    for constant in (5, 50, 5000):
        lipschitz = make_game(function_class={**LIPSCHITZ, "constant": constant}, **SQUARED)
        error = compute_approximation_error(holder.function_class, lipschitz.function_class)
        assert 1 <= error / (9 / (8 * constant)) < 1.1


def test_universal_learns_target_outside_function_class():
    params = {"adversary": {"type": "stochastic", "target": {"type": "sine", "periods": 9}}}
    short, long = (
        make_record("universal", function_class=LIPSCHITZ, horizon=horizon, **params, **SQUARED)
        for horizon in (500, 8000)
    )
    assert long.learner_loss[-1] < 4 * short.learner_loss[-1]
    assert long.learner_loss[-1] < long.best_loss[-1] / 10


def test_universal_predictions_are_independent_of_function_class():
    first, second = (
        play_game("universal", function_class=spec, **SQUARED).predictions
        for spec in (LIPSCHITZ, "linear")
    )
    assert (first == second).all()


@pytest.mark.parametrize("learner", ["aggregating", "entropy_nets", "universal", "path_cells"])
def test_unsupported_class_loss_or_delay_has_no_bound(learner):
    covered = "functionals" if learner == "path_cells" else LIPSCHITZ
    assert play_game(learner, function_class=covered, **SQUARED).bound
    assert play_game(learner, **SQUARED).bound is None
    assert play_game(learner, function_class=LIPSCHITZ).bound is None
    assert (
        play_game(learner, function_class=covered, timing={"label_delay": 2}, **SQUARED).bound
        is None
    )


def test_bound_requires_class_within_for_class_radius():
    learner = {"type": "entropy_nets", "for_class": {"type": "linear", "radius": 1}}
    assert (
        play_game(learner, function_class={"type": "linear", "radius": 2}, **SQUARED).bound is None
    )
    assert play_game(learner, function_class={"type": "linear", "radius": 0.5}, **SQUARED).bound


@pytest.mark.parametrize("learner", ["entropy_nets", "universal", "path_cells"])
def test_predictions_and_bound_are_invariant_to_units(learner):
    def get_normalized_results(low, high, bounds):
        constant = 1.5 * (high - low) / (bounds[1] - bounds[0])
        game = play_game(
            learner,
            loss="squared",
            label_range=[low, high],
            function_class={"type": "functionals", "constant": constant},
            adversary={"type": "stochastic", "examples": "paths", "dimension": 4, "bounds": bounds},
            noise="bernoulli",
        )
        return np.append((game.predictions - low) / (high - low), game.bound / (high - low) ** 2)

    # `linear` has no intercept, so `universal` is invariant to scaling but not to shifts.
    other = (-700, 700, [-0.03, 0.03]) if learner == "universal" else (100, 800, [7, 7.03])
    assert get_normalized_results(*other) == pytest.approx(
        get_normalized_results(-1, 1, [-1, 1]), abs=1e-6
    )


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (ALL_NORMS, "needs a class with a norm"),
        ({"type": "entropy_nets", "largest_norm": 9}, "requires `all_norms"),
        ({"type": "universal", "classes": ["monotone"]}, "not a ball"),
    ],
)
def test_invalid_configuration_is_rejected(learner, message):
    with pytest.raises(simlab.InputError, match=message):
        make_setup(learner, function_class="experts", **SQUARED)
