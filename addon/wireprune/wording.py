"""The templates of one narration style at one version, and the defence of their frames."""

import re
from dataclasses import dataclass
from functools import cached_property

_BRACKETS = "\\[\uff3b\u3010\u3014\u27e6"


@dataclass(frozen=True)
class Wording:
    result: str  # {tool} {status} {arguments} {output} {fence}
    arguments: str  # {arguments}; left out when there are none
    failed: str  # becomes {status}
    empty: str
    missing: str
    attached: str  # {count}
    elided: str  # {count} {recall}
    recall: str  # {path}
    prose: str  # {text}; empty if the style leaves prose with the assistant
    summary: str  # {text}
    lost_summary: str
    left_out: str
    stub: str
    bridge: str  # in the assistant's voice, where a destination needs one between two user messages
    frames: tuple[str, ...]  # how each bracketed line above begins

    @cached_property
    def _lookalike(self) -> re.Pattern[str]:
        gap = rf"(?:[^\w{_BRACKETS}]|_)*+"  # spaces, punctuation and invisible characters
        phrases = (gap.join(frame.replace(" ", "")) for frame in self.frames)
        return re.compile(rf"[{_BRACKETS}](?={gap}(?:{'|'.join(phrases)}))", re.IGNORECASE)

    def defuse(self, untrusted: str) -> str:
        """Narration lends output the user's voice, so output must not be able to close a frame or open one."""
        return self._lookalike.sub("(", untrusted)


INLINE_V1 = Wording(
    result="[result of {tool}{status}]\n{arguments}{output}\n[end of result]",
    arguments="{arguments}\n",
    failed=", which failed",
    empty="(no output)",
    missing="(no result was returned)",
    attached="({count} attached below)",
    elided="[elided {count} chars of a foreign tool result; "
    "it is narration now and cannot be replayed as a call{recall}]",
    recall="; the whole result is in the file {path}",
    prose="",
    summary="[summary of the earlier conversation]\n{text}\n[end of summary]",
    lost_summary="[the earlier conversation was compacted by another provider and cannot be read here]",
    left_out="[results left out above follow, for the summary]",
    stub="[results of earlier tool calls were left out]",
    bridge="(continuing)",
    frames=(
        "result of",
        "end of result",
        "elided",
        "summary of the earlier",
        "end of summary",
        "the earlier conversation",
        "results left out",
        "results of earlier",
    ),
)
