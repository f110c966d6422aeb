"""Tables with several series, compared with a group-by, and their backtest outputs."""

import pickle
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import river

import simlab
from simlab.learners.baselines.last_label import LastLabel

CHICK_WEIGHTS_PATH = Path(river.__file__).parent / "datasets" / "chick-weights.csv"
SHOPS_REPLAY = {
    "type": "replay",
    "time": "day",
    "series": "shop",
    "label": "y",
    "lags": ["1d", "7d"],
}


def make_shops(seed=0, *, days=60, drop_rate=0.1, missing_rate=0.0, unlabelled_days=0):
    """Return rows grouped by shop, for shops with different scales and date ranges."""
    rng, rows = np.random.default_rng(seed), []
    for shop, size in {"=1+1": 10, "007": 1000, "NA": 100, "b": 30_000}.items():
        start, stop = (0, days) if size < 500 else sorted(rng.integers([0, 40], [25, days]))
        for day in range(start, stop + unlabelled_days * (stop == days)):
            price, sky = rng.normal(), rng.choice(["sun", "rain", "fog"][: 1 + day // 20])
            y = size * (1 + 0.3 * (day % 7 == 0) - 0.1 * price + rng.normal(0, 0.02))
            missing_mask = rng.random(3) < [
                missing_rate,
                missing_rate,
                missing_rate / 2 * (day < days - 1),
            ]
            if rng.random() > drop_rate or size == 10:
                fields = zip(
                    [price, sky, y], missing_mask | [False, False, day >= days], strict=True
                )
                row_date = date(2021, 1, 1) + timedelta(day)
                rows.append(
                    [
                        row_date,
                        shop,
                        *(None if is_missing else field for field, is_missing in fields),
                    ]
                )
    return pl.DataFrame(rows, ["day", "shop", "price", "sky", "y"], orient="row")


def run_backtest(directory, data, learners=None, replay=(), **settings):
    scenario = {"adversary": SHOPS_REPLAY | {"data": data} | dict(replay), **settings}
    scenario |= {"learners": learners} if learners else {}
    return simlab.run(scenario, directory, jobs=1, progress=False)


def compute_expected_lags(data):
    """Return the labelled rows with their lags and the previous label of the same shop."""
    for days in (1, 7):
        earlier = data.select(
            "shop", pl.col("day") + timedelta(days), pl.col("y").alias(f"{days}d")
        )
        data = data.join(earlier, ["shop", "day"], "left", maintain_order="left")
    data = data.drop_nulls("y").with_columns(last=pl.col("y").shift().over("shop"))
    return data.sort("day", maintain_order=True)


@pytest.mark.parametrize("seed", range(3))
def test_lags_and_baselines_match_group_by(tmp_path, seed):
    data = make_shops(seed, missing_rate=0.2)
    results = run_backtest(tmp_path, data, replay={"example": "price"}, record={"rounds": True})
    expected, rounds = compute_expected_lags(data), results.rounds.filter(learner="auto")
    assert rounds["time"].dt.date().equals(expected["day"])
    assert rounds["series"].equals(expected["shop"])
    examples = np.array(rounds["example"].to_list())
    assert np.array_equal(examples, expected.select("price", "1d", "7d").to_numpy(), equal_nan=True)

    seasonal = pl.when(pl.col("last").is_not_null()).then(pl.coalesce("7d", "last"))
    assert results.predictions.columns == [
        "time",
        "shop",
        "label",
        "auto",
        "last_label",
        "seasonal",
    ]
    assert (
        results.predictions.drop("auto").rows()
        == expected.select("day", "shop", "y", "last", seasonal).rows()
    )

    errors = expected.drop_nulls("last").with_columns(error=(pl.col("y") - pl.col("last")).abs())
    summary = results.summary.row(by_predicate=pl.col("learner") == "last_label", named=True)
    assert summary["mean_absolute_error"] == pytest.approx(errors["error"].mean())
    assert summary["learner_loss"] == pytest.approx(sum_round_losses(results, "last_label"))
    series_errors = results.series.filter(learner="last_label").select(
        "shop", "mean_absolute_error"
    )
    means = errors.group_by("shop").agg(pl.mean("error"))
    assert dict(series_errors.rows()) == pytest.approx(dict(means.rows()))


def sum_round_losses(results, learner):
    return results.rounds.filter(learner=learner)["learner_loss"].sum()


def test_row_lag_stays_within_series():
    data = pl.read_csv(CHICK_WEIGHTS_PATH).sample(fraction=0.8, seed=0, shuffle=True).sort("time")
    table = {"type": "replay", "data": data, "time": "time", "series": ["diet", "chick"]}
    table |= {"label": "weight", "example": "time", "lags": [1, 2]}
    lags = {f"lag {n}": pl.col("weight").shift(n).over("chick") for n in (1, 2)}
    expected = data.with_columns(**lags)
    auto, last = (
        simlab.play({"adversary": table, "learners": {"it": name}})
        for name in ("auto", "last_label")
    )
    assert np.array_equal(last.examples, expected.select("time", *lags), equal_nan=True)
    errors = (expected["weight"] - expected["lag 1"]).abs()
    is_first = expected["chick"].is_first_distinct()
    assert last.learner_loss == errors.filter(~is_first).sum()
    assert auto.learner_loss < 0.7 * last.learner_loss


def test_label_does_not_leak_to_other_series_on_same_day():
    data = make_shops().sort("day", maintain_order=True)
    is_later = pl.col("day") >= date(2021, 2, 5)
    changed = data.with_columns(y=pl.when(is_later).then(-pl.col("y")).otherwise("y"))
    original, modified = (
        simlab.play({"adversary": SHOPS_REPLAY | {"data": d}}) for d in (data, changed)
    )
    count = (compute_expected_lags(data)["day"] <= date(2021, 2, 5)).sum()
    assert original.predictions[:count].tolist() == modified.predictions[:count].tolist()
    assert original.predictions[count] != modified.predictions[count]


def test_duplicate_times_suggest_series_parameter(tmp_path):
    parameters = {"series": [], "lags": [], "example": "price"}
    assert "as `series`" in repr(run_backtest(tmp_path, make_shops(), replay=parameters))
    for lag in (2, "1d"):
        with pytest.raises(simlab.InputError, match="in `series`"):
            run_backtest(tmp_path, make_shops(), replay=parameters | {"lags": lag})


def test_incomplete_rows_are_kept_unless_learner_requires_values(tmp_path):
    data, parameters = make_shops(missing_rate=0.2), {"example": ["price", "sky"]}
    rows = compute_expected_lags(data)
    assert (
        run_backtest(tmp_path, data, replay=parameters).summary["horizon"].to_list()
        == [len(rows)] * 3
    )
    learners = {"auto": "auto", "tree": "dyadic_tree"}
    complete_count = len(rows.drop_nulls(["price", "sky", "1d", "7d"]))
    assert (
        run_backtest(tmp_path, data, learners, parameters).summary["horizon"].to_list()
        == [complete_count] * 2
    )
    game = simlab.play(
        {"adversary": SHOPS_REPLAY | parameters | {"data": data}, "learners": learners}, "auto"
    )
    assert len(game.labels) == complete_count
    with pytest.raises(simlab.InputError, match="keep_incomplete: the learner 'tree' needs every"):
        run_backtest(tmp_path, data, learners, parameters | {"keep_incomplete": True})


@pytest.mark.parametrize(("delay", "lags"), [(0, ["1d", "7d"]), ("2d", ["3d"])])
@pytest.mark.parametrize("learner", ["auto", "dyadic_tree"])
def test_unlabelled_final_rows_match_labelled_predictions(tmp_path, learner, delay, lags):
    full_table = make_shops(drop_rate=0)
    is_last = pl.col("day") == full_table["day"].max()
    settings = {
        "replay": {"example": ["price", "sky"], "lags": lags},
        "timing": {"label_delay": delay},
    }
    expected = run_backtest(tmp_path / "whole", full_table, {"it": learner}, **settings).predictions
    for is_unlabelled in (is_last, is_last & (pl.col("shop") == "=1+1")):
        data = full_table.with_columns(y=pl.when(~is_unlabelled).then("y"))
        results = run_backtest(tmp_path / "blank", data, {"it": learner}, **settings)
        predictions = results.next_predictions
        assert len(predictions) == data["y"].null_count()
        assert predictions["it"].to_list() == pytest.approx(
            predictions.join(expected, ["time", "shop"], maintain_order="left")[
                "it_right"
            ].to_list(),
            rel=1e-9,
        )
        assert f"{predictions['it'][0]:.5g}" in repr(results).partition("Next predictions")[2]


def test_subclass_overriding_predict_receives_no_missing_values():
    class PriceLearner(LastLabel):
        def predict(self, t, x):
            return float(x[0])

    table = SHOPS_REPLAY | {"data": make_shops(missing_rate=0.2), "example": "price"}
    game = simlab.play({"adversary": table, "learners": {"it": PriceLearner}})
    assert game.predictions.tolist() == game.examples[:, 0].tolist()


def test_user_names_are_preserved_as_text_in_predictions(tmp_path):
    data = make_shops(unlabelled_days=2).rename({"shop": "label"})
    learners = {"=cmd()": "last_label", "time": "constant", "[bold]x": "auto"}
    results = run_backtest(tmp_path, data, learners, {"series": "label"})
    header, *lines = (tmp_path / "predictions.csv").read_text().splitlines()
    assert header == "time,label_,label,'=cmd(),time_,[bold]x"
    assert lines[-2].startswith("2021-03-03,'=1+1,,")
    assert results.predictions.columns[3] == "=cmd()"
    assert set(results.predictions["label_"]) == {"=1+1", "007", "NA", "b"}
    assert "[bold]x" in repr(results).partition("Next predictions")[2]


def test_sweep_points_have_same_learners_and_separate_rows(tmp_path):
    sweep = {"adversary.lags": [["7d"], []], "adversary.label": ["y", ["y", "z"]]}
    data = make_shops(unlabelled_days=1).with_columns(z=-pl.col("y"))
    results = run_backtest(
        tmp_path / "a", data, replay={"example": "price"}, sweep={"adversary.lags": [["7d"], []]}
    )
    assert results.summary["learner"].to_list() == ["auto", "last_label", "seasonal"] * 2
    assert results.comparison["baseline"].to_list() == ["seasonal"] * 2 + ["last_label"] * 2
    learners = {"week": {"type": "last_label", "lag": "longest"}}
    rows = run_backtest(
        tmp_path / "b", data, learners, {"example": "price"}, sweep=sweep, loss="squared"
    ).predictions
    pairs = rows.drop_nulls("week: z")
    assert pairs["week: z"].to_list() == (-pairs["week: y"]).to_list()
    assert pairs["week: y"].to_list() == rows["week"].drop_nulls().to_list()


def test_seasonal_baseline_predicts_configured_lag():
    def play_with_lag(lag):
        learner = {"type": "last_label", "lag": lag}
        table = SHOPS_REPLAY | {"data": make_shops(), "keep_incomplete": False}
        return simlab.play({"adversary": table, "learners": {"it": learner}})

    assert (
        play_with_lag("1w").learner_loss
        == play_with_lag("longest").learner_loss
        < play_with_lag("1d").learner_loss
    )
    with pytest.raises(simlab.InputError, match="14d is not one of the table's `lags`"):
        play_with_lag("14d")


LIVE_REPLAY = SHOPS_REPLAY | {
    "example": ["day", "price", "sky"],
    "calendar": ["weekday"],
    "lags": [2, "1d", "7d"],
}


@pytest.mark.parametrize("learner", ["auto", {"type": "last_label", "lag": "7d"}, "dyadic_tree"])
@pytest.mark.parametrize("as_text", [False, True])
def test_live_predictions_from_dated_rows_match_replay(tmp_path, learner, as_text):
    data = make_shops(1, missing_rate=0.15).sort("day", maintain_order=True)
    expected = run_backtest(tmp_path, data, {"it": learner}, LIVE_REPLAY).predictions.drop_nulls()
    first, later = (
        data.filter(pl.col("day") < date(2021, 1, 15)),
        data.filter(pl.col("day") >= date(2021, 1, 15)),
    )
    live = simlab.learner(
        simlab.play({"adversary": LIVE_REPLAY | {"data": first}, "learners": {"it": learner}})
    )
    predictions = {}
    for day in later.partition_by("day"):
        live = pickle.loads(pickle.dumps(live))
        rows = day.with_columns(
            pl.col("day").dt.to_string("%d %b %Y") if as_text else "day"
        ).to_dicts()
        for row in rows:
            # Skip rows that the replay drops, because they would expand the tree's ranges.
            if learner != "dyadic_tree" or (day["day"][0], row["shop"]) in expected[:, :2].rows():
                predictions[day["day"][0], row["shop"]] = live.predict(
                    row | {"y": None, "weekday": 0}
                )
        for row in rows:
            live.update(row, row["y"])
    expected = expected.filter(pl.col("time") >= date(2021, 1, 15))
    assert len(expected) > 30
    assert [predictions[key] for key in expected[:, :2].rows()] == expected["it"].to_list()


def make_daily_learner(**settings):
    data = {"day": np.datetime64("2021-01-01") + np.arange(31), "y": np.arange(31.0)}
    table = {"type": "replay", "data": data, "time": "day", "label": "y", "calendar": "weekday"}
    learners = {"it": {"type": "last_label", "lag": "longest"}}
    return simlab.learner(
        simlab.play({"adversary": table | {"lags": "2d"}, "learners": learners, **settings})
    )


def test_lag_with_pending_label_is_rejected():
    live = make_daily_learner()
    before = pickle.dumps(live)
    with pytest.raises(simlab.InputError, match="label of 2021-02-01, which has not arrived"):
        live.predict({"day": "2021-02-03"})
    assert pickle.dumps(live) == before
    assert [live.predict({"day": f"2021-02-0{n}"}) for n in (1, 2, 1)] == [29, 30, 29]
    with pytest.raises(simlab.InputError, match="label of 2021-02-01, which has not arrived"):
        live.predict({"day": "2021-02-03"})
    live.update({"day": "2021-02-01"}, 100)
    live.update({"day": "2021-02-02"}, None)
    assert [live.predict({"day": f"2021-02-0{n}"}) for n in (3, 4)] == [100, 100]
    with pytest.raises(simlab.InputError, match="each row once, and in time order"):
        live.update({"day": "2021-02-01"}, 5)


def test_delayed_label_stays_pending_in_live_learner():
    live = make_daily_learner(timing={"label_delay": "1d"})
    assert live.predict({"day": "2021-02-01"}) == 29
    with pytest.raises(simlab.InputError, match="label of 2021-01-31, which has not arrived"):
        live.predict({"day": "2021-02-02"})
    live.update({"day": "2021-01-31"}, 77)
    assert live.predict({"day": "2021-02-02"}) == 77


def test_explicit_lag_and_calendar_values_are_accepted_and_validated():
    live = make_daily_learner()
    assert live.predict({"weekday": 1, "y lag 2d": 5}) == live.predict([1, 5]) == 5
    with pytest.raises(simlab.InputError, match="weekday 0 is not within 1 to 7"):
        live.predict({"weekday": 0, "y lag 2d": 5})


@pytest.mark.parametrize(
    "date_format", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y %H:%M", "%Y-%m-%d %H:%M+01:00"]
)
def test_live_date_is_parsed_with_table_format(date_format):
    days = [(date(2021, 1, 1) + timedelta(n)).strftime(date_format) for n in range(32)]
    table = {"type": "replay", "data": {"day": days[:31], "y": range(31)}, "time": "day"}
    table |= {"label": "y", "lags": "7d"}
    live = simlab.learner(simlab.play({"adversary": table}, "seasonal"))
    assert live.predict({"day": days[31]}) == 24
    if "+" in date_format:
        with pytest.raises(simlab.InputError, match="dates with a time zone"):
            live.predict({"day": "2021-02-01 00:00"})
