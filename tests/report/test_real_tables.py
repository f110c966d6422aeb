"""Reports of a replayed table without a function class: errors and recorded quantities."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest

import simlab
from simlab.analysis.games import GameArrays
from simlab.report.publishing import draw_all_figures
from simlab.report.style import use_report_style

HORIZON = 1000


class DriftingLearner(simlab.Learner):
    """Learner that shifts weight linearly from the first column to the second."""

    def predict(self, t, x):
        fraction = t / self.game.horizon
        self.record_round(t, weights=[1 - fraction, fraction], rate=1 / (t + 1))
        return (1 - fraction) * x[0] + fraction * x[1]

    def game_notes(self):
        return ["It drifts."]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    load = 50 + 20 * np.sin(np.arange(HORIZON) / 4)
    hours = np.datetime64("2021-03-01T00:00", "us") + np.arange(HORIZON) * np.timedelta64(1, "h")
    poor, good = (load + rng.uniform(-size, size, HORIZON) for size in (9, 2))
    return {"hour": hours, "poor": poor, "good": good, "load": load}


@pytest.fixture(scope="module")
def results(table, tmp_path_factory):
    replay = {"type": "replay", "data": table, "time": "hour", "experts": True}
    scenario = {
        "adversary": replay | {"example": ["poor", "good"], "label": "load"},
        "label_range": [0, 100],
        "horizon": HORIZON,
        "loss": "pinball",
        "replicates": 2,
        "learners": {"drifting": DriftingLearner, "middle": "constant"},
        "expect": [{"learner": "drifting", "below": "middle", "of": "learner_loss"}],
    }
    return simlab.run(scenario, tmp_path_factory.mktemp("out"), jobs=1, progress=False)


def test_losses_are_compared_and_errors_are_in_label_units(results, table):
    errors = table["load"][1:] - 50
    row = results.summary.filter(learner="middle").row(0, named=True)
    assert row["mean_absolute_error"] == pytest.approx(abs(errors).mean())
    assert row["rmse"] == pytest.approx(np.sqrt((errors**2).mean()))
    assert (row["regret"], row["best_loss"], row["best_expert"]) == (None, None, "good")
    assert results.ok
    for text in (repr(results), (results.folder / "report.html").read_text(encoding="utf-8")):
        for fragment in (
            "RMSE",
            "Loss after 1000",
            "The best expert is good.",
            "drifting: It drifts.",
        ):
            assert text.count(fragment) == 1
        assert "No bound" not in text
    assert results.plot().axes[0].get_ylabel() == "average loss"


def test_trace_contains_block_means_and_last_rounds(results, table):
    traces = results.traces.filter(learner="drifting")
    assert set(traces["replicate"]) == {0}
    labels = traces.filter(quantity="label")
    assert len(labels) < 400
    assert labels["first_round"].to_list() == [1, *(labels["last_round"][:-1] + 1)]
    for first, last, time, value in labels[:, -4:].iter_rows():
        assert value == pytest.approx(table["load"][max(first - 1, 1) : last].mean())
        assert time == table["hour"][first - 1].item()
    assert labels["value"][-168:].to_list() == table["load"][-168:].tolist()
    good = traces.filter(quantity="weights", component="good")
    midpoints = good.select((pl.col("first_round") + pl.col("last_round")) / 2 - 1).to_series()
    assert good["value"].to_numpy() == pytest.approx(midpoints.to_numpy() / HORIZON)


def test_predictions_weights_and_other_quantities_are_drawn(results, table):
    figures = {name: figure for name, _, figure in draw_all_figures(GameArrays(results))}
    assert list(figures) == ["predictions", "average-loss", "weights", "recorded-2-rate"]
    last_rounds = figures["predictions"].axes[1]
    assert last_rounds.lines[0].get_ydata().tolist() == table["load"][-168:].tolist()
    assert (last_rounds.lines[0].get_xdata() == table["hour"][-168:]).all()
    legend = figures["weights"].axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["good", "poor"]


@pytest.mark.parametrize("days", [np.arange(60) // 3, np.r_[:30, 365:395]])
def test_repeated_dates_or_long_gap_use_round_axis(days, tmp_path):
    data = {"day": np.datetime64("2021-06-01") + days, "x": np.arange(60.0), "y": np.arange(60.0)}
    replay = {"type": "replay", "data": data, "time": "day", "example": "x", "label": "y"}
    scenario = {"adversary": replay, "learners": {"a": "last_label"}, "record": {"checkpoints": 1}}
    results = simlab.run(scenario, tmp_path, jobs=1, progress=False)
    (_, _, figure), *_ = draw_all_figures(GameArrays(results))
    assert figure.axes[0].lines[0].get_xdata().tolist() == list(range(1 + sum(days == 0), 61))


def test_average_loss_covers_only_scored_rounds(results, table):
    final_losses = [line.get_ydata()[-1] for line in results.plot().axes[0].lines]
    assert pytest.approx(abs(table["load"][1:] - 50).mean() / 2) in final_losses


@pytest.mark.parametrize(("step", "count"), [("h", 200), ("D", 60), ("D", 1095), ("W", 900)])
def test_narrow_figure_labels_column_and_has_no_overlapping_dates(tmp_path, step, count):
    times = np.datetime64("2021-03-01", "us") + np.arange(count) * np.timedelta64(1, step)
    replay = {"type": "replay", "data": {"when": times, "sales $": np.arange(count)}}
    replay |= {"time": "when", "label": "sales $", "lags": 1}
    scenario = {"adversary": replay, "learners": {"a": "last_label"}}
    results = simlab.run(scenario, tmp_path, jobs=1, progress=False)
    with use_report_style():
        _, _, figure = next(draw_all_figures(GameArrays(results), 3.25))
        figure.draw_without_rendering()
    for axes in figure.axes:
        assert axes.get_ylabel() == r"sales \$"
        boxes = [text.get_window_extent() for text in axes.get_xticklabels()]
        assert len(boxes) > 1
        assert all(left.x1 + 4 < right.x0 for left, right in pairwise(boxes))


def test_recorded_quantity_with_wrong_shape_fails_game(tmp_path):
    class WrongShapeLearner(simlab.Learner):
        def predict(self, t, x):
            return 0.5

        def recorded_by_round(self):
            return {"rate": [1, 2]}

    scenario = {"horizon": 5, "adversary": "nested", "learners": {"a": WrongShapeLearner}}
    results = simlab.run(scenario, tmp_path, jobs=1, progress=False)
    assert "recorded_by_round gave 'rate'" in results.manifest["failures"][0]["message"]


def test_report_notes_underfitting_and_overfitting_class(table, tmp_path):
    scenario = {
        "adversary": {"type": "replay", "data": table, "example": "poor", "label": "load"},
        "function_class": {"type": "bounded_variation", "variation": 1},
        "learners": {"a": "constant", "b": "last_label"},
        "record": {"checkpoints": 1},
        "sweep": {"function_class.variation": [0.001, 40, 1e6]},
    }
    text = repr(simlab.run(scenario, tmp_path, jobs=1, progress=False))
    small, large = (line for line in text.splitlines() if "best member" in line)
    assert small.startswith("At variation = 0.001: The class's best member is hardly better")
    assert large.startswith("At variation = 1000000: The class's best member fits the labels")
