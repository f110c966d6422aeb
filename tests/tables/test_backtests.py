"""A backtest scores only predictable rounds and exposes no future data to a learner."""

from itertools import pairwise

import numpy as np
import pytest

import simlab
import support
from simlab.backtest import range_expansion
from simlab.loading.registry import get_components
from simlab.plugins.parameters import get_parameter_model

FIRST_DAY = np.datetime64("2021-01-01")


def make_daily_table(labels, **columns):
    return {"day": FIRST_DAY + np.arange(len(labels)), "y": labels, **columns}


def make_replay(data, **parameters):
    return {"type": "replay", "data": data, "time": "day", "label": "y", **parameters}


def play_game(learner, adversary, **settings):
    return simlab.play({"adversary": adversary, "learners": {"it": learner}, **settings})


def run_backtest(directory, adversary, **settings):
    return simlab.run({"adversary": adversary, **settings}, directory, jobs=1, progress=False)


@pytest.mark.parametrize(
    ("delay", "score_from", "first_scored"), [(0, None, 1), (3, None, 4), (0, 50, 49)]
)
def test_rounds_before_the_first_label_are_not_scored(tmp_path, delay, score_from, first_scored):
    walk = 100 + np.random.default_rng(0).normal(1, 1.5, 300).cumsum()
    record = {"score_from": score_from} if score_from else {}
    settings = {
        "timing": {"label_delay": delay},
        "record": record,
        "learners": {"it": "last_label"},
    }
    row = run_backtest(
        tmp_path, make_replay(make_daily_table(walk), lags="7d"), **settings
    ).summary.row(0, named=True)
    errors = (walk - np.roll(walk, delay + 1))[7 + first_scored :]
    assert row["learner_loss"] == pytest.approx(abs(errors).sum())
    assert row["mean_absolute_error"] == pytest.approx(abs(errors).mean())
    assert row["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_loss_counts_all_rounds_but_error_metrics_skip_unscored(tmp_path):
    table = make_replay(make_daily_table([10, 30, 20], x=[1, 2, 3]), example="x")
    settings = {
        "function_class": "monotone",
        "label_range": [0, 100],
        "learners": {"it": "last_label"},
    }
    row = run_backtest(tmp_path, table, **settings).summary.row(0, named=True)
    assert (row["learner_loss"], row["mean_absolute_error"]) == (40 + 20 + 10, 15)


def test_single_round_game_has_null_rmse(tmp_path):
    results = run_backtest(
        tmp_path, make_replay(make_daily_table([10, 30], x=[1, 2]), example="x"), horizon=1
    )
    assert results.summary.select("learner_loss", "rmse").rows() == [(0, None)] * 2


@pytest.mark.parametrize("record", [{"score_from": 4}, {"score_from": 0}])
def test_out_of_range_score_from_is_rejected(record):
    with pytest.raises(simlab.InputError, match="score_from"):
        play_game(
            "last_label",
            make_replay(make_daily_table([1, 2, 3], x=[1, 2, 3]), example="x"),
            record=record,
        )


def make_learner_config(name):
    fields = get_parameter_model(get_components("learner")[name]).model_fields
    return {"type": name, **{k: f.examples[0] for k, f in fields.items() if f.is_required()}}


def make_random_table(rng, row_count):
    kinds = rng.choice(["b", "d", "f"], row_count, p=[0.7, 0.25, 0.05]).astype(object)
    labels = 50 + rng.normal(0.3, 1, row_count).cumsum()
    return make_daily_table(
        labels, x=labels + rng.normal(0, 2, row_count), z=labels + 1, kind=kinds
    )


def perturb_future_rows(data, row, rng):
    data = {name: column.copy() for name, column in data.items()}
    data["y"][row:] *= rng.choice([-10, 1, 10], len(data["y"]) - row)
    data["x"][row + 1 :] *= 100
    data["kind"][[row + 1, -1]] = "a", "c"
    data["x"][row + 2] = data["y"][row + 3] = np.nan  # This also shortens the game.
    return data


REPLAY_CONFIGS = [
    {"example": ["x", "kind"], "lags": ["4d", "7d"], "calendar": "weekday"},
    {"example": ["x", "z"], "experts": True},
    {"example": "x"},
    {"lags": 4},
]


@pytest.mark.parametrize("name", get_components("learner"))
def test_future_rows_do_not_affect_earlier_predictions(name, monkeypatch):
    monkeypatch.setattr(range_expansion, "INITIAL_HORIZON", 16)
    rng, played_count, errors = np.random.default_rng(list(name.encode())), 0, []
    for replay_config, delay in zip(REPLAY_CONFIGS * 2, [0] * 4 + ["3d"] * 4, strict=True):
        data, row = make_random_table(rng, 70), int(rng.integers(20, 60))
        settings = {"timing": {"label_delay": delay}, "loss": "squared"}
        try:
            games = [
                play_game(
                    make_learner_config(name), make_replay(table, **replay_config), **settings
                )
                for table in (data, perturb_future_rows(data, row, rng))
            ]
        except simlab.InputError as error:
            errors.append(str(error))
            continue
        if games[0].learner.needs_examples():
            return
        count = games[0].labels.tolist().index(data["y"][row]) + 1
        assert games[0].predictions[:count].tolist() == games[1].predictions[:count].tolist()
        played_count += 1
    assert played_count or any(word in errors[2] for word in ("class", "forecast")), errors


@pytest.mark.parametrize("name", ["auto", "last_label", "forgetting_ridge", "ml_poly", "river"])
def test_range_free_learner_ignores_future_labels_with_function_class(name):
    data = make_random_table(np.random.default_rng(0), 80)
    perturbed = data | {"y": np.append(data["y"][:-1], 1000)}
    actual, expected = (
        play_game(
            name, make_replay(table, example=["x", "z"]), function_class="experts"
        ).predictions
        for table in (data, perturbed)
    )
    assert actual.tolist() == expected.tolist()


@pytest.mark.parametrize("name", ["auto", "constant", "dyadic_tree", "fixed_share"])
@pytest.mark.parametrize(
    ("replay_config", "delay"),
    [
        (REPLAY_CONFIGS[0], 0),
        (REPLAY_CONFIGS[0], "3d"),
        (REPLAY_CONFIGS[1], 0),
        (REPLAY_CONFIGS[1], {"type": "uniform", "high": 9}),
    ],
)
def test_batched_game_matches_per_round_game(name, replay_config, delay, monkeypatch):
    monkeypatch.setattr(range_expansion, "INITIAL_HORIZON", 16)
    rng = np.random.default_rng(1)
    adversary = make_replay(
        perturb_future_rows(make_random_table(rng, 150), 90, rng), **replay_config
    )
    settings = {"adversary": adversary, "function_class": "none", "timing": {"label_delay": delay}}
    learner = {"type": name, "of": ["last_label", "constant"]} if name == "fixed_share" else name
    if name == "dyadic_tree":
        adversary["experts"] = False
    batched, per_round = (
        support.play_game(learner, use_batches=is_batched, **settings)
        for is_batched in (True, False)
    )
    assert batched.predictions.tolist() == per_round.predictions.tolist()
    assert batched.learner.game.label_range == per_round.learner.game.label_range


class OutOfRangeLearner(simlab.Learner):
    def predict(self, t, x):
        return 1000.0


def test_prediction_range_is_enforced_only_when_configured():
    table = make_replay(make_daily_table([1, 2, 3], x=[1, 2, 3]), example="x")
    assert play_game(OutOfRangeLearner, table).learner_loss == 998 + 997
    with pytest.raises(
        simlab.GameError, match=r"OutOfRangeLearner failed in round 1 .* outside label_range"
    ):
        play_game(OutOfRangeLearner, table, label_range=[0, 10])


class InfiniteMeanLearner(simlab.Learner):
    takes_series = True

    def predict(self, t, x):
        return simlab.Draw(1.0, np.inf)


class WrongSignatureLearner(InfiniteMeanLearner):
    def predict(self, t):
        return 1.0


@pytest.mark.parametrize("learner", [InfiniteMeanLearner, WrongSignatureLearner])
@pytest.mark.parametrize("settings", [{}, {"function_class": "thresholds"}])
def test_failure_names_the_learner_and_not_its_driver(learner, settings):
    data = make_daily_table([1, 2, 3, 4], x=[1, 2, 3, 4], store=list("abab"))
    table = make_replay(data, example="x", series="store")
    with pytest.raises(simlab.GameError, match=f"^learner {learner.__name__} failed in round 1 "):
        play_game(learner, table, **settings)


def test_stored_scenario_omits_inferred_label_range(tmp_path):
    results = run_backtest(
        tmp_path, make_replay(make_daily_table([1, 2, 3], x=[1, 2, 3]), example="x")
    )
    assert results.manifest["scenario"]["label_range"] is None
    assert "hindsight" not in repr(results)


@pytest.mark.parametrize("name", ["auto", "dyadic_tree"])
def test_live_learner_matches_backtest_on_rising_prices(name):
    prices = np.exp(np.random.default_rng(0).normal(0.01, 0.01, 400).cumsum())
    full_game, prefix_game = (
        play_game(name, make_replay(make_daily_table(prices[:n]), lags=1)) for n in (400, 100)
    )
    live, predictions = simlab.learner(prefix_game), []
    for previous_price, price in pairwise(prices[99:]):
        predictions.append(live.predict(previous_price))
        live.update(previous_price, price)
    assert predictions == pytest.approx(full_game.predictions[99:], rel=1e-12)


def run_tuning(directory, data, **settings):
    """Return the value that `tune` selects, and the table of reported rounds."""
    settings |= {"learners": {"it": "constant"}, "tune": {"learners.it.value": [0, 1]}}
    results = run_backtest(
        directory, make_replay(data, example="x"), record={"rounds": True}, **settings
    )
    return results.summary["learners.it.value"][0], results.rounds


def test_tuning_uses_only_arrived_labels(tmp_path):
    # Of the pilots' 100 labels, the last 30 arrive after the first reported prediction.
    labels = np.r_[np.tile([0, 0, 1], 24)[:70], np.ones(430)]
    data = make_daily_table(labels, x=np.arange(500))
    assert run_tuning(tmp_path / "now", data)[0] == 1
    assert run_tuning(tmp_path / "late", data, timing={"label_delay": "30d"})[0] == 0
    with pytest.raises(simlab.InputError, match="no label arrives in time"):
        run_tuning(tmp_path / "never", data, timing={"label_delay": "100d"})


def test_tuning_split_keeps_rows_with_equal_time_together(tmp_path):
    data = {"day": FIRST_DAY + np.arange(52) // 4, "x": np.arange(52), "y": np.arange(52) % 2}
    assert run_tuning(tmp_path, data)[1]["example"][0] == 8


def test_future_rows_do_not_affect_tuning_or_first_prediction(tmp_path):
    rng = np.random.default_rng(0)
    data = make_random_table(rng, 207)
    settings = {
        "learners": {"it": "forgetting_ridge"},
        "tune": {"learners.it.penalty": [0.01, 1, 100], "learners.it.forgetting": [0, 0.1]},
        "timing": {"label_delay": "3d"},
        "record": {"rounds": True},
    }
    perturbed = {name: column.copy() for name, column in data.items()}
    perturbed["y"][44:] *= -10  # The reported games begin with row 47, before this label arrives.
    perturbed["kind"][-1] = "a"
    actual, expected = (
        run_backtest(tmp_path / name, make_replay(table, **REPLAY_CONFIGS[0]), **settings)
        for name, table in (("one", data), ("other", perturbed))
    )
    choices = "learners.it.penalty", "learners.it.forgetting"
    assert actual.summary.select(choices).equals(expected.summary.select(choices))
    assert actual.rounds["prediction"][0] == expected.rounds["prediction"][0]


STEPS = np.arange(700)


@pytest.mark.parametrize("name", ["forgetting_ridge", "nearest_neighbours", "auto"])
@pytest.mark.parametrize(
    ("rounded", "exact"),
    [
        (
            np.where(STEPS < 500, np.where(STEPS % 3, 0.3, 0.1 + 0.2), 0.4),
            np.where(STEPS < 500, 0.3, 0.4),
        ),
        (0.1 * np.maximum(STEPS, 2 * STEPS - 500), 0.125 * np.maximum(STEPS, 2 * STEPS - 500)),
    ],
)
def test_variance_from_rounding_error_is_treated_as_zero(name, rounded, exact):
    labels = np.random.default_rng(0).normal(20, 1, 700)
    learner = {"type": name} if name == "auto" else {"type": name, "inputs": "both"}
    actual, expected = (
        play_game(
            learner,
            make_replay(make_daily_table(labels, x=x), example="x"),
            label_range=[-1e6, 1e6],
        ).predictions
        for x in (rounded, exact)
    )
    assert abs(actual - labels)[100:].max() < 10
    assert abs(actual - labels)[100:].mean() == pytest.approx(
        abs(expected - labels)[100:].mean(), rel=0.02
    )


def test_one_hot_encoding_is_limited_to_horizon():
    rows = np.arange(60_000)
    data = {"item": rows % 9930, "y": rows % 7}
    table = {"type": "replay", "data": data, "example": "item", "categories": "item", "label": "y"}
    assert play_game("auto", table, horizon=100).examples.shape == (100, 9930)
    with pytest.raises(simlab.InputError, match="the limit of"):
        play_game("auto", table)


MONTHS = np.arange("2019-01", "2022-01", dtype="datetime64[M]")
MONTH_ENDS = MONTHS + np.timedelta64(1, "M") - np.timedelta64(1, "D")


@pytest.mark.parametrize("lag", [1, 3, 12])
@pytest.mark.parametrize(
    "days",
    [
        np.busday_offset(MONTH_ENDS, 0, "backward"),
        np.minimum(MONTHS + np.timedelta64(29, "D"), MONTH_ENDS),
    ],
)
def test_month_lag_in_monthly_table_selects_row_by_month(days, lag):
    table = make_replay({"day": days, "y": np.arange(36)}, lags="1y" if lag == 12 else f"{lag}mo")
    assert play_game("last_label", table).examples.tolist() == list(range(36 - lag))


def test_month_lag_in_daily_table_selects_exact_date():
    days = np.delete(np.arange("2021-01-31", "2021-04-01", dtype="datetime64[D]"), 10)
    game = play_game("last_label", make_replay({"day": days, "y": days.astype(int)}, lags="1mo"))
    assert game.labels[0] == np.datetime64("2021-03-01").astype(int)
    assert np.flatnonzero(np.isnan(game.examples)).tolist() == [9]


def test_date_only_label_time_is_rejected_for_hourly_rows():
    hours = np.arange("2021-03-01T00", "2021-03-04T00", dtype="datetime64[h]").astype("M8[us]")
    data = {"day": hours, "known": hours.astype("datetime64[D]"), "x": range(72), "y": range(72)}
    with pytest.raises(simlab.InputError, match=r"row 2: `label_time` has only a date.*batch"):
        play_game("last_label", make_replay(data, example="x", label_time="known"))
