import os

import pytest

from wireprune.catalog.presets import PRESETS
from wireprune.cli import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `wireprune` in this process, in a fresh home with no keys and no proxy."""
    of_presets = {name for preset in PRESETS for name in (preset.key_env, preset.address_env, preset.gateway_env)}
    for name in list(os.environ):
        if name in of_presets or name.startswith("XDG_") or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))

    def run(*words, status=0):
        got = main(list(map(str, words)))
        said = "".join(capsys.readouterr())
        assert got == status, said
        return said

    return run
