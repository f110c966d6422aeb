"""A change to any dependency of a compiled class invalidates its cached machine code."""

import functools
import sys
from types import ModuleType

import pytest

import simlab
from simlab.compiler.code_cache import compute_digest
from simlab.compiler.native import is_jit_enabled

PROGRAM = """
import functools
import simlab

{definitions}

@simlab.compiled
class UserLearner(simlab.Learner):
    def predict(self, t, x):
        return self.get_level()

    def get_level(self):
        return {expression}
"""
DEFINITIONS = {
    "second class constant": (
        "class Config:\n    SCALE = 1.0\n    RATE = VALUE\ndef get_rate():\n    return Config.RATE",
        "Config.SCALE * get_rate()",
    ),
    "nested class": (
        "class OuterClass:\n    class InnerClass:\n        RATE = VALUE",
        "OuterClass.InnerClass.RATE",
    ),
    "wrapper": (
        "def scale(function):\n"
        "    @functools.wraps(function)\n"
        "    def wrapper():\n"
        "        return VALUE * function()\n"
        "    return wrapper\n"
        "@scale\ndef get_rate():\n    return 1.0",
        "get_rate()",
    ),
}


def format_program(case, value):
    definitions, expression = DEFINITIONS[case]
    return PROGRAM.format(definitions=definitions.replace("VALUE", value), expression=expression)


def execute_cell(source):
    """Return the globals of code that has no file, as in a notebook."""
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace


def get_prediction(learner):
    adversary = {"type": "stochastic", "target": "sine"}
    game = simlab.play({"horizon": 1, "adversary": adversary, "learners": {"mine": learner}})
    assert is_jit_enabled(game.learner)
    return game.predictions[0]


@pytest.mark.parametrize("case", DEFINITIONS)
def test_edited_file_is_recompiled(case, tmp_path):
    for value in (0.25, 0.75):
        (tmp_path / "mine.py").write_text(format_program(case, str(value)))
        assert get_prediction(f"{tmp_path}/mine.py:UserLearner") == value


@pytest.mark.parametrize("case", DEFINITIONS)
def test_redefinition_without_a_file_changes_the_digest(case):
    def get_digest(value):
        return compute_digest(execute_cell(format_program(case, value))["UserLearner"].get_level)

    assert get_digest("0.25") == get_digest("0.25") != get_digest("0.75")


def test_assignment_to_a_class_constant_is_recompiled():
    definitions = "def get_rate():\n    return UserLearner.RATE"
    source = PROGRAM.format(definitions=definitions, expression="UserLearner.SCALE * get_rate()")
    plugin = execute_cell(source)["UserLearner"]
    plugin.SCALE = 1.0
    for value in (0.125, 0.875):
        plugin.RATE = value
        assert get_prediction(plugin) == value


def test_digest_covers_a_module_that_is_passed_as_an_argument():
    namespace = execute_cell("def read(module): return module.RATE\ndef get(): return read(config)")
    namespace["config"] = config = ModuleType("config")
    config.RATE = 0.25
    before = compute_digest(namespace["get"])
    config.RATE = 0.75
    assert compute_digest(namespace["get"]) != before


def test_digest_covers_keyword_defaults_and_wrappers_of_library_functions():
    def create_function(rate):
        @functools.wraps(abs)
        def call_with_rate(x, *, rate=rate):
            return rate * x

        return call_with_rate

    assert compute_digest(create_function(0.25)) != compute_digest(create_function(0.75))


def test_digest_covers_a_user_module_with_a_standard_library_name(tmp_path, monkeypatch):
    module = ModuleType("wave")
    module.__file__, module.RATE = str(tmp_path / "wave.py"), 0.25
    monkeypatch.setitem(sys.modules, "wave", module)
    function = execute_cell("import wave\ndef get(): return wave.RATE")["get"]
    before = compute_digest(function)
    module.RATE = 0.75
    assert compute_digest(function) != before
