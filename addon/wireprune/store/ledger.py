"""The requests that the proxy logged, read without creating or changing a file."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from wireprune.model.moves import confirmed_move
from wireprune.model.requests import LoggedRequest
from wireprune.store import rows, upkeep
from wireprune.store.database import Database
from wireprune.store.session_map import SessionMap

_LATEST_FIRST = """
SELECT conversations.id, name
FROM (SELECT conversation AS chosen, min(id) AS first, max(id) AS last FROM requests WHERE {} GROUP BY conversation)
JOIN conversations ON conversations.id = chosen JOIN requests ON requests.id = last
ORDER BY time DESC, first
"""
_LATEST = "(SELECT conversation FROM requests ORDER BY id DESC LIMIT 1)"

type Ledger = dict[str, list[LoggedRequest]]
type _Conversations = Iterator[tuple[str, list[LoggedRequest]]]


def latest_first(folder: Path, conversation: str | None) -> _Conversations:
    """Each conversation's requests, oldest first. Only one conversation is in memory at a time.

    Prefix moves that the reported usage contradicts are left out. There are none if there is no session map.
    """
    with _opened(folder) as database:
        if database and conversation is None:
            yield from _select(database, "true")
        elif database and conversation is not None:
            yield from _select(database, "conversation = ?", upkeep.find(SessionMap(database), conversation))


def read(folder: Path, conversation: str | None) -> Ledger:
    return dict(latest_first(folder, conversation))


def read_current(folder: Path, session: str | None) -> Ledger:
    """The requests of the conversation with exactly this id, or for None of the most recently used one."""
    with _opened(folder) as database:
        if not database:
            return {}
        if session is None:
            return dict(_select(database, f"conversation = {_LATEST}"))
        return dict(_select(database, "conversation = (SELECT id FROM conversations WHERE name = ?)", session))


@contextmanager
def _opened(folder: Path) -> Iterator[Database | None]:
    if not upkeep.has_map(folder):
        yield None
        return
    with closing(Database(folder, read_only=True)) as database, database.snapshot():
        yield database if database.version() else None


def _select(database: Database, condition: str, *parameters: str | int) -> _Conversations:
    for id_, name in database.rows(_LATEST_FIRST.format(condition), parameters):
        earlier: list[LoggedRequest] = []
        for row in database.named_rows("SELECT * FROM requests WHERE conversation = ? ORDER BY id", (id_,)):
            request = rows.request_of(row)
            earlier.append(request._replace(move=confirmed_move(request, earlier)) if request.move else request)
        yield name, earlier
