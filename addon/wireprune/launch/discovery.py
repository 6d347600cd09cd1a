"""How other commands learn that `wireprune serve` is on a port, and of its gateways.

`serve` writes its process id to a file in the state folder. The file is trusted while that process listens on the port.
"""

import json
import os
from contextlib import suppress
from pathlib import Path

import psutil

from wireprune.support import places


def _path(folder: Path, port: int) -> Path:
    return folder / "ports" / f"{port}.json"


def announce(folder: Path, port: int, hosts: list[str]) -> None:
    with suppress(OSError):  # a state folder that can't be written has its own warning
        places.write_private(_path(folder, port), json.dumps({"pid": os.getpid(), "hosts": hosts}).encode())


def gateways_at(folder: Path, port: int) -> list[str] | None:
    """The gateway hosts of the `serve` on this port, or None if none that uses this state folder is there."""
    with suppress(OSError, ValueError, LookupError, TypeError, psutil.Error):
        announced = json.loads(_path(folder, port).read_bytes())
        sockets = psutil.Process(announced["pid"]).net_connections("tcp")
        if any(each.status == psutil.CONN_LISTEN and each.laddr[1:2] == (port,) for each in sockets):
            return list(announced["hosts"])
    return None
