import pytest

from tests.double import Provider, serve


@pytest.fixture
def provider():
    return Provider()


@pytest.fixture
def server(provider):
    with serve(provider) as server:
        yield server
