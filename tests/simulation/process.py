"""One wireprune process: the real hooks, engine and store. It is the only part of the simulation that imports them."""

from functools import lru_cache

from mitmproxy import connection, flow, http
from mitmproxy.net.http import url as urls

from tests.rig.wire import FOLLOWS_307, HOSTS
from wireprune.gateway.gateway import Gateway
from wireprune.proxy.relay import HttpRelay
from wireprune.proxy.runtime import Runtime
from wireprune.settings import Settings

MAX_REDIRECTS = 20  # as in fetch()
_CLIENT = connection.Client(peername=("", 0), sockname=("", 0))
_parse_url = lru_cache(256)(urls.parse)


class HungUp(Exception):
    """Thrown into a flight whose agent has closed the connection."""


class Process:
    def __init__(self, folder, settings):
        self._fixed = {"hosts": HOSTS, "state": str(folder)}
        self.settings = settings
        self._runtime = Runtime(Gateway(Settings(**self._fixed, **settings)))
        self._relay = HttpRelay(self._runtime)

    def configure(self, settings):
        self.settings = settings
        self._runtime.use(Settings(**self._fixed, **settings))

    def stop(self):
        self._runtime.close()

    def flight(self, request, provider):
        """Carries a request, and follows 307s. It yields wherever another request could run, or the process die."""
        for _ in range(MAX_REDIRECTS):
            live = _flow_of(request)
            self._relay.requestheaders(live)
            self._relay.request(live)
            is_streamed = False
            if not live.response:
                try:
                    is_streamed = yield from self._forward(live, request, provider)
                except (HungUp, ConnectionError):
                    live.error = flow.Error("The connection was closed.")
                    self._relay.error(live)
                    return
                assert self._relay.response(live) is None
            if live.response.status_code != 307:
                if not is_streamed:
                    _hand_over(live.response, request)
                    request.chunks.append(live.response.raw_content)
                return
            yield

    def _forward(self, live, request, provider):
        sent = live.request
        headers = {name.decode(): value.decode() for name, value in sent.headers.fields}
        request.tries.append(provider.attempt(sent.url, headers, sent.raw_content))
        answer = request.tries[-1].answer
        yield
        live.response = http.Response(b"HTTP/1.1", answer.status, b"", _fields(answer.headers), None, None, 0, 0)
        self._relay.responseheaders(live)
        if stream := live.response.stream:
            _hand_over(live.response, request)
            for chunk in answer.chunks:
                request.chunks.append(stream(chunk) if callable(stream) else chunk)
                yield
        else:
            live.response.raw_content = answer.body
        if answer.cut:
            raise ConnectionError
        if callable(stream) and (last := stream(b"")):  # as mitmproxy ends a stream
            request.chunks.append(last)
        return bool(stream)


def _flow_of(request):
    live = http.HTTPFlow(_CLIENT, connection.Server(address=None), live=True)
    scheme, host, port, path = _parse_url(request.url)
    headers = _fields({"user-agent": FOLLOWS_307, **request.headers, "content-length": str(len(request.body))})
    live.request = http.Request(
        host.decode(), port, b"POST", scheme, b"", path, b"HTTP/1.1", headers, request.body, None, 0, 0
    )
    return live


def _fields(headers):
    return tuple((name.encode(), value.encode()) for name, value in headers.items())


def _hand_over(response, request):
    request.status = response.status_code
    request.reply_headers = {name.decode(): value.decode() for name, value in response.headers.fields}
