"""The session map while its file can't be written: the same tables in memory, with rows borrowed from the file.

A row is borrowed when it is first needed, so this grows with the conversations in use and not with the file.
A row with a `turn` column comes with that turn, else one with a `conversation` column with that conversation. Other
tables are copied whole at the start.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import count
from typing import Any

import orjson

from wireprune.model.commits import Commit
from wireprune.model.fingerprints import reply_key
from wireprune.model.plans import StoredPins
from wireprune.model.turns import StoredTurn
from wireprune.store.database import Database
from wireprune.store.session_map import MAX_CANDIDATES, SessionMap
from wireprune.store.writing import Receipt
from wireprune.support.errors import StateError

PROVISIONAL = range(2**61, 2**62)  # the ids that a MemoryMap gives out, above any in a file
_FIRST_IDS = count(PROVISIONAL.start, 2**32)  # each table of each MemoryMap gets its own range of ids
_RECENT_CONVERSATIONS = 256
_NOT_BY_COLUMN = ("turns", "keys", "conversations", "requests", "epoch")
_AMONG = "IN (SELECT value FROM json_each(?))"


class MemoryMap(SessionMap):
    def __init__(self, file: Database | None) -> None:
        """`file` is the session map to borrow rows from, or None if it can't be read at all."""
        super().__init__(Database(None))
        self._columns = self.database.tables()
        for table in ("turns", "conversations"):
            self.database.run("INSERT INTO sqlite_sequence VALUES (?, ?)", (table, next(_FIRST_IDS)))
        others = [table for table in self._columns if table not in _NOT_BY_COLUMN]
        self._of_turns = [table for table in others if "turn" in self._columns[table]]
        others = [table for table in others if table not in self._of_turns]
        self._of_conversations = [table for table in others if "conversation" in self._columns[table]]
        self._whole = [table for table in others if table not in self._of_conversations]
        self.borrow_from(file)

    def borrow_from(self, file: Database | None) -> None:
        self.file = file
        for table in self._whole:
            self._copy(table, "true")
        self._borrow_conversations(f"true ORDER BY used DESC LIMIT {_RECENT_CONVERSATIONS}")

    def by_key(self, key: int, limit: int = MAX_CANDIDATES) -> list[StoredTurn]:
        self._borrow_found("SELECT turn AS id FROM keys WHERE key = ? ORDER BY turn DESC LIMIT ?", key, limit)
        return super().by_key(key, limit)

    def by_keys(self, keys: Collection[int], limit: int) -> dict[int, list[StoredTurn]]:
        return {key: self.by_key(key, limit) for key in keys}

    def by_ids(self, turns: Collection[int]) -> dict[int, StoredTurn]:
        self._borrow_turns(turns)
        return super().by_ids(turns)

    def by_id(self, turn: int) -> StoredTurn | None:
        self._borrow_turns([turn])
        return super().by_id(turn)

    def children(self, turn: int) -> list[StoredTurn]:
        self._borrow_found("SELECT id FROM turns WHERE parent = ? ORDER BY id DESC LIMIT ?", turn, MAX_CANDIDATES)
        return super().children(turn)

    def pins(self, turns: list[int]) -> StoredPins:
        self._copy("decisions", f"turn {_AMONG}", _listed(turns))  # another process may have added pins
        return super().pins(turns)

    def sealed(self, digest: bytes) -> bytes | None:
        self._copy("sealed", "digest = ?", digest)
        return super().sealed(digest)

    def borrow_for(self, commit: Commit, receipt: Receipt) -> None:
        """Borrows the rows that writing the commit will read.

        Its request may have been prepared before the file failed, so they may not be here yet.
        """
        self._borrow_turns([*commit.named_turns, *([receipt.reply.id] if receipt.reply else [])])
        self._borrow_conversations("name = ? OR id IN (?, ?)", commit.session, commit.inherited, receipt.conversation)
        if commit.fetched:
            self.by_key(reply_key(commit.fetched.turn.reply_id), 1)

    def size(self) -> int:
        pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        return int(self.database.rows(f"SELECT (page_count - freelist_count) * page_size FROM {pragmas}")[0][0])

    def _borrow_found(self, sql: str, *parameters: Any) -> None:
        self._borrow_turns(row["id"] for row in self._read(sql, *parameters))

    def _borrow_turns(self, turns: Iterable[int]) -> None:
        if not (missing := self.missing(turns)):
            return
        listed = _listed(missing)
        borrowed = self._copy("turns", f"id {_AMONG}", listed)
        keys = f"SELECT k.value, turns.id FROM turns, json_each(turns.keys) AS k WHERE turns.id {_AMONG}"
        self.database.run(f"INSERT OR IGNORE INTO keys (key, turn) {keys}", (listed,))
        for table in self._of_turns:
            self._copy(table, f"turn {_AMONG}", listed)
        self._borrow_conversations(f"id {_AMONG}", _listed(row["conversation"] for row in borrowed))

    def _borrow_conversations(self, condition: str, *parameters: Any) -> None:
        found = _listed(row["id"] for row in self._read(f"SELECT id FROM conversations WHERE {condition}", *parameters))
        absent = "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT id FROM conversations)"
        if missing := [id_ for (id_,) in self.database.rows(absent, (found,))]:
            self._copy("conversations", f"id {_AMONG}", _listed(missing))
            for table in self._of_conversations:
                self._copy(table, f"conversation {_AMONG}", _listed(missing))

    def _copy(self, table: str, condition: str, *parameters: Any) -> list[dict[str, Any]]:
        if found := self._read(f"SELECT * FROM {table} WHERE {condition}", *parameters):
            columns = [column for column in found[0] if column in self._columns[table]]
            insert = f"INSERT OR IGNORE INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
            self.database.run_each(insert, [[row[column] for column in columns] for row in found])
        return found

    def _read(self, sql: str, *parameters: Any) -> list[dict[str, Any]]:
        """Queries the file. An error gives no rows, since the file may be damaged or not yet migrated."""
        with suppress(StateError):
            return self.file.named_rows(sql, parameters) if self.file else []
        return []


def _listed(ids: Iterable[int]) -> str:
    return orjson.dumps(list(ids)).decode()
