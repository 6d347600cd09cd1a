"""Which recorded turn each turn of a history is.

Each turn gathers candidates: by a key that names it; among the children of the previous turn's
candidates; by a hint; and as the parent of the next turn's. The path through them with the most
evidence wins, so later turns settle a tie. Only then does the target's own record go first.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from wireprune.history import Author, History, Part, Round, parts_of
from wireprune.provenance import prints
from wireprune.provenance.prints import Context, Likeness, Print
from wireprune.provenance.session_map import Origin, Record, SessionMap, session_digest

_MAX_SHARED = 4  # a key that more turns share is a constant, not an identity
_IDS_OPTIONAL = ("gemini", "ollama")  # agents put ids of their own on these dialects' calls
# A link to the next turn outweighs all circumstances together.
_KEY, _LINK, _SAME_CUE, _SAME_SESSION, _SAME_CONTEXT, _GUESS = 40, 9, 3, 3, 2, 1


@dataclass(slots=True, eq=False)
class Turn:
    round: Round
    parts: list[Part]
    text: str
    print: Print
    context: Context
    record: Record | None = None
    recognised_by: str = ""


class _Candidate(NamedTuple):
    record: Record
    evidence: int
    how: str
    follows: int | None  # its parent, or the turn before a filler that this history lacks


@dataclass(slots=True)
class _Slot:
    turn: Turn
    keys_tell: bool  # its ids and signatures are not constants, so it means something that they led nowhere
    candidates: dict[int, _Candidate] = field(default_factory=dict)

    def offer(self, record: Record, evidence: int, how: str, follows: int | None = None) -> None:
        if record.id not in self.candidates or self.candidates[record.id].evidence < evidence:
            self.candidates[record.id] = _Candidate(record, evidence, how, follows or record.parent)

    def likeness(self, record: Record) -> Likeness:
        return prints.likeness(self.turn.print, self.turn.text, record.print)

    def signed_apart(self, record: Record) -> bool:
        """Agents drop signatures, but never invent them."""
        return self.keys_tell and self.turn.print.signed and record.print.signed

    def identified_apart(self, record: Record) -> bool:
        both = self.turn.print.identified and record.print.identified
        replaceable = record.origin == Origin.HISTORY or (record.author and record.author.dialect in _IDS_OPTIONAL)
        return self.keys_tell and both and not replaceable


class _Path(NamedTuple):
    score: tuple[int, int, int]  # evidence, then the target's own turns, then recency
    turn: Turn
    candidate: _Candidate
    before: "_Path | None"


class Recogniser:
    def __init__(self, session_map: SessionMap, target: Author, session: str) -> None:
        self._map, self._target, self._session = session_map, target, session
        self._session_digest = session_digest(session)

    def turns(self, history: History, *, after: Record | None = None, first: Record | None = None) -> list[Turn]:
        """`after` is the turn that a delta continues; `first` is the first turn, where that is already known."""
        rounds, slots = history.rounds, []
        if first and len(rounds) > 2:  # the next turn will confirm it, so it needs no look-up
            rounds = rounds[1:]
            slots.append(_Slot(Turn(rounds[0], parts_of(rounds[0].said), "", first.print, first.context), True))
        for before, round_ in pairwise(rounds):
            slots += self._split(round_, prints.context_of(before.heard))
        if first and slots:
            slots[0].offer(first, _KEY, "an earlier request")
        self._look_forward(slots, after)
        self._look_back(slots)
        if all(len(slot.candidates) == 1 for slot in slots):  # as is usual, there is nothing to weigh
            for slot in slots:
                (only,) = slot.candidates.values()
                slot.turn.record, slot.turn.recognised_by = only.record, only.how
            return [slot.turn for slot in slots]
        path = self._best_path(slots, prints.context_of(history.rounds[-1].heard))
        while path:
            path.turn.record, path.turn.recognised_by = path.candidate.record, path.candidate.how
            path = path.before
        return [slot.turn for slot in slots]

    def _split(self, round_: Round, context: Context) -> list[_Slot]:
        """One turn, unless its keys name different records."""
        groups: list[tuple[list[Part], Counter[int]]] = [([], Counter())]
        records: dict[int, tuple[Record, str]] = {}
        keys_tell = True
        for part in parts_of(round_.said):
            named = [self._map.by_key(key, _MAX_SHARED + 1) for key in prints.sure_keys(part)]
            keys_tell &= all(len(hits) <= _MAX_SHARED for hits in named)
            hits = [hit for hits in named if len(hits) <= _MAX_SHARED for hit in hits]
            if hits and groups[-1][1] and not any(hit.id in groups[-1][1] for hit in hits):
                groups.append(([], Counter()))
            groups[-1][0].append(part)
            for hit in hits:
                groups[-1][1][hit.id] += 1
                records.setdefault(hit.id, (hit, "signature" if any(part.signatures) else "id"))
        slots = []
        for parts, counts in groups:
            text = prints.squeeze(parts)
            slots.append(slot := _Slot(Turn(round_, parts, text, prints.print_of(parts, text), context), keys_tell))
            for turn, count in counts.items():
                record, how = records[turn]
                slot.offer(record, _KEY + count + (slot.likeness(record) if len(counts) > 1 else 0), how)
        return slots

    def _look_forward(self, slots: list[_Slot], after: Record | None) -> None:
        frontier, previous = [after] if after else [], after.print if after else None
        beyond_filler: list[Record] = []
        taken: set[int] = set()
        for slot in slots:
            if not slot.candidates and not self._offer_children(slot, frontier + beyond_filler):
                self._offer_hints(slot, previous, {record.conversation for record in frontier}, taken)
            if found := [candidate.record for candidate in slot.candidates.values()]:
                frontier, beyond_filler = found, frontier if any(map(_may_be_filler, found)) else []
                taken.update(slot.candidates if len(found) == 1 else ())
            previous = slot.turn.print

    def _offer_children(self, slot: _Slot, parents: list[Record]) -> bool:
        """Whether one of them fits so well that there is no need to look further."""
        turn, settled = slot.turn, False
        for parent in parents:
            if 0 < len(turn.print.calls) < len(parent.print.calls) and slot.likeness(parent) is Likeness.EXACT:
                slot.offer(parent, Likeness.LOOSE, "content")  # some agents put each call next to its result
            children = self._map.children(parent.id)
            children += [
                record for filler in filter(_may_be_filler, children) for record in self._map.children(filler.id)
            ]
            for record in children:
                likeness, same_cue = slot.likeness(record), record.context.cue == turn.context.cue
                if likeness is Likeness.EXACT or (likeness and same_cue and not slot.signed_apart(record)):
                    slot.offer(record, likeness, "content", parent.id)
                    settled |= likeness is Likeness.EXACT and same_cue
                elif same_cue and _could_be(turn, record):
                    slot.offer(record, _GUESS, "position")
        return settled

    def _offer_hints(self, slot: _Slot, previous: Print | None, conversations: set[int], taken: set[int]) -> None:
        """A look-alike is only that if it is in another conversation than the earlier turns, or is one of them."""
        turn = slot.turn
        hints = prints.hints(turn.print, turn.context, previous, self._session)
        for key in filter(None, (hints.in_session, hints.placed, hints.distinctive, hints.paired, hints.cued)):
            needs_to_be_unique = key in (hints.distinctive, hints.paired)
            records = self._map.by_key(key, 2) if needs_to_be_unique else self._map.by_key(key)
            if needs_to_be_unique and len(records) > 1:
                continue
            for record in (r for r in records if r.conversation in conversations or not conversations):
                apart = slot.signed_apart(record) or (slot.identified_apart(record) and key != hints.in_session)
                if apart or record.id in taken:
                    continue
                likeness = slot.likeness(record)
                if likeness is Likeness.EXACT or (likeness and not turn.print.calls):
                    slot.offer(record, likeness, "content")
                elif key == hints.cued and _could_be(turn, record):
                    slot.offer(record, _GUESS, "position")
            if key == hints.placed and any(c.evidence == Likeness.EXACT for c in slot.candidates.values()):
                return

    def _look_back(self, slots: list[_Slot]) -> None:
        parents: set[int] = set()
        for slot in reversed(slots):
            for record in filter(None, map(self._map.by_id, parents - slot.candidates.keys())):
                as_many_calls = 0 < len(slot.turn.print.calls) == len(record.print.calls)
                if evidence := slot.likeness(record) or (as_many_calls or _could_be(slot.turn, record)) * _GUESS:
                    slot.offer(record, evidence, "a later turn")
            parents = {c.record.parent for c in slot.candidates.values() if c.record.parent} or parents

    def _best_path(self, slots: list[_Slot], heard_last: Context) -> _Path | None:
        paths: dict[int, _Path] = {}
        for slot in filter(lambda slot: slot.candidates, slots):
            best, extended = max(paths.values(), key=_score, default=None), {}
            for candidate in slot.candidates.values():
                record = candidate.record
                # One reply's calls can be spread over several turns, but its prose stands once.
                links = (record.parent, candidate.follows, record.id if slot.turn.print.calls else None)
                options = [(best, 0), *((paths[turn], _LINK) for turn in links if turn and turn in paths)]
                before, link = max(options, key=lambda o: (o[0].score[0] + o[1], o[0].score, o[1]) if o[0] else ())
                evidence, own, _ = before.score if before else (0, 0, 0)
                evidence += link + candidate.evidence + self._circumstances(slot.turn, record)
                if slot is slots[-1] and len(slot.candidates) > 1:
                    evidence -= self._went_another_way(record, heard_last)
                score = (evidence, own + (record.author == self._target), record.id)
                extended[record.id] = _Path(score, slot.turn, candidate, before)
            paths = extended
        return max(paths.values(), key=_score, default=None)

    def _circumstances(self, turn: Turn, record: Record) -> int:
        same_session = bool(record.session) and record.session == self._session_digest
        same_cue, same_context = record.context.cue == turn.context.cue, record.context == turn.context
        return _SAME_SESSION * same_session + _SAME_CUE * same_cue + _SAME_CONTEXT * same_context

    def _went_another_way(self, record: Record, heard: Context) -> bool:
        """A twin in another conversation, which went on from other results."""
        cues = {child.context.cue for child in self._map.children(record.id)}
        return bool(cues) and heard.cue not in cues


def _score(path: _Path) -> tuple[int, int, int]:
    return path.score


def _may_be_filler(record: Record) -> bool:
    """Agents make up a line of prose for destinations that need one, so it is in some histories and not in others."""
    return record.origin == Origin.HISTORY and not record.print.calls and not record.print.signed


def _could_be(turn: Turn, record: Record) -> bool:
    """Calls are recorded before they go on, so only prose can be missing from an unfinished reply."""
    unfinished = record.origin == Origin.UNFINISHED_REPLY and not (turn.print.calls or turn.print.signed)
    return unfinished or record.origin == Origin.UNREADABLE_REPLY
