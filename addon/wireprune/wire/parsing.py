"""A request's bytes to a history, and a view back to bytes."""

import re
from collections.abc import Buffer, Callable, Iterable, Mapping
from typing import NamedTuple

from wireprune.catalog import agents
from wireprune.catalog.routes import Route
from wireprune.model.fingerprints import Prompting, ciphertext_key, prompting_of
from wireprune.model.history import Author, Entry, History, Kind, Part, Role, assemble, parts_of
from wireprune.model.plans import View
from wireprune.model.turns import Attribution
from wireprune.model.windows import Window
from wireprune.support.errors import Unreadable
from wireprune.support.jsonio import Json
from wireprune.wire import body as bodies
from wireprune.wire.body import Body, Slice
from wireprune.wire.dialects import DIALECTS
from wireprune.wire.dialects.base import Dialect, RequestFields

_PRINTABLE = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,512}")


class Reading(NamedTuple):
    """A body and its history from one offset on. It is the same whichever model the request goes to."""

    body: Body
    entries: list[Entry]
    history: History


class Incoming(NamedTuple):
    route: Route
    headers: Mapping[str, str]  # by lower-case name
    raw: bytes
    conversation: int | None = None  # one that was begun for it, since it has no turn to be known by
    age: float = 0.0  # in seconds, for a request from a capture
    retarget: Callable[[Json], Json] | None = None  # edits the fields outside the history for a shift's target
    readings: dict[int | None, Reading] | None = None  # by offset; shared by a request's attempts, so it is parsed once
    matched: dict[object, int] | None = None  # by checkpoint, how many segments match; shared, so it is hashed once
    surveyed: dict[object, Attribution] | None = None  # from choosing the model; the first view that fits takes it
    translated_for: Author | None = None  # the target, if it speaks another dialect
    windows: Mapping[str, Window] | None = None  # by model, on the host that this attempt goes to

    @property
    def is_shifted(self) -> bool:
        return self.retarget is not None

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.route.endpoint.dialect]

    def locate_history(self) -> int | None:
        return bodies.locate(self.raw, self.dialect.history_paths)


class Parsed(NamedTuple):
    incoming: Incoming
    body: Body
    fields: RequestFields
    target: Author
    session: str  # the agent's id for the conversation, if it sends one
    entries: list[Entry]  # from the offset on, as is the history
    history: History

    @property
    def window(self) -> Window | None:
        return self.incoming.windows.get(self.target.model) if self.incoming.windows else None

    @property
    def declares_compaction(self) -> bool:
        incoming = self.incoming
        return (
            incoming.route.endpoint.compacts
            or self.fields.compacts
            or any(header in incoming.headers for header in agents.COMPACTION_HEADERS)
            or any(part.name in agents.COMPACTION_ITEMS for part in parts_of(self.history.rounds[-1].heard))
        )

    @property
    def last_prompt(self) -> str:
        """The user's last text, if no reply has followed it."""
        parts = parts_of(entry for entry in self.history.rounds[-1].heard if entry.role is Role.USER)
        return next((part.text for part in reversed(parts) if part.kind is Kind.TEXT), "")

    def ciphertext_keys(self) -> frozenset[int]:
        heard = (entry for entry in self.entries if entry.role is not Role.ASSISTANT)
        return frozenset(
            ciphertext_key(part) for entry in heard for part in entry.parts if part.signatures and part.bare
        )

    def prompting(self) -> Prompting:
        """What the reply will answer."""
        if self.fields.prompt:
            return prompting_of([Entry(Role.USER, [Part(Kind.TEXT, text=self.fields.prompt)])])
        return prompting_of(self.history.rounds[-1].heard)


def parse(incoming: Incoming, start: int | None, offset: int | None = None, unread_values: int = 0) -> Parsed:
    """`start` is where the history starts. Entries before `offset` are left unread. Raises Unreadable."""
    dialect, route = incoming.dialect, incoming.route
    body, entries, history = _read(incoming, start, offset, unread_values)
    if incoming.retarget:
        body = body._replace(fields=incoming.retarget(body.fields))
    fields = dialect.read_fields(body.fields)
    model = route.model or fields.model
    if not _PRINTABLE.fullmatch(model):
        raise Unreadable("it names no model")
    if route.endpoint.only_with and route.endpoint.only_with not in body.fields:
        raise Unreadable("it is in a model's own format, not one that wireprune knows")
    names = (*(incoming.headers.get(header, "") for header in agents.SESSION_HEADERS), fields.session)
    session = next(filter(_PRINTABLE.fullmatch, names), "")
    target = incoming.translated_for or Author(route.endpoint.dialect, route.provider.name, model)
    return Parsed(incoming, body, fields, target, session, entries, history)


def splice(parsed: Parsed, view: View, unread: Iterable[Buffer], unread_changed: bool) -> bytes | None:
    """The body with the view as its history, after what was sent for the unread entries. None if that is no change."""
    sent = [entry.raw for entry in view.entries]
    if not unread_changed and sent == [entry.raw for entry in parsed.entries]:
        return None
    return parsed.body.replace_history([*unread, b",".join(sent)])


def _read(incoming: Incoming, start: int | None, offset: int | None, unread_values: int) -> Reading:
    readings, dialect = {} if incoming.readings is None else incoming.readings, incoming.dialect
    if offset not in readings:
        body = bodies.read(incoming.raw, dialect.history_paths, start, offset, unread_values)
        entries = [_read_entry(dialect, piece) for piece in body.entries]
        readings[offset] = Reading(body, entries, assemble(entries))
    return readings[offset]


def _read_entry(dialect: Dialect, piece: Slice) -> Entry:
    entry = dialect.read(piece.node)
    entry.raw, entry.offset = piece.raw, piece.offset
    return entry
