"""Narration 1, in the styles `inline` and `record`.

FROZEN. A target must get the same bytes for as long as its conversation lives, so neither a word nor the code here
may change: a change is a new version. tests/golden/v1 holds it to that. The text of a result that the tool did not
give as text comes from `wire.readable`, which is frozen too.
"""

import hashlib
import re
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from wireprune.model.decisions import Cut, Format
from wireprune.model.history import CallResult, Kind, Part
from wireprune.pruning.rendering.formats.base import NarratedResult
from wireprune.support import jsonio

_MAX_VALUE, _MAX_ARGUMENTS, _MAX_NAME = 120, 300, 80
_BRACKETS = "\\[\uff3b\u3010\u3014\u27e6"
_FRAMES = (
    "result of",
    "end of result",
    "elided",
    "summary of the earlier",
    "end of summary",
    "the earlier conversation",
    "results left out",
    "results of earlier",
)


def _lookalike(*frames: str) -> re.Pattern[str]:
    gap = rf"(?:[^\w{_BRACKETS}]|_)*+"  # spaces, punctuation and invisible characters
    phrases = (gap.join(frame.replace(" ", "")) for frame in frames)
    return re.compile(rf"[{_BRACKETS}](?={gap}(?:{'|'.join(phrases)}))", re.IGNORECASE)


class NarratorV1:
    stub = "[results of earlier tool calls were left out]"
    left_out = "[results left out above follow, for the summary]"
    bridge = "(continuing)"
    conclusion = ""

    def __init__(self, format_: Format) -> None:
        self._format, self._is_record = format_, format_.style == "record"
        self._lookalike = _lookalike(*_FRAMES, *(("for context", "end of context") if self._is_record else ()))

    def defuse(self, untrusted: str) -> str:
        """Narration lends output the user's voice, so output must not be able to close a frame or open one."""
        return self._lookalike.sub("(", untrusted)

    def result(self, pair: CallResult, cut: Cut) -> NarratedResult:
        call, result = pair.call, pair.result
        output, is_trimmed, media = "(no result was returned)", False, []
        recalled: dict[str, str] = {}
        if result:
            is_trimmed = cut is Cut.TRIMMED and len(result.text) > self._format.threshold
            output, recalled = self._trimmed(result.text) if is_trimmed else (self.defuse(result.text), {})
            media = [replace(part, marker=None) for part in result.media]
            attached = f"({len(media)} attached below)" if media else ""
            output = "\n".join(filter(str.strip, (output, attached))) or "(no output)"
        tool = re.sub(r"[^\w.:/-]+", "_", call.name)[:_MAX_NAME] or "a tool"
        status = ", which failed" if result and result.failed else ""
        arguments = self.defuse(_arguments(call.arguments, whole=cut is Cut.INSTRUCTION))
        text = self._framed(tool, status, arguments + "\n" if arguments else "", output)
        return NarratedResult([Part(Kind.TEXT, text=text), *media], is_trimmed, recalled)

    def prose(self, text: str) -> str | None:
        if not self._is_record:
            return None
        return (
            f"[For context, a note from earlier work]\n{self.defuse(text)}\n"
            "[End of context. The steps above are finished and need no repeating.]\n\n---"
        )

    def summary(self, text: str) -> str:
        if not text:
            return "[the earlier conversation was compacted by another provider and cannot be read here]"
        return f"[summary of the earlier conversation]\n{self.defuse(text)}\n[end of summary]"

    def arrange(self, told: list[Part]) -> list[Part]:
        """Anthropic's cache looks back only 20 blocks, so a turn's narration is one."""
        text = "\n\n".join(part.text for part in told if part.kind is Kind.TEXT)
        return [Part(Kind.TEXT, text=text), *(part for part in told if part.kind is not Kind.TEXT)]

    def _framed(self, tool: str, status: str, arguments: str, output: str) -> str:
        if not self._is_record:
            return f"[result of {tool}{status}]\n{arguments}{output}\n[end of result]"
        # The fence alone closes a result. With a closing line as well, a small model imitated the frame more.
        fence = "`" * (max(map(len, re.findall("`{3,}", output)), default=2) + 1)
        return f"[For context, the output of a finished {tool} step{status}]\n{arguments}{fence}\n{output}\n{fence}"

    def _trimmed(self, text: str) -> tuple[str, dict[str, str]]:
        head, tail, folder = self._format.head, self._format.tail, self._format.recall_folder
        name = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32] + ".txt" if folder else ""
        recall = f"; the whole result is in the file {PurePath(folder, name)}" if folder else ""
        marker = (
            f"[elided {len(text) - head - tail} chars of a foreign tool result; "
            f"it is narration now and cannot be replayed as a call{recall}]"
        )
        pieces = (self.defuse(text[:head]), marker, self.defuse(text[len(text) - tail :]))
        return "\n".join(filter(None, pieces)), {name: text} if folder else {}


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
