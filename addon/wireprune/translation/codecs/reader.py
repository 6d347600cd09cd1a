"""The base class of the readers of a target's reply."""

from abc import ABC, abstractmethod
from typing import Any

from wireprune.catalog.failures import stop_kind
from wireprune.model.requests import Usage
from wireprune.support.jsonio import Json
from wireprune.translation.codecs.fields import object_in
from wireprune.translation.events import Failure, Stop, StopReason, StreamEvent, TextDelta, WholeCall
from wireprune.translation.prompt import Call, Reasoning, Said, Text
from wireprune.wire.errors import UpstreamError

_LIMITS = ("length", "model_length", "max_tokens", "model_context_window_exceeded")


class ReplyReader(ABC):
    """Takes a target's events, or its plain reply as one event. It gives `events`, and keeps the turn."""

    def __init__(self) -> None:
        self.events: list[StreamEvent] = []  # until the caller takes them
        self.usage, self.reasoning_tokens = Usage(), 0
        self.stop_reason: StopReason | None = None
        self.is_withholding = False  # reasoning or the start of a call has come, which the agent doesn't see
        self.left_out: set[str] = set()  # output that is neither text, a call nor reasoning, for a warning
        self._parts: list[Said] = []
        self._text: list[str] = []
        self._has_cut_call = False

    @abstractmethod
    def take(self, event: Json) -> None: ...

    def take_end(self, last_bytes: bytes, *, is_broken: bool) -> None:
        """Called at the end of the body. Some hosts give a stop reason with every chunk, so a broken one fails."""
        if self.stop_reason and not is_broken:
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
        earlier = (part for part in self._parts if isinstance(part, Call) and (part.id, part.name) == (id_, name))
        if id_ and any(not given or part.arguments == arguments for part in earlier):
            return  # some hosts repeat a call when they finish, and it must not run twice
        if arguments is None or not name:
            self._has_cut_call = True
            return
        call = Call(id_, name, arguments, native=native or None, raw_arguments=given if isinstance(given, str) else "")
        self._add(call)
        self.events.append(WholeCall(call))

    def _take_stop_reason(self, reason: str) -> None:
        """`reason` is the host's own word. Some words mean that it failed."""
        kind = stop_kind(reason, is_empty=all(isinstance(part, Reasoning) for part in self.turn()))
        if kind == "server":
            self._fail(f"it stopped with the reason {reason}")
        elif kind == "context":
            self._fail(UpstreamError("context"))
        self.stop_reason = "refusal" if kind == "policy" else "length" if reason.lower() in _LIMITS else "end"

    def _fail(self, error: Any) -> None:
        self.events.append(Failure(error))

    def _stop(self) -> None:
        """Ends the reply. Some hosts say "stop" after calls, so the reason comes from whether there are any.

        A call that is cut short is an error, unless the output limit or a filter ended the reply.
        """
        reason = self.stop_reason or "end"
        if reason in ("end", "calls"):
            if self._has_cut_call:
                return self._fail("it wrote a call whose arguments are not a JSON object")
            reason = "calls" if any(isinstance(part, Call) for part in self._parts) else "end"
        return self.events.append(Stop(reason, self.usage, self.reasoning_tokens))
