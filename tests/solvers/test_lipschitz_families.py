"""Tests of the Lipschitz class variants against a general solver and enumeration."""

from itertools import product

import clarabel
import numpy as np
import pytest
from classes.streams import LOSSES, get_exact_loss, make_stream
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import simlab
from simlab.arrays import make_read_only
from simlab.classes.line import Line
from simlab.solvers import aggregate_fit, lipschitz_space, lipschitz_variation
from support import make_game

parametrize_losses = pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
SOLVER_TOLERANCE = 2e-6  # the accuracy of the reference solver


def build_class(dimension=1, label_range=(0, 1), **spec):
    adversary = {"type": "stochastic", "dimension": dimension}
    game = make_game(function_class=spec, adversary=adversary, label_range=label_range)
    return game.function_class


def solve_reference(design, rows, limits, labels, loss):
    """Return the minimum loss of design·v subject to rows·v ≤ limits.

    The solver's variables are v, the residuals, and the residuals' piecewise linear costs.
    """
    (count, size), (curvature, over, under) = design.shape, loss.shape()
    eye, zeros = np.eye(count), np.zeros((count, size))
    matrix = np.block(
        [
            [design, -eye, 0 * eye],
            [rows, np.zeros((len(rows), 2 * count))],
            [zeros, over * eye, -eye],
            [zeros, -under * eye, -eye],
        ]
    )
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    solution = clarabel.DefaultSolver(
        sparse.csc_matrix(np.diag(np.repeat([0, 2.0 * curvature, 0], [size, count, count]))),
        np.repeat([0.0, 0, 1], [size, count, count]),
        sparse.csc_matrix(matrix),
        np.concatenate([labels, limits, np.zeros(2 * count)]),
        [clarabel.ZeroConeT(count), clarabel.NonnegativeConeT(len(matrix) - count)],
        settings,
    ).solve()
    assert solution.status == clarabel.SolverStatus.Solved
    return solution.obj_val


def assert_brackets(best, expected, max_gap):
    slack = SOLVER_TOLERANCE * max(expected, 1)
    assert best.loss - best.gap - slack <= expected <= best.loss + slack
    assert best.gap <= max_gap


def make_vector_stream(seed, dimension, count=None):
    """Return examples and labels in [0, 1]; `seed` selects tied examples and binary labels."""
    rng = np.random.default_rng(seed)
    count = count or rng.choice([1, 2, 5, 24])
    examples, labels = rng.random((count, dimension)), rng.random(count)
    examples = np.round(2 * examples) / 2 if seed % 3 == 0 else examples
    return make_read_only(examples), make_read_only(np.round(labels) if seed % 5 < 2 else labels)


def solve_variation_reference(line, constant, variation, loss):
    count, max_steps = len(line), constant * np.diff(line.keys)
    steps, sizes = np.diff(np.eye(count), axis=0), np.eye(count - 1)
    total = [np.zeros((1, count)), np.ones((1, count - 1))]
    rows = np.block([[steps, -sizes], [-steps, -sizes], [0 * steps, sizes], total])
    limits = np.concatenate([0 * max_steps, 0 * max_steps, max_steps, [variation]])
    return solve_reference(np.eye(count, 2 * count - 1), rows, limits, line.labels, loss)


def solve_vector_reference(examples, labels, constant, loss):
    eye = np.eye(len(labels))
    rows, limits = (eye[:, None] - eye).reshape(-1, len(eye)), constant * cdist(examples, examples)
    return solve_reference(eye, rows, limits.ravel(), labels, loss)


def build_constraints(examples, constants):
    """Return the constraint rows and limits on the function values, ordered by coordinate."""
    count, size = examples.shape
    eye = np.eye(count * size)
    rows, limits = [eye, -eye], [np.ones(len(eye)), np.zeros(len(eye))]
    for axis, (column, constant) in enumerate(zip(examples.T, constants, strict=True)):
        steps = np.diff(eye[axis * count + column.argsort()], axis=0)
        rows += [steps, -steps]
        limits += [constant * np.diff(np.sort(column))] * 2
    return np.vstack(rows), np.concatenate(limits)


def solve_mean_reference(examples, labels, constants, loss):
    design = np.tile(np.eye(len(labels)), len(constants)) / len(constants)
    return solve_reference(design, *build_constraints(examples, constants), labels, loss)


