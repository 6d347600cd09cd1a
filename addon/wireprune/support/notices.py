"""Warnings for the user. A cause that comes back with every request is reported once."""

import logging
from collections import deque
from pathlib import Path
from traceback import walk_tb

from cachetools import FIFOCache

logger = logging.getLogger("wireprune")
_MAX_REMEMBERED = 256


class Notices:
    def __init__(self) -> None:
        self._warned = FIFOCache[tuple[object, ...], None](_MAX_REMEMBERED)
        self.reported: deque[str] = deque(maxlen=_MAX_REMEMBERED)

    def report(self, line: str) -> None:
        """Logs an event every time it happens, and keeps it for the summary at exit."""
        self.reported.append(line)
        logger.info("%s", line)

    def warn(self, message: str, *, error: BaseException | None = None) -> None:
        """Logs each message once. Errors that were raised by different code count as different, whatever their type."""
        lines = [(frame.f_code.co_filename, line) for frame, line in walk_tb(error.__traceback__ if error else None)]
        key = message, type(error), frozenset(lines)  # not the error's text, which can differ with every request
        if key in self._warned:
            return
        self._warned[key] = None
        if lines:  # `wireprune run` shows no traceback, so the message itself must tell two bugs apart
            file, line = lines[-1]
            message += f". Please report it, with this place: {Path(file).name}:{line}"
        logger.warning("wireprune: %s", message, exc_info=error)
