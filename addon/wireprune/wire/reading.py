"""Follows a reply from its bytes. No I/O.

Nearly all of a stream is text, which nothing waits for. Such events are read in batches, at far less cost.
"""

import re
from functools import cache
from typing import Any

from wireprune.wire.compression import Decompressor
from wireprune.wire.dialects.base import ReplyBuilder
from wireprune.wire.streams import Framing, ServerSentEvents, framing_for

_BATCH = 48
_EVENT_ENDS = (b"\n\n", b"\n\r\n")


class ReplyReader:
    def __init__(self, reply: ReplyBuilder, content_type: str, encoding: str) -> None:
        self._reply, self._content_type = reply, content_type
        self._decompressor = Decompressor(encoding)
        self._is_encoded = self._decompressor.is_needed
        self._urgent_word = _any_of(reply.urgent_words).search
        self._framing: Framing | None = None
        self._unread: list[bytes] = []
        self._may_wait = 0  # how many more chunks; none unless the last one ended an event
        self._opens_object, self._events = False, 0

    @property
    def has_begun(self) -> bool:
        return self._framing is not None

    @property
    def is_one_object(self) -> bool:
        """As a reply that isn't streamed."""
        return self._opens_object and self._events == 1

    def feed(self, chunk: bytes) -> None:
        if self._is_encoded:
            chunk = self._decompressor.feed(chunk)
        self._unread.append(chunk)
        if not chunk.endswith(_EVENT_ENDS):
            self.catch_up()
            self._may_wait = 0
        elif self._may_wait and not self._urgent_word(chunk):
            self._may_wait -= 1
        else:
            self.catch_up()
            self._may_wait = _BATCH if self._reply.has_content and isinstance(self._framing, ServerSentEvents) else 0

    def catch_up(self, ending: bytes = b"") -> None:
        unread, self._unread = b"".join((*self._unread, ending)), []
        if not self._is_encoded:
            self._decompressor.feed(unread)  # for its limit
        if not self._framing and unread.strip():
            self._framing = framing_for(self._content_type, unread)
            self._opens_object = unread.lstrip().startswith(b"{")
        events: list[Any] = self._framing.feed(unread) if self._framing else []
        self._events += len(events)
        reply, take = self._reply, self._reply.take
        for event in events:
            if type(event) is dict:
                if not reply.has_content:
                    reply.screen(event)
                take(event)


@cache
def _any_of(words: tuple[bytes, ...]) -> re.Pattern[bytes]:
    return re.compile(b"|".join(map(re.escape, words)))
