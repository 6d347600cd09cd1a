import socket

import pytest

from tests.agents.agents import Agent
from tests.agents.conversation import Conversation
from tests.double import Provider, serve


def pytest_make_parametrize_id(val):
    return val.name if isinstance(val, Agent) else None


@pytest.fixture(scope="session", autouse=True)
def _only_loopback():
    names = {name for _, name in socket.if_nameindex()}
    # A kernel with tunnel modules loaded puts their idle devices in every namespace.
    if names - {"lo", "tunl0", "sit0", "ip6tnl0", "gre0", "gretap0", "erspan0", "ip6gre0", "ip_vti0", "ip6_vti0"}:
        pytest.exit("Real agents call home. Start these tests with `make test-agents`, which cuts them off.", 1)


@pytest.fixture
def conversation(agent, tmp_path):
    with serve(Provider()) as server:
        yield Conversation(agent, server, tmp_path)
