import os
import runpy
import shutil
import sys
from pathlib import Path

import pytest

import simlab
from simlab.loading.references import load_class
from simlab.loading.sources import get_source_file, inspect_plugin
from support import play_game


def make_plugin_source(value, header=""):
    """Return plugin source with `header` on line 3 and `value` on line 6."""
    return f"""
        from __future__ import annotations
        import simlab
        {header}
        class UserLearner(simlab.Learner):
            def predict(self, t, x):
                return {value}
    """


def load_and_predict(reference, directory="."):
    return load_class(reference, Path(directory))[0]().predict(0, 0.0)


def list_dependencies(reference):
    graph = inspect_plugin(load_class(reference, Path())[0]).graph
    libraries = {name for imports in graph.values() for name in imports.libraries}
    return {f"file:{module.file}" for module in graph} | libraries - {"__future__", "simlab"}


def test_same_named_plugin_files_import_separate_helpers(write):
    for directory, value in (("a", 0.25), ("b", 0.75)):
        write(f"{directory}/helper.py", f"VALUE = {value}")
        write(f"{directory}/plugin.py", make_plugin_source("helper.VALUE", "import helper"))
    learners = {name: f"{name}/plugin.py:UserLearner" for name in "ab"}
    for name, value in (("a", 0.25), ("b", 0.75), ("a", 0.25)):
        assert play_game(learners=learners | {"learner": learners[name]}).predictions[0] == value
    assert "helper" not in sys.modules


@pytest.mark.parametrize("name", ["adversaries", "random", "numpy", "my plugin", "plugin.v2", "é"])
def test_any_file_name_loads_without_shadowing_modules(write, monkeypatch, name):
    monkeypatch.syspath_prepend("")  # as in a notebook
    write(
        f"{name}.py",
        make_plugin_source("numpy.float64(random.Random(0).random() < 1)", "import random, numpy"),
    )
    assert load_and_predict(f"{name}.py:UserLearner") == 1


@pytest.mark.parametrize("has_init", [True, False])
@pytest.mark.parametrize("header", ["from . import tools", "from lab import tools", "import tools"])
def test_package_in_scenario_directory_loads_from_any_directory(write, tmp_path, has_init, header):
    if has_init:
        write("study/lab/__init__.py")
    write("study/shared.py", "VALUE = 0.125")
    write("study/lab/tools.py", "from shared import VALUE")
    write("study/lab/players.py", make_plugin_source("tools.VALUE", header))
    first, reference = load_class("lab.players:UserLearner", tmp_path / "study")
    assert first().predict(0, 0.0) == 0.125
    assert load_class(reference, Path("/"))[0] is first


