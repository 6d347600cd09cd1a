"""Commits that wait for the file. A stand-in holds them meanwhile, under provisional ids."""

import io
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from wireprune.model.commits import Commit
from wireprune.store import upkeep, writing
from wireprune.store.memory_map import PROVISIONAL, MemoryMap
from wireprune.store.session_map import SessionMap
from wireprune.store.writing import Receipt
from wireprune.support.errors import StateError
from wireprune.support.notices import Notices

MAX_BYTES = 64 * 2**20  # of the stand-in and the commits together
_RECEIPT_BYTES, _ID_BYTES = 3000, 40


@dataclass(slots=True, eq=False)
class Ticket:
    """Ties together the commits of one exchange, of which each supersedes the last."""

    map_number: int | None = None  # of the file that its commits' ids are from
    lasting_ids: Mapping[int, int] = field(default_factory=dict)  # by provisional id, once the backlog is written
    receipt: Receipt = field(default_factory=Receipt)


class _Waiting(NamedTuple):
    commit: bytes
    in_file: Receipt
    size: int


class PendingCommits:
    def __init__(self, memory_map: MemoryMap, notices: Notices) -> None:
        self.memory_map, self._notices = memory_map, notices
        self.lasting_ids: dict[int, int] = {}
        self._waiting: dict[Ticket, _Waiting] = {}  # each after those that it builds on
        self._commit_bytes = 0

    def __len__(self) -> int:
        return len(self._waiting)

    def size(self) -> int:
        return self._commit_bytes + self.memory_map.size()

    def add(self, commit: Commit, ticket: Ticket) -> None:
        earlier = self._waiting.get(ticket) or _Waiting(b"", ticket.receipt, 0)
        packed = _pack(commit)
        self.memory_map.borrow_for(commit, ticket.receipt)
        if not (receipt := writing.write(self.memory_map, commit, ticket.receipt)):
            return
        ticket.receipt, size = receipt, len(packed) + _RECEIPT_BYTES + _ID_BYTES * len(receipt.turns)
        self._waiting[ticket] = _Waiting(packed, earlier.in_file, size)
        self._commit_bytes += size - earlier.size
        if self.size() > MAX_BYTES:
            self._make_room()

    def write_to(self, file: SessionMap, map_number: int) -> None:
        """All of it or none, so that no turn is ever in both the file and the stand-in."""
        ids: dict[int, int] = {}
        written: dict[Ticket, Receipt] = {}
        with file.database.transaction():
            for ticket, waiting in self._waiting.items():
                is_same_map = ticket.map_number in (None, map_number)
                if not is_same_map and builds_on_file(_unpack(waiting.commit, {})):
                    continue
                in_file = renumbered(waiting.in_file, ids) if is_same_map else Receipt()
                if receipt := self._write(file, _unpack(waiting.commit, ids), in_file):
                    written[ticket] = receipt
                    pairs = zip(ticket.receipt.ids, receipt.ids, strict=True)
                    ids.update((old, new) for old, new in pairs if old in PROVISIONAL)
        self.lasting_ids.update(ids)
        for ticket, receipt in written.items():
            ticket.map_number, ticket.receipt = map_number, receipt

    def _write(self, file: SessionMap, commit: Commit, receipt: Receipt) -> Receipt | None:
        try:
            return writing.write(file, commit, receipt)
        except StateError:
            raise
        except Exception as error:  # it would never be written, and must not hold up the rest
            self._notices.warn(f"a turn went unrecorded after an internal {type(error).__name__}", error=error)
            return None

    def _make_room(self) -> None:
        """Conversations go whole, the longest idle first."""
        by_conversation: dict[int, list[Ticket]] = {}
        for ticket in reversed(self._waiting):
            by_conversation.setdefault(ticket.receipt.conversation, []).append(ticket)
        present = self.memory_map.database.rows("SELECT DISTINCT conversation FROM turns")
        upkeep.remove(self.memory_map, [id_ for (id_,) in present if id_ not in by_conversation])
        while by_conversation and self.size() > MAX_BYTES * 3 // 4:
            conversation, tickets = by_conversation.popitem()
            upkeep.remove(self.memory_map, [conversation])
            self._commit_bytes -= sum(self._waiting.pop(ticket).size for ticket in tickets)
            self._notices.warn(
                f"{MAX_BYTES >> 20} MB wait to be written to the session map, so the conversations that have been "
                "idle longest lose their waiting turns"
            )


def builds_on_file(commit: Commit) -> bool:
    """If so it can go to no other file, where the same ids mean other turns."""
    return any(id_ and id_ not in PROVISIONAL for id_ in (commit.inherited, *commit.named_turns))


def renumbered[T](value: T, ids: Mapping[int, int]) -> T:
    return _unpack(_pack(value), ids) if ids else value


def _pack(value: object) -> bytes:
    """Bytes have a known size, and packing finds each provisional id, whichever field it is in."""
    _Packer(packed := io.BytesIO()).dump(value)
    return packed.getvalue()


def _unpack(packed: bytes, ids: Mapping[int, int]) -> Any:
    return _Unpacker(packed, ids).load()


class _Packer(pickle.Pickler):
    def persistent_id(self, obj: Any) -> int | None:
        return obj if type(obj) is int and obj in PROVISIONAL else None


class _Unpacker(pickle.Unpickler):
    def __init__(self, packed: bytes, ids: Mapping[int, int]) -> None:
        super().__init__(io.BytesIO(packed))
        self._ids = ids

    def persistent_load(self, pid: int) -> int:
        return self._ids.get(pid, pid)  # a digest can fall in the same range
