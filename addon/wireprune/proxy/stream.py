"""Carries out a `Call`'s commands inside one mitmproxy flow, which by itself makes a single upstream request.

This is mitmproxy's private API, so its minor version is pinned, and tests/proxy/test_contract.py covers what is used.
Each attempt has an upstream stream id of its own. What the agent gets goes through mitmproxy's own states and hooks.
"""

import time
from collections.abc import Iterator
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from mitmproxy import http
from mitmproxy.connection import Connection
from mitmproxy.net.http.status_codes import RESPONSES
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http as layer
from mitmproxy.proxy.layers.http import _events as http_events
from mitmproxy.proxy.layers.http._hooks import HttpRequestHook

from wireprune.gateway.commands import Abort, Cancel, Command, End, Respond, Send, SetTimer, Timer, Write
from wireprune.proxy.outbound import HttpCall, forget_key

OPEN_CALLS: WeakKeyDictionary[http.HTTPFlow, HttpCall] = WeakKeyDictionary()
_UPSTREAM_IDS = count(1 << 40, 2)  # above any that a client's stream has
_ON_INTERNAL_ERROR: list[Command] = [
    Cancel(),
    Abort("wireprune met an internal error. Try again, and please report it"),
]


class _Nobody:
    """Takes the wake-ups of a finished stream, which would otherwise keep its bodies in memory until they fire."""

    def handle_event(self, event: events.Event) -> Iterator[commands.Command]:
        return iter(())


