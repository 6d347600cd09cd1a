"""What the HTTP and WebSocket relays have in common: the gateway, the signer and the company proxy."""

import asyncio
from collections import Counter
from collections.abc import Callable
from functools import partial
from urllib.parse import unquote

from cachetools import TTLCache
from mitmproxy import connection, http
from mitmproxy.proxy.mode_specs import ReverseMode

from wireprune.catalog.agents import SESSION_HEADERS
from wireprune.catalog.routes import Route
from wireprune.gateway.call import Call
from wireprune.gateway.commands import Send, by_name
from wireprune.gateway.gateway import FailOpen, Gateway
from wireprune.proxy.peers import Peers
from wireprune.proxy.signing import Signer
from wireprune.pruning.exchange import Exchange
from wireprune.pruning.prepared import Prepared
from wireprune.settings import Settings
from wireprune.shifting.context import Address
from wireprune.shifting.setup import ShiftSetup
from wireprune.support.notices import Notices
from wireprune.wire.parsing import Incoming

MARK = ":scissors:"
RECORDED = "wireprune_recorded"  # in the metadata of a flow that `run --record` saved, whatever its host
_CATCH_UP_EVERY_S = 2
_MAX_LEAVING, _LEAVING_FOR_S = 256, 120

type Observer = Callable[[http.HTTPFlow, Prepared, Exchange | None], None]


class Runtime:
    def __init__(self, gateway: Gateway | None = None) -> None:
        self.gateway = gateway
        self.signer: Signer | None = None
        self.company_proxy: Callable[[http.HTTPFlow], None] | None = None  # sets a flow's way out
        self.reverse = False  # flows from a file count as reversed if mitmproxy runs in that mode
        self.has_loop = False  # so hooks may wait for a thread
        self._next_catch_up: asyncio.TimerHandle | None = None
        self.observe: Observer | None = None
        self._peers = Peers()
        self._leaving_websocket: TTLCache[tuple[str, ...], None] = TTLCache(_MAX_LEAVING, _LEAVING_FOR_S)

    def use(self, settings: Settings, prepared: ShiftSetup | None = None) -> None:
        """Raises UserError, and changes nothing, if the settings can't work."""
        signer = (self.signer or Signer()) if settings.aws_resign else None  # requests under way hold its credentials
        if self.gateway and self.gateway.settings.state_folder == settings.state_folder:
            self.gateway.configure(settings, prepared)
        else:
            old, self.gateway = self.gateway, Gateway(settings)
            if old:
                old.close()
        self.signer = signer

    def route(self, flow: http.HTTPFlow, path: str = "") -> Route | None:
        if not self.gateway:
            return None
        request, table, path = flow.request, self.gateway.routes, path or flow.request.path
        if self.reverse or isinstance(flow.client_conn.proxy_mode, ReverseMode):
            return table.route(request.host, request.port, path, any_host=True)
        # In transparent mode the request's own host is only an address.
        hosts = dict.fromkeys(filter(None, (request.pretty_host, flow.client_conn.sni, request.host)))
        routes = (table.route(host, request.port, path, any_host=RECORDED in flow.metadata) for host in hosts)
        return next(filter(None, routes), None)

    def fetched(self, flow: http.HTTPFlow) -> tuple[Route, str] | None:
        """For a request that fetches an earlier reply: the route that made it, and its id."""
        if flow.request.method != "GET":
            return None
        made_at, _, reply_id = flow.request.path.partition("?")[0].rpartition("/")
        route = self.route(flow, made_at) if made_at else None
        return (route, unquote(reply_id)) if route and route.endpoint.fetched_by_id else None

    def call(
        self,
        flow: http.HTTPFlow,
        route: Route,
        raw: bytes,
        *,
        age: float | None,
        untouchable: bool = False,
        stream_id: str | None = None,
    ) -> Call:
        """`age` is None for a live request."""
        assert self.gateway
        self.gateway.served_windows.may_ask = self.has_loop
        if age is None and not self.gateway.shifts:
            self.gateway.notice_moves()
        request = flow.request
        incoming = Incoming(route, by_name(request.headers.fields), raw, age=max(0.0, age or 0.0))
        address = Address(request.scheme, request.host, request.port, request.path)
        peer = None if flow.is_replay else partial(self.check_peer, flow.client_conn)
        return Call(
            self.gateway, incoming, address, live=age is None, untouchable=untouchable, stream_id=stream_id, peer=peer
        )

    def check_peer(self, client: connection.Client) -> str:
        """Why the caller is not the user, or "" if it is or this system doesn't tell."""
        if (objection := self._peers.objection(client)) is None:
            self.warn("this system doesn't say who made a connection, so any of its users could spend your keys")
        return objection or ""

    def note(self, flow: http.HTTPFlow, send: Send) -> None:
        """Marks a rewritten flow, for mitmproxy's screens."""
        if send.prepared.body:
            flow.marked, flow.comment = flow.marked or MARK, f"wireprune: {send.prepared.comment()}"
        if self.observe:
            self.observe(flow, send.prepared, send.exchange)

    def leave_websocket(self, flow: http.HTTPFlow) -> None:
        self._leaving_websocket[_client(flow.request)] = None

    def must_leave_websocket(self, request: http.Request) -> bool:
        leaving = self._leaving_websocket
        return bool(leaving) and "upgrade" in request.headers and _client(request) in leaving

    def warn(self, message: str, error: BaseException | None = None) -> None:
        if self.gateway:
            self.gateway.notices.warn(message, error=error)

    def fail_open(self) -> FailOpen:
        return self.gateway.fail_open if self.gateway else FailOpen(Notices(), Counter())

    def keep_catching_up(self) -> None:
        """Writes what waits for the session map, even if no further request comes."""
        self.has_loop = True
        self._next_catch_up = asyncio.get_running_loop().call_later(_CATCH_UP_EVERY_S, self.keep_catching_up)
        if self.gateway and self.gateway.store.is_behind:
            with self.fail_open():
                self.gateway.store.catch_up()

    def close(self) -> None:
        if self._next_catch_up:
            self._next_catch_up.cancel()
        if self.gateway:
            self.gateway.close()
            self.gateway = None


def _client(request: http.Request) -> tuple[str, ...]:
    return request.path, *(request.headers.get(name, "") for name in ("user-agent", *SESSION_HEADERS))
