"""Which conversation an exchange belongs to."""

import secrets
import time
from typing import NamedTuple

from wireprune.store.database import Database

_TOUCH_EVERY_S = 60
_COLUMNS = "id, minted, family, used"


class _Conversation(NamedTuple):
    id: int
    minted: bool
    family: int
    used: float


def conversation_for(database: Database, session: str, inherited: int | None) -> int:
    """Finds or creates an exchange's conversation.

    It goes by the agent's session id if there is one, and otherwise by the conversation of the last recognised turn.
    """
    named = _find(database, "name", session) if session else None
    is_same = named and named.id == inherited
    ancestor = _find(database, "id", inherited) if inherited and not is_same else None
    if session and not named and ancestor and ancestor.minted:
        database.run("UPDATE conversations SET name = ?, minted = 0 WHERE id = ?", (session, inherited))
        named = ancestor
    found, now = (named if session else ancestor) or _create(database, session), time.time()
    if ancestor and ancestor.family != found.family:
        database.run("UPDATE conversations SET family = ? WHERE family = ?", (ancestor.family, found.family))
    if now - found.used > _TOUCH_EVERY_S:
        database.run("UPDATE conversations SET used = ? WHERE id = ?", (now, found.id))
    return found.id


def _find(database: Database, column: str, value: str | int) -> _Conversation | None:
    found = database.rows(f"SELECT {_COLUMNS} FROM conversations WHERE {column} = ?", (value,))
    return _Conversation(*found[0]) if found else None


def _create(database: Database, session: str) -> _Conversation:
    insert = f"INSERT INTO conversations (name, minted, family, used) VALUES (?, ?, ?, ?) RETURNING {_COLUMNS}"
    (row,) = database.rows(insert, (session or secrets.token_hex(6), not session, secrets.randbits(63), time.time()))
    return _Conversation(*row)
