"""Other servers on loopback work through the proxy as they do without it."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.rig import wireprune_serve
from tests.rig.processes import Proxy

pytestmark = pytest.mark.mitmproxy_contract

OK = b"HTTP/1.1 200 OK\r\n"
CLOSING = OK + b"Connection: close\r\n"
SIZED = b"content-length: 2\r\n\r\nhi"
TRAILED = b"transfer-encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nx-sum: 1\r\n\r\n"
HINTS = b"HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n"
UPGRADED = b"HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n\x81\x02hi"
ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"


@pytest.fixture(scope="module", params=["direct", "behind a company proxy"])
def proxy(request, tmp_path_factory):
    with socket.socket() as company:  # it never listens, so whatever is sent there fails
        company.bind(("127.0.0.1", 0))
        variables = {} if request.param == "direct" else {"HTTPS_PROXY": f"127.0.0.1:{company.getsockname()[1]}"}
        with wireprune_serve(tmp_path_factory.mktemp("home"), variables=variables) as started:
            yield started


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.settimeout(30)
        yield listening


@contextmanager
def asking(proxy, request, listener):
    """The client's end. PORT in the request is the listener's."""
    with socket.create_connection(("127.0.0.1", proxy.port), timeout=30) as client:
        client.sendall(request.replace(b"PORT", b"%d" % listener.getsockname()[1]))
        yield client


def receives(end, expected):
    end.settimeout(30)
    with end.makefile("rb") as incoming:
        return incoming.read(len(expected)) == expected


@pytest.mark.parametrize(
    ("url", "reply", "relayed"),
    [
        (b"http://localhost", OK + b"connection: keep-alive\r\n" + SIZED, CLOSING + SIZED),
        (b"http://app.localhost", OK + TRAILED, CLOSING + TRAILED),
        (b"http://127.0.0.1", HINTS + OK + SIZED, HINTS + CLOSING + SIZED),
        (b"http://127.0.0.1", OK + b"\r\ndata: 1\n", CLOSING + b"\r\ndata: 1\n"),
        (b"ws://127.0.0.1", UPGRADED, UPGRADED),
    ],
    ids=["plain", "trailer", "interim reply", "endless stream", "websocket"],
)
def test_a_request_and_its_reply_keep_their_bytes(proxy, listener, url, reply, relayed):
    rest = b"/api/chat?a=\xc3\xa9 HTTP/1.1\r\nExpect: 100-continue\r\n%scontent-length: 2\r\n\r\n{}"
    request = b"POST " + url + b":PORT" + rest % b"Proxy-Connection: keep-alive\r\n"
    with asking(proxy, request, listener) as client, listener.accept()[0] as server:
        assert receives(server, b"POST " + rest % b"")
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in reply:
            server.sendall(bytes([byte]))
        assert receives(client, relayed)


def test_in_a_tunnel_the_server_may_speak_first_and_last(proxy, listener):
    request = b"CONNECT localhost:PORT HTTP/1.1\r\n\r\n"
    with asking(proxy, request, listener) as client, listener.accept()[0] as server:
        server.sendall(b"first")
        assert receives(client, ESTABLISHED + b"first")
        client.shutdown(socket.SHUT_WR)
        assert server.recv(1) == b""
        server.sendall(b"last")
        assert receives(client, b"last")


@pytest.mark.parametrize("target", [b"CONNECT 127.0.0.1:PORT", b"GET http://127.0.0.1:PORT/"])
def test_a_stopped_server_gives_no_reply(proxy, target):
    with socket.socket() as stopped:
        stopped.bind(("127.0.0.1", 0))
        with asking(proxy, target + b" HTTP/1.1\r\n\r\n", stopped) as client:
            assert client.recv(99) == b""


def test_a_proxy_with_a_password_still_asks_for_it(tmp_path, listener):
    with (
        wireprune_serve(tmp_path, "--set", "proxyauth=name:word") as proxy,
        asking(proxy, b"GET http://127.0.0.1:PORT/ HTTP/1.1\r\n\r\n", listener) as client,
    ):
        assert receives(client, b"HTTP/1.1 407")


# The proxy, with vLLM's usual port and process swapped for the test's own.
SERVE = """
import re, sys
from wireprune.catalog.local import BY_PORT
from wireprune.launch import local_servers
local_servers.SERVERS = [BY_PORT[8000].model_copy(update={"port": %d, "process": re.compile(%r)})]
from wireprune.cli import main
sys.exit(main())
"""


@pytest.mark.parametrize("has_process", [True, False])
def test_a_server_that_starts_after_the_proxy_is_read(tmp_path, listener, has_process):
    port = listener.getsockname()[1]
    program = tmp_path / f"server-{port}.py"
    program.write_text("input()")
    (tmp_path / "serve.py").write_text(SERVE % (port, program.name if has_process else f"absent-{port}"))
    command = [sys.executable, tmp_path / "serve.py", "serve", "--state", tmp_path / "state", "-p", "0"]
    body = json.dumps({"model": "mine", "messages": [{"role": "user", "content": "Go."}]}).encode()
    head = b"POST http://localhost:PORT/v1/chat/completions HTTP/1.1\r\ncontent-length: %d\r\n\r\n" % len(body)
    with (
        Proxy(command, tmp_path, tmp_path / "state/ca/mitmproxy-ca-cert.pem") as proxy,
        subprocess.Popen([sys.executable, program], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL),
        asking(proxy, head + body, listener) as client,
        listener.accept()[0] as server,
    ):
        assert receives(server, b"POST /v1/chat/completions")
        server.sendall(OK + SIZED)
        assert receives(client, (OK if has_process else CLOSING) + SIZED)
