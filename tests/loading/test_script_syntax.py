"""Deferred annotations, `lazy import` and `type` statements in users' plugins."""

import subprocess
import sys
from typing import TYPE_CHECKING, ClassVar

import pytest

import simlab
from simlab.conformance.global_state import find_changed_names, hash_global_state
from simlab.plugins.parameters import get_parameter_model
from support import play_game

if TYPE_CHECKING:
    from numpy.typing import NDArray

type Rate = float


def test_type_checking_names_are_allowed_outside_parameters():
    class AnnotatedLearner(simlab.Learner):
        level: float = 0.5
        table: ClassVar[NDArray | None] = None
        weights: NDArray
        _history: list[NDArray]

        def __init__(self, level: float = 0.5, initial: NDArray | None = None) -> None:
            self.level = level

        def predict(self, t, x: NDArray) -> NDArray:
            return self.level

    assert list(get_parameter_model(AnnotatedLearner).model_fields) == ["level"]
    assert set(play_game({"type": AnnotatedLearner, "level": 0.25}).predictions) == {0.25}
    assert set(play_game(AnnotatedLearner(0.75)).predictions) == {0.75}


def test_parameter_with_undefined_type_is_rejected_with_hint():
    class UnvalidatedLearner(simlab.Learner):
        weights: list[NDArray] | None = None

        def predict(self, t, x):
            return 0.5

    with pytest.raises(simlab.InputError, match=r"weights: NDArray.*outside `TYPE_CHECKING`"):
        get_parameter_model(UnvalidatedLearner)


def test_parameter_with_type_alias_is_validated_as_aliased_type():
    class TypeAliasLearner(simlab.Learner):
        level: Rate | None = 0.5

        def predict(self, t, x):
            return self.level

    assert set(play_game({"type": TypeAliasLearner, "level": 0.25}).predictions) == {0.25}
    with pytest.raises(ValueError, match="true is not a number"):
        play_game({"type": TypeAliasLearner, "level": True})


SCRIPT = """
    from dataclasses import dataclass
    from typing import TYPE_CHECKING
    lazy import xml.sax.saxutils
    lazy from fractions import Fraction
    lazy from math import sqrt

    import simlab, simlab.api.report_process

    if TYPE_CHECKING:
        from numpy.typing import NDArray

    type Level = float

    @dataclass
    class Memory:
        values: NDArray | None = None

    def get_length(text: NDArray) -> int:
        return len(xml.sax.saxutils.escape(text))

    class PlainLearner(simlab.Learner):
        level: Level = 0.5
        scale: Fraction | None = None
        weights: NDArray
        _memory: NDArray

        def __init__(self, level: Level = 0.5, initial: NDArray | None = None):
            self._memory = Memory(initial)

        def predict(self, t, x: NDArray) -> float:
            return self.level / get_length("<")

    @simlab.compiled
    class CompiledLearner(simlab.Learner):
        @simlab.uncompiled
        def get_level(self, x: NDArray) -> float:
            return 0.25

        def predict(self, t, x: NDArray):
            return sqrt(self.get_level(x))

    simlab.api.report_process.publish_report = lambda *_, **__: None  # Skip the slow report.
    instance = PlainLearner(1.0)
    instance.transform = get_length
    learners = {"class": PlainLearner, "instance": instance, "compiled": CompiledLearner}
    scenario = {"horizon": 2, "adversary": "nested", "record": {"rounds": True}}
    results = simlab.run(scenario | {"learners": learners}, jobs=1)
    print(results.rounds["prediction"].to_list())
"""


def test_script_classes_are_sent_to_worker(write):
    command = [sys.executable, write("script.py", SCRIPT)]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.stdout.strip() == "[0.125, 0.125, 0.25, 0.25, 0.5, 0.5]", process.stderr


PLUGIN = """
    lazy import settings.levels
    lazy import settings.scales
    lazy from offsets import OFFSET
    import simlab

    class LazyImportLearner(simlab.Learner):
        def predict(self, t, x):
            return settings.levels.LEVEL * settings.scales.SCALE + OFFSET
"""
SCENARIO = {
    "horizon": 1,
    "adversary": "nested",
    "learners": {"lazy": "plugin.py:LazyImportLearner"},
}


@pytest.fixture
def lazy_plugin(write):
    write("plugin.py", PLUGIN)
    write("settings/__init__.py")
    write("settings/levels.py", "LEVEL = 0.25")
    write("settings/scales.py", "SCALE = 1")
    write("offsets.py", "OFFSET = 0.125")


def test_editing_a_lazily_imported_module_invalidates_stored_games(lazy_plugin, write, monkeypatch):
    monkeypatch.setattr("simlab.api.report_process.publish_report", lambda *_, **__: None)
    for level in (0.25, 0.5):
        write("settings/levels.py", f"LEVEL = {level}")
        results = simlab.run(SCENARIO, "out", set={"record.rounds": True}, jobs=1)
        assert results.rounds["prediction"].to_list() == [level + 0.125]


def test_resolving_lazy_import_is_not_global_state_change(lazy_plugin):
    plugin = simlab.Spec.parse(simlab.Learner, "plugin.py:LazyImportLearner").plugin
    before = hash_global_state(plugin)
    assert plugin().predict(0, 0.5) == 0.375
    assert find_changed_names(before, hash_global_state(plugin)) == []
