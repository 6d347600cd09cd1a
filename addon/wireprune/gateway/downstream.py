"""What the agent gets of a request's attempts: one reply, with nothing that would misreport a shift.

The agent never sees another host's redirects, challenges or cookies: it would answer them with its own key.
"""

import re
from collections.abc import Sequence
from contextlib import suppress

from wireprune.catalog.shifting import CROSS_HOST
from wireprune.gateway.commands import Abort, Command, End, Fields, Respond, Write
from wireprune.gateway.masking import KeyMask
from wireprune.gateway.upstream import UpstreamReply
from wireprune.shifting import phrases
from wireprune.shifting.keys import Keys
from wireprune.support import jsonio
from wireprune.support.errors import Unreadable
from wireprune.support.jsonio import Json, child
from wireprune.wire.compression import Decompressor
from wireprune.wire.dialects.base import Dialect, parse_arguments
from wireprune.wire.errors import UpstreamError

_FRAMING = (b"content-length", b"content-encoding", b"transfer-encoding")
_JSON: Fields = ((b"content-type", b"application/json"),)
_EVENT_STREAM = "text/event-stream"
# An opening event names one attempt's reply, and OpenAI's stream helper then refuses any other. So comments go first,
# until the usual limit for a stall has passed. Codex ignores comments, and gives up after five minutes with no event.
_KEEP_ALIVES_BEFORE_OPENING = 16
_EVENT_END = re.compile(rb"(?<=\n\n)|(?<=\n\r\n)")


class Downstream:
    """For HTTP. Keep-alives send the head early, and any later attempt's reply then goes on under that head."""

    def __init__(self, dialect: Dialect, keys: Keys | None) -> None:
        self._dialect, self._keys = dialect, keys
        self._early_type: str | None = None  # the content type of a head that was sent early
        self._opening = b""  # the stream's first event, if that was sent early too
        self._keep_alives = 0
        self._decompressor: Decompressor | None = None  # for the rest of a reply whose head names no encoding
        self._mask: KeyMask | None = None

    def keep_alive(self, reply: UpstreamReply) -> list[Command]:
        commands: list[Command] = []
        if self._early_type is None:
            streams = reply.sent.prepared.parsed.body.fields.get("stream")  # the ChatGPT backend names no content type
            self._early_type = reply.headers.get("content-type", _EVENT_STREAM if streams else "application/json")
            fields = (*_without(_screened(reply), _FRAMING), (b"transfer-encoding", b"chunked"))
            commands.append(Respond(reply.status, fields))
        if not self._is_event_stream:
            return [*commands, Write(b"\n")] if "application/json" in self._early_type else commands
        self._keep_alives += 1
        if self._keep_alives > _KEEP_ALIVES_BEFORE_OPENING:
            commands += self._open(reply)
        return [*commands, Write(self._dialect.keep_alive(self._opening))]

    def release(self, reply: UpstreamReply) -> list[Command]:
        """The head, and all that was held."""
        self._mask = self._mask_for(reply)
        if self._early_type is not None:
            pieces = (piece for piece in self._pieces(reply) if not (self._opening and self._is_opening(piece)))
            return [Write(self._mask.feed(piece) if self._mask else piece) for piece in pieces]
        fields = _screened(reply)
        if self._mask and reply.headers.get("content-encoding"):  # a key can't be found in compressed bytes
            fields, self._decompressor = _without(fields, _FRAMING), Decompressor(reply.headers["content-encoding"])
        return [Respond(reply.status, fields), Write(self.pass_on(b"".join(reply.held)))]

    def pass_on(self, chunk: bytes) -> bytes:
        """Each later chunk of a released reply."""
        if self._decompressor:
            chunk = self._decompressor.feed(chunk)
        return self._mask.feed(chunk) if self._mask else chunk

    def rest(self) -> list[Command]:
        """What is still held back when a released reply ends."""
        return [Write(rest)] if self._mask and (rest := self._mask.flush()) else []

    def can_release(self, reply: UpstreamReply) -> bool:
        """Whether a failed reply may be released like any other, so that what follows an error event goes on too."""
        is_cut_before_content = reply.broken and reply.status < 300
        return self._early_type is None and not is_cut_before_content and not reply.sent.to.crosses

    def relay(self, reply: UpstreamReply, error: UpstreamError) -> list[Command]:
        """A failed reply, as far as it was read."""
        if translated := reply.error_reply(error):
            if self._early_type is None:
                return _whole(translated.status, translated.fields, translated.body)
            return [Write(translated.event), End()] if self._is_event_stream else [Abort(error.message[:200])]
        if reply.broken and error is reply.broken:
            return [Abort(error.message)]
        to = reply.sent.to
        if reply.status < 300 and self._early_type is not None:
            return [*(Write(self._masked(write.data)) for write in self.release(reply) if type(write) is Write), End()]
        if to.crosses and (300 <= reply.status < 400 or reply.status in (401, 403, 407)):
            message = f"wireprune: {phrases.target_failed(to, error)}"
            return self.fail(502, {"type": "error", "error": {"type": "api_error", "message": message}})
        if (
            reply.status >= 300
            and reply.has_ended
            and reply.is_undecodable
            and not to.crosses
            and self._early_type is None
        ):
            return [*self.release(reply), End()]
        body = self._masked(reply.error_body if reply.status >= 300 else b"".join(self._pieces(reply)))
        if self._early_type is not None:
            return self._fail_late(body)
        return _whole(reply.status, _without(_screened(reply), _FRAMING), body)

    def fail(self, status: int, error: Json) -> list[Command]:
        """An error of wireprune's own."""
        body = jsonio.dumps(error)
        return _whole(status, _JSON, body) if self._early_type is None else self._fail_late(body)

    def _fail_late(self, body: bytes) -> list[Command]:
        """The agent has a head that says 200, so the error must be an event, or else a broken connection."""
        text = body.decode(errors="replace")
        if not self._is_event_stream:
            return [Abort(text[:200])]
        said = parse_arguments(text)
        event = self._dialect.error_event((child(said, "error") if isinstance(said, dict) else {}) or {"message": text})
        name = f"event: {event['type']}\n".encode() if "type" in event else b""
        return [Write(b"%sdata: %s\n\n" % (name, jsonio.dumps(event))), End()]

    @property
    def _is_event_stream(self) -> bool:
        return _EVENT_STREAM in (self._early_type or "")

    def _open(self, reply: UpstreamReply) -> list[Command]:
        if self._opening or not self._dialect.opening_event:
            return []
        self._opening = next(filter(self._is_opening, self._whole_events(reply)), b"")
        return [Write(self._opening)] if self._opening else []

    def _is_opening(self, piece: bytes) -> bool:
        return b'"%s"' % self._dialect.opening_event in piece

    def _whole_events(self, reply: UpstreamReply) -> Sequence[bytes]:
        return self._pieces(reply)[:-1]

    def _pieces(self, reply: UpstreamReply) -> Sequence[bytes]:
        """What was held, decompressed and cut after each event."""
        with suppress(Unreadable):
            self._decompressor = Decompressor(reply.headers.get("content-encoding", ""))
            return _EVENT_END.split(self._decompressor.feed(b"".join(reply.held)))
        return []

    def _mask_for(self, reply: UpstreamReply) -> KeyMask | None:
        """Bedrock's binary frames have checksums, which a mask would break."""
        target, exchange = reply.sent.to.target, reply.exchange
        if not (target and self._keys and (key := self._keys.of(target)) and exchange and reply.is_answer):
            return None
        is_opaque = exchange.is_unreadable or "amazon.eventstream" in reply.headers.get("content-type", "")
        return None if is_opaque else KeyMask(key)

    def _masked(self, body: bytes) -> bytes:
        return self._keys.hidden(body) if self._keys else body


