"""Responses over WebSocket: each `response.create` frame is a request, and the frames back are its reply."""

import json
import re
from collections import deque
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from mitmproxy import ctx, http
from mitmproxy.websocket import WebSocketMessage

from wireprune.catalog.routes import Route
from wireprune.gateway.recovery import GiveUp, Retry
from wireprune.proxy.runtime import Runtime
from wireprune.proxy.steering import Steered, Steering
from wireprune.pruning.exchange import Exchange
from wireprune.pruning.prepared import Prepared
from wireprune.shifting.decision import RoutingDecision
from wireprune.support import jsonio
from wireprune.support.errors import Unreadable
from wireprune.support.jsonio import Json
from wireprune.support.limits import MAX_BYTES
from wireprune.wire.errors import UpstreamError, read_error
from wireprune.wire.skimming import top_level_strings

ENDINGS = ("response.completed", "response.done", "response.incomplete", "response.failed", "error")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")


@dataclass(slots=True)
class _Socket:
    route: Route
    # By stream id, in the order that they will be answered. None holds the place of a frame that wasn't read.
    waiting: dict[str, deque[Exchange | None]] = field(default_factory=dict)
    # By stream id, the request that would go on from its last reply. A steered reply's successor has no other.
    sequels: dict[str, Json] = field(default_factory=dict)
    # By stream id, the ids of the reply that last began and of the one that last ended.
    begun: dict[str, str] = field(default_factory=dict)
    ended: dict[str, str] = field(default_factory=dict)

    def release_unread(self) -> None:
        """The server couldn't read the frame either, so its error names no stream."""
        for stream, queue in self.waiting.items():
            if None in queue:
                queue.remove(None)
                if not queue:
                    del self.waiting[stream]
                return


