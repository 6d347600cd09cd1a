"""HTTP hooks. A model request is read whole and rewritten; every reply streams, and so does all other traffic."""

from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary, proxy

from mitmproxy import http

from wireprune.catalog.routes import Route
from wireprune.engine import Exchange, recovery
from wireprune.proxy import crossing, signing
from wireprune.proxy.retry import Retries
from wireprune.proxy.runtime import Runtime
from wireprune.proxy.steering import Steering
from wireprune.support import jsonio
from wireprune.support.errors import Unreadable, UserError
from wireprune.support.limits import MAX_BYTES
from wireprune.wire.compression import Decompressor


@dataclass(slots=True)
class _Open:
    exchange: Exchange
    given: bytes | None  # the body as the agent sent it; None if it may not be changed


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

    def request(self, flow: http.HTTPFlow) -> None:
        if route := self._routes.pop(flow, None):
            with self._runtime.fail_open():
                self._rewrite(flow, route)

    def _rewrite(self, flow: http.HTTPFlow, route: Route) -> None:
        runtime, request = self._runtime, flow.request
        if request.raw_content is None or (flow.live and request.stream):
            raise Unreadable(f"it is larger than {MAX_BYTES >> 20} MB, or than mitmproxy's stream_large_bodies")
        if request.is_http2 and "content-length" not in request.headers:
            # Without one, mitmproxy would send no body to an upstream that speaks only HTTP/1.1.
            request.headers["content-length"] = str(len(request.raw_content))
        raw = _decoded(request)
        signed = signing.is_signed(request)
        untouchable = signed and not self._can_sign(request)
        steered = None if untouchable else self._steering.steer(flow, route, raw)
        course = steered.course if steered else None
        if course and course.needs_whole:
            flow.response = crossing.error_response(*course.incoming.dialect.lost_history())
            return
        prepared, exchange = runtime.prepare(flow, route, raw, untouchable=untouchable, course=course)
        given, changed = None if untouchable else request.raw_content, None
        if steered and steered.course.is_shifted:
            changed = steered.request(prepared)
        elif prepared.body:
            changed = request.copy() if signed else request  # should signing fail, the agent's own goes on
            changed.content = prepared.body  # encodes it as the agent did, and sets the length
        if changed and runtime.signer and signing.is_signed(changed):
            runtime.signer.sign(changed)
        flow.request = changed or request
        if exchange:
            self._open[flow] = _Open(exchange, given)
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
            exchange.begin_reply(
                response.status_code, headers.get("content-type", ""), headers.get("content-encoding", "")
            )
            if streams and response.status_code not in recovery.STATUSES:
                response.stream = _Tap(exchange, self._runtime)

    def response(self, flow: http.HTTPFlow) -> Coroutine[Any, Any, None] | None:
        with self._runtime.fail_open():
            self._steering.end_reply(flow)
        if opened := self._open.pop(flow, None):
            with self._runtime.fail_open():
                assert flow.response
                if not isinstance(flow.response.stream, _Tap):
                    opened.exchange.feed(flow.response.raw_content or b"")
                opened.exchange.close()
                if flow.live and opened.given is not None:
                    return self._rescue(flow, flow.response, opened.exchange, opened.given)
        return None

    def _rescue(
        self, flow: http.HTTPFlow, response: http.Response, exchange: Exchange, given: bytes
    ) -> Coroutine[Any, Any, None] | None:
        was_retried = self._retries.take(flow, given)
        if response.status_code not in recovery.STATUSES or not response.raw_content:
            if exchange.reply.error:  # it came inside a stream, so only the agent's next attempt can gain
                self._runtime.recover(exchange, exchange.reply.error)
            return None
        error: Any = None
        with suppress(Unreadable, ValueError):
            error = _decoded(response).decode(errors="replace")
            error = jsonio.loads(error)
        if self._runtime.recover(exchange, error) and not was_retried:
            self._runtime.totals["rescues"] += 1
            return self._retries.retry(flow, given)
        return None

    def error(self, flow: http.HTTPFlow) -> None:
        with self._runtime.fail_open():
            self._steering.break_off(flow)
        if opened := self._open.pop(flow, None):
            with self._runtime.fail_open():
                if not flow.response:
                    opened.exchange.begin_reply(0)
                elif not flow.live:
                    opened.exchange.feed(flow.response.raw_content or b"")
                opened.exchange.close(interrupted=True)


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


def _decoded(message: http.Message) -> bytes:
    return Decompressor(message.headers.get("content-encoding", "")).feed(message.raw_content or b"")
