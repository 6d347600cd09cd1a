"""Responses over WebSocket: each `response.create` frame is a request, and the frames back are its reply."""

import time
from collections import deque
from dataclasses import dataclass, field
from functools import partial

from mitmproxy import http
from mitmproxy.websocket import WebSocketMessage

from wireprune.catalog.routes import Route
from wireprune.gateway.call import Call
from wireprune.gateway.commands import Command, LeaveWebSocket, Send, SetTimer, Timer, Write
from wireprune.proxy.runtime import Runtime
from wireprune.proxy.websocket import OUTBOXES, Outbox
from wireprune.support import jsonio
from wireprune.support.errors import Unreadable
from wireprune.support.jsonio import Json
from wireprune.support.limits import MAX_BYTES
from wireprune.wire.skimming import top_level_strings

ENDINGS = ("response.completed", "response.done", "response.incomplete", "response.failed", "error")


@dataclass(slots=True)
class _Socket:
    route: Route
    outbox: Outbox
    calls: dict[Call, str] = field(default_factory=dict)  # those that are under way, each with its stream id
    # By stream id, in the order that they will be answered. None holds the place of a frame that wasn't read.
    waiting: dict[str, deque[Call | None]] = field(default_factory=dict)
    # By stream id, the request that would go on from its last reply. A steered reply's successor has no other.
    sequels: dict[str, Json] = field(default_factory=dict)
    # By stream id, the id of the reply that last began; and of the last that ended, with whether the agent saw it.
    begun: dict[str, str] = field(default_factory=dict)
    ended: dict[str, tuple[str, bool]] = field(default_factory=dict)
    timers: dict[tuple[Call, Timer], SetTimer] = field(default_factory=dict)  # the latest of each name
    # The streams on which an attempt timed out. It can't be cancelled, so its frames are dropped and the socket closed.
    stalled: set[str] = field(default_factory=set)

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
        self._runtime = runtime
        self._sockets: dict[http.HTTPFlow, _Socket] = {}

    def websocket_start(self, flow: http.HTTPFlow) -> None:
        with self._runtime.fail_open():
            if (route := self._runtime.route(flow)) and route.endpoint.websocket:
                OUTBOXES[flow] = Outbox(on_close=lambda: self._closed_by_server(flow))
                self._sockets[flow] = _Socket(route, OUTBOXES[flow])

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        if (socket := self._sockets.get(flow)) and flow.websocket and not socket.outbox.is_sending:
            with self._runtime.fail_open():
                if not (message := flow.websocket.messages[-1]).dropped:
                    (self._request if message.from_client else self._event)(flow, socket, message)

    def websocket_end(self, flow: http.HTTPFlow) -> None:
        OUTBOXES.pop(flow, None)
        if socket := self._sockets.pop(flow, None):
            for call in socket.calls:
                call.hang_up()

    def _closed_by_server(self, flow: http.HTTPFlow) -> None:
        socket = self._sockets[flow]
        for call in list(socket.calls):
            with self._runtime.fail_open():
                self._carry_out(flow, socket, call, call.socket_closed())

    def _request(self, flow: http.HTTPFlow, socket: _Socket, message: WebSocketMessage) -> None:
        if b'"response.create"' not in message.content:
            return
        fields, commands = _skimmed(message) if b'"stream_id"' in message.content else {}, None
        stream, age = jsonio.string(fields, "stream_id"), None if flow.live else time.time() - message.timestamp
        with self._runtime.fail_open():
            if len(message.content) > MAX_BYTES:
                raise Unreadable(f"it is larger than {MAX_BYTES >> 20} MB")
            call = self._runtime.call(flow, socket.route, message.content, age=age, stream_id=stream)
            commands = call.start()
        if commands:
            socket.calls[call] = stream
            self._carry_out(flow, socket, call, commands, message)
        elif _skimmed(message).get("type", "response.create") == "response.create":
            socket.waiting.setdefault(stream, deque()).append(None)

    def _event(self, flow: http.HTTPFlow, socket: _Socket, message: WebSocketMessage) -> None:
        try:
            event = jsonio.loads(message.content)
        except (ValueError, RecursionError):
            event = _skimmed(message)  # it may still end a reply
        if not isinstance(event, dict):
            return
        stream, reply_id = jsonio.string(event, "stream_id"), jsonio.child(event, "response").get("id")
        if stream in socket.stalled:
            message.drop()
            return
        ended_id, was_seen = socket.ended.get(stream, ("", True))
        is_unopened = event.get("type") == "response.failed" and not (was_seen or ended_id or stream in socket.begun)
        if is_unopened or (reply_id and reply_id == ended_id):  # it has ended twice: with an error, then as failed
            message.dropped = not was_seen
            return
        if event.get("type") == "response.created":
            socket.begun[stream] = jsonio.string(jsonio.child(event, "response"), "id")
            if stream not in socket.waiting and (sequel := socket.sequels.get(stream)):
                self._follow_successor(flow, socket, stream, sequel)
        if not (queue := socket.waiting.get(stream)):
            if event.get("type") == "error" and not stream:
                socket.release_unread()
            return
        call, ends, frame = queue[0], event.get("type") in ENDINGS, message.content
        if ends:
            queue.popleft()
            socket.sequels.pop(stream, None)  # what follows an unread frame's reply has no known author
        if not queue:
            del socket.waiting[stream]
        was_seen = True
        if call and (sent := call.sent):
            call.may_retry &= not queue or queue == deque([call])  # a retry would be answered after the next request
            commands = call.frame(frame, event, ends=ends)
            was_seen = not call.is_live or Write(frame) in commands
            self._carry_out(flow, socket, call, commands, message)
            if ends and sent.exchange:
                sequel = {"model": sent.prepared.target.model, "prompt_cache_key": sent.prepared.parsed.session}
                socket.sequels[stream] = sequel | {"previous_response_id": sent.exchange.reply.id}
        if ends:
            socket.ended[stream] = socket.begun.pop(stream, "") or str(reply_id or ""), was_seen

    def _follow_successor(self, flow: http.HTTPFlow, socket: _Socket, stream: str, sequel: Json) -> None:
        """The server has begun a reply unasked, so it is only recorded."""
        call = self._runtime.call(flow, socket.route, jsonio.dumps(sequel), age=0, untouchable=True, stream_id=stream)
        socket.calls[call] = stream
        self._carry_out(flow, socket, call, call.start())

    def _carry_out(
        self,
        flow: http.HTTPFlow,
        socket: _Socket,
        call: Call,
        commands: list[Command],
        message: WebSocketMessage | None = None,
    ) -> None:
        """`message` is the frame that led to the commands. It goes on only if they say so."""
        frames: list[tuple[bool, bytes]] = []  # each with whether it goes to the provider
        for command in commands:
            match command:
                case Send():
                    frames.append((True, command.body or command.prepared.given))
                    (queue := socket.waiting.setdefault(socket.calls[call], deque())).append(call)
                    self._runtime.note(flow, command)
                    if len(queue) == 1:  # behind another request, silence says nothing
                        self._carry_out(flow, socket, call, call.connected())
                case Write(data):
                    frames.append((False, data))
                case SetTimer(name, seconds) if call.is_live:
                    socket.timers[call, name] = command
                    socket.outbox.timers.append((seconds, partial(self._timer, flow, socket, call, command)))
                case LeaveWebSocket():
                    self._runtime.leave_websocket(flow)
        if call.is_over:
            if call in socket.waiting.get(stream := socket.calls.pop(call, ""), ()):
                socket.stalled.add(stream)
            socket.outbox.closes = bool(socket.stalled) and socket.stalled.issuperset(socket.calls.values())
        if message and len(frames) == 1 and frames[0][0] == message.from_client:
            message.content = frames[0][1]
        elif call.is_live:
            socket.outbox.frames += frames
            if message:
                message.drop()

    def _timer(self, flow: http.HTTPFlow, socket: _Socket, call: Call, timer: SetTimer) -> None:
        if socket.timers.get((call, timer.name)) is timer:
            del socket.timers[call, timer.name]
            with self._runtime.fail_open():
                self._carry_out(flow, socket, call, call.timer(timer.name))


def _skimmed(message: WebSocketMessage) -> Json:
    return top_level_strings(message.content, "type", "stream_id")
