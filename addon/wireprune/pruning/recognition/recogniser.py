"""Which stored turn each turn of a history is.

Each turn gathers candidates: by a key that names it; among the children of the previous turn's
candidates; by a hint; and as the parent of the next turn's. `scoring` then chooses.

An id that was never seen in a reply may be a constant of the agent's, so it names a turn only in that turn's place.
"""

from collections.abc import Sequence
from itertools import pairwise, zip_longest

from wireprune.model import fingerprints
from wireprune.model.fingerprints import Fingerprint, Likeness, Prompting, prompting_of
from wireprune.model.history import Author, History, Part, Round, parts_of
from wireprune.model.turns import Origin, StoredTurn, Turn, TurnIndex
from wireprune.pruning.recognition.candidates import CandidateLookup
from wireprune.pruning.recognition.scoring import Scorer
from wireprune.pruning.recognition.slots import Candidate, Slot

_MAX_SHARED = 4  # a key that more turns share is a constant, not an identity
_KEY, _GUESS = 40, 1  # scores: a key beats any likeness of content, and a guess is below all


class Recogniser:
    def __init__(self, index: TurnIndex, target: Author, session: str) -> None:
        self._index, self._target, self._session = index, target, session
        self._candidate_lookup = CandidateLookup(index)

    def turns(
        self, history: History, *, after: StoredTurn | None, first: StoredTurn | None, known: Sequence[StoredTurn] = ()
    ) -> tuple[Turn, ...]:
        """`after` is the turn that a delta continues. An earlier request may have shown the first turn, or several."""
        slots = self._slots(history.rounds, first, known)
        if slots and not (after or slots[0].candidates):
            slots[0].opening_key = fingerprints.opening_key(history.rounds[0].heard)
        self._look_forward(slots, after)
        self._candidate_lookup.end_loop(slots)
        self._look_back(slots)
        if all(len(slot.candidates) == 1 for slot in slots):  # as is usual, there is nothing to weigh
            return tuple(slot.as_turn(*slot.candidates.values()) for slot in slots)
        session, heard_last = fingerprints.session_digest(self._session), prompting_of(history.rounds[-1].heard)
        chosen = dict(Scorer(self._index, self._target, session, heard_last).choose(slots))
        return tuple(slot.as_turn(chosen.get(slot)) for slot in slots)

    def _slots(self, rounds: list[Round], first: StoredTurn | None, known: Sequence[StoredTurn]) -> list[Slot]:
        if first and len(rounds) > 2:  # the next turn will confirm it, so it needs no look-up
            known = [first]
        slots = []
        for round_, stored in zip(rounds[1:], known, strict=False):
            slots.append(Slot(round_, parts_of(round_.said), "", stored.fingerprint, stored.prompting, True))
            slots[-1].offer(stored, _KEY, "an earlier request")
        rounds = rounds[len(slots) :]
        keys = {part: [*fingerprints.sure_keys(part)] for round_ in rounds[1:] for part in parts_of(round_.said)}
        hits = self._index.by_keys([key for own in keys.values() for key in own], _MAX_SHARED + 1)
        named = {part: [hits[key] for key in own] for part, own in keys.items()}
        for before, round_ in pairwise(rounds):
            slots += self._split(round_, prompting_of(before.heard), named)
        if first and slots:
            slots[0].offer(first, _KEY, "an earlier request")
        return slots

    def _split(self, round_: Round, prompting: Prompting, by_part: dict[Part, list[list[StoredTurn]]]) -> list[Slot]:
        """One turn, unless its keys name different stored turns."""
        groups: list[tuple[list[Part], dict[int, int]]] = [([], {})]
        found: dict[int, tuple[StoredTurn, str]] = {}
        keys_tell = True
        for part in parts_of(round_.said):
            if not (named := by_part[part]):
                groups[-1][0].append(part)
                continue
            keys_tell &= max(map(len, named)) <= _MAX_SHARED
            hits = [hit for hits in named if len(hits) <= _MAX_SHARED for hit in hits]
            if hits and groups[-1][1] and not any(hit.id in groups[-1][1] for hit in hits):
                groups.append(([], {}))
            parts, votes = groups[-1]
            parts.append(part)
            for hit in hits:
                votes[hit.id] = votes.get(hit.id, 0) + 1
                found.setdefault(hit.id, (hit, "signature" if any(part.signatures) else "id"))
        slots = []
        for parts, votes in groups:
            text = fingerprints.squeeze(parts)
            slot = Slot(round_, parts, text, fingerprints.fingerprint_of(parts, text), prompting, keys_tell)
            for turn, count in votes.items():
                stored, how = found[turn]
                evidence = _KEY + count + (slot.likeness(stored) if len(votes) > 1 else 0)
                if stored.origin is Origin.HISTORY and not slot.fingerprint.signed:
                    slot.unproven.append(Candidate(stored, evidence, how, stored.parent))
                else:
                    slot.offer(stored, evidence, how)
            if slot.fingerprint.calls and not slot.has_candidate_with_its_calls():
                self._offer_swapped(slot)
            slots.append(slot)
        return slots

    def _offer_swapped(self, slot: Slot) -> None:
        """Item ids share long prefixes, so here the content must agree as well."""
        for key in set(fingerprints.swapped_keys(slot.parts)):
            hits = self._index.by_key(key, _MAX_SHARED + 1)
            for stored in hits if len(hits) <= _MAX_SHARED else ():
                if stored.origin is not Origin.HISTORY and (likeness := slot.likeness(stored)):
                    slot.offer(stored, _KEY + likeness, "id")

    def _look_forward(self, slots: list[Slot], after: StoredTurn | None) -> None:
        frontier, previous = ([after], after.fingerprint) if after else ([], None)
        beyond_filler: list[StoredTurn] = []
        taken: set[int] = set()
        last_calls: Fingerprint | None = None  # the previous turn, or the one before a filler, if it made calls
        for slot, following in zip_longest(slots, slots[1:]):
            parents = frontier + beyond_filler
            misplaced = _offer_unproven(slot, parents, is_first=slot is slots[0]) if slot.unproven else set()
            if not slot.candidates and not self._offer_children(slot, parents):
                conversations = {stored.conversation for stored in frontier}
                self._offer_hints(slot, previous, following, conversations, taken | misplaced if misplaced else taken)
                if last_calls and not slot.candidates:
                    self._offer_across_filler(slot, last_calls, following, conversations, taken | misplaced)
            if (may_be_filler := _may_be_filler(slot)) and following:
                following.filler = slot
            if found := [candidate.stored for candidate in slot.candidates.values()]:
                beyond_filler = frontier if may_be_filler else []
                frontier = found
            if len(found) == 1:
                taken.update(slot.candidates)
            if not (may_be_filler and previous and previous.calls):
                last_calls = slot.fingerprint if slot.fingerprint.calls else None
            previous = slot.fingerprint

    def _offer_children(self, slot: Slot, parents: list[StoredTurn]) -> bool:
        """Whether one of them fits so well that there is no need to look further."""
        fits, near_misses = False, []
        for parent in parents:
            has_fewer_calls = 0 < len(slot.fingerprint.calls) < len(parent.fingerprint.calls)
            if has_fewer_calls and slot.likeness(parent) is Likeness.EXACT:
                slot.offer(parent, Likeness.LOOSE, "content")  # some agents put each call next to its result
            children = self._index.children(parent.id)
            fillers = {child.id: child for child in children if _may_stand_for_filler(child)}
            children = children + [child for filler in fillers for child in self._index.children(filler)]
            for stored in children:
                likeness, same_cue = slot.likeness(stored), stored.prompting.cue == slot.prompting.cue
                is_perfect = likeness is Likeness.EXACT and stored.prompting == slot.prompting
                if slot.signed_apart(stored) and not is_perfect:
                    likeness = Likeness.NONE
                if likeness is Likeness.EXACT:
                    slot.offer(stored, likeness, "content", parent.id)
                    fits |= same_cue
                elif likeness and (same_cue or _cued_but_for_filler(slot, stored, fillers)):
                    near_misses.append((stored, parent.id))
                elif same_cue and slot.could_be_by_place(stored):
                    slot.offer(stored, _GUESS, "position")
        if not (fits and slot.fingerprint.calls):  # a reply that made these very calls leaves no room for its siblings
            for stored, follows in near_misses:
                slot.offer(stored, Likeness.LOOSE, "content", follows)
        return fits

    def _offer_hints(
        self, slot: Slot, previous: Fingerprint | None, following: Slot | None, conversations: set[int], taken: set[int]
    ) -> None:
        """A match is a mere look-alike if it is in another conversation than the earlier turns, or among them."""
        hints = fingerprints.hints(slot.fingerprint, slot.prompting, previous, self._session)
        pairs = hints.paired, hints.paired_starts
        keys = hints.in_session, slot.opening_key, hints.placed, hints.distinctive, *pairs, hints.cued
        for key in filter(None, keys):
            must_be_unique = key in (hints.distinctive, *pairs)
            for stored in (
                self._candidate_lookup.unique(key)
                if must_be_unique
                else self._candidate_lookup.turns(key, slot, conversations)
            ):
                is_elsewhere = conversations and stored.conversation not in conversations
                is_apart = slot.signed_apart(stored) or (slot.identified_apart(stored) and key != hints.in_session)
                is_stock_phrase = conversations and key == hints.in_session and stored.may_be_filler
                if is_elsewhere or is_apart or is_stock_phrase or stored.id in taken:
                    continue
                if key in pairs and self._is_chance(stored, slot, following):
                    continue
                if key == slot.opening_key:
                    slot.same_opening.add(stored.id)
                likeness = slot.likeness(stored)
                if likeness is Likeness.EXACT or (likeness and not slot.fingerprint.calls):
                    slot.offer(stored, likeness, "content")
                elif key == hints.cued and slot.could_be_by_place(stored):
                    slot.offer(stored, _GUESS, "position")
            if key == hints.placed and any(c.evidence == Likeness.EXACT for c in slot.candidates.values()):
                return

    def _offer_across_filler(
        self, slot: Slot, before: Fingerprint, following: Slot | None, conversations: set[int], taken: set[int]
    ) -> None:
        """Finds a pair of turns that has an agent's filler between them in only one of the history and the map."""
        found = []
        for filler in self._candidate_lookup.unique(fingerprints.filler_key(before)):
            found += self._index.children(filler.id)
        if slot.filler:
            hints = fingerprints.hints(slot.fingerprint, slot.prompting, before, self._session)
            for key in filter(None, (hints.paired, hints.paired_starts)):
                found += self._candidate_lookup.unique(key)
        for stored in found:
            is_elsewhere = conversations and stored.conversation not in conversations
            if is_elsewhere or stored.id in taken or slot.signed_apart(stored) or slot.identified_apart(stored):
                continue
            if slot.likeness(stored) is Likeness.EXACT and not self._is_chance(stored, slot, following):
                slot.offer(stored, Likeness.EXACT, "content")

    def _is_chance(self, stored: StoredTurn, slot: Slot, following: Slot | None) -> bool:
        """Many conversations make the same two calls in a row. Those differ in their prose, or in what comes next."""
        if slot.worded_apart(stored):
            return True
        if not following or not following.fingerprint.calls:  # prose may be an agent's filler
            return False
        went_on = self._index.children(stored.id)
        return bool(went_on) and all(following.likeness(turn) is not Likeness.EXACT for turn in (stored, *went_on))

    def _look_back(self, slots: list[Slot]) -> None:
        parents: set[int] = set()
        for slot in reversed(slots):
            for stored in filter(None, map(self._index.by_id, parents - slot.candidates.keys())):
                as_many_calls = 0 < len(slot.fingerprint.calls) == len(stored.fingerprint.calls)
                guess = _GUESS if as_many_calls or slot.could_be(stored) else 0
                if evidence := slot.likeness(stored) or guess:
                    slot.offer(stored, evidence, "a later turn")
                elif slot.fingerprint.calls and stored.may_be_filler and stored.parent:  # this history lacks the filler
                    earlier = self._index.by_id(stored.parent)
                    if earlier and slot.likeness(earlier) is Likeness.EXACT:
                        slot.offer(earlier, Likeness.EXACT, "a later turn")
            parents = {c.stored.parent for c in slot.candidates.values() if c.stored.parent} or parents


