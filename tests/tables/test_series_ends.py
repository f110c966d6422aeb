"""Series that start late, are short, end early or have name variants, and new categories."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import simlab
from support import play_game

START_DATE = date(2022, 5, 1)
REPLAY_CONFIG = {
    "type": "replay",
    "time": "day",
    "series": "id",
    "label": "y",
    "lags": ["1d", "7d"],
}


def build_table(**series):
    """Return a table with one series per keyword, given as `(first_day, labels)`."""
    rows = [
        (START_DATE + timedelta(first_day + index), name, label)
        for name, (first_day, labels) in series.items()
        for index, label in enumerate(labels)
    ]
    return pl.DataFrame(rows, {"day": pl.Date, "id": pl.String, "y": pl.Float64}, orient="row")


def run_backtest(directory, data, learner="last_label", replay=(), **settings):
    scenario = {
        "adversary": REPLAY_CONFIG | {"data": data} | dict(replay),
        "learners": {"it": learner},
    }
    return simlab.run(scenario | settings, directory, jobs=1, progress=False)


def play_backtest(data, learner, replay, delay):
    """Return the transcript and the final rows' predictions, without a worker process."""
    adversary, timing = REPLAY_CONFIG | {"data": data} | replay, {"label_delay": delay}
    game = play_game(learner, adversary=adversary, timing=timing, function_class="none")
    return game, game.driver.predict_upcoming(game.examples, game.labels).ravel().tolist()


def get_next_predictions(results):
    return dict(results.next_predictions.select("id", "it").rows())


@pytest.mark.parametrize("keep_incomplete", [True, False])
@pytest.mark.parametrize("label_count", [1, 3, 7, 8])
@pytest.mark.parametrize("first_day", [0, 2, 12])
def test_short_series_predicts_its_last_label(tmp_path, first_day, label_count, keep_incomplete):
    labels = [50 + index for index in range(label_count)]
    data = build_table(old=(0, range(20)), new=(first_day, [*labels, None]))
    results = run_backtest(tmp_path, data, replay={"keep_incomplete": keep_incomplete})
    assert get_next_predictions(results) == {"new": labels[-1]}
    if keep_incomplete and label_count > 1:
        errors = results.series.filter(id="new").select("rounds", "mean_absolute_error")
        assert errors.rows() == [(label_count - 1, 1)]
    else:
        assert "too few usable rows to be scored: 'new'" in repr(results)


@pytest.mark.parametrize("keep_incomplete", [True, False])
def test_live_new_series_predicts_its_last_label(keep_incomplete):
    table = REPLAY_CONFIG | {
        "data": build_table(old=(0, range(20))),
        "keep_incomplete": keep_incomplete,
    }
    live = simlab.learner(simlab.play({"adversary": table}, "last_label"))
    predictions = []
    for index in range(10):
        row = {"day": START_DATE + timedelta(20 + index), "id": "new"}
        predictions.append(live.predict(row))
        live.update(row, 50 + index)
    assert predictions[1:] == list(range(50, 59))


def test_series_without_labels_has_no_next_prediction(tmp_path):
    data = build_table(old=(0, [*range(20), None]), new=(20, [None]))
    assert get_next_predictions(run_backtest(tmp_path, data)) == {"old": 19, "new": None}


class LabelSum(simlab.Learner):
    """A learner that predicts from the sum of the received labels, to detect early arrivals."""

    total = 0.0

    def predict(self, t, x):
        return self.total + float(np.sum(x)) / 1000

    def update(self, t, x, y):
        self.total += y


@pytest.mark.parametrize(
    ("learner", "replay", "delay"),
    [
        ("auto", {}, 0),
        (LabelSum, {}, 0),
        (LabelSum, {"lags": "3d"}, "2d"),
        (LabelSum, {"lags": "7d"}, {"type": "batch", "every": "1w"}),
        (LabelSum, {"lags": 1, "time": False}, 0),
        (LabelSum, {"rows": [4, None]}, 0),
    ],
)
def test_final_row_of_early_series_matches_the_labelled_row(learner, replay, delay):
    rng, counts = np.random.default_rng(0), {"a": 15, "b": 30, "c": 22}
    labels = {name: rng.normal(50, 5, count).tolist() for name, count in counts.items()}
    data = build_table(**{name: (0, values) for name, values in labels.items()})
    labelled, _ = play_backtest(data, learner, replay, delay)
    for label in (labels["a"][-1], labels["c"][-1]):
        unlabelled = data.with_columns(y=pl.when(pl.col("y") != label).then("y"))
        expected = labelled.predictions[labelled.labels == label].tolist()
        assert play_backtest(unlabelled, learner, replay, delay)[1] == pytest.approx(
            expected, rel=1e-12
        )


