"""What a version of the narration provides."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from wireprune.model.decisions import Cut
from wireprune.model.history import CallResult, Part
from wireprune.wire.dialects.base import CallNaming


class NarratedResult(NamedTuple):
    parts: list[Part]
    is_trimmed: bool
    recalled: Mapping[str, str]  # each trimmed text, whole, by the name of its file


class Narrator(Protocol):
    """Its text depends on the turn and its pinned format alone."""

    stub: str  # for dropped results, where the assistant would otherwise have the last word
    left_out: str  # opens dropped results that a summary gets back
    conclusion: str  # follows a stretch's last narration
    bridge: str  # in the assistant's voice, where a destination needs one between two user messages

    def result(self, pair: CallResult, cut: Cut) -> NarratedResult: ...

    def prose(self, text: str) -> str | None:
        """None if the style leaves prose with the assistant."""

    def summary(self, text: str) -> str:
        """For a compaction item. The text is empty if that is encrypted."""

    def arrange(self, told: list[Part]) -> list[Part]:
        """One round's narration, as the parts of a user entry."""


class CallRewriter(Protocol):
    """For the calls that style `native` keeps."""

    def name(self, call: Part, turn: int, place: int, *, is_first: bool) -> CallNaming:
        """`turn` counts the foreign turns before the call's, and `place` the kept calls before it in that."""

    def call(self, call: Part, repair: CallNaming) -> Part: ...

    def result(self, result: Part, repair: CallNaming, cut: Cut) -> NarratedResult: ...
