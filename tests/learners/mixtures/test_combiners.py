"""Tests of the forecast combination rules against reference formulas and regret bounds."""

import itertools
import math

import numpy as np
import pytest
from combiner_support import make_forecasts, play_table

import simlab
from support import play_game

UNIT_RANGE = {"label_range": [0, 1], "experts": True}
LOSSES = {
    "absolute": ("absolute", lambda e: abs(e), np.sign),
    "squared": ("squared", lambda e: e * e, lambda e: 2 * e),
    "pinball": (
        {"type": "pinball", "quantile": 0.8},
        lambda e: np.maximum(0.2 * e, -0.8 * e),
        lambda e: 0.2 * (e > 0) - 0.8 * (e < 0),
    ),
}
RULES = ["ml_poly", "adahedge", "fixed_share", "follow_the_leader"]


def normalise_awake(weights, row):
    awake = ~np.isnan(row)
    weights = weights * awake if (weights * awake).any() else awake * 1.0
    return weights / weights.sum()


def compute_losses(weights, row, y, value):
    """Return each expert's loss; an expert with NaN advice gets the weighted mean loss."""
    losses = value(row - y)
    return np.where(np.isnan(row), np.nansum(weights * losses), losses)


def predict_ml_poly(advice, labels, value, slope):
    regrets = np.zeros((0, advice.shape[1]))
    for row, y in zip(advice, labels, strict=True):
        inverse_rates = (regrets**2).max(initial=0) + (regrets**2).sum(0)
        weights = normalise_awake(regrets.sum(0).clip(0) / np.maximum(inverse_rates, 1e-300), row)
        prediction = np.nansum(weights * row)
        yield prediction
        regrets = np.vstack([regrets, np.nan_to_num(slope(prediction - y) * (prediction - row))])


def predict_adahedge(advice, labels, value, slope):
    totals, gap = np.zeros(advice.shape[1]), 0.0
    for row, y in zip(advice, labels, strict=True):
        rate = math.log(len(row)) / gap if gap else 1e12
        all_weights = np.exp(-rate * (totals - totals.min()))
        weights = normalise_awake(all_weights, row)
        yield np.nansum(weights * row)
        losses = compute_losses(weights, row, y, value)
        shifted = all_weights @ np.exp(-rate * (losses - losses.min())) / all_weights.sum()
        gap += weights @ losses - (losses.min() - math.log(shifted) / rate)
        totals += losses


def predict_fixed_share(advice, labels, value, slope, rate=3.0, share=0.02):
    all_weights = np.full(advice.shape[1], 1 / advice.shape[1])
    for row, y in zip(advice, labels, strict=True):
        weights = normalise_awake(all_weights, row)
        yield np.nansum(weights * row)
        all_weights = all_weights * np.exp(-rate * compute_losses(weights, row, y, value))
        all_weights = (1 - share) * all_weights / all_weights.sum() + share / len(row)


def predict_follow_the_leader(advice, labels, value, slope):
    totals = np.zeros(advice.shape[1])
    for row, y in zip(advice, labels, strict=True):
        weights = normalise_awake(totals == totals[~np.isnan(row)].min(), row)
        yield np.nansum(weights * row)
        totals += compute_losses(weights, row, y, value)


@pytest.mark.parametrize("missing_rate", [0, 0.3])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "formula", [predict_ml_poly, predict_adahedge, predict_fixed_share, predict_follow_the_leader]
)
def test_rule_matches_reference_formula(formula, loss, missing_rate):
    advice, labels = make_forecasts(1, gap_fraction=missing_rate)
    loss_spec, value, slope = LOSSES[loss]
    params = {"rate": 3.0, "share": 0.02} if formula is predict_fixed_share else {}
    learner = {"type": formula.__name__.removeprefix("predict_"), **params}
    result = play_table(
        learner, advice, labels, function_class="experts", loss=loss_spec, **UNIT_RANGE
    )
    expected = list(formula(advice, labels, value, slope))
    assert result.predictions == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("rule", "function_class"),
    [
        *((rule, "experts") for rule in [*RULES, "auto"]),
        ("ml_poly", "convex"),
        ("auto", "convex"),
        ("fixed_share", {"type": "switching", "of": "experts", "switches": 2}),
        ("auto", {"type": "switching", "of": "experts", "switches": 2}),
    ],
)
def test_bound_holds_with_out_of_range_advice(rule, function_class, loss):
    for seed in range(3):
        advice, labels = make_forecasts(seed)
        # Two forecasts far outside the range, whose mean is the label.
        advice[:, :2] = labels[:, None] + np.array([-2, 2]) * (seed == 0 or advice[:, :2] - 0.5)
        result = play_table(
            rule, advice, labels, function_class=function_class, loss=LOSSES[loss][0], **UNIT_RANGE
        )
        assert result.regret <= result.bound


