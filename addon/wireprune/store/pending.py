"""Commits that wait until the session map's file can be written. A MemoryMap holds them under provisional ids."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from enum import Enum
from typing import Any, NamedTuple, cast

from wireprune.model.commits import Commit
from wireprune.store import upkeep, writing
from wireprune.store.memory_map import PROVISIONAL, MemoryMap
from wireprune.store.session_map import SessionMap
from wireprune.store.writing import Receipt
from wireprune.support.errors import StateError
from wireprune.support.notices import Notices

MAX_BYTES = 64 * 2**20  # for the MemoryMap and the pending commits together
_RECEIPT_BYTES, _ID_BYTES = 3000, 40


@dataclass(slots=True, eq=False)
class Ticket:
    """Ties together the commits of one exchange, of which each supersedes the last."""

    map_number: int | None = None  # which file the ids in its commits refer to
    # Maps each provisional id to its id in the file, once the pending commits are written.
    file_ids: Mapping[int, int] = field(default_factory=dict)
    receipt: Receipt = field(default_factory=Receipt)


class _Waiting(NamedTuple):
    commit: bytes  # pickled, so that its size is known
    in_file: Receipt
    size: int


class PendingCommits:
    def __init__(self, memory_map: MemoryMap, notices: Notices) -> None:
        self.memory_map, self._notices = memory_map, notices
        self.file_ids: dict[int, int] = {}
        self._waiting: dict[Ticket, _Waiting] = {}  # in order: a commit follows those that it builds on
        self._commit_bytes = 0

    def __len__(self) -> int:
        return len(self._waiting)

    def size(self) -> int:
        return self._commit_bytes + self.memory_map.size()

    def add(self, commit: Commit, ticket: Ticket) -> None:
        earlier = self._waiting.get(ticket) or _Waiting(b"", ticket.receipt, 0)
        packed = pickle.dumps(commit)
        self.memory_map.borrow_for(commit, ticket.receipt)
        if not (receipt := writing.write(self.memory_map, commit, ticket.receipt)):
            return
        ticket.receipt, size = receipt, len(packed) + _RECEIPT_BYTES + _ID_BYTES * len(receipt.turns)
        self._waiting[ticket] = _Waiting(packed, earlier.in_file, size)
        self._commit_bytes += size - earlier.size
        if self.size() > MAX_BYTES:
            self._make_room()

    def write_to(self, file: SessionMap, map_number: int) -> None:
        """Writes all pending commits in one transaction, so that no turn is ever in both the file and memory."""
        ids: dict[int, int] = {}
        written: dict[Ticket, Receipt] = {}
        with file.database.transaction():
            for ticket, waiting in self._waiting.items():
                commit, is_same_map = pickle.loads(waiting.commit), ticket.map_number in (None, map_number)
                if not is_same_map and builds_on_file(commit):
                    continue
                in_file = waiting.in_file if is_same_map else Receipt()
                if receipt := self._write(file, commit, in_file, ids):
                    written[ticket] = receipt
                    pairs = zip(ticket.receipt.ids, receipt.ids, strict=True)
                    ids.update((old, new) for old, new in pairs if old in PROVISIONAL)
        self.file_ids.update(ids)
        for ticket, receipt in written.items():
            ticket.map_number, ticket.receipt = map_number, receipt

    def _write(self, file: SessionMap, commit: Commit, receipt: Receipt, ids: Mapping[int, int]) -> Receipt | None:
        try:
            return writing.write(file, *renumbered((commit, receipt), ids))
        except StateError:
            raise
        except Exception as error:  # a retry would fail too, so skip this commit and write the rest
            self._notices.warn("a reply was not recorded after an internal error", error=error)
            return None

    def _make_room(self) -> None:
        """Drops whole conversations, the longest idle first, until a quarter of MAX_BYTES is free."""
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
                f"{MAX_BYTES >> 20} MB of records can't be saved in the session map, so those of the conversations "
                "that have been idle longest are dropped. Run `wireprune doctor` to see why"
            )


def builds_on_file(commit: Commit) -> bool:
    """Whether the commit refers to ids from a file. If so, it can't go to another file, where they mean other turns."""
    return any(id_ and id_ not in PROVISIONAL for id_ in (commit.inherited, *commit.named_turns))


def renumbered[T](value: T, ids: Mapping[int, int]) -> T:
    """A copy of `value` with each provisional id in `ids` replaced by its id in the file."""
    return cast(T, _replace_ids(value, ids)) if ids else value


def _replace_ids(value: Any, ids: Mapping[int, int]) -> Any:
    """Visits every field, so that a new one needs no change here. No ordinary number is as high as a provisional id."""
    if type(value) is int:
        return ids.get(value, value)
    if value is None or isinstance(value, str | bytes | bool | float | Enum):
        return value
    if isinstance(value, tuple | list | set | frozenset):
        rebuild = getattr(value, "_make", type(value))  # a NamedTuple has `_make`
        return rebuild([_replace_ids(item, ids) for item in value])
    if isinstance(value, Mapping):
        return dict(_replace_ids(list(value.items()), ids))
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{each.name: _replace_ids(getattr(value, each.name), ids) for each in fields(value)})
    raise TypeError(f"can't look for provisional ids in a {type(value).__name__}")
