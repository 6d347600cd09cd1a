import logging

import pytest

from tests.double import Provider, serve
from tests.rig import Wire

pytest_plugins = ["tests.rig.hangs"]


@pytest.fixture
def provider():
    return Provider(seed=1)


@pytest.fixture
def server(provider):
    with serve(provider) as server:
        yield server


@pytest.fixture
def wire(provider, tmp_path, monkeypatch):
    # The store's pause after a fault follows how long its last try took, which varies with the machine's load.
    monkeypatch.setattr("wireprune.store.store._BACKOFF_FACTOR", 0)
    wire = Wire(provider, tmp_path / "state")
    yield wire
    wire.close()


@pytest.fixture(autouse=True)
def no_hidden_errors(request, caplog):
    """The addon swallows its own errors so that traffic goes on. A test must not."""
    caplog.set_level(logging.INFO, "wireprune")
    yield
    errors = [record for record in caplog.get_records("call") if record.name == "wireprune" and record.exc_info]
    if errors and not request.node.get_closest_marker("internal_error"):
        raise errors[0].exc_info[1]
