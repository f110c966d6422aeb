"""Tests of `auto` on synthetic tables with a known irreducible error."""

import numpy as np
import pytest
from combiner_support import make_forecasts, play_table

import simlab
from simlab.compiler.native import is_jit_enabled
from simlab.learners.baselines.running_quantile import RUNNING_QUANTILE

ROUND_COUNT = 3000


def make_table(kind):
    """Return the examples, the labels, and the irreducible noise in the labels."""
    rng = np.random.default_rng(0)
    examples, noise = rng.random((ROUND_COUNT, 4)), rng.normal(0, 1, ROUND_COUNT)
    signal = {
        "linear": examples @ [30, -20, 5, 0],
        "curved": 10 * np.sin(6 * examples[:, 0]) * examples[:, 1],
        "random walk": np.cumsum(noise) - noise,
        "drifting": 10 * np.cos(np.arange(ROUND_COUNT) / 300) * examples[:, 0],
    }[kind]
    return examples, signal + noise, noise


def compute_rms(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.mark.parametrize("kind", ["linear", "curved", "random walk", "drifting"])
def test_error_is_near_noise_level(kind):
    examples, labels, noise = make_table(kind)
    errors = play_table("auto", examples, labels, loss="squared").predictions - labels
    assert compute_rms(errors[1000:]) < 1.25 * compute_rms(noise[1000:])


@pytest.mark.parametrize("loss", ["absolute", "squared"])
def test_predictions_are_invariant_to_units(loss):
    examples, labels, _ = make_table("curved")
    baseline = play_table("auto", examples[:300] + 1000, labels[:300], loss=loss).predictions
    scaled = play_table("auto", (examples[:300] + 1000) * 1e6, labels[:300] * 1e6, loss=loss)
    assert scaled.predictions / 1e6 == pytest.approx(baseline, abs=1e-6)


def test_later_rows_do_not_affect_earlier_predictions():
    examples, labels, _ = make_table("curved")
    examples[500:] *= 50
    short, long = (
        play_table("auto", examples[:rounds], labels[:rounds], label_range=[-20, 20]).predictions
        for rounds in (500, 2000)
    )
    assert np.array_equal(short, long[:500])


@pytest.mark.parametrize("loss", ["absolute", "squared"])
@pytest.mark.parametrize(
    "fault", ["feature outlier", "label outlier", "constant column", "late labels"]
)
def test_error_is_robust_to_outliers_constant_columns_and_delays(fault, loss):
    examples, labels, noise = make_table("linear")
    if fault == "feature outlier":
        examples[500, 0], examples[700, 1] = 1e12, -9999
    elif fault == "label outlier":
        labels[500] = 1e9
    elif fault == "constant column":
        examples = np.column_stack(
            [examples, np.zeros(ROUND_COUNT), np.full(ROUND_COUNT, 0.1), examples]
        )
    delay = {"type": "geometric", "mean": 24} if fault == "late labels" else 0
    errors = play_table("auto", examples, labels, loss=loss, delay=delay).predictions - labels
    assert compute_rms(errors[1500:]) < 1.25 * compute_rms(noise[1500:])


@pytest.mark.parametrize("loss", ["absolute", "squared"])
@pytest.mark.parametrize("row", [0, 1, 500])
@pytest.mark.parametrize("column", ["cell", "label"])
@pytest.mark.parametrize("learner", ["auto", "forgetting_ridge"])
def test_error_recovers_within_100_rows_of_outlier(learner, column, row, loss):
    examples, labels, _ = make_table("linear")
    clean = play_table(learner, examples, labels, loss=loss).predictions - labels
    (examples[:, 0] if column == "cell" else labels)[row] = 1e10
    errors = play_table(learner, examples, labels, loss=loss).predictions - labels
    for rounds in (slice(row + 100, row + 300), slice(row + 300, None)):
        assert compute_rms(errors[rounds]) < 1.1 * compute_rms(clean[rounds])


@pytest.mark.parametrize("loss", ["absolute", "squared"])
@pytest.mark.parametrize("delay", [0, 6])
@pytest.mark.parametrize("kind", ["many zeros", "random walk", "weekly walk", "outliers"])
def test_error_is_near_best_naive_baseline(kind, delay, loss):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=1400)
    labels = {
        "many zeros": rng.exponential(5, 1400) * (rng.random(1400) < 0.2),
        "random walk": noise.cumsum(),
        "weekly walk": noise.reshape(-1, 7).cumsum(axis=0).ravel(),
        "outliers": rng.standard_t(2, 1400),
    }[kind]
    replay = {"type": "replay", "data": {"y": labels}, "label": "y", "lags": [7]}
    scenario = {"adversary": replay, "loss": loss, "timing": {"label_delay": delay}}
    errors = (simlab.play(scenario, "auto").predictions - labels[7:])[delay + 1 :]
    rounds = np.arange(delay + 8, 1400)
    medians = [np.median(labels[7 : t - delay]) for t in rounds]
    compute_error = compute_rms if loss == "squared" else lambda errors: abs(errors).mean()
    baselines = labels[rounds - delay - 1], labels[rounds - 7], medians
    assert compute_error(errors) < 1.03 * min(
        compute_error(baseline - labels[rounds]) for baseline in baselines
    )


