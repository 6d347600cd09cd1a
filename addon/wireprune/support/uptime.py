"""A clock that all processes share and that nobody can set. It starts again when the machine does."""

import sys
import time
from functools import cache
from pathlib import Path


def seconds() -> float:
    """Time asleep counts, since a provider's wait runs on meanwhile."""
    if sys.platform == "win32":
        return time.monotonic()
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.clock_gettime(time.CLOCK_MONOTONIC)


@cache
def boot() -> str:
    """Two readings of `seconds` can be compared only if this was the same for both."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        import psutil

        return str(round(psutil.boot_time() / 10))
