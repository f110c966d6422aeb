"""Fat-shattering dimensions against brute force, and the stream of Theorem 3.11."""

import math
from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import simlab
from simlab.classes.fat_shattering import build_shattered_set, compute_fat_dimension
from support import make_game, play_game

VARIATION_CLASS = {"type": "bounded_variation", "variation": 1}


def make_class_game(function_class, dimension=1, **overrides):
    adversary = {"type": "stochastic", "dimension": dimension}
    return make_game(function_class=function_class, adversary=adversary, **overrides)


def compute_max_margin(count, rows, limits):
    """Compute the maximum α at which vectors v in [0, 1] with rows·v ≤ limits shatter the points.

    The linear program's variables are α, the levels, and one vector v per sign pattern.
    """
    signs = np.array(list(product([-1, 1], repeat=count)))
    flips = sparse.diags_array(signs.ravel().astype(float))
    levels = flips @ sparse.vstack([sparse.eye_array(count)] * len(signs))
    members = sparse.block_diag([rows] * len(signs))
    matrix = sparse.block_array(
        [[np.full((signs.size, 1), 0.5), levels, -flips], [None, None, members]]
    )
    upper = np.append(np.zeros(signs.size), np.tile(limits, len(signs)))
    result = linprog(-np.eye(1, matrix.shape[1])[0], matrix, upper, bounds=(0, 1))
    assert result.status == 0
    return -result.fun


def build_constraints(count, constant=None, variation=None, monotone=False):
    """Return `rows` and `limits` that constrain a member's values at `count` equidistant points."""
    steps = np.diff(np.eye(count), axis=0)
    constraints = [(np.zeros(count), 0.0)]
    if constant is not None:
        constraints += [(row, constant / (count - 1)) for row in (*steps, *-steps)]
    if variation is not None:
        constraints += [(signs @ steps, variation) for signs in product([-1, 1], repeat=count - 1)]
    if monotone:
        constraints += [(-row, 0.0) for row in steps]
    return tuple(map(np.array, zip(*constraints, strict=True)))


@pytest.mark.parametrize(
    "spec",
    [
        {"type": "bounded_variation", "variation": 0.9},
        {"type": "bounded_variation", "variation": 0.3},
        {"type": "lipschitz", "constant": 0.7},
        {"type": "lipschitz", "constant": 0.7, "variation": 0.4},
        {"type": "lipschitz", "constant": 0.4, "variation": 0.7},
        {"type": "monotone"},
    ],
)
def test_closed_form_dimension_matches_linear_program(spec):
    game = make_class_game(spec)
    limits = {name: spec[name] for name in spec.keys() - {"type"}} or {"monotone": True}
    for count in range(2, 6):
        margin = compute_max_margin(count, *build_constraints(count, **limits))
        assert compute_fat_dimension(game, margin) == (count, True)
        assert compute_fat_dimension(game, margin * 1.001) == (count - 1, True)
        assert build_shattered_set(game, margin, 99) == pytest.approx(np.linspace(0, 1, count))
    assert compute_fat_dimension(game, 1.001) == (0, True)


@pytest.mark.parametrize(
    ("spec", "dimension", "scale", "size"),
    [
        ("thresholds", 1, 1, 1),
        ({"type": "ramps", "slope": 1.5}, 1, 0.5, 1),
        ("monotone", 1, 0.3, 3),
        ({"type": "lipschitz", "constant": 0.5}, 2, 0.5, 4),
        ({"type": "aggregation", "constant": [1, 2]}, 2, 0.5, 3),
        ({"type": "aggregation", "by": "max", "constant": 0.5}, 2, 0.25, 4),
        ({"type": "aggregation", "by": "min", "constant": [0.4, 0.9]}, 2, 0.4, 3),
        ({"type": "aggregation", "by": "median", "constant": 0.5}, 3, 0.5, 2),
    ],
)
def test_mean_regret_on_shattered_set_is_at_least_half_scale_per_point(
    spec, dimension, scale, size
):
    game = make_class_game(spec, dimension)
    points = build_shattered_set(game, scale, 99)
    assert len(np.unique(points, axis=0)) == size == compute_fat_dimension(game, scale, 99).size
    assert len(build_shattered_set(game, scale, 1)) == 1
    patterns = np.array(list(product([0.0, 1.0], repeat=size)))
    best_losses = [game.function_class.best(points, labels, game.loss) for labels in patterns]
    mean_best = np.mean([np.ravel(best)[0] for best in best_losses])
    assert size / 2 - mean_best >= size * scale / 2 - 0.01


