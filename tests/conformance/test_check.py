from pathlib import Path

import pytest

import simlab
from simlab import conformance
from simlab.compiler.values import is_compiled
from simlab.conformance import ConformanceError, run_checks
from simlab.loading.references import load_class

PLUGIN_FILE = Path(__file__).with_name("broken_plugins.py")
EXPECTED_FAILURES = load_class(f"{PLUGIN_FILE}:RandomAdversary", Path())[
    0
].choose_example.__globals__["EXPECTED_FAILURES"]
EXTRA_FAILURES = {
    "LabelLookaheadLearner": {"stretches"},
    "ExampleLookaheadLearner": {"stretches"},
}


def get_statuses(plugin, parameters=None, **options):
    return {
        finding.name: finding.status
        for finding in run_checks(plugin, parameters, rounds=24, **options)
    }


@pytest.mark.parametrize("name", EXPECTED_FAILURES)
def test_broken_plugin_fails_only_expected_checks(name):
    check, message = EXPECTED_FAILURES[name]
    findings = run_checks(f"{PLUGIN_FILE}:{name}", rounds=100)
    failed = {finding.name: finding.message for finding in findings if finding.status == "failed"}
    assert failed.keys() == {check, *EXTRA_FAILURES.get(name, ())}
    assert message in failed[check]


@simlab.compiled
class LogisticMap(simlab.Learner):
    """Learner whose compiled `update` adds a rounding error, and a relative `error` at t = 3."""

    error: float = 0.0

    def start(self):
        self.state = 0.3

    def predict(self, t, x):
        return self.game.clip(self.state)

    def update(self, t, x, y):
        self.state = 3.99 * self.state * (1 - self.state)
        if is_compiled():
            self.state *= 1 - 2e-16 - (self.error if t == 3 else 0.0)


@pytest.mark.parametrize(("error", "expected"), [(0.0, "passed"), (1e-3, "failed")])
def test_compiled_check_accepts_amplified_rounding_and_rejects_error(error, expected):
    findings = run_checks(LogisticMap, {"error": error}, rounds=100)
    assert [finding.status for finding in findings if finding.name == "compiled"] == [expected]


def test_every_check_has_broken_plugin():
    covered = {
        (load_class(f"{PLUGIN_FILE}:{name}", Path())[0].kind, EXPECTED_FAILURES[name][0])
        for name in EXPECTED_FAILURES
    }
    assert covered >= {
        (kind, name) for kind, names in conformance._CHECKS_BY_KIND.items() for name in names
    }
    assert {name for _, name in covered} >= {"values", *conformance._COMMON_CHECKS}


def test_check_raises_assertion_error_listing_failures():
    with pytest.raises(
        AssertionError, match=r"(?s)failed 2 .*peeking.*plugins.py, line \d+.*stretches"
    ):
        simlab.check(f"{PLUGIN_FILE}:LabelLookaheadLearner", rounds=24)


def test_skipped_check_is_not_reported_as_passed():
    assert set(get_statuses(f"{PLUGIN_FILE}:WrongShapeLearner").values()) == {
        "failed",
        "not applicable",
    }

    class LooseBoundLearner(simlab.Learner):
        def predict(self, t, x):
            return 0.5

        def bound(self):
            return 1e9

    statuses = get_statuses(LooseBoundLearner)
    assert statuses["bound"] == statuses["stretches"] == "not applicable"
    assert statuses["peeking"] == "passed"


def test_parameters_come_from_call_instance_or_examples():
    class LevelLearner(simlab.Learner):
        level: float = simlab.key(..., examples=[0.5])

        def predict(self, t, x):
            return self.level

    simlab.check(LevelLearner, rounds=8)
    for plugin, parameters in ((LevelLearner, {"level": 7}), (LevelLearner(level=7), {})):
        with pytest.raises(ConformanceError, match=r"returned 7\.0"):
            simlab.check(plugin, rounds=8, **parameters)
    with pytest.raises(simlab.InputError, match="Did you mean 'level'"):
        simlab.check(LevelLearner, levl=1)


def test_shared_state_is_detected_in_local_class():
    first_examples = {}

    class CachingLearner(simlab.Learner):
        def predict(self, t, x):
            return first_examples.setdefault(t, x)

    assert get_statuses(CachingLearner)["shared state"] == "failed"


def test_cache_seed_parameter_and_mutable_attribute_pass(write):
    write(
        "plugin.py",
        """
        import numpy as np
        import simlab
        TABLES = {}

        class ValidLearner(simlab.Learner):
            seed: int = 3
            history = []

            def start(self):
                self.generator = np.random.default_rng(self.rng.integers(2**32))
                self.level = np.random.default_rng(self.seed).random()
                self.table = TABLES.setdefault(self.game.horizon, np.ones(self.game.horizon))

            def predict(self, t, x):
                self.history.append(x)
                return self.table[t] * self.level * self.generator.random() / len(self.history)
        """,
    )
    statuses = get_statuses("plugin.py:ValidLearner")
    assert statuses["randomness"] == statuses["shared state"] == "passed"


def test_plugin_with_game_requirements_is_checked_with_scenario(command, write):
    write(
        "plugin.py",
        """
        import simlab

        class LastExpert(simlab.Learner):
            scale: float

            def check_game(self):
                if self.game.dimension != 7:
                    raise simlab.InputError("needs seven coordinates.")

            def predict(self, t, x):
                return self.scale * x[6]

            def bound(self):
                return 0.0
        """,
    )
    write(
        "game.yaml",
        """
        horizon: 30
        function_class: experts
        adversary: {type: stochastic, dimension: 7}
        learners: {other: constant, mine: {type: plugin.py:LastExpert, scale: 0.5}}
        """,
    )
    status, _, errors = command("check", "plugin.py:LastExpert")
    assert (status, "scale" in errors, "--set" in errors) == (2, True, True)
    status, _, errors = command("check", "plugin.py:LastExpert", "--set", "scale=1")
    assert (status, "needs seven" in errors, "--scenario" in errors) == (2, True, True)
    status, output, _ = command("check", "plugin.py:LastExpert", "--scenario", "game.yaml")
    assert status == 1
    assert [line.split()[1] for line in output.splitlines() if line.startswith("failed")] == [
        "bound"
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rank_tre", "Did you mean 'rank_tree'"),
        ("uniform", "more than one"),
        ("plugin.py", "plugin.py:Class"),
        ("pathlib:Path", "not a plugin"),
    ],
)
def test_invalid_plugin_name_is_rejected(name, message):
    with pytest.raises(simlab.InputError, match=message):
        simlab.check(name)
