"""Looks for a leak in a proxy that runs under `metered.py`."""

import signal
import sys
from typing import NamedTuple

import psutil

from tests.rig import ROOT
from tests.rig.watching import wait_until

MAX_BYTES_PER_REQUEST = 256
MAX_RESIDENT_GROWTH = 1.1  # over the second half of the run


class Reading(NamedTuple):
    requests: int
    in_use: int
    resident: int
    resident_with_caches: int


class LeakMeter:
    def __init__(self, path, planted_bytes=0):
        self.readings, self._path = [], path
        self.prefix = sys.executable, "-m", "tests.stress.metered", path, str(planted_bytes)
        self.variables = {"PYTHONPATH": str(ROOT), "PYTHONMALLOC": "malloc"}

    def read(self, proxy, requests):
        """`requests` is how many the proxy has had so far. Its clients must have closed their connections."""
        process = psutil.Process(proxy.process.pid)
        wait_until(lambda: all(each.status == psutil.CONN_LISTEN for each in process.net_connections("tcp")))
        with_caches = process.memory_info().rss
        self._path.write_text("")
        process.send_signal(signal.SIGUSR1)
        in_use = int(wait_until(self._path.read_text))
        self.readings.append(Reading(requests, in_use, process.memory_info().rss, with_caches))

    @property
    def resident_growth(self):
        """This sees what the allocator's count can't: mapped memory, and pages that fragments keep."""
        middle, *later = (each.resident for each in self.readings[len(self.readings) // 2 - 1 :])
        return max(later) / middle

    @property
    def bytes_per_request(self):
        """The first readings don't count, since modules are still being imported and certificates made."""
        first, last = self.readings[len(self.readings) // 3], self.readings[-1]
        return (last.in_use - first.in_use) / max(1, last.requests - first.requests)
