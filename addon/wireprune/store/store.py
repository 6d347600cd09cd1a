"""The session map as one process uses it. Whatever is wrong with the file, traffic goes on."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cachetools import FIFOCache

from wireprune.model.commits import Commit
from wireprune.store import upkeep, writing
from wireprune.store.database import Database
from wireprune.store.session_map import SessionMap
from wireprune.store.writing import Receipt
from wireprune.support import places
from wireprune.support.errors import StateError
from wireprune.support.notices import Notices

_IN_MEMORY = "The file is left as it is, and what is learnt is kept in memory only"
_MAX_WAITING = 32
_EXPIRE_EVERY_S = 6 * 3600
_REOPEN_EVERY_S = 5

type Epoch = tuple[int, int]  # what was read in one holds for as long as that lasts


@dataclass(slots=True, eq=False)
class Ticket:
    """Ties together the commits of one exchange, of which each supersedes the last."""

    receipt: Receipt = field(default_factory=Receipt)


class Store:
    def __init__(self, folder: Path | None, notices: Notices) -> None:
        """Without a folder, the map lives in memory."""
        self._notices, self._folder = notices, folder
        self._waiting = FIFOCache[Ticket, Commit](_MAX_WAITING)
        self._next_expiry = self._next_reopening = 0.0
        self._maps_opened = 0
        try:
            self._open(folder)
        except StateError as error:
            self.fall_back(error)

    @property
    def is_behind(self) -> bool:
        return bool(self._waiting)

    def epoch(self) -> Epoch:
        return self._maps_opened, self.map.epoch()

    def apply(self, commit: Commit, ticket: Ticket) -> None:
        """A commit that fails waits in memory, and is tried again before each request."""
        try:
            ticket.receipt = self._write_somewhere(commit, ticket.receipt)
        except StateError as error:
            self._notices.warn(f"{error}. Traffic goes on, but new turns aren't recorded until that is mended")
            self._waiting[ticket] = commit
        else:
            self._waiting.pop(ticket, None)

    def save_recalled(self, texts: Mapping[Path, str]) -> None:
        for path, text in texts.items():
            try:
                if not path.exists():
                    places.write_private(path, text.encode(errors="replace"))
            except OSError as error:
                self._notices.warn(f"can't save trimmed results in {path.parent}: {error.strerror}")

    def fall_back(self, error: StateError) -> None:
        self._notices.warn(f"{error}. {_IN_MEMORY}")
        self._open(None)
        self._waiting.clear()
        self._next_reopening = time.monotonic() + _REOPEN_EVERY_S if error.is_passing else 0.0

    def catch_up(self, expire_days: int) -> None:
        now = time.monotonic()
        if self._next_reopening and now > self._next_reopening:
            self._reopen()
        for ticket, commit in list(self._waiting.items()):
            self.apply(commit, ticket)
            if ticket in self._waiting:
                return
        if expire_days and now > self._next_expiry:
            self._next_expiry = now + _EXPIRE_EVERY_S
            try:
                upkeep.expire(self.map, expire_days)
            except StateError as error:
                self._notices.warn(f"old conversations can't expire, because {error}")

    def close(self) -> None:
        self.catch_up(0)
        self.map.database.close()

    def _open(self, folder: Path | None) -> None:
        self.map = SessionMap(Database(folder))
        self._maps_opened += 1

    def _reopen(self) -> None:
        try:
            self._open(self._folder)
            self._next_reopening = 0.0
        except StateError:
            self._next_reopening = time.monotonic() + 6 * _REOPEN_EVERY_S

    def _write_somewhere(self, commit: Commit, receipt: Receipt) -> Receipt:
        try:
            return writing.write(self.map, commit, receipt)
        except StateError as error:
            if not error.is_read_only:
                raise
            self._notices.warn(f"{error}. {_IN_MEMORY}")
            self.map.database.move_to_memory()
            return writing.write(self.map, commit, receipt)
