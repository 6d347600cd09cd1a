"""The processes that inherited a proxy's variables, and so need it for as long as they live.

They are recognised by the proxy's URL in their environment, so one that wipes or hides its environment is missed.
"""

import time
from collections.abc import Collection

import psutil

_SETTLE_S = 0.2
_POLL_S = 1.0


class Descendants:
    def __init__(self, proxy_url: str, ignored_pids: Collection[int] = ()) -> None:
        self._url, self._ignored = proxy_url, ignored_pids

    def find(self) -> list[psutil.Process]:
        """Lists the live descendants.

        If there are any it scans again, to skip a helper that is about to exit and to catch a daemon that was between
        its forks.
        """
        if self._scan():
            time.sleep(_SETTLE_S)
        return self._scan()

    def wait_for(self, found: list[psutil.Process]) -> None:
        """Blocks until these processes have ended, along with any that they started."""
        while found:
            while any(map(_is_alive, found)):
                time.sleep(_POLL_S)
            found = self.find()

    def _scan(self) -> list[psutil.Process]:
        others = (each for each in psutil.process_iter(["name", "environ"]) if each.pid not in self._ignored)
        return [each for each in others if self._inherited(each) and _is_alive(each)]

    def _inherited(self, process: psutil.Process) -> bool:
        return self._url in (process.info["environ"] or {}).values()


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
