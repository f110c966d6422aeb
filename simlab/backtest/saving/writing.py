"""Writing a saved learner's file.

The file is the line `simlab learner, format N`, and then a gzip stream, whose checksum detects
damage. The stream holds Python's four-byte bytecode version, and then a `StablePickler` pickle.
"""

import gzip
import os
import shutil
import uuid
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from typing import Any

from simlab.backtest.saving.pickler import dump_stable_pickle
from simlab.core.errors import InputError

SIGNATURE = b"simlab learner, format "
FORMAT_VERSION = 1
"""The file format version. Increment when the previous release cannot load the new files."""


def save_learner(live: Any, path: Path) -> None:
    """Write the live learner `live` to `path`, replacing any existing file atomically."""
    try:
        state = dump_stable_pickle(live)
    except Exception as error:
        raise InputError(
            f"the learner cannot be saved: {error}. Define __getstate__ in the learner's class to "
            "exclude the unpicklable attribute."
        ) from error
    header = b"%s%d\n" % (SIGNATURE, FORMAT_VERSION)
    _write_atomically(path.resolve(), header + gzip.compress(MAGIC_NUMBER + state, 1, mtime=0))


def _write_atomically(path: Path, data: bytes) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Pass a file path.")
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with temporary.open("xb") as file:
            if path.exists():
                shutil.copymode(path, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)
