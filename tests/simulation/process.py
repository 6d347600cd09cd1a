"""One wireprune process: the real hooks, engine and store. It is the only part of the simulation that imports them."""

import time
from functools import lru_cache

from mitmproxy import connection, http
from mitmproxy.net.http import url as urls

from tests.rig.carrying import carry
from tests.rig.wire import HOSTS, USER_AGENT
from wireprune.gateway.gateway import Gateway
from wireprune.proxy.relay import HttpRelay
from wireprune.proxy.runtime import Runtime
from wireprune.settings import Settings

_CLIENT = connection.Client(peername=("", 0), sockname=("", 0))
_parse_url = lru_cache(256)(urls.parse)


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
        """Carries a request. It yields wherever another request could run, or the process die."""

        def attempt(sent):
            headers = {name.decode(): value.decode() for name, value in sent.headers.fields}
            request.tries.append(provider.attempt(sent.url, headers, sent.raw_content))
            request.last_try_time = time.time()
            request.settings_at.setdefault(request.tries[-1].author, self.settings)
            return request.tries[-1].answer

        return carry(self._relay, _flow_of(request), attempt, _Received(request))


class _Received:
    """Hands the reply over to the simulated request as it comes."""

    def __init__(self, request):
        self._request, self.chunks, self.waits = request, request.chunks, []

    def _set_status(self, status):
        self._request.status = status

    def _set_fields(self, fields):
        self._request.reply_headers = {name.decode(): value.decode() for name, value in fields}

    status, fields = property(fset=_set_status), property(fset=_set_fields)


def _flow_of(request):
    live = http.HTTPFlow(_CLIENT, connection.Server(address=None), live=True)
    scheme, host, port, path = _parse_url(request.url)
    headers = _fields({"user-agent": USER_AGENT, **request.headers, "content-length": str(len(request.body))})
    live.request = http.Request(
        host.decode(), port, b"POST", scheme, b"", path, b"HTTP/1.1", headers, request.body, None, 0, 0
    )
    return live


def _fields(headers):
    return tuple((name.encode(), value.encode()) for name, value in headers.items())
