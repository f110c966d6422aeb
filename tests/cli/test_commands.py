"""The command line, end to end."""

import csv
import io
import shlex
import sys
from pathlib import Path

import pytest

import simlab
from simlab.scenario.source import read_source

SMALL_SCENARIO = """\
horizon: 60
function_class: thresholds
adversary: nested
learners: {online: dyadic_tree, transductive: rank_tree}
"""
FAILING_PLUGIN = """\
import simlab

class LateLearner(simlab.Learner):
    def predict(self, t, x):
        return 1 / (41 - t)
"""


def read_summary_rows(directory):
    with Path(directory, "summary.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_bikes_demo_has_known_best_loss(command):
    status, output, errors = command("run", "bikes", "--jobs", 1)
    assert status == 0, errors
    assert {float(row["best_loss"]) for row in read_summary_rows("results/bikes")} == {764527}
    assert "transductive" in output
    assert "hindsight" in output + errors
    assert "egative regret" in output
    assert Path("results/bikes/regret.png").read_bytes().startswith(b"\x89PNG")


def test_cli_and_python_sweeps_match(command):
    Path("small.yaml").write_text(SMALL_SCENARIO)
    arguments = ["small.yaml", "horizon=1e1,2_0", "--set", "seed=3", "--jobs", 1]
    assert command("sweep", *arguments, "--out", "shell")[0] == 0
    results = simlab.run("small.yaml", set={"seed": 3}, sweep={"horizon": [10, 20]}, jobs=1)
    assert [float(row["regret"]) for row in read_summary_rows("shell")] == results.summary[
        "regret"
    ].to_list()
    assert results.summary["horizon"].to_list() == [10, 10, 20, 20]
    assert command("report", "shell", "--format", "svg")[0] == 0
    assert list(Path("shell").rglob("*.svg"))


@pytest.mark.parametrize(
    ("arguments", "fragment"),
    [
        (["run", "bikez"], "Did you mean 'bikes'"),
        (["run", "separation", "--set", "horizon"], "KEY=VALUE"),
        (["run", "separation", "--set", "horizon=0"], "horizon: 0 is not allowed"),
        (["run", "separation", "--learner", "onlin"], "Did you mean 'online'"),
        (["sweep", "separation", "horizon="], "not a list of values"),
        (["sweep", "error-rates", "predictor.error_rate=0,2"], "2 is not allowed"),
        (["validate", "separation", "--set", "loss=\x1b[2J"], r"\x1b[2J"),
        (["list", "rank_tre"], "Did you mean 'rank_tree'"),
        (["report", "nowhere"], "nowhere"),
        (["reproduce", "bikes"], "bikes has no `expect` claims"),
    ],
)
def test_invalid_input_exits_with_2_before_any_game(command, arguments, fragment):
    status, output, errors = command(*arguments)
    assert (status, output) == (2, "")
    assert fragment in errors
    assert list(Path().iterdir()) == []


def test_failed_claim_exits_with_1(command):
    Path("small.yaml").write_text(
        SMALL_SCENARIO + "expect: [{learner: online, at_most: -1}]\nreplicates: 3"
    )
    assert command("run", "small.yaml", "--jobs", 1)[0] == 1


def test_failed_game_exits_with_1_and_prints_replay_command(command):
    Path("late.py").write_text(FAILING_PLUGIN)
    status, _, errors = command(
        "run",
        "separation",
        "--set",
        "learners.late=late.py:LateLearner",
        "--set",
        "horizon=50",
        "--set",
        "replicates=1",
        "--set",
        "expect=[]",
    )
    assert status == 1
    assert [row["learner"] for row in read_summary_rows("results/separation")] == [
        "online",
        "transductive",
    ]
    replay = next(line for line in errors.splitlines() if "simlab run" in line)
    status, _, replay_errors = command(*shlex.split(replay.partition("simlab ")[2]))
    assert status == 1
    for fragment in ("LateLearner", "round 42", "ZeroDivisionError", "late.py, line 5"):
        assert fragment in errors
        assert fragment in replay_errors


def test_trace_prints_game_events_and_writes_no_files(command):
    arguments = ["--set", "horizon=3", "--set", "timing.label_delay=1"]
    status, output, _ = command("run", "delays", "--trace", "--learner", "online", *arguments)
    lines = [line for line in output.splitlines() if "forecast" not in line]
    assert status == 0
    assert [line.split()[1] for line in lines[:5]] == [
        "example",
        "prediction",
        "label",
        "example",
        "prediction",
    ]
    assert lines[6].startswith("t=1      label arrives")
    assert lines[6].endswith("(from t=0)")
    assert list(Path().iterdir()) == []


def test_reproduce_prints_each_verdict(command):
    status, output, _ = command("reproduce", "separation", "--jobs", 1)
    claims = read_source("separation").data["expect"]
    assert (status, output.count("held: ")) == (0, len(claims))


def test_list_shows_components_parameters_and_scenarios(command):
    listing = command("list")[1]
    for name in ("rank_tree", "nested", "seasonal", "monotone", "pinball", "separation"):
        assert f"  {name} " in listing
    assert "mistake_exponent" in command("list", "faulty")[1]
    assert "adversary: nested" in command("list", "separation")[1]


def test_version_option_prints_package_version(command):
    assert command("--version")[:2] == (0, f"simlab {simlab.__version__}\n")


@pytest.mark.parametrize("name", ["run", "validate", "report", "measure", "check", "new"])
def test_missing_argument_is_reported(command, name):
    status, _, errors = command(name)
    assert (status, "Missing argument" in errors) == (2, True)


@pytest.mark.parametrize(
    "line",
    [
        "list",
        "list rank_tree",
        "list error-rates",
        "validate small.yaml",
        "run small.yaml --jobs 1",
        "run small.yaml --learner ε",
        "measure small.yaml --set horizon=4",
        "new learner fresh",
        "run --help",
    ],
)
def test_commands_succeed_with_windows_1252_stdout(command, monkeypatch, line):
    text = SMALL_SCENARIO.replace("online", "ε").replace("nested", "stochastic") + "name: ε\n"
    Path("small.yaml").write_text(text, encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(buffer := io.BytesIO(), "cp1252"))
    assert command(*line.split())[0] == 0
    sys.stdout.flush()
    assert buffer.getvalue()
