"""HTTP hooks. A model request is read whole and becomes a `Call`; all other traffic streams through."""

import asyncio
import time
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any
from weakref import WeakKeyDictionary

from mitmproxy import http

from wireprune.catalog.routes import LOOPBACK, Route
from wireprune.gateway.call import Call
from wireprune.gateway.commands import Command, Respond, Send, Write, by_name
from wireprune.gateway.served_windows import LOAD_S
from wireprune.proxy import peers, signing
from wireprune.proxy.outbound import HttpCall, forget_key
from wireprune.proxy.runtime import Runtime
from wireprune.proxy.stream import OPEN_CALLS
from wireprune.pruning.preparing import TooLong
from wireprune.shifting.accounts import is_from_web_page
from wireprune.support import jsonio
from wireprune.support.errors import Unreadable, UserError
from wireprune.support.limits import MAX_BYTES
from wireprune.wire.compression import Decompressor

type Pending = Coroutine[Any, Any, None] | None  # what a hook returns for mitmproxy to await

_NO_UPGRADE = jsonio.dumps({"error": {"message": "wireprune: this conversation goes on over HTTP"}})


class HttpRelay:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._routes: WeakKeyDictionary[http.HTTPFlow, Route] = WeakKeyDictionary()

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        with self._runtime.fail_open():
            if flow.request.method == "POST" and (route := self._runtime.route(flow)):
                self._routes[flow] = route
            elif self._runtime.must_leave_websocket(flow.request):
                flow.response = http.Response.make(426, _NO_UPGRADE, {"content-type": "application/json"})
            elif flow.live and not flow.response:
                flow.request.stream = True

    def request(self, flow: http.HTTPFlow) -> Pending:
        """What may take long is done in a thread, so that other streams go on."""
        if route := self._routes.pop(flow, None):
            with self._runtime.fail_open():
                may_wait = self._runtime.has_loop and flow.live
                if (signer := self._runtime.signer) and signing.is_signed(flow.request) and not self._stranger(flow):
                    if may_wait:
                        return self._start_signed(flow, route, signer)
                    signer.load()
                return self._start(flow, route, may_wait)
        return None

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        opened, response = OPEN_CALLS.get(flow), flow.response
        # A reply that is already here, or that another addon made, arrives whole in the response hook.
        if flow.live and response and response.raw_content is None and not (opened and opened.is_carried):
            response.stream = response.stream or True

    def response(self, flow: http.HTTPFlow) -> None:
        self._close(flow, is_whole=True)

    def error(self, flow: http.HTTPFlow) -> None:
        is_bystander = flow.request.stream and flow not in OPEN_CALLS and flow.request.host in LOOPBACK
        self._close(flow, is_whole=False)
        if is_bystander and flow.killable:
            flow.kill()  # mitmproxy's own 502 page would tell a script that its stopped dev server is up

    def _start(self, flow: http.HTTPFlow, route: Route, may_wait: bool) -> Pending:
        request = flow.request
        if request.raw_content is None or (flow.live and request.stream):
            raise Unreadable(f"it is larger than {MAX_BYTES >> 20} MB, or than mitmproxy's stream_large_bodies")
        if request.is_http2 and "content-length" not in request.headers:
            # Without one, mitmproxy would send no body to an upstream that speaks only HTTP/1.1.
            request.headers["content-length"] = str(len(request.raw_content))
        raw = Decompressor(request.headers.get("content-encoding", "")).feed(request.raw_content)
        age = None if flow.live else time.time() - request.timestamp_start
        untouchable = signing.is_signed(request) and not self._can_sign(flow)
        call = self._runtime.call(flow, route, raw, age=age, untouchable=untouchable)
        if may_wait and (window := call.pending_window()):
            return self._start_after(window, flow, call)
        return self._start_call(flow, call, may_wait)

    async def _start_after(self, window: Future[int | None], flow: http.HTTPFlow, call: Call) -> None:
        with self._runtime.fail_open():
            await asyncio.wait([asyncio.wrap_future(window)], timeout=LOAD_S)
            if pending := self._start_call(flow, call, may_wait=True):
                await pending

    def _start_call(self, flow: http.HTTPFlow, call: Call, may_wait: bool) -> Pending:
        try:
            self._open(flow, call, call.start(may_wait))
        except TooLong as too_long:
            return self._start_apart(flow, call, too_long.with_traceback(None))
        return None

    async def _start_signed(self, flow: http.HTTPFlow, route: Route, signer: signing.Signer) -> None:
        with self._runtime.fail_open():
            await asyncio.to_thread(signer.load)
            if pending := self._start(flow, route, may_wait=True):
                await pending

    async def _start_apart(self, flow: http.HTTPFlow, call: Call, too_long: TooLong) -> None:
        with self._runtime.fail_open():
            prepared = await asyncio.to_thread(too_long.prepare_apart)
            self._open(flow, call, call.start(prepared or False))

    def _open(self, flow: http.HTTPFlow, call: Call, commands: list[Command]) -> None:
        match commands:
            case [Send() as first]:
                opened = HttpCall(self._runtime, call, flow)
                opened.apply_attempt(flow, first)
                OPEN_CALLS[flow] = opened
            case [Respond(status, fields), Write(body), *_]:
                flow.response = http.Response.make(status, body, fields)

    def _close(self, flow: http.HTTPFlow, *, is_whole: bool) -> None:
        if not (opened := OPEN_CALLS.pop(flow, None)):
            return
        with self._runtime.fail_open():
            forget_key(flow.request)
            if (response := flow.response) and not opened.is_carried:
                body = response.raw_content or b""
                opened.call.replay(response.status_code, response.headers.fields, body, is_whole=is_whole)
            else:
                opened.call.hang_up()

    def _can_sign(self, flow: http.HTTPFlow) -> bool:
        request = flow.request
        cause = "install wireprune[aws] and set wireprune_aws_resign, or use a Bedrock API key"
        if (signer := self._runtime.signer) and (stranger := self._stranger(flow)):
            cause = f"wireprune signs only for your own programs, and {stranger}"
        elif signer:
            try:
                signer.check(request)
            except UserError as error:
                cause = str(error)
            else:
                return True
        self._runtime.warn(f"requests to {request.pretty_host} are signed with SigV4, so they go on unpruned: {cause}")
        return False

    def _stranger(self, flow: http.HTTPFlow) -> str:
        """Why the caller may not have the user's AWS credentials used for it, or "" if it may."""
        if not flow.live or flow.is_replay:
            return ""
        if peers.is_remote(flow.client_conn):
            return "the caller is not on loopback"
        if is_from_web_page(by_name(flow.request.headers.fields)):
            return "the caller is a web page"
        return self._runtime.check_peer(flow.client_conn)
