import csv
import json

import numpy as np
import polars as pl
import pytest
from runs.project import BASE_SCENARIO, get_game_counts, get_table_rows

import simlab
from simlab import load
from simlab import results as results_module
from simlab.runs.game.recorder import record_game
from simlab.runs.output import directory, rounds, tables
from simlab.scenario.study import load_study


def test_tables_match_recorded_games(project):
    scenario = BASE_SCENARIO | {
        "replicates": 2,
        "predictor": {"type": "faulty", "error_rate": 0},
        "record": {"checkpoints": 3, "rounds": True},
        "sweep": {"horizon": [5, 12], "predictor.error_rate": [0, 0.5]},
    }
    results = simlab.run(scenario, project.output_directory)
    assert results.summary.columns == [
        *["predictor.error_rate", "learner", "replicate", "horizon", "learner_loss", "best_loss"],
        *["best_loss_gap", "regret", "mistakes", "restarts", "clipped", "bound", "seconds"],
        *["bound_in_expectation", "greatest_loss", "regret_upper", "middle_loss"],
        *[
            "clipped_predictions",
            "drew_random",
            "predictions_checksum",
            "mean_absolute_error",
            "rmse",
            "best_expert",
            "no_bound_reason",
            "notes",
        ],
        *["dimension", "total_delay", "rounding", "vacuous", "least_loss", "hidden_draws"],
        *["visible_draws", "random_stream", "loss_of_means", "endpoint_loss"],
        *["forecast_error", "loss_floor", "bound_gap"],
    ]
    assert results.regret.columns == [
        *["horizon", "predictor.error_rate", "learner", "replicate", "round", "learner_loss"],
        *["best_loss", "best_loss_gap", "regret", "mistakes"],
    ]
    assert results.rounds.columns[4:] == [
        *["round", "example", "forecast", "mistake", "prediction", "label", "learner_loss"]
    ]
    assert len(results.summary) == results.manifest["games"]["asked"] == 16
    for point in load_study(scenario).iter_points():
        for learner, replicate in [("half", 0), ("half", 1), ("last", 0), ("last", 1)]:
            record, transcript = record_game(point.setup, learner, replicate)
            game = point.values | {"learner": learner, "replicate": replicate}
            (row,) = results.summary.filter(**game).to_dicts()
            assert (row["regret"], row["clipped"]) == (record.regret, record.clipped)
            curve = results.regret.filter(**game)
            for column in ("learner_loss", "best_loss", "best_loss_gap", "mistakes"):
                assert curve[column].to_list() == getattr(record, column)
            round_rows = results.rounds.filter(**game)
            assert round_rows["round"].to_list() == list(range(1, row["horizon"] + 1))
            assert round_rows["label"].to_list() == transcript.labels.tolist()
            assert round_rows["prediction"].to_list() == transcript.predictions.tolist()
            mistakes = (round_rows["forecast"] != round_rows["example"]).to_list()
            assert mistakes == [None, *round_rows["mistake"][1:]]
            assert round_rows["learner_loss"].sum() == pytest.approx(row["learner_loss"])


def test_chunked_tables_match_unchunked_tables(project, monkeypatch):
    scenario = BASE_SCENARIO | {"replicates": 3, "record": {"rounds": True}}
    expected = simlab.run(scenario, "whole")
    monkeypatch.setattr(tables, "_CHUNK_ROWS", 30)
    monkeypatch.setattr(tables, "_CHUNK_BYTES", 1)
    monkeypatch.setattr(rounds, "_CHUNK_SIZE", 5)
    assert get_table_rows(simlab.run(scenario, "in [pieces]")) == get_table_rows(expected)
    assert expected.rounds["forecast"].null_count() == expected.rounds["mistake"].null_count() == 72


def test_vectors_and_complex_numbers_are_lists(project):
    class Circle(simlab.Adversary):
        dimension: int = 1
        complex_labels = True

        def choose_example(self, t):
            return 0.25 if self.dimension == 1 else np.array([0.25, 0.75])

        def choose_label(self, t, x, prediction):
            return 0.5 + 0.25j

    class EmptyClass(simlab.FunctionClass):
        takes_vector_labels = True

        def best(self, examples, labels, loss):
            return 0.0

    scenario = {
        **{"horizon": 2, "loss": "squared", "adversary": Circle, "function_class": EmptyClass},
        **{"learners": {"last": "last_label"}, "record": {"rounds": True}},
        "predictor": "last_value",
    }
    round_rows = simlab.run(scenario, sweep={"adversary.dimension": [1, 2]}, jobs=1).rounds
    assert round_rows["example"].to_list() == [[0.25]] * 2 + [[0.25, 0.75]] * 2
    assert round_rows["forecast"].to_list() == [None, [0.25], None, [0.25, 0.75]]
    assert round_rows["label"].to_list() == [[0.5, 0.25]] * 4


