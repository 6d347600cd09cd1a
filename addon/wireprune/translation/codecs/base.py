"""What a codec provides. For an agent it reads requests and writes replies, and for a target it does the reverse."""

import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from wireprune.model.requests import Usage
from wireprune.support import jsonio
from wireprune.support.jsonio import Json
from wireprune.translation.events import Failure, Stop, StopReason, StreamEvent, TextDelta, WholeCall
from wireprune.translation.profile import Profile
from wireprune.translation.prompt import Call, Heard, Message, Prompt, Result, Said, Text

EVENT_STREAM, JSON = "text/event-stream", "application/json"
BRIDGE = "(continuing)"  # stands where a target wants a message that the history lacks; it is part of its prefix


class ReplyReader(ABC):
    """Takes a target's events, or its plain reply as one event. It gives `events`, and keeps the turn."""

    def __init__(self) -> None:
        self.events: list[StreamEvent] = []  # until the caller takes them
        self.usage, self.reasoning_tokens = Usage(), 0
        self.stop_reason: StopReason | None = None
        self.is_reasoning = False  # some reasoning, or the start of a call, has come and is being withheld
        self._parts: list[Said] = []
        self._text: list[str] = []
        self._has_cut_call = False

    @abstractmethod
    def take(self, event: Json) -> None: ...

    def take_end(self, last_bytes: bytes) -> None:
        """The body has ended, with these bytes."""
        if self.stop_reason:
            self._stop()

    def turn(self) -> list[Said]:
        """The reply so far, as the target must get it back."""
        return [*self._parts, Text("".join(self._text))] if self._text else list(self._parts)

    def _say(self, text: str) -> None:
        if text:
            self._text.append(text)
            self.events.append(TextDelta(text))

    def _end_text(self, native: Json | None = None) -> None:
        if self._text or native:
            self._parts.append(Text("".join(self._text), native))
            self._text = []

    def _add(self, part: Said) -> None:
        self._end_text()
        self._parts.append(part)

    def _call(self, id_: str, name: str, given: Any, native: Json | None = None) -> None:
        """`given` is the arguments, as an object or as its JSON."""
        arguments = object_in(given)
        if arguments is None or not name:
            self._has_cut_call = True
            return
        call = Call(id_, name, arguments, native=native or None, spelling=given if isinstance(given, str) else "")
        self._add(call)
        self.events.append(WholeCall(call))

    def _fail(self, error: Any) -> None:
        self.events.append(Failure(error))

    def _stop(self) -> None:
        """Some hosts say "stop" after calls, so the calls decide. A limit outranks them, and excuses a cut one."""
        reason = self.stop_reason or "end"
        if reason in ("end", "calls"):
            if self._has_cut_call:
                return self._fail("it wrote a call whose arguments are not a JSON object")
            reason = "calls" if any(isinstance(part, Call) for part in self._parts) else "end"
        return self.events.append(Stop(reason, self.usage, self.reasoning_tokens))


class AgentRequest(NamedTuple):
    """What the form of a reply depends on."""

    path: str
    fields: Json
    streams: bool


class AgentError(NamedTuple):
    status: int
    message: str
    is_overflow: bool = False
    sizes: tuple[int, int] | None = None  # of an overflow: the prompt's tokens, and the most that the target takes


class ReplyWriter(ABC):
    """Each method gives the bytes of a stream. For a plain reply they are dropped, and `whole` is sent."""

    needs_content: ClassVar[bool] = False  # its agents fail on a reply with neither text nor a call

    def __init__(self, request: AgentRequest, model: str) -> None:
        self._request, self._model, self._id = request, model, secrets.token_hex(12)

    @property
    def content_type(self) -> str:
        return EVENT_STREAM if self._request.streams else JSON

    def start(self) -> bytes:
        return b""

    @abstractmethod
    def text(self, text: str) -> bytes: ...

    @abstractmethod
    def call(self, event: WholeCall) -> bytes: ...

    @abstractmethod
    def stop(self, event: Stop) -> bytes: ...

    @abstractmethod
    def whole(self, event: Stop) -> Json:
        """The reply as one object, after `stop`."""

    @abstractmethod
    def keep_alive(self) -> bytes: ...

    @abstractmethod
    def error_body(self, error: AgentError) -> Json: ...

    def error_event(self, error: AgentError) -> bytes:
        """Ends a stream that has begun."""
        return data_event(self.error_body(error))

    def is_told_in_stream(self, error: AgentError) -> bool:
        """Whether the agent knows this error only as an event, after a status of 200."""
        return False


class Codec(NamedTuple):
    read_prompt: Callable[[Json], Prompt]
    read_message: Callable[[Json], Message]
    reply_writer: type[ReplyWriter]
    write_prompt: Callable[[Prompt, Profile], Json]  # the fields outside the history
    write_said: Callable[[Sequence[Said], Profile], list[Json]]
    write_heard: Callable[[Sequence[Heard], Profile], list[Json]]  # results come first, in the order of their calls
    reply_reader: type[ReplyReader]
    mark_for_cache: Callable[[Json], Json] | None = None  # for a dialect that caches only up to a marked entry
    needs_call_ids: bool = True


def data_event(event: Json) -> bytes:
    return b"data: %s\n\n" % jsonio.dumps(event)


def named_event(event: Json) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (event["type"].encode(), jsonio.dumps(event))


def object_in(arguments: Any) -> Json | None:
    """None unless the arguments are an object, its JSON, or absent. The standard library keeps large integers exact."""
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments.strip() or "{}", strict=False)
        except (ValueError, RecursionError):
            return None
    return {} if arguments is None else arguments if isinstance(arguments, dict) else None


def arguments_in(given: Any) -> Json | str:
    """Of a call in a history. What is no object goes on as text."""
    arguments = object_in(given)
    return arguments if arguments is not None else given if isinstance(given, str) else jsonio.dumps(given).decode()


def spelled(call: Call) -> str:
    return call.spelling if call.spelling.strip() else jsonio.dumps(call.arguments).decode()


def flagged_text(result: Result) -> str:
    """For a dialect whose results have no field that says that they failed."""
    return f"Error: {result.text}" if result.failed else result.text


def real(node: Json, *keys: str) -> Any:
    """The first number under any of the keys, zero included, or None."""
    return next((node[key] for key in keys if type(node.get(key)) in (int, float)), None)


def strings(value: Any) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str) and each]


def present(**fields: Any) -> Json:
    """The fields that have a value. Zero and False are values."""
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}
