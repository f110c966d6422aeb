"""Tests of AAR, defensive forecasting and gradient descent against formulas and bounds."""

import numpy as np
import pytest
from expert_support import make_scripted_game
from scipy.interpolate import BSpline

import simlab
from support import make_record, play_game

LEARNERS = ["kernel_aar", "defensive", "gradient_descent"]
SQUARED = {"loss": "squared", "label_range": [-1, 1]}
NOISE = {"type": "gaussian", "std": 0.4}


def play_noisy(learner, function_class, dimension=1, adversary=(), **params):
    adversary = {"type": "stochastic", "dimension": dimension, "target": "sine", **dict(adversary)}
    options = SQUARED | {"noise": NOISE, "adversary": adversary} | params
    return play_game(learner, function_class=function_class, **options)


def predict_kernel_aar(gram, labels, ridge):
    """Return (y₁ … yₜ₋₁, 0)·(K + ridge·I)⁻¹·kₜ for each round t, by a direct solve."""
    return np.array(
        [
            np.linalg.solve(gram[:n, :n] + ridge * np.eye(n), gram[:n, n - 1])[:-1]
            @ labels[: n - 1]
            for n in range(1, len(labels) + 1)
        ]
    )


def compute_gaussian_gram(examples, width):
    points = examples.reshape(len(examples), -1)
    return np.exp(-((points[:, None] - points) ** 2).sum(axis=2) / (2 * width**2))


@pytest.mark.parametrize("label_range", [(-1, 1), (0, 1), (-3, 50)])
@pytest.mark.parametrize("ridge", [None, 0.01])
def test_aar_and_linear_kernel_aar_match_formula(ridge, label_range):
    options = {"label_range": label_range, "adversary": {"bounds": [-1, 2]}, "horizon": 200}
    game = play_noisy(
        {"type": "aar", "ridge": ridge}, {"type": "linear", "radius": 2}, 5, **options
    )
    x, y, a = game.examples, game.labels, ridge or (label_range[1] / 2) ** 2
    matrices = a * np.eye(5) + np.cumsum(x[:, :, None] * x[:, None, :], axis=0)
    expected = [x[t] @ np.linalg.solve(matrices[t], y[:t] @ x[:t]) for t in range(200)]
    assert game.predictions == pytest.approx(np.clip(expected, *label_range), abs=1e-9)
    log_det = np.linalg.slogdet(matrices[-1] / a)[1]
    assert game.bound == pytest.approx(4 * a + label_range[1] ** 2 * log_det)

    learner = {"type": "kernel_aar", "ridge": ridge, "form": "kernel"}
    dual = play_noisy(learner, {"type": "linear", "radius": 2}, 5, **options)
    assert dual.predictions == pytest.approx(game.predictions, abs=1e-9)
    assert dual.bound == pytest.approx(game.bound)


def test_aar_is_numerically_stable_over_million_rounds():
    # Coordinates that are all near 100 make the matrix ill-conditioned.
    game = play_noisy("aar", "linear", 4, {"bounds": [100, 101]}, horizon=10**6)
    x, y = game.examples, game.labels
    weights = np.linalg.lstsq(np.vstack((x, np.eye(4))), np.append(y[:-1], np.zeros(5)))[0]
    assert game.predictions[-1] == pytest.approx(x[-1] @ weights, abs=1e-9)
    assert abs(game.predictions[-1]) < 1


def test_delayed_aar_uses_only_delivered_labels():
    for learner in ("aar", {"type": "kernel_aar", "form": "kernel"}):
        game = play_noisy(learner, "linear", 2, timing={"label_delay": 3}, horizon=30)
        x, y = game.examples, game.labels
        for t in range(4, 30):
            labelled = x[: t - 3]
            matrix = np.eye(2) + labelled.T @ labelled + np.outer(x[t], x[t])
            assert game.predictions[t] == pytest.approx(
                x[t] @ np.linalg.solve(matrix, y[: t - 3] @ labelled)
            )
        assert game.bound is None


