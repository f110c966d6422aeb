"""Lags and delayed labels never expose a label before its arrival time."""

import random
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import simlab
from simlab import InputError
from simlab.core.errors import GameError
from simlab.delays import UniformDelay
from support import make_setup, play_game

START_TIME = datetime(2021, 3, 1)


def make_hourly_replay(hours, labels=None, label_delays=None, **parameters):
    """Return the `replay` spec of an hourly table. By default each label equals its hour."""
    data = {
        "when": [START_TIME + timedelta(hours=hour) for hour in hours],
        "known": [
            START_TIME + timedelta(hours=h + (label_delays[h] if label_delays else 0))
            for h in hours
        ],
        "kind": ["odd" if hour % 2 else "even" for hour in hours],
        "x": [float(hour) for hour in hours],
        "y": labels or list(hours),
    }
    return {"type": "replay", "data": data, "time": "when", "label": "y", **parameters}


class SpyLearner(simlab.Learner):
    """A learner that records each round's example and the labels received before that round."""

    def start(self):
        self.rounds, self.arrived_labels = [], set()

    def predict(self, t, x):
        self.rounds.append((np.atleast_1d(x).tolist(), set(self.arrived_labels)))
        return self.game.label_middle

    def update(self, t, x, y):
        self.arrived_labels.add(y)


class ExampleSumLearner(simlab.Learner):
    """A learner whose prediction depends on every coordinate of the example."""

    def predict(self, t, x):
        return float(x.sum() % 9)


def test_lags_accept_row_counts_and_durations():
    hours = [0, 1, 2, 4, 5, 6, 7]
    game = play_game(
        adversary=make_hourly_replay(hours, lags=[1, "2h"], keep_incomplete=False),
        function_class="none",
    )
    assert game.game.columns == ("y lag 1", "y lag 2h")
    assert game.labels.tolist() == [2, 4, 6, 7]
    assert game.examples.tolist() == [[1, 0], [2, 2], [5, 4], [6, 5]]
    assert game.game.label_range == (0, 7)
    notes = make_setup(adversary=make_hourly_replay(hours, lags="2h")).metadata.notes
    assert "data: left out 3 rows that lack a lag." in notes


def test_row_lag_counts_dropped_rows(tables):
    content = "x,y\n1,10\n,20\n3,30\n4,\n5,50\n6,60\n"
    assert tables.read_columns(content, lags=1) == [[3, 6], [20, 50], [30, 60]]
    assert "line 3: 20 in column 'y' is outside" in tables.get_error(content, (25, 60), lags=1)


def test_row_slice_keeps_lags_and_range_of_full_table():
    game = play_game(
        adversary=make_hourly_replay(range(9), lags=2, rows=[3, None]), timing={"label_delay": "1h"}
    )
    assert (game.labels.tolist(), game.game.label_range) == ([5, 6, 7, 8], (0, 8))


ARRIVAL_PREDICATES = {
    0: lambda sent, now: True,
    "0h": lambda sent, now: sent < now,
    "5h": lambda sent, now: sent + 5 < now,
    "90min": lambda sent, now: sent + 1.5 < now,
    "1d": lambda sent, now: sent + 24 < now,
    ("batch", "1d"): lambda sent, now: sent // 24 < now // 24,
    ("batch", "6h"): lambda sent, now: sent // 6 < now // 6,
}


def to_delay_config(delay):
    return {"type": delay[0], "every": delay[1]} if isinstance(delay, tuple) else delay


@pytest.mark.parametrize("label_time", [None, "known"])
@pytest.mark.parametrize("delay", ARRIVAL_PREDICATES)
def test_label_arrival_follows_timestamps_despite_gaps(delay, label_time):
    rng = random.Random(str(delay))
    hours, label_delays = sorted(rng.sample(range(80), 50)), rng.choices(range(-1, 9), k=80)
    adversary = make_hourly_replay(
        hours, label_delays=label_delays, example="x", label_time=label_time
    )
    game = play_game(
        SpyLearner, adversary=adversary, timing={"label_delay": to_delay_config(delay)}
    )
    for (now,), arrived in game.learner.rounds:
        available_hours = [
            h for h in hours if h < now and (not label_time or h + label_delays[h] < now)
        ]
        assert arrived == {hour for hour in available_hours if ARRIVAL_PREDICATES[delay](hour, now)}


