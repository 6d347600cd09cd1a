"""`wireprune run` sees a local model server with no flag. The usual ports are swapped for this test's own."""

import re
import socket
import subprocess
import sys

import pytest

from tests.rig import wireprune
from tests.rig.watching import wait_until
from wireprune.catalog.local import BY_PORT
from wireprune.catalog.routes import RouteTable
from wireprune.launch import local_servers, network


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.setblocking(False)
        yield listening


def usual_port(monkeypatch, listener, **changes):
    port = listener.getsockname()[1]
    monkeypatch.setattr(local_servers, "SERVERS", [BY_PORT[11434].model_copy(update={"port": port, **changes})])
    return port


def test_loopback_is_proxied_only_while_there_is_a_server_to_see(monkeypatch, listener):
    port = usual_port(monkeypatch, listener)
    assert local_servers.running() == [f"localhost:{port}"]
    assert network.variables({}, 1, local_servers.running())["NO_PROXY"] == ""
    with pytest.raises(BlockingIOError):
        listener.accept()  # nothing has contacted it
    listener.close()
    variables = network.variables({}, 1, local_servers.running())
    assert "localhost" in variables["NO_PROXY"]
    assert "HTTP_PROXY" not in variables


def test_a_port_that_other_programs_use_needs_the_servers_process(monkeypatch, listener, tmp_path):
    program = tmp_path / f"server-{listener.getsockname()[1]}.py"
    program.write_text("input()")
    port = usual_port(monkeypatch, listener, process=re.compile(program.name))
    assert local_servers.running() == []
    with subprocess.Popen([sys.executable, program], stdin=subprocess.PIPE) as process:
        found = wait_until(local_servers.running)  # a process has no command line in the middle of its exec
        process.communicate(b"\n")
    assert found == [f"localhost:{port}"]


def test_only_model_requests_to_a_servers_own_port_are_read():
    routes = RouteTable([])
    assert routes.route("127.0.0.1", 11434, "/api/chat").is_local
    assert routes.route("localhost", 1234, "/v1/chat/completions").is_local
    assert not routes.route("localhost", 11434, "/api/pull")
    assert not routes.route("localhost", 3000, "/api/chat")
    assert not routes.route("localhost", 8000, "/api/chat")
    assert RouteTable(["localhost:8000"]).route("localhost", 8000, "/v1/chat/completions").is_local


def test_an_installed_server_is_expected_before_it_starts(monkeypatch, listener, tmp_path):
    port = usual_port(monkeypatch, listener)
    listener.close()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert local_servers.expected() == []
    (tmp_path / "ollama").touch(0o700)
    assert local_servers.expected() == [f"localhost:{port}"]


OTHER_TRAFFIC = r"""
import socket, threading, urllib.request
server, stopped = socket.create_server(("127.0.0.1", 0)), socket.socket()
stopped.bind(("127.0.0.1", 0))

def stream():
    global connection  # the reply never ends
    connection, _ = server.accept()
    connection.recv(9999)
    connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: 1\n")

threading.Thread(target=stream).start()
for each in (server, stopped):
    try:
        print(urllib.request.urlopen(f"http://127.0.0.1:{each.getsockname()[1]}/mcp").readline().decode().strip())
    except OSError as error:
        print(type(error).__name__)
"""


def test_other_loopback_traffic_streams_and_a_stopped_server_gets_no_page(listener, tmp_path):
    host = f"localhost:{listener.getsockname()[1]}"
    done = wireprune(tmp_path, "run", "--host", host, "--", sys.executable, "-c", OTHER_TRAFFIC)
    assert done.stdout.splitlines() == ["data: 1", "RemoteDisconnected"]
