"""The requests that the proxy logged, read without creating or changing a file."""

from contextlib import closing
from pathlib import Path

from wireprune.model.moves import confirmed_move
from wireprune.model.requests import LoggedRequest
from wireprune.store import rows, upkeep
from wireprune.store.database import Database
from wireprune.store.session_map import SessionMap

_SELECT = """
SELECT name, requests.* FROM requests JOIN conversations ON conversations.id = conversation
WHERE conversation = coalesce(?, conversation) ORDER BY requests.id
"""


def read(folder: Path, conversation: str | None) -> dict[str, list[LoggedRequest]]:
    """Each conversation's requests, oldest first, less the moves that usage contradicts. Empty with no map."""
    if not upkeep.has_map(folder):
        return {}
    with closing(Database(folder, read_only=True)) as database:
        if not database.version():
            return {}
        chosen = None if conversation is None else upkeep.find(SessionMap(database), conversation)
        found = database.named_rows(_SELECT, (chosen,))
    conversations: dict[str, list[LoggedRequest]] = {}
    for row in found:
        earlier, request = conversations.setdefault(row["name"], []), rows.request_of(row)
        earlier.append(request._replace(move=confirmed_move(request, earlier)) if request.move else request)
    return conversations
