"""Tests of the classes of types I to III against a conic solver and closed forms."""

import itertools

import clarabel
import numpy as np
import pytest
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.optimize import brentq
from scipy.sparse.linalg import LinearOperator, cg
from scipy.spatial.distance import cdist

import simlab
from simlab.spaces.features import build_features
from support import make_game, play_game


def build_class(spec, *, label_range=(-1, 1), is_complex=False, **adversary):
    defaults = (
        {"type": "vector_stochastic", "complex_labels": True}
        if is_complex
        else {"type": "stochastic"}
    )
    overrides = {"loss": "squared", "label_range": label_range, "adversary": defaults | adversary}
    return make_game(function_class=spec, **overrides).function_class


def compute_best(function_class, examples, labels):
    return function_class.best(np.array(examples), np.array(labels), function_class.game.loss)


def solve_conic(design, labels, constraints):
    """Minimize ‖design·θ − labels‖² with offset − rows·θ in `cone` for each constraint."""
    count, size = design.shape
    rows = sparse.vstack([sparse.csr_array(rows) for rows, _, _ in constraints])
    matrix = sparse.block_array([[sparse.csr_array(design), -sparse.eye(count)], [rows, None]])
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    solution = clarabel.DefaultSolver(
        sparse.diags(np.append(np.zeros(size), np.full(count, 2.0)), format="csc"),
        np.zeros(size + count),
        sparse.csc_matrix(matrix),
        np.concatenate([labels, *(offset for _, offset, _ in constraints)]),
        [clarabel.ZeroConeT(count), *(cone for _, _, cone in constraints)],
        settings,
    ).solve()
    assert str(solution.status) == "Solved"
    return solution.obj_val


def make_ball_constraint(rows, radius):
    size = rows.shape[0] + 1
    padded = sparse.vstack([sparse.csr_array((1, rows.shape[1])), sparse.csr_array(rows)])
    return padded, radius * np.eye(1, size)[0], clarabel.SecondOrderConeT(size)


def make_box_constraint(rows, limits):
    stacked = sparse.vstack([sparse.csr_array(rows), -sparse.csr_array(rows)])
    offsets = np.tile(np.broadcast_to(limits, rows.shape[0]), 2)
    return stacked, offsets, clarabel.NonnegativeConeT(len(offsets))


def make_stream(seed, count, dimension=1, low=0.0, high=1.0):
    """Return examples and labels: ties and a noisy step if `seed` is odd, else pure noise."""
    rng = np.random.default_rng(seed)
    unit = rng.random((count, dimension))
    labels = rng.uniform(-1, 1, count)
    if seed % 2:
        unit = (unit * 7).round() / 7
        labels = 0.8 * np.sign(unit[:, 0] - 0.5) + 0.2 * labels
    examples = low + (high - low) * unit
    return examples[:, 0] if dimension == 1 else examples, labels


def assert_brackets(result, expected, *, gap, slack=1e-6):
    assert result.loss - result.gap - slack <= expected <= result.loss + slack
    assert result.gap <= gap


@pytest.mark.parametrize("radius", [0.1, 1, 100])
@pytest.mark.parametrize(("count", "dimension"), [(40, 1), (40, 4), (3, 6)])
def test_linear_best_loss_is_exact(count, dimension, radius):
    linear = build_class({"type": "linear", "radius": radius}, dimension=dimension)
    for seed in range(2):
        examples, labels = make_stream(seed, count, dimension)
        if dimension > 1:
            examples[:, -1] = examples[:, 0]
        expected = solve_conic(
            examples.reshape(count, -1), labels, [make_ball_constraint(np.eye(dimension), radius)]
        )
        assert_brackets(compute_best(linear, examples, labels), expected, gap=0)


def test_linear_has_joint_radius_and_no_intercept():
    linear = build_class({"type": "linear", "radius": 0.5}, is_complex=True)
    assert compute_best(linear, [1.0, 0.0], [0.6 + 0.8j, 1j]) == pytest.approx((0.25 + 1, 0))


def test_linear_small_loss_is_accurate_with_large_labels():
    linear = build_class({"type": "linear", "radius": 1e7}, label_range=(0, 2e6))
    result = compute_best(linear, np.ones(20_000), 1e6 + np.resize([1e-3, -1e-3], 20_000))
    assert result.loss == pytest.approx(0.02, rel=1e-5)


