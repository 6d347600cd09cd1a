"""Where wireprune keeps its files."""

from pathlib import Path

import platformdirs


def state_folder() -> Path:
    return platformdirs.user_state_path("wireprune")


def config_file() -> Path:
    return platformdirs.user_config_path("wireprune") / "config.json"


def make_private(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
