"""How a turn goes to a target. The session map stores these, so a released value never changes its meaning."""

from dataclasses import dataclass
from enum import IntFlag, StrEnum
from typing import Literal, NamedTuple

type Style = Literal["inline", "record"]
type ReasoningField = Literal["if_empty", "absent", "empty", "filler"]


class Format(NamedTuple):
    """All that a narrated turn's bytes depend on, besides the turn."""

    version: int
    style: Style
    threshold: int
    head: int
    tail: int
    recall_folder: str  # empty when recall is off
    reasoning_field: ReasoningField  # what becomes of `reasoning_content` on a message that stays
    strict_order: bool  # user text may not follow or join a surviving result


class Cut(StrEnum):
    WHOLE = "w"
    TRIMMED = "t"  # if it is over the threshold
    DROPPED = "d"
    INSTRUCTION = "i"  # whole, and so are its arguments


class Flag(IntFlag):
    NONE = 0
    ENDS_STRETCH = 1  # the target answered right after it, so it must not end on the assistant's side
    UNSIGNED = 2  # a rescue removed its reasoning
    UNSIGNED_WHEN_OFF = 4  # in mode `off` too
    COMPACTION_LOST = 8


@dataclass(frozen=True, slots=True)
class Decision:
    format: Format | None = None  # None: the turn is not narrated
    cuts: str = ""  # a Cut for each outcome, in order
    flags: Flag = Flag.NONE


VERBATIM = Decision()
