"""One loopback port that speaks HTTP, HTTPS and CONNECT. It never opens a connection of its own."""

import socketserver
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

from tests.double.certificates import Authority
from tests.double.connection import Connection


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, provider, directory):
        super().__init__(("127.0.0.1", 0), Connection)
        self.provider = provider
        self.authority = Authority(directory)
        self.ca_file = str(self.authority.ca_file)
        self.port = self.server_address[1]
        self.url = self.proxy_url = f"http://127.0.0.1:{self.port}"
        self.tls_url = f"https://localhost:{self.port}"
        self.connect_targets = []  # The "host:port" of each CONNECT.
        self.proxy_logins = []  # The proxy-authorization header of each CONNECT.
        self.http2 = False  # Whether new TLS connections may use it.
        self.http_versions = []  # "1.1" or "2", for each request.
        self.failing_handshakes = 0  # So many of the next TLS handshakes are hung up on.
        self.dead_hosts = set()  # A CONNECT to one of these fails.
        self.abandoned = []  # Each Answer whose client left while a gate held it.
        self.connections = set()
        self.closing = threading.Event()


@contextmanager
def serve(provider):
    with tempfile.TemporaryDirectory() as directory, Server(provider, Path(directory)) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
            thread.join()
            for connection in list(server.connections):
                connection.hang_up()
