"""A turn as a history shows it, and as the session map knows it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

from wireprune.model.fingerprints import Fingerprint, Prompting
from wireprune.model.history import Author, Part, Round


class Origin(Enum):
    REPLY = auto()
    UNFINISHED_REPLY = auto()
    UNREADABLE_REPLY = auto()  # also a background reply that hasn't been fetched yet
    HISTORY = auto()  # first seen in a request


class StoredTurn(NamedTuple):
    id: int
    conversation: int
    parent: int | None
    author: Author | None
    origin: Origin
    session: int
    prompting: Prompting
    fingerprint: Fingerprint
    is_under_guess: bool = False  # it answered a view that was a guess
    led_to_guess: bool = False  # a reply to it did, though the agent may have thrown that reply away
    drops_earlier_reasoning: bool = False  # it was translated, and its author had refused its own earlier reasoning

    @property
    def may_be_filler(self) -> bool:
        """Whether the agent may have made this turn up.

        Agents add a line of prose for destinations that need one, so such a turn is in only some histories.
        """
        return self.origin is Origin.HISTORY and not self.fingerprint.calls and not self.fingerprint.signed


@dataclass(frozen=True, slots=True, eq=False)
class Turn:
    round: Round
    parts: list[Part]
    fingerprint: Fingerprint
    prompting: Prompting
    stored: StoredTurn | None
    recognised_by: str


class Attribution(NamedTuple):
    turns: tuple[Turn, ...]
    after: StoredTurn | None  # the turn that a delta continues
    seen_by: Author | None  # the model whose view the request must repeat

    @property
    def last_stored(self) -> StoredTurn | None:
        return next((turn.stored for turn in reversed(self.turns) if turn.stored), self.after)

    @property
    def stored_ids(self) -> list[int]:
        return [turn.stored.id for turn in self.turns if turn.stored]


class TurnIndex(Protocol):
    """Looks up stored turns. Every list is newest first."""

    def by_key(self, key: int, limit: int = ...) -> list[StoredTurn]: ...

    def by_keys(self, keys: Collection[int], limit: int) -> Mapping[int, list[StoredTurn]]: ...

    def by_ids(self, turns: Collection[int]) -> Mapping[int, StoredTurn]: ...

    def by_id(self, turn: int) -> StoredTurn | None: ...

    def children(self, turn: int) -> list[StoredTurn]: ...