@pytest.mark.parametrize(("rounds", "duration"), [(24, "24h"), (("batch", 24), ("batch", "1d"))])
def test_duration_delay_equals_round_delay_without_gaps(rounds, duration):
    adversary = make_hourly_replay(range(80), example="x")
    by_rounds, by_duration = (
        play_game(
            SpyLearner, adversary=adversary, timing={"label_delay": to_delay_config(delay)}
        ).learner.rounds
        for delay in (rounds, duration)
    )
    assert by_rounds == by_duration
    assert by_rounds[48][1] == set(range(24 if rounds == 24 else 48))


@pytest.mark.parametrize("seed", range(40))
def test_game_is_rejected_iff_lag_leaks_label(seed):
    rng = random.Random(seed)
    hours, label_delays = sorted(rng.sample(range(70), 62)), rng.choices(range(4), k=70)
    delay = rng.choice([*ARRIVAL_PREDICATES, 1, 4, ("batch", 3)])
    lag, label_time = rng.choice([1, 2, 5, 26, "2h", "6h", "24h", "25h"]), rng.random() < 0.3
    parameters = {
        "label_delays": label_delays,
        "example": "x",
        "label_time": "known" if label_time else None,
    }
    parameters["keep_incomplete"] = False
    settings = {"timing": {"label_delay": to_delay_config(delay)}, "function_class": "none"}

    if isinstance(lag, int):
        source = dict(zip(hours[lag:], hours, strict=False))
    else:
        source = {hour: hour - int(lag[:-1]) for hour in hours if hour - int(lag[:-1]) in hours}
    # The same rounds without lags give the arrival time of each label.
    rounds = play_game(
        SpyLearner, adversary=make_hourly_replay(list(source), **parameters), **settings
    ).learner.rounds
    has_leak = any(
        source[now] in source and source[now] not in arrived for (now,), arrived in rounds
    )
    for now, sent in source.items():
        has_leak |= delay in ARRIVAL_PREDICATES and not ARRIVAL_PREDICATES[delay](sent, now)
        has_leak |= label_time and sent + label_delays[sent] >= now

    if has_leak:
        with pytest.raises(InputError, match="would show"):
            make_setup(adversary=make_hourly_replay(hours, lags=lag, **parameters), **settings)
    else:
        game = play_game(adversary=make_hourly_replay(hours, lags=lag, **parameters), **settings)
        assert game.examples.tolist() == [list(pair) for pair in source.items()]


@pytest.mark.parametrize("learner", ["last_label", ExampleSumLearner])
@pytest.mark.parametrize("delay", [0, "3h", {"type": "uniform", "high": 3}, ("batch", "4h")])
def test_label_change_has_no_effect_before_arrival(learner, delay):
    labels = random.Random(0).choices(range(10), k=60)
    parameters = {"example": ["when", "kind"], "calendar": ["hour"], "lags": [4, "6h"]}
    settings = {"timing": {"label_delay": to_delay_config(delay)}, "function_class": "none"}
    original, modified = (
        play_game(
            learner,
            adversary=make_hourly_replay(range(60), values, **parameters),
            label_range=[0, 9],
            **settings,
        )
        for values in (labels, labels[:36] + [9 - label for label in labels[36:]])
    )
    first_changed = 36 - 6
    assert original.labels[first_changed] != modified.labels[first_changed]
    assert np.array_equal(
        original.examples[: first_changed + 4], modified.examples[: first_changed + 4]
    )
    unaffected_count = first_changed + (4 if delay in ("3h", ("batch", "4h")) else 1)
    assert np.array_equal(
        original.predictions[:unaffected_count], modified.predictions[:unaffected_count]
    )
    assert not np.array_equal(original.predictions, modified.predictions)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"learner": "rank_tree"}, "sees examples before their rounds"),
        ({"predictor": "perfect"}, "sees examples before their rounds"),
        ({"predictor": {"type": "faulty", "error_rate": 0.1}}, "sees examples before"),
        ({"timing": {"label_delay": 3}}, "in round 4, `lags` would show a label"),
        ({"timing": {"label_delay": {"type": "uniform", "high": 3}}}, "not yet arrived"),
        ({"timing": {"label_delay": {"type": "geometric", "mean": 0.1}}}, "no maximum delay"),
        ({"timing": {"label_drop_rate": 0.01}}, "labels that are dropped"),
        ({"noise": {"type": "gaussian", "std": 1}}, "noise: `lags` would show"),
        ({"adversary": make_hourly_replay(range(20), lags=3, shuffle=True)}, "in time order"),
        (
            {"adversary": make_hourly_replay(range(20), lags=3, example="x", forecast="x")},
            "not yet known",
        ),
        ({"adversary": make_hourly_replay(range(20), lags=20)}, "no row has a label 20 before it"),
        *(
            ({"adversary": make_hourly_replay([0], lags=lag)}, "is not a count")
            for lag in (0, -1, "0h", "1m", 1.5)
        ),
    ],
)
def test_settings_incompatible_with_lags_are_rejected(settings, cause):
    with pytest.raises(ValueError, match=cause):
        make_setup(**{"adversary": make_hourly_replay(range(20), lags=3), **settings})


