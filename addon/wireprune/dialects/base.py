"""What a dialect provides: reading an entry, writing an edited one, and following a reply."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from wireprune import jsonio
from wireprune.body import Path
from wireprune.decisions import ReasoningField
from wireprune.history import Entry, Kind, Part
from wireprune.jsonio import Json


@dataclass(slots=True)
class Request:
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


@dataclass
class Usage:
    """The provider's own counts. `input` leaves out what was read from or written to the cache."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    cache_write_1h: int = 0  # the part of cache_write that is billed at the one-hour rate

    @classmethod
    def from_total(cls, prompt: int, cache_read: int, cache_write: int, output: int) -> "Usage":
        return cls(max(0, prompt - cache_read - cache_write), cache_read, cache_write, output)


class Reply(ABC):
    """A reply so far. It takes events, or a plain reply as one event.

    There can be thousands, so text events are read unchecked: a wrong shape raises, and the reply goes on unread.
    """

    urgent_words: ClassVar[tuple[bytes, ...]] = (b"",)  # an event that ends a call or the reply holds one of these

    def __init__(self) -> None:
        self.id = ""
        self.counts: Json = {}  # its latest usage figures, as on the wire
        self.error: Any = None
        self.finished = False
        self.due = False  # it gained something that must be in the map before the agent sees it

    @abstractmethod
    def take(self, event: Json) -> None: ...

    @abstractmethod
    def entries(self) -> list[Json]:
        """What was seen, as it would stand in a history."""

    @abstractmethod
    def usage(self, counts: Json) -> Usage: ...

    def finish(self) -> None:
        self.due |= not self.finished
        self.finished = True


class Dialect(ABC):
    history_paths: ClassVar[tuple[Path, ...]] = (("messages",),)
    reply: ClassVar[type[Reply]]
    merges_neighbours: ClassVar[bool] = True
    system_follows_user: ClassVar[bool] = False  # and is followed by the assistant, or by nothing
    per_message_limits: ClassVar[dict[Kind, int]] = {}

    @abstractmethod
    def request(self, fields: Json) -> Request: ...

    @abstractmethod
    def read(self, node: Json) -> Entry: ...

    @abstractmethod
    def write(self, entry: Entry, reasoning_field: ReasoningField | None) -> Json:
        """An edited entry. `reasoning_field` is given for an assistant entry that lost its reasoning."""

    def can_mark(self, entry: Entry, part: Part) -> bool:
        return part.kind in (Kind.TEXT, Kind.RESULT, Kind.IMAGE, Kind.DOCUMENT)

    def overtaken(self, system: Entry) -> Entry | None:
        """A system entry as it must be once the user message that followed it comes first."""
        return system


_OPAQUE_KEYS = ("type", "id", "signature", "cache_control", "tool_use_id", "call_id", "caller")


def describe(value: Any) -> str:
    """Structured output as text. What only its vendor can read is left out."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "\n".join(filter(None, map(describe, value)))
    if isinstance(value, dict):
        readable = ((key, item) for key, item in value.items() if key not in _OPAQUE_KEYS and "encrypted" not in key)
        lines = [f"{key}: {text}" for key, item in readable if (text := describe(item))]
        return "\n".join(lines) if len(value) > 1 else "".join(lines) or jsonio.string(value, "type")
    return "" if value is None else jsonio.dumps(value).decode()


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
    return Part(Kind.RESULT, node, "\n".join(texts), media=media, marker=marker, **fields)


def marked(block: Json, key: str, marker: Any) -> Json:
    return {**block, key: marker} if marker else jsonio.without(block, key) if key in block else block
