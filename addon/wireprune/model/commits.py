"""What an exchange has taught so far, as data for the store. It holds digests, never a body."""

from typing import NamedTuple

from wireprune.model.decisions import Decision
from wireprune.model.fingerprints import Fingerprint, Hints, Prompting
from wireprune.model.fits import LearntFits
from wireprune.model.guesses import NewGuess
from wireprune.model.history import Author
from wireprune.model.requests import LoggedRequest, Trace, Usage
from wireprune.model.sealed import SealedTurn
from wireprune.model.shifts import ShiftUpdate
from wireprune.model.turns import Origin


class NewTurn(NamedTuple):
    origin: Origin
    fingerprint: Fingerprint
    prompting: Prompting
    keys: frozenset[int]
    hints: Hints | None
    reply_id: str = ""
    later_keys: frozenset[int] = frozenset()  # of kinds that 0.1.0 didn't store, so no part of the turn's identity


class Fetched(NamedTuple):
    """A reply that was only begun when its request ended, as the agent has now fetched it."""

    turn: NewTurn
    usage: Usage | None


class Pin(NamedTuple):
    place: int  # in Answered.turns
    decision: Decision
    replaces: bool  # otherwise the first answer wins
    claims: bool  # the turn had no author, and the target takes it as its own
    also_for: tuple[Author, ...] = ()  # other names of the target, whose pins it replaces


class Answered(NamedTuple):
    """The view that a reply answers."""

    after: int | None  # the turn before the first
    turns: tuple[int | NewTurn, ...]  # each by its id, unless it is unrecorded
    pins: tuple[Pin, ...]
    trace: Trace | None = None
    outdated_trace: int | None = None
    one_off: bool = False
    binds_thinking: bool = False
    is_on_branch: bool = False  # its pins hold only in the histories that hold its reply
    ciphertext: tuple[tuple[int, bool], ...] = ()  # each piece whose fate changes: its key, and whether it is left out
    guess: NewGuess | None = None  # how the view differed from `pins`, if it was a guess
    flaws: frozenset[int] = frozenset()  # the keys of those that are repaired from now on
    drops_earlier_reasoning: bool = False  # see StoredTurn


class Commit(NamedTuple):
    target: Author
    session: str
    inherited: int | None  # the conversation of the last recognised turn
    answered: Answered | None = None
    reply: NewTurn | None = None
    request: LoggedRequest | None = None  # once the exchange is over
    recalled: tuple[str, ...] = ()
    imitates: bool = False  # the reply copied narration, or wrote a call as text
    sealed: SealedTurn | None = None  # the reply as its author wrote it, if it was translated
    shift_state: ShiftUpdate | None = None
    fits: LearntFits | None = None
    fetched: Fetched | None = None  # in place of all the above

    @property
    def named_turns(self) -> list[int]:
        """The stored turns that it builds on, oldest first."""
        turns = (self.answered.after, *self.answered.turns) if self.answered else ()
        return [turn for turn in turns if isinstance(turn, int)]
