"""The SQLite store of finished games and solved streams, which also locks the output directory."""

import json
import sqlite3
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from simlab.core.errors import InputError, log_warning
from simlab.results import FORMAT_VERSION, read_manifest, require_known_format
from simlab.runs.output.directory import STORE_FILE

TRANSIENT_PREFIX = "~"
"""The prefix of keys that are valid for one command only. "~" sorts after every digest."""

_APPLICATION_ID = b"siml"
_CORRUPT_FILE = "damaged.sqlite"
_CREATE_TABLE_SQL = (
    "CREATE TABLE records "
    "(key TEXT, number INTEGER, origin TEXT, value BLOB, checksum, UNIQUE (key, number, origin))"
)
_SELECT_ROWS_SQL = "SELECT key, number, origin, value, checksum FROM records ORDER BY rowid"
_LOCK_SQL = "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; END"
_OPERATIONAL_ERRORS = tuple(
    f"SQLITE_{code}" for code in ("BUSY", "CANTOPEN", "FULL", "IOERR", "PERM")
)


class StoredGame(NamedTuple):
    record: str
    best_losses: str
    prefix: Any
    chunk_count: int
    """The number of Parquet chunks that hold the game's rounds."""


class Store:
    """A table of checksummed records, indexed by key, number and origin.

    An origin identifies the inputs that the user's plugins read. It is "" if all are built in.
    """

    def __init__(self, directory: Path) -> None:
        self.trusted_origins = {""}
        """The origins whose games can be reused."""
        self._directory = directory
        self._connection = _open_connection(directory / STORE_FILE)
        try:
            if not self._open_and_verify():
                self._recover_records()
            self._connection.execute("DELETE FROM records WHERE key >= ?", (TRANSIENT_PREFIX,))
            self.commit()
        except BaseException:
            self.close()
            raise

    def put(self, key: str, number: int, origin: str, value: Any) -> None:
        """Insert or replace a record. `value` is bytes or JSON-serializable data."""
        row = key, number, origin, value if isinstance(value, bytes) else json.dumps(value).encode()
        checksum = _compute_checksum(*row)
        self._connection.execute("REPLACE INTO records VALUES (?,?,?,?,?)", (*row, checksum))

    def get(self, key: str) -> list[tuple[str, Any]]:
        """Return the origin and the decoded JSON value of each record under `key`, newest first."""
        query = "SELECT origin, value FROM records WHERE key = ? ORDER BY rowid DESC"
        rows = self._connection.execute(query, (key,))
        return [(origin, json.loads(value)) for origin, value in rows]

    def add_game(
        self, key: str, replicate: int, origin: str, game: StoredGame, chunks: list[bytes]
    ) -> None:
        for index, parquet in enumerate(chunks):
            self.put(f"{key}/{replicate}", index, origin, parquet)
        self.put(key, replicate, origin, game)  # last, so that an interrupted game is not listed

    def delete(self, key: str) -> None:
        self._connection.execute("DELETE FROM records WHERE key = ?", (key,))

    def iterate_games(self, key: str, replicates: int) -> Iterator[tuple[int, str, StoredGame]]:
        """Yield (replicate, origin, game) for `key`, ordered by replicate and then newest first."""
        query = "SELECT number, origin, value FROM records WHERE key = ? AND number < ? "
        rows = self._connection.execute(f"{query} ORDER BY number, rowid DESC", (key, replicates))
        for replicate, origin, value in rows:
            game = StoredGame(*json.loads(value))
            count = game.chunk_count
            if not count or count == len(self._list_chunk_ids(key, replicate, origin)):
                yield replicate, origin, game

    def iterate_trusted_games(self, key: str, replicates: int) -> Iterator[tuple[int, str, str]]:
        """Yield (replicate, record, best losses) for each replicate's newest trusted game."""
        last = None
        for replicate, origin, game in self.iterate_games(key, replicates):
            if origin in self.trusted_origins and replicate != last:
                last = replicate
                yield replicate, game.record, game.best_losses

    def read_round_chunks(self, key: str, replicate: int) -> Iterator[bytes]:
        query = "SELECT origin FROM records WHERE key = ? AND number = ? ORDER BY rowid DESC"
        origins = (origin for (origin,) in self._connection.execute(query, (key, replicate)))
        origin = next(filter(self.trusted_origins.__contains__, origins))
        query = "SELECT value FROM records WHERE rowid = ?"
        for row_id in self._list_chunk_ids(key, replicate, origin):
            yield self._connection.execute(query, row_id).fetchone()[0]

    def commit(self) -> None:
        self._connection.commit()

    def close(self) -> None:
        """Release the directory lock, and discard uncommitted records."""
        self._connection.close()

    def _list_chunk_ids(self, key: str, replicate: int, origin: str) -> list[Any]:
        query = "SELECT rowid FROM records WHERE key = ? AND origin = ? ORDER BY number"
        return self._connection.execute(query, (f"{key}/{replicate}", origin)).fetchall()

    def _open_and_verify(self) -> bool:
        """Lock and initialize the database. Return True if the header and all records are valid."""
        execute = self._connection.execute
        try:
            self._acquire_lock()
            tables = {sql for (sql,) in execute("SELECT sql FROM sqlite_master")}
            if not tables:
                execute(f"PRAGMA application_id = {int.from_bytes(_APPLICATION_ID)}")
                execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            (application,) = execute("PRAGMA application_id").fetchone()
            (version,) = execute("PRAGMA user_version").fetchone()
            if application != int.from_bytes(_APPLICATION_ID):
                return False
            if read_manifest(self._directory) is None:
                require_known_format(self._directory, version)
            if version > FORMAT_VERSION or list(execute("PRAGMA integrity_check")) != [("ok",)]:
                return False
            self._connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
            if _CREATE_TABLE_SQL not in tables:
                execute(_CREATE_TABLE_SQL)
            execute(f"PRAGMA user_version = {FORMAT_VERSION}")  # A corrupt header can block writes.
            return all(map(_is_valid_row, execute(_SELECT_ROWS_SQL)))
        except (sqlite3.DatabaseError, UnicodeError, MemoryError) as error:
            if getattr(error, "sqlite_errorname", "").startswith(_OPERATIONAL_ERRORS):
                raise
            return False

    def _acquire_lock(self) -> None:
        """Take an exclusive lock until `close`. With this lock, the WAL needs no shared memory."""
        try:
            self._connection.executescript(_LOCK_SQL)
        except sqlite3.OperationalError as error:
            if not _is_lock_error(error):
                raise
            problem = "is in use by another run. Wait for that run, or pass another directory"
            if not _can_lock_files(self._directory):
                problem = "is on a file system without locks. Pass a directory on a local disk"
            raise InputError(f"{self._directory} {problem} with --out.") from None

    def _recover_records(self) -> None:
        """Rename the corrupt database, and copy its valid records to a new database."""
        self.close()
        path, backup = self._directory / STORE_FILE, self._directory / _CORRUPT_FILE
        with path.open("rb") as file:
            header = file.read(100)
        if header[68:72] != _APPLICATION_ID and read_manifest(self._directory) is None:
            raise InputError(
                f"{path} is not a simlab store, or cannot be repaired. Move the file, or pass "
                "another directory with --out."
            )
        path.replace(backup)
        with suppress(FileNotFoundError):
            Path(f"{path}-wal").replace(f"{backup}-wal")
        self._connection = _open_connection(path)
        if not self._open_and_verify():
            raise OSError(f"the newly created {STORE_FILE} is unreadable")
        for row in _read_valid_rows(backup):
            self.put(*row)
        log_warning(
            f"{path} was damaged, so the games that it has lost are played again. The old file is "
            f"kept as {_CORRUPT_FILE}, which you may delete."
        )


