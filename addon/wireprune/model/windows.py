"""A model's context window, and whether a history fits it."""

from enum import IntEnum, auto
from typing import NamedTuple

_USUAL_REPLY = 4096  # tokens


class Window(NamedTuple):
    tokens: int
    is_certain: bool  # the user or the server gave it; a price list may be out of date, or know no beta
    max_output: int | None = None

    @property
    def room(self) -> int:
        """The tokens that a prompt may take, so that the reply fits too."""
        return self.tokens - min(self.max_output or _USUAL_REPLY, self.tokens // 4)


class WindowFit(IntEnum):
    """Ordered from best to worst."""

    WHOLE = auto()  # as pruning leaves it
    CUT = auto()
    TOO_LONG = auto()  # even without its old results
