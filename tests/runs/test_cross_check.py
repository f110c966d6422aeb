"""The cross-check detects mismatches between compiled code and Python, but ignores rounding."""

import numpy as np
import pytest

import simlab
from simlab.compiler.native import is_jit_enabled
from simlab.kernel import round_sampler
from simlab.runs.game.cross_check import CrossCheck, GameSampler, JobCrossCheck
from support import SCENARIO_DEFAULTS, play_game

PLUGIN_SOURCE = """
import numpy as np

import simlab
from simlab.compiler.values import is_compiled


@simlab.compiled
class FaultyLearner(simlab.Learner):
    first: int = 0

    def start(self):
        self.level, self.labels, self.count = 0.5, np.zeros(self.game.horizon), 0

    def predict(self, t, x):
        return self.level

    def update(self, t, x, y):
        self.labels[self.count] = y
        self.count += 1
        self.level = 0.5 * y + (0.25 * get_error() if t >= self.first else 0.0)


@simlab.compiled
class FaultyAdversary(simlab.Adversary):
    def choose_example(self, t):
        return self.rng.random()

    def choose_label(self, t, x, prediction):
        return 0.5 * x + 0.25 * get_error()


@simlab.compiled
class ChaoticLearner(simlab.Learner):
    steps: int = 1

    def start(self):
        self.level = 0.3

    def predict(self, t, x):
        return self.level * self.rng.random()

    def update(self, t, x, y):
        level = self.level + 4e-16 * get_error()
        for _ in range(self.steps):
            level = 3.99 * level * (1 - level)
        self.level = 3.99 * level * (1 - level)


def get_error():
    return 1.0 if is_compiled() else 0.0
"""
MISMATCH_WARNING = "differs from Python"


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    """The paths of the plugin file with and without the `simlab.compiled` decorators."""
    directory = tmp_path_factory.mktemp("plugins")
    (directory / "fast.py").write_text(PLUGIN_SOURCE)
    (directory / "plain.py").write_text(PLUGIN_SOURCE.replace("@simlab.compiled", ""))
    return directory / "fast.py", directory / "plain.py"


@pytest.fixture(autouse=True)
def _fresh_cross_check():
    with CrossCheck():
        yield


def compare_with_python(plugins, create_scenario):
    """Return the compiled game, after asserting that it equals the undecorated game."""
    actual, expected = (simlab.play(SCENARIO_DEFAULTS | create_scenario(path)) for path in plugins)
    assert actual.predictions.tolist() == expected.predictions.tolist()
    assert actual.labels.tolist() == expected.labels.tolist()
    return actual


@pytest.mark.parametrize("first", [0, 290])
def test_early_and_late_mismatches_fall_back_to_python(plugins, first, caplog):
    def create_scenario(path):
        return {
            "horizon": 300,
            "learners": {"mine": {"type": f"{path}:FaultyLearner", "first": first}},
        }

    for _ in range(2):
        assert not is_jit_enabled(compare_with_python(plugins, create_scenario).learner)
    assert caplog.text.count(MISMATCH_WARNING) == 1
    assert "FaultyLearner.update" in caplog.text
    assert "`self.level`" in caplog.text


SCENARIOS = {
    "adversary": lambda path: {
        "adversary": f"{path}:FaultyAdversary",
        "learners": {"last": "last_label"},
    },
    "part": lambda path: {
        "learners": {"mixture": {"type": "ml_poly", "of": [f"{path}:FaultyLearner", "constant"]}}
    },
    "search": lambda path: {
        "adversary": {"type": "worst_case", "trials": 5},
        "learners": {"mine": f"{path}:FaultyLearner"},
    },
    "backtest": lambda path: {
        "function_class": "none",
        "adversary": {"type": "replay", "file": "table.csv", "example": "x", "label": "y"},
        "learners": {"mine": f"{path}:FaultyLearner"},
    },
}


@pytest.mark.parametrize("case", SCENARIOS)
def test_mismatch_is_detected_in_every_role(plugins, case, write, caplog):
    write("table.csv", "x,y\n" + "0.1,0.2\n0.9,0.7\n" * 10)
    compare_with_python(plugins, lambda path: {"horizon": 20} | SCENARIOS[case](path))
    assert caplog.text.count(MISMATCH_WARNING) == 1


@pytest.mark.parametrize("steps", [1, 200], ids=["across rounds", "within a round"])
def test_chaotic_learner_passes_cross_check_with_unchanged_results(plugins, steps, caplog):
    compiled_spec, python_spec = (
        {"type": f"{path}:ChaoticLearner", "steps": steps} for path in plugins
    )
    checked = play_game(compiled_spec, horizon=9000)
    with JobCrossCheck("trust"):
        unchecked = play_game(compiled_spec, horizon=9000)
    assert MISMATCH_WARNING not in caplog.text
    assert is_jit_enabled(checked.learner)
    assert checked.predictions.tolist() == unchecked.predictions.tolist()
    assert (
        np.abs(checked.predictions - play_game(python_spec, horizon=9000).predictions).max() > 0.1
    )


def test_repeated_short_games_are_compared_once(plugins, monkeypatch):
    methods, compare_call = [], round_sampler.compare_call

    def record_call(snapshot, method, arguments):
        methods.append(method)
        return compare_call(snapshot, method, arguments)

    monkeypatch.setattr(round_sampler, "compare_call", record_call)
    for replicate in range(20):
        play_game(f"{plugins[0]}:ChaoticLearner", replicate=replicate)
    assert methods == ["predict", "update"] * 4


def test_game_sampler_selects_new_variants_longer_games_and_a_small_fraction():
    sampler = GameSampler()
    games = [("a", 100), ("a", 200), ("b", 100), ("a", 201), ("a", 100)]
    assert [sampler.select_game(*game) for game in games] == [True, False, True, True, False]
    assert 1 <= sum(sampler.select_game("a", 100) for _ in range(10_000)) <= 10


@pytest.mark.usefixtures("project")
def test_run_replays_every_game_as_python_for_any_worker_count(plugins, tmp_path, caplog):
    def run_scenario(path, jobs):
        # Only the longer games reach the faulty rounds.
        scenario = SCENARIO_DEFAULTS | {
            "replicates": 4,
            "sweep": {"horizon": [10, 50]},
            "learners": {
                "late": {"type": f"{path}:FaultyLearner", "first": 40},
                "last": "last_label",
            },
        }
        results = simlab.run(scenario, out=tmp_path / f"{path.stem}{jobs}", jobs=jobs)
        return results.summary["learner_loss"].to_list(), results.manifest["games"]

    expected = run_scenario(plugins[1], 1)
    assert run_scenario(plugins[0], 1) == run_scenario(plugins[0], 2) == expected
    assert caplog.text.count(MISMATCH_WARNING) == 2