def test_unlabelled_rows_in_row_slice_keep_their_times(tmp_path):
    data = build_table(
        a=(0, [*range(3), None]), b=(0, [*range(20), None]), c=(0, [*range(12), None, None])
    )
    results = run_backtest(tmp_path, data, replay={"rows": [15, None]})
    rows = results.next_predictions.select("id", pl.col("time").dt.day(), "it").rows()
    assert rows == [("b", 21, 19), ("c", 13, 11), ("c", 14, 11)]
    assert "missing value" not in repr(results)


def test_early_row_without_a_lag_is_skipped_for_a_learner_that_needs_it():
    data = build_table(a=(0, [*range(9), None, None]), b=(0, [*range(14), None]), c=(0, range(20)))
    _, predictions = play_backtest(data, LabelSum, {}, 0)
    assert np.isnan(predictions).tolist() == [False, True, False]
    assert predictions[2] == pytest.approx(7 + 8 + 2 * sum(range(7, 14)) + (13 + 7) / 1000)


def test_empty_series_column_is_rejected(tmp_path):
    with pytest.raises(simlab.InputError, match="no row has a value in 'id'"):
        run_backtest(tmp_path, build_table(a=(0, range(9))).with_columns(id=pl.lit("")))


def test_live_use_predicts_the_final_row_of_an_early_series():
    data = build_table(a=(0, [*range(10), None]), b=(0, range(20)))
    live = simlab.learner(simlab.play({"adversary": REPLAY_CONFIG | {"data": data}}, "last_label"))
    assert live.predict({"day": START_DATE + timedelta(10), "id": "a"}) == 9


def rename_row(data, index, name):
    return data.with_columns(data["id"].clone().scatter(index, name))


@pytest.mark.parametrize("variant", ["quay", "QUAY ", "Quay.", "Ｑuay", "Quay\0", "Qu\u200bay"])
def test_name_variant_is_the_same_series(tmp_path, variant):
    data = build_table(Quay=(0, range(12)), Mill=(0, range(50, 62)))
    expected = run_backtest(tmp_path, data).predictions
    results = run_backtest(tmp_path, rename_row(data, 9, variant))
    assert results.predictions.equals(expected)
    assert f"read {variant.strip()!r} on row 10 as the series 'Quay'" in repr(results)
    live = simlab.learner(simlab.play({"adversary": REPLAY_CONFIG | {"data": data}}, "last_label"))
    assert live.predict({"day": START_DATE + timedelta(12), "id": variant}) == 11


@pytest.mark.parametrize(("names", "first_day"), [(("ab", "AB"), 0), (("7x", "7X"), 12)])
def test_ambiguous_series_names_require_categories(tmp_path, names, first_day):
    data = build_table(**{names[0]: (0, range(12)), names[1]: (first_day, range(12))})
    with pytest.raises(simlab.InputError, match=f"'{names[1]}' .* series '{names[0]}'"):
        run_backtest(tmp_path, data)
    results = run_backtest(tmp_path, data, replay={"categories": "id"})
    assert tuple(results.series["id"]) == names


class GameReader(simlab.Learner):
    """A learner whose prediction depends on all game metadata that a future row could change."""

    takes_missing_values = True

    def predict(self, t, x):
        assert len(x) == len(self.game.columns) == self.game.dimension
        names = sum(map(ord, "".join(self.game.columns)))
        return float(np.nansum(x * np.arange(1, len(x) + 1)) + names + self.game.sleeping)


@pytest.mark.parametrize("example", [["kind"], ["kind", "x"], ["x", "kind"]])
@pytest.mark.parametrize("first", ["m", None])
@pytest.mark.parametrize("later", ["a", "z", None])
def test_later_category_changes_no_prediction_of_a_user_learner(example, first, later):
    def play_kinds(kinds):
        data = {"kind": kinds, "x": range(len(kinds)), "y": range(len(kinds))}
        table = {"type": "replay", "data": data, "example": example, "label": "y"}
        return simlab.play({"adversary": table, "learners": {"it": GameReader}})

    kinds = [first, "m", "m", "p", "m", "p"]
    short, long = play_kinds(kinds), play_kinds([*kinds, later, "m"])
    assert long.predictions[:6].tolist() == short.predictions.tolist()
    live = simlab.learner(short)
    rows = [{"kind": later, "x": 6}, {"kind": "m", "x": 7}]
    assert [live.predict(row) for row in rows] == long.predictions[6:].tolist()
