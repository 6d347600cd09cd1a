"""A plan gives each turn its fate, and a view is a plan carried out."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from wireprune.model.decisions import VERBATIM, Decision, FormatOverrides, ReasoningField, Verbatim
from wireprune.model.history import Author, CallResult, Entry, Kind, Part, Round
from wireprune.model.requests import Counts
from wireprune.model.turns import StoredTurn, Turn

type Pins = Mapping[int, Mapping[Author, Decision]]  # by stored turn, then by the target that answered it


class StoredPins(NamedTuple):
    pins: Pins
    old_guesses: frozenset[tuple[int, Author]]  # those that release 0.2.0 may have stored on a guess


class BranchPin(NamedTuple):
    """How a turn went to a target in one branch, where an overlapping request or a repair pinned it otherwise."""

    turn: int
    target: Author
    decision: Decision


class PlannedTurn(NamedTuple):
    """One reply and its fate."""

    pieces: tuple[Turn, ...]  # several where an agent spread the reply among its results
    call_results: tuple[CallResult, ...]
    pinned: Decision | None
    is_own_pin: bool  # and not one that the target shares with another model
    out_of_reach: bool  # the server holds part of it, so it can only go on as it is
    decision: Decision = VERBATIM
    sharers: tuple[Author, ...] = ()  # the target's other names that have the same pin

    @property
    def stored(self) -> StoredTurn | None:
        return self.pieces[0].stored

    @property
    def author(self) -> Author | None:
        return self.stored.author if self.stored else None

    @property
    def keeps_reasoning(self) -> bool:
        return isinstance(self.decision, Verbatim) and self.has(Kind.REASONING)

    def parts(self) -> Iterator[Part]:
        return (part for piece in self.pieces for part in piece.parts)

    def has(self, *kinds: Kind) -> bool:
        return any(part.kind in kinds for part in self.parts())

    def given(self, decision: Decision) -> "PlannedTurn":
        return PlannedTurn(
            self.pieces, self.call_results, self.pinned, self.is_own_pin, self.out_of_reach, decision, self.sharers
        )


class Plan(NamedTuple):
    turns: tuple[PlannedTurn, ...]
    reasoning_field: ReasoningField  # for assistant entries that belong to no foreign turn
    automatic_marker: Any = None  # a cache marker that the provider itself puts on the last block
    restores: int | None = None  # a summary gets dropped results back, and this many of them whole
    overrides: FormatOverrides = FormatOverrides()
    unreadable: frozenset[int] = frozenset()  # digests of ciphertext on the user's side that gives way to a note
    flaws: frozenset[int] = frozenset()  # the keys of those that are repaired
    room_for_trimmed: int | None = None  # a summary gets trimmed results back whole, up to this many bytes


class Boundary(NamedTuple):
    """The start of a round that opens an entry in the view. Nothing after it can alter what is before it."""

    round: Round
    position: int  # in the view
    counts: Counts  # of all that is before it


class View(NamedTuple):
    entries: list[Entry]
    counts: Counts
    boundaries: list[Boundary]
    recalled: Mapping[Path, str]  # where each trimmed text belongs, whole
    notices: frozenset[str] = frozenset()
    one_off: bool = False  # it holds text that later requests won't
    restores_trimmed: bool = False
