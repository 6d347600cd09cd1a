"""An HTTP client for simulated agents. It keeps its connections open, and leaves the bytes of a reply as they came."""

import http.client
import ssl
from urllib.parse import urlsplit


class Client:
    def __init__(self, proxy=None):
        self._proxy, self._connections = proxy, {}
        self._trust = None

    def open(self, method, url, headers, body):
        """The reply, as yet unread."""
        parts = urlsplit(url)
        if parts.netloc not in self._connections:
            self._connections[parts.netloc] = self._connect(parts)
        connection = self._connections[parts.netloc]
        whole_url = self._proxy and parts.scheme == "http"
        connection.request(method, url if whole_url else url.partition(parts.netloc)[2], body, headers)
        return connection.getresponse()

    def send(self, method, url, headers, body):
        response = self.open(method, url, headers, body)
        try:
            content = response.read()
        except http.client.IncompleteRead as cut:
            content = cut.partial
            self.close()
        return response.status, dict(response.headers), content

    def close(self):
        while self._connections:
            self._connections.popitem()[1].close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _connect(self, parts):
        address = f"127.0.0.1:{self._proxy.port}" if self._proxy else parts.netloc
        if parts.scheme == "http":
            return http.client.HTTPConnection(address, timeout=120)
        self._trust = self._trust or ssl.create_default_context(cafile=self._proxy.ca_file)
        connection = http.client.HTTPSConnection(address, timeout=120, context=self._trust)
        connection.set_tunnel(parts.hostname, parts.port or 443)
        return connection