def solve_by_enumeration(examples, labels, constants, loss, sign):
    """Return the minimum loss over all choices of the extremal coordinate in each round."""
    count, size = examples.shape
    (rows, limits), eye = build_constraints(examples, constants), np.eye(count * size)
    losses = []
    for active_axes in product(range(size), repeat=count):
        design = eye[np.array(active_axes) * count + np.arange(count)]
        dominance_rows = sign * (eye - np.tile(design, (size, 1)))
        all_limits = np.append(limits, np.zeros(len(eye)))
        losses.append(
            solve_reference(design, np.vstack([rows, dominance_rows]), all_limits, labels, loss)
        )
    return min(losses)


@parametrize_losses
def test_variation_fit_is_feasible_and_matches_reference_solver(loss):
    for seed in range(35):
        constant, variation = [0, 0.5, 3, 40, 1e4][seed % 5], [0, 0.05, 0.3, 1, 2, 5, 99][seed % 7]
        line = Line.of(*make_stream(seed, [1, 2, 9, 40][seed % 4]))
        function_class = build_class(type="lipschitz", constant=constant, variation=variation)
        fit = function_class.fit(line, loss.shape())
        assert_brackets(fit, solve_variation_reference(line, constant, variation, loss), 0)
        assert fit.loss == pytest.approx(loss(fit.values, line.labels).sum(), abs=1e-9)
        steps = np.abs(np.diff(fit.values))
        assert steps.sum() <= variation + 1e-10
        assert (steps <= constant * np.diff(line.keys) + 1e-11).all()


@parametrize_losses
def test_large_constant_reduces_to_bounded_variation(loss):
    examples, labels = make_stream(4, 3000)
    actual = build_class(type="lipschitz", constant=1e15, variation=2).best(examples, labels, loss)
    expected = build_class(type="bounded_variation", variation=2).best(examples, labels, loss)
    assert get_exact_loss(actual) == pytest.approx(get_exact_loss(expected), rel=1e-10)


@parametrize_losses
def test_vector_bracket_contains_reference_loss(loss):
    for seed in range(28):
        dimension, constant = [2, 3, 7, 2][seed % 4], [0, 0.3, 1, 1, 2, 5, 1e3][seed % 7]
        examples, labels = make_vector_stream(seed, dimension)
        best = build_class(dimension, type="lipschitz", constant=constant).best(
            examples, labels, loss
        )
        max_gap = 0.01 if loss.shape().curvature else 0
        assert_brackets(best, solve_vector_reference(examples, labels, constant, loss), max_gap)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_absolute_best_loss_equals_maximum_weight_matching(seed):
    examples, labels = make_vector_stream(seed, 2, 500)
    gains = np.maximum(labels[:, None] - labels - 1.5 * cdist(examples, examples), 0)
    best = build_class(2, type="lipschitz", constant=1.5).best(examples, labels, LOSSES["absolute"])
    assert get_exact_loss(best) == pytest.approx(
        gains[linear_sum_assignment(-gains)].sum(), rel=1e-11
    )


@parametrize_losses
def test_mean_aggregation_bracket_is_tight(loss):
    for seed in range(10):
        constants = [[2, 2], [0.3, 0, 5], [40] * 4, [1, 3, 1]][seed % 4]
        examples, labels = make_vector_stream(seed, len(constants))
        function_class = build_class(len(constants), type="aggregation", constant=constants)
        best = function_class.best(examples, labels, loss)
        assert_brackets(best, solve_mean_reference(examples, labels, constants, loss), 1e-3)


@pytest.mark.parametrize("loss", ["absolute", "squared", "pinball"])
@pytest.mark.parametrize(("by", "sign"), [("max", 1), ("min", -1)])
def test_max_and_min_aggregation_brackets_contain_enumerated_loss(by, sign, loss):
    for seed in range(1, 4):
        examples, labels = make_vector_stream(seed, 2, 5)
        function_class = build_class(2, type="aggregation", by=by, constant=[0.5, 1])
        best = function_class.best(examples, labels, LOSSES[loss])
        expected = solve_by_enumeration(examples, labels, [0.5, 1], LOSSES[loss], sign)
        assert_brackets(best, expected, best.loss)
        assert best.loss <= 1.1 * expected + 0.01


@pytest.mark.parametrize("by", ["mean", "max", "min", "median"])
def test_aggregation_search_recovers_sampled_member(by):
    function_class, rng = (
        build_class(3, type="aggregation", by=by, constant=2),
        np.random.default_rng(0),
    )
    examples, absolute = make_read_only(rng.random((300, 3))), LOSSES["absolute"]
    clean = function_class.sample(rng)(examples)
    assert function_class.best(examples, clean, absolute).loss < (0.3 if by == "median" else 1e-6)
    noisy = rng.normal(clean, 0.1).clip(0, 1)
    assert function_class.best(examples, noisy, absolute).loss < absolute(clean, noisy).sum()


