"""Shifts, as the HTTP and WebSocket relays meet them. With no shift configured, each method returns at once."""

import time
from typing import NamedTuple
from weakref import WeakKeyDictionary

from mitmproxy import http
from mitmproxy.websocket import WebSocketMessage

from wireprune.catalog.agents import SESSION_HEADERS
from wireprune.catalog.routes import Route
from wireprune.catalog.shifting import CROSS_HOST
from wireprune.gateway.recovery import GiveUp, Retry
from wireprune.gateway.shifter import Shifter
from wireprune.proxy import cross_host
from wireprune.proxy.runtime import Runtime, incoming_of
from wireprune.pruning.exchange import Exchange
from wireprune.pruning.prepared import Prepared
from wireprune.shifting import adapting
from wireprune.shifting.context import Address
from wireprune.shifting.decision import RoutingDecision
from wireprune.shifting.outages import Failure
from wireprune.support import jsonio
from wireprune.support.errors import Unreadable
from wireprune.support.jsonio import Json
from wireprune.wire.errors import UpstreamError, read_error


class Steered(NamedTuple):
    decision: RoutingDecision
    shifter: Shifter  # the settings may change while the request is on its way
    given: http.Request

    def body(self, prepared: Prepared) -> bytes:
        return adapting.finish(prepared.parsed, prepared.sent, self.decision.destination)

    def request(self, prepared: Prepared) -> http.Request:
        return cross_host.request_to(self.decision.destination, self.given, self.body(prepared), self.shifter.keys)

    def answered(self, exchange: Exchange | None) -> None:
        """A reply that has begun may still fail, and a wrong URL may answer 200. Only the next attempt can gain."""
        reply = exchange and exchange.reply
        if exchange and reply and reply.error:
            self.after(read_error(0, reply.error, exchange.prepared.given), None)
        elif reply and self.decision.destination.crosses and not (reply.finished or reply.id):
            self.shifter.failed(self.decision, Failure("failure"), None)
        else:
            self.shifter.answered(self.decision)

    def after(self, refusal: UpstreamError, climbed: Retry | GiveUp | None) -> Retry | GiveUp | None:
        """Another model is tried once the ladder has no other view to offer this one."""
        if isinstance(climbed, Retry):
            return climbed
        if climbed:
            refusal = climbed.first
        if refusal.failure == "missing" and self.decision.context.parsed.fields.is_delta:
            return climbed  # the agent mends a lost history by itself
        original = refusal.original
        body = original.get_content(strict=False) if isinstance(original, http.Response) else jsonio.dumps(original)
        failure = Failure.of(refusal.failure, body or b"", refusal.headers, time.time())
        return self.shifter.failed(self.decision, failure, refusal) or climbed

    def hide_model(self, event: Json) -> bool:
        """Removes the headers that would misreport the shift from a frame. Returns whether there were any."""
        holders = [jsonio.child(holder, "headers") for holder in (event, jsonio.child(event, "response"))]
        found = [(holder, name) for holder in holders for name in holder if name.lower() in CROSS_HOST.misreports]
        for holder, name in found:
            del holder[name]
        return bool(found)


class Steering:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._open: WeakKeyDictionary[http.HTTPFlow, Steered] = WeakKeyDictionary()
        self._leaving = runtime.leaving_websocket

    def steer(
        self, flow: http.HTTPFlow, route: Route, raw: bytes, frame: WebSocketMessage | None = None
    ) -> Steered | None:
        """A fault here costs the shift, and not the pruning."""
        shifter, request = self._runtime.gateway and self._runtime.gateway.shifter, flow.request
        if not shifter or route.endpoint.encoded:
            return None
        age = 0.0 if flow.live else max(0.0, time.time() - (frame.timestamp if frame else request.timestamp_start))
        address = Address(request.scheme, request.host, request.port, request.path)
        try:
            decision = shifter.steer(incoming_of(flow, route, raw, age), address, websocket=bool(frame), live=flow.live)
        except Unreadable:
            return None
        except Exception as error:
            self._runtime.warn(f"a request went on unshifted after an internal {type(error).__name__}", error)
            return None
        return Steered(decision, shifter, request)

    def depart(self, flow: http.HTTPFlow, steered: Steered) -> None:
        """`flow.request` is what will be sent."""
        self._open[flow] = steered
        if steered.decision.destination.crosses:
            cross_host.reconnect(flow)

    def begin_reply(self, flow: http.HTTPFlow) -> bool:
        """Returns whether the reply must be read whole before the agent sees any of it."""
        if not (steered := self._open.get(flow)) or not flow.response:
            return False
        if steered.decision.is_shifted:
            cross_host.forget_key(flow.request)
            cross_host.screen_headers(flow.response, steered.decision.destination)
        if is_failure := flow.response.status_code >= 300:
            flow.response.stream = False
        return is_failure

    def end_reply(self, flow: http.HTTPFlow) -> None:
        """After a failure the flow has the agent's own request again, for any retry to start from."""
        steered = self._open.pop(flow, None)
        if steered and steered.decision.is_shifted and flow.response and flow.response.status_code >= 300:
            flow.request = steered.given
            if (to := steered.decision.destination).crosses:
                if told := cross_host.withheld(flow.response.status_code, to):
                    self._runtime.warn(told)
                flow.response = cross_host.screen_error(flow.response, to, steered.shifter.keys)

    def break_off(self, flow: http.HTTPFlow) -> None:
        """mitmproxy answers for a connection that fails, so only the agent's next attempt can go elsewhere."""
        if not (steered := self._open.pop(flow, None)):
            return
        cross_host.forget_key(flow.request)
        to = steered.decision.destination
        if to.crosses and not _agent_has_left(flow):
            is_drop = bool(flow.response or flow.server_conn.address)
            problem = "dropped the connection" if is_drop else "can't be reached"
            self._runtime.warn(f"shift target {to.name!r} at {to.address.host}:{to.address.port} {problem}")
            steered.shifter.failed(steered.decision, Failure("failure", is_drop=is_drop), None)

    def leave_websocket(self, flow: http.HTTPFlow) -> None:
        self._leaving[_client(flow.request)] = None

    def refuse_upgrade(self, flow: http.HTTPFlow) -> None:
        """A WebSocket can't change host, and 426 sends the agent to HTTP."""
        if self._leaving and "upgrade" in flow.request.headers and _client(flow.request) in self._leaving:
            message = "wireprune: this conversation has shifted to another host, which is reached over HTTP"
            flow.response = cross_host.error_response(426, {"error": {"message": message}})


def _agent_has_left(flow: http.HTTPFlow) -> bool:
    """Over HTTP/2 it cancels a stream, and keeps the connection."""
    has_cancelled = bool(flow.error and "(CANCEL)" in flow.error.msg)
    return not flow.is_replay and (has_cancelled or not flow.client_conn.connected)


def _client(request: http.Request) -> tuple[str, ...]:
    return request.path, *(request.headers.get(name, "") for name in ("user-agent", *SESSION_HEADERS))
