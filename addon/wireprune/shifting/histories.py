"""Adapts a history to a target, and caches the result.

The steps fold system messages into user text, put a filler between a tool result and a prompt ("bridging"), rename
roles, and put notes in place of images.

No step looks across the end of an assistant's entry. So a history is cut there into segments, and one that was fitted
for an earlier request is only compared with its digest. The bytes are the same with or without the cache.
"""

from collections.abc import Buffer, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from cachetools import FIFOCache

from wireprune.catalog.shifting import adaptation_row
from wireprune.model.history import Role
from wireprune.model.shifts import Adaptation
from wireprune.shifting import images, messages, ordering
from wireprune.support import jsonio
from wireprune.support.digests import ByteDigest
from wireprune.support.jsonio import Json, string
from wireprune.wire import body as bodies
from wireprune.wire.body import Slice
from wireprune.wire.dialects import DIALECTS

MAX_BYTES = 16 * 2**20
_MAX_HISTORIES, _MAX_TRIES = 128, 4
_SEGMENT_BYTES = 2**15  # so that an edit near the end, such as a moved cache marker, costs little
_SEGMENT_OVERHEAD = 400
_FINE_SEGMENTS, _COARSE_BYTES = 4, 2**17


class Steps(NamedTuple):
    dialect: str
    folds: Adaptation | None = None  # the adaptation that says how
    bridges: bool = False
    roles: tuple[tuple[str, str], ...] = ()  # each with what it becomes, in order
    notes_images: bool = False

    @property
    def are_none(self) -> bool:
        return not (self.folds or self.bridges or self.roles or self.notes_images)


class _Segment(NamedTuple):
    given: ByteDigest  # with the comma before it
    sent: bytes | None  # None: as given
    is_changed: bool  # in more than the white space between entries
    effects: tuple[Json, ...]
    changes: frozenset[str]


@dataclass(frozen=True, slots=True, eq=False)
class _Cached:
    steps: Steps
    segments: list[_Segment]


class FittedHistory(NamedTuple):
    pieces: Sequence[Buffer]
    effects: Sequence[Json] = ()  # the folded system messages that do more than instruct
    changes: frozenset[str] = frozenset()  # for the user


class Histories:
    def __init__(self) -> None:
        self._cache = FIFOCache[_Cached, _Cached](MAX_BYTES, _weight)

    def fit(self, history: memoryview, steps: Steps, *, rejoins: bool = False) -> FittedHistory:
        """`history` is what stands between the brackets. `rejoins` removes the white space between entries anyway."""
        if steps.are_none:
            return FittedHistory([history])
        segments = self._cached_start(history, steps)
        *closed, end = _segments(history, segments[-1].given.end if segments else 0, steps)
        if segments := _coarse(segments + closed, history):
            cached = _Cached(steps, segments)
            self._cache[cached] = cached
        segments = [*segments, end]
        if not (rejoins or steps.bridges or any(segment.is_changed for segment in segments)):
            return FittedHistory([history])
        return _fitted(segments, history)

    def _cached_start(self, history: memoryview, steps: Steps) -> list[_Segment]:
        """The longest run of cached segments that this history starts with. Last bytes rule out most cheaply."""

        def ends_alike(segment: _Segment) -> bool:
            given = segment.given
            return history[given.end - len(given.ending) : given.end] == given.ending

        likely = [cached for cached in self._cache if ends_alike(cached.segments[0]) and cached.steps == steps]
        if len(likely) > 1:
            likely.sort(key=lambda cached: sum(1 for _ in takewhile(ends_alike, cached.segments)))
        for cached in reversed(likely[-_MAX_TRIES:]):
            if segments := list(takewhile(lambda segment: segment.given.is_in(history), cached.segments)):
                if len(segments) >= len(cached.segments) - 1:  # it goes on from that history, and is no fork of it
                    del self._cache[cached]
                return segments
        return []