def test_delay_above_declared_maximum_raises():
    class LongerDelay(UniformDelay):
        def draw(self, count):
            return super().draw(count) + 5

    with pytest.raises(GameError, match="not yet arrived"):
        play_game(
            adversary=make_hourly_replay(range(20), lags=3),
            timing={"label_delay": {"type": LongerDelay, "high": 1}},
        )


@pytest.mark.parametrize("delay", ["24h", ("batch", "1d")])
@pytest.mark.parametrize("parameters", [{"time": None}, {"time": "x"}, {"shuffle": True}])
def test_duration_delay_requires_ordered_dates(delay, parameters):
    with pytest.raises(InputError, match="needs the dates of the rounds"):
        make_setup(
            adversary=make_hourly_replay([0, 1], [3, 4], example="x", **parameters),
            timing={"label_delay": to_delay_config(delay)},
        )


def test_forecast_column_includes_calendar_features():
    adversary = make_hourly_replay(range(30), example="x", forecast="x", calendar="hour")
    assert not play_game(
        adversary=adversary, predictor="column", function_class="none"
    ).mistakes.any()


@pytest.mark.parametrize("time", ["when", "x"])
def test_labels_are_hidden_from_rows_with_equal_time(time):
    hours = [0, 0, 0, 1, 1, 1, 2]

    def count_arrived_labels(**parameters):
        adversary = make_hourly_replay(
            hours, list(range(7)), example="kind", time=time, **parameters
        )
        game = play_game(SpyLearner, adversary=adversary, function_class="none")
        return [len(labels) for _, labels in game.learner.rounds]

    assert count_arrived_labels() == [0, 0, 0, 3, 3, 3, 6]
    assert (
        count_arrived_labels(label_time=False)
        == count_arrived_labels(shuffle=True)
        == list(range(7))
    )
    assert count_arrived_labels(label_time=False, lags=1) == list(range(6))
    for lag in (1, 3):  # If a row is missing, a lag of 3 rows refers to another series.
        with pytest.raises(InputError, match=r"time of row 1, .*`series`.*`label_time: false`"):
            count_arrived_labels(lags=lag)


@pytest.mark.parametrize(
    ("start", "step", "zone", "duration"),
    [
        ("2020-01-31", "ME", None, "1mo"),
        ("2020-03-31", "QE", None, "3mo"),
        ("2012-02-29", "YE-FEB", None, "1y"),
        ("2020-01-01", "MS", "Europe/Berlin", "1mo"),
        ("2020-03-22", "D", "Europe/Berlin", "1d"),
        ("2020-10-18", "D", "Europe/Berlin", "1d"),
    ],
)
def test_variable_length_period_equals_one_row(start, step, zone, duration):
    data = pd.DataFrame({"y": range(14)}, pd.date_range(start, periods=14, freq=step, tz=zone))
    table = {"type": "replay", "data": data, "time": "index", "label": "y"}
    assert play_game(adversary=table | {"lags": duration}).examples.tolist() == list(range(13))
    game = play_game(
        SpyLearner, adversary=table | {"example": "index"}, timing={"label_delay": duration}
    )
    assert [len(arrived) for _, arrived in game.learner.rounds] == [0, *range(13)]
