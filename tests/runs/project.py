"""A user project of uncompiled plugins that append their calls to an event log."""

import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import yaml

import simlab
from simlab.runs.game.recorder import record_game
from simlab.scenario.study import load_study

BASE_SCENARIO = {
    "horizon": 12,
    "function_class": {"type": "finite", "members": ["step", "sine"]},
    "adversary": {"type": "stochastic", "target": "sine"},
    "noise": {"type": "gaussian", "std": 0.3},
    "learners": {"half": "constant", "last": "last_label"},
}
"""A scenario that uses only built-in components."""

EVENT_LOG_SOURCE = """
import os

def log_event(event_log, event):
    with open(event_log, "a") as file:
        file.write(f"{event} {os.getpid()}\\n")
"""

ENVIRONMENT_SOURCE = """
from pathlib import Path
import numpy as np
import simlab
from event_log import log_event

class LevelAdversary(simlab.Adversary):
    file: Path

    def start(self):
        self.levels = np.loadtxt(self.file)

    def choose_example(self, t):
        return self.rng.random()

    def choose_label(self, t, x, prediction):
        return float(self.rng.choice(self.levels))

class Constants(simlab.FunctionClass):
    files: list[Path] = []
    event_log: str
    hook: str = "pass"

    def best(self, examples, labels, loss):
        if len(labels) == self.game.horizon:
            log_event(self.event_log, "best")
            exec(self.hook)
        return float(abs(labels - np.median(labels)).sum())
"""

LEARNER_SOURCE = """
import ctypes, os, time
from pathlib import Path
import simlab
from event_log import log_event
from helper import START

class AverageLearner(simlab.Learner):
    files: list[Path] = []
    event_log: str
    step: float = 0.5
    hook: str = "pass"

    def start(self):
        log_event(self.event_log, "start")
        self.value = START
        exec(self.hook, globals(), {"replicate": self._seed.replicate, "self": self})

    def predict(self, t, x):
        return self.value

    def update(self, t, x, y):
        self.value += self.step * self.rng.random() * (y - self.value)
"""


class UserProject:
    def __init__(self, directory):
        self.directory = directory
        self.event_log = directory.parent / "event_log"
        self.output_directory = directory.parent / "out [1]"
        self.block_file = directory.parent / "block"
        directory.mkdir()
        self.event_log.touch()
        self.write_file("event_log.py", EVENT_LOG_SOURCE)
        self.write_file("world.py", ENVIRONMENT_SOURCE)
        self.write_file("player.py", LEARNER_SOURCE)
        self.write_file("helper.py", "START = 0.5")
        self.write_file("levels.txt", "0.1 0.9 0.4 0.7")

    def write_file(self, name, text):
        (self.directory / name).write_text(text)

    def make_learner_spec(self, **parameters):
        return {"type": "player.py:AverageLearner", "event_log": str(self.event_log), **parameters}

    def make_class_spec(self, **parameters):
        return {"type": "world.py:Constants", "event_log": str(self.event_log), **parameters}

    def block_replicate(self, replicate):
        """Return `hook` code that blocks `replicate` while `block_file` exists."""
        self.block_file.touch()
        return (
            f"if replicate == {replicate} and os.path.exists({str(self.block_file)!r}):\n"
            f"    log_event(self.event_log, 'blocked')\n"
            f"    while os.path.exists({str(self.block_file)!r}): time.sleep(0.01)"
        )

    def write_scenario(self, **settings):
        defaults = {
            "horizon": 20,
            "replicates": 3,
            "function_class": self.make_class_spec(),
            "adversary": {"type": "world.py:LevelAdversary", "file": "levels.txt"},
            "learners": {"average": self.make_learner_spec(), "half": "constant"},
            "record": {"checkpoints": 4},
        }
        self.write_file("game.yaml", yaml.safe_dump(defaults | settings, sort_keys=False))
        return self.directory / "game.yaml"

    def run_scenario(self, out=None, *, jobs=1, scheduler=None, **settings):
        return simlab.run(
            self.write_scenario(**settings),
            out or self.output_directory,
            jobs=jobs,
            scheduler=scheduler,
        )

    def compute_expected_curves(self):
        """Return the curves of the last written scenario, computed directly by `record_game`."""
        return [
            row
            for point in load_study(self.directory / "game.yaml").iter_points()
            for learner in point.setup.scenario.learners
            for replicate in range(point.setup.scenario.replicates)
            for record, _ in [record_game(point.setup, learner, replicate)]
            for row in zip(record.rounds, record.learner_loss, record.best_loss, strict=True)
        ]

    def get_event_pids(self, event):
        """Return the process ID of each `event` entry in the event log."""
        entries = map(str.split, self.event_log.read_text().splitlines())
        return [int(pid) for entry, pid in entries if entry == event]

    def spawn_cli(self, *options, **settings):
        arguments = [
            "run",
            self.write_scenario(**settings),
            "--out",
            self.output_directory,
            *options,
        ]
        return spawn_python("-m", "simlab", *arguments, stderr=subprocess.PIPE, text=True)


@contextmanager
def spawn_python(*arguments, **options):
    """Start Python with `arguments`, and kill the process when the context exits."""
    with subprocess.Popen([sys.executable, *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def get_table_rows(results):
    """Return the schemas and rows of the result tables, without the `seconds` column."""
    tables = results.summary.drop("seconds"), results.regret, results.rounds
    return [table if table is None else (table.schema, table.rows()) for table in tables]


def get_curves(results):
    return results.regret.select("round", "learner_loss", "best_loss").rows()


def get_game_counts(results):
    games = results.manifest["games"]
    return games["played"], games["reused"], games["failed"]
