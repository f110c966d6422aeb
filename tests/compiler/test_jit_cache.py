import importlib
import subprocess
import sys
from pathlib import Path

import numba
import pytest

CALLEE_TEMPLATE = """
from typing import NamedTuple
from simlab.compiler import jit

SHIFT = {shift}

class Pair(NamedTuple):
    {first}: int
    {second}: int

@jit
def inner():
    return {inner}
"""
CALLER_TEMPLATE = """{comment}
import cached_callee
from cached_callee import SHIFT, Pair
from simlab.compiler import jit

@jit
def outer(pair):
    return {outer} + cached_callee.inner() + SHIFT + pair.a

value = outer(Pair(1000, 2000))
"""
DEFAULT_FIELDS = {"outer": 1, "inner": 10, "shift": 100, "first": "a", "second": "b", "comment": ""}


@pytest.fixture
def import_caller(tmp_path, monkeypatch):
    """A function that edits and reimports both modules, and returns `(value, is_cache_miss)`."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def write_and_import(**edits):
        (tmp_path / "cached_callee.py").write_text(CALLEE_TEMPLATE.format(**DEFAULT_FIELDS | edits))
        (tmp_path / "cached_caller.py").write_text(CALLER_TEMPLATE.format(**DEFAULT_FIELDS | edits))
        importlib.invalidate_caches()
        module = importlib.import_module("cached_caller")
        del sys.modules["cached_caller"], sys.modules["cached_callee"]
        return module.value, bool(module.outer.stats.cache_misses)

    return write_and_import


def test_cache_is_reused_until_dependency_changes(import_caller):
    assert import_caller() == (1111, True)
    assert import_caller() == (1111, False)
    assert import_caller(comment="# a new line\n") == (1111, True)
    assert import_caller(outer=2) == (1112, True)
    assert import_caller(inner=20) == (1121, True)
    assert import_caller(shift=200) == (1211, True)
    assert import_caller(first="b", second="a") == (2111, True)


def test_failed_cache_write_is_nonfatal_and_leaves_no_stale_code(import_caller, monkeypatch):
    def raise_disk_full(*_):
        raise OSError("No space left on device")

    import_caller()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", raise_disk_full)
        assert import_caller(outer=2) == (1112, True)
    assert import_caller(outer=2) == (1112, True)


def test_corrupt_cache_entry_is_recompiled_and_rewritten(import_caller, tmp_path):
    def flip_bit(data):
        middle = len(data) // 2
        return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]

    import_caller()
    for corrupt in (lambda data: b"", lambda data: data[: len(data) // 2], flip_bit):
        for file in (tmp_path / "cache").rglob("*.*"):
            file.write_bytes(corrupt(file.read_bytes()))
        assert import_caller() == (1111, True)
    assert import_caller() == (1111, False)


OVERLOAD_TEMPLATE = """
import numba
from simlab.compiler.code_cache import CodeCache

def stub():
    pass

@numba.extending.overload(stub)
def _():
    return lambda: {}

@numba.njit
def caller():
    return stub()

caller._cache = CodeCache(caller)
print(caller())
"""


def test_edited_overload_is_recompiled(tmp_path):
    for value in (1, 2):
        (tmp_path / "script.py").write_text(OVERLOAD_TEMPLATE.format(value))
        assert int(subprocess.check_output([sys.executable, tmp_path / "script.py"])) == value
