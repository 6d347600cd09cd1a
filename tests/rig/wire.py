"""The real hooks and session map between an agent and the double, without sockets, so that many cases run quickly."""

import json

from mitmproxy import connection, http

from tests.double.exchange import Answer
from tests.rig.carrying import Got, carry
from wireprune.gateway.gateway import Gateway
from wireprune.proxy.relay import HttpRelay
from wireprune.proxy.runtime import Runtime
from wireprune.settings import Settings

USER_AGENT = "claude-cli/0"
HOSTS = ["ollama.test", "gateway.test"]


class Wire:
    def __init__(self, provider, state=None, *, shortcuts=True, **settings):
        self.provider, self.state, self.shortcuts = provider, state, shortcuts
        self.settings = {"hosts": HOSTS, "state": str(state or ""), **settings}
        self.flows, self.waits, self.runtime = [], [], None
        self.ends = {"peername": ("", 0), "sockname": ("", 0)}  # of the agent's connection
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
        """In the shape a simulated agent takes."""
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
        client = connection.Client(**self.ends, state=connection.ConnectionState.OPEN)
        live = http.HTTPFlow(client, connection.Server(address=None), live=True)
        live.request = http.Request.make("POST", url)
        live.request.headers.update({"user-agent": USER_AGENT, **headers, "content-length": str(len(body))})
        live.request.raw_content = body
        self.flows.append(live)

        def attempt(request):
            return upstream("POST", request.url, dict(request.headers), request.raw_content)

        got = Got()
        for _ in carry(self.relay, live, attempt, got):
            pass
        self.waits += got.waits
        live.response = http.Response.make(got.status or 502, b"", got.fields)
        live.response.headers, live.response.raw_content = http.Headers(got.fields), b"".join(got.chunks)
        return live.response
