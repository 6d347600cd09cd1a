"""What the HTTP and WebSocket relays have in common."""

from collections import Counter
from collections.abc import Callable
from types import TracebackType

from mitmproxy import http
from mitmproxy.proxy.mode_specs import ReverseMode

from wireprune.errors import Unreadable
from wireprune.providers import Route
from wireprune.proxy.signing import Signer
from wireprune.pruner import Prepared, Pruner
from wireprune.rewrite import Incoming
from wireprune.settings import Settings

MARK = ":scissors:"
RECORDED = "wireprune_recorded"  # in the metadata of a flow that `run --record` saved, whatever its host


class Shared:
    """As a context manager, it keeps any error in wireprune from reaching the traffic."""

    def __init__(self, pruner: Pruner | None = None) -> None:
        self.pruner = pruner
        self.signer: Signer | None = None
        self.reverse = False  # flows from a file count as reversed if mitmproxy runs in that mode
        self.totals: Counter[str] = Counter()
        self.observe: Callable[[http.HTTPFlow, Prepared], None] | None = None

    def use(self, settings: Settings) -> None:
        self.signer = Signer() if settings.aws_resign else None
        if self.pruner and self.pruner.settings.state_folder == settings.state_folder:
            self.pruner.configure(settings)
        else:
            self.pruner = Pruner(settings)

    def route(self, flow: http.HTTPFlow) -> Route | None:
        if not self.pruner:
            return None
        request, router = flow.request, self.pruner.router
        if self.reverse or isinstance(flow.client_conn.proxy_mode, ReverseMode):
            return router.route(request.host, request.port, request.path, any_host=True)
        # In transparent mode the request's own host is only an address.
        hosts = dict.fromkeys(filter(None, (request.pretty_host, flow.client_conn.sni, request.host)))
        routes = (router.route(host, request.port, request.path, any_host=RECORDED in flow.metadata) for host in hosts)
        return next(filter(None, routes), None)

    def prepare(self, flow: http.HTTPFlow, route: Route, raw: bytes, *, untouchable: bool = False) -> Prepared:
        assert self.pruner
        headers = {
            name.decode("latin-1").lower(): value.decode("latin-1") for name, value in flow.request.headers.fields
        }
        prepared = self.pruner.prepare(Incoming(route, headers, raw), untouchable=untouchable)
        if self.observe:
            self.observe(flow, prepared)
        return prepared

    def count(self, flow: http.HTTPFlow, prepared: Prepared) -> None:
        if prepared.body:
            flow.marked, flow.comment = flow.marked or MARK, f"wireprune: {prepared.comment()}"
        if prepared.exchange:
            rewrite = prepared.rewrite
            self.totals["requests"] += 1
            self.totals["switches"] += rewrite.switched
            self.totals["rewritten"] += bool(prepared.body)
            self.totals["bytes_removed"] += len(rewrite.incoming.raw) - len(rewrite.sent) if prepared.body else 0

    def warn(self, message: str, error: BaseException | None = None) -> None:
        if self.pruner:
            self.pruner.notices.warn(message, error=error)

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> bool:
        if isinstance(error, Unreadable):
            self.totals["unread"] += 1
            self.warn(f"a request went on untouched: {error}")
        elif isinstance(error, Exception):
            self.warn(f"traffic went on untouched after an internal {type(error).__name__}", error)
        return isinstance(error, Exception)

    def close(self) -> None:
        if self.pruner:
            self.pruner.close()
            self.pruner = None
