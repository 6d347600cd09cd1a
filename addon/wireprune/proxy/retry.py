"""Sends a refused request once more. A mitmproxy flow makes one upstream request, so there are two ways.

A 307 has the agent send it again, and its reply streams. It is used only for clients that are known
to follow one. For all others wireprune sends the request itself, and the reply arrives in one piece.
"""

import hashlib
import re
from collections.abc import Coroutine
from typing import Any
from weakref import WeakSet

from cachetools import FIFOCache
from mitmproxy import ctx, http
from mitmproxy.addons.clientplayback import ReplayHandler

from wireprune.catalog.agents import follows_redirects

_MAX_PENDING = 256


class Retries:
    def __init__(self) -> None:
        self._redirected = FIFOCache[bytes, None](_MAX_PENDING)
        self._buffered: WeakSet[http.HTTPFlow] = WeakSet()

    def is_buffered(self, flow: http.HTTPFlow) -> bool:
        return flow in self._buffered

    def take(self, flow: http.HTTPFlow, given: bytes) -> bool:
        """Whether this flow is itself a retry. `given` is the body as the agent sent it."""
        if self._redirected and (key := _key(flow.request, given)) in self._redirected:
            del self._redirected[key]
            return True
        return self.is_buffered(flow)

    def retry(self, flow: http.HTTPFlow, given: bytes) -> Coroutine[Any, Any, None] | None:
        request = flow.request
        if not follows_redirects(request.headers.get("user-agent", "")) or not re.match(r"/\w", request.path):
            return self._send_again(flow, given)
        self._redirected[_key(request, given)] = None
        # A path alone is the same URL to the agent, whether it came through a proxy or to a base URL.
        flow.response = http.Response.make(307, b"", {"location": request.path, "cache-control": "no-store"})
        return None

    async def _send_again(self, flow: http.HTTPFlow, given: bytes) -> None:
        again = http.HTTPFlow(flow.client_conn.copy(), flow.server_conn.copy())
        again.request, again.is_replay = flow.request.copy(), "request"
        again.request.raw_content = given
        if "content-length" in again.request.headers:
            again.request.headers["content-length"] = str(len(given))
        self._buffered.add(again)
        await ReplayHandler(again, ctx.options).replay()
        if again.response and not again.error:
            flow.request, flow.response = again.request, again.response
            flow.comment, flow.marked = again.comment, again.marked


def _key(request: http.Request, body: bytes) -> bytes:
    return hashlib.sha256(request.data.path + body).digest()
