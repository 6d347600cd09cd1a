"""The one rule for long text, in a result or an argument."""

import hashlib
from pathlib import PurePath
from typing import NamedTuple

from wireprune.model.decisions import Cut, Format

_NEAR = 300  # how much less than `head` or `tail` may be kept, so that the cut falls between lines


class Trimmed(NamedTuple):
    head: str
    tail: str
    elided: int
    recalled: dict[str, str]  # the whole text by the name of its file, if recall is on
    recall: str  # words that say where that is


def trim(text: str, cut: Cut, format_: Format) -> Trimmed | None:
    if cut is not Cut.TRIMMED or len(text) <= format_.threshold:
        return None
    head, tail = _head(text, format_.head), _tail(text, format_.tail)
    elided = len(text) - len(head) - len(tail)
    if not format_.recall_folder:
        return Trimmed(head, tail, elided, {}, "")
    name = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32] + ".txt"
    recall = f"; the whole result is in the file {PurePath(format_.recall_folder, name)}"
    return Trimmed(head, tail, elided, {name: text}, recall)


def _head(text: str, most: int) -> str:
    line_end = text.rfind("\n", most - min(_NEAR, most // 2), most + 1)
    return text[: most if line_end < 0 else line_end]


def _tail(text: str, most: int) -> str:
    start = len(text) - most
    line_end = text.find("\n", start - 1, start + min(_NEAR, most // 2))
    return text[start if line_end < 0 else line_end + 1 :]