@pytest.mark.parametrize(("form", "error"), [("kernel", 1e-9), ("features", 1e-4)])
@pytest.mark.parametrize("kernel", ["gaussian", "szego"])
def test_kernel_aar_matches_formula(kernel, form, error):
    params = {"width": 0.4} if kernel == "gaussian" else {"reach": 3}
    rkhs = {"type": "rkhs", "kernel": kernel, "radius": 2, **params}
    options = {"adversary": {"bounds": [-0.5, 1]}, "label_range": [2, 4]}
    game = play_noisy({"type": "kernel_aar", "form": form}, rkhs, 2, **options)
    x = game.examples
    gram = compute_gaussian_gram(x, 0.4) if kernel == "gaussian" else 1 / (1 - x @ x.T / 9)
    expected = 3 + predict_kernel_aar(gram, game.labels - 3, 1 / 4).clip(-1, 1)
    assert game.predictions == pytest.approx(expected, abs=error)
    exact = 1 + np.linalg.slogdet(np.eye(100) + 4 * gram)[1]
    assert exact - 1e-4 <= game.bound <= exact + 0.1


@pytest.mark.parametrize("learner", LEARNERS)
def test_narrow_kernel_features_match_kernel_form(learner):
    rkhs = {"type": "rkhs", "width": 0.01}
    exact, truncated = (
        play_noisy({"type": learner, "form": form}, rkhs) for form in ("kernel", "features")
    )
    assert truncated.predictions == pytest.approx(exact.predictions, abs=1e-7)
    assert exact.bound < truncated.bound < exact.bound + 1e-3


def test_bound_includes_landmark_approximation_error(monkeypatch):
    monkeypatch.setattr("simlab.spaces.features.MAX_FEATURES", 3)
    rkhs = {"type": "rkhs", "width": 0.01, "radius": 10}
    options = SQUARED | {"adversary": {"type": "stochastic", "target": "step"}, "horizon": 300}
    game = make_record("aar", function_class=rkhs, **options)
    assert 200 < game.regret <= game.bound


@pytest.mark.parametrize("domain", ["strip", "ellipse", "disk"])
def test_analytic_kernel_matches_series_expansion(domain):
    params = {
        "strip": {"width": 1, "period": 2 * np.pi},
        "ellipse": {"axes": 2},
        "disk": {"reach": 2},
    }
    analytic = {"type": "analytic", "domain": domain, **params[domain]}
    game = play_noisy("kernel_aar", analytic, adversary={"bounds": [-1, 1]})
    x, k = game.examples[:, None], np.arange(1, 40)
    terms = {
        "strip": np.exp(1j * k * x) * np.sqrt(2 / np.cosh(2 * k)),
        "ellipse": 2 * np.cos(k * np.arccos(x)) / np.sqrt(4.0**k + 4.0**-k),
        "disk": (x / 2) ** k,
    }[domain]
    expected = predict_kernel_aar(1 + (terms @ terms.conj().T).real, game.labels, 1)
    assert game.predictions == pytest.approx(expected.clip(-1, 1), abs=1e-5)


def compute_level_variances(sizes, counts, tails, horizon):
    """Return the variance l(j) of each level, truncated within 2% of the best bound.

    Level j has `counts[j]` coefficients of magnitude at most `sizes[j]`.
    """
    variances = sizes**2 + sizes * np.sqrt(counts / horizon)
    terms = counts * (sizes**2 / variances + np.log1p(variances * horizon / counts))
    bounds = terms.cumsum() + horizon * tails * (2 + tails)
    return variances[: np.flatnonzero(bounds <= 1.02 * bounds.min())[0] + 1]


def test_holder_tree_matches_kernel_aar_on_dyadic_cells():
    game = play_noisy("kernel_aar", {"type": "holder", "order": 0.7, "constant": 2}, horizon=64)
    levels, gram = np.arange(30), 0
    changes = 2 * 2 ** (-(levels + 1) * 0.7)  # over half a cell
    sizes = np.where(levels, changes, 1)
    variances = compute_level_variances(sizes, np.minimum(2**levels, 64), changes, 64)
    for level, variance in enumerate(variances):
        cells = np.floor(game.examples * 2**level)
        gram += variance * (cells[:, None] == cells)
    assert len(variances) >= 5
    assert game.predictions == pytest.approx(
        predict_kernel_aar(gram, game.labels, 1).clip(-1, 1), abs=1e-9
    )


