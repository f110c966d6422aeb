"""Selection of the cache directory, which must be private because cached code is executed."""

import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

if sys.platform != "win32":
    import grp
    import pwd


@cache
def find_cache_directory(source_directory: Path, configured: str) -> Path | None:
    """Return the first private, writable cache directory for `source_directory`, or None.

    `configured` is the value of NUMBA_CACHE_DIR, and takes precedence unless it is empty.
    """
    for candidate in _iterate_candidates(source_directory, configured):
        with suppress(OSError):
            directory = candidate.resolve()
            for path in (*reversed(directory.parents), directory):
                if not path.exists():
                    path.mkdir(0o700, exist_ok=True)
            if os.access(directory, os.W_OK | os.X_OK) and _is_private(directory):
                return directory
    return None


def _iterate_candidates(source_directory: Path, configured: str) -> Iterator[Path]:
    name = "simlab"
    if sys.platform != "win32":
        name += f"-{os.geteuid()}"
    if configured:
        yield Path(configured, name)
    yield source_directory / "__pycache__"
    with suppress(RuntimeError):  # The user has no home directory.
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", name)
    with suppress(OSError):
        yield Path(tempfile.gettempdir(), name)


def _is_private(directory: Path) -> bool:
    """Return True if only the current user and root can modify or replace `directory`."""
    if sys.platform == "win32":
        return True
    for path in (directory, *directory.parents):
        status = path.stat()
        is_shared = status.st_mode & stat.S_IWOTH or (
            status.st_mode & stat.S_IWGRP and not _is_own_group(status.st_gid)
        )
        # In a sticky directory, such as /tmp, users cannot replace each other's entries.
        is_sticky = path != directory and status.st_mode & stat.S_ISVTX
        if status.st_uid not in (0, os.geteuid()) or (is_shared and not is_sticky):
            return False
    return True


def _is_own_group(group_id: int) -> bool:
    """Return True if `group_id` is the current user's private group, with no other member."""
    if sys.platform != "win32":
        with suppress(KeyError):
            group, user = grp.getgrgid(group_id), pwd.getpwuid(os.geteuid()).pw_name
            return {group.gr_name, *group.gr_mem} == {user}
    return False