def test_low_slope_ramp_has_dimension_zero_at_large_scale():
    assert compute_fat_dimension(make_class_game({"type": "ramps", "slope": 1.5}), 0.51) == (
        0,
        True,
    )


def test_stream_repeats_shattered_points_in_blocks_with_extreme_labels():
    adversary = {"type": "shattering", "scale": 2, "bounds": [10, 40]}
    function_class = {"type": "lipschitz", "constant": 0.2}
    game = play_game(
        adversary=adversary, function_class=function_class, label_range=[-1, 3], horizon=22
    )
    assert game.examples.tolist() == [10] * 5 + [20] * 6 + [30] * 5 + [40] * 6
    assert set(game.labels) == {-1, 3}


@pytest.mark.parametrize(
    ("spec", "dimension", "horizon", "points"),
    [
        ({"type": "bounded_variation", "variation": 2}, 1, 999, 3),
        ({"type": "bounded_variation", "variation": 2.9}, 1, 999, 4),  # at α = 2.9/3
        ({"type": "bounded_variation", "variation": 50}, 1, 20, 20),
        ({"type": "lipschitz", "constant": 1}, 3, 512, 512),  # α·√fat grows as α falls
    ],
)
def test_default_scale_maximizes_regret_lower_bound(spec, dimension, horizon, points):
    adversary = {"type": "shattering", "dimension": dimension}
    game = play_game(adversary=adversary, function_class=spec, horizon=horizon)
    assert len(np.unique(game.examples, axis=0)) == points


@pytest.mark.parametrize("scale", [1, 0.5, 0.3, 0.1])
def test_expected_regret_meets_theorem_lower_bound(scale):
    horizon, game = 7, make_class_game(VARIATION_CLASS)
    adversary = {"type": "shattering", "scale": scale}
    examples = play_game(
        adversary=adversary, function_class=VARIATION_CLASS, horizon=horizon
    ).examples
    patterns = np.array(list(product([0.0, 1.0], repeat=horizon)))
    best = np.mean([game.function_class.best(examples, row, game.loss).loss for row in patterns])
    fat = min(math.floor(1 / scale) + 1, horizon)
    assert horizon / 2 - best >= scale * math.sqrt(horizon * fat) / 4


class ConstantClass(simlab.FunctionClass):
    def best(self, examples, labels, loss):
        return float(np.abs(labels - np.median(labels)).sum())


class ShatteringClass(ConstantClass):
    at: float = 0.25

    def shattered(self, scale, most):
        return [self.at]


def test_user_class_supplies_shattered_set():
    assert set(play_game(adversary="shattering", function_class=ShatteringClass).examples) == {0.25}


@pytest.mark.parametrize(
    ("function_class", "overrides", "message"),
    [
        (ConstantClass, {}, r"no known set that ConstantClass shatters.*shattered\(scale, most\)"),
        ({"type": ShatteringClass, "at": 7}, {}, "within the bounds"),
        (VARIATION_CLASS, {"scale": 1.5}, "at 1.5, BoundedVariation shatters no example"),
        ({"type": "ramps", "slope": 1}, {}, "shatters no example within these bounds"),
    ],
)
def test_invalid_shattering_configuration_is_rejected(function_class, overrides, message):
    with pytest.raises(simlab.InputError, match=message):
        make_game(function_class=function_class, adversary={"type": "shattering", **overrides})
