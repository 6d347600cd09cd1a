"""HTTP hooks for the GET by which an agent polls a reply made in the background, or resumes its stream."""

from functools import partial
from weakref import WeakKeyDictionary

from mitmproxy import http

from wireprune.proxy.runtime import Runtime
from wireprune.pruning.fetching import Fetch


class FetchRelay:
    """It follows HttpRelay, which has by then decided whether the reply streams."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._open: WeakKeyDictionary[http.HTTPFlow, Fetch] = WeakKeyDictionary()

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        runtime, response = self._runtime, flow.response
        if flow.request.method != "GET":
            return
        with runtime.fail_open():
            if not (runtime.gateway and response and response.status_code == 200):
                return
            if (asked := runtime.fetched(flow)) and (fetch := Fetch.of(runtime.gateway.store, *asked)):
                headers = response.headers
                fetch.begin_reply(headers.get("content-type", ""), headers.get("content-encoding", ""))
                self._open[flow] = fetch
                if response.stream is True:
                    response.stream = partial(self._tap, fetch)

    def response(self, flow: http.HTTPFlow) -> None:
        self._close(flow, interrupted=False)

    def error(self, flow: http.HTTPFlow) -> None:
        self._close(flow, interrupted=True)

    def _tap(self, fetch: Fetch, chunk: bytes) -> bytes:
        with self._runtime.fail_open():
            fetch.feed(chunk)
        return chunk

    def _close(self, flow: http.HTTPFlow, *, interrupted: bool) -> None:
        if (fetch := self._open.pop(flow, None)) and flow.response:
            with self._runtime.fail_open():
                if not flow.response.stream:
                    fetch.feed(flow.response.raw_content or b"")
                fetch.close(interrupted=interrupted)
