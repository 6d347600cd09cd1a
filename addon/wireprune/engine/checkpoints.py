"""Remembers the answered part of recent histories, as given and as sent.

Almost all of a request was seen one request earlier, and what a target has answered is pinned. So
the next request is only compared with these bytes, and just its last few turns are read.
This is a shortcut alone: a request that doesn't fit it exactly is read whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from cachetools import FIFOCache

from wireprune.model.decisions import Lesson
from wireprune.model.history import Author
from wireprune.model.requests import Counts
from wireprune.model.turns import Attribution
from wireprune.store.store import Epoch
from wireprune.wire.parsing import Parsed

_MAX_BYTES = 6 * 2**20  # the newest history is kept whatever its size
_MAX_HISTORIES = 256
_MAX_TRIES = 4


class Misfit(Exception):
    """The request doesn't go on from the checkpoint after all."""


class Segment(NamedTuple):
    """Entries from one boundary up to the next, with the comma after them."""

    given: bytes
    sent: bytes
    changed: bool  # in more than the white space between entries
    given_trace: bytes
    sent_trace: bytes
    first_turn: int | None  # None for what precedes the first boundary
    counts: Counts  # of all that is before it


@dataclass(frozen=True, slots=True, eq=False)
class Checkpoint:
    target: Author
    session: str
    segments: list[Segment]  # the last holds only the entry that opens it, so it is never skipped
    size: int
    lesson: Lesson


class Resumption(NamedTuple):
    """Where reading starts. With no checkpoint, that is at the start of the history."""

    epoch: Epoch
    start: int | None  # of the history
    checkpoint: Checkpoint | None = None
    skipped: Sequence[Segment] = ()
    offset: int | None = None
    first_turn: int | None = None
    counts: Counts = Counts()

    @property
    def lesson(self) -> Lesson:
        return self.checkpoint.lesson if self.checkpoint else Lesson()

    @property
    def sent(self) -> list[bytes]:
        return [segment.sent for segment in self.skipped]

    @property
    def changed(self) -> bool:
        return any(segment.changed for segment in self.skipped)

    def confirm_owner(self, parsed: Parsed) -> None:
        """Which target a request is for is known only once its end is read."""
        if self.checkpoint and (self.checkpoint.target, self.checkpoint.session) != (parsed.target, parsed.session):
            raise Misfit

    def confirm_turns(self, parsed: Parsed, attribution: Attribution, *, needs_all: bool) -> None:
        if not self.checkpoint:
            return
        turns = [turn.stored for turn in attribution.turns]
        starts_here = turns and turns[0] and turns[0].id == self.first_turn
        is_unbroken = all(a and b and a.id in (b.parent, b.id) for a, b in pairwise(turns))
        if not (starts_here and is_unbroken) or needs_all or parsed.history.has_orphans or parsed.fields.repeats_body:
            raise Misfit


class CheckpointCache:
    def __init__(self) -> None:
        self._kept = FIFOCache[Checkpoint, Checkpoint](_MAX_BYTES, _weight)
        self._epoch: Epoch | None = None

    def find(self, raw: bytes, whole: Resumption) -> list[Resumption]:
        """The longest matches first."""
        if whole.epoch != self._epoch:
            self._kept.clear()
            self._epoch = whole.epoch
        if not whole.start:
            return []
        found = (_resumption(checkpoint, raw, whole, whole.start) for checkpoint in reversed(list(self._kept)))
        return sorted(filter(None, found), key=lambda resumed: resumed.offset or 0, reverse=True)[:_MAX_TRIES]

    def keep(self, checkpoint: Checkpoint, resumed: Resumption) -> None:
        if resumed.epoch == self._epoch and checkpoint.segments:
            if resumed.checkpoint:
                self._kept.pop(resumed.checkpoint, None)
            self._kept[checkpoint] = checkpoint


def _weight(checkpoint: Checkpoint) -> int:
    return min(max(checkpoint.size, _MAX_BYTES // _MAX_HISTORIES), _MAX_BYTES)


def _resumption(checkpoint: Checkpoint, raw: bytes, whole: Resumption, start: int) -> Resumption | None:
    """The last segment that matches shows that a boundary is there, so reading starts with it."""
    count, end = 0, start
    for segment in checkpoint.segments:
        if not raw.startswith(segment.given, end):
            break
        count, end = count + 1, end + len(segment.given)
    if count < 2:
        return None
    *skipped, first = checkpoint.segments[:count]
    return Resumption(whole.epoch, start, checkpoint, skipped, end - len(first.given), first.first_turn, first.counts)
