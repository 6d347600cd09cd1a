"""The text that stands in for a foreign turn. Pure: it depends on the turn and its pinned format alone.

A target must get the same bytes for as long as its conversation lives. So a released version never
changes, in its wording or in this code: a change is a new version.
"""

import hashlib
import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from wireprune import jsonio
from wireprune.decisions import Cut, Format
from wireprune.history import Outcome
from wireprune.record import RECORD_V1
from wireprune.wording import INLINE_V1, Wording

VERSION = 1
WORDINGS = {("inline", 1): INLINE_V1, ("record", 1): RECORD_V1}
PLAIN = Format(1, "inline", 0, 0, 0, "", "if_empty", False)  # for the layout around a turn that is not narrated
_MAX_VALUE, _MAX_ARGUMENTS, _MAX_NAME = 120, 300, 80


@dataclass(slots=True)
class Narration:
    text: str
    elided: int = 0
    recall_file: str = ""


def wording(format_: Format) -> Wording:
    return WORDINGS[format_.style, format_.version]


def narrate(outcome: Outcome, cut: Cut, format_: Format) -> Narration:
    words, call, result = wording(format_), outcome.call, outcome.result
    told = Narration(words.missing)
    if result:
        told = _output(result.text, cut is Cut.TRIMMED, format_)
        attached = words.attached.format(count=len(result.media)) if result.media else ""
        told.text = "\n".join(filter(str.strip, (told.text, attached))) or words.empty
    arguments = words.defuse(_arguments(call.arguments, whole=cut is Cut.INSTRUCTION))
    ticks = max(map(len, re.findall("`{3,}", told.text)), default=2) if "{fence}" in words.result else 0
    told.text = words.result.format(
        tool=re.sub(r"[^\w.:/-]+", "_", call.name)[:_MAX_NAME] or "a tool",
        status=words.failed if result and result.failed else "",
        arguments=words.arguments.format(arguments=arguments) if arguments else "",
        output=told.text,
        fence="`" * (ticks + 1),
    )
    return told


def _output(text: str, trim: bool, format_: Format) -> Narration:
    words = wording(format_)
    if not trim or len(text) <= format_.threshold:
        return Narration(words.defuse(text))
    elided, name, recall = len(text) - format_.head - format_.tail, "", ""
    if format_.recall_folder:
        name = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32] + ".txt"
        recall = words.recall.format(path=PurePath(format_.recall_folder, name))
    marker = words.elided.format(count=elided, recall=recall)
    pieces = (words.defuse(text[: format_.head]), marker, words.defuse(text[len(text) - format_.tail :]))
    return Narration("\n".join(filter(None, pieces)), elided, name)


def _arguments(arguments: Any, whole: bool) -> str:
    """What was run, in no call syntax."""
    named = arguments if isinstance(arguments, dict) else {"input": arguments}
    values = ((key, _plain(value)) for key, value in named.items() if value is not None and value != "")
    if whole:
        return "\n".join(f"{key}: {value}" for key, value in values)
    return _shorten(", ".join(f"{key}: {_shorten(value, _MAX_VALUE)}" for key, value in values), _MAX_ARGUMENTS)


def _plain(value: Any) -> str:
    if isinstance(value, dict):
        return "(" + ", ".join([f"{key}: {_plain(item)}" for key, item in value.items()]) + ")"
    if isinstance(value, list):
        return "; ".join([_plain(item) for item in value])
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else jsonio.dumps(value).decode()


def _shorten(text: str, limit: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"
