"""Tests of `auto` and the regressors on panel data, and of the sign of predictions."""

import datetime

import numpy as np
import pytest

import simlab

LOSSES = "absolute", "squared", {"type": "pinball", "quantile": 0.8}


def play_panel(learner, labels, columns=(), *, scenario=frozendict(), **replay):
    """Play `labels`, which has a row for each day and a column for each series."""
    days, series = np.divmod(np.arange(labels.size), labels.shape[1])
    dates = [datetime.date(2025, 3, 1) + datetime.timedelta(day) for day in days.tolist()]
    examples = {f"x{index}": column.ravel() for index, column in enumerate(columns)}
    data = {"date": dates, "id": series, "y": labels.ravel(), **examples}
    replay |= {"type": "replay", "data": data, "time": "date", "series": "id", "label": "y"}
    replay |= {"example": [*examples]} if examples else {}
    return simlab.play({"adversary": replay, "learners": {"it": learner}, **scenario})


def predict_panel(learner, labels, *columns, **options):
    return play_panel(learner, labels, columns, **options).predictions.reshape(-1, labels.shape[1])


def compute_errors(learner, labels, **options):
    """Return each series' mean absolute error, with lags of 1 and 7 days."""
    predictions = predict_panel(learner, labels, lags=["1d", "7d"], **options)
    return abs(predictions - labels[-len(predictions) :])[1:].mean(axis=0)


@pytest.mark.parametrize("learner", ["auto", "forgetting_ridge", "nearest_neighbours"])
@pytest.mark.parametrize("seed", range(12))
def test_scaling_one_series_scales_its_predictions_and_changes_no_others(learner, seed):
    rng = np.random.default_rng(seed)
    shape = 70, rng.integers(2, 6)
    sizes, driver = 10 ** rng.uniform(-2, 3, shape[1]), rng.normal(5, 1, shape)
    walk = rng.normal(0, rng.uniform(0, 0.3, shape[1]), shape).cumsum(axis=0)
    weekly = np.sin(np.arange(70) * 2 * np.pi / 7)[:, None] * rng.random(shape[1])
    labels = sizes * (driver + walk + weekly + rng.normal(0, 0.2, shape) - 5 * (seed % 4 == 3))
    columns = [sizes * driver, sizes * (5 + walk)]
    columns[1][rng.random(shape) < 0.1] = np.nan
    are_forecasts, is_late = seed % 6 == 5, seed % 2
    options = {
        "scenario": {"loss": LOSSES[seed % 3], "timing": {"label_delay": "2d" if is_late else 0}},
        **({"experts": True} if are_forecasts else {"lags": ["3d", "7d"]}),
        **({"calendar": ["weekday"]} if seed % 4 < 2 and not are_forecasts else {}),
    }
    factors = np.where(np.arange(shape[1]) == rng.integers(shape[1]), 1e6, 1.0)
    # Forecast columns share the label's units; other columns may be scaled independently.
    column_factors = factors if are_forecasts or seed < 6 else 1.0
    expected = predict_panel(learner, labels, *columns, **options)
    scaled_columns = (column * column_factors for column in columns)
    scaled = predict_panel(learner, labels * factors, *scaled_columns, **options)
    assert scaled / factors / sizes == pytest.approx(expected / sizes, abs=1e-6)


@pytest.mark.parametrize("loss", LOSSES[:2])
@pytest.mark.parametrize("neighbour_noise", [0.01, 0.3])
def test_small_series_error_is_unaffected_by_large_series(neighbour_noise, loss):
    labels = np.random.default_rng(0).normal(1, [0.01, neighbour_noise], (250, 2)) * [1, 1e6]
    panel_error, single_error = (
        compute_errors("auto", table, scenario={"loss": loss})[0]
        for table in (labels, labels[:, :1])
    )
    assert panel_error < 1.1 * single_error


@pytest.mark.parametrize("loss", LOSSES[:2])
def test_level_shift_from_zero_is_tracked_within_seven_days(loss):
    labels = np.random.default_rng(0).poisson([30, 15, 80, 400], (200, 4)).astype(float)
    labels[:170, 0] = 0
    predictions = predict_panel("auto", labels, lags=["1d", "7d"], scenario={"loss": loss})
    assert predictions[-23:, 0] == pytest.approx(30, abs=15)


@pytest.mark.parametrize("loss", LOSSES[:2])
def test_random_walk_error_is_comparable_to_last_label(loss):
    rng = np.random.default_rng(0)
    steps = rng.normal(0, rng.uniform(0.002, 0.03, 8), (300, 8))
    steps[150:, 0] += rng.exponential(0.1, 150)  # hyperinflation
    steps[:, 1] *= rng.random(300) < 0.05  # a series that changes on 5% of days
    labels = np.exp(steps.cumsum(axis=0)) * 10 ** rng.uniform(-1, 4, 8)
    auto, last_label = (
        compute_errors(learner, labels, scenario={"loss": loss})
        for learner in ("auto", "last_label")
    )
    assert (auto / last_label)[2:].max() < 1.05
    assert (auto / last_label)[:2].max() < 1.25


@pytest.mark.parametrize("loss", LOSSES)
def test_prediction_is_negative_only_after_negative_label_in_series(loss):
    rng = np.random.default_rng(0)
    price = rng.normal(0, 1, (150, 2))
    labels = np.column_stack([np.maximum(5 - 8 * price[:, 0], 0).round(), 5 - 8 * price[:, 1]])
    predictions = predict_panel("auto", labels, price, scenario={"loss": loss})
    assert predictions[:, 0].min() == 0
    assert predictions[:, 1].min() < -3
    data = {"price": price[:, 0], "y": labels[:, 0]}
    replay = {"type": "replay", "data": data, "example": "price", "label": "y"}
    assert simlab.play({"adversary": replay, "loss": loss}, "auto").predictions.min() == 0


def test_negative_lag_counts_as_a_negative_label():
    replay = {"type": "replay", "data": {"y": np.full(9, -40.0)}, "label": "y", "lags": [1]}
    assert simlab.play({"adversary": replay}, "auto").predictions[0] < 0


@pytest.mark.parametrize("seed", range(3))
def test_bound_holds_on_forecasts_of_several_series(seed):
    rng = np.random.default_rng(seed)
    series = rng.integers(3, size=300)  # with distinct times, so that no label is late
    labels = rng.normal(seed - 1, 1, 300) * np.array([1, 30, 0.1])[series]
    data = {"time": np.arange(300), "id": series, "y": labels}
    data |= {"good": labels + rng.normal(0, 0.01, 300), "bad": labels + rng.normal(0, 5, 300)}
    replay = {"type": "replay", "data": data, "time": "time", "series": "id", "label": "y"}
    adversary = replay | {"example": ["good", "bad"], "experts": True}
    scenario = {"adversary": adversary, "function_class": "experts", "loss": "squared"}
    result = simlab.play(scenario | {"learners": {"it": "auto"}})
    assert result.regret <= result.bound
