"""Run the `>>>` examples in docstrings."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

import simlab

ROOT = Path(__file__).parent.parent
# Import by name: `pytest --doctest-modules` would load a second copy of each plugin directory.
MODULES = [
    "simlab." + ".".join(path.relative_to(ROOT).with_suffix("").parts).removeprefix("simlab.")
    for directory in ("simlab", "adversaries", "learners", "predictors")
    for path in sorted((ROOT / directory).rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8") and path.name != "reference.py"
]


@pytest.mark.parametrize("name", MODULES)
def test_doctests_pass(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = import_module(name.removesuffix(".__init__"))
    assert doctest.testmod(module, extraglobs={"simlab": simlab}).failed == 0
