"""A turn that is being recognised, and the stored turns that it may be."""

from dataclasses import dataclass, field
from typing import NamedTuple

from wireprune.catalog.endpoints import facts_of
from wireprune.model import fingerprints
from wireprune.model.fingerprints import Fingerprint, Likeness, Prompting
from wireprune.model.history import Kind, Part, Round
from wireprune.model.turns import Origin, StoredTurn, Turn

_SENTENCE_ENDS = (".", "!", "?", "。")


class Candidate(NamedTuple):
    stored: StoredTurn
    evidence: int
    how: str
    follows: int | None  # its parent, or the turn before a filler that this history lacks


@dataclass(slots=True, eq=False)
class Slot:
    round: Round
    parts: list[Part]
    text: str
    fingerprint: Fingerprint
    prompting: Prompting
    keys_tell: bool  # its ids and signatures are unique, so finding no turn by them is evidence
    candidates: dict[int, Candidate] = field(default_factory=dict)
    unproven: list[Candidate] = field(default_factory=list)  # named by an id that an agent may have made up
    filler: "Slot | None" = None  # the slot before it, if the agent may have made that one up
    opening_key: int = 0  # of a first turn that no key names
    same_opening: set[int] = field(default_factory=set)  # the candidates that were found by it

    def offer(self, stored: StoredTurn, evidence: int, how: str, follows: int | None = None) -> None:
        if stored.id not in self.candidates or self.candidates[stored.id].evidence < evidence:
            self.candidates[stored.id] = Candidate(stored, evidence, how, follows or stored.parent)

    def likeness(self, stored: StoredTurn) -> Likeness:
        return fingerprints.likeness(self.fingerprint, self.text, stored.fingerprint)

    def has_candidate_with_its_calls(self) -> bool:
        return any(self.fingerprint.calls[0] in each.stored.fingerprint.calls for each in self.candidates.values())

    def signed_apart(self, stored: StoredTurn) -> bool:
        """Agents drop signatures, but never invent them."""
        is_known_whole = stored.fingerprint.signed or stored.origin is Origin.REPLY
        return self.keys_tell and self.fingerprint.signed and is_known_whole

    def lacks_signature_of(self, stored: StoredTurn) -> bool:
        """Only a signature on prose counts, since agents put a placeholder signature on calls."""
        is_bare = not (self.fingerprint.signed or self.fingerprint.calls)
        return stored.fingerprint.signed and is_bare and any(part.kind is Kind.REASONING for part in self.parts)

    def adds_to_prose_of(self, stored: StoredTurn) -> bool:
        """Whether text stands before the stored prose. Agents put reasoning there only for a foreign turn."""
        return len(self.text) > stored.fingerprint.length and self.likeness(stored) is Likeness.EXACT

    def identified_apart(self, stored: StoredTurn) -> bool:
        both = self.fingerprint.identified and stored.fingerprint.identified
        ids_optional = stored.author and facts_of(stored.author.dialect).ids_optional
        return self.keys_tell and both and not (stored.origin is Origin.HISTORY or ids_optional)

    def worded_apart(self, stored: StoredTurn) -> bool:
        """Agents drop prose or put thinking before it, but don't reword it."""
        both = self.text and stored.fingerprint.length
        return bool(both) and not fingerprints.likeness(
            self.fingerprint._replace(calls=[]), self.text, stored.fingerprint
        )

    def could_be(self, stored: StoredTurn) -> bool:
        """Whether this may be a reply that was not recorded whole.

        A call is recorded, with the prose before it, before the agent gets it. So an unfinished reply can have
        reached the agent as other prose only if it holds no call.
        """
        only_prose = not (self.fingerprint.calls or self.fingerprint.signed or stored.fingerprint.calls)
        return stored.origin is Origin.UNREADABLE_REPLY or (stored.origin is Origin.UNFINISHED_REPLY and only_prose)

    def could_be_by_place(self, stored: StoredTurn) -> bool:
        """As `could_be`, where only the place speaks for it.

        If the reply's recorded prose doesn't match, this can only be a scrap of it, and a whole sentence seldom is.
        """
        has_other_prose = stored.origin is Origin.UNFINISHED_REPLY and stored.fingerprint.length > 0
        return self.could_be(stored) and not (has_other_prose and self.text.endswith(_SENTENCE_ENDS))

    def as_turn(self, chosen: Candidate | None) -> Turn:
        stored, how = (chosen.stored, chosen.how) if chosen else (None, "")
        return Turn(self.round, self.parts, self.fingerprint, self.prompting, stored, how)
