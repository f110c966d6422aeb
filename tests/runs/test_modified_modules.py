"""`simlab.run` and `simlab.play` use the in-memory state of a module in the calling process."""

import sys

import pytest
from runs.project import BASE_SCENARIO, get_game_counts

import simlab

HELPER_SOURCE = """
    SHIFT = 0.0

    def get_shift():
        return SHIFT

    class Config:
        RATE = 0.0
"""
LEARNER_SOURCE = """
    import dataclasses, enum, functools, logging, re
    import numba, numpy as np
    import simlab
    lazy import scipy.special
    from shared import Config

    LEVEL = 0.25
    WEIGHTS = np.zeros(2)
    TABLE = {"offset": 0.0}
    RNG = np.random.default_rng(0)
    OTHERS = logging.getLogger("mine"), re.compile("a"), float("nan"), {"a", 1}

    class Mode(enum.Enum):
        PLAIN = 1

    @dataclasses.dataclass(frozen=True)
    class Settings:
        bias: list = dataclasses.field(default_factory=lambda: [0.0])

    SETTINGS = Settings()

    @numba.njit
    def identity(x):
        return x

    @functools.cache
    def get_zero():
        return 0.0 * scipy.special.expit(0)

    def get_offset(default=0.0):
        return default + TABLE["offset"] + WEIGHTS[1] + SETTINGS.bias[0] + get_zero()

    class UserLearner(simlab.Learner):
        BIAS = 0.0
        step: float = 0.0

        def predict(self, t, x):
            import shared
            return LEVEL + get_offset() + self.BIAS + self.step + Config.RATE + shared.get_shift()
"""
MODIFICATIONS = [
    "mine.LEVEL = 0.75",
    "mine.WEIGHTS[1] = 0.5",
    "mine.TABLE['offset'] = 0.5",
    "mine.SETTINGS.bias[0] = 0.5",
    "mine.UserLearner.BIAS = 0.5",
    "mine.UserLearner.predict = lambda self, t, x: 0.75",
    "mine.get_offset = lambda: 0.5",
    "mine.get_offset.__defaults__ = (0.5,)",
    "shared.SHIFT = 0.5",
    "shared.Config.RATE = 0.5",
]


@pytest.fixture
def modules(import_file):
    return {
        "shared": import_file("shared.py", HELPER_SOURCE),
        "mine": import_file("mine.py", LEARNER_SOURCE),
    }


def check_predictions(learners, expected):
    scenario = BASE_SCENARIO | {"learners": learners, "record": {"rounds": True}}
    for name in learners:
        assert set(simlab.play(scenario, name).predictions) == {expected}
    results = simlab.run(scenario, "out", jobs=1)
    assert (results.manifest["failures"], set(results.rounds["prediction"])) == ([], {expected})
    return results


def test_every_kind_of_modification_is_applied(import_file):
    learners = {}
    for index, statement in enumerate(MODIFICATIONS):
        shared = import_file(f"shared{index}.py", HELPER_SOURCE)
        mine = import_file(f"mine{index}.py", LEARNER_SOURCE.replace("shared", f"shared{index}"))
        exec(statement, {"mine": mine, "shared": shared})
        learners |= {
            f"class{index}": mine.UserLearner,
            f"file{index}": f"mine{index}.py:UserLearner",
        }
    check_predictions(learners, 0.75)


def test_stored_games_are_reused_only_while_the_module_equals_its_file(modules, caplog):
    caplog.set_level("INFO", "simlab")
    mine = modules["mine"]
    learners = {
        "class": mine.UserLearner,
        "file": "mine.py:UserLearner",
        "module": "mine:UserLearner",
    }
    for level, expected in [(0.25, (3, 0, 0)), (1.0, (3, 0, 0)), (0.25, (0, 3, 0))]:
        mine.LEVEL = level
        assert get_game_counts(check_predictions(learners, level)) == expected
    assert "mine.LEVEL in memory differs from its file" in caplog.text


def test_default_changed_after_game_is_applied(modules):
    mine = modules["mine"]
    simlab.play(BASE_SCENARIO | {"learners": {"class": mine.UserLearner}})
    mine.UserLearner.step = 0.5
    check_predictions({"class": mine.UserLearner, "file": "mine.py:UserLearner"}, 0.75)


def test_changed_global_invalidates_cached_functions(import_file):
    source = """
        import functools, numba, simlab
        LEVEL = 0.125
        @functools.cache
        def get_cached(): return LEVEL
        @numba.njit(cache=True)
        def get_outer(): return get_inner()
        @numba.njit
        def get_inner(): return LEVEL
        class UserLearner(simlab.Learner):
            def predict(self, t, x): return get_cached() + get_outer()
    """
    mine = import_file("mine.py", source)
    scenario = BASE_SCENARIO | {"learners": {"class": mine.UserLearner}}
    for game_count in (1, 2):
        assert set(simlab.play(scenario).predictions) == {0.25}
        assert mine.get_cached.cache_info().hits == game_count * BASE_SCENARIO["horizon"] - 1
    mine.LEVEL = 0.375
    check_predictions({"class": mine.UserLearner}, 0.75)


def test_modified_helper_applies_to_unimported_plugin_and_local_class(modules):
    shared = modules["shared"]
    del sys.modules["mine"]

    class LocalLearner(simlab.Learner):
        def predict(self, t, x):
            return 0.25 + shared.get_shift()

    shared.SHIFT = 0.5
    check_predictions({"file": "mine.py:UserLearner"}, 0.75)
    check_predictions({"local": LocalLearner}, 0.75)


def test_modified_submodule_is_applied(import_file, write):
    write("lab/__init__.py")
    write("lab/levels.py", "LEVEL = 0.25")
    source = """
        import lab.levels, simlab
        @simlab.compiled
        class UserLearner(simlab.Learner):
            total = 0.0
            def predict(self, t, x): return lab.levels.LEVEL
            def update(self, t, x, y): self.total += y
    """
    module = import_file("lab/mine.py", source)
    learners = {"class": module.UserLearner, "file": "lab/mine.py:UserLearner"}
    check_predictions(learners, 0.25)
    assert get_game_counts(check_predictions(learners, 0.25)) == (0, 2, 0)
    module.lab.levels.LEVEL = 0.75
    results = simlab.run(BASE_SCENARIO | {"learners": learners, "record": {"rounds": True}}, jobs=1)
    assert set(results.rounds["prediction"]) == {0.75}


def test_file_edit_affects_file_reference_but_not_imported_class(modules, write):
    write("mine.py", LEARNER_SOURCE.replace("0.25", "0.75"))
    check_predictions({"class": modules["mine"].UserLearner}, 0.25)
    check_predictions({"file": "mine.py:UserLearner"}, 0.75)


def test_unpicklable_modified_module_raises(modules):
    modules["mine"].STREAM = (number for number in range(3))
    with pytest.raises(simlab.InputError, match=r"mine\.STREAM cannot be sent to a worker"):
        simlab.run(BASE_SCENARIO | {"learners": {"mine": modules["mine"].UserLearner}})
