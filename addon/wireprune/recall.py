"""Trimmed results, saved whole for the model to read back. The only conversation text that goes to disk."""

import os
import tempfile
from pathlib import Path

from wireprune import places


def save(path: Path, text: str) -> None:
    if path.exists():
        return
    descriptor, scratch = tempfile.mkstemp(dir=places.make_private(path.parent))  # mode 0600
    with os.fdopen(descriptor, "wb") as file:
        file.write(text.encode(errors="replace"))
    os.replace(scratch, path)
