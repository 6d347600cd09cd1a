"""What a request leaves for the next one: its prefix as checksums, and its settled segments."""

from itertools import pairwise
from typing import NamedTuple

from wireprune import prefix
from wireprune.history import parts_of
from wireprune.rewrite import Rewrite
from wireprune.settled import Chain, Segment
from wireprune.view import Tally

_FINE_SEGMENTS = 8  # older entries are one segment: agents move markers and rewind near the end


class _Edge(NamedTuple):
    given: int  # an index into the entries that were read
    sent: int  # and into the view
    first_turn: int | None
    tally: Tally


class Trail:
    def __init__(self, rewrite: Rewrite) -> None:
        self._rewrite = rewrite
        self._given = [prefix.of_entry(entry) for entry in rewrite.entries]
        known = {entry.raw: checksum for entry, checksum in zip(rewrite.entries, self._given, strict=True)}
        self._sent = [known.get(entry.raw) or prefix.of_entry(entry) for entry in rewrite.view.entries]
        preamble = prefix.of_preamble(rewrite.request.preamble)
        self.given = b"".join((preamble, *[segment.given_trace for segment in rewrite.settled], *self._given))
        self.sent = b"".join((preamble, *[segment.sent_trace for segment in rewrite.settled], *self._sent))

    def compare(self) -> tuple[int | None, prefix.Move | None]:
        """With the request that the target's last turn answered, whose id comes first."""
        rewrite = self._rewrite
        own = [t.record for t in rewrite.turns if t.record and t.record.author == rewrite.target]
        earlier = rewrite.map.trace(own[-1].id) if own and not rewrite.request.is_delta else None
        return (own[-1].id, prefix.compare(earlier, self.given, self.sent)) if earlier else (None, None)

    def chain(self) -> Chain:
        """Call it once the request is answered, when every turn has a record."""
        rewrite, view = self._rewrite, self._rewrite.view
        positions = {entry: index for index, entry in enumerate(rewrite.entries)}
        alone = (turn for turn in rewrite.turns if len(turn.parts) == len(parts_of(turn.round.said)))
        firsts = {turn.round: turn.record.id for turn in alone if turn.record}
        edges = [_Edge(positions[b.round.said[0]], b.position, firsts.get(b.round), b.tally) for b in view.boundaries]
        opening = (rewrite.resumed.next.first_turn, rewrite.resumed.next.tally) if rewrite.resumed else (None, Tally())
        edges = [_Edge(0, 0, *opening), *[edge for edge in edges if edge.given and edge.first_turn][-_FINE_SEGMENTS:]]
        segments = list(rewrite.settled)
        for (start, sent_start, first, tally), (end, sent_end, _, _) in pairwise(edges):
            given = rewrite.incoming.raw[rewrite.entries[start].offset : rewrite.entries[end].offset]
            raws = [entry.raw for entry in view.entries[sent_start:sent_end]]
            sent, changed = b",".join([*raws, b""]), raws != [entry.raw for entry in rewrite.entries[start:end]]
            traces = b"".join(self._given[start:end]), b"".join(self._sent[sent_start:sent_end])
            segments.append(Segment(given, given if sent == given else sent, changed, *traces, first, tally))
        if segments:
            start, _, first, tally = edges[-1]
            segments.append(Segment(rewrite.entries[start].raw, b"", False, b"", b"", first, tally))
        size = len(rewrite.incoming.raw) + len(rewrite.sent) * rewrite.changed
        return Chain((rewrite.target, rewrite.session), segments, size)
