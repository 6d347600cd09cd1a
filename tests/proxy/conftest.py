"""One double and one proxy for each module, since a proxy takes a second to start."""

import pytest
from mitmproxy.version import VERSION

from tests.double import Provider, serve
from tests.rig import Client, wireprune_serve


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except Exception as error:
        if item.get_closest_marker("mitmproxy_contract"):
            error.add_note(
                f"This test rests on the private API of mitmproxy {VERSION}. If that version is new, "
                "adapt proxy/stream.py and proxy/websocket.py to it before raising the pin in pyproject.toml."
            )
        raise


@pytest.fixture(scope="module")
def server():
    with serve(Provider()) as server:
        yield server


@pytest.fixture
def provider(server):
    server.provider = Provider()
    return server.provider


@pytest.fixture(scope="module")
def proxy(server, tmp_path_factory):
    with wireprune_serve(tmp_path_factory.mktemp("home"), "--host", "ollama.test", server=server) as proxy:
        yield proxy
    assert "internal" not in proxy.output


@pytest.fixture
def client(proxy, provider):
    with Client(proxy) as client:
        yield client
