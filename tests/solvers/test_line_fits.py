"""Tests of the univariate solvers against general solvers, closed forms and symmetries."""

import heapq

import numpy as np
import pytest
from classes.streams import LOSSES, get_exact_loss, make_pinball_loss, make_stream
from solvers.programs import solve_reference

from simlab.classes.bounded_variation import BoundedVariation, fit_variation
from simlab.classes.line import Line
from simlab.classes.lipschitz import Lipschitz, fit_lipschitz
from simlab.classes.monotone import Monotone, fit_monotone
from simlab.solvers import variation_pinball

SOLVERS = {"variation": fit_variation, "constant": fit_lipschitz, "monotone": fit_monotone}
parametrize_losses = pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
parametrize_solvers = pytest.mark.parametrize("kind", SOLVERS)


def make_parameters(kind, limit):
    return {} if kind == "monotone" else {kind: limit}


def compute_best_loss(kind, limit, examples, labels, loss):
    plugin = {"variation": BoundedVariation, "constant": Lipschitz, "monotone": Monotone}[kind]
    return get_exact_loss(plugin(**make_parameters(kind, limit)).best(examples, labels, loss))


def check_against_general_solver(kind, limit, examples, labels, loss):
    params, line = make_parameters(kind, limit), Line.of(examples, labels)
    fit = SOLVERS[kind](line, loss.shape(), **params)
    expected = solve_reference(examples, labels, loss.shape(), **params)
    assert fit.gap == 0
    assert fit.loss == pytest.approx(expected, rel=1e-7, abs=1e-6)
    assert fit.loss == pytest.approx(loss(line.by_round(fit.values), labels).sum(), abs=1e-10)
    steps, distances = np.diff(fit.values), np.diff(np.sort(examples))
    assert not steps[distances == 0].any()
    assert labels.min() - 1e-12 <= fit.values.min() <= fit.values.max() <= labels.max() + 1e-12
    if kind == "variation":
        assert np.abs(steps).sum() <= limit + 1e-11
    elif kind == "constant":
        assert (np.abs(steps) <= limit * distances + 1e-12).all()
    else:
        assert (steps >= 0).all()


@parametrize_solvers
@parametrize_losses
def test_fit_is_feasible_and_matches_reference_solver(kind, loss):
    for seed in range(49):
        limit = [0, 0.05, 0.5, 1, 4, 30, 3000][seed % 7]
        check_against_general_solver(kind, limit, *make_stream(seed), loss)


@parametrize_solvers
@parametrize_losses
def test_fit_matches_reference_on_long_stream(kind, loss):
    check_against_general_solver(kind, 2, *make_stream(4, count=600), loss)


@parametrize_solvers
@pytest.mark.parametrize("quantile", [0.001, 0.25, 0.333, 0.5, 0.975, 1 - 1e-5])
def test_fit_matches_reference_across_quantiles(kind, quantile):
    for seed in range(6):
        check_against_general_solver(kind, 1, *make_stream(seed, 40), make_pinball_loss(quantile))


@parametrize_solvers
@parametrize_losses
@pytest.mark.parametrize("pattern", ["rising", "falling", "alternating", "widening"])
def test_fit_matches_reference_on_noiseless_patterns(kind, loss, pattern):
    line, signs = np.arange(80) / 80, (-1.0) ** np.arange(80)
    labels = {"rising": line, "falling": -line, "alternating": signs, "widening": signs * line}
    check_against_general_solver(kind, 0.4, line, labels[pattern], loss)


@parametrize_solvers
@parametrize_losses
@pytest.mark.parametrize(
    ("scale", "offset", "length"), [(1e7, 0, 1), (1e-9, 0, 1e-9), (1, 2.0**40, 1), (1, -1e9, 1e12)]
)
def test_best_loss_is_invariant_to_units_and_offsets(kind, loss, scale, offset, length):
    power = 2 if loss.shape().curvature else 1
    for seed in range(6):
        examples, labels = make_stream(seed, 300)
        labels = np.round(labels * 1024) / 1024  # so that adding the offset is exact
        limit = 1.7 * scale / (length if kind == "constant" else 1)
        actual = compute_best_loss(kind, limit, examples * length, labels * scale + offset, loss)
        expected = compute_best_loss(kind, 1.7, examples, labels, loss)
        assert actual / scale**power == pytest.approx(expected, rel=1e-12, abs=1e-20)


def compute_constant_loss(labels, loss):
    return min(loss(value, labels).sum() for value in [labels.mean(), *labels])


@pytest.mark.parametrize("kind", ["variation", "constant"])
@parametrize_losses
def test_extreme_limits_give_constant_or_pointwise_fit(kind, loss):
    for seed in range(12):
        examples, labels = make_stream(seed, 50)
        pointwise_loss = sum(
            compute_constant_loss(labels[examples == x], loss) for x in set(examples)
        )
        constant_loss = compute_constant_loss(labels, loss)
        for limit, expected in [
            (0, constant_loss),
            (1e-300, constant_loss),
            (1e300, pointwise_loss),
        ]:
            actual = compute_best_loss(kind, limit, examples, labels, loss)
            assert actual == pytest.approx(expected, rel=1e-12, abs=1e-12)


@parametrize_solvers
@parametrize_losses
def test_member_labels_have_zero_best_loss(kind, loss):
    examples = np.random.default_rng(0).permutation(1024) / 1024
    assert compute_best_loss(kind, 0.5, examples, examples / 2, loss) == 0


@parametrize_losses
def test_large_lipschitz_constant_keeps_precision_at_large_examples(loss):
    """Each pair of adjacent examples is an independent problem with a closed form."""
    pairs = np.random.default_rng(0).random((20_000, 2))
    examples = np.arange(len(pairs))[:, None] + [0, 2.0**-20]
    excess = np.maximum(np.abs(np.diff(pairs)) - 0.125, 0)
    curvature, over, under = loss.shape()
    expected = (curvature * excess**2 / 2 + min(over, under) * excess).sum()
    actual = compute_best_loss("constant", 2.0**17, examples.ravel(), pairs.ravel(), loss)
    assert actual == pytest.approx(expected, rel=1e-12)


def test_fit_is_exact_when_labels_exceed_one_top_level_bitset_word():
    rng = np.random.default_rng(0)
    examples, loss = np.arange(300_000.0), LOSSES["absolute"]
    labels = rng.normal(examples / 1e5, 1)
    heap, expected = [], 0.0
    for label in labels.tolist():  # the textbook isotonic median regression
        heapq.heappush(heap, -label)
        expected += -heapq.heappushpop(heap, -label) - label
    assert compute_best_loss("monotone", 0, examples, labels, loss) == pytest.approx(
        expected, rel=1e-10
    )
    # Negating the data makes the solver pop from the opposite end of its queue.
    actual = compute_best_loss("variation", 2e4, examples, labels, loss)
    assert compute_best_loss("variation", 2e4, -examples, -labels, loss) == pytest.approx(
        actual, rel=1e-12
    )


def test_truncated_search_returns_valid_bracket(monkeypatch):
    monkeypatch.setattr(variation_pinball, "_MAX_PROBES", 1)
    gaps = []
    for seed in range(12):
        examples, labels = make_stream(seed, 90)
        loss = LOSSES["pinball"]
        actual = BoundedVariation(variation=0.5).best(examples, labels, loss)
        expected = solve_reference(examples, labels, loss.shape(), variation=0.5)
        assert actual.loss - actual.gap - 1e-7 <= expected <= actual.loss + 1e-7
        gaps.append(actual.gap)
    assert max(gaps) > 1e-3
