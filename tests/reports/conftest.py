from typing import NamedTuple

import pytest

from wireprune import cli


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def command(capsys, monkeypatch):
    """`wireprune ...` in this process."""
    monkeypatch.setattr("wireprune.cli.replay._QUIET_S", float("inf"))  # or a busy machine would add a progress line

    def run(*arguments):
        return Ran(cli.main(list(map(str, arguments))), *capsys.readouterr())

    return run
