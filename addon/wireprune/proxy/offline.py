"""The real addon on a throw-away session map, with no network: for the demo, replays and evaluation."""

from collections.abc import Callable
from typing import Any, Self

from mitmproxy import connection, eventsequence, http

from wireprune.gateway.commands import Send, Write
from wireprune.gateway.gateway import Gateway
from wireprune.model.decisions import NEWEST_NARRATION
from wireprune.proxy.fetches import FetchRelay
from wireprune.proxy.frames import FrameRelay
from wireprune.proxy.relay import HttpRelay
from wireprune.proxy.runtime import Observer, Runtime
from wireprune.proxy.stream import OPEN_CALLS
from wireprune.settings import Settings
from wireprune.support import jsonio
from wireprune.support.jsonio import Json


class OfflineProxy:
    def __init__(
        self,
        settings: Settings | None = None,
        *,
        narration: int = NEWEST_NARRATION,
        shifts: bool = False,
        **values: Any,
    ) -> None:
        """Without `shifts`, the settings' shifts are a dry run, which needs no key."""
        chosen = (settings or Settings(**values)).model_copy(update={"recall": False})
        if not shifts:
            chosen = chosen.model_copy(update={"shift": chosen.shift.model_copy(update={"dry_run": True})})
        self.runtime = Runtime(Gateway(chosen, in_memory=True, shortcuts=False, narration=narration))
        self._http = HttpRelay(self.runtime)
        self._relays = (self._http, FrameRelay(self.runtime), FetchRelay(self.runtime))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.runtime.close()

    def play(self, flow: http.HTTPFlow, observe: Observer | None = None) -> None:
        """Fires the hooks that `mitmdump -r` would."""
        self.runtime.observe = observe
        for event in eventsequence.iterate(flow):
            for relay in self._relays:
                if hook := getattr(relay, event.name, None):
                    hook(flow)

    def send(self, flow: http.HTTPFlow, provider: Callable[[http.Request], http.Response]) -> bytes:
        """A live exchange, in which `provider` answers each attempt. Returns the body that the agent gets."""
        flow.live = True
        self._http.requestheaders(flow)
        self._http.request(flow)
        opened, is_sent = OPEN_CALLS.pop(flow), True
        written = b""
        while is_sent:
            reply, call, is_sent = provider(flow.request), opened.call, False
            call.head(reply.status_code, reply.headers.fields)
            for command in (*call.data(reply.raw_content or b""), *call.end()):
                if isinstance(command, Send):
                    opened.apply_attempt(flow, command)
                    is_sent = True
                elif isinstance(command, Write):
                    written += command.data
        return written

    def exchange(self, url: str, body: Json, reply: Json | None = None) -> Json:
        """The body as it would be sent to any host. A plain reply, if given, is recorded as its answer."""
        flow = make_flow(url, body, reply)
        self.runtime.reverse = True
        self.play(flow)
        return dict(jsonio.loads(flow.request.content or b"{}"))


def make_flow(url: str, body: Json, reply: Json | None) -> http.HTTPFlow:
    flow = http.HTTPFlow(connection.Client(peername=("", 0), sockname=("", 0)), connection.Server(address=None))
    headers = http.Headers(content_type="application/json")
    flow.request = http.Request.make("POST", url, jsonio.dumps(body), headers.copy())
    if reply is not None:
        flow.response = http.Response.make(200, jsonio.dumps(reply), headers)
    return flow
