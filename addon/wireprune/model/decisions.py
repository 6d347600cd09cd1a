"""A turn's fate: how it goes to one target. `store.rows` spells out how each is stored."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, NamedTuple

NEWEST_NARRATION = 2

Style = Literal["inline", "record", "native"]
ReasoningField = Literal["if_empty", "absent", "empty", "filler"]
CallIds = Literal["short", "named"]

DEMANDS_REASONING: tuple[ReasoningField, ...] = ("empty", "filler")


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
    # From version 2 on:
    call_ids: CallIds = "short"
    signs_calls: bool = False  # in a dialect where only some hosts want a signature on a call
    media: bool = True  # images, documents and clips go on as parts
    cites: bool | None = None  # whether the history's own documents have citations on; None if it has none

    @property
    def is_fitted(self) -> bool:
        """Whether the dialect may mend what stays of the turn for its target. Version 1 only took parts away."""
        return self.version >= 2

    @property
    def wants_reasoning(self) -> bool:
        """Whether the target refuses a turn that has none."""
        return self.reasoning_field in DEMANDS_REASONING


class Cut(Enum):
    WHOLE = auto()
    TRIMMED = auto()  # if it is over the threshold
    DROPPED = auto()
    INSTRUCTION = auto()  # whole, and so are its arguments


@dataclass(frozen=True, slots=True)
class Verbatim:
    """The turn goes as the agent sent it."""

    has_reasoning: bool = False  # noted only for a target that demands it


@dataclass(frozen=True, slots=True)
class Unsigned:
    """The turn keeps its calls as they are, and loses its reasoning."""

    even_when_off: bool = False
    is_fitted: bool = True  # see Format.is_fitted
    only_fills: bool = False  # the agent sent no reasoning that the target can read; this pin ends when it does


@dataclass(frozen=True, slots=True)
class Foreign:
    """What the two fates of another model's turn have in common. Its reasoning leaves."""

    format: Format
    cuts: tuple[Cut, ...] = ()  # one for each call result, in order
    ends_stretch: bool = False  # the target answered or a cut ends here, so it must not end on the assistant's side
    compaction_lost: bool = False
    concludes: bool = False  # its narration is its stretch's last, and says whose work all that is
    rules_are_repair: bool = False  # the target refused others
    style_is_repair: bool = False
    ends_cut: bool = False  # the last turn that a cut to fit the window reached, so a note follows it
    # For a summary, dropped results go after the earlier prompt, not before it as in 0.2.0. Other views are equal.
    restores_after_prompt: bool = field(default=False, compare=False)


@dataclass(frozen=True, slots=True)
class Narrated(Foreign):
    """Its calls leave, and its results are told in the user's role."""


@dataclass(frozen=True, slots=True)
class KeptAsCall(Foreign):
    """Its calls stay real calls, made valid for the target, and their results are trimmed in place."""

    kept: frozenset[int] = frozenset()  # places in `cuts`; a call at any other can't be made valid, and is narrated


type Decision = Verbatim | Unsigned | Narrated | KeptAsCall

VERBATIM = Verbatim()


class FormatOverrides(NamedTuple):
    """What a history so far means for the format of its later foreign turns."""

    style: Style | None = None
    rules: Format | None = None  # for its `reasoning_field` and `strict_order`
    cites: bool | None = None

    def after(self, decisions: Iterable[Decision]) -> "FormatOverrides":
        style, rules = self.style, self.rules
        for decision in decisions:
            if isinstance(decision, Foreign):
                style = decision.format.style if decision.style_is_repair else style
                rules = decision.format if decision.rules_are_repair else rules
        return FormatOverrides(style, rules, self.cites)
