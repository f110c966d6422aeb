"""The external inputs of a plugin, each with a name and a current state.

A name is `file:PATH` (contents), `stamp:PATH` (size and timestamps), `package:MODULE` (code) or
`variable:NAME` (an environment variable). A missing input usually has the state None.
"""

import hashlib
import os
import stat
import time
from contextlib import suppress
from functools import cache, lru_cache
from importlib import machinery, metadata
from importlib.util import find_spec
from pathlib import Path

from simlab.core.threads import SINGLE_THREADED_BLAS

type InputStates = dict[str, str | None]

# One thread and a fixed string hash seed make the results independent of the worker.
WORKER_VARIABLES = {
    **SINGLE_THREADED_BLAS,
    "NUMBA_NUM_THREADS": "1",
    "POLARS_MAX_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # loky would mistake a large game for a leak.
}
_CODE_SUFFIXES = (".py", *machinery.EXTENSION_SUFFIXES)
_TICK_SECONDS = 2  # the coarsest timestamp resolution of a file system


def read_input_state(name: str) -> str | None:
    kind, _, target = name.partition(":")
    if kind == "variable":
        return os.environ.get(target)
    with suppress(OSError, ValueError):
        if kind == "file":
            return hash_file(Path(target))
        if kind == "stamp":  # Opening a database would drop the caller's locks on it.
            return compute_digest(_get_stamp(Path(target).stat()))
        if (spec := find_spec(target)) and spec.origin:
            files = [Path(spec.origin)]
            for directory in spec.submodule_search_locations or ():
                paths = Path(directory).rglob("*")
                files += sorted(path for path in paths if path.name.endswith(_CODE_SUFFIXES))
            return compute_digest(list(map(hash_file, files)))
    return None


def hash_file(path: Path) -> str | None:
    """Return the SHA-256 of the file at `path`, or None unless it is a readable regular file."""
    with suppress(OSError, ValueError):
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            # A file that is rewritten within one tick keeps its timestamps, so bypass the cache.
            is_stable = time.time() > status.st_ctime + _TICK_SECONDS
            compute_hash = _compute_sha256 if is_stable else _compute_sha256.__wrapped__
            return compute_hash(path, _get_stamp(status))
    return None


def _get_stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def record_input(inputs: InputStates, name: str, state: str | None) -> None:
    """Set `inputs[name]` to `state`. Two different states give "mixed", which never matches."""
    if state and inputs.setdefault(name, state) not in (state, None):
        inputs[name] = "mixed"
    inputs.setdefault(name, None)


@cache
def get_package_directories() -> dict[str, Path]:
    """Return the directory of each simlab package. An editable install has several roots."""
    points = metadata.distribution("simlab").entry_points.select(group="simlab.plugins")
    specs = map(find_spec, ["simlab", *(point.module for point in points)])
    return {spec.name: Path(spec.origin).parent for spec in specs if spec and spec.origin}


def compute_digest(value: object) -> str:
    """Return a digest of `value`, whose `repr` must be the same in every process."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


@lru_cache(maxsize=4096)
def _compute_sha256(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
