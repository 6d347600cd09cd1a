"""Remembers the answered part of recent histories: digests of what was given, and what was sent where that differed.

Almost all of a request was seen one request earlier, and what a target has answered is pinned. So
the next request is only compared with these digests, and just its last few turns are read.
This is a shortcut alone: a request that doesn't fit it exactly is read whole.
"""

from collections.abc import Buffer, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from cachetools import FIFOCache

from wireprune.model.decisions import FormatOverrides
from wireprune.model.history import Author
from wireprune.model.requests import Counts
from wireprune.model.turns import Attribution
from wireprune.store.session_map import SessionMap
from wireprune.store.store import Epoch
from wireprune.support.digests import ByteDigest
from wireprune.wire import checksums
from wireprune.wire.parsing import Incoming, Parsed

MAX_BYTES = 40 * 2**20
_MAX_HISTORIES = 256
_MAX_TRIES = 4


class CheckpointMismatch(Exception):
    """The request doesn't go on from the checkpoint after all."""


class Segment(NamedTuple):
    """Entries from one boundary up to the next, with the comma after them."""

    given: ByteDigest
    sent: bytes | None  # None: as given
    changed: bool  # it differs from what was given in more than white space between entries
    given_trace: bytes
    sent_trace: bytes
    first_turn: int | None  # None for what precedes the first boundary
    counts: Counts  # of all that is before it
    rounds: tuple[int, ...] = ()  # the turn of each, or 0 for one that has several


@dataclass(slots=True, eq=False)
class Checkpoint:
    target: Author
    session: str
    segments: list[Segment]  # the last holds only the entry that opens it, so it is never skipped
    turns: frozenset[int]
    epoch: int  # the latest epoch in which its turns and their pins were known to be unchanged
    values: int  # its request held no more JSON values than this
    overrides: FormatOverrides


class Resumption(NamedTuple):
    """Where reading starts. With no checkpoint, that is at the start of the history."""

    epoch: Epoch
    start: int | None  # of the history
    checkpoint: Checkpoint | None = None
    skipped: Sequence[Segment] = ()
    offset: int | None = None
    first_turn: int | None = None
    counts: Counts = Counts()

    def sent(self, raw: bytes) -> Iterator[Buffer]:
        history = memoryview(raw)[self.start :]
        return (segment.given.within(history) if segment.sent is None else segment.sent for segment in self.skipped)

    @property
    def changed(self) -> bool:
        return any(segment.changed for segment in self.skipped)

    @property
    def skipped_entries(self) -> int:
        return sum(len(segment.given_trace) for segment in self.skipped) // checksums.WIDTH

    @property
    def overrides(self) -> FormatOverrides:
        return self.checkpoint.overrides if self.checkpoint else FormatOverrides()

    @property
    def values(self) -> int:
        return self.checkpoint.values if self.checkpoint else 0

    def rounds_for(self, parsed: Parsed) -> list[int]:
        """Which turns the skipped rounds are, if this is another model's checkpoint of the same conversation."""
        owner, target = self.checkpoint, parsed.target
        if (
            owner
            and owner.target != target
            and (owner.target.dialect, owner.session) == (target.dialect, parsed.session)
        ):
            return [turn for segment in self.skipped for turn in segment.rounds]
        return []

    def confirm_owner(self, parsed: Parsed) -> None:
        """Which target a request is for is known only once its end is read."""
        if self.checkpoint and (self.checkpoint.target, self.checkpoint.session) != (parsed.target, parsed.session):
            raise CheckpointMismatch

    def confirm_turns(self, parsed: Parsed, attribution: Attribution, *, needs_all: bool) -> None:
        if not self.checkpoint:
            return
        turns = [turn.stored for turn in attribution.turns]
        # What follows a filler may be a reply to the turn before it, which was skipped.
        starts_here = turns and turns[0] and turns[0].id == self.first_turn and not turns[0].may_be_filler
        is_unbroken = all(a and b and a.id in (b.parent, b.id) for a, b in pairwise(turns))
        if not (starts_here and is_unbroken) or needs_all or parsed.history.has_orphans or parsed.fields.repeats_body:
            raise CheckpointMismatch


class CheckpointCache:
    def __init__(self) -> None:
        self._kept = FIFOCache[Checkpoint, Checkpoint](MAX_BYTES, _weight)
        self._map = 0  # which session map the checkpoints' turn ids belong to

    def find(self, incoming: Incoming, whole: Resumption, session_map: SessionMap) -> Iterator[Resumption]:
        """The longest matches first."""
        if whole.epoch.map != self._map:
            self._kept.clear()
            self._map = whole.epoch.map
        if not whole.start:
            return
        raw, matched = incoming.raw, {} if incoming.matched is None else incoming.matched
        history = memoryview(raw)[whole.start :]
        likely = filter(None, (_likely(kept, raw, whole.start) for kept in reversed(list(self._kept))))
        for checkpoint, segments in sorted(likely, key=lambda match: match[1][-1].given.start, reverse=True)[
            :_MAX_TRIES
        ]:
            if (count := matched.get(checkpoint)) is None:
                misses = (n for n, segment in enumerate(segments) if not segment.given.is_in(history))
                count = matched[checkpoint] = next(misses, len(segments))
            if count > 1 and self._stands(checkpoint, whole.epoch.number, session_map):
                # The last segment that matches shows that a boundary is there, so reading starts with it.
                *skipped, first = segments[:count]
                offset = whole.start + first.given.start
                yield Resumption(whole.epoch, whole.start, checkpoint, skipped, offset, first.first_turn, first.counts)

    def keep(self, checkpoint: Checkpoint, resumed: Resumption) -> None:
        if resumed.epoch.map == self._map and checkpoint.segments:
            if resumed.checkpoint:
                self._kept.pop(resumed.checkpoint, None)
            self._kept[checkpoint] = checkpoint

    def _stands(self, checkpoint: Checkpoint, epoch: int, session_map: SessionMap) -> bool:
        if checkpoint.epoch != epoch and not session_map.are_unchanged(checkpoint.turns, since=checkpoint.epoch):
            del self._kept[checkpoint]
            return False
        checkpoint.epoch = epoch
        return True


def _weight(checkpoint: Checkpoint) -> int:
    """A checkpoint's size, capped at half the cache so that a huge one is kept and leaves room for others."""
    size = sum([len(segment.sent) for segment in checkpoint.segments if segment.sent]) + 100 * len(checkpoint.turns)
    return min(max(size, MAX_BYTES // _MAX_HISTORIES), MAX_BYTES // 2)


def _likely(checkpoint: Checkpoint, raw: bytes, start: int) -> tuple[Checkpoint, list[Segment]] | None:
    """The leading segments whose last bytes match the request. That rules out most checkpoints cheaply."""
    count = 0
    for segment in checkpoint.segments:
        if not raw.startswith(segment.given.ending, start + segment.given.end - len(segment.given.ending)):
            break
        count += 1
    return (checkpoint, checkpoint.segments[:count]) if count > 1 else None
