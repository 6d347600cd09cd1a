"""One model flow on its way to the file: as the agent sent it, without credentials."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from mitmproxy import connection, http
from mitmproxy.websocket import WebSocketData, WebSocketMessage

from wireprune.catalog.agents import TELLING_HEADERS
from wireprune.catalog.shifting import MARK_HEADERS
from wireprune.proxy import signing
from wireprune.proxy.frames import ENDINGS
from wireprune.proxy.runtime import RECORDED
from wireprune.support import jsonio
from wireprune.support.errors import Unreadable
from wireprune.support.limits import MAX_BYTES
from wireprune.wire.compression import Decompressor
from wireprune.wire.redaction import REDACTED, Redactor

# Any other header could be some gateway's credential.
_KEPT_HEADERS = {
    *TELLING_HEADERS,
    *MARK_HEADERS,
    *("host", "user-agent", "content-type", "content-encoding", "content-length", "connection", "upgrade"),
    *("anthropic-version", "anthropic-beta", "openai-beta"),
}
_KEPT_PARAMETERS = ("alt", "beta", "api-version")
_CREDENTIAL_HEADERS = ("authorization", "key", "token", "secret", "cookie")  # by how their names end
_NORMAL_CLOSURE = 1000


class Recording:
    def __init__(self, flow: http.HTTPFlow, keys: Iterable[str]) -> None:
        """`keys` are those of shift targets, whose errors may quote them."""
        self.chunks: list[bytes] = []  # of a reply that streams
        self._redactor = Redactor()
        for key in keys:
            self._redactor.note("key", key)
        self._request = self._without_credentials(flow.request)
        self._frames: list[WebSocketMessage] = []
        self._frame_bytes = self._awaited = 0
        self._last_event = ""
        self._is_steered = self._is_partly_saved = False

    def add_frame(self, flow: http.HTTPFlow, frame: WebSocketMessage) -> http.HTTPFlow | None:
        """A socket can last for hours, so it is saved as several. Returns each once its requests are answered."""
        kind, earlier = _kind_of(frame), None
        if not frame.from_client:
            self._count_event(kind)
        elif kind == "response.create":
            earlier = self._piece(flow) if self._is_steered and not self._awaited else None
            self._awaited += 1
        else:
            self._is_steered = True  # a reply may follow the next ending with no request of its own
        redact = self._redactor.request if frame.from_client else self._redactor.reply
        self._frames.append(WebSocketMessage(frame.type, frame.from_client, redact(frame.content)))
        self._frame_bytes += len(frame.content)
        # After an error the same reply may end again, as failed.
        is_answered = kind in ENDINGS and kind != "error" and not self._awaited and not self._is_steered
        return earlier or (self._piece(flow) if is_answered or self._frame_bytes > MAX_BYTES else None)

    def rest(self, flow: http.HTTPFlow) -> http.HTTPFlow | None:
        if self._is_partly_saved and not self._frames:
            return None
        return self._piece(flow) if flow.websocket else self._copy(flow)

    def _count_event(self, kind: str) -> None:
        if kind == "response.created":
            self._awaited = self._awaited or 1
        elif kind in ENDINGS and (self._last_event, kind) != ("error", "response.failed"):
            self._awaited = max(0, self._awaited - 1)
        self._last_event = kind

    def _piece(self, flow: http.HTTPFlow) -> http.HTTPFlow:
        copy, closed = self._copy(flow), flow.websocket
        if not closed or not closed.close_code:  # or it would replay as an error
            closed = WebSocketData(closed_by_client=True, close_code=_NORMAL_CLOSURE, timestamp_end=time.time())
        reason = self._redactor.reply((closed.close_reason or "").encode()).decode()
        copy.websocket = replace(closed, messages=self._frames, close_reason=reason)
        self._frames, self._frame_bytes, self._is_steered, self._is_partly_saved = [], 0, False, True
        return copy

    def _copy(self, flow: http.HTTPFlow) -> http.HTTPFlow:
        client = connection.Client(peername=("", 0), sockname=("", 0), proxy_mode=flow.client_conn.proxy_mode)
        copy = http.HTTPFlow(client, connection.Server(address=None))
        copy.request, copy.error, copy.metadata[RECORDED] = self._request, flow.error, True
        if flow.response:
            copy.response = flow.response.copy()
            copy.response.raw_content = flow.response.raw_content or b"".join(self.chunks)
            _clean(copy.response, self._redactor.reply)
        return copy

    def _without_credentials(self, request: http.Request) -> http.Request:
        for name, value in (*request.headers.items(), *request.query.items()):
            if name.lower().endswith(_CREDENTIAL_HEADERS) and name.lower() not in _KEPT_HEADERS:
                self._redactor.note(name, value)
        copy = request.copy()
        _clean(copy, self._redactor.request)
        if signing.is_signed(request):
            copy.headers["authorization"] = f"AWS4-HMAC-SHA256 {REDACTED}"  # so that a replay treats it the same
        if request.query:
            copy.query = [(name, value) for name, value in request.query.items() if name in _KEPT_PARAMETERS]
        return copy


def _clean(message: http.Message, redact: Callable[[bytes], bytes]) -> None:
    """A body that can't be decoded can't be checked, so it is left out."""
    kept = (field for field in message.headers.fields if field[0].decode("latin-1").lower() in _KEPT_HEADERS)
    message.headers, message.trailers = http.Headers(kept), None
    try:
        body = Decompressor(message.headers.get("content-encoding", "")).feed(message.raw_content or b"")
        if (redacted := redact(body)) == body:
            return
    except Unreadable:
        redacted = b""
    message.headers.pop("content-encoding", None)
    message.content = redacted


def _kind_of(frame: WebSocketMessage) -> str:
    with suppress(ValueError, RecursionError, Unreadable):
        return jsonio.string(jsonio.as_object(jsonio.loads(frame.content)), "type")
    return ""