@pytest.mark.parametrize("dimension", [1, 2])
def test_spline_tree_matches_kernel_aar_on_local_splines(dimension):
    holder = {"type": "holder", "order": 1.5, "constant": 10}
    game = play_noisy("kernel_aar", holder, dimension, horizon=60)
    spline = BSpline.basis_element(np.arange(4.0))
    levels, gram = np.arange(20), 0
    amplitudes = 10 * 2 ** (-1.5 * levels)
    counts = np.minimum(2 ** (levels * dimension), 60) * 3**dimension
    variances = compute_level_variances(
        amplitudes + (levels == 0), counts, amplitudes / (2**1.5 - 1), 60
    )
    for level, variance in enumerate(variances):
        term = variance
        for axis in game.examples.reshape(60, -1).T:
            cells, offsets = np.divmod(axis * 2**level, 1)
            values = spline(offsets[:, None] + np.arange(3))
            term = term * (cells[:, None] == cells) * (values @ values.T)
        gram += term
    assert len(variances) >= 3
    assert game.predictions == pytest.approx(
        predict_kernel_aar(gram, game.labels, 1).clip(-1, 1), abs=1e-9
    )


def test_defensive_predictions_are_roots_of_betting_function():
    game = play_noisy({"type": "defensive", "form": "kernel"}, {"type": "rkhs", "width": 0.2})
    gram, mean, errors = (
        compute_gaussian_gram(game.examples, 0.2),
        game.predictions,
        game.labels - game.predictions,
    )
    for t, mu in enumerate(mean):
        betting_value = (mu * mean[:t] + gram[t, :t]) @ errors[:t] - (mu**2 + 1) * mu
        assert abs(betting_value) < 1e-9 or betting_value * mu > 0 == abs(mu) - 1
    assert game.bound == pytest.approx(2 * np.sqrt(2 * 2 * 100))


def test_banach_predictions_are_roots_of_betting_function():
    # The features are the coordinates divided by their maximum 4/3-norm, `scale`.
    scale = np.sqrt(3) * 3**0.25
    game = play_noisy({"type": "defensive", "power": 4}, {"type": "linear", "radius": 1 / scale}, 3)
    features = np.column_stack((game.predictions, game.examples / scale))
    sums = np.cumsum((game.labels - game.predictions)[:, None] * features, axis=0)
    for mu, betting_value in zip(
        game.predictions[1:], (np.cbrt(sums[:-1]) * features[1:]).sum(axis=1), strict=True
    ):
        assert abs(betting_value) < 1e-9 or betting_value * mu > 0 == abs(mu) - 1
    assert game.bound == pytest.approx(2 * 2**0.25 * (4 * 100 * 2) ** 0.75)


def test_banach_bound_holds_on_low_order_holder_class():
    holder = {"type": "holder", "order": 0.4, "constant": 0.05}
    for options in HARD_LABELS:
        options = options | SQUARED | {"function_class": holder, "horizon": 1500}
        game = make_record({"type": "defensive", "power": 2.6}, **options)
        assert game.regret + game.best_loss_gap[-1] <= game.bound < 1500


@pytest.mark.parametrize("radius", [1e-4, 0.3, 5])
@pytest.mark.parametrize("form", ["features", "kernel"])
def test_gradient_descent_matches_reference_recursion(form, radius):
    learner = {"type": "gradient_descent", "form": form}
    game = play_noisy(
        learner, {"type": "linear", "radius": radius}, 3, horizon=3000 if radius < 0.1 else 100
    )
    weights, loss, k = np.zeros(3), 0, 3 * radius**2
    for x, y, prediction in zip(game.examples, game.labels, game.predictions, strict=True):
        assert abs(prediction - np.clip(weights @ x, -1, 1)) < 1e-9 * radius
        error = y - weights @ x
        loss += error**2
        weights += error * x * np.sqrt(k / (k + loss / 2)) / 3
        weights /= max(np.linalg.norm(weights) / radius, 1)


