"""A reply that was made in the background. Its request left a turn with no content, which the agent's fetch fills in.

That turn is found by the reply's id, so the fetch may come after a restart, or through another process.
"""

from wireprune.catalog.names import same_model
from wireprune.catalog.routes import Route
from wireprune.model.commits import Commit, Fetched
from wireprune.model.fingerprints import reply_key
from wireprune.model.history import Author, parts_of
from wireprune.model.turns import Origin, StoredTurn
from wireprune.pruning.learning import ReplySoFar, reply_turn
from wireprune.store.pending import Ticket
from wireprune.store.store import Store
from wireprune.wire.dialects import DIALECTS
from wireprune.wire.reading import ReplyReader


class Fetch:
    def __init__(self, store: Store, begun: StoredTurn, author: Author, reply_id: str) -> None:
        self._store, self._begun, self._author, self._reply_id = store, begun, author, reply_id
        self._previous = store.map.by_id(begun.parent) if begun.parent else None
        self._dialect = DIALECTS[author.dialect]
        self._reply = self._dialect.reply()
        self._reader: ReplyReader | None = None

    @classmethod
    def of(cls, store: Store, route: Route, reply_id: str) -> "Fetch | None":
        """None unless this provider began a background reply that the map still holds unfinished."""
        for turn in store.map.by_key(reply_key(reply_id), 1):
            if turn.author and turn.origin is not Origin.REPLY:
                asked = Author(route.endpoint.dialect, route.provider.name, turn.author.model)
                return cls(store, turn, turn.author, reply_id) if same_model(turn.author, asked) else None
        return None

    def begin_reply(self, content_type: str, encoding: str) -> None:
        self._reader = ReplyReader(self._reply, content_type, encoding)

    def feed(self, chunk: bytes) -> None:
        """Once this returns, the chunk may go on. After an error the rest is left unread."""
        if reader := self._reader:
            self._reader = None
            reader.feed(chunk)
            self._reader = reader
            if self._reply.due:
                self._commit()

    def close(self, *, interrupted: bool = False) -> None:
        if self._reader:
            self._reader.catch_up(b"" if interrupted else b"\n")
            self._commit()

    def _commit(self) -> None:
        reply, previous = self._reply, self._previous
        reply.due = False
        parts = parts_of(map(self._dialect.read, reply.entries()))
        if not (parts or reply.finished or reply.error):
            return
        origin = Origin.REPLY if reply.finished else Origin.UNFINISHED_REPLY if reply.error else self._begun.origin
        so_far = ReplySoFar(self._reply_id, parts, origin)
        turn = reply_turn(so_far, self._begun.prompting, previous.fingerprint if previous else None, session="")
        fetched = Fetched(turn, reply.usage() if reply.finished and reply.raw_usage else None)
        self._store.apply(Commit(self._author, session="", inherited=None, fetched=fetched), Ticket())
