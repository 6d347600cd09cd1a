"""The session map: a tree of turns for each conversation, and how each target was sent each turn."""

import secrets
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Any

import orjson

from wireprune.decisions import Decision, Flag, Format
from wireprune.history import Author
from wireprune.provenance.database import Database
from wireprune.provenance.prints import Context, Print, digest

_MAX_CANDIDATES = 256  # keeps the cost of a look-up apart from the size of the map
_TOUCH_EVERY_S = 60
_COLUMNS = "id, conversation, parent, author, origin, session, cue, context, print"


class Origin(IntEnum):
    REPLY = 0
    UNFINISHED_REPLY = 1
    UNREADABLE_REPLY = 2
    HISTORY = 3  # first seen in a request


@dataclass(slots=True, eq=False)
class Record:
    id: int
    conversation: int
    parent: int | None
    author: Author | None
    origin: int
    session: int
    context: Context
    print: Print


def session_digest(session: str) -> int:
    return digest(session) if session else 0


_parse_author = lru_cache(256)(Author.parse)


@lru_cache(1024)
def _decision(format_: str | None, cuts: str, flags: int) -> Decision:
    return Decision(Format(**orjson.loads(format_)) if format_ else None, cuts, Flag(flags))


def _record(row: Any) -> Record:
    id_, conversation, parent, author, origin, session, cue, whole, print_ = row
    author = _parse_author(author) if author else None
    return Record(id_, conversation, parent, author, origin, session, Context(cue, whole), Print(*orjson.loads(print_)))


class SessionMap:
    def __init__(self, database: Database) -> None:
        self.database = database

    def by_key(self, key: int, limit: int = _MAX_CANDIDATES) -> list[Record]:
        sql = f"SELECT {_COLUMNS} FROM keys JOIN turns ON id = turn WHERE key = ? ORDER BY turn DESC LIMIT ?"
        return [_record(row) for row in self.database.rows(sql, (key, limit))]

    def by_id(self, turn: int) -> Record | None:
        rows = self.database.rows(f"SELECT {_COLUMNS} FROM turns WHERE id = ?", (turn,))
        return _record(rows[0]) if rows else None

    def children(self, turn: int) -> list[Record]:
        sql = f"SELECT {_COLUMNS} FROM turns WHERE parent = ? ORDER BY id DESC LIMIT {_MAX_CANDIDATES}"
        return [_record(row) for row in self.database.rows(sql, (turn,))]

    def decisions(self, turns: Iterable[int]) -> dict[int, dict[Author, Decision]]:
        sql = "SELECT turn, target, format, cuts, flags FROM json_each(?) CROSS JOIN decisions ON turn = value"
        found: dict[int, dict[Author, Decision]] = {}
        for turn, target, *decision in self.database.rows(sql, (orjson.dumps(list(turns)).decode(),)):
            found.setdefault(turn, {})[_parse_author(target)] = _decision(*decision)
        return found

    def trace(self, turn: int) -> tuple[bytes, bytes] | None:
        rows = self.database.rows("SELECT given, sent FROM traces WHERE turn = ?", (turn,))
        return rows[0] if rows else None

    def epoch(self) -> int:
        return int(self.database.rows("SELECT value FROM epoch")[0][0])

    # The methods below write, inside the caller's transaction.

    def conversation(self, session: str, inherited: int | None) -> int:
        """The agent's own id where it sends one, else that of the last recognised turn, else a new one."""
        rows, now = self.database.rows, time.time()
        select = "SELECT id, minted, family, used FROM conversations WHERE"
        named = rows(f"{select} name = ?", (session,)) if session else []
        same = named and named[0][0] == inherited
        ancestor = rows(f"{select} id = ?", (inherited,)) if inherited and not same else []
        if session and not named and ancestor and ancestor[0][1]:
            rows("UPDATE conversations SET name = ?, minted = 0 WHERE id = ?", (session, inherited))
            named = ancestor
        found = named if session else ancestor
        if not found:
            insert = "INSERT INTO conversations VALUES (NULL, ?, ?, ?, ?) RETURNING id, minted, family, used"
            found = rows(insert, (session or secrets.token_hex(6), not session, secrets.randbits(63), now))
        conversation, _, family, used = found[0]
        if ancestor and ancestor[0][2] != family:
            rows("UPDATE conversations SET family = ? WHERE family = ?", (ancestor[0][2], family))
        if now - used > _TOUCH_EVERY_S:
            rows("UPDATE conversations SET used = ? WHERE id = ?", (now, conversation))
        return int(conversation)

    def save(self, record: Record, identity: int, keys: set[int], saved: set[int]) -> int:
        """Insert or update a turn. Saving the same identity again, as a second replay does, adds nothing."""
        rows, print_ = self.database.rows, orjson.dumps(tuple(record.print))
        turn = record.id or next((twin.id for twin in self.by_key(identity, 1)), 0)
        if turn and not record.id:
            saved = set(orjson.loads(rows("SELECT keys FROM turns WHERE id = ?", (turn,))[0][0]))
        keys = {identity, *keys, *saved} - {0}
        latest = (record.origin, print_, orjson.dumps(list(keys)).decode())
        if turn:
            rows("UPDATE turns SET origin = ?, print = ?, keys = ? WHERE id = ?", (*latest, turn))
        else:
            author = str(record.author) if record.author else None
            ((turn,),) = rows(
                "INSERT INTO turns (conversation, parent, author, session, cue, context, origin, print, keys) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
                (record.conversation, record.parent, author, record.session, *record.context, *latest),
            )
        self.database.run_each("INSERT OR IGNORE INTO keys VALUES (?, ?)", [(key, turn) for key in keys - saved])
        return turn

    def set_origin(self, turn: int, origin: Origin) -> None:
        self.database.run("UPDATE turns SET origin = ? WHERE id = ?", (origin, turn))

    def claim(self, turn: int, author: Author) -> None:
        self.database.run("UPDATE turns SET author = ? WHERE id = ? AND author IS NULL", (str(author), turn))

    def pin(self, target: Author, decisions: Sequence[tuple[int, Decision]], *, replace: bool) -> bool:
        """The first answer wins, unless these replace earlier decisions. Returns whether they all stand."""
        if not decisions:
            return True
        values = [
            (turn, str(target), orjson.dumps(d.format._asdict()).decode() if d.format else None, d.cuts, int(d.flags))
            for turn, d in decisions
        ]
        verb = "REPLACE" if replace else "IGNORE"
        written = self.database.run_each(f"INSERT OR {verb} INTO decisions VALUES (?, ?, ?, ?, ?)", values)
        if replace:
            self.next_epoch()
        if written == len(values):
            return True
        stored = self.decisions(turn for turn, _ in decisions)
        return all(stored[turn][target] == decision for turn, decision in decisions)

    def save_trace(self, turn: int, given: bytes, sent: bytes, outdated: int | None) -> None:
        self.database.run("DELETE FROM traces WHERE turn = ?", (outdated,))
        self.database.run("INSERT OR REPLACE INTO traces VALUES (?, ?, ?)", (turn, given, sent))

    def next_epoch(self) -> None:
        self.database.run("UPDATE epoch SET value = value + 1")
