"""Where wireprune keeps its files."""

import os
import tempfile
from pathlib import Path

import platformdirs

from wireprune.support.errors import UserError


def state_folder() -> Path:
    return platformdirs.user_state_path("wireprune")


def config_file() -> Path:
    return platformdirs.user_config_path("wireprune") / "config.json"


def typed_path(text: str | Path) -> Path:
    """A path from a flag or a setting, where ~ is the home folder."""
    if "\0" in str(text):
        raise UserError(f"the path {str(text)!r} has a null character. Write / or \\\\ in place of each \\")
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise UserError(f"the path {text} names no user's home folder. For your own, begin it with ~/") from None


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
