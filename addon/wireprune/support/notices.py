"""Warnings for the user. A cause that comes back with every request is reported once."""

import logging
from collections import deque

from cachetools import FIFOCache

logger = logging.getLogger("wireprune")
_MAX_REMEMBERED = 256


class Notices:
    def __init__(self) -> None:
        self._said = FIFOCache[str, None](_MAX_REMEMBERED)
        self.reported: deque[str] = deque(maxlen=_MAX_REMEMBERED)

    def report(self, line: str) -> None:
        """News that is logged each time, and kept for the summary at exit."""
        self.reported.append(line)
        logger.info("%s", line)

    def warn(self, message: str, *, error: BaseException | None = None) -> None:
        if message not in self._said:
            self._said[message] = None
            logger.warning("wireprune: %s", message, exc_info=error)