def _segments(history: memoryview, start: int, steps: Steps) -> Iterator[_Segment]:
    """All but the last end with an assistant's entry."""
    rest = bytes(history[start:]) + b"]"
    entries = bodies.entries_from(rest, len(rest) - len(rest.lstrip(b", \t\r\n")))
    dialect, base, first = DIALECTS[steps.dialect], start, 0
    cuts = [index for index, entry in enumerate(entries) if dialect.read(entry.node).role is Role.ASSISTANT]
    for index in cuts:
        end = base + entries[index].offset + len(entries[index].raw)
        if end - start >= _SEGMENT_BYTES or index == cuts[-1]:
            yield _segment(history, start, end, entries[first : index + 1], steps)
            start, first = end, index + 1
    yield _segment(history, start, len(history), entries[first:], steps)


def _segment(history: memoryview, start: int, end: int, given: Sequence[Slice], steps: Steps) -> _Segment:
    changes: set[str] = set()
    entries: Sequence[Slice] = [_fitted_entry(entry, steps, changes) for entry in given]
    effects, is_changed = tuple[Json, ...](), bool(changes)
    row = adaptation_row(steps.folds, steps.dialect) if steps.folds else None
    if row and any(messages.needs_folding(entry.raw, row) for entry in entries):
        effects, is_changed = messages.effects(entries, row), True
        entries = messages.folded(entries, row)
    pieces = list(ordering.bridged(entries, DIALECTS[steps.dialect])) if steps.bridges else [e.raw for e in entries]
    sent = b",".join([b"", *pieces] if start else pieces)
    digest = ByteDigest.of(history, start, end)
    is_same = len(sent) == end - start and sent == bytes(digest.within(history))
    return _Segment(digest, None if is_same else sent, is_changed, effects, frozenset(changes))


def _coarse(segments: list[_Segment], history: memoryview) -> list[_Segment]:
    """Each request adds a segment, and few are quicker to check than many. So the older ones are joined, in batches."""
    if sum(map(_is_small, segments[-2 * _FINE_SEGMENTS :])) < 2 * _FINE_SEGMENTS:
        return segments
    runs: list[list[_Segment]] = []
    for segment in segments[:-_FINE_SEGMENTS]:
        if runs and runs[-1][-1].given.end - runs[-1][0].given.start < _COARSE_BYTES:
            runs[-1].append(segment)
        else:
            runs.append([segment])
    return [*(_joined(run, history) if len(run) > 1 else run[0] for run in runs), *segments[-_FINE_SEGMENTS:]]


def _is_small(segment: _Segment) -> bool:
    return segment.given.end - segment.given.start < _COARSE_BYTES


def _joined(run: list[_Segment], history: memoryview) -> _Segment:
    whole = _fitted(run, history)
    return _Segment(
        given=ByteDigest.of(history, run[0].given.start, run[-1].given.end),
        sent=None if all(segment.sent is None for segment in run) else b"".join(whole.pieces),
        is_changed=any(segment.is_changed for segment in run),
        effects=tuple(whole.effects),
        changes=whole.changes,
    )


def _fitted(segments: list[_Segment], history: memoryview) -> FittedHistory:
    return FittedHistory(
        [segment.given.within(history) if segment.sent is None else segment.sent for segment in segments],
        [effect for segment in segments for effect in segment.effects],
        frozenset().union(*(segment.changes for segment in segments)),
    )


def _fitted_entry(entry: Slice, steps: Steps, changes: set[str]) -> Slice:
    node = entry.node
    for old, new in steps.roles:
        if string(node, "role") == old:
            node = {**node, "role": new}
            changes.add(f"with the role `{new}` for `{old}`")
    if steps.notes_images and b"image" in entry.raw and (noted := images.noted(node)) != node:
        node = noted
        changes.add("with a note in place of each image")
    return entry if node is entry.node else Slice(node, jsonio.dumps(node), entry.offset)


def _weight(cached: _Cached) -> int:
    """Capped at half the cache, so that a huge history is cached and leaves room for others."""
    size = sum([len(segment.sent or b"") + _SEGMENT_OVERHEAD for segment in cached.segments])
    return min(max(size, MAX_BYTES // _MAX_HISTORIES), MAX_BYTES // 2)