def test_truncated_search_reports_valid_gap(monkeypatch):
    monkeypatch.setattr(lipschitz_variation, "_MAX_PROBES", 2)
    monkeypatch.setattr(lipschitz_space, "_MAX_ITERATIONS", 1)
    monkeypatch.setattr(lipschitz_space, "_NEIGHBOUR_COUNT", 1)
    monkeypatch.setattr(aggregate_fit, "_MAX_SWEEPS", 5)
    (examples, labels), loss = make_vector_stream(2, 2, 24), LOSSES["absolute"]
    line = Line.of(examples[:, 0], labels)
    for best, expected in [
        (
            build_class(type="lipschitz", constant=20, variation=1).fit(line, loss.shape()),
            solve_variation_reference(line, 20, 1, loss),
        ),
        (
            build_class(2, type="lipschitz", constant=1).best(examples, labels, loss),
            solve_vector_reference(examples, labels, 1, loss),
        ),
        (
            build_class(2, type="aggregation", constant=3).best(examples, labels, loss),
            solve_mean_reference(examples, labels, [3, 3], loss),
        ),
    ]:
        assert best.gap > 1e-3
        assert_brackets(best, expected, best.loss)


CLASS_SPECS = {
    "variation": (1, {"type": "lipschitz", "constant": 5, "variation": 0.5}),
    "vectors": (3, {"type": "lipschitz", "constant": 1}),
    "mean": (3, {"type": "aggregation", "constant": 2}),
    "max": (2, {"type": "aggregation", "by": "max", "constant": 1}),
    "median": (4, {"type": "aggregation", "by": "median", "constant": 1}),
    "one part": (1, {"type": "aggregation", "by": "min", "constant": [3]}),
}
parametrize_classes = pytest.mark.parametrize(
    ("dimension", "spec"), CLASS_SPECS.values(), ids=CLASS_SPECS
)


@parametrize_classes
@pytest.mark.parametrize(("loss", "power"), [("pinball", 1), ("squared", 2)])
def test_best_loss_is_invariant_to_units(dimension, spec, loss, power):
    examples, labels = make_vector_stream(2, dimension, 40)
    examples = examples[:, 0] if dimension == 1 else examples
    baseline = build_class(dimension, **spec).best(examples, labels, LOSSES[loss])
    for example_scale, label_scale, offset in [(1e9, 1e-9, 0), (1e-9, 1e9, 1e4)]:
        scaled = spec | {
            "constant": (np.array(spec["constant"]) * label_scale / example_scale).tolist()
        }
        scaled |= {"variation": spec["variation"] * label_scale} if "variation" in spec else {}
        function_class = build_class(
            dimension, (offset * label_scale, (offset + 1) * label_scale), **scaled
        )
        transformed = (examples + offset) * example_scale, (labels + offset) * label_scale
        best = np.array(function_class.best(*transformed, LOSSES[loss])) / label_scale**power
        assert best == pytest.approx(np.array(baseline), rel=1e-5, abs=1e-5)


@parametrize_classes
def test_samples_respect_declared_change_and_variation_limits(dimension, spec):
    function_class, rng = build_class(dimension, **spec), np.random.default_rng(1)
    points = np.sort(rng.random((60, dimension)), axis=0)
    max_changes = np.vectorize(function_class.greatest_change)(cdist(points, points))
    for _ in range(5):
        values = function_class.sample(rng)(points[:, 0] if dimension == 1 else points)
        assert 0 <= values.min() < values.max() <= 1
        assert (np.abs(values[:, None] - values) <= max_changes + 1e-12).all()
        if dimension == 1:
            assert np.abs(np.diff(values)).sum() <= function_class.greatest_variation()


@pytest.mark.parametrize(
    ("spec", "dimension", "horizon", "message"),
    [
        ({"type": "lipschitz", "variation": 1}, 2, 10, "on a line"),
        ({"type": "lipschitz"}, 2000, 20_000, "limit of 10,000"),
        ({"type": "aggregation", "by": "max"}, 2, 10**5, "limit of 65,536"),
        ({"type": "aggregation"}, 20, 10**6, "limit of 2,000,000"),
        ({"type": "aggregation", "by": "median"}, 101, 10, "limit of 100"),
        ({"type": "aggregation", "constant": [1, 2]}, 3, 10, "lists 2 slopes"),
    ],
)
def test_unsupported_or_oversized_configuration_is_rejected(spec, dimension, horizon, message):
    adversary = {"type": "stochastic", "dimension": dimension}
    with pytest.raises(simlab.InputError, match=message):
        make_game(function_class={"constant": 1} | spec, adversary=adversary, horizon=horizon)
