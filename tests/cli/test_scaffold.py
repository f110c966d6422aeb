import subprocess
import sys
from pathlib import Path

import pytest

import simlab
from simlab.cli.scaffold import PLUGIN_KINDS, create_scaffold
from simlab.runs.game.recorder import record_game
from simlab.scenario.study import load_study


@pytest.mark.parametrize("kind", PLUGIN_KINDS)
def test_new_plugin_runs_scenario_and_passes_checks(command, kind):
    status, output, _ = command("new", kind, "my-idea")
    assert (status, "simlab check my_idea.py:MyIdea" in output) == (0, True)
    setup = next(load_study("my_idea.yaml", {"horizon": 100}).iter_points()).setup
    assert [spec.plugin.kind for _, spec in setup.iter_components() if spec.name == "MyIdea"] == [
        kind
    ]
    for learner in setup.scenario.learners:
        assert record_game(setup, learner)[0].learner_loss[-1] > 0
    assert command("check", "my_idea.py:MyIdea", "--rounds", "24")[0] == 0


def test_new_adversary_supports_error_rate_sweep_and_figure(command):
    command("new", "adversary", "hunter")
    assert command("sweep", "hunter.yaml", "predictor.error_rate=0,0.1,0.5", "--jobs", 1)[0] == 0
    assert Path("results/hunter/regret.png").is_file()
    summary = simlab.load("results/hunter").summary.filter(replicate=0).sort("predictor.error_rate")
    assert summary.filter(learner="dyadic_tree")["regret"].n_unique() == 1
    assert summary.filter(learner="restart")["regret"].diff().min() > 0


def test_new_adversary_runs_in_subprocess_with_warm_compile_cache(command):
    command("new", "adversary", "hunter")
    script = "import simlab; print(simlab.play('hunter.yaml').regret)"
    first, second = (subprocess.check_output([sys.executable, "-c", script]) for _ in range(2))
    assert float(first) == float(second)


@pytest.mark.parametrize("file_name", ["mine.py", "mine.yaml"])
def test_nothing_is_written_if_either_file_exists(write, tmp_path, file_name):
    existing_file = write(file_name, "precious")
    with pytest.raises(simlab.InputError, match=f"{file_name} exists"):
        create_scaffold("learner", "mine", tmp_path)
    assert (list(tmp_path.iterdir()), existing_file.read_text()) == ([existing_file], "precious")


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("MyIdea", "my_idea.py:MyIdea"),
        ("my idea.py", "my_idea.py:MyIdea"),
        ("random", "random_loss.py:RandomLoss"),
        ("None", "none_loss.py:NoneLoss"),
        ("élan", "élan.py:Élan"),
    ],
)
def test_plugin_name_is_normalized(write, name, reference):
    _, scenario = create_scaffold("loss", name, Path())
    assert next(load_study(scenario).iter_points()).setup.scenario.loss.reference.endswith(
        reference
    )


@pytest.mark.parametrize(
    "arguments", [("learner", "../up"), ("learner", "2nd"), ("learner", ""), ("lerner", "mine")]
)
def test_invalid_name_or_kind_is_rejected(command, tmp_path, arguments):
    assert command("new", *arguments)[0] == 2
    assert not list(tmp_path.iterdir())
