"""The words of narration 2."""

import re
from itertools import groupby

from wireprune.model.decisions import Cut, Format
from wireprune.model.history import CallResult, Kind, Part
from wireprune.pruning.rendering.formats.base import NarratedResult
from wireprune.pruning.rendering.formats.v2.arguments import named_values, needs_lines
from wireprune.pruning.rendering.formats.v2.frames import Own, defuse, fence_for, joined
from wireprune.pruning.rendering.formats.v2.paths import paths_lost
from wireprune.pruning.rendering.formats.v2.results import content_of
from wireprune.pruning.rendering.formats.v2.trimming import Trimmed, trim
from wireprune.wire.dialects.base import Dialect

_MAX_NAME = 80


class NarratorV2:
    stub = "[results of earlier tool calls were left out]"
    left_out = "[results left out above follow, for the summary]"
    bridge = "(continuing)"
    conclusion = (
        "[The results above are from finished steps of this same conversation. Those steps count as yours, "
        "and so do their edits: build on them, and do not redo them.]"
    )

    def __init__(self, format_: Format, dialect: Dialect) -> None:
        self._format, self._dialect, self._is_record = format_, dialect, format_.style == "record"

    def result(self, pair: CallResult, cut: Cut) -> NarratedResult:
        call, result = pair.call, pair.result
        recalled: dict[str, str] = {}
        arguments = [line for named in named_values(call.arguments) for line in self._argument(*named, cut, recalled)]
        media: list[Part] = []
        output, trimmed = ["(no result was returned)"], None
        if result:
            text, media = content_of(result, self._format, self._dialect)
            trimmed = trim(text, cut, self._format)
            output = _around_marker(trimmed) if trimmed else [text] * bool(text.strip())
            output += [f"({len(media)} attached below)"] * bool(media)
            recalled |= trimmed.recalled if trimmed else {}
        tool = re.sub(r"[^\w.:/-]+", "_", call.name, flags=re.ASCII)[:_MAX_NAME] or "a tool"
        status = ", which failed" if result and result.failed else ""
        text = joined(self._framed(tool, status, arguments, output or ["(no output)"]))
        return NarratedResult([Part(Kind.TEXT, text=text), *media], bool(trimmed), recalled)

    def prose(self, text: str) -> str | None:
        if not self._is_record:
            return None
        return (
            f"[For context, a note from earlier work]\n{defuse(text)}\n"
            "[End of context. The steps above are finished and need no repeating.]\n\n---"
        )

    def summary(self, text: str) -> str:
        if not text:
            return "[the earlier conversation was compacted by another provider and cannot be read here]"
        return f"[summary of the earlier conversation]\n{defuse(text)}\n[end of summary]"

    def arrange(self, told: list[Part]) -> list[Part]:
        """Text runs together, since Anthropic's cache looks back only 20 blocks. An image follows its own result."""
        parts: list[Part] = []
        for is_text, group in groupby(told, lambda part: part.kind is Kind.TEXT):
            run = list(group)
            parts += [Part(Kind.TEXT, text="\n\n".join(part.text for part in run))] if is_text else run
        if parts[-1].kind is Kind.DOCUMENT:  # on Bedrock, a cache point can't follow one
            parts.append(Part(Kind.TEXT, text="(end of attachments)"))
        return parts

    def _argument(self, name: str, text: str, cut: Cut, recalled: dict[str, str]) -> list[str]:
        if trimmed := trim(text, cut, self._format):
            recalled |= trimmed.recalled
            fence, paths = fence_for(trimmed.head, trimmed.tail), paths_lost(text, trimmed.head, trimmed.tail)
            named = [f"paths in the elided part of {name}: {', '.join(paths)}"] if paths else []
            return [f"{name}:", fence, *_around_marker(trimmed), fence, *named]
        if needs_lines(text):
            fence = fence_for(text)
            return [f"{name}:", fence, text, fence]
        return [f"{name}: {text}"]

    def _framed(self, tool: str, status: str, arguments: list[str], output: list[str]) -> list[str]:
        if not self._is_record:
            return [Own(f"[result of {tool}{status}]"), *arguments, *output, Own("[end of result]")]
        # The fence alone closes a result. With a closing line as well, a small model imitated the frame more.
        fence = fence_for(*output)
        return [Own(f"[For context, the output of a finished {tool} step{status}]"), *arguments, fence, *output, fence]


def _around_marker(trimmed: Trimmed) -> list[str]:
    marker = Own(
        f"[elided {trimmed.elided} chars of a foreign tool result; "
        f"it is narration now and cannot be replayed as a call{trimmed.recall}]"
    )
    return list(filter(None, (trimmed.head, marker, trimmed.tail)))
