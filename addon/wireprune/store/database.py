"""The SQLite file: opening it without ever harming it, and saying plainly what is wrong with it."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wireprune.store import schema
from wireprune.support import places
from wireprune.support.errors import StateError

FILE_NAME = "sessions.db"
_WAIT_MS = 2000
_IMPATIENT_S = 30  # after one wait in vain: waiting stops every stream in the process
_ADVICE = {
    sqlite3.SQLITE_BUSY: "is locked by another program",
    sqlite3.SQLITE_FULL: "can't grow because the disk is full",
    sqlite3.SQLITE_IOERR: "can't be read or written; the disk may be full",
    sqlite3.SQLITE_READONLY: "is read-only",
    sqlite3.SQLITE_CANTOPEN: "can't be opened; it or its folder may be read-only",
    sqlite3.SQLITE_CORRUPT: "is corrupt; move it away to start a new one",
    sqlite3.SQLITE_NOTADB: "is corrupt or not a database; move it away to start a new one",
}


def _writer(folder: Path | None) -> sqlite3.Connection:
    if folder and not (places.make_private(folder) / FILE_NAME).exists():
        (folder / FILE_NAME).touch(mode=0o600)
    return sqlite3.connect(folder / FILE_NAME if folder else ":memory:", timeout=_WAIT_MS / 1000, isolation_level=None)


def _reader(path: Path) -> sqlite3.Connection:
    # With no write-ahead log no proxy has the map open, and a plain reader would leave one behind.
    access = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    return sqlite3.connect(f"{path.as_uri()}?{access}", uri=True)


class Database:
    def __init__(self, folder: Path | None, *, read_only: bool = False) -> None:
        """Without a folder, the database lives in memory. A read-only one is neither created nor migrated."""
        self.folder = folder
        self.path = folder / FILE_NAME if folder else ":memory:"
        self._impatient_until = 0.0
        try:
            self._connection = _reader(Path(self.path)) if read_only else _writer(folder)
        except OSError as error:
            raise StateError(f"the session map {self.path} can't be created: {error.strerror}") from None
        except sqlite3.Error as error:
            raise self._explain(error) from None
        try:
            if not read_only:
                self._prepare()
        except StateError:
            self.close()
            raise

    def _prepare(self) -> None:
        if self.version() < schema.VERSION:
            with self.transaction():
                for step in schema.MIGRATIONS[self.version() :]:  # another process may have got there first
                    for statement in step.split(";\n"):
                        self.run(statement)
                self.run(f"PRAGMA application_id = {schema.APPLICATION_ID}")
                self.run(f"PRAGMA user_version = {schema.VERSION}")
        for _ in range(_WAIT_MS // 20):  # SQLite doesn't wait for this lock by itself
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.Error as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    break
                time.sleep(0.02)
        self.run("PRAGMA synchronous = NORMAL")  # with WAL, a commit survives kill -9 and needs no fsync

    def version(self) -> int:
        ((version, owner, tables),) = self.rows(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version, pragma_application_id"
        )
        if tables and owner != schema.APPLICATION_ID:
            raise StateError(f"the session map {self.path} is some other program's database")
        if version > schema.VERSION:
            raise StateError(
                f"the session map {self.path} is from a newer wireprune (format {version}; this one reads "
                f"{schema.VERSION}), so upgrade wireprune"
            )
        return int(version)

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def named_rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[dict[str, Any]]:
        try:
            cursor = self._connection.execute(sql, parameters)
            columns = [column[0] for column in cursor.description]
            return [dict(zip(columns, row, strict=True)) for row in cursor]
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        self.rows(sql, parameters)

    def run_each(self, sql: str, rows: Sequence[Sequence[Any]]) -> int:
        """Returns how many rows changed."""
        try:
            return self._connection.executemany(sql, rows).rowcount
        except sqlite3.Error as error:
            raise self._explain(error) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._impatient_until and time.monotonic() > self._impatient_until:
            self._impatient_until = 0.0
            self.run(f"PRAGMA busy_timeout = {_WAIT_MS}")
        self.run("BEGIN IMMEDIATE")
        try:
            yield
            self.run("COMMIT")
        finally:
            if self._connection.in_transaction:
                self.run("ROLLBACK")

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Reads that see one state of the file, whatever other processes write, and take its lock once."""
        self.run("BEGIN")
        try:
            yield
        finally:
            self._connection.rollback()

    def move_to_memory(self) -> None:
        """Goes on with a copy, so that what the file knows is not lost."""
        copy = sqlite3.connect(":memory:", isolation_level=None)
        try:
            copy.executescript("\n".join(self._connection.iterdump()))
        except sqlite3.Error as error:
            raise self._explain(error) from None
        self.close()
        self._connection, self.folder = copy, None

    def close(self) -> None:
        self._connection.close()

    def _explain(self, error: sqlite3.Error) -> StateError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY and not self._impatient_until:
            self._impatient_until = time.monotonic() + _IMPATIENT_S
            self._connection.execute("PRAGMA busy_timeout = 10")
        advice = _ADVICE.get(code, f"failed: {error}")
        message = f"the session map {self.path} {advice}"
        return StateError(message, is_passing=code == sqlite3.SQLITE_BUSY, is_read_only=code == sqlite3.SQLITE_READONLY)
