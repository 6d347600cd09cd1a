"""A turn's fate: how it goes to one target. `store.rows` spells out how each is stored."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal, NamedTuple

NEWEST_NARRATION = 1

Style = Literal["inline", "record"]
ReasoningField = Literal["if_empty", "absent", "empty", "filler"]


class Format(NamedTuple):
    """All that a foreign turn's bytes depend on, besides the turn."""

    version: int
    style: Style
    threshold: int
    head: int
    tail: int
    recall_folder: str  # empty when recall is off
    reasoning_field: ReasoningField  # what becomes of `reasoning_content` on a message that stays
    strict_order: bool  # user text may not follow or join a surviving result


class Cut(Enum):
    WHOLE = auto()
    TRIMMED = auto()  # if it is over the threshold
    DROPPED = auto()
    INSTRUCTION = auto()  # whole, and so are its arguments


@dataclass(frozen=True, slots=True)
class Verbatim:
    """The turn goes as the agent sent it."""


@dataclass(frozen=True, slots=True)
class Unsigned:
    """The turn keeps its calls, but a cure removed its reasoning."""

    even_when_off: bool = False


@dataclass(frozen=True, slots=True)
class Narrated:
    """Its calls and reasoning leave, and its results are told in the user's role."""

    format: Format
    cuts: tuple[Cut, ...] = ()  # one for each call result, in order
    ends_stretch: bool = False  # the target answered right after it, so it must not end on the assistant's side
    compaction_lost: bool = False


type Decision = Verbatim | Unsigned | Narrated

VERBATIM = Verbatim()
