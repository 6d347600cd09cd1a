"""The SQLite file: opening it without ever harming it, and saying plainly what is wrong with it."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wireprune.store import files, schema
from wireprune.store.files import FILE_NAME
from wireprune.support.errors import CorruptState, StateError

WAIT_S = 2.0
_ADVICE = {
    sqlite3.SQLITE_BUSY: "is locked by another program",
    sqlite3.SQLITE_FULL: "can't grow because the disk is full",
    sqlite3.SQLITE_IOERR: "can't be read or written; the disk may be full",
    sqlite3.SQLITE_READONLY: "is read-only",
    sqlite3.SQLITE_CANTOPEN: "can't be opened; it or its folder may be read-only",
    sqlite3.SQLITE_CORRUPT: "is corrupt; move it away to start a new one",
    sqlite3.SQLITE_NOTADB: "is corrupt or not a database; move it away to start a new one",
}


class Database:
    def __init__(self, folder: Path | None, *, read_only: bool = False, wait_s: float = WAIT_S) -> None:
        """Without a folder, the database lives in memory. A read-only one is neither created nor migrated."""
        self.folder, self._wait_s = folder, wait_s
        self.path = folder / FILE_NAME if folder else Path(":memory:")
        self.is_new = False  # True if the database had no tables when it was opened
        try:
            if folder:
                self._connection = (files.reader if read_only else files.writer)(self.path, wait_s)
            else:
                self._connection = sqlite3.connect(":memory:", isolation_level=None)
        except OSError as error:
            raise StateError(f"the session map {self.path} can't be created: {error.strerror}") from None
        except sqlite3.Error as error:
            raise self._explain(error) from None
        try:
            if read_only:
                self.is_new = not self.version()
            else:
                self._prepare()
        except StateError:
            self.close()
            raise
        self.identity = files.identity(self.path)

    def _prepare(self) -> None:
        if self.version() < schema.VERSION:
            with self.transaction():
                self.is_new = not self.version()
                for step in schema.MIGRATIONS[self.version() :]:  # read again: another process may have migrated
                    for statement in step.split(";\n"):
                        self.run(statement)
                self.run(f"PRAGMA application_id = {schema.APPLICATION_ID}")
                self.run(f"PRAGMA user_version = {schema.VERSION}")
        for _ in range(1 + int(self._wait_s * 50)):  # SQLite doesn't wait for this lock by itself
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.Error as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    break
                time.sleep(0.02)
        self.run("PRAGMA synchronous = NORMAL")  # with WAL, a commit survives kill -9 and needs no fsync
        self.version()  # the first read opens the log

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

    def tables(self) -> dict[str, list[str]]:
        """The column names of each table."""
        found: dict[str, list[str]] = {}
        for table, column in self.rows(
            "SELECT t.name, c.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c "
            "WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%'"
        ):
            found.setdefault(table, []).append(column)
        return found

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """A write transaction. A nested one is a savepoint, so it can fail without undoing the outer one."""
        is_inner = self._connection.in_transaction
        self.run("SAVEPOINT part" if is_inner else "BEGIN IMMEDIATE")
        try:
            yield
            self.run("RELEASE part" if is_inner else "COMMIT")
        except BaseException:
            if self._connection.in_transaction:
                self.run("ROLLBACK TO part" if is_inner else "ROLLBACK")
            raise

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """A read transaction: its reads see one state of the file, whatever others write, and lock it only once."""
        self.run("BEGIN")
        try:
            yield
        finally:
            if self._connection.in_transaction:
                self.run("COMMIT")  # not ROLLBACK: a MemoryMap copies rows in as it reads

    def wait_for_locks(self, seconds: float) -> None:
        if seconds != self._wait_s:
            self._wait_s = seconds
            self.run(f"PRAGMA busy_timeout = {int(seconds * 1000)}")

    def check_pages(self) -> None:
        if (verdict := self.rows("PRAGMA quick_check(1)")[0][0]) != "ok":
            raise CorruptState(f"the session map {self.path} is corrupt ({verdict}); move it away to start a new one")

    def check_writable(self) -> None:
        with self.transaction():
            self.run(f"PRAGMA user_version = {self.version()}")  # a real write, unlike an UPDATE of no change

    def close(self) -> None:
        self._connection.close()

    def _explain(self, error: sqlite3.Error) -> Exception:
        if type(error) not in (sqlite3.OperationalError, sqlite3.DatabaseError):
            return error  # the statement is at fault, and the file isn't
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        kind = CorruptState if code == sqlite3.SQLITE_CORRUPT else StateError
        return kind(f"the session map {self.path} {_ADVICE.get(code, f'failed: {error}')}")
