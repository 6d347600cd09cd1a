"""A host that takes a connection and then says nothing, over real sockets."""

import http.client
import json
import socket
from contextlib import closing
from pathlib import Path

import pytest

from tests.double import Provider, serve
from tests.rig import mitmdump, processes

pytestmark = pytest.mark.mitmproxy_contract
BODY = json.dumps({"model": "claude-opus-5-6", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello."}]})


@pytest.fixture
def silent():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        yield listener


@pytest.fixture
def spare():
    with serve(Provider()) as server:
        yield server


@pytest.fixture
def proxy(request, silent, spare, tmp_path, monkeypatch):
    bare = processes.bare_environment
    monkeypatch.setattr(processes, "bare_environment", lambda home: bare(home) | {"SPARE_KEY": "sk-spare-0123456789"})
    target = {
        "model": "qwen3",
        "dialect": "anthropic",
        "url": spare.url,
        "key_env": "SPARE_KEY",
        "context_window": 9999,
    }
    shift = json.dumps({"targets": {"spare": target}, "fallback": [{"use": "spare"}]})
    mode = f"reverse:{request.param}://127.0.0.1:{silent.getsockname()[1]}"
    script = Path(__file__).with_name("quick_timeouts.py")
    with mitmdump(tmp_path, "-s", script, "--mode", mode, "--set", f"wireprune_shift={shift}") as proxy:
        yield proxy


def ask(proxy):
    line = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=60)
    line.request("POST", "/v1/messages", BODY, {"x-api-key": "dummy-key", "anthropic-version": "2023-06-01"})
    return closing(line)


@pytest.mark.parametrize("proxy", ["https"], indirect=True)
def test_a_handshake_that_never_ends_falls_back(proxy, spare):
    with ask(proxy) as line:
        assert line.getresponse().status == 200
    assert [entry.model for entry in spare.provider.ledger] == ["qwen3"]


@pytest.mark.parametrize("proxy", ["http"], indirect=True)
def test_a_request_that_the_agent_gave_up_on_twice_goes_to_a_target_with_a_key(proxy, silent):
    for _ in range(2):
        with ask(proxy):
            upstream, _ = silent.accept()
            upstream.recv(1)
        with upstream:
            while upstream.recv(4096):
                pass
    with ask(proxy) as line:
        assert line.getresponse().status == 200