def _offer_unproven(slot: Slot, parents: list[StoredTurn], *, is_first: bool) -> set[int]:
    """Offers those that stand in their own place. Returns those that the earlier turns rule out."""
    parent_ids, ruled_out = {parent.id for parent in parents}, set()
    for stored, evidence, how, _ in slot.unproven:
        opens_alike = is_first and not parents and stored.prompting.cue == slot.prompting.cue
        goes_on = stored.id in parent_ids and len(slot.fingerprint.calls) < len(stored.fingerprint.calls)
        if stored.parent in parent_ids or opens_alike or goes_on:
            slot.offer(stored, evidence, how)
        elif parents:
            ruled_out.add(stored.id)
    return ruled_out


def _may_be_filler(slot: Slot) -> bool:
    if not slot.candidates:
        return not (slot.fingerprint.calls or slot.fingerprint.signed)
    return any(each.stored.may_be_filler or each.evidence == _GUESS for each in slot.candidates.values())


def _may_stand_for_filler(stored: StoredTurn) -> bool:
    """A reply that left nothing to know it by is known by its place, so a filler in that place is taken for it."""
    is_blank = not (stored.fingerprint.calls or stored.fingerprint.length)
    return stored.may_be_filler or (is_blank and stored.origin in (Origin.UNFINISHED_REPLY, Origin.UNREADABLE_REPLY))


def _cued_but_for_filler(slot: Slot, stored: StoredTurn, fillers: dict[int, StoredTurn]) -> bool:
    """A filler in only one of two histories takes the cue of the turn after it. Calls are too often alike to go by."""
    seen, recorded = slot.filler or slot, fillers.get(stored.parent or 0, stored)
    return not slot.fingerprint.calls and seen.prompting.cue == recorded.prompting.cue
