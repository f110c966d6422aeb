"""Game value, regret bounds and approachability, compared with independent computations."""

import math
from itertools import product

import numpy as np
import pytest
from complexity_support import (
    UNLIMITED_BUDGET,
    LookupTableClass,
    make_lipschitz_spec,
    make_setup_and_stream,
    make_variation_spec,
)
from scipy.optimize import brentq
from scipy.stats import binom

from simlab.complexity.approachability import compute_approachability
from simlab.complexity.bounds import compute_entropy_bound
from simlab.complexity.dimensions import ClassComplexity
from simlab.complexity.measurement import compute_measures
from simlab.complexity.random_labels import (
    SamplingBudget,
    compute_fair_probability,
    estimate_regret,
    make_best_loss_scorer,
)
from simlab.complexity.scales import build_scale_table
from simlab.complexity.streams import build_committed_stream
from simlab.complexity.value import estimate_game_value, estimate_mean_game_value
from simlab.core.seeds import Seed
from support import make_setup

CONSTANT_CLASS = make_variation_spec(0)
SQUARED_CONFIG = {"loss": "squared", "label_range": [-1, 1]}


def make_grid(count):
    return np.linspace(0, 1, count)


def estimate_value(examples, function_class, budget=UNLIMITED_BUDGET, **overrides):
    return estimate_game_value(
        *make_setup_and_stream(examples, function_class, **overrides), budget
    )[0]


@pytest.mark.parametrize(
    ("function_class", "examples", "value"),
    [
        *(
            (CONSTANT_CLASS, make_grid(n), v)
            for n, v in enumerate([0.5, 0.5, 0.75, 0.75, 15 / 16], 1)
        ),
        *(("thresholds", make_grid(n), v) for n, v in enumerate([0.75, 1, 19 / 16, 11 / 8], 2)),
        ("thresholds", [0.2, 0.7, 0.2, 0.7], 7 / 8),
        ("monotone", make_grid(4), 19 / 16),
        (make_lipschitz_spec(1), make_grid(3), 9 / 8),
        (make_lipschitz_spec(1), make_grid(4), 5 / 4),
        (make_variation_spec(1), make_grid(3), 11 / 8),
        (make_variation_spec(1), make_grid(4), 13 / 8),
    ],
)
def test_value_matches_known_exact_values(function_class, examples, value):
    mean = estimate_value(examples, function_class)
    assert mean.sample_count == 0
    assert [mean.regret.low[0], mean.regret.high[0]] == pytest.approx([value, value], abs=1e-12)


def test_value_scales_with_label_range_and_ignores_scenario_loss():
    holder = {"type": "holder", "order": 1, "constant": 6}
    mean = estimate_value(make_grid(3), holder, loss="squared", label_range=[-2, 4])
    assert mean.regret.minimum[0] == pytest.approx(6 * 9 / 8)


def solve_by_induction(rows, loss, losses=0.0):
    """Compute the game value by backward induction, with predictions and labels on a grid."""
    if not len(rows):
        return -np.min(losses)
    labels, predictions = np.linspace(0, 1, 3), np.linspace(0, 1, 1281)
    future_values = [solve_by_induction(rows[1:], loss, losses + loss(rows[0], y)) for y in labels]
    return (loss(predictions[:, None], labels) + future_values).max(axis=1).min()


@pytest.mark.parametrize("loss", ["absolute", "squared", {"type": "pinball", "quantile": 0.8}])
@pytest.mark.parametrize("overshoot", [0, 0.5])
def test_bounds_bracket_value_from_backward_induction(loss, overshoot):
    rows = np.random.default_rng(1).uniform(-overshoot, 1 + overshoot, (4, 5))
    setup, stream = make_setup_and_stream(
        np.arange(4) / 10, {"type": LookupTableClass, "rows": rows.tolist()}, loss=loss
    )
    exact_value = solve_by_induction(rows, stream.game.loss)
    bounds = compute_measures(setup, "learner", UNLIMITED_BUDGET).bounds
    stream_bounds = bounds.filter(holds_for="these examples")
    lower, upper = (
        stream_bounds.filter(side="lower")["regret"].max(),
        stream_bounds.filter(side="upper")["regret"].min(),
    )
    assert lower - 1e-9 <= exact_value <= upper + 2e-3
    if loss == "absolute":
        assert lower == upper
    assert any("shattering" in source for source in bounds["source"]) == (
        loss == "absolute" and not overshoot
    )


def test_label_probability_equalizes_expected_pinball_loss():
    _, stream = make_setup_and_stream(
        [0.5], CONSTANT_CLASS, loss={"type": "pinball", "quantile": 0.8}
    )
    scorer = make_best_loss_scorer(stream.game, stream.examples, [1])
    mean = estimate_regret(
        lambda _: scorer, 1, 1, UNLIMITED_BUDGET, Seed(), compute_fair_probability(stream.game)
    )
    assert mean.regret.minimum[0] == pytest.approx(0.8 * 0.2)


