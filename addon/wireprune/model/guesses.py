"""A guess is a repair that was answered after an error which wireprune doesn't understand.

Each reply that was written under a guess carries it. It holds in a history for as long as the target's latest
reply there is such a one, so forks and rewinds need no bookkeeping, and one ordinary reply ends it.
Where the agent has thrown a reply away and asks again, that reply counts as the latest.
"""

from collections.abc import Mapping
from typing import NamedTuple

from wireprune.model.decisions import Decision


class GuessState(NamedTuple):
    """A guess as of one reply."""

    requests: int  # how many were answered under it
    next_test: int  # once `requests` has reached this, the unrepaired view goes first
    time: float
    unreadable: frozenset[int]  # in place of the unrepaired plan's
    flaws: frozenset[int] = frozenset()  # likewise


class StoredGuess(NamedTuple):
    state: GuessState
    decisions: Mapping[int, Decision]  # by turn; they outrank its pins


class NewGuess(NamedTuple):
    """What a reply adds to the guess that it was written under."""

    state: GuessState
    decisions: tuple[tuple[int, Decision], ...]  # by place in Answered.turns