@pytest.mark.parametrize("radius", [0.5, 30])
@pytest.mark.parametrize("dimension", [1, 3])
@pytest.mark.parametrize("kernel", ["gaussian", "szego"])
def test_rkhs_bracket_contains_reference_loss(kernel, dimension, radius):
    spec = {"width": 0.3} if kernel == "gaussian" else {"reach": 2}
    spec |= {"type": "rkhs", "kernel": kernel, "radius": radius}
    rkhs = build_class(spec, dimension=dimension, label_range=(2, 4))
    for seed in range(2):
        examples, labels = make_stream(seed, 40, dimension)
        points = examples.reshape(40, -1)
        gram = 1 / (1 - points @ points.T / 4)
        if kernel == "gaussian":
            gram = np.exp(-((points[:, None] - points) ** 2).sum(axis=2) / 0.18)
        values, vectors = np.linalg.eigh(gram)
        expected = solve_conic(
            vectors * np.sqrt(values.clip(0)), labels, [make_ball_constraint(np.eye(40), radius)]
        )
        assert_brackets(compute_best(rkhs, examples, labels + 3), expected, gap=1e-4)


@pytest.mark.parametrize(("passes", "gap"), [(0, np.inf), (1, np.inf), (64, 1e-4)])
@pytest.mark.parametrize(("radius", "outputs"), [(1, 1), (5, 1), (1, 2)])
def test_rkhs_bracket_holds_with_truncated_rank(monkeypatch, radius, outputs, passes, gap):
    spec = {"type": "rkhs", "width": 0.1, "radius": radius}
    rkhs = build_class(spec, is_complex=outputs == 2)
    examples, labels = make_stream(0, 60)
    labels = labels + 1j * labels[::-1] if outputs == 2 else labels
    full = compute_best(rkhs, examples, labels)
    monkeypatch.setattr("simlab.solvers.kernel_fit._MAX_RANK", 4)
    monkeypatch.setattr("simlab.solvers.kernel_fit._MAX_PASSES", passes)
    truncated = compute_best(rkhs, examples, labels)
    assert_brackets(truncated, full.loss, gap=gap)
    assert passes or truncated.gap > 0.01


@pytest.mark.parametrize("radius", [1e3, 1e5, 1e6, 1e8])
def test_truncated_rkhs_bracket_is_numerically_stable_at_large_radius(monkeypatch, radius):
    examples, labels = make_stream(0, 120)
    # Taylor features avoid the precision loss of the ill-conditioned kernel matrix.
    scaled = (examples - 0.5) / 0.3
    terms = [np.exp(-(scaled**2) / 2)]
    for degree in range(1, 60):
        terms.append(terms[-1] * scaled / degree**0.5)
    left, singular, _ = np.linalg.svd(np.column_stack(terms), full_matrices=False)

    def compute_weights(log_ridge):
        return singular * (labels @ left) / (singular**2 + np.exp(log_ridge))

    fitted = compute_weights(
        brentq(
            lambda log_ridge: np.linalg.norm(compute_weights(log_ridge)) - radius,
            -90,
            10,
            xtol=1e-13,
        )
    )
    expected = ((left @ (singular * fitted) - labels) ** 2).sum()
    monkeypatch.setattr("simlab.solvers.kernel_fit._MAX_RANK", 4)
    truncated = compute_best(
        build_class({"type": "rkhs", "width": 0.3, "radius": radius}), examples, labels
    )
    assert truncated.loss - truncated.gap - 1e-8 <= expected <= truncated.loss + 1e-8


def test_high_dimension_limits_landmark_count_and_reports_error(monkeypatch):
    monkeypatch.setattr("simlab.spaces.features._MAX_CANDIDATE_VALUES", 3 * 2000)
    space = build_class("rkhs", dimension=2000).space()
    features, points = build_features(space), np.random.default_rng(0).random((5, 2000))
    residuals = 1 - (features.compute_table(points) ** 2).sum(axis=1)
    assert features.feature_count == 3
    assert features.get_error() == pytest.approx((residuals.sum() / space.game.horizon) ** 0.5)


def test_default_rkhs_bracket_is_tight_in_twenty_dimensions():
    rng = np.random.default_rng(0)
    examples, labels = rng.random((2400, 20)), rng.choice([-1.0, 1.0], 2400)
    gram = np.exp(-cdist(examples, examples, "sqeuclidean") / 2.5)

    def fit_ridge(ridge):
        """Return the norm and the loss of kernel ridge regression with penalty `ridge`."""
        system = LinearOperator(gram.shape, lambda vector: gram @ vector + ridge * vector)
        weights = cg(system, labels, rtol=1e-10)[0]
        return (weights @ gram @ weights) ** 0.5, ridge**2 * weights @ weights

    expected = fit_ridge(brentq(lambda ridge: fit_ridge(ridge)[0] - 1, 10, 100, xtol=1e-7))[1]
    assert_brackets(
        compute_best(build_class("rkhs", dimension=20), examples, labels), expected, gap=0.01
    )


