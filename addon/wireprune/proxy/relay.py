"""HTTP hooks. A model request is read whole and rewritten; every reply streams, and so does all other traffic."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary, proxy

from mitmproxy import http

from wireprune.catalog.routes import Route
from wireprune.gateway.recovery import GiveUp, Retry
from wireprune.proxy import cross_host, signing
from wireprune.proxy.retry import Pending, Retries
from wireprune.proxy.runtime import Runtime
from wireprune.proxy.steering import Steered, Steering
from wireprune.pruning.exchange import Exchange
from wireprune.pruning.prepared import Prepared
from wireprune.pruning.preparing import TooLong
from wireprune.support.errors import Unreadable, UserError
from wireprune.support.limits import MAX_BYTES
from wireprune.wire.compression import Decompressor
from wireprune.wire.errors import UpstreamError, read_error


@dataclass(slots=True)
class _Open:
    prepared: Prepared
    exchange: Exchange | None
    given: http.Request | None  # as the agent sent it; None if it may not be changed
    steered: Steered | None


class HttpRelay:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._retries, self._steering = runtime, Retries(), Steering(runtime)
        self._routes: WeakKeyDictionary[http.HTTPFlow, Route] = WeakKeyDictionary()
        self._open: WeakKeyDictionary[http.HTTPFlow, _Open] = WeakKeyDictionary()

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        with self._runtime.fail_open():
            if flow.request.method == "POST" and (route := self._runtime.route(flow)):
                self._routes[flow] = route
                return
            self._steering.refuse_upgrade(flow)
            if flow.live and not flow.response:
                flow.request.stream = True

    def request(self, flow: http.HTTPFlow) -> Pending:
        """What may take long is done in a thread, so that other streams go on."""
        if route := self._routes.pop(flow, None):
            with self._runtime.fail_open():
                may_wait = self._runtime.has_loop and flow.live
                if (signer := self._runtime.signer) and signing.is_signed(flow.request):
                    if may_wait:
                        return self._rewrite_signed(flow, route, signer)
                    signer.load()
                return self._try_rewrite(flow, route, may_wait)
        return None

    def _try_rewrite(self, flow: http.HTTPFlow, route: Route, may_wait: bool) -> Pending:
        try:
            self._rewrite(flow, route, may_wait)
        except TooLong as too_long:
            return self._rewrite_apart(flow, route, too_long.with_traceback(None))
        return None

    async def _rewrite_signed(self, flow: http.HTTPFlow, route: Route, signer: signing.Signer) -> None:
        with self._runtime.fail_open():
            await asyncio.to_thread(signer.load)
            if pending := self._try_rewrite(flow, route, may_wait=True):
                await pending

    async def _rewrite_apart(self, flow: http.HTTPFlow, route: Route, too_long: TooLong) -> None:
        with self._runtime.fail_open():
            prepared = await asyncio.to_thread(too_long.prepare_apart)
            self._rewrite(flow, route, prepared or False)

    def _rewrite(self, flow: http.HTTPFlow, route: Route, apart: Prepared | bool) -> None:
        runtime, request = self._runtime, flow.request
        if request.raw_content is None or (flow.live and request.stream):
            raise Unreadable(f"it is larger than {MAX_BYTES >> 20} MB, or than mitmproxy's stream_large_bodies")
        if request.is_http2 and "content-length" not in request.headers:
            # Without one, mitmproxy would send no body to an upstream that speaks only HTTP/1.1.
            request.headers["content-length"] = str(len(request.raw_content))
        raw = _decoded(request)
        untouchable = signing.is_signed(request) and not self._can_sign(request)
        steered = None if untouchable else self._steering.steer(flow, route, raw)
        decision = steered.decision if steered else None
        if decision and decision.needs_whole:
            flow.response = cross_host.error_response(*decision.incoming.dialect.lost_history())
            return
        apart = False if decision else apart  # steering stores its choice, so it can't be done twice
        prepared, exchange = runtime.prepare(flow, route, raw, untouchable=untouchable, decision=decision, apart=apart)
        changed = None
        if steered and steered.decision.is_shifted:
            changed = steered.request(prepared)
        elif prepared.body:
            changed = _copy(request)  # the agent's own goes on should signing fail, and any retry starts from it
            changed.content = prepared.body  # encodes it as the agent did, and sets the length
        if changed and runtime.signer and signing.is_signed(changed):
            runtime.signer.sign(changed)
        flow.request = changed or request
        self._open[flow] = _Open(prepared, exchange, None if untouchable else request, steered)
        if steered:
            self._steering.depart(flow, steered)
        runtime.count(flow, prepared)

    def _can_sign(self, request: http.Request) -> bool:
        cause = "install wireprune[aws] and set wireprune_aws_resign, or use a Bedrock API key"
        if signer := self._runtime.signer:
            try:
                signer.check(request)
            except UserError as error:
                cause = str(error)
            else:
                return True
        self._runtime.warn(f"requests to {request.pretty_host} are signed with SigV4, so they go on unpruned: {cause}")
        return False

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        with self._runtime.fail_open():
            assert flow.response
            response, opened = flow.response, self._open.get(flow)
            is_held = self._steering.begin_reply(flow)
            # A reply that is already here, or that another addon made, arrives whole in the response hook.
            streams = flow.live and response.raw_content is None and not (is_held or self._retries.is_buffered(flow))
            if not opened:
                response.stream = response.stream or streams
                return
            headers, exchange = response.headers, opened.exchange
            if exchange:
                exchange.begin_reply(response.status_code, *_content_headers(headers))
            if streams and not _is_error(response):
                response.stream = _Tap(exchange, self._runtime) if exchange else True

    def response(self, flow: http.HTTPFlow) -> Pending:
        with self._runtime.fail_open():
            self._steering.end_reply(flow)
        if opened := self._open.pop(flow, None):
            with self._runtime.fail_open():
                assert flow.response
                end = self._end_refusal if _is_error(flow.response) else self._end_reply
                return end(flow, flow.response, opened)
        return None

    def _end_reply(self, flow: http.HTTPFlow, response: http.Response, opened: _Open) -> Pending:
        exchange, prepared = opened.exchange, opened.prepared
        if exchange:
            if not isinstance(response.stream, _Tap):
                exchange.feed(response.raw_content or b"")
            exchange.close()
        if not exchange or exchange.is_answered:
            self._runtime.answered(prepared)
            if opened.steered:
                opened.steered.answered(exchange)
        elif exchange.reply.error and opened.given:
            # It came inside a stream, so only the agent's next attempt can gain.
            self._recover(flow, opened, read_error(0, exchange.reply.error, prepared.sent))
        return None

    def _end_refusal(self, flow: http.HTTPFlow, response: http.Response, opened: _Open) -> Pending:
        outcome = None
        if opened.given:
            with self._runtime.fail_open():
                outcome = self._recover(flow, opened, _refusal_in(response, opened.prepared))
        if exchange := opened.exchange:
            (exchange.abandon if isinstance(outcome, Retry) else exchange.close)()
        match outcome:
            case Retry(needs_whole=True):
                flow.response = cross_host.error_response(*opened.prepared.parsed.incoming.dialect.lost_history())
            case Retry() if opened.given:
                return self._retries.retry(flow, opened.given)
            case GiveUp(UpstreamError(original=http.Response() as first)):
                flow.response = first
            case GiveUp(
                UpstreamError(status=status, original=dict() as frame)
            ):  # from the socket that the agent has left
                flow.response = cross_host.error_response(status or 500, frame)
        return None

    def _recover(self, flow: http.HTTPFlow, opened: _Open, refusal: UpstreamError) -> Retry | GiveUp | None:
        climbed = self._runtime.recover(opened.prepared, refusal) if flow.live else None
        return opened.steered.after(refusal, climbed) if opened.steered else climbed

    def error(self, flow: http.HTTPFlow) -> None:
        with self._runtime.fail_open():
            self._steering.break_off(flow)
        if (opened := self._open.pop(flow, None)) and (exchange := opened.exchange):
            with self._runtime.fail_open():
                if not flow.response:
                    exchange.begin_reply(0)
                elif not flow.live:
                    exchange.feed(flow.response.raw_content or b"")
                exchange.close(interrupted=True)
                if exchange.is_answered:
                    self._runtime.answered(opened.prepared)


class _Tap:
    """Reads each chunk of a reply on its way through."""

    def __init__(self, exchange: Exchange, runtime: Runtime) -> None:
        self._exchange, self._runtime = proxy(exchange), runtime  # a finished flow lingers until it is collected

    def __call__(self, chunk: bytes) -> bytes:
        try:
            self._exchange.feed(chunk)
        except Exception:
            with self._runtime.fail_open():  # entered only now, since it would cost as much as the reading
                raise
        return chunk


def _copy(request: http.Request) -> http.Request:
    """mitmproxy's own checks the type of each field again, at a tenth of the cost of a whole rewrite."""
    twin = _shallow_copy(request)
    twin.data = _shallow_copy(request.data)
    twin.headers = _shallow_copy(request.headers)  # its fields are a tuple
    return twin


def _shallow_copy[T](value: T) -> T:
    twin = object.__new__(type(value))
    vars(twin).update(vars(value))
    return twin


def _decoded(message: http.Message) -> bytes:
    return Decompressor(message.headers.get("content-encoding", "")).feed(message.raw_content or b"")


def _content_headers(headers: http.Headers) -> list[str]:
    """In one pass: mitmproxy's look-up decodes and compares them all each time."""
    named: dict[bytes, list[bytes]] = {b"content-type": [], b"content-encoding": [], b"content-length": []}
    for name, value in headers.fields:
        named.get(name.lower(), []).append(value)
    return [b", ".join(values).decode("latin-1") for values in named.values()]


def _is_error(response: http.Response) -> bool:
    return response.status_code >= 400


def _refusal_in(response: http.Response, refused: Prepared) -> UpstreamError:
    body = b""
    with suppress(Unreadable):
        body = _decoded(response)
    headers = {name.lower(): value for name, value in response.headers.items()}
    return read_error(response.status_code, body, refused.sent, headers, original=response)
