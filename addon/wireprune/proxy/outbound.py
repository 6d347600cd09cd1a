"""Each attempt as an HTTP request, with its key, its signature and its way out. A key goes only to its own host.

- A request to another host is built anew from a list of headers, so nothing of the agent's rides along.
- The target's key is in no saved flow, and leaves the flow when the reply begins.
"""

from collections.abc import Sequence
from copy import copy
from typing import Any

from mitmproxy import connection, http
from mitmproxy.net.http.url import hostport
from mitmproxy.proxy.mode_specs import ProxyMode

from wireprune.catalog.routes import LOOPBACK
from wireprune.gateway.call import Call
from wireprune.gateway.commands import Send, by_name
from wireprune.proxy import signing
from wireprune.proxy.runtime import Runtime
from wireprune.settings import Settings
from wireprune.shifting import other_dialects
from wireprune.shifting.adapting import header_changes
from wireprune.shifting.destinations import Destination
from wireprune.support.errors import UserError

_HIDDEN = "redacted"


class _KeyedRequest(http.Request):
    """mitmproxy saves a request, and copies a flow, by its state."""

    key_headers: Sequence[str] = ()

    def get_state(self) -> Any:
        state, secret = http.Request.get_state(self), [name.encode() for name in self.key_headers]
        state["headers"] = tuple((name, _HIDDEN.encode() if name in secret else v) for name, v in state["headers"])
        return state

    def copy(self) -> "_KeyedRequest":
        """It is a copy that goes out when HTTP/2 becomes HTTP/1."""
        twin = _copy(self, _KeyedRequest)
        twin.key_headers = self.key_headers
        return twin


def check_listeners(settings: Settings, modes: Sequence[str], listen_host: str) -> None:
    if not settings.shift.is_automatic or not any(target.has_key for target in settings.shift.all_targets.values()):
        return
    if any(ProxyMode.parse(mode).listen_host(listen_host) not in LOOPBACK for mode in modes):
        raise UserError(
            "a target has a key, and anyone who reaches the proxy could spend that key: "
            "listen on loopback alone, with --listen-host 127.0.0.1"
        )


class HttpCall:
    """A `Call`, with the agent's request that each of its attempts is made from."""

    def __init__(self, runtime: Runtime, call: Call, flow: http.HTTPFlow) -> None:
        self.call, self.runtime = call, runtime
        self.is_carried = False  # by the stream, so the hooks have no more to do
        self._given, self._connection = flow.request, flow.server_conn
        self._first: tuple[object, ...] = ()
        self.is_edited_by_others = False  # an addon after wireprune changed the first attempt

    def take_over(self, flow: http.HTTPFlow) -> None:
        """The stream calls this when all `request` hooks have run."""
        self.is_carried, self.is_edited_by_others = True, _snapshot(flow.request) != self._first

    def apply_attempt(self, flow: http.HTTPFlow, send: Send) -> None:
        """Makes the attempt the flow's request."""
        runtime = self.runtime
        request = _copy(self._given, http.Request) if send.to.is_asked else self._shifted(send.to)
        if send.body:
            request.content = send.body  # encodes it as the agent did, if that header remains, and sets the length
            if runtime.signer and signing.is_signed(request):
                runtime.signer.sign(request)
        flow.request, flow.server_conn = request, self._connection
        if send.to.crosses:
            flow.server_conn = connection.Server(address=None)
            flow.server_conn.via = None if request.host in LOOPBACK else self._connection.via
        if runtime.company_proxy and (send.to.crosses or self.is_carried):
            runtime.company_proxy(flow)
        self._first = () if self.is_carried else _snapshot(request)
        runtime.note(flow, send)

    def _shifted(self, to: Destination) -> http.Request:
        assert to.target and self.call.keys
        request = _copy(self._given, _KeyedRequest)
        given = by_name(request.headers.fields)
        changes = header_changes(given, to)
        if to.translates:
            is_home = to.address.origin == (request.scheme, request.host.lower(), request.port)
            changes = dict.fromkeys(given)
            changes |= other_dialects.headers_for(to.target, given, shares_key=is_home and not to.target.has_key)
        for name, value in changes.items():
            if value is None:
                del request.headers[name]
            else:
                request.headers[name] = value
        request.path = to.address.path
        if to.crosses:
            scheme, host, port, _ = to.address
            request.scheme, request.authority, request.trailers = scheme, "", None
            request.host, request.port = host, port
            request.host_header = hostport(scheme, f"[{host}]" if ":" in host else host, port)
            key = self.call.keys.header(to.target)
            request.headers.update(key)
            request.key_headers = tuple(key)
        return request


def forget_key(request: http.Request) -> None:
    for name in request.key_headers if isinstance(request, _KeyedRequest) else ():
        request.headers[name] = _HIDDEN


def _snapshot(request: http.Request) -> tuple[object, ...]:
    data = request.data
    return data.scheme, data.host, data.port, data.path, data.headers.fields, data.content


def _copy[R: http.Request](request: http.Request, kind: type[R]) -> R:
    """mitmproxy's constructor and copy check each field's type, which adds a tenth to the cost of a rewrite."""
    twin = kind.__new__(kind)
    twin.data, twin.stream = copy(request.data), request.stream
    twin.headers = http.Headers(request.headers.fields)
    return twin
