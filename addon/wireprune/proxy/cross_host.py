"""A shifted request and its reply, as HTTP. A key goes only to its own host.

- A request to another host is built anew from a list of headers, so nothing of the agent's rides along.
- The target's key is in no saved flow, and leaves the flow when the reply begins.
- The agent never sees that host's redirects, challenges or cookies: it would answer them with its own key.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from mitmproxy import connection, http
from mitmproxy.net.http.url import hostport
from mitmproxy.proxy.mode_specs import ProxyMode

from wireprune.catalog.routes import LOOPBACK
from wireprune.catalog.shifting import CROSS_HOST
from wireprune.settings import Settings
from wireprune.shifting.adapting import header_changes
from wireprune.shifting.destinations import Destination
from wireprune.shifting.keys import Keys
from wireprune.support import jsonio
from wireprune.support.errors import Unreadable, UserError
from wireprune.wire.compression import Decompressor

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
        twin = _KeyedRequest(**http.Request.get_state(self))
        twin.key_headers = self.key_headers
        return twin


def check_listeners(settings: Settings, modes: Sequence[str], listen_host: str) -> None:
    if not settings.shift.is_on or not any(target.key_env for target in settings.shift.targets.values()):
        return
    if any(ProxyMode.parse(mode).listen_host(listen_host) not in LOOPBACK for mode in modes):
        raise UserError(
            "a shift target has key_env, and anyone who reaches the proxy could spend that key: "
            "listen on loopback alone, with --listen-host 127.0.0.1"
        )


def request_to(to: Destination, given: http.Request, body: bytes, keys: Keys) -> http.Request:
    assert to.target
    request = _KeyedRequest(**given.get_state())
    for name, value in header_changes({name.lower(): value for name, value in given.headers.items()}, to).items():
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
        key = keys.header(to.target)
        request.headers.update(key)
        request.key_headers = tuple(key)
    request.content = body  # encodes it as the agent did, if that header is still there, and sets the length
    return request


def reconnect(flow: http.HTTPFlow) -> None:
    """A target on loopback is reached directly, whatever proxy the agent's own host is behind."""
    via = None if flow.request.host in LOOPBACK else flow.server_conn.via
    flow.server_conn = connection.Server(address=None)
    flow.server_conn.via = via


def forget_key(request: http.Request) -> None:
    for name in request.key_headers if isinstance(request, _KeyedRequest) else ():
        request.headers[name] = _HIDDEN


def screen_headers(response: http.Response, to: Destination) -> None:
    for name in {name.lower() for name in response.headers}:
        if name in CROSS_HOST.misreports or (to.crosses and name not in CROSS_HOST.reply_headers):
            del response.headers[name]


def withheld(status: int, to: Destination) -> str:
    """What the user is told in place of a reply that the agent must not see. Empty for any other."""
    if status >= 400 and status not in (401, 403, 407):
        return ""
    problem = "answered with a redirect, which is not followed" if status < 400 else "refused its key"
    return f"shift target {to.name!r} at {to.address.host} {problem} (status {status})"


def screen_error(response: http.Response, to: Destination, keys: Keys) -> http.Response:
    """The whole reply of another host, whose status is not a success."""
    status, content = response.status_code, b""
    if told := withheld(status, to):
        return error_response(502, {"type": "error", "error": {"type": "api_error", "message": f"wireprune: {told}"}})
    with suppress(Unreadable):
        content = Decompressor(response.headers.get("content-encoding", "")).feed(response.raw_content or b"")
    kept = {name: response.headers[name] for name in ("content-type", "retry-after") if name in response.headers}
    return http.Response.make(status, keys.hidden(content), kept)


def error_response(status: int, body: object) -> http.Response:
    return http.Response.make(status, jsonio.dumps(body), {"content-type": "application/json"})
