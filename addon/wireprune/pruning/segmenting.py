"""Cuts an answered request into the segments of a checkpoint."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from wireprune.model.history import Round
from wireprune.model.requests import Counts
from wireprune.pruning.checkpoints import Checkpoint, Segment
from wireprune.pruning.prepared import Prepared
from wireprune.support.digests import ByteDigest

_FINE_SEGMENTS = 4  # agents move markers and rewind near the end
_COARSE_BYTES = 2**18  # older segments are joined until they have this size


class _Edge(NamedTuple):
    given: int  # an index into the entries that were read
    sent: int  # an index into the view
    first_turn: int | None
    counts: Counts
    round: int  # how many rounds come before it


def checkpoint_of(prepared: Prepared, turn_ids: Sequence[int]) -> Checkpoint:
    """`turn_ids` has one for each of its turns, which are all stored by now."""
    resumed, parsed = prepared.resumed, prepared.parsed
    sole_turns: dict[Round, int] = {}
    for turn, id_ in zip(prepared.attribution.turns, turn_ids, strict=True):
        sole_turns[turn.round] = 0 if turn.round in sole_turns else id_
    edges, rounds = _edges(prepared, sole_turns), tuple(sole_turns.values())
    history = memoryview(prepared.given)[parsed.body.start :]
    segments = [*resumed.skipped, *(_segment(prepared, history, rounds, start, end) for start, end in pairwise(edges))]
    if len(segments) > 2 * _FINE_SEGMENTS and _is_small(segments[-2 * _FINE_SEGMENTS]):  # join in batches
        segments[:-_FINE_SEGMENTS] = _coarse(segments[:-_FINE_SEGMENTS], history)
    if segments:
        last, start = edges[-1], segments[-1].given.end
        opening = ByteDigest.of(history, start, start + len(parsed.entries[last.given].raw))
        segments.append(Segment(opening, b"", False, b"", b"", last.first_turn, last.counts))
    turns = resumed.checkpoint.turns.union(turn_ids) if resumed.checkpoint else frozenset(turn_ids)
    epoch, values = resumed.epoch.number, parsed.body.values
    return Checkpoint(prepared.target, parsed.session, segments, turns, epoch, values, prepared.plan.overrides)


def _edges(prepared: Prepared, sole_turns: dict[Round, int]) -> list[_Edge]:
    positions = {entry: index for index, entry in enumerate(prepared.parsed.entries)}
    numbers = {round_: number for number, round_ in enumerate(sole_turns)}
    edges = [
        _Edge(positions[round_.said[0]], position, sole_turns[round_], counts, numbers[round_])
        for round_, position, counts in prepared.view.boundaries
        if sole_turns.get(round_) and positions[round_.said[0]]
    ]
    kept, entries = [_Edge(0, 0, prepared.resumed.first_turn, prepared.resumed.counts, 0)], prepared.parsed.entries
    for edge in edges[:-_FINE_SEGMENTS]:
        if entries[edge.given].offset - entries[kept[-1].given].offset >= _COARSE_BYTES:
            kept.append(edge)
    return kept + edges[-_FINE_SEGMENTS:]


def _segment(prepared: Prepared, history: memoryview, rounds: tuple[int, ...], start: _Edge, end: _Edge) -> Segment:
    entries, in_given, in_sent = prepared.parsed.entries, slice(start.given, end.given), slice(start.sent, end.sent)
    origin, offset = prepared.parsed.body.start, entries[start.given].offset
    given = ByteDigest.of(history, offset - origin, entries[end.given].offset - origin)
    raws = [entry.raw for entry in prepared.view.entries[in_sent]]
    sent = b",".join([*raws, b""])
    return Segment(
        given=given,
        sent=None if len(sent) == given.end - given.start and prepared.given.startswith(sent, offset) else sent,
        changed=raws != [entry.raw for entry in entries[in_given]],
        given_trace=b"".join(prepared.tracing.given[in_given]),
        sent_trace=b"".join(prepared.tracing.sent[in_sent]),
        first_turn=start.first_turn,
        counts=start.counts,
        rounds=rounds[start.round : end.round],
    )


def _is_small(segment: Segment) -> bool:
    return segment.given.end - segment.given.start < _COARSE_BYTES


def _coarse(segments: list[Segment], history: memoryview) -> list[Segment]:
    joined = segments[:1]
    for segment in segments[1:]:
        if _is_small(joined[-1]):
            segment = _joined(joined.pop(), segment, history)
        joined.append(segment)
    return joined


def _joined(first: Segment, second: Segment, history: memoryview) -> Segment:
    sent = [each.given.within(history) if each.sent is None else each.sent for each in (first, second)]
    return Segment(
        given=ByteDigest.of(history, first.given.start, second.given.end),
        sent=None if first.sent is None and second.sent is None else b"".join(sent),
        changed=first.changed or second.changed,
        given_trace=first.given_trace + second.given_trace,
        sent_trace=first.sent_trace + second.sent_trace,
        first_turn=first.first_turn,
        counts=first.counts,
        rounds=first.rounds + second.rounds,
    )
