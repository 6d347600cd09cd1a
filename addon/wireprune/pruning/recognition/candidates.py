"""The stored turns that a hint suggests.

A hint that fits many places in one conversation, as when a model went round in a loop, says nothing of the place.
Such turns are found from the loop's end, each as the parent of the next.
"""

from collections import Counter
from typing import NamedTuple

from wireprune.model.fingerprints import Likeness
from wireprune.model.turns import StoredTurn, TurnIndex
from wireprune.pruning.recognition.slots import Slot

_MAX_PLACES = 8


class _Found(NamedTuple):
    turns: list[StoredTurn]
    loop_ends: list[StoredTurn]  # the newest turn of each conversation's loop


class CandidateLookup:
    def __init__(self, index: TurnIndex) -> None:
        self._index = index
        self._found: dict[int, _Found] = {}
        self._last_in_loop: tuple[Slot, list[StoredTurn]] | None = None

    def unique(self, key: int) -> list[StoredTurn]:
        found = self._index.by_key(key, 2)
        return found if len(found) == 1 else []

    def turns(self, key: int, slot: Slot, conversations: set[int]) -> list[StoredTurn]:
        """`conversations` are those of the earlier turns, if any are known."""
        if key not in self._found:
            self._found[key] = _apart_from_loops(self._index.by_key(key))
        turns, loop_ends = self._found[key]
        if ends := [end for end in loop_ends if not conversations or end.conversation in conversations]:
            self._last_in_loop = slot, ends
        return turns

    def end_loop(self, slots: list[Slot]) -> None:
        """A loop that no known turn follows is taken to end where the stored one does."""
        if not self._last_in_loop:
            return
        slot, ends = self._last_in_loop
        if not any(later.candidates for later in slots[slots.index(slot) :]):
            for end in ends:
                if slot.likeness(end) is Likeness.EXACT and not (slot.signed_apart(end) or slot.identified_apart(end)):
                    slot.offer(end, Likeness.EXACT, "content")


def _apart_from_loops(found: list[StoredTurn]) -> _Found:
    places = Counter(conversation for conversation, _ in {(turn.conversation, turn.parent) for turn in found})
    ends = {turn.conversation: turn for turn in reversed(found) if places[turn.conversation] > _MAX_PLACES}
    return _Found([turn for turn in found if turn.conversation not in ends], list(ends.values()))
