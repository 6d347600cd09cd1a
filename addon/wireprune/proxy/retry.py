"""Sends a refused request again. A mitmproxy flow makes one upstream request, so there are two ways.

A 307 has the agent send it again, and its reply streams. It is used only for clients that are known
to follow one. For all others wireprune sends the request itself, and the reply arrives in one piece.
"""

import re
from collections.abc import Coroutine
from typing import Any
from weakref import WeakSet

from mitmproxy import ctx, http
from mitmproxy.addons.clientplayback import ReplayHandler

from wireprune.catalog.agents import follows_redirects

type Pending = Coroutine[Any, Any, None] | None  # what a hook returns for mitmproxy to await


class Retries:
    def __init__(self) -> None:
        self._buffered: WeakSet[http.HTTPFlow] = WeakSet()

    def is_buffered(self, flow: http.HTTPFlow) -> bool:
        return flow in self._buffered

    def retry(self, flow: http.HTTPFlow, given: http.Request) -> Pending:
        """`given` is the request as the agent sent it. It passes the hooks again, which make the next try of it."""
        if not follows_redirects(given.headers.get("user-agent", "")) or not re.match(r"/\w", given.path):
            return self._send_again(flow, given)
        # A path alone is the same URL to the agent, whether it came through a proxy or to a base URL.
        flow.response = http.Response.make(307, b"", {"location": given.path, "cache-control": "no-store"})
        return None

    async def _send_again(self, flow: http.HTTPFlow, given: http.Request) -> None:
        again = http.HTTPFlow(flow.client_conn.copy(), flow.server_conn.copy())
        again.request, again.is_replay = given.copy(), "request"
        self._buffered.add(again)
        await ReplayHandler(again, ctx.options).replay()
        if again.response and not again.error:
            flow.request, flow.response = again.request, again.response
            flow.comment, flow.marked = again.comment, again.marked
