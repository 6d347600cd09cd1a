"""What a model did in its first replies after a switch. No text."""

import glob
import shlex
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


def advice_on_frames(model: str, style: str) -> str:
    """Advice for a model that copied wireprune's frames. Empty if wireprune sent it none."""
    if style == UNTOUCHED:
        return ""
    # All that `native` adds to a result is the elision marker.
    setting = "mode=keep" if style == "native" else f"styles={glob.escape(model)}=native"
    return f"{model} copied wireprune's frames into a reply; for later switches, try --set {shlex.quote(setting)}"