class FrameDownstream(Downstream):
    """For a WebSocket, where each event is a frame and a reply has no head."""

    def __init__(self, dialect: Dialect, keys: Keys | None, stream_id: str) -> None:
        super().__init__(dialect, keys)
        self._early_type, self._stream = _EVENT_STREAM, {"stream_id": stream_id} if stream_id else {}

    def keep_alive(self, reply: UpstreamReply) -> list[Command]:
        opening = self._open(reply)
        return [*opening, Write(self._dialect.keep_alive(self._opening))] if self._opening else []

    def fail(self, status: int, error: Json) -> list[Command]:
        return [Write(jsonio.dumps({"type": "error", "status": status, **error, **self._stream})), End()]

    def _whole_events(self, reply: UpstreamReply) -> Sequence[bytes]:
        return reply.held

    def _pieces(self, reply: UpstreamReply) -> Sequence[bytes]:
        return reply.held


def screened_frame(frame: bytes, event: Json) -> bytes:
    """A shifted reply's frame, without the headers in it that would misreport the shift."""
    holders = [child(holder, "headers") for holder in (event, child(event, "response"))]
    found = [(holder, name) for holder in holders for name in holder if name.lower() in CROSS_HOST.misreports]
    for holder, name in found:
        del holder[name]
    return jsonio.dumps(event) if found else frame


def _screened(reply: UpstreamReply) -> Fields:
    to = reply.sent.to
    if not to.name:
        return reply.fields
    allowed = CROSS_HOST.reply_headers if to.crosses else reply.headers.keys() - CROSS_HOST.misreports
    return tuple(field for field in reply.fields if field[0].decode("latin-1").lower() in allowed)


def _without(fields: Fields, names: Sequence[bytes]) -> Fields:
    return tuple(field for field in fields if field[0].lower() not in names)


def _whole(status: int, fields: Fields, body: bytes) -> list[Command]:
    return [Respond(status, (*fields, (b"content-length", b"%d" % len(body)))), Write(body), End()]