def solve_analytic_reference(domain, positions, labels, radius):
    """Return the minimum loss of a Laurent series bounded by `radius` on a boundary grid."""
    unit_circle = np.exp(2j * np.pi * np.arange(200) / 200)
    if domain == "strip":
        powers, inner = np.arange(-12, 13), np.exp(1j * positions)
        boundary = np.concatenate((unit_circle * np.e, unit_circle / np.e))
    elif domain == "disk":
        powers, inner, boundary = np.arange(32), positions, 2 * unit_circle
    else:
        powers, inner, boundary = np.arange(20), np.exp(1j * np.arccos(positions)), 3 * unit_circle

    def compute_terms(points):
        values = points[:, None] ** powers
        return values + 1 / values if domain == "ellipse" else values

    sizes = abs(compute_terms(boundary)).max(axis=0)
    inner, boundary = (
        np.hstack((compute_terms(z) / sizes, 1j * compute_terms(z) / sizes))
        for z in (inner, boundary)
    )
    design = np.vstack((inner.real, inner.imag)) if np.iscomplexobj(labels) else inner.real
    targets = np.append(labels.real, labels.imag)[: len(design)]
    return solve_conic(
        design,
        targets,
        [make_ball_constraint(np.array([row.real, row.imag]), radius) for row in boundary],
    )


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(
    ("spec", "dimension"),
    [
        ({"domain": "strip", "period": 2 * np.pi, "width": 1}, 1),
        ({"domain": "ellipse", "axes": 3}, 1),
        ({"domain": "disk", "reach": 2}, 1),
        ({"domain": "disk", "reach": 2}, 2),
    ],
)
def test_analytic_bracket_contains_reference_loss(spec, dimension, is_complex):
    examples, labels = make_stream(1, 30, dimension, -1, 1)
    labels = labels + 1j * make_stream(2, 30)[1] if is_complex else labels
    analytic = build_class(
        {"type": "analytic", "radius": 1.5, **spec},
        bounds=[-1, 1],
        dimension=dimension,
        is_complex=is_complex,
    )
    positions = examples if dimension == 1 else examples @ (1, 1j)
    expected = solve_analytic_reference(spec["domain"], positions, labels, 1.5)
    # `slack` covers the reference's error from series truncation and boundary discretization.
    assert_brackets(compute_best(analytic, examples, labels), expected, gap=5e-3, slack=2e-3)


def test_analytic_gap_is_small_for_discontinuous_labels():
    ellipse = build_class({"type": "analytic", "domain": "ellipse", "radius": 5})
    examples = np.linspace(0, 1, 10_000)
    assert compute_best(ellipse, examples, np.sign(examples - 0.5)).gap <= 1 / 50


def test_analytic_best_loss_matches_schwarz_pick_lemma():
    disk = build_class({"type": "analytic", "domain": "disk", "reach": 2}, bounds=[-1, 1])
    # The hyperbolic distance between f(0) and f(1) is at most that between 0 and 1/2.
    half = np.tanh(np.arctanh(0.5) / 2)
    assert_brackets(
        compute_best(disk, [0.0, 1.0], [-1.0, 1.0]), 2 * (1 - half) ** 2, gap=1e-3, slack=0
    )


@pytest.mark.parametrize(("order", "dimension"), [(0.3, 1), (0.8, 1), (1, 1), (1, 2), (0.5, 3)])
def test_holder_bracket_contains_all_pairs_reference_loss(order, dimension):
    holder = build_class({"type": "holder", "order": order, "constant": 0.7}, dimension=dimension)
    for seed in range(4):
        examples, labels = make_stream(seed, 45, dimension)
        first, second = np.triu_indices(45, 1)
        distances = np.linalg.norm(
            (examples[first] - examples[second]).reshape(len(first), -1), axis=1
        )
        limits = make_box_constraint(np.eye(45)[first] - np.eye(45)[second], 0.7 * distances**order)
        gap = 0 if (order, dimension) == (1, 1) else 0.03
        assert_brackets(
            compute_best(holder, examples, labels),
            solve_conic(np.eye(45), labels, [limits]),
            gap=gap,
        )


