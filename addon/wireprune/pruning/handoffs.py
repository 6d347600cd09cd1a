"""Watches a model's first replies after a switch.

After a checkpoint the foreign turns may no longer be read, so a watch is handed on in memory from each reply to the
request that follows it. A new process has no checkpoints, and finds the watch in the history.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from cachetools import FIFOCache

from wireprune.model.decisions import Unsigned, Verbatim
from wireprune.model.fingerprints import fingerprint_of
from wireprune.model.handoffs import UNTOUCHED, WATCHED_REPLIES, HandoffCounts, ReplyKind
from wireprune.model.history import Author, Kind, Part
from wireprune.model.plans import PlannedTurn
from wireprune.model.turns import Turn
from wireprune.pruning.planning.policy import Policy
from wireprune.pruning.prepared import Prepared
from wireprune.pruning.rendering.formats import holds_frame
from wireprune.pruning.rendering.imitation import holds_call

_MAX_WATCHES = 256
_TOOL_DEPTH = 5  # of a tool's name among the tools, in the dialect that nests it most


class Handoff(NamedTuple):
    style: str
    place: int
    finished: frozenset[int]  # digests of the calls that succeeded in the stretch before the switch
    tools: frozenset[str]  # that the stretch called

    def handoff_counts(self, prepared: Prepared, reply: list[Part]) -> HandoffCounts:
        text = "\n".join(part.text for part in reply if part.kind is Kind.TEXT)
        calls = fingerprint_of(reply, "").calls
        tools = self.tools | tool_names(prepared)
        did = {
            ReplyKind.REAL_CALL: bool(calls),
            ReplyKind.FRAME: holds_frame(text),
            ReplyKind.CALL_AS_TEXT: holds_call(text, tools),
            ReplyKind.REPEATED_CALL: not self.finished.isdisjoint(calls),
        }
        did[ReplyKind.TEXT_ANSWER] = bool(text.strip()) and not any(did.values())
        return HandoffCounts(self.style, self.place, frozenset(kind for kind in did if did[kind]))


class HandoffMonitor:
    def __init__(self) -> None:
        self._after = FIFOCache[tuple[int, Author], Handoff](_MAX_WATCHES)  # by the last turn of a history

    def watch(self, prepared: Prepared) -> Handoff | None:
        """The hand-off that the reply belongs to. Most requests have none, which one cache look-up shows."""
        turns = prepared.plan.turns
        last = turns[-1].stored if turns else prepared.attribution.after
        handed_on = self._after.get((last.id, prepared.target)) if last else None
        seen = _in_history(turns, prepared.policy)
        if seen and handed_on:
            seen = seen._replace(finished=seen.finished | handed_on.finished, tools=seen.tools | handed_on.tools)
        if seen and last:
            self._after[last.id, prepared.target] = seen  # a retry may start from a checkpoint
        watch = seen or handed_on
        return watch if watch and is_work(prepared) else None

    def hand_on(self, watch: Handoff, reply: int, target: Author) -> None:
        if watch.place < WATCHED_REPLIES:
            self._after[reply, target] = watch._replace(place=watch.place + 1)


def tool_names(prepared: Prepared) -> frozenset[str]:
    """Of the tools that the request declares."""
    return frozenset(_names(prepared.parsed.fields.preamble, _TOOL_DEPTH))


def is_work(prepared: Prepared) -> bool:
    """A request for a summary isn't counted: its reply is rightly text, and may quote narration."""
    return not (prepared.parsed.fields.warms_up or prepared.parsed.declares_compaction or prepared.policy.compacts)


def _in_history(turns: Sequence[PlannedTurn], policy: Policy) -> Handoff | None:
    def is_foreign(turn: PlannedTurn) -> bool:
        return not policy.is_own(turn.author) if turn.author else _style(turn) != UNTOUCHED

    place = next((n for n, turn in enumerate(reversed(turns[-WATCHED_REPLIES:]), 1) if is_foreign(turn)), 0)
    if not place:
        return None
    stretch = list(takewhile(is_foreign, turns[-place::-1]))
    pairs = [pair for turn in stretch for pair in turn.call_results]
    succeeded = {pair.call for pair in pairs if pair.result and not pair.result.failed}
    finished = [digest for turn in stretch for piece in turn.pieces for digest in _digests(piece, succeeded)]
    return Handoff(_style(stretch[0]), place, frozenset(finished), frozenset(pair.call.name for pair in pairs))


def _digests(turn: Turn, among: set[Part]) -> list[int]:
    calls = [part for part in turn.parts if part.kind is Kind.CALL]
    if among.issuperset(calls) and len(calls) == len(turn.fingerprint.calls):
        return turn.fingerprint.calls
    return fingerprint_of([call for call in calls if call in among], "").calls


def _style(turn: PlannedTurn) -> str:
    return UNTOUCHED if isinstance(turn.decision, Verbatim | Unsigned) else turn.decision.format.style


def _names(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(name := value.get("name"), str):
            yield name
            return
        value = list(value.values())
    if depth and isinstance(value, list | tuple):
        for item in value:
            yield from _names(item, depth - 1)
