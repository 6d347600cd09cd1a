"""Remembers the translated start of recent histories, so that only a request's last rounds are translated again.

It is a shortcut alone: what it leads to is byte for byte what translating the whole history gives.
"""

from collections.abc import Hashable
from dataclasses import dataclass

from cachetools import FIFOCache

from wireprune.support.digests import ByteDigest
from wireprune.translation.prompt import Tool
from wireprune.translation.rounds import RoundWriter

MAX_BYTES = 32 * 2**20
_MAX_HISTORIES = 128


@dataclass(slots=True, eq=False)
class Prefix:
    owner: Hashable  # all that its bytes depend on besides the history and the tools
    tools: list[Tool]
    given: ByteDigest  # the pruned history up to the start of a round
    sent: bytes
    writer: RoundWriter  # as it was at that round
    is_unbound: bool  # a later turn called for all its reasoning to be left out


class PrefixCache:
    def __init__(self) -> None:
        self._kept = FIFOCache[Prefix, Prefix](MAX_BYTES, _weight)

    def find(self, owner: Hashable, tools: list[Tool], history: memoryview) -> Prefix | None:
        """The longest that the history starts with."""
        likely = [
            kept
            for kept in self._kept
            if kept.owner == owner and history[: kept.given.end][-len(kept.given.ending) :] == kept.given.ending
        ]
        likely.sort(key=lambda kept: kept.given.end, reverse=True)
        fitting = (kept for kept in likely if kept.given.end < len(history) and kept.tools == tools)
        return next((kept for kept in fitting if kept.given.is_in(history)), None)

    def keep(self, prefix: Prefix, replaces: Prefix | None) -> None:
        if replaces:
            self._kept.pop(replaces, None)
        if _weight(prefix) <= MAX_BYTES:
            self._kept[prefix] = prefix


def _weight(prefix: Prefix) -> int:
    return len(prefix.sent) + MAX_BYTES // _MAX_HISTORIES  # the second term stands for the tools
