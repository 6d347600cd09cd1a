"""Lets a WebSocket's hooks send frames of their own, in order, and set timers. This too is mitmproxy's private API."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass, field

import wsproto.events
from mitmproxy import http
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import websocket
from mitmproxy.websocket import WebSocketMessage
from wsproto.connection import ConnectionState
from wsproto.frame_protocol import Opcode


@dataclass(slots=True)
class Outbox:
    on_close: Callable[[], None]  # runs when the server has closed, while the client can still be written to
    frames: list[tuple[bool, bytes]] = field(default_factory=list)  # each with whether it goes to the server
    timers: list[tuple[float, Callable[[], None]]] = field(default_factory=list)
    is_sending: bool = False  # the frame in the hook is one of these
    closes: bool = False  # both sides, once the frames have gone


OUTBOXES: dict[http.HTTPFlow, Outbox] = {}


class WholeCharacters(websocket.Fragmentizer):
    """mitmproxy cuts a changed frame every 4,000 bytes, and by itself spoils any character that a cut falls in."""

    def __init__(self, fragments: list[bytes], is_text: bool) -> None:
        super().__init__(fragments, is_text)
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def msg(self, data: bytes, message_finished: bool) -> wsproto.events.Event:
        if not self.is_text:
            return wsproto.events.BytesMessage(data, message_finished=message_finished)
        text = self._decoder.decode(data, message_finished)
        return wsproto.events.TextMessage(text, message_finished=message_finished)


class CallSocketLayer(websocket.WebsocketLayer):
    def __init__(self, context: Context, flow: http.HTTPFlow) -> None:
        super().__init__(context, flow)
        self._timers: dict[commands.Command, Callable[[], None]] = {}

    def relay_messages(self, event: events.Event) -> CommandGenerator[None]:
        if not (outbox := OUTBOXES.get(self.flow)) or not self.flow.websocket:
            yield from super().relay_messages(event)
        elif isinstance(event, events.Wakeup):
            self._timers.pop(event.command)()
            yield from self._flush(outbox)
        else:
            for command in super().relay_messages(event):
                yield command
                is_closing = isinstance(command, commands.CloseConnection) and command.connection is self.server_ws.conn
                if is_closing and not self.flow.websocket.closed_by_client:
                    outbox.on_close()
                if is_closing or isinstance(command, websocket.WebsocketMessageHook):
                    yield from self._flush(outbox)
        if outbox and outbox.closes and self.flow.live:
            yield from super().relay_messages(events.ConnectionClosed(self.context.server))

    def done(self, _: events.Event) -> CommandGenerator[None]:
        """A timer may outlast the socket."""
        self._timers.clear()
        yield from ()

    def _flush(self, outbox: Outbox) -> CommandGenerator[None]:
        assert self.flow.websocket
        frames, timers, outbox.frames, outbox.timers = outbox.frames, outbox.timers, [], []
        for seconds, action in timers:
            self._timers[timer := commands.RequestWakeup(seconds)] = action
            yield timer
        for to_server, content in frames:
            message = WebSocketMessage(Opcode.TEXT, to_server, content, injected=True)
            self.flow.websocket.messages.append(message)
            outbox.is_sending = True
            yield websocket.WebsocketMessageHook(self.flow)
            outbox.is_sending = False
            peer = self.server_ws if to_server else self.client_ws
            if peer.state is ConnectionState.OPEN and not message.dropped:
                yield from map(peer.send2, WholeCharacters([], is_text=True)(message.content))
