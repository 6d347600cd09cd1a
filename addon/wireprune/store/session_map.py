"""Reads the session map: a tree of turns for each conversation, and how each target was sent each turn."""

from collections.abc import Collection, Iterable

import orjson

from wireprune.model.decisions import Decision
from wireprune.model.history import Author
from wireprune.model.plans import BranchPin, StoredPins
from wireprune.model.requests import LoggedRequest, Trace
from wireprune.model.turns import StoredTurn
from wireprune.store import rows, sealed
from wireprune.store.database import Database
from wireprune.store.rows import TURN_COLUMNS

MAX_CANDIDATES = 256  # keeps the cost of a look-up apart from the size of the map
_OF_TURNS = ", ".join(f"turns.{column}" for column in TURN_COLUMNS.split(", "))


class SessionMap:
    def __init__(self, database: Database) -> None:
        self.database = database

    def by_key(self, key: int, limit: int = MAX_CANDIDATES) -> list[StoredTurn]:
        sql = f"SELECT {TURN_COLUMNS} FROM keys JOIN turns ON id = turn WHERE key = ? ORDER BY turn DESC LIMIT ?"
        return [rows.turn_of(row) for row in self.database.rows(sql, (key, limit))]

    def by_keys(self, keys: Collection[int], limit: int) -> dict[int, list[StoredTurn]]:
        """As `by_key` for each, in one query."""
        sql = (
            f"SELECT value, {_OF_TURNS} FROM json_each(?) CROSS JOIN turns "
            "ON turns.id IN (SELECT turn FROM keys WHERE keys.key = value ORDER BY turn DESC LIMIT ?)"
        )
        found: dict[int, list[StoredTurn]] = {key: [] for key in keys}
        turns: dict[int, StoredTurn] = {}
        for key, *row in self.database.rows(sql, (orjson.dumps(list(found)).decode(), limit)) if keys else ():
            turn = turns[row[0]] = turns.get(row[0]) or rows.turn_of(row)
            found[key].append(turn)
        return {key: sorted(hits, reverse=True) for key, hits in found.items()}

    def by_ids(self, turns: Collection[int]) -> dict[int, StoredTurn]:
        sql = f"SELECT {_OF_TURNS} FROM json_each(?) CROSS JOIN turns ON turns.id = value"
        return {row[0]: rows.turn_of(row) for row in self.database.rows(sql, (orjson.dumps(list(turns)).decode(),))}

    def by_id(self, turn: int) -> StoredTurn | None:
        found = self.database.rows(f"SELECT {TURN_COLUMNS} FROM turns WHERE id = ?", (turn,))
        return rows.turn_of(found[0]) if found else None

    def children(self, turn: int) -> list[StoredTurn]:
        sql = f"SELECT {TURN_COLUMNS} FROM turns WHERE parent = ? ORDER BY id DESC LIMIT {MAX_CANDIDATES}"
        return [rows.turn_of(row) for row in self.database.rows(sql, (turn,))]

    def sealed(self, digest: bytes) -> bytes | None:
        return sealed.read(self.database, digest)

    def pins(self, turns: list[int]) -> StoredPins:
        columns = "turn, target, format, cuts, flags, is_old_guess"
        sql = f"SELECT {columns} FROM json_each(?) CROSS JOIN decisions ON turn = value"
        found: dict[int, dict[Author, Decision]] = {}
        old_guesses = []
        for turn, target, format_, cuts, flags, is_old_guess in self.database.rows(
            sql, (orjson.dumps(turns).decode(),)
        ):
            found.setdefault(turn, {})[rows.author_of(target)] = rows.decision_of(format_, cuts, flags)
            if is_old_guess:
                old_guesses.append((turn, rows.author_of(target)))
        return StoredPins(found, frozenset(old_guesses))

    def unreadable(self, target: Author, keys: frozenset[int]) -> dict[int, bool]:
        """The keys of ciphertext that the target has refused, each with whether that may be a guess of 0.2.0's."""
        if not keys:
            return {}
        sql = "SELECT digest, is_old_guess FROM json_each(?) CROSS JOIN unreadable ON digest = value WHERE target = ?"
        return dict(self.database.rows(sql, (orjson.dumps(list(keys)).decode(), str(target))))

    def flaws(self, conversation: int) -> list[tuple[Author, int]]:
        """The keys of the flaws that each target has refused in the conversation, or in a fork of it."""
        sql = (
            "SELECT target, digest FROM conversations AS own CROSS JOIN conversations AS kin USING (family) "
            "CROSS JOIN flaws ON conversation = kin.id WHERE own.id = ?"
        )
        return [(rows.author_of(target), key) for target, key in self.database.rows(sql, (conversation,))]

    def branch_pins(self, turns: list[int]) -> list[BranchPin]:
        """Those that these replies carry, in their order."""
        sql = (
            "SELECT earlier, target, format, cuts, flags FROM json_each(?) CROSS JOIN branch_decisions ON turn = value"
        )
        found = self.database.rows(f"{sql} ORDER BY key", (orjson.dumps(turns).decode(),))
        return [BranchPin(turn, rows.author_of(target), rows.decision_of(*columns)) for turn, target, *columns in found]

    def trace(self, turn: int) -> Trace | None:
        """Of the request that the turn answered."""
        found = self.database.rows("SELECT given, sent, version FROM traces WHERE turn = ?", (turn,))
        return Trace(given=found[0][0], sent=found[0][1], version=found[0][2]) if found else None

    def latest_requests(self, conversation: int, limit: int) -> list[LoggedRequest]:
        """Oldest first."""
        sql = "SELECT * FROM requests WHERE conversation = ? ORDER BY id DESC LIMIT ?"
        return [rows.request_of(row) for row in reversed(self.database.named_rows(sql, (conversation, limit)))]

    def missing(self, turns: Iterable[int]) -> set[int]:
        """Those of the ids that no turn has."""
        listed = list(turns)
        sql = "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT id FROM turns)"
        return {turn for (turn,) in self.database.rows(sql, (orjson.dumps(listed).decode(),))} if listed else set()

    def epoch(self) -> int:
        return int(self.database.rows("SELECT value FROM epoch")[0][0])

    def next_epoch(self, repinned: Iterable[int] = (), *, of_all: bool = False) -> None:
        """`of_all` is for a change that may reach any conversation."""
        self.database.run("UPDATE epoch SET value = value + 1, of_all = iif(?, value + 1, of_all)", (of_all,))
        self.database.run_each("UPDATE turns SET epoch = (SELECT value FROM epoch) WHERE id = ?", [*zip(repinned)])

    def are_unchanged(self, turns: Collection[int], *, since: int) -> bool:
        """Whether none of them has been forgotten, or may go in another way, since that epoch."""
        sql = (
            "SELECT count(*) FROM json_each(?) AS listed CROSS JOIN turns ON turns.id = listed.value "
            "WHERE max(epoch, (SELECT of_all FROM epoch)) <= ?"
        )
        return bool(self.database.rows(sql, (orjson.dumps(list(turns)).decode(), since))[0][0] == len(turns))
