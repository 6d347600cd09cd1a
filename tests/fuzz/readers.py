"""What the fuzzer drives. The first byte of an input chooses the dialect and the style; the rest is the body.

Any exception but Unreadable is a finding, and so is a view that isn't JSON.
"""

import json
from contextlib import suppress
from functools import cache

from wireprune.catalog.routes import RouteTable
from wireprune.model.decisions import NEWEST_NARRATION
from wireprune.pruning.checkpoints import CheckpointCache
from wireprune.pruning.exchange import Exchange
from wireprune.pruning.handoffs import HandoffMonitor
from wireprune.pruning.preparing import PruneOptions, prepare
from wireprune.settings import Settings
from wireprune.store.store import Store
from wireprune.support.errors import Unreadable
from wireprune.support.notices import Notices
from wireprune.wire.parsing import Incoming

PATHS = {
    "anthropic": "/v1/messages",
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "gemini": "/v1beta/models/m:generateContent",
    "converse": "/model/m/converse",
    "ollama": "/api/chat",
    "interactions": "/v1beta/interactions",
}
ROUTES = [RouteTable([]).route("gateway.test", 443, path, any_host=True) for path in PATHS.values()]
# With `adopt` every turn is foreign, so that the writers run too.
SETTINGS = [
    Settings(adopt=True, threshold=9, head=3, tail=3, mode=mode, style=style)
    for mode in ("elide", "drop")
    for style in ("inline", "record", "native")
]


@cache
def _empty_store():
    return Store(None, Notices())


class _Strict(Notices):
    def warn(self, message, *, error=None):
        if error:
            raise error


def _choose(data):
    choice = data[0] if data else 0
    return ROUTES[choice % len(ROUTES)], SETTINGS[choice // len(ROUTES) % len(SETTINGS)], data[1:]


def _prepare(route, settings, body):
    return prepare(Incoming(route, {}, body), PruneOptions(settings, NEWEST_NARRATION), _empty_store(), None)


def request(data):
    with suppress(Unreadable):
        json.loads(_prepare(*_choose(data)).sent)


def stream(data):
    route, settings, body = _choose(data)
    content_type = "application/vnd.amazon.eventstream" if body.startswith(b"\0") else ""
    store = _empty_store()
    exchange = Exchange(
        _prepare(route, settings, b'{"model": "m"}'), store, CheckpointCache(), HandoffMonitor(), _Strict()
    )
    exchange.begin_reply(200, content_type)
    try:
        exchange.feed(body[: len(body) // 2])
        exchange.feed(body[len(body) // 2 :])
        exchange.close()
        assert not store.is_behind
    finally:
        for table in ("turns", "keys", "traces", "requests", "conversations"):
            store.map.database.run(f"DELETE FROM {table}")


READERS = {"request": request, "stream": stream}
