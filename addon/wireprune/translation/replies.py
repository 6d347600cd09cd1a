"""Translates a target's reply as it streams. No I/O.

- The agent gets only text and whole calls, under minted ids. All else is kept, to be sealed.
- A reply that breaks off ends with the agent's own error event, and never as a success.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from wireprune.model.requests import Usage
from wireprune.model.sealed import SealedTurn, mint_id
from wireprune.support import jsonio
from wireprune.support.errors import Unreadable
from wireprune.translation import errors, sealing
from wireprune.translation.codecs import codec_for
from wireprune.translation.codecs.writer import AgentError, AgentRequest
from wireprune.translation.events import Failure, Stop, StreamEvent, TextDelta, WholeCall
from wireprune.translation.profile import Profile
from wireprune.translation.prompt import Said, without_reasoning
from wireprune.translation.requests import Translated
from wireprune.wire.compression import Decompressor
from wireprune.wire.errors import UpstreamError, read_error
from wireprune.wire.streams import Framing, framing_for

_LAST_BYTES = 32


class SealOptions(NamedTuple):
    keeps_reasoning: bool = True  # False seals the turn without it
    drops_earlier_reasoning: bool = False  # for good; see OwnTurn


class ReplyTranslator:
    def __init__(
        self,
        sent: Translated,
        profile: Profile,
        dialect: str,
        request: AgentRequest,
        options: SealOptions,
        hide_keys: Callable[[bytes], bytes],
    ) -> None:
        """`dialect` and `request` are the agent's."""
        self.sent, self.streams, self._options = sent, request.streams, options
        self.profile, self._hide_keys = profile, hide_keys
        self._reader = codec_for(profile.author.dialect).reply_reader()
        self.writer = codec_for(dialect).reply_writer(request, profile.model)
        self.error: UpstreamError | None = None  # inside a reply whose status was 200
        self.is_over = False
        self._error_body: object = None  # the target's own error, which the agent's quotes
        self._encoding = ""
        self._decompressor: Decompressor | None = None
        self._framing: Framing | None = None
        self._opening, self._last_bytes, self._blank = self.writer.start(), b"", ""
        self._minted: list[str] = []
        self._sealed_parts: list[Said] = []
        self._is_in_text = self._has_content = self._is_seal_due = False

    @property
    def usage(self) -> Usage:
        return self._reader.usage

    @property
    def is_withholding(self) -> bool:
        return self._reader.is_withholding

    @property
    def left_out(self) -> set[str]:
        return self._reader.left_out

    def begin(self, headers: Mapping[str, str]) -> None:
        self._encoding = headers.get("content-encoding", "")

    def feed(self, chunk: bytes) -> bytes:
        """What the agent gets for this chunk, which may be nothing."""
        if self.is_over:
            return b""
        try:
            self._decompressor = self._decompressor or Decompressor(self._encoding)
            self._read(self._decompressor.feed(chunk))
        except (Unreadable, RecursionError) as error:
            self._reader.events.append(Failure(f"its reply can't be read: {error}"))
        return self._written()

    def end(self, reason: str = "") -> bytes:
        """The body has ended, or the connection has broken for this reason."""
        if self.is_over:
            return b""
        try:
            self._read(b"\n")  # the last line may have no line break
            self._reader.take_end(self._last_bytes, is_broken=bool(reason))
        except (Unreadable, RecursionError) as error:
            reason = f"its reply can't be read: {error}"
        written = self._written()
        cut = UpstreamError("network", message=reason or "its reply broke off", may_have_arrived=True)
        return written + self.fail(cut)

    def fail(self, error: UpstreamError) -> bytes:
        """Ends the reply with an error, unless it is over."""
        if self.is_over:
            return b""
        self.error, self.is_over = error, True
        return self.writer.error_event(self.for_agent(error)) if self.streams else b""

    def read_error(self, status: int, body: object, headers: Mapping[str, str]) -> UpstreamError:
        self._error_body = body
        return read_error(status, body, self.sent.body.raw, self.sent.body.fields, headers)

    def for_agent(self, error: UpstreamError) -> AgentError:
        told = errors.for_agent(error, self._error_body, self.profile.model)
        return told._replace(message=self._hide_keys(told.message.encode(errors="replace")).decode())

    def take_sealed(self) -> SealedTurn | None:
        """The turn so far, if it has grown. It must be stored before the agent gets the latest bytes."""
        is_due, self._is_seal_due = self._is_seal_due, False
        if not (is_due and self._minted):
            return None
        parts = self._reader.turn() if self._options.keeps_reasoning else without_reasoning(self._reader.turn())
        if parts == self._sealed_parts:  # as is usual at the end, which then needs no commit of its own
            return None
        self._sealed_parts = parts
        turn = sealing.OwnTurn(self.profile.author, parts, self._minted, self._options.drops_earlier_reasoning)
        return sealing.seal(turn)

    def _read(self, data: bytes) -> None:
        self._last_bytes = (self._last_bytes + data[-_LAST_BYTES:])[-_LAST_BYTES:]
        if not self._framing and data.strip():
            self._framing = framing_for("", data)
        for event in self._framing.feed(data) if self._framing else ():
            if type(event) is dict:
                self._reader.take(event)

    def _written(self) -> bytes:
        events, self._reader.events = self._reader.events, []
        pieces = [self._opening, *(self._write(event) for event in events if not self.is_over)]
        self._opening = b""
        if self.streams:
            return b"".join(pieces)
        stop = next((event for event in events if isinstance(event, Stop)), None)
        return jsonio.dumps(self.writer.whole(stop)) if stop and not self.error else b""

    def _write(self, event: StreamEvent) -> bytes:
        match event:
            case TextDelta(text) if self._is_in_text:
                return self.writer.text(text)
            case TextDelta(text):
                self._blank += text  # leading white space is held back, since Claude refuses a blank text block
                if not text.strip():
                    return b""
                text, self._blank, self._is_in_text, self._has_content = self._blank, "", True, True
                return self.writer.text(text)
            case WholeCall(call):
                self._minted.append(mint_id())
                self._blank, self._is_in_text, self._has_content, self._is_seal_due = "", False, True, True
                return self.writer.call(self.sent.toolbox.for_agent(call, self._minted[-1]))
            case Stop("end") if self.writer.needs_content and not self._has_content:
                return self.fail(UpstreamError("empty", message="its reply has neither text nor a call"))
            case Stop():
                self.is_over = self._is_seal_due = True
                return self.writer.stop(event)
            case Failure(str(words)):
                return self.fail(UpstreamError("server", message=words))
            case Failure(UpstreamError() as error):
                return self.fail(error)
            case _:
                return self.fail(self.read_error(0, event[0], {}))
