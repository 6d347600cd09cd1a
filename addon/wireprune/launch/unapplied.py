"""How `status` and `doctor` learn that a running proxy has refused a change to its config file.

Under `wireprune run` the agent has the screen, so the log is read only at exit. The proxy therefore leaves the reason
in the state folder, in a file named after its process id. The file is trusted while that process lives.
"""

import os
from contextlib import suppress
from pathlib import Path

from wireprune.support import places

_FOLDER = "unapplied"


def note(state: Path, reason: str) -> None:
    with suppress(OSError):  # a state folder that can't be written has its own warning
        places.write_private(state / _FOLDER / str(os.getpid()), reason.encode())


def clear(state: Path) -> None:
    with suppress(OSError):
        (state / _FOLDER / str(os.getpid())).unlink()


def reasons(state: Path) -> dict[int, str]:
    """By the process id of each running proxy whose latest change was refused."""
    found = {}
    for path in (state / _FOLDER).glob("*"):
        import psutil  # only now, since `status` runs at every prompt

        with suppress(OSError, ValueError, psutil.Error):
            pid = int(path.name)
            # A process that began after the file was written has only inherited the id. Its clock is coarse.
            if psutil.Process(pid).create_time() < path.stat().st_mtime + 1:
                found[pid] = path.read_text("utf-8")
    return found