class CallStream(layer.HttpStream):
    def make_server_connection(self) -> CommandGenerator[bool]:
        """mitmproxy calls this after the `request` hook. False tells it not to send the request itself."""
        if not (opened := OPEN_CALLS.get(self.flow)):
            return (yield from super().make_server_connection())
        opened.take_over(self.flow)
        self._opened, self._call = opened, opened.call
        self._parent: Any = self.context.layers[self.context.layers.index(self) - 1]
        self._upstream_id: int | None = None
        self._server: Connection | None = None
        self._connecting: commands.Command | None = None
        self._head: http.Response | None = None
        self._is_plain = False  # the reply streams as it comes, and no other addon reads its chunks
        self._timers: dict[commands.Command, Timer | Send] = {}
        self._handle_event = self._handle_call_event
        yield from self._connect()
        return False

    def start_response_stream(self) -> CommandGenerator[None]:
        """Leaves out mitmproxy's log line for a call's reply, since each line is a hook for every addon."""
        for command in super().start_response_stream():
            if not (isinstance(command, commands.Log) and self.flow in OPEN_CALLS):
                yield command

    def _handle_call_event(self, event: events.Event) -> CommandGenerator[None]:
        if type(event) is http_events.ResponseData and self._is_plain and event.stream_id == self._upstream_id:
            if chunk := self._call.pass_on(event.data):
                yield layer.SendHttp(http_events.ResponseData(self.stream_id, chunk), self.context.client)
            return
        if isinstance(event, http_events.RequestProtocolError):
            yield from self._carry_out(self._call.hang_up())
            if self.client_state == self.state_done:  # or mitmproxy would pass it on under the client's stream id
                self.client_state = self.state_uninitialized
            yield from self.handle_protocol_error(event)
        elif self._call.is_over:
            yield from self._cancel()
        elif isinstance(event, events.Wakeup):
            yield from self._wake(self._timers.pop(event.command, None))
        elif isinstance(event, layer.GetHttpConnectionCompleted):
            if event.command is self._connecting:
                yield from self._send(*event.reply)
        elif isinstance(event, http_events.HttpEvent) and event.stream_id == self._upstream_id:
            todo: list[Command] = _ON_INTERNAL_ERROR
            with self._opened.runtime.fail_open():
                todo = self._from_server(event)
            yield from self._carry_out(todo)
        if self._call.is_over and self.stream_id not in self._parent.streams and hasattr(self, "flow"):
            # A finished stream is cyclic garbage, and would keep its flow's bodies until the collector comes.
            del self.flow, self._opened
            self._handle_event = self._handle_late_event

    def _handle_late_event(self, event: events.Event) -> CommandGenerator[None]:
        yield from self._cancel()

    def _from_server(self, event: http_events.HttpEvent) -> list[Command]:
        match event:
            case http_events.ResponseData():
                return self._call.data(event.data)
            case http_events.ResponseHeaders():
                self._head = event.response
                forget_key(self.flow.request)
                return self._call.head(event.response.status_code, event.response.headers.fields)
            case http_events.ResponseTrailers() if self._head:
                self._head.trailers = event.trailers
            case http_events.ResponseEndOfMessage():
                self._forget_upstream()
                return self._call.end()
            case http_events.ResponseProtocolError():
                self._forget_upstream()
                return self._call.broken(event.message)
        return []

    def _carry_out(self, todo: list[Command]) -> CommandGenerator[None]:
        for command in todo:
            match command:
                case Write(data) if data:  # an empty chunk would end a chunked reply
                    yield from self.server_state(http_events.ResponseData(self.stream_id, data))
                case Respond():
                    yield from self._respond(command, is_whole=isinstance(todo[-1], End))
                case End():
                    yield from self.server_state(http_events.ResponseEndOfMessage(self.stream_id))
                case Abort(reason):
                    code = http_events.ErrorCode.GENERIC_SERVER_ERROR
                    yield from self.handle_protocol_error(
                        http_events.ResponseProtocolError(self.stream_id, reason, code)
                    )
                case Cancel():
                    yield from self._cancel()
                case SetTimer(name, seconds):
                    yield from self._set_timer(name, seconds)
                case Send():
                    yield from self._set_timer(command, 0)  # the last attempt's connection is still on the stack
        if self._call.is_over:
            self._drop_timers(list(self._timers))

    def _drop_timers(self, timers: list[commands.Command]) -> None:
        for timer in timers:
            del self._timers[timer]
            if timer in self._parent.command_sources:
                self._parent.command_sources[timer] = _Nobody()

    def _set_timer(self, purpose: Timer | Send, seconds: float) -> CommandGenerator[None]:
        self._drop_timers([timer for timer, other in self._timers.items() if other == purpose])
        self._timers[timer := commands.RequestWakeup(seconds)] = purpose
        yield timer

    def _wake(self, purpose: Timer | Send | None) -> CommandGenerator[None]:
        todo: list[Command] = _ON_INTERNAL_ERROR if purpose else []
        with self._opened.runtime.fail_open():
            if isinstance(purpose, Send):
                self._opened.apply_attempt(self.flow, purpose)
                todo = []
            elif purpose:
                todo = self._call.timer(purpose)
        if todo or not isinstance(purpose, Send):
            yield from self._carry_out(todo)
            return
        if self._opened.is_edited_by_others:  # as by `map_remote` or `modify_body`, which each attempt needs too
            yield HttpRequestHook(self.flow)
            if (yield from self.check_killed(emit_error_hook=True)):
                return
        yield from self._connect()

    def _connect(self) -> CommandGenerator[None]:
        request, way = self.flow.request, self.flow.server_conn
        address, is_tls = (request.host, request.port), request.scheme == "https"
        self._connecting = wanted = layer.GetHttpConnection(address, is_tls, way.via, way.transport_protocol)
        wanted.blocking = self  # type: ignore[assignment]  # not True, so timers and a hang-up are heard meanwhile
        for known in (*self._parent.connections, self._parent.context.server):
            if known.error and not known.connected and wanted.connection_spec_matches(known):
                known.error = None  # mitmproxy would give that error again, without trying
        yield wanted
        if self._connecting is wanted:  # an open connection is given at once, and needs no timer
            yield from self._carry_out(self._call.connecting())

    def _send(self, server: Connection | None, failure: str | None) -> CommandGenerator[None]:
        self._connecting, request = None, self.flow.request
        if not server:
            yield from self._carry_out(self._call.broken(failure or "", may_have_arrived=False))
            return
        self._server = self.context.server = self.flow.server_conn = server  # type: ignore[assignment]
        self._upstream_id = id_ = next(_UPSTREAM_IDS)
        self._parent.streams[id_] = self
        yield from self._carry_out(self._call.connected())
        yield layer.SendHttp(http_events.RequestHeaders(id_, request, end_stream=False), server)
        yield layer.SendHttp(http_events.RequestData(id_, request.raw_content or b""), server)
        if request.trailers:
            yield layer.SendHttp(http_events.RequestTrailers(id_, request.trailers), server)
        yield layer.SendHttp(http_events.RequestEndOfMessage(id_), server)

    def _respond(self, head: Respond, *, is_whole: bool) -> CommandGenerator[None]:
        response = self._head
        if not response or response.headers.fields is not head.fields:
            reason = RESPONSES.get(head.status, "").encode()
            response = http.Response(b"HTTP/1.1", head.status, reason, head.fields, None, None, time.time(), None)
        is_framed = "content-length" in response.headers or "transfer-encoding" in response.headers
        if not is_framed and self.flow.request.is_http11 and head.status not in (204, 304):
            # HTTP/2 needs no framing. Without any, an HTTP/1.1 agent would take a broken reply for a whole one.
            response.http_version, response.reason = "HTTP/1.1", RESPONSES.get(head.status, "")
            response.headers["transfer-encoding"] = "chunked"
        response.stream = head.status < 300 or not is_whole  # a whole error stays in the flow, for `-w` and mitmweb
        yield from self.server_state(http_events.ResponseHeaders(self.stream_id, response, end_stream=False))
        is_streaming = self.server_state == self.state_stream_response_body and self._call.is_released
        is_read_by_others = not self.flow.response or self.flow.response.stream is not True
        self._is_plain = is_streaming and not (is_read_by_others or self.context.options.store_streamed_bodies)

    def _cancel(self) -> CommandGenerator[None]:
        id_, server, self._connecting = self._upstream_id, self._server, None
        self._forget_upstream()
        if id_ and server and server.connected:
            cancel = http_events.RequestProtocolError(id_, "cancelled", http_events.ErrorCode.CANCEL)
            yield layer.SendHttp(cancel, server)

    def _forget_upstream(self) -> None:
        self._parent.streams.pop(self._upstream_id, None)
        self._upstream_id = None
