"""One connection from a client to a proxy, in a chosen version of HTTP. It never reconnects, and it can hang up.

`ask()` sends a request and returns at once, so HTTP/2 requests run side by side without threads.
"""

import http.client
import socket
import ssl
from collections import defaultdict, deque
from urllib.parse import urlsplit

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes

TIMEOUT_S = 120


class Cut(Exception):
    """The proxy broke a reply off."""


def open_line(proxy, url, version, *, tunnel=True):
    """A line for requests to `url`'s host. Without `tunnel`, the proxy is a reverse one."""
    parts = urlsplit(url)
    stream = socket.create_connection(("127.0.0.1", proxy.port), TIMEOUT_S)
    stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if tunnel:
        stream.sendall(f"CONNECT {parts.hostname}:{parts.port or 443} HTTP/1.1\r\n\r\n".encode())
        accepted = http.client.HTTPResponse(stream, method="CONNECT")
        accepted.begin()
        accepted.close()
        assert accepted.status == 200, f"The proxy answered CONNECT with {accepted.status}."
    if parts.scheme == "https":
        trust = ssl.create_default_context(cafile=proxy.ca_file)
        # mitmproxy picks the client's first offer, and makes the same offers to the server.
        trust.set_alpn_protocols(["h2", "http/1.1"] if version == "2" else ["http/1.1", "h2"])
        stream = trust.wrap_socket(stream, server_hostname=parts.hostname)
        assert (stream.selected_alpn_protocol() == "h2") == (version == "2")
    return (_Http2Line if version == "2" else _Http1Line)(stream)


class _Line:
    def __init__(self, stream):
        self._stream = stream

    def send(self, method, url, headers, body):
        """In the shape that a simulated agent takes."""
        reply = self.ask(url, headers, body)
        return *reply.head(), reply.rest()

    def close(self):
        self._stream.close()


class _Reply:
    def rest(self):
        return b"".join(iter(self.chunk, b""))


class _Http1Line(_Line):
    def ask(self, url, headers, body):
        host = urlsplit(url).netloc
        fields = {"host": host, "content-length": len(body), **headers}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self._stream.sendall(f"POST {url.partition(host)[2]} HTTP/1.1\r\n{head}\r\n".encode() + body)
        return _Http1Reply(self._stream)


class _Http1Reply(_Reply):
    def __init__(self, stream):
        self._stream, self._response = stream, http.client.HTTPResponse(stream)

    def head(self):
        try:
            self._response.begin()
        except http.client.RemoteDisconnected as error:
            raise Cut from error
        return self._response.status, {name.lower(): value for name, value in self._response.getheaders()}

    def chunk(self):
        """Empty at the end."""
        try:
            data = self._response.read1()
        except http.client.IncompleteRead as error:
            raise Cut from error
        if not data and self._response.length:
            raise Cut
        return data

    def hang_up(self):
        self._stream.shutdown(socket.SHUT_RDWR)
        self._response.close()


class _Http2Line(_Line):
    def __init__(self, stream):
        super().__init__(stream)
        self._h2 = H2Connection(H2Configuration(header_encoding="latin-1"))
        self._h2.initiate_connection()
        self._events = defaultdict(deque)  # By stream id.

    def ask(self, url, headers, body):
        host, stream_id = urlsplit(url).netloc, self._h2.get_next_available_stream_id()
        target = {":method": "POST", ":scheme": "https", ":authority": host, ":path": url.partition(host)[2]}
        self._h2.send_headers(stream_id, [*target.items(), ("content-length", str(len(body))), *headers.items()])
        while body:
            while not (room := min(self._h2.local_flow_control_window(stream_id), self._h2.max_outbound_frame_size)):
                self._receive()
            self._h2.send_data(stream_id, body[:room])
            body = body[room:]
        self._h2.end_stream(stream_id)
        self._flush()
        return _Http2Reply(self, stream_id)

    def next_event(self, stream_id):
        while not self._events[stream_id]:
            self._receive()
        if isinstance(event := self._events[stream_id].popleft(), events.StreamReset):
            raise Cut
        return event

    def reset(self, stream_id):
        self._h2.reset_stream(stream_id, ErrorCodes.CANCEL)
        self._flush()

    def _flush(self):
        self._stream.sendall(self._h2.data_to_send())

    def _receive(self):
        self._flush()
        if not (data := self._stream.recv(1 << 18)):
            raise Cut
        for event in self._h2.receive_data(data):
            if isinstance(event, events.DataReceived):
                self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                if not event.data:
                    continue
            if isinstance(
                event, events.ResponseReceived | events.DataReceived | events.StreamEnded | events.StreamReset
            ):
                self._events[event.stream_id].append(event)


class _Http2Reply(_Reply):
    def __init__(self, line, stream_id):
        self._line, self._stream_id = line, stream_id

    def head(self):
        headers = dict(self._line.next_event(self._stream_id).headers)
        return int(headers.pop(":status")), headers

    def chunk(self):
        """Empty at the end."""
        return getattr(self._line.next_event(self._stream_id), "data", b"")

    def hang_up(self):
        self._line.reset(self._stream_id)
