"""Joins the HTTP/1.1 chunks that one read of a socket brings. This too is mitmproxy's private API.

A chunk that goes on alone costs a pass through every layer, and a write. Nothing waits for a later read.
"""

from mitmproxy.proxy import events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http._base import ReceiveHttp
from mitmproxy.proxy.layers.http._events import ResponseData, ResponseEndOfMessage
from mitmproxy.proxy.layers.http._http1 import Http1Client


class JoinedChunks(Http1Client):
    def read_body(self, event: events.Event) -> CommandGenerator[None]:
        stream_id, chunks = self.stream_id or 0, []
        for command in self._read_past_trailers(event, stream_id):
            if type(command) is ReceiveHttp and type(command.event) is ResponseData:
                chunks.append(command.event.data)
                continue
            if chunks:
                yield ReceiveHttp(ResponseData(stream_id, b"".join(chunks)))
                chunks = []
            yield command
        if chunks:
            yield ReceiveHttp(ResponseData(stream_id, b"".join(chunks)))

    def _read_past_trailers(self, event: events.Event, stream_id: int) -> CommandGenerator[None]:
        """mitmproxy raises at a reply's trailers, and leaves the agent waiting. A proxy may drop them."""
        try:
            yield from super().read_body(event)
        except NotImplementedError:
            yield ReceiveHttp(ResponseEndOfMessage(stream_id))
            yield from self.mark_done(response=True)
