"""Tests of the `FunctionClass` interface of the five classes in `CLASS_SPECS`."""

from fractions import Fraction

import numpy as np
import pytest
from classes.streams import CLASS_SPECS, LOSSES, get_exact_loss, make_stream

import simlab
from simlab.core.exact import Bisection
from simlab.solvers.loss_shape import LossShape
from support import make_game

parametrize_losses = pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
parametrize_classes = pytest.mark.parametrize("spec", CLASS_SPECS, ids=lambda spec: spec["type"])
CONVEX_SPECS, ANY_LOSS_SPECS = CLASS_SPECS[:3], CLASS_SPECS[3:]


class ThresholdLoss(simlab.Loss):
    """A non-convex loss with no `shape`: 1 if the error exceeds 0.3, else 0."""

    def value(self, prediction, label):
        return abs(prediction - label) > 0.3

    def slope(self, prediction, label):
        return 0.0


class MixedShapeLoss(ThresholdLoss):
    def shape(self):
        return LossShape(1.0, 1.0, 1.0)


def build_class(spec, bounds=(0, 1), **params):
    adversary = {"type": "stochastic", "bounds": bounds}
    return make_game(function_class=spec, adversary=adversary, **params).function_class


@parametrize_classes
@parametrize_losses
def test_best_at_equals_best_on_each_prefix(spec, loss):
    function_class = build_class(spec)
    for seed, rounds in enumerate([range(1, 41)] * 6 + [[1, 7, 50, 400, 1500, 2500]] * 6):
        examples, labels = make_stream(seed, rounds[-1] + seed % 2)
        actual = function_class.best_at(examples, labels, loss, rounds)
        expected = [function_class.best(examples[:n], labels[:n], loss) for n in rounds]
        assert list(map(get_exact_loss, actual)) == pytest.approx(
            list(map(get_exact_loss, expected)), rel=1e-11
        )


@parametrize_classes
def test_samples_are_diverse_members_with_at_least_best_loss(spec):
    function_class = build_class(spec, bounds=(-2, 5), label_range=(-1, 3))
    rng = np.random.default_rng(0)
    examples = np.sort(rng.uniform(-2, 5, 200))
    tables = np.array([function_class.sample(rng)(examples) for _ in range(20)])
    assert -1 <= tables.min() < tables.max() <= 3
    assert len(np.unique(tables, axis=0)) >= 4
    for values in tables:
        steps = np.abs(np.diff(values))
        if (variation := function_class.greatest_variation()) is not None:
            assert steps.sum() <= variation + 1e-12
        if function_class.greatest_change(0.0) is not None:
            assert (steps <= list(map(function_class.greatest_change, np.diff(examples)))).all()
        labels = rng.normal(values, 0.2).clip(-1, 3)
        for loss in LOSSES.values():
            assert get_exact_loss(function_class.best(examples, values, loss)) < 1e-12
            best = get_exact_loss(function_class.best(examples, labels, loss))
            assert best <= loss(tables, labels).sum(axis=1).min() + 1e-12


@pytest.mark.parametrize("variation", [0, 0.01, 2, 40])
def test_sample_variation_equals_configured_variation(variation):
    function_class = build_class({"type": "bounded_variation", "variation": variation})
    values = function_class.sample(np.random.default_rng(0))(np.linspace(0, 1, 10**6))
    assert np.abs(np.diff(values)).sum() == pytest.approx(variation)


@pytest.mark.parametrize("parameter", ["variation", "constant"])
def test_sample_of_very_large_class_is_within_label_range(parameter):
    spec = {
        "type": {"variation": "bounded_variation", "constant": "lipschitz"}[parameter],
        parameter: 1e300,
    }
    values = build_class(spec).sample(np.random.default_rng(0))(np.linspace(0, 1, 100))
    assert 0 <= values.min() < values.max() <= 1


@pytest.mark.parametrize("loss", [*LOSSES.values(), ThresholdLoss()], ids=[*LOSSES, "miss"])
def test_thresholds_and_finite_match_enumeration(loss):
    thresholds, finite = (build_class(spec, label_range=(-1, 2)) for spec in ANY_LOSS_SPECS)
    for seed in range(36):
        examples, labels = make_stream(seed)
        steps = [np.where(examples < threshold, -1, 2) for threshold in [*examples, np.inf]]
        finite_members = [
            0.2,
            0.5,
            np.where(examples < 0.5, -1, 2),
            0.5 + 1.5 * np.sin(4 * np.pi * examples),
        ]
        for function_class, members in [(thresholds, steps), (finite, finite_members)]:
            expected = min(loss(values, labels).sum() for values in members)
            assert function_class.best(examples, labels, loss) == pytest.approx(expected)


