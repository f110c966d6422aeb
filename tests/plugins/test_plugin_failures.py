"""Error reporting and state isolation for user plugins in a run."""

import csv
import shlex
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import pytest

import simlab
from simlab.runs.game import runner
from support import make_setup, play_game

PLUGIN_SOURCE = """
    import numpy as np
    import simlab

    class Adversary(simlab.Adversary):
        example: str = "0.5"
        label: str = "0.5"
        def choose_example(self, t):
            return eval(self.example) if t == 6 else t / 100
        def choose_label(self, t, x, prediction):
            return eval(self.label) if t == 6 else 0.5

    class RaisingLearner(simlab.Learner):
        at: int = 6
        def predict(self, t, x):
            return min(1, abs(1 / (t - self.at)))

    class NanLearner(simlab.Learner):
        def predict(self, t, x):
            return np.nan if t == 6 else 0.5

    class ShortPredictor(simlab.Predictor):
        def forecast(self, history, count):
            return np.zeros(count - (len(history) == 7))

    class OutOfRangeFunction(simlab.Function):
        def __call__(self, examples):
            return np.where(np.arange(len(examples)) == 6, 3.0, 0.5)
"""
SCENARIO_YAML = """
    horizon: 20
    replicates: 2
    function_class: thresholds
    record: {checkpoints: 1}
"""


def configure_adversary(**parameters):
    return {"adversary": {"type": "plugins.py:Adversary", **parameters}}


def read_summary(directory):
    with Path(directory, "summary.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("settings", "plugin_name", "value", "line"),
    [
        (
            {"learner": "plugins.py:RaisingLearner"},
            "learner RaisingLearner",
            "ZeroDivisionError",
            15,
        ),
        ({"learner": "plugins.py:NanLearner"}, "learner NanLearner", "nan", 18),
        (
            {"learner": {"type": "mixture", "of": ["constant", "plugins.py:RaisingLearner"]}},
            "RaisingLearner",
            "Zero",
            15,
        ),
        (configure_adversary(example="[1, 2]"), "adversary Adversary", "shape (2,)", 7),
        (configure_adversary(example="float('inf')"), "adversary Adversary", "inf", 7),
        (configure_adversary(example="-1.0"), "adversary Adversary", "-1.0", 7),
        (configure_adversary(label="1.5"), "adversary Adversary", "1.5", 9),
        (configure_adversary(label="None"), "adversary Adversary", "None", 9),
        (configure_adversary(label="'high'"), "adversary Adversary", "'high'", 9),
        (configure_adversary(label="1 / 0"), "adversary Adversary", "ZeroDivisionError", 10),
        (
            {"predictor": "plugins.py:ShortPredictor"},
            "predictor ShortPredictor",
            "92 examples, where the 93",
            22,
        ),
        (
            {"adversary": {"type": "stochastic", "target": "plugins.py:OutOfRangeFunction"}},
            "OutOfRangeFunction",
            "3.0",
            26,
        ),
    ],
)
def test_failure_message_includes_plugin_round_value_and_line(
    write, settings, plugin_name, value, line
):
    path = write("plugins.py", PLUGIN_SOURCE)
    with pytest.raises(simlab.GameError) as error_info:
        play_game(**settings)
    for fragment in (plugin_name, "round 7 (t = 6)", value, f"{path}, line {line},"):
        assert fragment in str(error_info.value)


def test_failed_game_prints_replay_command_and_other_games_finish(command, write):
    write("plugins.py", PLUGIN_SOURCE)
    write(
        "game.yaml",
        SCENARIO_YAML
        + "    adversary: stochastic\n    learners: {mine: plugins.py:RaisingLearner}",
    )
    status, output, errors = command("sweep", "game.yaml", "learners.mine.at=6,99", "--jobs", "1")
    assert status == 1
    finished = [row for row in read_summary("results/game") if row["regret"]]
    assert [row["learners.mine.at"] for row in finished] == ["99", "99"]
    replay = next(line for line in (output + errors).splitlines() if "simlab run" in line)
    status, _, errors = command(*shlex.split(replay.partition("simlab ")[2]))
    assert (status, "round 7" in errors) == (1, True)


def test_workers_construct_plugins_and_rerun_after_helper_edit(command, write):
    write(
        "my study/adversaries.py",
        """
        import simlab

        class OpposingAdversary(simlab.Adversary):
            middle: float = 0.5

            def start(self):
                self.source = open(__file__)
                self.get_opposite_label = lambda prediction: float(prediction <= self.middle)

            def choose_example(self, t):
                return self.rng.random()

            def choose_label(self, t, x, prediction):
                return self.get_opposite_label(prediction)
        """,
    )
    learner = """
        import simlab, helper
        class Level(simlab.Learner):
            def predict(self, t, x):
                return helper.LEVEL
    """
    write("my study/a/plugin.py", learner)
    write("my study/b/plugin.py", learner)
    write("my study/a/helper.py", "LEVEL = 0.25")
    components = """
    adversary: adversaries.py:OpposingAdversary
    learners: {a: a/plugin.py:Level, b: b/plugin.py:Level}
    """
    write("my study/game.yaml", SCENARIO_YAML + components)
    for level in (0.625, 0.875):
        write("my study/b/helper.py", f"LEVEL = {level}")
        assert command("run", "my study/game.yaml", "--jobs", "2")[0] == 0
        losses = {
            (row["learner"], float(row["learner_loss"])) for row in read_summary("results/game")
        }
        assert losses == {("a", 20 * 0.75), ("b", 20 * level)}


def test_mutable_defaults_and_instance_state_are_isolated_per_game():
    @dataclass
    class CallCounter:
        count: int = 0

    class StatefulLearner(simlab.Learner):
        values: list[float] = []
        counter: CallCounter = CallCounter()
        nested = {"history": []}
        window = deque()
        rounds = 0

        def predict(self, t, x):
            containers = [self.values, self.nested["history"], self.window]
            for container in containers:
                container.append(x)
            self.rounds += 1
            self.counter.count += 1
            return 1 / (sum(map(len, containers)) + self.rounds + self.counter.count)

    for learner in (
        StatefulLearner,
        StatefulLearner(),
        StatefulLearner(values=[]),
        {"type": StatefulLearner, "values": []},
    ):
        setup = make_setup(learner)
        assert [runner.run_game(setup, "learner").predictions[0] for _ in range(2)] == [
            1 / 5,
            1 / 5,
        ]
