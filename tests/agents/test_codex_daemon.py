"""Codex's interface leaves its requests to a shared daemon, which keeps the variables it was started with."""

import pytest

from tests.agents.conversation import text_of
from tests.agents.interfaces import CODEX_TYPED
from tests.agents.sitting import Sitting
from tests.double import Provider, serve
from tests.rig.watching import wait_until

A, B = CODEX_TYPED.agent.models
DAEMON = "--managed-daemon"
WRAPPED = f"sh -c 'codex -m {A}'"


@pytest.fixture
def sitting(tmp_path):
    with serve(Provider()) as server:
        sitting = Sitting(CODEX_TYPED, server, tmp_path)
        yield sitting
        sitting.close()


def switch_once(sitting):
    """Returns A's listing, and the request that B gets first."""
    (listing,) = sitting.ask().listings
    sitting.switch(B)
    return listing, sitting.ask().requests[0]


def test_twice_with_other_settings_and_then_plain(sitting):
    sitting.start()
    listing, request = switch_once(sitting)
    assert listing.middle in text_of(request) and not request.foreign_calls
    assert "left running" not in sitting.quit()

    sitting.start("wireprune run --set mode=drop --")
    listing, request = switch_once(sitting)
    assert listing.token not in text_of(request)
    sitting.quit()
    assert sitting.proxies() == []

    sitting.start(wrapper="")
    assert sitting.ask().statuses == [200, 200]


def test_a_daemon_that_was_up_without_the_proxy(sitting):
    sitting.start(wrapper="")
    sitting.ask()
    sitting.quit()
    (daemon,) = sitting.processes(DAEMON)

    sitting.start()
    _, request = switch_once(sitting)
    assert "[end of result]" in text_of(request) and not request.foreign_calls
    sitting.quit()
    assert sitting.processes(DAEMON) == [daemon]

    sitting.terminal.type(f"clear; wireprune run -- {WRAPPED}")
    sitting.terminal.wait_for(f"a codex daemon (pid {daemon.pid}) is already running without this proxy")


def test_a_daemon_that_a_wrapped_codex_starts_keeps_its_proxy(sitting):
    sitting.start(command=WRAPPED)
    sitting.ask()
    screen = sitting.quit()
    (daemon,), (proxy,) = sitting.processes(DAEMON), sitting.proxies()
    assert f"codex (pid {daemon.pid})" in screen and f"The proxy (pid {proxy.pid}) stays" in screen

    sitting.start(wrapper="")
    assert not switch_once(sitting)[1].foreign_calls
    sitting.quit()

    for process in sitting.processes("app-server"):  # The daemon and its updater.
        process.terminate()
    wait_until(lambda: not sitting.proxies())