@pytest.mark.parametrize("radius", [0.01, 1, 20, 1e4])
def test_sobolev_best_loss_is_exact_in_one_dimension(radius):
    sobolev = build_class({"type": "sobolev", "radius": radius}, bounds=[3, 8])
    for seed in range(2):
        examples, labels = make_stream(seed, 40, 1, 3, 8)
        knots, knot_indices = np.unique(examples, return_inverse=True)
        slopes = np.diff(np.eye(len(knots)), axis=0) / np.sqrt(np.diff(knots))[:, None]
        expected = solve_conic(
            np.eye(len(knots))[knot_indices], labels, [make_ball_constraint(slopes / radius, 1)]
        )
        assert_brackets(compute_best(sobolev, examples, labels), expected, gap=0, slack=1e-5)


def solve_besov_reference(points, labels, order, power, degree, radius, levels):
    """Return the minimum loss over `levels` levels of SciPy's B-splines on [0, 2]^d."""
    blocks = []
    for level in range(levels):
        gap = 2 / 2**level
        columns = [{(): 1.0} for _ in points]
        for axis in points.T:
            cells = np.minimum(axis // gap, 2**level - 1)
            spline = BSpline.basis_element(np.arange(degree + 2.0), extrapolate=False)
            for row, (x, cell) in enumerate(zip(axis, cells, strict=True)):
                values = {k: float(spline(x / gap - k)) for k in cell - np.arange(degree + 1)}
                pairs = itertools.product(columns[row].items(), values.items())
                columns[row] = {(*name, k): a * np.nan_to_num(b) for (name, a), (k, b) in pairs}
        names = sorted(set().union(*columns))
        block = np.array([[row.get(name, 0) for name in names] for row in columns])
        blocks.append(block * radius * gap ** (order - points.shape[1] / power))
    design = np.hstack([np.ones((len(points), 1)), *blocks])
    size = design.shape[1] - 1
    if power == np.inf:
        return solve_conic(design, labels, [make_box_constraint(sparse.eye(size + 1), 1)])
    # Auxiliary variables u satisfy |θ(k)|^p ≤ u(k) and sum to at most 1.
    unit = sparse.eye(2 * size + 1, format="csr")
    limits = [
        make_box_constraint(unit[[0]], 1),
        (np.array([np.arange(2 * size + 1) > size], float), [1], clarabel.NonnegativeConeT(1)),
    ]
    for k in range(1, size + 1):
        rows = np.zeros((3, 2 * size + 1))
        rows[0, size + k] = rows[2, k] = -1
        if power == 1:
            limits.append(
                ([rows[0] + rows[2], rows[0] - rows[2]], [0, 0], clarabel.NonnegativeConeT(2))
            )
        elif power == 2:
            limits.append(
                ([rows[0], rows[0], 2 * rows[2]], [1, -1, 0], clarabel.SecondOrderConeT(3))
            )
        else:
            limits.append((rows, [0, 1, 0], clarabel.PowerConeT(1 / power)))
    return solve_conic(np.hstack((design, np.zeros((len(points), size)))), labels, limits)


@pytest.mark.parametrize(
    ("spec", "power", "degree", "dimension"),
    [
        ({"type": "holder", "order": 1.5, "constant": 0.2}, np.inf, 2, 1),
        ({"type": "holder", "order": 2, "constant": 0.2}, np.inf, 3, 2),
        ({"type": "sobolev", "order": 2, "radius": 0.5}, 2, 2, 2),
        ({"type": "besov", "order": 1.2, "p": 4, "radius": 0.5}, 4, 1, 1),
        ({"type": "besov", "order": 1.7, "p": 1.5, "radius": 0.5}, 1.5, 2, 1),
        ({"type": "besov", "order": 2.5, "p": 1, "radius": 0.5}, 1, 2, 1),
        ({"type": "besov", "order": 0.9, "p": "inf", "radius": 0.3}, np.inf, 1, 1),
    ],
)
def test_spline_class_bracket_contains_reference_loss(spec, power, degree, dimension):
    function_class = build_class(spec, bounds=[0, 2], dimension=dimension)
    decay, radius = spec["order"] - dimension / power, spec.get("radius") or spec["constant"]
    for seed in range(2):
        examples, labels = make_stream(seed, 12, dimension, 0, 2)
        points, levels = examples.reshape(12, -1), int(15 / decay)
        expected = solve_besov_reference(
            points, labels, spec["order"], power, degree, radius, levels
        )
        # `slack` covers the reference's overestimate from truncation at `levels`.
        assert_brackets(
            compute_best(function_class, examples, labels), expected, gap=5e-3, slack=1e-3
        )


def test_spline_bracket_holds_with_truncated_depth(monkeypatch):
    besov = build_class({"type": "besov", "order": 0.6, "p": 3})
    examples, labels = make_stream(0, 30)
    full = compute_best(besov, examples, labels)
    for depth in (2, 9):
        monkeypatch.setattr("simlab.solvers.spline_fit._MAX_DEPTH", depth)
        truncated = compute_best(besov, examples, labels)
        assert truncated.loss - truncated.gap <= full.loss < truncated.loss + full.gap
        assert truncated.gap > full.gap


CLASS_CASES = [
    ({"type": "linear"}, 3),
    ({"type": "analytic"}, 1),
    ({"type": "analytic", "domain": "ellipse"}, 1),
    ({"type": "analytic", "domain": "disk"}, 2),
    ({"type": "rkhs"}, 2),
    ({"type": "rkhs", "kernel": "szego"}, 2),
    ({"type": "holder", "order": 0.5}, 2),
    ({"type": "holder", "order": 1.5}, 1),
    ({"type": "sobolev"}, 1),
    ({"type": "sobolev", "order": 1.5}, 2),
    ({"type": "besov", "p": 3}, 1),
]


@pytest.mark.parametrize(("spec", "dimension"), CLASS_CASES)
def test_sample_is_member_and_respects_greatest_change(spec, dimension):
    function_class = build_class(spec, dimension=dimension, bounds=[1, 4], label_range=(0, 10))
    examples = make_stream(0, 60, dimension, 1, 4)[0]
    values = function_class.sample(np.random.default_rng(0))(examples)
    assert 0 <= values.min() < values.max() - 0.1 < 10
    result = compute_best(function_class, examples, values)
    assert result.loss - result.gap < 1e-9
    assert result.loss < 0.01 * 25
    points = examples.reshape(60, -1)
    for i, j in itertools.combinations(range(20), 2):
        max_change = function_class.greatest_change(np.linalg.norm(points[i] - points[j]))
        assert abs(values[i] - values[j]) <= max_change + 1e-12


@pytest.mark.parametrize(("spec", "dimension"), CLASS_CASES)
def test_best_loss_is_invariant_to_checkpoints_and_units(spec, dimension):
    examples, labels = make_stream(0, 40, dimension)
    unit = build_class(spec, dimension=dimension)
    spec = spec | {"radius": 1e15} if spec["type"] == "linear" else spec
    scaled = build_class(spec, dimension=dimension, bounds=[0, 1e-9], label_range=(-1e6, 1e6))
    rounds = [1, 2, 40]
    result = scaled.best_at(examples * 1e-9, labels * 1e6, scaled.game.loss, rounds)
    for count, (loss, gap) in zip(rounds, result, strict=True):
        expected = compute_best(unit, examples[:count], labels[:count])
        assert loss / 1e12 == pytest.approx(expected.loss, abs=max(gap / 1e12, expected.gap) + 1e-9)
        assert gap / 1e12 < 0.03


@pytest.mark.parametrize(("spec", "dimension"), CLASS_CASES[1:])
def test_equal_examples_are_fitted_with_mean_label(spec, dimension):
    function_class = build_class(spec, dimension=dimension)
    examples = np.full((4, dimension), 0.25).squeeze()
    assert_brackets(compute_best(function_class, examples, [0.0, 1, 1, 0]), 1, gap=5e-3, slack=1e-9)


@pytest.mark.parametrize(
    ("spec", "overrides", "message"),
    [
        ("holder", {"loss": "absolute"}, "loss: squared"),
        ("linear", {}, "label_range"),
        ("rkhs", {"adversary": "nested"}, "exact numbers"),
        ({"type": "analytic", "axes": 2}, {}, "domain: ellipse"),
        ({"type": "analytic", "domain": "disk", "reach": 1}, {}, "more than 1"),
        ({"type": "rkhs", "reach": 3}, {}, "kernel: szego"),
        ("analytic", {"adversary": {"type": "stochastic", "dimension": 2}}, "2 coordinates"),
        ("analytic", {"adversary": "vector_stochastic"}, "real or complex"),
        ("sobolev", {"adversary": {"type": "stochastic", "dimension": 2}}, "dimension/p = 1"),
        (
            {"type": "holder", "order": 2},
            {"adversary": {"type": "greedy", "dimension": 4}},
            "limit of 64",
        ),
    ],
)
def test_invalid_configuration_error_includes_hint(spec, overrides, message):
    with pytest.raises(simlab.InputError, match=message):
        play_game("aar", function_class=spec, **{"loss": "squared", **overrides})
