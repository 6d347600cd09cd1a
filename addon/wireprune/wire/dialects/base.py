"""What a dialect provides: reading an entry, writing an edited one, and following a reply."""

import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from wireprune.model.decisions import Format, ReasoningField
from wireprune.model.history import AUTHOR_BOUND, Entry, Kind, Part
from wireprune.model.requests import SideUsage, Usage
from wireprune.support import jsonio
from wireprune.support.jsonio import Json
from wireprune.wire.body import Path
from wireprune.wire.errors import is_error
from wireprune.wire.readable import describe

FILLER = "(not available)"  # stands for reasoning that has left
ANY_NAME = r"[\x00-\x1f]"
_NO_PICTURE = re.compile(r"data:(?!image/(png|jpe?g|webp|gif)[;,])", re.IGNORECASE)


class RequestFields(NamedTuple):
    """What the fields outside the history say."""

    model: str
    preamble: tuple[Any, ...] = ()  # tools and instructions: what a cache reads before the history
    session: str = ""
    prompt: str = ""  # a history given as one string
    is_delta: bool = False
    previous_reply: str = ""
    warms_up: bool = False
    compacts: bool = False
    repeats_body: bool = False  # the server insists on the body it saw before, whichever model is named
    may_be_chained: bool = False  # the server keeps this history, so the next request may be a delta
    refuses_calls: bool = False  # it declares no tools, in a dialect that then takes no calls
    loop_needs_thinking: bool = False  # an open tool loop must start with the model's own thinking
    automatic_marker: Any = None  # a cache marker that the provider itself puts on the last block


class CallNaming(NamedTuple):
    """What a foreign call and its results are to be called."""

    id: str  # for a call or result that has one
    name: str
    is_signed: bool  # with a placeholder, where the dialect has a place for one


class Content(NamedTuple):
    text: str
    media: list[Part]


class ReplyBuilder(ABC):
    """A reply so far. It takes events, or a plain reply as one event.

    An event of a wrong shape is skipped or raises Unreadable. Any other exception is a bug.
    """

    urgent_words: ClassVar[tuple[bytes, ...]] = (b"",)  # an event that ends a call or the reply holds one of these

    def __init__(self) -> None:
        self.id = ""
        self.raw_usage: Json = {}  # its latest usage figures, as on the wire
        self.error: Any = None
        self.has_content = False  # text, reasoning or a call has begun
        self.finished = False
        self.is_complete = False  # its last event has come, so not even usage can follow
        self.stop = ""  # why it finished, in the dialect's word
        self.in_background = False  # it goes on after this exchange, and the agent can fetch it by its id
        self.due = False  # it gained something that must be in the map before the agent sees it
        self.ended_calls: list[int] = []  # their places, until a reader clears this

    @abstractmethod
    def is_content(self, event: Json) -> bool:
        """Whether the event shows some of the model's output. Openings, keep-alives, endings and errors don't."""

    def screen(self, event: Json) -> None:
        """Sees each event before `take` does, until content has begun."""
        self.has_content = self.is_content(event)
        if not self.has_content and not self.error and is_error(event):
            self.error = event

    @abstractmethod
    def take(self, event: Json) -> None: ...

    @abstractmethod
    def entries(self) -> list[Json]:
        """What was seen, as it would stand in a history."""

    @abstractmethod
    def call_entry(self, place: int) -> Json:
        """One of `ended_calls`, as an entry of its own."""

    @abstractmethod
    def usage(self) -> Usage: ...

    def side_usage(self) -> tuple[SideUsage, ...]:
        """What is billed, but left out of `usage`."""
        return ()

    def end_call(self, place: int) -> None:
        self.ended_calls.append(place)
        self.due = True

    def defer(self) -> None:
        self.due |= not self.in_background
        self.in_background = True

    def finish(self, stop: str = "", *, is_last: bool = False) -> None:
        self.is_complete |= is_last
        self.stop = stop or self.stop
        self.due |= not self.finished
        self.finished = True


class CallNames(NamedTuple):
    forbidden: str  # a regular expression for one character
    longest: int


