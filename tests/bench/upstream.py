"""A provider that does no work: it reads a request, and sends the chunks it was given, one write each."""

import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain

TICKING = "/ticking"  # Its reply has a chunk every 2 ms, until `stop_ticking` is set.


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body, ticks = self.rfile.read(int(self.headers["content-length"])), self.path == TICKING
        if not ticks:
            self.server.received = body
        self.send_response(200)
        self.send_header(
            "content-type", "text/event-stream" if ticks or self.server.reply[0][:1] != b"{" else "application/json"
        )
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for chunk in chain(self._ticks() if ticks else self.server.reply, [b""]):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            if self.server.pause and chunk:
                time.sleep(self.server.pause)

    def _ticks(self):
        while not self.server.stop_ticking.wait(0.002):
            yield b"data: {}\n\n"

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


@contextmanager
def upstream():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url, server.pause = f"http://127.0.0.1:{server.server_port}", 0
        server.stop_ticking = threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
