"""The requests that the proxy logged, read without creating or changing a file."""

import sqlite3
from dataclasses import dataclass
from pathlib import Path

from wireprune.dialects.base import Usage
from wireprune.errors import UserError
from wireprune.history import Author
from wireprune.prefix import Move
from wireprune.provenance import upkeep
from wireprune.provenance.database import FILE_NAME, Database
from wireprune.provenance.session_map import SessionMap

_SELECT = """
SELECT name, time, target, status, switched, bytes_given, bytes_sent, foreign_turns, results_trimmed,
    moved_by, moved_at, input, cache_read, cache_write, output, cache_write_1h
FROM requests JOIN conversations ON conversations.id = conversation
WHERE conversation = coalesce(?, conversation) ORDER BY requests.id
"""


@dataclass(slots=True)
class Logged:
    time: float
    target: Author
    status: int
    switched: bool
    bytes_given: int
    bytes_sent: int
    foreign_turns: int
    results_trimmed: int
    move: Move | None
    usage: Usage | None

    @property
    def answered(self) -> bool:
        return 200 <= self.status < 300

    @property
    def reports_cache(self) -> bool:
        """Ollama leaves cached tokens out of its figures."""
        return self.target.dialect != "ollama"


class _ReadOnly(Database):
    def __init__(self, folder: Path) -> None:
        self.folder, self.path, self._impatient_until = folder, folder / FILE_NAME, 0.0
        # With no write-ahead log no proxy has the map open, and a plain reader would leave one behind.
        access = "mode=ro" if Path(f"{self.path}-wal").exists() else "immutable=1"
        try:
            self._connection = sqlite3.connect(f"{self.path.as_uri()}?{access}", uri=True)
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def has_tables(self) -> bool:
        return self._version() > 0


def read(folder: Path, conversation: str | None) -> dict[str, list[Logged]]:
    """Each conversation's requests, oldest first. Empty if there is no map yet."""
    try:
        (folder / FILE_NAME).stat()
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise UserError(f"can't read the state folder {folder}: {error.strerror}") from None
    database = _ReadOnly(folder)
    try:
        if not database.has_tables():
            return {}
        chosen = None if conversation is None else upkeep.find(SessionMap(database), conversation)
        rows = database.rows(_SELECT, (chosen,))
    finally:
        database.close()
    conversations: dict[str, list[Logged]] = {}
    for name, time, target, status, switched, given, sent, foreign, trimmed, moved_by, moved_at, *counts in rows:
        move = Move(moved_by, moved_at) if moved_by else None
        usage = None if counts[0] is None else Usage(*counts)
        request = Logged(time, Author.parse(target), status, bool(switched), given, sent, foreign, trimmed, move, usage)
        conversations.setdefault(name, []).append(request)
    return conversations
