"""Where wireprune keeps its files."""

import os
import tempfile
from pathlib import Path

import platformdirs


def state_folder() -> Path:
    return platformdirs.user_state_path("wireprune")


def config_file() -> Path:
    return platformdirs.user_config_path("wireprune") / "config.json"


def make_private(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def write_private(path: Path, content: bytes) -> None:
    """Writes a file atomically, readable by this user alone."""
    descriptor, scratch = tempfile.mkstemp(dir=make_private(path.parent))
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        os.replace(scratch, path)
    finally:
        Path(scratch).unlink(missing_ok=True)
