import pytest

from tests.shifting.cast import SPARE_KEY


@pytest.fixture(autouse=True)
def spare_key(monkeypatch):
    monkeypatch.setenv("SPARE_KEY", SPARE_KEY)