CLASSES = [
    ({"type": "linear", "radius": 3}, 3),
    ({"type": "analytic"}, 1),
    ({"type": "analytic", "domain": "ellipse", "radius": 20}, 1),
    ({"type": "analytic", "domain": "disk"}, 2),
    ({"type": "rkhs"}, 1),
    ({"type": "rkhs", "kernel": "szego"}, 6),
    ({"type": "lipschitz", "constant": 5}, 1),
    ({"type": "holder", "order": 0.3}, 1),
    ({"type": "holder"}, 2),
    ({"type": "holder", "order": 1.5}, 2),
    ({"type": "sobolev"}, 1),
    ({"type": "besov", "order": 1.5, "p": 1}, 1),
    ("experts", 4),
    ("convex", 3),
    ({"type": "juntas", "coordinates": 2}, 3),
]
HARD_LABELS = [
    {"adversary": {"type": "stochastic", "target": "constant"}, "noise": "bernoulli"},
    {"adversary": {"type": "greedy", "labels": "flip"}},
    {"adversary": {"type": "greedy", "labels": "push", "target": "random", "examples": "grid"}},
]


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(("function_class", "dimension"), CLASSES)
def test_regret_is_within_bound_on_random_and_adversarial_labels(
    learner, function_class, dimension
):
    for options in HARD_LABELS:
        options = options | {"adversary": options["adversary"] | {"dimension": dimension}}
        options |= {"loss": "squared", "label_range": [-2, 5], "horizon": 200}
        game = make_record(learner, function_class=function_class, **options)
        assert game.regret + game.best_loss_gap[-1] <= game.bound


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    ("function_class", "dimension", "outputs"),
    [
        ("linear", 2, 3),
        ("rkhs", 1, 2),
        ("analytic", 1, 1),
        ({"type": "analytic", "domain": "disk"}, 2, 1),
    ],
)
def test_bounds_hold_for_vector_and_complex_labels(learner, function_class, dimension, outputs):
    shape = {"dimension": dimension, "outputs": outputs, "complex_labels": outputs < 3}
    options = SQUARED | {"function_class": function_class, "horizon": 150}
    for labels in ("flip", "push"):
        game = make_record(
            learner, adversary={"type": "vector_greedy", "labels": labels, **shape}, **options
        )
        assert 0 < game.regret + game.best_loss_gap[-1] <= game.bound
    options |= {"adversary": {"type": "vector_stochastic", **shape}, "noise": NOISE}
    unbatched = play_game(learner, use_batches=False, **options).predictions
    assert play_game(learner, **options).predictions == pytest.approx(unbatched, abs=1e-9)


def test_vector_prediction_matches_scalar_prediction_per_coordinate():
    options = {"noise": None, "label_range": [0, 1]}
    aar = {"type": "aar", "ridge": 1}
    scalar = play_noisy(aar, "linear", 2, **options).predictions
    vector = play_noisy(
        aar, "linear", 2, {"type": "vector_stochastic", "complex_labels": True}, **options
    )
    assert vector.predictions == pytest.approx(scalar * (1 + 1j))


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(("function_class", "dimension"), [CLASSES[k] for k in (1, 5, 7, 9, 10)])
def test_predictions_are_invariant_to_batching_and_units(learner, function_class, dimension):
    game = play_noisy(learner, function_class, dimension)
    unbatched = play_noisy(learner, function_class, dimension, use_batches=False)
    assert unbatched.predictions == pytest.approx(game.predictions, abs=1e-9)
    units = {"label_range": [3e6, 5e6], "noise": NOISE | {"std": 0.4e6}}
    scaled = play_noisy(learner, function_class, dimension, {"bounds": [0, 1e-9]}, **units)
    assert (scaled.predictions - 4e6) / 1e6 == pytest.approx(game.predictions, abs=1e-6)
    assert scaled.bound / 1e12 == pytest.approx(game.bound)
    timing = {"label_delay": 2, "label_drop_rate": 0.2}
    assert np.ptp(play_noisy(learner, function_class, dimension, timing=timing).predictions) > 0.1


@pytest.mark.parametrize(("ridge", "scaled_ridge"), [(None, None), (3, 3e-18)])
def test_ridge_scales_with_example_units_and_default_with_radius(ridge, scaled_ridge):
    game = play_noisy({"type": "aar", "ridge": ridge}, "linear", 2)
    large_class = {"type": "linear", "radius": 1e9}
    scaled = play_noisy(
        {"type": "aar", "ridge": scaled_ridge}, large_class, 2, {"bounds": [0, 1e-9]}
    )
    assert scaled.predictions == pytest.approx(game.predictions, abs=1e-9)
    assert scaled.bound == pytest.approx(game.bound)


