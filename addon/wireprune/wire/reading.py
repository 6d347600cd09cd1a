"""Follows a reply from its bytes. No I/O.

Nearly all of a stream is text, which nothing waits for. Such events are read in batches, at far less cost.
"""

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
        self._framing: Framing | None = None
        self._unread: list[bytes] = []
        self._between_events = False
        self._opens_object, self._events = False, 0

    @property
    def has_begun(self) -> bool:
        return self._framing is not None

    @property
    def is_one_object(self) -> bool:
        """As a reply that isn't streamed."""
        return self._opens_object and self._events == 1

    def feed(self, chunk: bytes) -> None:
        chunk = self._decompressor.feed(chunk)
        self._unread.append(chunk)
        ends_event = chunk.endswith(_EVENT_ENDS)
        if ends_event and self._between_events and len(self._unread) < _BATCH:
            for word in self._reply.urgent_words:
                if word in chunk:
                    break
            else:
                return
        self.catch_up()
        self._between_events = ends_event and isinstance(self._framing, ServerSentEvents)

    def catch_up(self, ending: bytes = b"") -> None:
        unread, self._unread = b"".join((*self._unread, ending)), []
        if not self._framing and unread.strip():
            self._framing = framing_for(self._content_type, unread)
            self._opens_object = unread.lstrip().startswith(b"{")
        events: list[Any] = self._framing.feed(unread) if self._framing else []
        self._events += len(events)
        for event in events:
            if isinstance(event, dict):
                self._reply.take(event)
