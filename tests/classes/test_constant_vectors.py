"""The classes `ball` and `simplex` and their sets, against a conic solver."""

from itertools import product

import clarabel
import numpy as np
import pytest
from linear_support import play_gradients
from scipy import sparse

import simlab
from simlab.compiler.native import CompilationContext, is_jit_enabled

RADIUS = 2.5
SHAPES = [("ball", 1), ("ball", 2), ("ball", 7), ("simplex", 2), ("simplex", 7)]


def make_spec(name):
    return {"type": name, "radius": RADIUS} if name == "ball" else name


def solve_program(name, linear, curvature=0.0):
    """Minimise `curvature`·‖w‖²/2 + `linear`·w over the class. Return the point and the value."""
    size = len(linear)
    if name == "ball":
        first_row, limit, cones = np.zeros(size), RADIUS, [clarabel.SecondOrderConeT(size + 1)]
    else:
        first_row, limit = np.ones(size), 1.0
        cones = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(size)]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
    rows, limits = np.vstack([first_row, -np.eye(size)]), np.append(limit, np.zeros(size))
    quadratic, rows = sparse.csc_matrix(curvature * np.eye(size)), sparse.csc_matrix(rows)
    solution = clarabel.DefaultSolver(quadratic, linear, rows, limits, cones, settings).solve()
    return np.array(solution.x), solution.obj_val


@pytest.mark.parametrize(("name", "size"), SHAPES)
@pytest.mark.parametrize("seed", range(3))
def test_best_losses_match_solver(name, size, seed):
    rows = np.random.default_rng(seed).uniform(-1, 1, (50, size)) / size
    played = play_gradients("constant", rows, make_spec(name), label_range=[-1, 1])
    game, rounds = played.learner.game, [1, 2, 17, 50]
    arguments = played.examples, played.labels, game.loss
    points, losses = zip(*(solve_program(name, rows[:t].sum(axis=0)) for t in rounds), strict=True)
    assert game.function_class.best_at(*arguments, rounds) == pytest.approx(losses, abs=1e-7)
    assert game.function_class.best(*arguments) == pytest.approx(losses[-1], abs=1e-7)
    assert played.best_loss == pytest.approx(losses[-1], abs=1e-7)
    values = game.function_class.best_values(*arguments)
    assert values.shape == played.labels.shape
    assert values.reshape(50, -1) == pytest.approx(np.tile(points[-1], (50, 1)), abs=1e-4)


@simlab.compiled
class SetCaller(simlab.Learner):
    """Predicts the projection of the example in even rounds, and else its maximiser."""

    takes_vector_labels = True

    def predict(self, t, x):
        if t % 2:
            return self.game.prediction_set.maximize(x)
        return self.game.prediction_set.project(x)


@pytest.mark.parametrize(("name", "size"), SHAPES[1:])
@pytest.mark.parametrize("is_compiled", [True, False])
def test_projection_and_maximiser_match_solver(name, size, is_compiled):
    rng = np.random.default_rng(size)
    points = rng.normal(size=(12, size)) * rng.choice([0.1, 1, 10], (12, 1))
    points[:2], points[2:4] = 0, points[2:4].round()  # ties
    with CompilationContext(plugins=is_compiled):
        game = play_gradients(SetCaller, 0 * points, make_spec(name), points)
        assert is_jit_enabled(game.learner) == is_compiled
    for point, projection in zip(points[::2], game.predictions[::2], strict=True):
        assert projection == pytest.approx(solve_program(name, -point, 1.0)[0], abs=1e-4)
    for point, maximiser in zip(points[1::2], game.predictions[1::2], strict=True):
        assert point @ maximiser == pytest.approx(-solve_program(name, -point)[1], abs=1e-6)


def list_switching_values(x):
    paths = (path for path in product(range(2), repeat=6) if np.count_nonzero(np.diff(path)) <= 1)
    return [x[np.arange(6), path] for path in paths]


@pytest.mark.parametrize(
    ("function_class", "dimension", "list_values"),
    [
        ("thresholds", 1, lambda x: [np.where(x >= cut, 1, -1) for cut in [*x, np.inf]]),
        ({"type": "finite", "members": [-1, 0.5]}, 1, lambda x: [0 * x - 1, 0 * x + 0.5]),
        ("experts", 2, lambda x: x.T),
        ({"type": "juntas", "coefficients": [-1, 1], "coordinates": 1}, 2, lambda x: [*x.T, *-x.T]),
        ({"type": "switching", "switches": 1}, 2, list_switching_values),
    ],
)
def test_enumerable_class_handles_negative_losses(function_class, dimension, list_values):
    adversary = {"type": "stochastic", "dimension": dimension, "bounds": [-1, 1], "target": "sine"}
    scenario = {"horizon": 6, "loss": "linear", "label_range": [-1, 1], "adversary": adversary}
    scenario |= {"function_class": function_class, "learners": {"a": "constant"}}
    for seed in range(5):
        game = simlab.play(scenario | {"seed": seed, "noise": {"type": "gaussian", "std": 1}})
        expected = min(values @ game.labels for values in list_values(game.examples))
        assert game.best_loss == pytest.approx(expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"label_range": [0, 1]}, r"the form \[-G, G\]"),
        ({"label_range": [-1e-200, 1e-200]}, "G from 1e-100"),
        ({"loss": "squared"}, "linear loss only"),
        ({"function_class": "simplex"}, "needs vector labels"),
    ],
)
def test_unsupported_game_is_rejected(settings, message):
    with pytest.raises(simlab.InputError, match=message):
        play_gradients("constant", [0.0], **settings)


def test_measures_are_rejected():
    scenario = {"horizon": 8, "loss": "linear", "function_class": "ball", "adversary": "greedy"}
    with pytest.raises(simlab.InputError, match="members of ball are not limited"):
        simlab.measure(scenario | {"learners": {"a": "constant"}})
