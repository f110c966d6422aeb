import os
import sys
import tempfile

import pytest

from simlab.compiler.cache_directory import find_cache_directory

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


@pytest.fixture
def candidates(tmp_path, monkeypatch):
    """The candidate parent directories of the cache, in order of preference."""
    directories = [tmp_path.resolve() / name for name in ("asked", "sources", "home", "temporary")]
    for directory in directories:
        directory.mkdir(0o755)
    monkeypatch.setenv("XDG_CACHE_HOME", str(directories[2]))
    monkeypatch.setattr(tempfile, "tempdir", str(directories[3]))
    return directories


def select_directory(candidates):
    return find_cache_directory.__wrapped__(candidates[1], str(candidates[0]))


def test_world_writable_directory_falls_back_to_next_candidate(candidates):
    for candidate in candidates:
        directory = select_directory(candidates)
        assert directory.parent == candidate
        assert directory.stat().st_mode & 0o777 == 0o700
        directory.chmod(0o1777)
    assert select_directory(candidates) is None


def test_world_writable_parent_requires_sticky_bit(candidates):
    candidates[0].chmod(0o777)
    assert select_directory(candidates).parent == candidates[1]
    candidates[0].chmod(0o1777)
    assert select_directory(candidates).parent == candidates[0]


def test_directory_of_other_user_or_shared_group_is_skipped(candidates):
    if os.geteuid():
        pytest.skip("only root can change the owner of a directory")
    os.chown(select_directory(candidates), 54321, -1)
    second = select_directory(candidates)
    assert second.parent == candidates[1]
    os.chown(second, -1, 54321)
    second.chmod(0o775)
    assert select_directory(candidates).parent == candidates[2]


def test_code_compiles_without_cache_directory(tmp_path, monkeypatch):
    from simlab import compiler
    from simlab.compiler import code_cache

    monkeypatch.setattr(code_cache, "find_cache_directory", lambda sources, requested: None)

    def double_value(x):
        return 2 * x

    double_value = compiler.jit(double_value)
    assert double_value(21) == 42
