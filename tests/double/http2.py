"""HTTP/2 on one connection. One thread serves all its streams in turn, since a TLS socket can't be shared."""

import select
from collections import deque
from dataclasses import dataclass

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes

from tests.double.exchange import Answer

READ_SIZE = 1 << 18
POLL_S = 0.01


@dataclass
class _Reply:
    answer: Answer
    chunks: deque
    sent: int = 0  # Whole chunks.

    @property
    def is_gated(self):
        return self.answer.gate and self.sent == self.answer.gate_after and not self.answer.gate.is_set()


class Http2:
    def __init__(self, socket, server):
        self._socket, self._server = socket, server
        self._h2 = H2Connection(H2Configuration(client_side=False, header_encoding="latin-1"))
        self._requests, self._replies = {}, {}  # By stream id.

    def serve(self):
        self._h2.initiate_connection()
        try:
            while not self._server.closing.is_set():
                for stream_id in list(self._replies):
                    self._write(stream_id)
                self._socket.sendall(self._h2.data_to_send())
                if self._socket.pending() or select.select([self._socket], [], [], POLL_S)[0]:
                    if not (data := self._socket.recv(READ_SIZE)):
                        return
                    for event in self._h2.receive_data(data):
                        self._handle(event)
        finally:
            self._server.abandoned += [reply.answer for reply in self._replies.values()]

    def _handle(self, event):
        if isinstance(event, events.RequestReceived):
            self._requests[event.stream_id] = dict(event.headers), []
        elif isinstance(event, events.DataReceived):
            self._requests[event.stream_id][1].append(event.data)
            self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, events.StreamEnded):
            self._answer(event.stream_id, *self._requests.pop(event.stream_id))
        elif isinstance(event, events.StreamReset) and event.stream_id in self._replies:
            self._server.abandoned.append(self._replies.pop(event.stream_id).answer)

    def _answer(self, stream_id, fields, body):
        host = fields.get(":authority") or fields["host"]
        headers = {name: value for name, value in fields.items() if not name.startswith(":")} | {"host": host}
        self._server.http_versions.append("2")
        url = f"https://{host}{fields[':path']}"
        answer = self._server.provider.handle(fields[":method"], url, headers, b"".join(body))
        if answer.status is None and not answer.gate:
            self._h2.reset_stream(stream_id, ErrorCodes.INTERNAL_ERROR)
            return
        if answer.status is not None:
            self._h2.send_headers(stream_id, [(":status", str(answer.status)), *answer.wire_headers])
        self._replies[stream_id] = _Reply(answer, deque(filter(None, answer.chunks)))

    def _write(self, stream_id):
        reply = self._replies[stream_id]
        while reply.chunks and not reply.is_gated:
            room = min(self._h2.local_flow_control_window(stream_id), self._h2.max_outbound_frame_size)
            if not room:
                return
            chunk = reply.chunks.popleft()
            self._h2.send_data(stream_id, chunk[:room])
            if chunk[room:]:
                reply.chunks.appendleft(chunk[room:])
            else:
                reply.sent += 1
        if not reply.is_gated:
            del self._replies[stream_id]
            if reply.answer.cut:
                self._h2.reset_stream(stream_id, ErrorCodes.INTERNAL_ERROR)
            else:
                self._h2.end_stream(stream_id)
