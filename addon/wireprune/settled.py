"""Remembers the answered part of recent histories, as given and as sent.

Almost all of a request was seen one request earlier, and what a target has answered is pinned. So
the next request is only compared with these bytes, and just its last few turns are read.
This is a shortcut alone: a request that doesn't fit it exactly is read whole.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from wireprune.view import Tally

_MAX_BYTES = 6 * 2**20  # the newest history is kept whatever its size
_MAX_HISTORIES = 256
_MAX_TRIES = 4


class Segment(NamedTuple):
    """Entries from one boundary up to the next, with the comma after them."""

    given: bytes
    sent: bytes
    changed: bool  # in more than the white space between entries
    given_trace: bytes
    sent_trace: bytes
    first_turn: int | None  # None for what precedes the first boundary
    tally: Tally  # of all that is before it


@dataclass(slots=True, eq=False)
class Chain:
    owner: Hashable
    segments: list[Segment]  # the last holds only the entry that opens it, so it is never taken as settled
    size: int


class Resumption(NamedTuple):
    chain: Chain
    settled: list[Segment]
    next: Segment  # matches too, which shows that a boundary is here; reading starts with it
    offset: int


class Settled:
    def __init__(self) -> None:
        self._chains: dict[Chain, None] = {}  # oldest first
        self._size = self._epoch = 0

    def find(self, raw: bytes, start: int, epoch: int) -> list[Resumption]:
        """The longest matches first. Which target the request is for is known only once its end is read."""
        if epoch != self._epoch:
            self._chains.clear()
            self._size, self._epoch = 0, epoch
        found = []
        for chain in reversed(self._chains):
            count, offset = 0, start
            for segment in chain.segments:
                if not raw.startswith(segment.given, offset):
                    break
                count, offset = count + 1, offset + len(segment.given)
            if count > 1:
                last = chain.segments[count - 1]
                found.append(Resumption(chain, chain.segments[: count - 1], last, offset - len(last.given)))
        return sorted(found, key=lambda resumption: -resumption.offset)[:_MAX_TRIES]

    def keep(self, chain: Chain, epoch: int, replaces: Chain | None) -> None:
        if epoch != self._epoch or not chain.segments:
            return
        if replaces in self._chains:
            self._drop(replaces)
        self._chains[chain] = None
        self._size += chain.size
        while len(self._chains) > 1 and (self._size > _MAX_BYTES or len(self._chains) > _MAX_HISTORIES):
            self._drop(next(iter(self._chains)))

    def _drop(self, chain: Chain) -> None:
        del self._chains[chain]
        self._size -= chain.size
