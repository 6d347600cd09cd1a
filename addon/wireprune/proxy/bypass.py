"""Relays an agent's traffic to the other servers on its own machine as plain bytes.

While a local model server is proxied, so is every dev server, MCP server and test on loopback. mitmproxy's HTTP layer
would break some of them: it takes no interim reply, trailer, `ws://` URL, half-close or server that speaks first.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address

from mitmproxy import connection, ctx
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import TCPLayer, modes

from wireprune.proxy import peers

_REQUEST_LINE = re.compile(
    rb"(?:CONNECT |(?P<method>[A-Z-]+ )(?:http|ws)://)"
    rb"(?P<host>[\w.-]+|\[[\da-fA-F:]+\])(?::(?P<port>\d{1,5}))?(?P<path>[/?]\S*)?(?= HTTP/1\.)"
)
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_PROXY_HEADERS = re.compile(rb"^proxy-(?:connection|authorization):.*\n", re.IGNORECASE | re.MULTILINE)
_CONNECTION_HEADER = re.compile(rb"^connection:.*\n", re.IGNORECASE | re.MULTILINE)
_STATUS = re.compile(rb"HTTP/\S+ (\d+)")
_HTTP_PORT, _LAST_PORT = 80, 65535


class Bypass:
    """An addon. It must come before mitmproxy's own, which would choose the HTTP layer."""

    def __init__(self, is_model_server: Callable[[str, int], bool]) -> None:
        self._is_model_server = is_model_server

    def next_layer(self, choice: layer.NextLayer) -> None:
        context = choice.context
        if not isinstance(context.layers[-1], modes.HttpProxy | modes.HttpUpstreamProxy):
            return
        if peers.is_remote(context.client) or ctx.options.proxyauth:  # mitmproxy's checks must see the request
            return
        if not (line := _REQUEST_LINE.match(choice.data_client())):
            return
        host, port = line["host"].decode().strip("[]").lower(), int(line["port"] or _HTTP_PORT)
        if port <= _LAST_PORT and _is_this_machine(host) and not self._is_model_server(host, port):
            # Clients take every name under `localhost` for loopback, and not every resolver does.
            context.server = connection.Server(address=("localhost" if host.endswith(".localhost") else host, port))
            choice.layer = _PlainRelay(context, line)


def _is_this_machine(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    return f".{host}".endswith(".localhost")


class _PlainRelay(TCPLayer):
    """For a tunnel, or for one request. Only the first head in each direction is edited."""

    def __init__(self, context: Context, line: re.Match[bytes]) -> None:
        super().__init__(context, ignore=True)
        self._line, self._is_tunnel = line, not line["method"]
        # For each side whose head is still to come, the part of it that is here.
        self._heads: dict[connection.Connection, bytes] = {context.client: b""}
        if not self._is_tunnel:
            self._heads[context.server] = b""
        self._tunnel_is_unconfirmed = self._is_tunnel

    def relay_messages(self, event: events.Event) -> layer.CommandGenerator[None]:
        if self._tunnel_is_unconfirmed:  # this runs only once the server has accepted the connection
            self._tunnel_is_unconfirmed = False
            yield commands.SendData(self.context.client, b"HTTP/1.1 200 Connection established\r\n\r\n")
        if isinstance(event, events.DataReceived) and event.connection in self._heads:
            event = events.DataReceived(event.connection, self._edited(event.connection, event.data))
        yield from super().relay_messages(event)

    def _edited(self, sender: connection.Connection, data: bytes) -> bytes:
        data = self._heads.pop(sender) + data
        if not (end := _END_OF_HEAD.search(data)):
            self._heads[sender] = data
            return b""
        head, rest = data[: end.end()], data[end.end() :]
        if sender is self.context.client:
            return rest if self._is_tunnel else self._for_server(head) + rest
        status = _STATUS.match(head)
        if not status or status[1] == b"101":
            return data
        if status[1].startswith(b"1"):  # an interim reply, with another head to follow
            self._heads[sender] = b""
            return head + self._edited(sender, rest)
        # The client would otherwise use this connection for its next request, which may be for another server.
        return _CONNECTION_HEADER.sub(b"", head).replace(b"\n", b"\nConnection: close\r\n", 1) + rest

    def _for_server(self, head: bytes) -> bytes:
        line = self._line
        path = b"/" + (line["path"] or b"").removeprefix(b"/")
        return line["method"] + path + _PROXY_HEADERS.sub(b"", head[line.end() :])
