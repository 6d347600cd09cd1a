"""The session map as one process uses it. Whatever is wrong with the file, traffic goes on."""

import time
from collections.abc import Callable
from pathlib import Path

from wireprune.errors import StateError
from wireprune.notices import Notices
from wireprune.provenance import upkeep
from wireprune.provenance.database import Database
from wireprune.provenance.session_map import SessionMap
from wireprune.settled import Settled

_IN_MEMORY = "The file is left as it is, and what is learnt is kept in memory only"
_MAX_WAITING = 32
_EXPIRE_EVERY_S = 6 * 3600
_REOPEN_EVERY_S = 5


class State:
    def __init__(self, folder: Path | None, notices: Notices) -> None:
        self.notices, self.settled, self._folder = notices, Settled(), folder
        self._waiting: dict[Callable[[], None], None] = {}
        self._next_expiry = self._next_reopening = 0.0
        try:
            self.map = SessionMap(Database(folder))
        except StateError as error:
            self.fall_back(error)

    @property
    def is_behind(self) -> bool:
        return bool(self._waiting)

    def fall_back(self, error: StateError) -> None:
        self.notices.warn(f"{error}. {_IN_MEMORY}")
        self.map, self.settled = SessionMap(Database(None)), Settled()
        self._waiting.clear()
        self._next_reopening = time.monotonic() + _REOPEN_EVERY_S if error.is_passing else 0.0

    def write(self, write: Callable[[], None]) -> None:
        """A write that fails waits in memory, and is tried again before each request."""
        try:
            self._write_somewhere(write)
        except StateError as error:
            self.notices.warn(f"{error}. Traffic goes on, but new turns aren't recorded until that is mended")
            self._waiting[write] = None
            if len(self._waiting) > _MAX_WAITING:
                del self._waiting[next(iter(self._waiting))]
        else:
            self._waiting.pop(write, None)

    def _write_somewhere(self, write: Callable[[], None]) -> None:
        try:
            write()
        except StateError as error:
            if not error.is_read_only:
                raise
            self.notices.warn(f"{error}. {_IN_MEMORY}")
            self.map.database.move_to_memory()
            write()

    def catch_up(self, expire_days: int) -> None:
        now = time.monotonic()
        if self._next_reopening and now > self._next_reopening:
            self._reopen()
        for write in list(self._waiting):
            self.write(write)
            if write in self._waiting:
                return
        if expire_days and now > self._next_expiry:
            self._next_expiry = now + _EXPIRE_EVERY_S
            try:
                upkeep.expire(self.map, expire_days)
            except StateError as error:
                self.notices.warn(f"old conversations can't expire, because {error}")

    def _reopen(self) -> None:
        try:
            self.map, self.settled, self._next_reopening = SessionMap(Database(self._folder)), Settled(), 0.0
        except StateError:
            self._next_reopening = time.monotonic() + 6 * _REOPEN_EVERY_S

    def close(self) -> None:
        self.catch_up(0)
        self.map.database.close()
