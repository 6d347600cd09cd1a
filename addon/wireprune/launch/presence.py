"""How other commands learn that `wireprune serve` is on a port, and of its gateways.

It holds a lock on a file in the state folder. The lock ends with the process, however that dies.
"""

import fcntl
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from wireprune.support import places


def _path(folder: Path, port: int) -> Path:
    return folder / "ports" / str(port)


def announce(folder: Path, port: int, hosts: list[str]) -> TextIO | None:
    """It lasts while the returned file is open. A state folder that can't be written has its own warning."""
    with suppress(OSError):
        places.write_private(path := _path(folder, port), "\n".join(hosts).encode())
        file = path.open(encoding="utf-8")
        fcntl.flock(file, fcntl.LOCK_EX)
        return file
    return None


def gateways_at(folder: Path, port: int) -> list[str] | None:
    """None if no wireprune of this state folder is there."""
    with suppress(OSError), _path(folder, port).open(encoding="utf-8") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read().splitlines()
    return None
