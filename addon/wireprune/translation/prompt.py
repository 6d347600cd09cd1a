"""A request in no particular dialect. Each codec reads and writes these values, so there is no code for a pair."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from wireprune.support.jsonio import Json


class Text(NamedTuple):
    text: str
    native: Json | None = None  # what the target put beside its own text, such as a signature


class Media(NamedTuple):
    """An image, document or clip. It has either data or a URL."""

    mime_type: str
    data: str = ""  # in base64
    url: str = ""
    name: str = ""

    @classmethod
    def at(cls, url: str, likely_type: str, name: str = "") -> "Media":
        head, is_inline, data = url.partition(";base64,")
        if is_inline and head.startswith("data:"):
            return cls(head[5:], data, name=name)
        return cls(likely_type, url=url, name=name)

    @property
    def is_image(self) -> bool:
        return self.mime_type.startswith("image/")

    @property
    def as_url(self) -> str:
        return self.url or f"data:{self.mime_type};base64,{self.data}"


class Omitted(NamedTuple):
    """Content that has no form outside its own dialect or host."""

    what: str


class Reasoning(NamedTuple):
    """A target's reasoning, in the target's dialect. Reasoning in the agent's history is never read."""

    native: Json


class Call(NamedTuple):
    id: str
    name: str
    arguments: Json | str  # a string for a freeform tool
    namespace: str = ""
    native: Json | None = None  # as for Text
    raw_arguments: str = ""  # the JSON as the target wrote it; any other spacing would miss its cache


class Result(NamedTuple):
    id: str
    content: Sequence["Content"]
    name: str = ""
    failed: bool = False

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content if isinstance(part, Text))

    @property
    def media(self) -> list[Media]:
        return [part for part in self.content if isinstance(part, Media)]


type Content = Text | Media | Omitted
type Said = Text | Reasoning | Call  # what a target is sent in the assistant's role
type Heard = Text | Media | Result  # and in the user's
type Part = Content | Call | Result
type Role = Literal["system", "user", "assistant"]
type ToolKind = Literal["function", "freeform", "search"]
type ToolChoice = Literal["auto", "none", "required"]


class Tool(NamedTuple):
    name: str
    description: str = ""
    schema: Json | None = None
    namespace: str = ""
    kind: ToolKind = "function"
    is_strict: bool = False
    is_deferred: bool = False  # it is declared only once the history refers to it


class Message(NamedTuple):
    role: Role
    parts: Sequence[Part]
    loads: Sequence[Tool | str] = ()  # the tools that it defines, and the names of those that it refers to
    unloads: Sequence[str] | Literal["all"] = ()  # the names of tools that it takes away, before any are loaded
    effort: str = ""  # from here on
    left_out: Sequence[str] = ()  # settings that it changes and that can't be carried, for a warning


@dataclass(slots=True)
class Prompt:
    """All of a request but its history, which is read one `Message` at a time so that only its new end need be."""

    system: list[str] = field(default_factory=list)
    opening: str = ""  # a history that is given as one string
    tools: list[Tool] = field(default_factory=list)
    server_tools: list[str] = field(default_factory=list)  # only the asked host can run them
    left_out: list[str] = field(default_factory=list)  # what else can't be carried, for a warning
    allowed_tools: list[str] = field(default_factory=list)  # if any are named, the others must not be called
    tool_choice: ToolChoice = "auto"
    forced_tool: Tool | None = None
    allows_parallel_calls: bool = True
    output_limit: int = 0
    effort: str = ""  # one of efforts.LEVELS, or empty for the model's default
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    stop_sequences: list[str] = field(default_factory=list)
    wants_json: bool = False
    output_schema: Json | None = None
    streams: bool = False
    is_in_foreign_loop: bool = False  # the history ends in a tool loop that began without the target's reasoning


def server_tool(name: str) -> str:
    """How a warning names one."""
    return f"the provider's own tool {name}"


def without_reasoning(parts: Sequence[Said]) -> list[Said]:
    """Also removes signatures, and the item ids that a target accepts only beside their reasoning."""
    bare = (part._replace(native=None) for part in parts if not isinstance(part, Reasoning))
    return [part for part in bare if isinstance(part, Call) or part.text]
