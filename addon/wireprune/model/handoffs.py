"""What a model did in its first replies after a switch. No text."""

from enum import Enum, auto
from typing import NamedTuple

WATCHED_REPLIES = 3
UNTOUCHED = "off"  # stands for the style where the foreign turns went as the agent sent them


class ReplyKind(Enum):
    REAL_CALL = auto()
    TEXT_ANSWER = auto()  # a reply of none of the other kinds
    FRAME = auto()
    CALL_AS_TEXT = auto()
    REPEATED_CALL = auto()


class HandoffCounts(NamedTuple):
    style: str  # the style in which the model was sent the foreign turns
    place: int  # 1 for the first reply after the switch
    kinds: frozenset[ReplyKind]


class Imitation(Enum):
    """Whether a model has ever copied narration, or written a call as text in its place."""

    NEVER = auto()
    ELSEWHERE = auto()
    HERE = auto()  # in this conversation