@pytest.mark.parametrize("learner", ["aar", {"type": "kernel_aar", "form": "kernel"}])
def test_aar_on_experts_regresses_on_centred_columns(learner):
    rng = np.random.default_rng(0)
    labels = rng.uniform(1000, 1020, 150)
    columns = labels[:, None] + rng.normal(0, np.arange(1, 9), (150, 8))
    options = make_scripted_game(columns, labels, (900, 1100)) | {
        "loss": "squared",
        "label_range": [1000, 1020],
    }
    game = make_record(learner, function_class="experts", **options)
    gram = (columns - 1010) @ (columns - 1010).T
    expected = 1010 + predict_kernel_aar(gram, labels - 1010, 100).clip(-10, 10)
    assert play_game(learner, function_class="experts", **options).predictions == pytest.approx(
        expected
    )
    log_det = np.linalg.slogdet(np.eye(150) + gram / 100)[1]
    assert game.regret < game.bound == pytest.approx(100 * (1 + log_det))


@pytest.mark.parametrize("function_class", ["none", "monotone"])
def test_aar_without_class_features_fits_affine_function(function_class):
    unit_examples = np.random.default_rng(0).random(500)
    options = make_scripted_game(7 + unit_examples / 1000, 300 + 50 * unit_examples, (7, 7.001)) | {
        "label_range": [300, 350]
    }
    game = play_game("aar", function_class=function_class, **options)
    assert game.predictions[-100:] == pytest.approx(game.labels[-100:], abs=0.5)


def test_kernel_form_rejects_round_beyond_horizon():
    for name in LEARNERS:
        learner = play_noisy({"type": name, "form": "kernel"}, "rkhs").learner
        with pytest.raises((IndexError, ValueError)):
            learner.update(100, 0.5, 0.5)


@pytest.mark.parametrize("learner", LEARNERS)
def test_for_class_fixes_predictions_and_bound_requires_covered_class(learner):
    baseline = play_noisy(learner, {"type": "rkhs", "radius": 2})
    spec = {"type": learner, "for_class": {"type": "rkhs", "radius": 2}}
    mismatched = play_noisy(spec, "holder")
    assert mismatched.predictions == pytest.approx(baseline.predictions)
    assert mismatched.bound is None
    assert mismatched.learner.compute_class_bound() == baseline.bound
    assert play_noisy(spec, {"type": "rkhs", "radius": 1}).bound == baseline.bound
    assert play_noisy(spec, {"type": "rkhs", "radius": 2, "width": 0.1}).bound is None
    larger = play_noisy(spec, {"type": "rkhs", "radius": 8}).bound
    assert larger is None if learner == "gradient_descent" else larger > baseline.bound


@pytest.mark.parametrize("learner", ["aar", *LEARNERS])
def test_unsupported_class_or_loss_has_no_bound(learner):
    assert play_noisy(learner, "monotone").bound is None
    assert play_noisy(learner, {"type": "lipschitz", "constant": 1}, loss="absolute").bound is None


@pytest.mark.parametrize(
    ("learner", "options", "message"),
    [
        ({"type": "kernel_aar", "form": "kernel"}, {"function_class": "holder"}, "closed form"),
        ({"type": "defensive", "form": "kernel"}, {"horizon": 10**5}, "20,000 rounds"),
        ({"type": "defensive", "form": "kernel", "power": 3}, {}, "requires `power: 2`"),
        ("aar", {"adversary": {"type": "stochastic", "dimension": 10**5}}, "limit of 10,000"),
    ],
)
def test_invalid_configuration_error_includes_hint(learner, options, message):
    with pytest.raises(simlab.InputError, match=message):
        play_game(learner, **SQUARED | {"function_class": "linear"} | options)


def test_regret_on_basis_vectors_grows_as_dimension_times_log_horizon():
    adversary = {"type": "greedy", "examples": "basis", "dimension": 5}
    options = SQUARED | {"adversary": adversary, "record": {"checkpoints": [500]}, "horizon": 5000}
    game = make_record("aar", function_class="linear", **options)
    early, late = np.subtract(game.learner_loss, game.best_loss)
    assert (late - early) / np.log(10) == pytest.approx(5, abs=0.1)
