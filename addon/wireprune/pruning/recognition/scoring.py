"""Chooses among each slot's candidates.

The path through them with the most evidence wins, so later turns settle a tie. Only then does the target's own turn
go first, unless it is written as for another model: without its signature, or with its reasoning as prose.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from wireprune.catalog.names import same_model
from wireprune.model.fingerprints import Prompting, prompting_of
from wireprune.model.history import Author, Entry, Kind
from wireprune.model.turns import StoredTurn, TurnIndex
from wireprune.pruning.recognition.slots import Candidate, Slot

# A link to the next turn outweighs all circumstances together.
_LINK, _SAME_CUE, _SAME_SESSION, _SAME_PROMPTING = 9, 3, 3, 2
_OPENS_BOTH = 2  # it is the first turn here and in its conversation, after the same prompt


class _Score(NamedTuple):
    evidence: int = 0
    own_turns: int = 0
    recency: int = 0


class _Path(NamedTuple):
    score: _Score
    slot: Slot
    candidate: Candidate
    before: "_Path | None"


@dataclass(frozen=True, slots=True)
class Scorer:
    index: TurnIndex
    target: Author
    session: int
    heard_last: Prompting

    def choose(self, slots: list[Slot]) -> Iterator[tuple[Slot, Candidate]]:
        paths: dict[int, _Path] = {}
        for slot in slots:
            if slot.candidates:
                best, is_last = _best(paths), slot is slots[-1]
                fillers = [path for path in paths.values() if path.candidate.stored.may_be_filler]
                paths = {
                    id_: self._extend(paths, fillers, best, slot, c, is_last) for id_, c in slot.candidates.items()
                }
        path = _best(paths)
        while path:
            yield path.slot, path.candidate
            path = path.before

    def _extend(
        self,
        paths: dict[int, _Path],
        fillers: list[_Path],
        best: _Path | None,
        slot: Slot,
        candidate: Candidate,
        is_last: bool,
    ) -> _Path:
        stored = candidate.stored
        # One reply's calls can be spread over several turns, but its prose stands once.
        linked = (stored.parent, candidate.follows, stored.id if slot.fingerprint.calls else None)
        options = [(best, 0), *((paths[turn], _LINK) for turn in linked if turn and turn in paths)]
        options += ((path, _LINK) for path in fillers if _is_filler_before(path, stored))
        before, link = max(options, key=_rank)
        score = before.score if before else _Score()
        evidence = score.evidence + link + candidate.evidence + self._circumstances(slot, candidate, before)
        if not before and not stored.parent and stored.prompting.cue == _prompting(slot, candidate, None).cue:
            evidence += _OPENS_BOTH + _SAME_SESSION * self._opens_fork(stored, slot)
        if is_last and len(slot.candidates) > 1:
            evidence -= self._went_another_way(stored)
        own_turns = score.own_turns
        if same_model(stored.author, self.target):
            is_reworded = slot.adds_to_prose_of(stored)
            evidence -= is_reworded  # as much as `_went_another_way` takes from a rival that was rewound
            own_turns += -1 if is_reworded or slot.lacks_signature_of(stored) else 1
        return _Path(_Score(evidence, own_turns, stored.id), slot, candidate, before)

    def _circumstances(self, slot: Slot, candidate: Candidate, before: _Path | None) -> int:
        stored, prompting = candidate.stored, _prompting(slot, candidate, before)
        return (
            _SAME_SESSION * (bool(stored.session) and stored.session == self.session)
            + _SAME_CUE * (stored.prompting.cue == prompting.cue)
            + _SAME_PROMPTING * (stored.prompting == prompting)
        )

    def _opens_fork(self, first: StoredTurn, slot: Slot) -> bool:
        """Whether this session was forked from the one that `first` opened, and so has it as its first turn too.

        That shows when another candidate for the slot is in this session and descends from `first`.
        """
        if not self.session or first.session == self.session:
            return False
        rivals = (each.stored for each in slot.candidates.values() if each.stored.session == self.session)
        turn = next((rival for rival in rivals if rival.parent), None)
        while turn and turn.parent and turn.parent != first.id:
            turn = self.index.by_id(turn.parent)
        return bool(turn and turn.parent == first.id)

    def _went_another_way(self, stored: StoredTurn) -> bool:
        """A twin in another conversation, which went on from other results."""
        cues = {child.prompting.cue for child in self.index.children(stored.id)}
        return bool(cues) and self.heard_last.cue not in cues


def _is_filler_before(path: _Path, stored: StoredTurn) -> bool:
    """The path ends in an agent's filler that `stored` was answered without."""
    last = path.candidate.stored
    return bool(last.parent) and last.parent == stored.parent and last.id != stored.id and last.may_be_filler


def _prompting(slot: Slot, candidate: Candidate, before: _Path | None) -> Prompting:
    """The slot's prompting as the candidate had it: agents join prompts, and a filler parts results from a prompt."""
    if candidate.stored.id in slot.same_opening:
        return candidate.stored.prompting
    if before and candidate.follows != candidate.stored.parent:
        heard = before.slot.round.heard
        return prompting_of([Entry(each.role, [p for p in each.parts if p.kind is Kind.TEXT]) for each in heard])
    if before and _is_filler_before(before, candidate.stored):
        before = before.before
    if before and slot.filler and before.slot.fingerprint.calls:
        return prompting_of([*before.slot.round.heard, *slot.filler.round.heard])
    return slot.prompting


def _best(paths: dict[int, _Path]) -> _Path | None:
    return max(paths.values(), key=lambda path: path.score, default=None)


def _rank(option: tuple[_Path | None, int]) -> tuple[int, _Score, int]:
    path, link = option
    score = path.score if path else _Score()
    return score.evidence + link, score, link