class FrameRelay:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._steering = runtime, Steering(runtime)
        self._sockets: WeakKeyDictionary[http.HTTPFlow, _Socket] = WeakKeyDictionary()
        self._steered: WeakKeyDictionary[Exchange, Steered] = WeakKeyDictionary()

    def websocket_start(self, flow: http.HTTPFlow) -> None:
        with self._runtime.fail_open():
            if (route := self._runtime.route(flow)) and route.endpoint.websocket:
                self._sockets[flow] = _Socket(route)

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        if (socket := self._sockets.get(flow)) and flow.websocket:
            with self._runtime.fail_open():
                message = flow.websocket.messages[-1]
                (self._request if message.from_client else self._event)(flow, socket, message)

    def websocket_end(self, flow: http.HTTPFlow) -> None:
        if socket := self._sockets.pop(flow, None):
            for exchange in filter(None, (exchange for queue in socket.waiting.values() for exchange in queue)):
                with self._runtime.fail_open():
                    exchange.close(interrupted=True)

    def _request(self, flow: http.HTTPFlow, socket: _Socket, message: WebSocketMessage) -> None:
        if b'"response.create"' not in message.content:
            return
        prepared = exchange = None
        try:
            if len(message.content) > MAX_BYTES:
                raise Unreadable(f"it is larger than {MAX_BYTES >> 20} MB")
            steered = self._steering.steer(flow, socket.route, message.content, message)
            decision = steered.decision if steered else None
            if decision and (decision.needs_whole or decision.destination.crosses):
                self._turn_back(flow, message, decision, jsonio.string(_skimmed(message), "stream_id"))
                return
            prepared, followed = self._runtime.prepare(flow, socket.route, message.content, decision=decision)
            body = steered.body(prepared) if steered and steered.decision.is_shifted else prepared.body
            message.content, exchange = _in_ascii(body) if body else message.content, followed
            if steered and exchange:
                self._steered[exchange] = steered
            self._runtime.count(flow, prepared)
        finally:
            fields = prepared.parsed.body.fields if prepared else _skimmed(message)
            if prepared or fields.get("type", "response.create") == "response.create":
                socket.waiting.setdefault(jsonio.string(fields, "stream_id"), deque()).append(exchange)

    def _turn_back(
        self, flow: http.HTTPFlow, message: WebSocketMessage, decision: RoutingDecision, stream: str
    ) -> None:
        """The agent answers this error with its whole history, on a new connection."""
        if decision.destination.crosses:
            self._steering.leave_websocket(flow)
        status, error = decision.incoming.dialect.lost_history()
        frame = {"type": "error", "status": status, **error} | ({"stream_id": stream} if stream else {})
        message.drop()
        ctx.master.commands.call("inject.websocket", flow, True, jsonio.dumps(frame))

    def _event(self, flow: http.HTTPFlow, socket: _Socket, message: WebSocketMessage) -> None:
        try:
            event = jsonio.loads(message.content)
        except (ValueError, RecursionError):
            event = _skimmed(message)  # it may still end a reply
        if not isinstance(event, dict):
            return
        stream, reply_id = jsonio.string(event, "stream_id"), jsonio.child(event, "response").get("id")
        if reply_id and reply_id == socket.ended.get(stream):  # it has ended twice: with an error, then as failed
            return
        if event.get("type") == "response.created":
            socket.begun[stream] = jsonio.string(jsonio.child(event, "response"), "id")
            if stream not in socket.waiting and (sequel := socket.sequels.get(stream)):
                _, successor = self._runtime.prepare(flow, socket.route, jsonio.dumps(sequel))
                socket.waiting[stream] = deque([successor])
        if not (queue := socket.waiting.get(stream)):
            if event.get("type") == "error" and not stream:
                socket.release_unread()
            return
        exchange, ends = queue[0], event.get("type") in ENDINGS
        if ends:
            queue.popleft()
            socket.ended[stream] = socket.begun.pop(stream, "") or str(reply_id or "")
            socket.sequels.pop(stream, None)  # what follows an unread frame's reply has no known author
        if not queue:
            del socket.waiting[stream]
        if exchange:
            steered = self._steered.get(exchange)
            if steered and steered.decision.is_shifted and steered.hide_model(event):
                message.content = _in_ascii(jsonio.dumps(event))
            exchange.take(event)
            if ends:
                self._end(flow, message, event, exchange)
                parsed = exchange.prepared.parsed
                sequel = {"model": parsed.target.model, "prompt_cache_key": parsed.session}
                socket.sequels[stream] = sequel | {"previous_response_id": exchange.reply.id}

    def _end(self, flow: http.HTTPFlow, message: WebSocketMessage, event: Json, exchange: Exchange) -> None:
        """A socket has no redirect, but a client that is told that its history is lost sends all of it again."""
        prepared, steered, outcome = exchange.prepared, self._steered.get(exchange), None
        if exchange.is_answered:
            self._runtime.answered(prepared)
            if steered:
                steered.answered(exchange)
        elif exchange.reply.error:
            with self._runtime.fail_open():
                refusal = _refusal_in(event, prepared)
                outcome = self._runtime.recover(prepared, refusal, over_websocket=True) if flow.live else None
                outcome = steered.after(refusal, outcome) if steered else outcome
        (exchange.abandon if isinstance(outcome, Retry) else exchange.close)()
        stream = {"stream_id": event["stream_id"]} if "stream_id" in event else {}
        match outcome:
            case Retry():
                status, error = prepared.parsed.incoming.dialect.lost_history()
                message.content = jsonio.dumps({"type": "error", "status": status, **error, **stream})
            case GiveUp(UpstreamError(original=dict() as first)):
                message.content = _in_ascii(jsonio.dumps(first | stream))


def _refusal_in(event: Json, refused: Prepared) -> UpstreamError:
    headers = {name.lower(): str(value) for name, value in jsonio.child(event, "headers").items()}
    status = jsonio.number(event, "status", "status_code")
    return read_error(status, event, refused.sent, headers, original=event)


def _skimmed(message: WebSocketMessage) -> Json:
    return top_level_strings(message.content, "type", "stream_id")


def _in_ascii(body: bytes) -> bytes:
    """mitmproxy cuts a changed frame every 4,000 bytes, and spoils any character that a cut falls in."""
    return body if body.isascii() else _NOT_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], body.decode()).encode()
