"""Warnings for the user. A cause that comes back with every request is reported once."""

import logging

logger = logging.getLogger("wireprune")
_MAX_REMEMBERED = 256


class Notices:
    def __init__(self) -> None:
        self._said: dict[str, None] = {}

    def warn(self, message: str, *, error: BaseException | None = None) -> None:
        if message not in self._said:
            self._said[message] = None
            if len(self._said) > _MAX_REMEMBERED:
                del self._said[next(iter(self._said))]
            logger.warning("wireprune: %s", message, exc_info=error)