def test_panel_with_mixed_scales_and_missing_values_is_learnt():
    rng, (days, shops) = np.random.default_rng(0), np.divmod(np.arange(200 * 30), 200)
    sizes, offer = 10 ** rng.uniform(0, 6, 200)[shops], 1.0 * (rng.random(len(days)) < 0.3)
    noise = rng.normal(0, 0.02, len(days))
    labels, is_known = sizes * (1 + offer / 2 + noise), rng.random(len(days)) < 0.9
    data = {"day": days, "shop": shops, "offer": np.where(is_known, offer, np.nan), "y": labels}
    replay = {"type": "replay", "data": data, "time": "day", "series": "shop", "label": "y"}
    game = simlab.play({"adversary": replay | {"example": "offer"}}, "auto")
    errors = abs(game.predictions - labels) / sizes
    for mask in (sizes < 100, sizes > 10_000):  # `last_label` has a relative error of 0.22.
        assert errors[mask & is_known & (days > 15)].mean() < 0.08


def test_running_median_uses_last_128_labels():
    labels = np.random.default_rng(0).integers(0, 40, 400) * 1.0
    result = play_table(RUNNING_QUANTILE, labels[:, None] * 0, labels)
    windows = (np.sort(labels[max(t - 128, 0) : t]) for t in range(1, 400))
    assert result.predictions[1:].tolist() == [window[len(window) // 2] for window in windows]


def test_auto_is_compiled_and_recorded_weights_sum_to_one():
    examples, labels, _ = make_table("curved")
    auto = play_table("auto", examples, labels).learner
    assert all(map(is_jit_enabled, [auto, *auto.parts, *auto.parts[0].parts]))
    weights = auto.recorded_by_round()["weights"]
    assert np.sum([np.asarray(row) for row in weights.values()], axis=0) == pytest.approx(1)


@pytest.mark.parametrize("missing_rate", [0, 0.2])
def test_loss_on_expert_advice_is_comparable_to_ml_poly(missing_rate):
    for seed in range(3):
        advice, labels = make_forecasts(seed, rounds=2000, gap_fraction=missing_rate)
        auto, ml_poly = (
            play_table(name, advice, labels, function_class="experts", loss="squared").learner_loss
            for name in ("auto", "ml_poly")
        )
        assert auto <= 1.01 * ml_poly


def test_table_above_regression_column_limit_has_finite_loss():
    examples = np.random.default_rng(0).random((50, 600))
    assert np.isfinite(play_table("auto", examples, examples[:, 0]).learner_loss)
