import pytest

from tests.shifting.cast import SPARE_KEY
from wireprune.cli import main


@pytest.fixture(autouse=True)
def spare_key(monkeypatch):
    monkeypatch.setenv("SPARE_KEY", SPARE_KEY)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)

    def run(*words, status=0):
        assert main([*map(str, words), "--state", str(tmp_path / "state")]) == status
        return "".join(capsys.readouterr())

    return run
