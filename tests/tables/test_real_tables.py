"""Unmodified third-party tables, compared with reference values from a linear program."""

from datetime import timedelta
from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml

import simlab
from support import make_record, make_setup, play_game

DATA_DIRECTORY = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA_DIRECTORY.is_dir(), reason="the real tables are not here")
SEOUL_CONFIG = {"example": "Next_Tmax", "label": "Next_Tmin"}
SEOUL_FORECAST_CONFIG = {**SEOUL_CONFIG, "forecast": "LDAPS_Tmax_lapse"}
DEMAND_CONFIG = {"example": "temperature_c", "label": "demand_gw"}
RENTALS_CONFIG = {"example": "Dew point temperature(°C)", "label": "Rented Bike Count"}
WARMING_CONFIG = {"example": "Year", "label": "J-D", "missing": ["***"]}


def make_replay(name, parameters):
    return {"type": "replay", "file": DATA_DIRECTORY / name, **parameters}


def test_bundled_bikes_best_loss_matches_reference():
    directory = files("simlab.scenarios")
    scenario = yaml.safe_load((directory / "bikes.yaml").read_text(encoding="utf-8"))
    scenario["adversary"]["file"] = str(directory / scenario["adversary"]["file"])
    del scenario["learners"]
    game = make_record(**scenario)
    assert (game.rounds, game.best_loss_gap) == ([8645], [0])
    assert game.best_loss == [pytest.approx(764527, rel=1e-12)]


@needs_data
@pytest.mark.parametrize(
    ("name", "parameters", "rounds", "variation", "best_loss"),
    [
        ("victoria-demand.csv", DEMAND_CONFIG, 17520, 6, 11183.89705855),
        ("seoul-forecasts.csv", SEOUL_CONFIG, 7725, 10, 11716.3),
        ("seoul-forecasts.csv", SEOUL_FORECAST_CONFIG, 7650, 10, 11631.9),
        ("seoul-bikes.csv", RENTALS_CONFIG, 8760, 2000, 3798833),
        ("global-temperature.csv", WARMING_CONFIG, 142, 1, 11.06),
    ],
)
def test_best_loss_matches_reference(name, parameters, rounds, variation, best_loss):
    function_class = {"type": "bounded_variation", "variation": variation}
    game = make_record(adversary=make_replay(name, parameters), function_class=function_class)
    assert game.rounds == [rounds]
    assert game.best_loss == [pytest.approx(best_loss, rel=1e-11)]


@needs_data
@pytest.mark.parametrize(("epsilon", "mistakes"), [(1, 4327), (2, 2071), (4, 267)])
def test_weather_forecast_mistake_count_matches_reference(epsilon, mistakes):
    predictor = {"type": "column", "metric": {"type": "epsilon_ball", "epsilon": epsilon}}
    game = play_game(
        adversary=make_replay("seoul-forecasts.csv", SEOUL_FORECAST_CONFIG), predictor=predictor
    )
    assert game.mistakes.sum() == mistakes


BIKES_CONFIG = {"time": ["Date", "Hour"], "label": "Rented Bike Count", "lags": ["1h", "7d"]}
WEATHER_CONFIG = {
    "example": ["Hour", "Seasons", "Holiday", "Functioning Day"],
    "calendar": "weekday",
}
STATION_CONFIG = {
    "time": "Date",
    "label": "Next_Tmax",
    "example": "station",
    "categories": "station",
}


@needs_data
@pytest.mark.parametrize(
    ("name", "parameters", "shape", "first", "last"),
    [
        (
            "seoul-bikes.csv",
            BIKES_CONFIG | WEATHER_CONFIG,
            (8592, 12),
            "2017-12-08",
            "2018-11-30T23",
        ),
        ("seoul-forecasts.csv", STATION_CONFIG, (7723, 25), "2013-06-30", "2017-08-30"),
        (
            "global-temperature.csv",
            WARMING_CONFIG | {"time": "Year", "lags": "1y"},
            (141, 2),
            "1881",
            "2021",
        ),
        (
            "victoria-demand.csv",
            DEMAND_CONFIG | {"time": "step", "lags": 48},
            (17472, 2),
            49,
            17520,
        ),
    ],
)
def test_dates_and_categories_are_parsed(name, parameters, shape, first, last):
    settings = {"adversary": make_replay(name, parameters), "function_class": "none"}
    assert play_game("last_label", **settings).examples.shape == shape
    times = make_setup(**settings).times
    assert np.array_equal(times[[0, -1]], np.array([first, last], dtype=times.dtype))


@needs_data
def test_station_backtest_with_missing_rows_matches_group_by(tmp_path):
    raw_table = pl.read_csv(
        DATA_DIRECTORY / "seoul-forecasts.csv",
        separator=";",
        decimal_comma=True,
        null_values=["NaN", ""],
        infer_schema_length=None,
    )
    data = raw_table.select(
        "station",
        "LDAPS_Tmax_lapse",
        day=pl.col("Date").str.to_date("%d/%m/%Y", strict=False),
        y="Next_Tmax",
    )
    data = (
        data.drop_nulls("day")
        .sample(fraction=0.8, seed=0, shuffle=True)
        .sort("day", maintain_order=True)
    )
    table = {"type": "replay", "data": data, "time": "day", "series": "station", "label": "y"}
    table |= {"example": "LDAPS_Tmax_lapse", "lags": ["1d", 3]}
    results = simlab.run({"adversary": table}, tmp_path, jobs=1, progress=False)

    previous_day = data.select("station", pl.col("day") + timedelta(1), yesterday="y")
    rows = data.join(previous_day, ["station", "day"], "left", maintain_order="left")
    rows = rows.with_columns(third=pl.col("y").shift(3).over("station"))
    rows = rows.drop_nulls("y")
    lags = simlab.play({"adversary": table}, "last_label").examples[:, 1:]
    assert np.array_equal(lags, rows.select("yesterday", "third").to_numpy(), equal_nan=True)
    last = rows.select(pl.col("y").shift().over("station")).to_series()
    assert results.predictions["last_label"].to_list() == last.to_list()
    auto, naive = (results.series.filter(learner=name) for name in ("auto", "last_label"))
    assert (auto["mean_absolute_error"] < naive["mean_absolute_error"]).sum() == 25
