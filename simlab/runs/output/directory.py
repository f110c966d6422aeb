"""The output directory: its default name, its validation and the replacement of its files."""

import hashlib
import json
import re
import shutil
import signal
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from polars.exceptions import ComputeError

from simlab.core.errors import InputError, log_warning
from simlab.loading.inputs import hash_file
from simlab.results import MANIFEST_FILE, TABLE_FILES, read_manifest

STORE_FILE = "games.sqlite"
_STAGING_DIRECTORY = ".staging"
_BACKUP_DIRECTORY = ".replaced"
_IGNORED_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}  # left by file managers
_INDEX_FILE = ".written"
"""The name and digest of each file that simlab wrote. simlab deletes no other file."""


def get_default_path(name: str) -> Path:
    """Return results/NAME. An unsafe or long `name` is sanitized and gets a hash suffix."""
    safe_name = re.sub(r"[^\w. -]+", "-", name)[:60].strip(". -")
    if safe_name != name:
        digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
        safe_name = f"{safe_name or 'scenario'}-{digest[:10]}"
    return Path("results", safe_name)


def prepare_directory(directory: Path) -> None:
    """Create `directory`. Raise `InputError` if `directory` has other files and no results."""
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} is a file. Use a new or empty directory for the results.")
    directory.mkdir(parents=True, exist_ok=True)
    if read_manifest(directory) is not None or (directory / STORE_FILE).is_file():
        return
    if others := sorted({path.name for path in directory.iterdir()} - _IGNORED_FILES):
        raise InputError(
            f"{directory} holds other files, such as {others[0]}, and no simlab results. "
            "Use a new or empty directory with --out."
        )


@contextmanager
def translate_write_errors(directory: Path) -> Iterator[None]:
    """Convert the errors of a full or read-only disk, or of a corrupt store, to `InputError`."""
    try:
        yield
    except (OSError, sqlite3.OperationalError, ComputeError) as error:
        if isinstance(error, ComputeError) and "os error" not in str(error):
            raise  # Polars also raises ComputeError for failures other than writing.
        raise InputError(
            f"writing to {directory} failed: {error}. The disk may be full or read-only. Finished "
            "games are kept: free disk space, and rerun the command to resume."
        ) from error
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{directory / STORE_FILE} was corrupted during the run: {error}. "
            "Rerun the command to repair the store."
        ) from error


@contextmanager
def stage_files(directory: Path, *, keep: bool = False) -> Iterator[Path]:
    """Yield an empty staging directory, whose files then replace simlab's files in `directory`.

    If `keep` is True, only files with the same names are replaced. On error, nothing changes.
    """
    staging = directory / f"{_STAGING_DIRECTORY}{'-report' * keep}"
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        yield staging
        _commit_staged_files(staging, directory, keep)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def reuse_report(directory: Path, staging: Path) -> bool:
    """Copy an intact report with unchanged inputs to `staging`. Return True if copied."""
    index, tables = _read_index(directory), _digest_files(staging)
    del tables[MANIFEST_FILE]
    manifests = [(read_manifest(path) or {}) | {"games": None} for path in (directory, staging)]
    if manifests[0] != manifests[1] or "report.html" not in dict(index):
        return False
    if not set(tables.items()) <= index or _filter_unchanged(directory, index) != dict(index):
        return False
    for name in dict(index).keys() - {MANIFEST_FILE, *tables}:
        (staging / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(directory / name, staging / name)
    return True


def _commit_staged_files(staging: Path, directory: Path, keep: bool) -> None:
    index = _read_index(directory)
    new, old = _digest_files(staging), _filter_unchanged(directory, index)
    conflicts = filter(Path.exists, (directory / name for name in new if name not in old))
    renames = {path: _find_unused_path(path) for path in conflicts}
    # The manifest is removed first and added last, so that readers never mix two runs' files.
    replaced = sorted(old.keys() & new.keys() if keep else old, key=MANIFEST_FILE.__ne__)
    moves = [(directory / name, staging / _BACKUP_DIRECTORY / name) for name in replaced]
    moves += renames.items()
    moves += [(staging / name, directory / name) for name in sorted(new, key=MANIFEST_FILE.__eq__)]
    with _defer_interrupts():
        # If the process is killed during the moves, the index must list both sets of files.
        _write_index(directory, [*old.items(), *new.items()])
        try:
            _move_atomically(moves)
        except BaseException:
            _write_index(directory, index)
            raise
        _write_index(directory, (old | new if keep else new).items())
    for path, new_path in renames.items():
        log_warning(f"{path} is not simlab's own output, so it is kept as {new_path.name}.")


def _move_atomically(moves: list[tuple[Path, Path]]) -> None:
    with ExitStack() as rollback:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                source.replace(target)
            except PermissionError as error:
                raise InputError(
                    f"{source} cannot be moved: {error.strerror}. If the file is open in another "
                    "program, such as Excel, close the file and rerun the command. The earlier "
                    "results are unchanged, and finished games are kept."
                ) from error
            rollback.callback(target.replace, source)
        rollback.pop_all()


def _find_unused_path(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.{number}") for number in count(1))
    return next(name for name in names if not name.exists())


def _digest_files(directory: Path) -> dict[str, Any]:
    files = filter(Path.is_file, directory.rglob("*"))
    return {file.relative_to(directory).as_posix(): hash_file(file) for file in files}


def _filter_unchanged(directory: Path, index: set[tuple[str, str]]) -> dict[str, str]:
    return {name: digest for name, digest in index if hash_file(directory / name) == digest}


def _write_index(directory: Path, files: Iterable[tuple[str, str]]) -> None:
    partial = directory / f"{_INDEX_FILE}.partial"
    partial.write_text(json.dumps(sorted(files)))
    partial.replace(directory / _INDEX_FILE)


def _read_index(directory: Path) -> set[tuple[str, str]]:
    try:
        entries = json.loads((directory / _INDEX_FILE).read_bytes())
        index = {(name, digest) for name, digest in entries}
    except OSError, ValueError, TypeError:
        names = _infer_written_files(directory)
        index = {(name, digest) for name in names if (digest := hash_file(directory / name))}
    root = directory.resolve()
    return {entry for entry in index if (directory / entry[0]).resolve().is_relative_to(root)}


def _infer_written_files(directory: Path) -> list[str]:
    """Infer from the manifest which files simlab wrote, for a `directory` without an index."""
    if (manifest := read_manifest(directory)) is None:
        return []
    names = [MANIFEST_FILE, "report.html", "regret.png"]
    names += [TABLE_FILES["summary"], TABLE_FILES["regret"]]
    swept = {name for axis in manifest["axes"] for name in axis}
    if "horizon" in swept:
        names.append(TABLE_FILES["rates"])
    if manifest["scenario"]["record"]["rounds"] or swept & {"record", "record.rounds"}:
        names.append(TABLE_FILES["rounds"])
    with suppress(OSError):
        figures = (directory / "figures" / ".drawn").read_text().split()
        names += [f"figures/{name}" for name in (".drawn", *figures)]
        names += {f"regret{Path(name).suffix}" for name in figures}
    return names


@contextmanager
def _defer_interrupts() -> Iterator[None]:
    """Defer SIGINT until the `with` block exits."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    signals: list[int] = []
    previous = signal.signal(signal.SIGINT, lambda number, _: signals.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
    if signals:
        signal.raise_signal(signal.SIGINT)
