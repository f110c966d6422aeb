"""The scenario.yaml of a results directory reproduces its games and lists the required files."""

import hashlib
import os
import re
import shutil
from importlib import import_module

import pytest
from runs.project import BASE_SCENARIO, get_game_counts, get_table_rows

import simlab
from simlab.learners.baselines.constant import Constant


def read_required_files(directory):
    text = (directory / "scenario.yaml").read_text()
    return {name: digest for digest, name in re.findall(r"(?m)^#   (\w{64})  (.*)$", text)}


def rerun_scenario(results):
    return simlab.run(results.folder / "scenario.yaml", "again", jobs=1)


def test_moved_project_with_plugins_is_reproducible(project, tmp_path):
    project.write_file("other.txt", "0.2 0.3")
    first = simlab.run(
        project.write_scenario(description="two\nlines"),
        project.directory / "results" / "one",
        set={"learners.average.step": 0.25},
        sweep={"adversary.file": ["levels.txt", "other.txt"]},
        jobs=1,
    )
    names = ["event_log.py", "helper.py", "levels.txt", "other.txt", "player.py", "world.py"]
    assert read_required_files(first.folder) == {
        name: hashlib.sha256((project.directory / name).read_bytes()).hexdigest() for name in names
    }
    shutil.move(project.directory, tmp_path / "moved")
    directory = tmp_path / "moved" / "results" / "one"
    assert get_table_rows(rerun_scenario(simlab.load(directory))) == get_table_rows(
        simlab.load(directory)
    )
    assert get_game_counts(simlab.run(directory / "scenario.yaml", directory, jobs=1)) == (0, 12, 0)


def test_override_of_swept_key_and_numeric_looking_name_round_trip(project):
    scenario = BASE_SCENARIO | {"learners": {"1e3": {"type": "constant"}, "no": "last_label"}}
    scenario["sweep"] = {"learners.1e3": ["constant"], "noise.std": (1e-5, 0.1)}
    first = simlab.run(scenario, project.output_directory, set={"learners.1e3.value": 0.125})
    columns = ["noise.std", "learner", "learner_loss"]
    assert rerun_scenario(first).summary[columns].rows() == first.summary[columns].rows()


def test_tuned_backtest_is_reproducible(project, write):
    write("t.csv", "x,y\n" + "".join(f"{t % 7},{t * t % 11}\n" for t in range(60)))
    scenario = {
        "adversary": {"type": "replay", "file": "t.csv", "example": "x", "label": "y"},
        "learners": {"flat": "constant", "last": "last_label"},
        "tune": {"learners.flat.value": [1, 5]},
    }
    first = simlab.run(scenario, project.output_directory)
    assert (
        get_table_rows(rerun_scenario(first)),
        list(read_required_files(project.output_directory)),
    ) == (get_table_rows(first), ["t.csv"])


def test_bundled_scenario_requires_no_files(project):
    table = {"type": "replay", "file": "bikes.csv", "example": "temp", "label": "bikers"}
    settings = {"adversary": table, "function_class": "none", "horizon": 9, "replicates": 1}
    settings |= {"learners": {"last": "last_label"}, "sweep": None, "predictor": "none"}
    first = simlab.run("demo", project.output_directory, set=settings)
    shutil.move(project.output_directory, moved := project.directory / "far" / "away")
    assert (get_table_rows(rerun_scenario(simlab.load(moved))), read_required_files(moved)) == (
        get_table_rows(first),
        {},
    )


def test_python_classes_are_referenced_by_source_file(project, write, monkeypatch):
    header = "import simlab\nclass UserLearner(simlab.Learner):\n    level: float = 0\n"
    file = write("lib/named_by_file.py", header + "    def predict(self, t, x): return self.level")
    os.utime(file, (0, 0))
    monkeypatch.syspath_prepend(file.parent)
    learners = {"mine": import_module("named_by_file").UserLearner(level=0.25), "half": Constant}
    first = simlab.run(BASE_SCENARIO | {"learners": learners}, project.output_directory, jobs=1)
    assert list(read_required_files(project.output_directory)) == ["lib/named_by_file.py"]
    assert get_table_rows(rerun_scenario(first)) == get_table_rows(first)


def test_in_memory_data_is_tagged_and_rejected_on_rerun(project):
    table = {"type": "replay", "data": {"x": [1, 2], "y": [31337, 4]}, "example": "x", "label": "y"}
    first = simlab.run(
        {"adversary": table, "learners": {"last": "last_label"}}, project.output_directory
    )
    text = (project.output_directory / "scenario.yaml").read_text()
    assert ("data: !python" in text, "31337" in text) == (True, False)
    with pytest.raises(simlab.InputError, match=r"line \d+.*!python"):
        rerun_scenario(first)
