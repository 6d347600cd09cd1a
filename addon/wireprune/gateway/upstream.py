"""One attempt's reply, held until it shows either content or an error."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from wireprune.catalog.failures import stop_kind
from wireprune.gateway.attempts import Attempt
from wireprune.gateway.commands import Fields, Send, by_name
from wireprune.pruning.planning.repairs import Repair
from wireprune.support.errors import Unreadable
from wireprune.support.jsonio import Json, child, number
from wireprune.wire.compression import Decompressor
from wireprune.wire.errors import UpstreamError, read_error

MAX_HELD = 2**20  # bytes of a reply with no content, and of an error's body after decompression
# An agent that hangs up after so long a silence has given up. Any sooner, it is the user who interrupts.
GIVEN_UP_S, GIVEN_UP_AFTER_CONTENT_S = 1.5, 30


class ErrorReply(NamedTuple):
    """A target's failure in the agent's dialect."""

    status: int
    fields: Fields
    body: bytes
    event: bytes  # for a stream that has begun


class UpstreamReply:
    is_translated = False  # its body is being turned into the agent's dialect; see `TranslatedReply`

    def __init__(self, sent: Send, *, may_be_empty: bool = True) -> None:
        self._may_be_empty = may_be_empty
        self.sent, self.exchange = sent, sent.exchange
        self.status = 0  # until the head has come
        self.fields: Fields = ()
        self.headers: dict[str, str] = {}
        self.held: list[bytes] = []  # chunks or frames, as they came
        self.error_body = b""  # decompressed
        self.has_ended = False
        self.broken: UpstreamError | None = None  # the connection failed, or wireprune stopped waiting
        self.failure: Attempt | None = None  # set once it has been judged to have failed
        self.timeout: UpstreamError | None = None  # the error that it gets if the timer "timeout" fires
        self.silent_since = time.monotonic()  # when it was sent, or its last chunk went on to the agent
        self.heard_at = self.silent_since  # when its last byte came, while it is held
        self._size = 0
        self._error_reader: Decompressor | None = None

    def begin(self, status: int, fields: Fields) -> None:
        self.status, self.fields, self.headers = status, fields, by_name(fields)
        header = self.headers.get
        if self.exchange:
            content = header("content-type", ""), header("content-encoding", ""), header("content-length", "")
            self.exchange.begin_reply(status, *content)
        if status >= 300:
            with suppress(Unreadable):
                self._error_reader = Decompressor(header("content-encoding", ""), MAX_HELD)

    def hold(self, data: bytes, event: Json | None = None) -> None:
        """`event` is a WebSocket frame's parsed JSON."""
        self.held.append(data)
        self._size, self.heard_at = self._size + len(data), time.monotonic()
        if self._error_reader:
            try:
                self.error_body += self._error_reader.feed_to_limit(data)
            except Unreadable:
                self._error_reader = None
        elif self.exchange:
            self.exchange.read(data if event is None else event)

    def translate(self, chunk: bytes) -> bytes:
        return chunk

    def conclude(self, reason: str, *, is_released: bool) -> bytes:
        """The last bytes of a translation whose source has ended, or has broken for this reason."""
        return b""

    def keep_alive(self) -> bytes:
        """For a released translation, which is silent while reasoning or a long call is withheld."""
        return b""

    def own_repairs(self, error: UpstreamError) -> Sequence[Repair]:
        """Repairs that only this kind of reply needs. They are tried before any other."""
        return ()

    def error_reply(self, error: UpstreamError) -> ErrorReply | None:
        """None if the agent can read the provider's own."""
        return None

    @property
    def is_at_work(self) -> bool:
        """Whether the model is writing something that the agent doesn't get, such as translated reasoning."""
        return False

    @property
    def has_whole_error(self) -> bool:
        is_cut_short = self._size > MAX_HELD or (self._error_reader and self._error_reader.is_over_limit)
        return bool(self.has_ended or is_cut_short or self.broken)

    @property
    def is_undecodable(self) -> bool:
        return self._error_reader is None

    @property
    def is_answer(self) -> bool:
        """Whether the reply goes on to the agent. So does one that wireprune can't judge."""
        if not 0 < self.status < 300:
            return False
        if not self.exchange or self.exchange.is_unreadable:
            return True
        reply = self.exchange.reply
        if reply.has_content or reply.error:
            return reply.has_content
        return (reply.finished and not self._empty_error()) or reply.in_background or self._size > MAX_HELD

    def late_error(self) -> UpstreamError | None:
        """How a reply failed that went on to the agent, or that the agent hung up on."""
        reply = self.exchange.reply if self.exchange else None
        if self.status >= 300 or (reply and reply.error):
            return self.error()
        if reply and reply.finished:
            kind = stop_kind(reply.stop, is_empty=False)
            return UpstreamError(kind) if kind else None
        if reply and reply.in_background:
            return None
        if self.has_ended:  # only a dialect that opens its streams is sure to close them too
            is_cut = self.exchange and not self.exchange.is_unreadable and reply and reply.has_content
            return (
                UpstreamError("server") if is_cut and self.sent.prepared.parsed.incoming.dialect.opening_event else None
            )
        limit = GIVEN_UP_AFTER_CONTENT_S if self.is_answer or self.is_at_work else GIVEN_UP_S
        return self.broken or (UpstreamError("stall") if time.monotonic() - self.silent_since >= limit else None)

    def error(self) -> UpstreamError | None:
        """None while more of the reply must be awaited."""
        prepared, in_stream = self.sent.prepared, self.exchange.reply.error if self.exchange else None
        request, fields = self.sent.body or prepared.given, prepared.parsed.body.fields
        if self.status >= 300:
            if self.has_whole_error:
                return read_error(self.status, self.error_body, request, fields, self.headers)
        elif in_stream:
            event = in_stream if isinstance(in_stream, dict) else {}  # a WebSocket's has a status and headers in it
            headers = {name.lower(): str(value) for name, value in child(event, "headers").items()}
            return read_error(number(event, "status", "status_code"), in_stream, request, fields, headers)
        return self.broken or (self._empty_error() if self.has_ended else None)

    def _empty_error(self) -> UpstreamError | None:
        """For a reply with no content. A refusal on policy goes on to the agent like an answer."""
        if not (self.exchange and self.exchange.reply.finished):
            return UpstreamError("empty")
        kind = None if self._may_be_empty else stop_kind(self.exchange.reply.stop, is_empty=True)
        return UpstreamError(kind) if kind and kind != "policy" else None


def failures(replies: Sequence[UpstreamReply]) -> list[Attempt]:
    return [reply.failure for reply in replies if reply.failure]
