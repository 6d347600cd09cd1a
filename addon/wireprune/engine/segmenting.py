"""Cuts an answered request into the segments of a checkpoint."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from wireprune.engine.checkpoints import Checkpoint, Segment
from wireprune.engine.prepared import Prepared
from wireprune.model.history import parts_of
from wireprune.model.requests import Counts

_FINE_SEGMENTS = 8  # older entries are one segment: agents move markers and rewind near the end


class _Edge(NamedTuple):
    given: int  # an index into the entries that were read
    sent: int  # and into the view
    first_turn: int | None
    counts: Counts


def checkpoint_of(prepared: Prepared, turn_ids: Sequence[int]) -> Checkpoint:
    """`turn_ids` has one for each of its turns, which are all stored by now."""
    edges = _edges(prepared, turn_ids)
    segments = [*prepared.resumed.skipped, *(_segment(prepared, start, end) for start, end in pairwise(edges))]
    if segments:
        last = edges[-1]
        opening = prepared.parsed.entries[last.given].raw
        segments.append(Segment(opening, b"", False, b"", b"", last.first_turn, last.counts))
    size = len(prepared.given) + len(prepared.body or b"")
    return Checkpoint(prepared.target, prepared.parsed.session, segments, size, prepared.plan.lesson)


def _edges(prepared: Prepared, turn_ids: Sequence[int]) -> list[_Edge]:
    positions = {entry: index for index, entry in enumerate(prepared.parsed.entries)}
    turns = zip(prepared.attribution.turns, turn_ids, strict=True)
    sole_turns = {turn.round: id_ for turn, id_ in turns if len(turn.parts) == len(parts_of(turn.round.said))}
    edges = [
        _Edge(positions[boundary.round.said[0]], boundary.position, sole_turns[boundary.round], boundary.counts)
        for boundary in prepared.view.boundaries
        if boundary.round in sole_turns and positions[boundary.round.said[0]]
    ]
    return [_Edge(0, 0, prepared.resumed.first_turn, prepared.resumed.counts), *edges[-_FINE_SEGMENTS:]]


def _segment(prepared: Prepared, start: _Edge, end: _Edge) -> Segment:
    entries, in_given, in_sent = prepared.parsed.entries, slice(start.given, end.given), slice(start.sent, end.sent)
    given = prepared.given[entries[start.given].offset : entries[end.given].offset]
    raws = [entry.raw for entry in prepared.view.entries[in_sent]]
    sent = b",".join([*raws, b""])
    return Segment(
        given=given,
        sent=given if sent == given else sent,  # one copy where they are equal
        changed=raws != [entry.raw for entry in entries[in_given]],
        given_trace=b"".join(prepared.tracing.given[in_given]),
        sent_trace=b"".join(prepared.tracing.sent[in_sent]),
        first_turn=start.first_turn,
        counts=start.counts,
    )
