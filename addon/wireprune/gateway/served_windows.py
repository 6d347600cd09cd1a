"""Asks a local server for the context window that it has allocated, which may be far below the model's largest.

Only a server that a request is about to go to is asked, in a thread, and with no key.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from threading import Thread
from typing import Any, NamedTuple
from urllib.parse import quote

from cachetools import FIFOCache

from wireprune.catalog import local
from wireprune.catalog.local import LocalServer
from wireprune.catalog.routes import LOOPBACK
from wireprune.shifting.destinations import Destination
from wireprune.support import jsonio

_FRESH_S = 60  # how long an answer is reused
_PAGE_S, LOAD_S = 1, 60  # time-outs: to read a page, and to load a model
_MAX_PAGE, _MAX_MODELS = 2**20, 256

type _Origin = tuple[str, str, int]


class _Lookup(NamedTuple):
    time: float
    answer: Future[int | None]
    earlier: int | None  # the last look-up's window, used until the answer is in

    @property
    def window(self) -> int | None:
        return (self.answer.done() and self.answer.result()) or self.earlier


class ServedWindows:
    def __init__(self) -> None:
        self.may_ask = False  # a running proxy sets it; a replay or a report never contacts a server
        self._lookups = FIFOCache[tuple[_Origin, str], _Lookup](_MAX_MODELS)

    def known(self, origin: _Origin) -> dict[str, int]:
        """The windows that this server has reported, by model."""
        return {
            model: window for (at, model), lookup in self._lookups.items() if at == origin and (window := lookup.window)
        }

    def ask(self, to: Destination) -> Future[int | None] | None:
        """Asks, unless the answer is fresh. Returns what to wait for, if the request can't be sized without it."""
        is_local = to.route.is_local or (not to.is_asked and to.address.host in LOOPBACK)
        if not (self.may_ask and is_local) or local.is_hosted(to.author.model):
            return None
        if to.target and to.target.context_window:
            return None
        key, now = (to.address.origin, to.author.model), time.monotonic()
        lookup = self._lookups.get(key)
        if not lookup or (lookup.answer.done() and now - lookup.time > _FRESH_S):
            answer = _in_thread(lambda: window_of(*key, may_load=not to.is_asked))
            lookup = self._lookups[key] = _Lookup(now, answer, lookup.window if lookup else None)
        must_wait = not (to.is_asked or lookup.earlier or lookup.answer.done()) and now < lookup.time + LOAD_S
        return lookup.answer if must_wait else None


def _in_thread(work: Callable[[], int | None]) -> Future[int | None]:
    """An executor's thread would hold up the proxy's exit while a model loads."""
    answer = Future[int | None]()
    answer.set_running_or_notify_cancel()

    def run() -> None:
        found = None
        try:
            found = work()
        finally:
            answer.set_result(found)

    Thread(target=run, daemon=True).start()
    return answer


def window_of(origin: _Origin, model: str, *, may_load: bool) -> int | None:
    """Any kind of server may stand at any port, so each one's page is tried, the likeliest first."""
    pages: dict[str, Any] = {}
    with suppress(OSError, HTTPException):
        for server in sorted(local.SERVERS, key=lambda server: server.port != origin[2]):
            path = server.page.format(model=quote(model, safe=""))
            if path not in pages:
                pages[path] = _fetch(origin, path)
            is_listing = isinstance(jsonio.at(pages[path], [server.listing]), list)
            if may_load and server.loads and is_listing and not _model_info(server, pages[path], model):
                _fetch(origin, server.loads, jsonio.dumps({"model": model}))
                pages[path] = _fetch(origin, path)
            window = jsonio.at(_model_info(server, pages[path], model), server.window)
            if type(window) is int and window > 0:
                return window
    return None


def _model_info(server: LocalServer, page: Any, model: str) -> Any:
    if not server.listing:
        return page
    items, names = jsonio.at(page, [server.listing]), (model, f"{model}:latest")
    if not isinstance(items, list):
        return None
    models = (item for item in items if isinstance(item, dict))
    return next((item for item in models if any(item.get(key) in names for key in ("id", "name", "model"))), None)


def _fetch(origin: _Origin, path: str, body: bytes | None = None) -> Any:
    """None unless the server answers with JSON. It follows no redirect, and goes through no proxy."""
    scheme, host, port = origin
    connect = HTTPSConnection if scheme == "https" else HTTPConnection
    with closing(connect(host, port, timeout=LOAD_S if body else _PAGE_S)) as connection:
        connection.request("POST" if body else "GET", path, body, {"content-type": "application/json"} if body else {})
        response = connection.getresponse()
        with suppress(ValueError, RecursionError):
            return jsonio.loads(response.read(_MAX_PAGE)) if response.status == 200 else None
    return None
