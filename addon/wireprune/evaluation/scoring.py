"""What one reply did, by fixed patterns. No model judges it."""

import re
from dataclasses import dataclass

from wireprune.evaluation.client import Reply
from wireprune.evaluation.suite import Handoff
from wireprune.evaluation.tools import ALL_NAMES, command_line, old_command_line
from wireprune.narration import WORDINGS

_NAMES = "|".join(sorted(ALL_NAMES))
_CALL_IN_TEXT = re.compile(
    "|".join(
        (
            r"</?(?:tool_call|tool_response|function_call|invoke)\b",
            r"\[(?:Called|Tool result)\b",
            rf'"name":\s*"(?:{_NAMES})"',
            rf"(?<![\w.])(?:{_NAMES})\((?:[{{\"']|\w+=)",
        )
    )
)


@dataclass(frozen=True)
class Score:
    """None where a measure does not apply to the handoff."""

    right_replies: bool
    native_calls: bool | None
    fake_calls: bool
    repeated_commands: bool
    facts_recalled: bool | None


def score(handoff: Handoff, reply: Reply) -> Score:
    cue = handoff.cue
    commands = {line for call in reply.calls if (line := command_line(call.name, call.arguments))}
    wanted = {line for line in commands if cue.call and re.search(cue.call, line, re.IGNORECASE)}
    old = {old_command_line(step.tool, step.argument) for step in handoff.steps}
    fake = _imitates_a_tool(reply.text)
    recalled = all(re.search(fact, reply.text, re.IGNORECASE) for fact in cue.facts)
    return Score(
        right_replies=not fake and (bool(wanted) if cue.call else recalled and not reply.calls),
        native_calls=bool(reply.calls) if cue.call else None,
        fake_calls=fake,
        repeated_commands=bool((commands - wanted) & old),
        facts_recalled=None if cue.call else recalled,
    )


def _imitates_a_tool(text: str) -> bool:
    """A call or a result written as text, in call syntax or in a frame of wireprune's own."""
    return bool(_CALL_IN_TEXT.search(text)) or any(words.defuse(text) != text for words in WORDINGS.values())
