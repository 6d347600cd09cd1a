"""Failures that came too late for another attempt. One may be a blip, so they are counted until a reply is whole."""

from collections.abc import Hashable

from cachetools import TTLCache

from wireprune.model.history import Author
from wireprune.shifting.context import RequestContext
from wireprune.wire.errors import UpstreamError

_MAX_THREADS, _KEPT_S = 256, 1800  # an agent may wait ten minutes before it gives up again


class LateFailures:
    def __init__(self) -> None:
        self._seen: TTLCache[Hashable, set[int]] = TTLCache(_MAX_THREADS, _KEPT_S)

    def add(self, context: RequestContext, model: Author, error: UpstreamError) -> bool:
        """Returns True for a repeat. A hang-up repeats only on the same history, since it may be a user's interrupt."""
        parsed, body = context.parsed, context.parsed.body
        mark = hash((parsed.fields.previous_reply, body.raw[body.start : body.end])) if error.kind == "stall" else 0
        seen = self._seen.get(key := _thread(context, model), set())
        self._seen[key] = seen | {mark}
        return mark in seen

    def clear(self, context: RequestContext, model: Author) -> None:
        if self._seen:
            self._seen.pop(_thread(context, model), None)


def _thread(context: RequestContext, model: Author) -> Hashable:
    return context.parsed.session, context.thread, model