def test_learner_names_are_preserved_as_text(project):
    names = ["=1+1", "2024", "no", "-1", "@x", "'quoted", " +1", 'a,"b"\nc', "NA", "007"]
    scenario = BASE_SCENARIO | {"learners": dict.fromkeys(names, "constant")}
    results = simlab.run(scenario, project.output_directory, sweep={"learners.NA.value": [0, 1]})
    assert results.summary["learner"].to_list() == names * 2
    assert results.to_pandas()["learner"].tolist() == names * 2
    with (project.output_directory / "summary.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert not any(row["learner"].lstrip()[0] in "=+-@" for row in rows)
    assert get_game_counts(results) == (11, 9, 0)  # Both sweep points share the other learners.


def test_swept_columns_keep_their_types(project):
    sweep = {"seed": [1, 2**70], "noise.std": [1, 0.5], "predictor": [None, "perfect"]}
    summary = simlab.run(BASE_SCENARIO, sweep=sweep).summary
    assert summary["seed"].unique().sort().to_list() == ["1", str(2**70)]
    assert summary.schema["noise.std"] == pl.Float64
    assert summary["mistakes"].null_count() == 8


def test_default_output_directories_are_safe_and_distinct():
    names = ["x", "../x", "/x", "x/", "..", ".", "x ", "x\0", "a" * 300, "a" * 301, "é 1.5", "\\x"]
    directories = [directory.get_default_path(name) for name in names]
    assert len(set(directories)) == len(names)
    assert all(path.parts[:-1] == ("results",) and path.name[0].isalnum() for path in directories)
    assert [directories[0].name, directories[10].name] == ["x", "é 1.5"]


def test_loaded_results_are_unaffected_by_later_run(project, monkeypatch):
    first = simlab.run(BASE_SCENARIO)
    monkeypatch.setattr(results_module, "_MAX_CACHED_BYTES", 0)
    uncached_results = load(first.folder)
    simlab.run(BASE_SCENARIO | {"horizon": 5})
    assert set(first.summary["horizon"]) == {12}
    with pytest.raises(simlab.InputError, match="was replaced"):
        uncached_results.to_pandas("regret")


def test_newer_format_and_non_result_directories_are_rejected(project):
    manifest = simlab.run(BASE_SCENARIO, project.output_directory).manifest
    (project.output_directory / "manifest.json").write_text(
        json.dumps(manifest | {"format_version": 2})
    )
    with pytest.raises(simlab.InputError, match="newer"):
        load(project.output_directory)
    with pytest.raises(simlab.InputError, match="newer"):
        simlab.run(BASE_SCENARIO, project.output_directory)
    with pytest.raises(simlab.InputError, match="has no simlab manifest"):
        load(project.directory)
    with pytest.raises(simlab.InputError, match="not a directory"):
        load("absent")


def test_later_run_removes_stale_output_files(tmp_path):
    scenario = BASE_SCENARIO | {"replicates": 2, "record": {"rounds": True}}
    first = simlab.run(scenario, tmp_path, sweep={"horizon": [8, 16, 32]})
    assert first.rates["learner"].to_list() == ["half", "last"]
    (tmp_path / "notes.txt").touch()
    earlier_figures = set(tmp_path.glob("figures/*.png"))
    results = simlab.run(BASE_SCENARIO, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {
        *["summary.csv", "regret.parquet", "manifest.json", "games.sqlite", "notes.txt"],
        *["regret.png", "report.html", "figures", ".written", "scenario.yaml"],
    }
    assert earlier_figures - set(tmp_path.glob("figures/*.png"))
    assert (results.rates, results.rounds, results.ok) == (None, None, True)
    assert "last" in repr(results)
    assert "<table" in results._repr_html_()
    assert results.plot().axes