def test_threshold_small_loss_is_exact_with_large_label_range():
    thresholds = build_class("thresholds", label_range=(0, 1e9))
    labels = np.array([0.5, 0.25, 1e9, 1e9 - 0.5])
    assert thresholds.best(np.arange(4.0), labels, LOSSES["squared"]) == 0.5625


@pytest.mark.parametrize("spec", [CLASS_SPECS[0], *CLASS_SPECS[2:4]], ids=lambda spec: spec["type"])
def test_exact_examples_are_distinguished_beyond_float_precision(spec):
    rng = np.random.default_rng(0)
    upward = rng.random(300) < 0.5
    midpoints = Bisection(upward).create_midpoints()
    fractions = np.array([Fraction(1, 3) + Fraction((-1) ** int(up), 10**40) for up in upward])
    function_class = make_game(function_class=spec, adversary="nested").function_class
    for examples in (midpoints, fractions):
        for loss in LOSSES.values():
            assert get_exact_loss(function_class.best(examples, 1.0 - upward, loss)) == 0
        values = function_class.sample(rng)(examples)
        assert get_exact_loss(function_class.best(examples, values, LOSSES["absolute"])) < 1e-12


def test_lipschitz_rejects_exact_examples():
    with pytest.raises(simlab.InputError, match="needs distances"):
        make_game(function_class=CLASS_SPECS[1], adversary="nested")


@pytest.mark.parametrize("spec", [CLASS_SPECS[0], *CLASS_SPECS[2:4]], ids=lambda spec: spec["type"])
def test_univariate_class_rejects_vector_examples(spec):
    with pytest.raises(simlab.InputError, match="on a line"):
        build_class(spec, bounds=[(0, 1), (0, 1)])


@pytest.mark.parametrize("loss", [ThresholdLoss, MixedShapeLoss])
def test_custom_loss_is_accepted_only_by_classes_that_support_any_loss(loss):
    for spec in CONVEX_SPECS:
        with pytest.raises(simlab.InputError, match=f"no exact best loss .* {loss.__name__}"):
            build_class(spec, loss=loss)
    for spec in ANY_LOSS_SPECS:
        assert isinstance(build_class(spec, loss=loss).game.loss, loss)


def test_finite_evaluates_members_on_vector_examples():
    members = [0.25, {"type": "step", "coordinate": 1}]
    finite = build_class({"type": "finite", "members": members}, bounds=[(0, 1), (0, 1)])
    examples = np.array([[0.9, 0.1], [0.1, 0.9]])
    assert finite.values(examples).tolist() == [[0.25, 0], [0.25, 1]]
    assert finite.greatest_variation() is None
    assert finite.sample(np.random.default_rng(0))(examples).shape == (2,)


def test_out_of_range_member_is_scored_unclipped_and_not_sampled():
    finite = build_class({"type": "finite", "members": [1.25, 0.5]})
    examples = np.zeros(2)
    assert finite.best(examples, np.ones(2), LOSSES["absolute"]) == 0.5
    assert {finite.sample(np.random.default_rng(seed))(examples)[0] for seed in range(9)} == {0.5}
    assert finite.greatest_variation() == finite.greatest_change(1.0) == 0


def test_member_returning_column_vector_is_rejected():
    class Column(simlab.Function):
        def __call__(self, examples):
            return examples[:, None]

    finite = build_class({"type": "finite", "members": [Column]})
    with pytest.raises(ValueError, match="dimensions"):
        finite.best(np.zeros(3), np.ones(3), LOSSES["absolute"])


@pytest.mark.parametrize(
    ("members", "message"),
    [([], "at least 1"), (["stp"], "'step'"), ([np.nan], "finite"), ([0, "random"], "draws from")],
)
def test_finite_rejects_invalid_members(members, message):
    with pytest.raises(ValueError, match=message):
        build_class({"type": "finite", "members": members})
