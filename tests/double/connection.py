"""One client's connection: TLS if it starts with a handshake, then HTTP, a tunnel or a WebSocket."""

import select
import socket
import socketserver
from contextlib import suppress
from urllib.parse import urlsplit

import h11
import wsproto
from wsproto import events as ws

from tests.double.http2 import READ_SIZE, Http2

TLS_HANDSHAKE = b"\x16"


class Connection(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.scheme = "http"
        self.server.connections.add(self)
        try:
            with suppress(OSError, h11.RemoteProtocolError):  # Clients may hang up at any point.
                self._serve("localhost")
        finally:
            self.server.connections.discard(self)
            self.request.close()

    def hang_up(self):
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)

    def _serve(self, host):
        if self.scheme == "http" and self.request.recv(1, socket.MSG_PEEK) == TLS_HANDSHAKE:
            if self.server.failing_handshakes:
                self.server.failing_handshakes -= 1
                return
            context = self.server.authority.context_for(host, self.server.http2)
            self.request = context.wrap_socket(self.request, server_side=True)
            self.scheme = "https"
            if self.request.selected_alpn_protocol() == "h2":
                Http2(self.request, self.server).serve()
                return
        http = h11.Connection(h11.SERVER)
        while received := self._receive(http):
            request, body = received
            method, target = request.method.decode(), request.target.decode()
            headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
            if method == "CONNECT":
                self.server.connect_targets.append(target)
                self.server.proxy_logins.append(headers.get("proxy-authorization"))
                if urlsplit(f"//{target}").hostname in self.server.dead_hosts:
                    return
                self.request.sendall(http.send(h11.Response(status_code=200, headers=[], reason=b"OK")))
                self._serve(urlsplit(f"//{target}").hostname)
                return
            self.server.http_versions.append("1.1")
            url = f"{self.scheme}://{headers.get('host', host)}{target}" if target.startswith("/") else target
            provider = self.server.provider
            if headers.get("upgrade", "").lower() != "websocket" or not urlsplit(url).path.endswith("/responses"):
                answer = provider.handle(method, url, headers, body)
            elif provider.websocket_status != 101:
                answer = provider.refuse_socket(url, headers)
            else:
                self._serve_websocket(request, provider.open_socket(url, headers))
                return
            self._send(http, answer, method)
            if (http.our_state, http.their_state) != (h11.DONE, h11.DONE):
                return
            http.start_next_cycle()

    def _receive(self, http):
        request, body = None, []
        while True:
            event = http.next_event()
            if event is h11.NEED_DATA:
                if http.they_are_waiting_for_100_continue:
                    self.request.sendall(http.send(h11.InformationalResponse(status_code=100, headers=[])))
                http.receive_data(self.request.recv(READ_SIZE))
            elif isinstance(event, h11.Request):
                request = event
            elif isinstance(event, h11.Data):
                body.append(event.data)
            else:
                return (request, b"".join(body)) if isinstance(event, h11.EndOfMessage) else None

    def _send(self, http, answer, method):
        if answer.status is None:
            self._wait_at_gate(answer, watch_client=True)
            return
        try:
            self.request.sendall(http.send(h11.Response(status_code=answer.status, headers=answer.wire_headers)))
            if method != "HEAD":
                for chunk in self._paced(answer, watch_client=True):
                    self.request.sendall(http.send(h11.Data(data=chunk)))
        except OSError:
            # A client may leave before the gate is reached, and then a write fails first.
            if answer.gate and not answer.gate.is_set() and all(answer is not each for each in self.server.abandoned):
                self.server.abandoned.append(answer)
            raise
        if not answer.cut:
            self.request.sendall(http.send(h11.EndOfMessage()))

    def _wait_at_gate(self, answer, watch_client):
        """An HTTP/1.1 client that awaits a reply sends nothing, so with `watch_client` any input is its hanging up."""
        while answer.gate and not answer.gate.wait(0.02):
            if self.server.closing.is_set() or (watch_client and select.select([self.request], [], [], 0)[0]):
                self.server.abandoned.append(answer)
                raise ConnectionAbortedError

    def _paced(self, answer, watch_client=False):
        for index, chunk in enumerate(filter(None, answer.chunks)):
            if index == answer.gate_after:
                self._wait_at_gate(answer, watch_client)
            if index and answer.delay:
                self.server.closing.wait(answer.delay)
            yield chunk

    def _serve_websocket(self, request, answer_frame):
        websocket = wsproto.WSConnection(wsproto.ConnectionType.SERVER)
        websocket.initiate_upgrade_connection(list(request.headers), request.target)
        self.request.sendall(websocket.send(ws.AcceptConnection()))
        for frame in self._frames(websocket):
            answer = answer_frame(frame)
            for chunk in self._paced(answer):
                self.request.sendall(websocket.send(ws.TextMessage(chunk.decode(errors="ignore"))))
            if answer.cut:
                return

    def _frames(self, websocket):
        pieces = []
        while data := self.request.recv(READ_SIZE):
            websocket.receive_data(data)
            for event in websocket.events():
                if isinstance(event, ws.Ping | ws.CloseConnection):
                    self.request.sendall(websocket.send(event.response()))
                if isinstance(event, ws.CloseConnection):
                    return
                if isinstance(event, ws.Message):
                    pieces.append(event.data.encode() if isinstance(event.data, str) else event.data)
                    if event.message_finished:
                        yield b"".join(pieces)
                        pieces = []
