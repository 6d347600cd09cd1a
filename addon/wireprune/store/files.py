"""Connections to the map's file, made without harming it or leaving anything beside it."""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wireprune.support import places
from wireprune.support.errors import StateError

FILE_NAME = "sessions.db"


class Identity(NamedTuple):
    """The inodes of the map and its log.

    They show when a file was deleted or replaced, which an open connection never notices.
    """

    main: int | None
    log: int | None


def identity(path: Path) -> Identity:
    return Identity(_inode(str(path)), _inode(f"{path}-wal"))  # strings, since a Path costs more than the stat


def log_of(path: Path) -> Path:
    return Path(f"{path}-wal")


def companions(path: Path) -> tuple[Path, Path]:
    return log_of(path), Path(f"{path}-shm")


def writer(path: Path, wait_s: float) -> sqlite3.Connection:
    places.make_private(path.parent)
    earlier = [file for file in companions(path) if file.exists()]
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
        for stale in earlier:  # left by a deleted map, which another process may still hold open
            stale.unlink(missing_ok=True)
    if not os.access(path, os.W_OK):  # SQLite would leave read-only companions, which outlast a `chmod` of the file
        raise StateError(f"the session map {path} is read-only")
    return sqlite3.connect(path, timeout=wait_s, isolation_level=None)


def reader(path: Path, wait_s: float) -> sqlite3.Connection:
    if not log_of(path).exists():  # no proxy has the map open, and a plain reader would leave a log behind
        return _connect(path, "immutable=1", wait_s)
    connection = _connect(path, "mode=ro", wait_s)
    try:
        connection.execute("PRAGMA user_version")
    except sqlite3.OperationalError:
        # A plain reader needs a lock, and an index of the log on disk. This one keeps the index in memory.
        connection.close()
        connection = _connect(path, "mode=ro&vfs=unix-none", wait_s)
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    return connection


def is_locked(path: Path, wait_s: float) -> bool:
    """Whether another connection holds the write lock. It tries to take the lock, and writes nothing."""
    if not log_of(path).exists():
        return False
    connection = _connect(path, "mode=rw", wait_s)
    try:
        connection.execute("BEGIN IMMEDIATE")
    except sqlite3.Error as error:
        return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
    finally:
        connection.close()
    return False


def _connect(path: Path, access: str, wait_s: float) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?{access}"
    connection = sqlite3.connect(uri, timeout=wait_s, isolation_level=None, uri=True)
    connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
    return connection


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None