def test_value_interval_has_nominal_coverage():
    high_counts = np.arange(41)
    exact_value = binom.pmf(high_counts, 40, 0.5) @ abs(high_counts - 20)

    def compute_score(high_labels):
        return (np.array([abs(high_labels.sum() - 20.0)]),) * 2

    means = [
        estimate_regret(lambda _: compute_score, 1, 40, SamplingBudget(50, 0), Seed(n))
        for n in range(200)
    ]
    assert {mean.sample_count for mean in means} == {50}
    assert (
        180
        <= sum(mean.regret.low[0] <= exact_value <= mean.regret.high[0] for mean in means)
        <= 198
    )
    sampled = estimate_value(make_grid(40), CONSTANT_CLASS).regret
    assert abs(sampled.minimum[0] - exact_value) < sampled.high[0] - sampled.low[0] < 0.3


def test_timeout_marks_estimate_as_truncated():
    mean = estimate_value(make_grid(40), "thresholds", SamplingBudget(None, -1))
    assert (mean.sample_count, mean.is_truncated) == (4, True)


def test_mean_game_value_averages_replicates_at_each_round():
    setup = make_setup(
        function_class=make_lipschitz_spec(1), adversary="stochastic", horizon=3, replicates=3
    )
    replicate_values = [
        [
            estimate_value(
                build_committed_stream(setup, n).examples[:t], make_lipschitz_spec(1)
            ).regret.minimum[0]
            for t in (2, 3)
        ]
        for n in range(3)
    ]
    assert np.ptp(replicate_values, axis=0).all()
    assert estimate_mean_game_value(
        setup, [2, 3], UNLIMITED_BUDGET
    ).regret.minimum == pytest.approx(np.mean(replicate_values, 0))


def compute_gaussian_gram(examples):
    return np.exp(-((examples[:, None] - examples) ** 2) / (2 * 0.2**2))


@pytest.mark.parametrize("radius", [0.5, 3])
def test_rkhs_value_is_bracketed_by_mean_norm(radius):
    examples, signs = make_grid(6), np.array(list(product((-1, 1), repeat=6)))
    norm = np.sqrt(((signs @ compute_gaussian_gram(examples)) * signs).sum(axis=1)).mean()
    value = estimate_value(
        examples, {"type": "rkhs", "radius": radius, "width": 0.2}, **SQUARED_CONFIG
    ).regret
    assert value.minimum[0] <= min(radius, 1) * norm <= 1.001 * value.minimum[0]
    assert radius * norm <= value.maximum[0] <= 1.02 * radius * norm


def test_rkhs_approachability_matches_closed_form():
    examples = make_grid(12)
    setup, stream = make_setup_and_stream(
        examples, {"type": "rkhs", "radius": 0.5, "width": 0.2}, **SQUARED_CONFIG
    )
    spectrum, basis = np.linalg.eigh(compute_gaussian_gram(examples))
    z = basis.T @ stream.labels
    table = compute_approachability(setup, stream, math.inf).table
    assert len(table) > 8
    for norm, low, high in table.iter_rows():
        assert low == pytest.approx(high, rel=1e-4)
        a = brentq(lambda a: ((a * z / (spectrum + a)) ** 2).mean() - high, 1e-12, 1e6)  # noqa: B023
        assert math.sqrt((spectrum * z**2 / (spectrum + a) ** 2).sum()) == pytest.approx(norm, 1e-4)


def test_class_without_norm_uses_bounded_variation_approachability():
    setup, stream = make_setup_and_stream([0.2, 0.7], "thresholds")
    approachability = compute_approachability(setup, stream, math.inf)
    norms, _, errors = approachability.table.to_numpy().T
    assert errors == pytest.approx((np.maximum(np.ptp(stream.labels) - norms, 0) / 2) ** 2)
    assert "bounded_variation" in approachability.notes[0]


def test_lipschitz_entropy_bound_matches_theorem_2_formula(monkeypatch):
    # Sampled members affect only the lower bounds, which this test does not use.
    monkeypatch.setattr("simlab.complexity.dimensions._SAMPLED_MEMBER_COUNT", 2)
    _, stream = make_setup_and_stream(
        np.tile([0, 1], 500), make_lipschitz_spec(1), **SQUARED_CONFIG
    )
    scales = build_scale_table(
        stream.game, ClassComplexity(stream.game, stream.examples, np.random.default_rng(0))
    )
    halvings = np.arange(1, 9)
    log_sizes = (halvings + 2.0**halvings) * math.log(2)
    expected = 2 * (log_sizes + 2 * np.log(halvings) + 0.498) + 4 * 1000 / 2.0**halvings
    assert scales["entropy_bound"][2:10].to_numpy() == pytest.approx(expected, abs=1e-3)
    assert next(compute_entropy_bound(scales)).regret == pytest.approx(expected.min(), abs=1e-3)
