"""What the HTTP and WebSocket relays have in common: the engine, the signer and this run's totals."""

import asyncio
from collections import Counter
from collections.abc import Callable
from types import TracebackType
from urllib.parse import unquote

from cachetools import TTLCache
from mitmproxy import http
from mitmproxy.proxy.mode_specs import ReverseMode

from wireprune.catalog.routes import Route
from wireprune.gateway.gateway import Gateway
from wireprune.gateway.recovery import GiveUp, Retry
from wireprune.proxy.signing import Signer
from wireprune.pruning.exchange import Exchange
from wireprune.pruning.prepared import Prepared
from wireprune.settings import Settings
from wireprune.shifting.decision import RoutingDecision
from wireprune.support.errors import Unreadable
from wireprune.wire.errors import UpstreamError
from wireprune.wire.parsing import Incoming

MARK = ":scissors:"
RECORDED = "wireprune_recorded"  # in the metadata of a flow that `run --record` saved, whatever its host
_CATCH_UP_EVERY_S = 2
_MAX_LEAVING, _LEAVING_FOR_S = 256, 120

type Observer = Callable[[http.HTTPFlow, Prepared, Exchange | None], None]


def incoming_of(flow: http.HTTPFlow, route: Route, raw: bytes, age: float = 0.0) -> Incoming:
    fields = flow.request.headers.fields
    headers = {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in fields}
    return Incoming(route, headers, raw, age=age)


class Runtime:
    def __init__(self, gateway: Gateway | None = None) -> None:
        self.gateway = gateway
        self.signer: Signer | None = None
        self.reverse = False  # flows from a file count as reversed if mitmproxy runs in that mode
        self.has_loop = False  # so hooks may wait for a thread
        self.totals: Counter[str] = Counter()
        self._guard = _Guard(self)
        self.observe: Observer | None = None
        self.leaving_websocket: TTLCache[tuple[str, ...], None] = TTLCache(_MAX_LEAVING, _LEAVING_FOR_S)

    def use(self, settings: Settings) -> None:
        self.signer = Signer() if settings.aws_resign else None
        if self.gateway and self.gateway.settings.state_folder == settings.state_folder:
            self.gateway.configure(settings)
        else:
            self.gateway = Gateway(settings)

    def route(self, flow: http.HTTPFlow, path: str = "") -> Route | None:
        if not self.gateway:
            return None
        request, router, path = flow.request, self.gateway.router, path or flow.request.path
        if self.reverse or isinstance(flow.client_conn.proxy_mode, ReverseMode):
            return router.route(request.host, request.port, path, any_host=True)
        # In transparent mode the request's own host is only an address.
        hosts = dict.fromkeys(filter(None, (request.pretty_host, flow.client_conn.sni, request.host)))
        routes = (router.route(host, request.port, path, any_host=RECORDED in flow.metadata) for host in hosts)
        return next(filter(None, routes), None)

    def fetched(self, flow: http.HTTPFlow) -> tuple[Route, str] | None:
        """For a request that fetches an earlier reply: the route that made it, and its id."""
        if flow.request.method != "GET":
            return None
        made_at, _, reply_id = flow.request.path.partition("?")[0].rpartition("/")
        route = self.route(flow, made_at) if made_at else None
        return (route, unquote(reply_id)) if route and route.endpoint.fetched_by_id else None

    def prepare(
        self,
        flow: http.HTTPFlow,
        route: Route,
        raw: bytes,
        *,
        untouchable: bool = False,
        decision: RoutingDecision | None = None,
        apart: Prepared | bool = False,
    ) -> tuple[Prepared, Exchange | None]:
        assert self.gateway
        incoming = decision.incoming if decision else incoming_of(flow, route, raw)
        prepared = self.gateway.prepare(incoming, untouchable=untouchable, apart=apart)
        if decision and self.gateway.shifter:
            self.gateway.shifter.announce(decision, prepared)
        exchange = self.gateway.follow(prepared)
        if self.observe:
            self.observe(flow, prepared, exchange)
        return prepared, exchange

    def recover(
        self, refused: Prepared, refusal: UpstreamError, *, over_websocket: bool = False
    ) -> Retry | GiveUp | None:
        return self.gateway.recover(refused, refusal, over_websocket=over_websocket) if self.gateway else None

    def answered(self, prepared: Prepared) -> None:
        if prepared.repair and self.gateway:
            self.gateway.answered(prepared)
            self.totals["rescues"] += bool(prepared.repair_steps) and not prepared.counts_tokens

    def count(self, flow: http.HTTPFlow, prepared: Prepared) -> None:
        if prepared.body:
            flow.marked, flow.comment = flow.marked or MARK, f"wireprune: {prepared.comment()}"
        if not prepared.counts_tokens and not prepared.repair:
            self.totals["requests"] += 1
            self.totals["switches"] += bool(prepared.switched_from)
            self.totals["rewritten"] += bool(prepared.body)
            self.totals["bytes_removed"] += len(prepared.given) - len(prepared.sent)

    def warn(self, message: str, error: BaseException | None = None) -> None:
        if self.gateway:
            self.gateway.notices.warn(message, error=error)

    def fail_open(self) -> "_Guard":
        """Keeps any error in wireprune from reaching the traffic."""
        return self._guard

    def keep_catching_up(self) -> None:
        """Writes what waits for the session map, even if no further request comes."""
        self.has_loop = True
        asyncio.get_running_loop().call_later(_CATCH_UP_EVERY_S, self.keep_catching_up)
        if self.gateway and self.gateway.store.is_behind:
            with self.fail_open():
                self.gateway.store.catch_up()

    def close(self) -> None:
        if self.gateway:
            self.gateway.close()
            self.gateway = None


class _Guard:
    """A class, since each request enters it seven times and a generator costs several times as much."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if isinstance(error, Unreadable):
            self._runtime.totals["unread"] += 1
            self._runtime.warn(f"a request went on untouched: {error}")
        elif isinstance(error, Exception):
            self._runtime.warn(f"traffic went on untouched after an internal {type(error).__name__}", error)
        return isinstance(error, Exception)
