"""Remembers the translated start of recent histories, so that only a request's last rounds are translated again.

It is a shortcut alone: what it leads to is byte for byte what translating the whole history gives.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cachetools import FIFOCache

from wireprune.support.digests import ByteDigest
from wireprune.translation.prompt import Tool
from wireprune.translation.round_writer import RoundWriter

MAX_BYTES = 32 * 2**20
_MAX_HISTORIES, _MAX_SEGMENTS = 128, 32


class Segment(NamedTuple):
    """Whole rounds of the pruned history, and their translation."""

    given: ByteDigest
    sent: bytes


@dataclass(slots=True, eq=False)
class Prefix:
    owner: Hashable  # all that its bytes depend on besides the history and the tools
    tools: list[Tool]
    segments: list[Segment]
    writer: RoundWriter  # as it was after them
    lacks_reasoning: bool  # it was written without the target's reasoning, which the target had refused

    @property
    def end(self) -> int:
        return self.segments[-1].given.end


def extended(prefix: Prefix | None, history: memoryview, end: int, sent: Sequence[bytes]) -> list[Segment]:
    """`sent` is the translation from the prefix's end up to `end`. Few segments are quicker to check than many."""
    segments, start = (prefix.segments, prefix.end) if prefix else ([], 0)
    if len(segments) >= _MAX_SEGMENTS:
        segments, start, sent = [], 0, [*(segment.sent for segment in segments), *sent]
    return [*segments, Segment(ByteDigest.of(history, start, end), b",".join(sent))]


class PrefixCache:
    def __init__(self) -> None:
        self._kept = FIFOCache[Prefix, Prefix](MAX_BYTES, _weight)

    def find(self, owner: Hashable, tools: list[Tool], history: memoryview) -> Prefix | None:
        """The longest that the history starts with."""
        likely = [
            kept for kept in self._kept if kept.owner == owner and _has_same_ending(kept.segments[-1].given, history)
        ]
        for kept in sorted(likely, key=lambda kept: kept.end, reverse=True):
            if kept.tools == tools and all(segment.given.is_in(history) for segment in kept.segments):
                return kept
        return None

    def keep(self, prefix: Prefix, replaces: Prefix | None) -> None:
        if replaces:
            self._kept.pop(replaces, None)
        if _weight(prefix) <= MAX_BYTES:
            self._kept[prefix] = prefix


def _has_same_ending(given: ByteDigest, history: memoryview) -> bool:
    return given.end < len(history) and history[given.end - len(given.ending) : given.end] == given.ending


def _weight(prefix: Prefix) -> int:
    overhead = MAX_BYTES // _MAX_HISTORIES  # covers the tools, and so also limits the number of prefixes
    return overhead + sum(len(segment.sent) for segment in prefix.segments)
