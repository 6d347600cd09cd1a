from functools import partial

import pytest

from tests.translation.shifted import KEY, Shifted


@pytest.fixture
def shifted(wire, monkeypatch):
    monkeypatch.setenv("SPARE_KEY", KEY)
    return partial(Shifted, wire)