def test_module_reloads_only_when_content_changes(write):
    write("deep.py", "VALUE = 0.25")
    write("helper.py", "def value():\n    import deep\n    return deep.VALUE + 0.0")
    write("plugin.py", make_plugin_source("value() + 0.00", "from helper import value"))
    assert load_and_predict("plugin.py:UserLearner") == 0.25
    assert (
        load_class("plugin.py:UserLearner", Path())[0]
        is load_class("plugin.py:UserLearner", Path())[0]
    )
    for name, old, new, expected in [
        ("deep.py", "0.25", "0.50", 0.5),
        ("plugin.py", "0.00", "0.25", 0.75),
    ]:
        path, before = Path(name), Path(name).stat()
        path.write_text(path.read_text().replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert load_and_predict("plugin.py:UserLearner") == expected


def test_module_on_sys_path_is_tracked_as_dependency(write, monkeypatch):
    library_file = write("library/far.py", "VALUE = 0.25")
    monkeypatch.syspath_prepend(library_file.parent)
    plugin_file = write("study/plugin.py", make_plugin_source("far.VALUE", "import far"))
    assert load_and_predict("study/plugin.py:UserLearner") == 0.25
    assert list_dependencies("study/plugin.py:UserLearner") == {
        f"file:{plugin_file}",
        f"file:{library_file}",
    }
    write("library/far.py", "VALUE = 0.75")
    assert load_and_predict("study/plugin.py:UserLearner") == 0.75


def test_plugin_supports_dataclass_parameter_with_string_annotations(write):
    write(
        "plugin.py",
        """
        from __future__ import annotations
        from dataclasses import dataclass
        import simlab

        @dataclass
        class Pair:
            low: float
            high: float

        class UserLearner(simlab.Learner):
            pair: Pair
            def predict(self, t, x):
                return self.pair.high
        """,
    )
    assert (
        play_game({"type": "plugin.py:UserLearner", "pair": {"low": 0, "high": 0.5}}).predictions[0]
        == 0.5
    )


def test_numba_cache_handles_helper_edit_and_moved_directory(write, tmp_path):
    write("a/helper.py", "VALUE = 0.25")
    write(
        "a/fast.py",
        "import numba\nfrom helper import VALUE\n@numba.njit(cache=True)\ndef f(): return VALUE",
    )
    write("a/plugin.py", make_plugin_source("fast.f()", "import fast"))
    assert load_and_predict("a/plugin.py:UserLearner") == 0.25
    write("a/helper.py", "VALUE = 0.75")
    assert load_and_predict("a/plugin.py:UserLearner") == 0.75
    shutil.move(tmp_path / "a", tmp_path / "b")
    assert load_and_predict("b/plugin.py:UserLearner") == 0.75


@pytest.mark.parametrize(
    ("reference", "header", "message"),
    [
        ("plugn.py:UserLearner", "", r"no file .*plugn.py. Did you mean 'plugin.py'"),
        ("plugin.py:UserLaerner", "", "no class 'UserLaerner'. .*UserLearner"),
        ("plugn:UserLearner", "", "no module plugn. Did you mean 'plugin'"),
        ("a/b:UserLearner", "", "is not a module"),
        ("plugin.py:UserLearner", "def (", r"SyntaxError: .*\n.*plugin.py, line 3"),
        ("plugin.py:UserLearner", "1 / 0", r"ZeroDivisionError: .*\n.*plugin.py, line 3"),
        ("plugin.py:UserLearner", "raise SystemExit(3)", r"SystemExit: 3\n.*plugin.py, line 3"),
        ("plugin.py:UserLearner", "import absent", r"'absent'\n.*plugin.py, line 3"),
        ("plugin.py:UserLearner", "import broken", r"SyntaxError: .*\n.*broken.py, line 2"),
        (
            "plugin.py:UserLearner",
            "from fine import nothing",
            r"from 'fine'.*\n.*plugin.py, line 3",
        ),
    ],
)
def test_load_error_includes_location(write, reference, header, message):
    write("plugin.py", make_plugin_source(0.5, header))
    write("broken.py", "a = 1\nb = = 2")
    write("fine.py")
    with pytest.raises(simlab.InputError, match=message):
        load_class(reference, Path())
    write("plugin.py", make_plugin_source(0.5))
    assert load_and_predict("plugin.py:UserLearner") == 0.5


def test_dependencies_match_imports_and_suffice_for_copy(write, tmp_path):
    required_files = [
        write("a/plugin.py", make_plugin_source("helper.value()", "import helper, yaml")),
        write("a/helper.py", "def value():\n    from lab.inner import deep\n    return deep.VALUE"),
        write("a/lab/__init__.py"),
        write("a/lab/base.py", "import numpy, helper\nVALUE = 0.5"),
        write("a/lab/inner/deep.py", "from ..base import VALUE"),
    ]
    write("a/unused.py")
    write("a/lab/unused.py")
    assert load_and_predict("a/plugin.py:UserLearner") == 0.5
    assert list_dependencies("a/plugin.py:UserLearner") == {
        *(f"file:{path}" for path in required_files),
        *("yaml", "numpy"),
    }
    for path in required_files:
        write(Path("copy", path.relative_to(tmp_path / "a")), path.read_text())
    assert load_and_predict("copy/plugin.py:UserLearner") == 0.5


def test_module_reloads_when_data_file_changes(write):
    header = "from pathlib import Path; W = float(Path(__file__).with_name('w.txt').read_text())"
    write("plugin.py", make_plugin_source("W", header))
    for value in (0.25, 0.75):
        write("w.txt", str(value))
        assert load_and_predict("plugin.py:UserLearner") == value


@pytest.mark.parametrize("decorator", ["njit", "vectorize"])
def test_imported_caching_decorator_uses_no_stale_constant(write, decorator):
    write("plugin.py", make_plugin_source("f(0.0)", "from fast import f"))
    write("fast.py", "from helper import VALUE, jit\n@jit\ndef f(x): return x + VALUE")
    for value in (0.25, 0.75):
        write("helper.py", f"import numba\njit = numba.{decorator}(cache=True)\nVALUE = {value}")
        assert load_and_predict("plugin.py:UserLearner") == value


def test_local_and_script_classes_have_no_source_file(write):
    class LocalLearner(simlab.Learner):
        pass

    assert get_source_file(LocalLearner) is None
    script = write("script.py", make_plugin_source(0.5))
    assert get_source_file(runpy.run_path(script, run_name="__main__")["UserLearner"]) is None
