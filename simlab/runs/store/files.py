"""File digests, and detection of later modifications."""

import os
from pathlib import Path

from simlab.core.errors import InputError
from simlab.loading.inputs import hash_file


class FileTracker:
    """The digest and timestamps of each input file of a run, recorded on first access."""

    def __init__(self) -> None:
        self.digests: dict[Path, str] = {}
        self._timestamps: dict[Path, tuple[int, int] | None] = {}

    def digest_file(self, path: Path) -> str:
        if path not in self.digests:
            self._timestamps[path] = _get_timestamps(path)
            if (digest := hash_file(path)) is None:
                raise InputError(f"{path} cannot be read. Check the path and its permissions.")
            self.digests[path] = digest
        return self.digests[path]

    def is_modified(self, path: Path) -> bool:
        """Return True if `path` was written since `digest_file`, even with identical content."""
        before, now = self._timestamps[path], _get_timestamps(path)
        if now == before:
            return False
        if not (now and before) or now[0] != before[0] or hash_file(path) != self.digests[path]:
            return True
        self._timestamps[path] = now  # Only metadata, such as permissions, has changed.
        return False

    def get_relative_digests(self) -> dict[str, str]:
        """Return the digests by path relative to the common parent, since users share results."""
        names: dict[str, str] = {}
        for drive in {path.anchor for path in self.digests}:
            paths = [path for path in self.digests if path.anchor == drive]
            root = os.path.commonpath([path.parent for path in paths])
            names |= {path.relative_to(root).as_posix(): self.digests[path] for path in paths}
        return dict(sorted(names.items()))


def _get_timestamps(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns
