"""The session map as one process uses it. Whatever is wrong with the file, traffic goes on.

After any fault, commits wait in memory (`PendingCommits`), and the file is tried again until it takes them all.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wireprune.model.commits import Commit
from wireprune.store import files, upkeep, writing
from wireprune.store.database import WAIT_S, Database
from wireprune.store.memory_map import MemoryMap
from wireprune.store.pending import PendingCommits, Ticket, builds_on_file, renumbered
from wireprune.store.session_map import SessionMap
from wireprune.store.writing import Receipt
from wireprune.support import places
from wireprune.support.errors import CorruptState, StateError
from wireprune.support.notices import Notices, logger

_EXPIRE_EVERY_S = 6 * 3600
_BRIEF_WAIT_S, _IMPATIENT_S = 0.01, 30  # waiting for a lock stops every stream in the process
_BACKOFF_FACTOR = 10  # after a failed try at the file, wait this many times as long as it took


class Epoch(NamedTuple):
    """A version of the session map. What was read from the map stays valid while the epoch is the same."""

    map: int
    number: int


class Store:
    map: SessionMap

    def __init__(self, folder: Path | None, notices: Notices) -> None:
        """Without a folder, the map lives in memory."""
        self._notices, self._folder = notices, folder
        self._pending: PendingCommits | None = None
        self._causes = Notices()
        self._is_corrupt = False
        self._inode: int | None = None
        self._file_number = 0  # goes up when the file at the path is deleted or replaced
        self._map_number = 0  # the number of the file that the ids in `map` refer to
        self._maps_used = 0
        self._next_expiry = self._next_try = self._patient_from = 0.0
        try:
            self._use_file(self._open(WAIT_S))
        except StateError as error:
            self._use_memory_map(error)

    @property
    def is_behind(self) -> bool:
        return self._pending is not None

    def epoch(self) -> Epoch:
        return Epoch(self._maps_used, self.map.epoch())

    def ticket(self) -> Ticket:
        """A ticket for the commits of a request that has just been prepared."""
        return Ticket(self._map_number, {} if self._pending is None else self._pending.file_ids)

    def apply(self, commit: Commit, ticket: Ticket) -> None:
        """Writes a commit. Afterwards `map` shows it, even if it has to wait in memory for the file."""
        self._reopen_if_replaced()
        commit, ticket.receipt = renumbered((commit, ticket.receipt), ticket.file_ids)
        if ticket.map_number not in (None, self._map_number):
            if builds_on_file(commit):
                return
            ticket.map_number, ticket.receipt = self._map_number, Receipt()
        if self._pending is None:
            try:
                self._write(commit, ticket)
            except StateError as error:
                self.fall_back(error)
        if self._pending is not None:
            self._pending.add(commit, ticket)

    def save_recalled(self, texts: Mapping[Path, str]) -> None:
        for path, text in texts.items():
            try:
                if not path.exists():
                    places.write_private(path, text.encode(errors="replace"))
            except OSError as error:
                self._notices.warn(f"can't save trimmed results in {path.parent}: {error.strerror}")

    def fall_back(self, error: StateError) -> None:
        if self._pending is not None or not self._folder:
            raise error  # the map is in memory already, so there is nothing to fall back to
        self.map.database.close()
        self._use_memory_map(error)

    def catch_up(self, expire_days: int = 0) -> None:
        self._reopen_if_replaced()
        now = time.monotonic()
        if self._pending is not None and now >= self._next_try:
            self._return_to_file(self._pending, _BRIEF_WAIT_S)
        if self._pending is not None:
            return
        self.map.database.wait_for_locks(WAIT_S if now >= self._patient_from else _BRIEF_WAIT_S)
        if expire_days and now > self._next_expiry:
            self._next_expiry = now + _EXPIRE_EVERY_S
            try:
                if upkeep.expire(self.map, expire_days):
                    self._next_expiry = now
            except StateError as error:
                self._notices.warn(f"old conversations can't expire, because {error}")

    def close(self) -> None:
        if self._pending:
            self._return_to_file(self._pending, WAIT_S)
        if self._pending:
            self._notices.warn(
                f"the last {len(self._pending):,} replies could not be saved in the session map. Run `wireprune doctor`"
            )
        if self._pending is not None and self._pending.memory_map.file:
            self._pending.memory_map.file.close()
        self.map.database.close()

    def _write(self, commit: Commit, ticket: Ticket) -> None:
        if receipt := writing.write(self.map, commit, ticket.receipt):
            ticket.receipt = receipt
        else:
            upkeep.delete_recalled(self.map, commit.recalled)

    def _use_file(self, database: Database) -> None:
        self.map, self._map_number = SessionMap(database), self._file_number
        self._maps_used += 1

    def _open(self, wait_s: float) -> Database:
        database = Database(self._folder, wait_s=wait_s)
        if self._inode and (database.is_new or database.identity.main != self._inode):
            self._file_number += 1
            logger.warning(
                "wireprune: the session map %s was deleted or replaced, so wireprune no longer knows which model "
                "wrote the earlier turns. To have them pruned all the same, start it with --adopt",
                database.path,
            )
        self._inode = database.identity.main if self._folder else None
        return database

    def _readable_file(self) -> Database | None:
        """Opens the file read-only. None if that fails, or if it is not the file that the pending ids refer to."""
        try:
            file = Database(self._folder, read_only=True, wait_s=_BRIEF_WAIT_S)
        except StateError:
            return None
        if not self._inode and not file.is_new:
            self._inode = file.identity.main
        if file.identity.main == self._inode and self._map_number == self._file_number:
            return file
        file.close()
        return None

    def _reopen_if_replaced(self) -> None:
        """Reopens the map if its file was deleted or replaced, or writes would silently go to the old one."""
        database = self.map.database
        if not database.folder or files.identity(database.path) == database.identity:
            return
        with suppress(StateError):  # empty the old file's log, or it would be taken for the new file's
            database.run("PRAGMA wal_checkpoint(TRUNCATE)")
        database.close()
        try:
            self._use_file(self._open(WAIT_S))
        except StateError as error:
            self._use_memory_map(error)

    def _use_memory_map(self, error: StateError) -> None:
        self._report(error)
        self._pending = PendingCommits(MemoryMap(self._readable_file()), self._notices)
        self.map, self._next_try = self._pending.memory_map, 0.0
        self._maps_used += 1

    def _return_to_file(self, pending: PendingCommits, wait_s: float) -> None:
        started, database = time.monotonic(), None
        if pending.memory_map.file:
            pending.memory_map.file.close()  # connections in one process share the first one's access to the log
            pending.memory_map.file = None
        try:
            database = self._open(wait_s)
            if self._is_corrupt:
                database.check_pages()
            database.check_writable()
            pending.write_to(SessionMap(database), self._file_number)
        except StateError as error:
            if database:
                database.close()
            self._report(error)
            pending.memory_map.borrow_from(self._readable_file())
            self._next_try = started + (time.monotonic() - started) * _BACKOFF_FACTOR
            return
        pending.memory_map.database.close()
        self._pending, self._causes, self._is_corrupt = None, Notices(), False
        self._use_file(database)
        logger.info("wireprune: the session map %s works again, and the waiting records are saved", database.path)

    def _report(self, error: StateError) -> None:
        self._is_corrupt |= isinstance(error, CorruptState)
        self._patient_from = time.monotonic() + _IMPATIENT_S
        self._causes.warn(f"{error}. Your agent keeps working, and new records wait in memory until that is fixed")
