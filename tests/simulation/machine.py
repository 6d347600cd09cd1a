"""The clock, the disk and the log, under the story's control. The product meets them through `time` and `sqlite3`."""

import logging
import random
import sqlite3
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

_WRITES = ("INSERT", "REPLACE", "UPDATE", "DELETE", "COMMIT", "PRAGMA user_version =")
_connect = sqlite3.connect


class Killed(BaseException):
    """As `kill -9`, nothing may catch it."""


class Machine(logging.Handler):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.now = folder, 1_800_000_000.0
        self.records = []
        self.connections = []  # to the file
        self._lock_holder = None
        self._failure, self._writes_left = None, 0

    @contextmanager
    def running(self):
        logger = logging.getLogger("wireprune")
        with ExitStack() as stack:
            stack.enter_context(patch("sqlite3.connect", self._connect))
            stack.enter_context(patch("time.time", lambda: self.now))
            stack.enter_context(patch("time.monotonic", lambda: self.now))
            stack.enter_context(patch("time.clock_gettime", lambda _: self.now, create=True))  # it times cooldowns
            stack.enter_context(patch("secrets.token_bytes", random.Random(0).randbytes))  # so that minted ids replay
            stack.enter_context(patch.multiple(logger, handlers=[self], propagate=False))
            try:
                yield
            finally:
                self.mend()
                self.drop_connections()

    def emit(self, record):
        self.records.append(record)

    @property
    def is_faulty(self):
        return bool(self._lock_holder or self._failure)

    def hold_lock(self):
        self._lock_holder = _connect(self.folder / "sessions.db", isolation_level=None)
        self._lock_holder.execute("BEGIN IMMEDIATE")

    def fail_writes(self, code, after):
        self._failure, self._writes_left = sqlite3.OperationalError("injected"), after
        self._failure.sqlite_errorcode = code

    def kill_at_write(self, after):
        self._failure, self._writes_left = Killed(), after

    def mend(self):
        if self._lock_holder:
            self._lock_holder.close()
        self._lock_holder = self._failure = None

    def drop_connections(self):
        """What was not committed is lost."""
        while self.connections:
            self.connections.pop().close()

    def before(self, sql, connection):
        if self._failure and sql.startswith(_WRITES) and (sql != "COMMIT" or connection.has_written):
            self._writes_left -= 1
            if self._writes_left < 0:
                raise self._failure.with_traceback(None)
            connection.has_written = True
        if sql.startswith("BEGIN"):
            connection.has_written = False

    def _connect(self, path, *, timeout=None, **options):
        if path == ":memory:":
            return _connect(path, **options)
        connection = _connect(path, timeout=0, factory=_Connection, **options)
        connection.machine = self
        self.connections.append(connection)
        return connection


class _Connection(sqlite3.Connection):
    """It never waits for a lock, since nobody else runs meanwhile."""

    has_written = False

    def execute(self, sql, parameters=()):
        self.machine.before(sql, self)
        return super().execute("SELECT 1" if sql.startswith("PRAGMA busy_timeout") else sql, parameters)

    def executemany(self, sql, rows):
        self.machine.before(sql, self)
        return super().executemany(sql, rows)
