"""Joins the HTTP/1.1 chunks that one read of a socket brings. This too is mitmproxy's private API.

No chunk waits for another. Each that goes on alone costs a pass through every layer, and a write.
"""

from mitmproxy.proxy import events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http._base import ReceiveHttp
from mitmproxy.proxy.layers.http._events import ResponseData
from mitmproxy.proxy.layers.http._http1 import Http1Client


class JoinedChunks(Http1Client):
    def read_body(self, event: events.Event) -> CommandGenerator[None]:
        stream_id, chunks = self.stream_id or 0, []
        for command in super().read_body(event):
            if type(command) is ReceiveHttp and type(command.event) is ResponseData:
                chunks.append(command.event.data)
                continue
            if chunks:
                yield ReceiveHttp(ResponseData(stream_id, b"".join(chunks)))
                chunks = []
            yield command
        if chunks:
            yield ReceiveHttp(ResponseData(stream_id, b"".join(chunks)))