def _open_connection(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=0)
    connection.text_factory = lambda text: text.decode(errors="replace")
    return connection


def _compute_checksum(key: str, number: int, origin: str, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(repr((key, number, origin)).encode()))


def _is_valid_row(row: tuple[Any, ...]) -> bool:
    return isinstance(row[3], bytes) and _compute_checksum(*row[:4]) == row[4]


def _read_valid_rows(path: Path) -> Iterator[tuple[Any, ...]]:
    with (
        suppress(sqlite3.DatabaseError, UnicodeError, MemoryError),
        closing(_open_connection(path)) as connection,
    ):
        # With a writable schema, SQLite reads a file that is shorter than its header says.
        connection.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA writable_schema = ON")
        yield from (row[:4] for row in connection.execute(_SELECT_ROWS_SQL) if _is_valid_row(row))


def _is_lock_error(error: sqlite3.OperationalError) -> bool:
    return error.sqlite_errorname.startswith("SQLITE_BUSY") or "LOCK" in error.sqlite_errorname


def _can_lock_files(directory: Path) -> bool:
    """Return True if `directory` supports file locks, by locking a new temporary database.

    SQLite reports SQLITE_BUSY both for a locked file and for a file system without locks.
    """
    with (
        tempfile.TemporaryDirectory(prefix=".", dir=directory) as temporary,
        closing(_open_connection(Path(temporary, STORE_FILE))) as connection,
    ):
        try:
            connection.executescript(_LOCK_SQL)
        except sqlite3.OperationalError as error:
            return not _is_lock_error(error)
    return True
