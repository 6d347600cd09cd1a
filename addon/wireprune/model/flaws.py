"""What can be wrong with a history, whoever wrote it. A view repairs the flaws whose keys its plan holds."""

from enum import StrEnum
from typing import NamedTuple

from wireprune.model.fingerprints import digest


class FlawKind(StrEnum):
    """Stored keys depend on these values."""

    ARGUMENTS = "arguments"  # they are not a JSON object
    BAD_NAME = "bad name"  # none, or one that the dialect forbids
    ODD_NAME = "odd name"
    NO_ID = "no id"
    ODD_ID = "odd id"  # by its characters
    LONG_ID = "long id"
    REPEATED_ID = "repeated id"  # within a turn
    REUSED_ID = "reused id"  # from an earlier turn
    NO_RESULT = "no result"
    NO_CALL = "no call"
    MISPLACED_RESULT = "misplaced result"  # after the user's words, or after another assistant message
    EMPTY_TURN = "empty turn"
    ONLY_REASONING = "only reasoning"
    BLANK_TEXT = "blank text"
    BLANK_INPUT = "blank input"  # in a user's message or in a result
    EMPTY_CALL_LIST = "empty call list"
    MISLABELLED_IMAGE = "mislabelled image"
    BAD_IMAGE = "bad image"  # the only kind whose repair loses something

    @property
    def is_often_accepted(self) -> bool:
        return self in _OFTEN_ACCEPTED

    def key(self, *which: int | str) -> int:
        """The key of all flaws of this kind, or of the one that `which` names."""
        return digest("flaw", self.value, *which)


_OFTEN_ACCEPTED = (
    FlawKind.ODD_NAME,
    FlawKind.ODD_ID,
    FlawKind.LONG_ID,
    FlawKind.REUSED_ID,
    FlawKind.MISPLACED_RESULT,
    FlawKind.BLANK_INPUT,
    FlawKind.EMPTY_CALL_LIST,
    FlawKind.MISLABELLED_IMAGE,
)


class Flaw(NamedTuple):
    kind: FlawKind
    keys: frozenset[int]  # a plan that holds these repairs it
    place: int  # the index of its entry in the view
    is_answered: bool  # the target has answered a history that held it
    must_be_named: bool = False  # it is the user's own image and may be sound, so no guess takes it
