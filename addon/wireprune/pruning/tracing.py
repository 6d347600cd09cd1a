"""A request's prefix as checksums, and whether it is the one that its target last answered."""

from typing import NamedTuple

from wireprune.model.plans import View
from wireprune.model.requests import PrefixMove, Trace
from wireprune.model.turns import Attribution
from wireprune.pruning.checkpoints import Resumption
from wireprune.store.session_map import SessionMap
from wireprune.wire import checksums
from wireprune.wire.parsing import Parsed


class Tracing(NamedTuple):
    given: list[bytes]  # a checksum for each entry that was read
    sent: list[bytes]  # a checksum for each entry of the view
    trace: Trace
    compared_with: int | None = None  # the target's last turn
    move: PrefixMove | None = None


def trace(
    parsed: Parsed, attribution: Attribution, view: View, resumed: Resumption, session_map: SessionMap
) -> Tracing:
    given = [checksums.of_entry(entry) for entry in parsed.entries]
    known = {entry.raw: checksum for entry, checksum in zip(parsed.entries, given, strict=True)}
    sent = [known.get(entry.raw) or checksums.of_entry(entry) for entry in view.entries]
    preamble = checksums.of_preamble(parsed.fields.preamble)
    whole = Trace(
        given=b"".join((preamble, *[segment.given_trace for segment in resumed.skipped], *given)),
        sent=b"".join((preamble, *[segment.sent_trace for segment in resumed.skipped], *sent)),
        version=checksums.VERSION,
    )
    own = [turn.stored.id for turn in attribution.turns if turn.stored and turn.stored.author == parsed.target]
    is_comparable = own and not parsed.fields.is_delta and not parsed.incoming.route.endpoint.counts_tokens
    if is_comparable and (earlier := session_map.trace(own[-1])):
        return Tracing(given, sent, whole, own[-1], checksums.compare(earlier, whole))
    return Tracing(given, sent, whole)
