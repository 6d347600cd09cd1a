"""Tells a reply that imitates narration from one that only quotes it.

An imitation changes the model's style for good and moves a prefix, so in doubt a reply is a quotation.
"""

import re

from wireprune.model.handoffs import Imitation
from wireprune.model.history import Kind, Part
from wireprune.pruning.handoffs import Handoff, is_work, tool_names
from wireprune.pruning.prepared import Prepared
from wireprune.pruning.rendering.formats import holds_frame
from wireprune.pruning.rendering.imitation import call_pattern

_QUOTED = re.compile(r"```.*?```|`[^`\n]*`|^>[^\n]*", re.DOTALL | re.MULTILINE)
_CLOSING_BLOCK = re.compile(r"```\w*\n((?:(?!```).)*)```\s*\Z", re.DOTALL)
_BEFORE_CALL = re.compile(r"""[\s\[{]*(?:print\()?(?:"(?:type|id)":\s*"\w+",\s*)*""")
_ASKS_TO_SEE = re.compile(
    r"\b(quote|verbatim|word for word|looks? like|an example|tool[ -]call|function[ -]call|(how|what) would you)\b",
    re.IGNORECASE,
)


def imitates(prepared: Prepared, reply: list[Part], handoff: Handoff | None) -> bool:
    """Whether the reply shows that narration misleads its model. `handoff` is set for the first few after a switch."""
    policy = prepared.policy._replace(overrides=prepared.plan.overrides)
    if not prepared.view.counts.calls_removed or policy.imitation is Imitation.HERE or not policy.learns_style:
        return False
    if not is_work(prepared) or (handoff and handoff.style == "native"):
        return False
    text = "\n".join(part.text for part in reply if part.kind is Kind.TEXT)
    prose = _QUOTED.sub("", text)
    is_suspect = _opens_line_with_frame(prose)
    if not text or (not is_suspect and any(part.kind is Kind.CALL for part in reply)):
        return False
    call = call_pattern(tool_names(prepared).union(handoff.tools if handoff else ()))
    if not is_suspect:
        is_suspect = bool(call.search(prose)) or (bool(handoff) and _ends_in_fenced_imitation(text, call))
    return is_suspect and not _was_asked_for(prepared.parsed.last_prompt, call)


def _opens_line_with_frame(text: str) -> bool:
    """A frame inside a sentence is only mentioned."""
    lines = (line.lstrip(" *_") for line in text.splitlines())
    return any(line.startswith("[") and holds_frame(line) for line in lines)


def _ends_in_fenced_imitation(text: str, call: re.Pattern[str]) -> bool:
    """A code block stands in place of a call if it starts as one, or as a frame, and nothing follows it."""
    if not (block := _CLOSING_BLOCK.search(text)):
        return False
    code = block[1].strip()
    opening = _BEFORE_CALL.match(code)
    starts = (0, opening.end() if opening else 0)
    return any(call.match(code, start) for start in starts) or _opens_line_with_frame(code.partition("\n")[0])


def _was_asked_for(prompt: str, call: re.Pattern[str]) -> bool:
    """Whether the user has just asked to be shown something, or has written a frame or a call themselves."""
    return bool(_ASKS_TO_SEE.search(prompt) or call.search(prompt)) or holds_frame(prompt)