@pytest.mark.parametrize("rule", RULES)
def test_bound_holds_on_all_short_binary_sequences(rule):
    advice = np.tile([0.0, 1.0], (6, 1))
    for labels in itertools.product([0.0, 1.0], repeat=6):
        result = play_table(rule, advice, np.array(labels), function_class="experts", **UNIT_RANGE)
        assert result.regret <= result.bound + 1e-12


def test_only_follow_the_leader_has_linear_regret_on_alternating_labels():
    advice, labels = np.tile([0.0, 1.0], (1000, 1)), np.r_[0.75, np.arange(999) % 2]
    regret = {
        rule: play_table(rule, advice, labels, function_class="experts", **UNIT_RANGE).regret
        for rule in RULES
    }
    assert regret.pop("follow_the_leader") > 490
    assert max(regret.values()) < 2 * math.sqrt(1000)


def test_ml_poly_and_fixed_share_outperform_hedge_on_their_classes():
    labels = np.random.default_rng(0).uniform(0.3, 0.7, 2000)
    biased = labels[:, None] + [-0.1, 0.3]
    switching = labels[:, None] + np.repeat([[0, 0.3], [0.3, 0]], 1000, 0)
    for rule, advice in {"ml_poly": biased, "fixed_share": switching}.items():
        rule_loss, hedge_loss = (
            play_table(name, advice, labels, function_class="experts", **UNIT_RANGE).learner_loss
            for name in (rule, "hedge")
        )
        assert rule_loss < hedge_loss / 3


@pytest.mark.parametrize("rule", RULES)
def test_expert_weight_recovers_after_long_run_of_errors(rule):
    advice, labels = np.tile([0.0, 1.0], (300_000, 1)), np.repeat([0.0, 1.0], [100_000, 200_000])
    result = play_table(rule, advice, labels, function_class="experts", **UNIT_RANGE)
    assert result.predictions[-1] > 0.99


@pytest.mark.parametrize("rule", RULES)
def test_rule_is_scale_invariant_and_exact_on_unanimous_advice(rule):
    advice, labels = make_forecasts(2)
    unit, millions = (
        play_table(rule, advice * size, labels * size, loss="squared", experts=True).predictions
        / size
        for size in (1, 1e6)
    )
    assert millions == pytest.approx(unit, abs=1e-9)
    assert set(play_table(rule, np.full((20, 3), 0.5), labels[:20], **UNIT_RANGE).predictions) == {
        0.5
    }


@pytest.mark.parametrize("rule", RULES)
def test_mixing_sublearners_matches_mixing_prediction_columns(rule):
    sublearners, noise = (
        ["dyadic_tree", "last_label", "rank_tree"],
        {"type": "gaussian", "std": 0.1},
    )
    mixed = play_game({"type": rule, "of": sublearners}, noise=noise)
    standalone = [play_game(sublearner, noise=noise) for sublearner in sublearners]
    advice = np.column_stack([game.predictions for game in standalone])
    as_columns = play_table(rule, advice, mixed.labels, horizon=len(advice), **UNIT_RANGE)
    assert mixed.predictions == pytest.approx(as_columns.predictions, abs=1e-12)
    assert mixed.bound > standalone[2].bound


@pytest.mark.parametrize("rule", RULES)
def test_rule_rejects_zero_one_loss(rule):
    with pytest.raises(simlab.InputError, match="small error costs"):
        play_table(rule, *make_forecasts(0), loss="zero_one", experts=True)


@pytest.mark.parametrize("rule", RULES)
def test_mixing_columns_requires_experts_flag(rule):
    with pytest.raises(simlab.InputError, match="experts: true"):
        play_table(rule, *make_forecasts(0))


class CoinFlipLearner(simlab.Learner):
    def predict(self, t, x):
        return simlab.Draw(float(self.rng.integers(2)), 0.5)


@pytest.mark.parametrize("use_batches", [True, False])
def test_sampling_sublearner_sets_bound_in_expectation(use_batches):
    mixed = {"type": "mixture", "of": [CoinFlipLearner, "rank_tree"]}
    assert play_game(mixed, use_batches=use_batches).bound_in_expectation
