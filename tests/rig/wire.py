"""The real hooks and session map between an agent and the double, without sockets, so that many cases run quickly."""

import json
from urllib.parse import urlsplit

from mitmproxy import connection, flow, http

from tests.double.exchange import Answer
from wireprune.gateway.gateway import Gateway
from wireprune.proxy.relay import HttpRelay
from wireprune.proxy.runtime import Runtime
from wireprune.settings import Settings

FOLLOWS_307 = "claude-cli/0"
HOSTS = ["ollama.test", "gateway.test"]


class Wire:
    def __init__(self, provider, state=None, *, shortcuts=True, **settings):
        self.provider, self.state, self.shortcuts = provider, state, shortcuts
        self.settings = {"hosts": HOSTS, "state": str(state or ""), **settings}
        self.flows, self.runtime = [], None
        self.restart()

    def restart(self, **changes):
        self.close()
        self.settings |= changes
        self.runtime = Runtime(Gateway(Settings(**self.settings), in_memory=not self.state, shortcuts=self.shortcuts))
        self.relay = HttpRelay(self.runtime)

    def configure(self, **changes):
        self.settings |= changes
        self.runtime.use(Settings(**self.settings))

    def close(self):
        if self.runtime:
            self.runtime.close()

    @property
    def sent(self):
        """The last body that went upstream."""
        return json.loads(self.flows[-1].request.content)

    def rows(self, sql):
        return self.runtime.gateway.store.map.database.rows(sql)

    def send(self, method, url, headers, body):
        """In the shape a simulated agent takes. Like a real one, it follows a 307."""
        response = self.exchange(url, headers, body, self.provider.handle)
        while response.status_code == 307:
            assert response.headers["location"] == url.partition(urlsplit(url).netloc)[2]
            response = self.exchange(url, headers, body, self.provider.handle)
        return response.status_code, dict(response.headers), response.raw_content

    def post(self, url, body, headers=None):
        """A body that the test wrote, to the double. Returns the status."""
        return self.send("POST", url, headers or {}, json.dumps(body).encode())[0]

    def teach(self, url, body, reply, headers=None):
        """An exchange whose reply the test wrote: a JSON value, or the bytes of a stream."""
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.exchange(url, headers or {}, json.dumps(body).encode(), lambda *_: Answer(200, {}, [content]))

    def exchange(self, url, headers, body, upstream):
        client = connection.Client(peername=("", 0), sockname=("", 0), state=connection.ConnectionState.OPEN)
        live = http.HTTPFlow(client, connection.Server(address=None), live=True)
        live.request = http.Request.make("POST", url)
        live.request.headers.update({"user-agent": FOLLOWS_307, **headers, "content-length": str(len(body))})
        live.request.raw_content = body
        self.flows.append(live)
        self.relay.requestheaders(live)
        self.relay.request(live)
        if live.response:  # wireprune answered by itself
            return live.response
        answer = upstream("POST", live.request.url, dict(live.request.headers), live.request.raw_content)
        live.response = http.Response.make(answer.status, b"", answer.headers)
        live.response.raw_content = None
        self.relay.responseheaders(live)
        tap = live.response.stream if callable(live.response.stream) else bytes
        live.response.raw_content = b"".join(map(tap, answer.chunks))
        if answer.cut:
            live.error = flow.Error("The connection was closed.")
            self.relay.error(live)
        else:
            self.relay.response(live)
        return live.response
