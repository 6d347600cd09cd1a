"""A WebSocket upgrade that meets an outage. It holds no request to fall back with, so the agent is sent to HTTP."""

import time
from weakref import WeakKeyDictionary

from mitmproxy import http

from wireprune.catalog.shifting import agent_of
from wireprune.gateway.patience import CONNECT_S
from wireprune.proxy.runtime import Runtime

_UPGRADE_REQUIRED = 426


class UpgradeWatch:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._unanswered: WeakKeyDictionary[http.HTTPFlow, float] = WeakKeyDictionary()  # each with when it began

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        """It runs before `HttpRelay`, which refuses the upgrade of an agent that must leave."""
        if flow.request.method != "GET" or "upgrade" not in flow.request.headers or not flow.live:
            return
        with self._runtime.fail_open():
            for earlier, began in list(self._unanswered.items()):
                if time.monotonic() - began >= CONNECT_S:
                    self.error(earlier)
            if self._has_fallback(flow):
                self._unanswered[flow] = time.monotonic()

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        is_watched = self._unanswered and self._unanswered.pop(flow, None) is not None
        if is_watched and flow.response and (flow.response.status_code >= 500 or flow.response.status_code == 429):
            flow.response.status_code, flow.response.reason = _UPGRADE_REQUIRED, "Upgrade Required"

    def error(self, flow: http.HTTPFlow) -> None:
        if self._unanswered and self._unanswered.pop(flow, None) is not None:
            self._runtime.leave_websocket(flow)

    def _has_fallback(self, flow: http.HTTPFlow) -> bool:
        shifts = self._runtime.gateway.shifts if self._runtime.gateway else None
        if not shifts or not shifts.settings.fallback or shifts.settings.dry_run:
            return False
        route = self._runtime.route(flow)
        leaves = agent_of(flow.request.headers.get("user-agent", "")).leaves_websocket
        return bool(route and route.endpoint.websocket and leaves)