class Dialect(ABC):
    history_paths: ClassVar[tuple[Path, ...]] = (("messages",),)
    reply: ClassVar[type[ReplyBuilder]]
    merges_neighbours: ClassVar[bool] = True
    system_follows_user: ClassVar[bool] = False  # and is followed by the assistant, or by nothing
    resends_lost_history: ClassVar[bool] = False  # over HTTP too, every client that sends deltas does
    signs_calls: ClassVar[bool] = False  # whatever the host
    call_names: ClassVar[CallNames] = CallNames(r"[^a-zA-Z0-9_-]", 64)
    output_limits: ClassVar[tuple[Path, ...]] = (("max_tokens",), ("max_completion_tokens",))
    per_message_limits: ClassVar[dict[Kind, int]] = {}
    opening_event: ClassVar[bytes] = b""  # the type of the event that must come before a keep-alive, and only once

    @abstractmethod
    def read_fields(self, fields: Json) -> RequestFields: ...

    @abstractmethod
    def read(self, node: Json) -> Entry: ...

    @abstractmethod
    def write(self, entry: Entry, reasoning_field: ReasoningField | None) -> Json:
        """An edited entry. `reasoning_field` is given for an assistant entry that lost its reasoning."""

    def can_keep_call(self, call: Part) -> bool:
        return bool(call.name) and not call.server_side and isinstance(call.arguments or {}, dict)

    @abstractmethod
    def rewrite_call(self, call: Part, repair: CallNaming) -> Json:
        """A foreign call with nothing of its author's on it."""

    @abstractmethod
    def rewrite_result(self, result: Part, repair: CallNaming, content: Content | None) -> Json:
        """Without `content`, the result keeps its own."""

    def is_bound(self, part: Part) -> bool:
        """Whether only its author's backend can read the part, or something on it."""
        return part.kind in AUTHOR_BOUND or bool(part.bare)

    def fit(self, entry: Entry) -> Entry:
        """An assistant entry that lost its reasoning, mended so that it is valid without."""
        return entry

    def with_filler(self, entry: Entry, *, follows_assistant: bool) -> list[Entry]:
        """For a target that wants reasoning on every turn, where that is a block or an entry and not a field."""
        return [entry]

    def is_in_gateway_field(self, reasoning: Part) -> bool:
        return False

    def with_vendor_field(self, entry: Entry) -> Entry | None:
        """An entry with its reasoning moved from a gateway's field to the vendors'. None if it has no such text."""
        return None

    def stand_in_reasoning(self, entry: Entry) -> Entry | None:
        """What must open the turn of an entry that lost its reasoning, where that entry is invalid without any."""
        return None

    def attachment(self, part: Part, format_: Format) -> Part | None:
        """A result's image, document or clip as the user may send it. None if the user may not."""
        return part

    def cites(self, entries: list[Entry]) -> bool | None:
        """Whether the documents that the agent sent have citations on, where all must agree."""
        return None

    def lost_history(self) -> tuple[int, Json]:
        """The status and body by which a server says that it no longer holds what a delta goes on from."""
        message = "Previous response not found. Send the whole history."
        return 400, {
            "error": {"type": "invalid_request_error", "code": "previous_response_not_found", "message": message}
        }

    def keep_alive(self, opening: bytes) -> bytes:
        """A server-sent event that says nothing. `opening` is the stream's `opening_event`, if that has come."""
        return b"\n"  # Google's SDKs break on a comment

    def error_event(self, error: Json) -> Json:
        """How a stream ends on an error, given the object with its `message`."""
        return {"error": error}

    def model_named(self, name: str) -> str:
        """As it stands in an author."""
        return self.read_fields({"model": name}).model or name

    def with_model(self, fields: Json, model: str, *, in_path: bool) -> Json:
        return {**fields, "model": model} if "model" in fields or not in_path else fields

    def with_output_limit(self, fields: Json, limit: int) -> Json:
        """Lowers the limit that the request has, if it has one."""
        for path in self.output_limits:
            fields = _lowered(fields, path, limit)
        return fields

    def can_mark(self, entry: Entry, part: Part) -> bool:
        if part.kind is Kind.TEXT:
            return bool(part.text.strip())  # Claude refuses a marker on empty text
        return part.kind in (Kind.RESULT, Kind.IMAGE, Kind.DOCUMENT)

    def overtaken(self, system: Entry) -> Entry | None:
        """A system entry as it must be once the user message that followed it comes first."""
        return system


def parse_arguments(arguments: Any) -> Any:
    """Arguments that travel as a string are often, but not always, JSON."""
    try:
        return jsonio.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return arguments


def result_part(node: Json, content: list[Part], **fields: Any) -> Part:
    """A result from its content, read as ordinary parts."""
    marker = fields.pop("marker", None) or next((part.marker for part in reversed(content) if part.marker), None)
    media = tuple(part for part in content if part.kind in (Kind.IMAGE, Kind.DOCUMENT))
    texts = (p.text if p.kind is Kind.TEXT else describe(p.node) for p in content if p not in media)
    return Part(Kind.RESULT, node, "\n".join(texts), media=media, content=content, marker=marker, **fields)


def marked(block: Json, key: str, marker: Any) -> Json:
    return {**block, key: marker} if marker else jsonio.without(block, key) if key in block else block


def structured(text: str) -> Part:
    return Part(Kind.TEXT, text=text, is_structured=True)


def is_picture(url: str) -> bool:
    """Vision input takes four formats. What is behind a link is left to the provider."""
    return not _NO_PICTURE.match(url)


def _lowered(node: Json, path: Path, limit: int) -> Json:
    key, rest = path[0], path[1:]
    if rest:
        return {**node, key: _lowered(node[key], rest, limit)} if isinstance(node.get(key), dict) else node
    return {**node, key: limit} if jsonio.number(node, key) > limit else node
