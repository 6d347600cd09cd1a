"""The requests that the proxy logged, read without creating or changing a file."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from wireprune.model.moves import confirmed_move
from wireprune.model.requests import LoggedRequest
from wireprune.store import rows, upkeep
from wireprune.store.database import Database
from wireprune.store.session_map import SessionMap

_SELECT = """
SELECT name, requests.* FROM requests JOIN conversations ON conversations.id = conversation
WHERE {} ORDER BY requests.id
"""
_LATEST = "(SELECT conversation FROM requests ORDER BY id DESC LIMIT 1)"

type Ledger = dict[str, list[LoggedRequest]]
type _Choice = Callable[[Database], list[dict[str, Any]]]


def read(folder: Path, conversation: str | None) -> Ledger:
    """Each conversation's requests, oldest first.

    Prefix moves that the reported usage contradicts are left out. The ledger is empty if there is no session map.
    """
    if conversation is None:
        return _read(folder, lambda database: _select(database, "true"))
    return _read(
        folder, lambda database: _select(database, "conversation = ?", upkeep.find(SessionMap(database), conversation))
    )


def read_current(folder: Path, session: str | None) -> Ledger:
    """The requests of the conversation with exactly this id, or for None of the most recently used one."""
    if session is None:
        return _read(folder, lambda database: _select(database, f"conversation = {_LATEST}"))
    return _read(folder, lambda database: _select(database, "name = ?", session))


def _select(database: Database, condition: str, *parameters: str | int) -> list[dict[str, Any]]:
    return database.named_rows(_SELECT.format(condition), parameters)


def _read(folder: Path, choose: _Choice) -> Ledger:
    if not upkeep.has_map(folder):
        return {}
    with closing(Database(folder, read_only=True)) as database:
        if not database.version():
            return {}
        found = choose(database)
    conversations: Ledger = {}
    for row in found:
        earlier, request = conversations.setdefault(row["name"], []), rows.request_of(row)
        earlier.append(request._replace(move=confirmed_move(request, earlier)) if request.move else request)
    return conversations
