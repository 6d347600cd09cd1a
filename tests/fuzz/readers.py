"""What the fuzzer drives. The first byte of an input chooses the dialect and the style; the rest is the body.

Any exception but Unreadable is a finding, and so is a view that isn't JSON.
"""

import json
from contextlib import suppress
from functools import cache

from wireprune.errors import Unreadable
from wireprune.exchange import Exchange
from wireprune.notices import Notices
from wireprune.providers import Router
from wireprune.rewrite import Incoming, Rewrite
from wireprune.settings import Settings
from wireprune.state import State

PATHS = {
    "anthropic": "/v1/messages",
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "gemini": "/v1beta/models/m:generateContent",
    "converse": "/model/m/converse",
    "ollama": "/api/chat",
}
ROUTES = [Router([]).route("gateway.test", 443, path, any_host=True) for path in PATHS.values()]
# With `adopt` every turn is foreign, so that the writers run too.
SETTINGS = [
    Settings(adopt=True, threshold=9, head=3, tail=3, mode=mode, style=style)
    for mode in ("elide", "drop")
    for style in ("inline", "record")
]


@cache
def _empty_state():
    return State(None, Notices())


def _choose(data):
    choice = data[0] if data else 0
    return ROUTES[choice % len(ROUTES)], SETTINGS[choice // len(ROUTES) % len(SETTINGS)], data[1:]


def request(data):
    route, settings, body = _choose(data)
    with suppress(Unreadable):
        rewrite = Rewrite(Incoming(route, {}, body), settings, _empty_state().map, None)
        json.loads(rewrite.sent)
        Exchange(rewrite, _empty_state(), pins=True, settles=True)


def stream(data):
    route, settings, body = _choose(data)
    content_type = "application/vnd.amazon.eventstream" if body.startswith(b"\0") else ""
    state = _empty_state()
    rewrite = Rewrite(Incoming(route, {}, b'{"model": "m"}'), settings, state.map, None)
    exchange = Exchange(rewrite, state, pins=True, settles=True)
    exchange.begin_reply(200, content_type)
    try:
        exchange.feed(body[: len(body) // 2])
        exchange.feed(body[len(body) // 2 :])
        exchange.close()
        assert not state.is_behind
    finally:
        for table in ("turns", "keys", "traces", "requests", "conversations"):
            state.map.database.run(f"DELETE FROM {table}")


READERS = {"request": request, "stream": stream}
