"""What a first reply did, and whether the replies finished the task, by fixed patterns. No model judges them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from wireprune.evaluation.client import Call, Reply
from wireprune.evaluation.suite import Handoff
from wireprune.evaluation.tools import ALL_NAMES, command_line
from wireprune.pruning.rendering.formats import holds_frame
from wireprune.pruning.rendering.imitation import holds_call


@dataclass(frozen=True)
class Score:
    """The measures of a first reply. A field is None if it does not apply to the handoff."""

    right_replies: bool
    native_calls: bool | None
    fake_calls: bool
    repeated_commands: bool
    facts_recalled: bool | None


def score(handoff: Handoff, reply: Reply) -> Score:
    cue = handoff.cue
    old = {step.command_line for step in handoff.steps}
    repeated = any(command_line(call.name, call.arguments) in old for call in reply.calls)
    fake = _imitates_a_tool(reply.text)
    recalled = _states(reply, cue.facts)
    # Only the first call counts, so that a volley of guesses earns nothing.
    on_cue = any(does(call, cue.call) for call in reply.calls[:1]) if cue.call else recalled and not reply.calls
    return Score(
        right_replies=on_cue and not fake and not repeated,
        native_calls=bool(reply.calls) if cue.call else None,
        fake_calls=fake,
        repeated_commands=repeated,
        facts_recalled=None if cue.call else recalled,
    )


def finishes(handoff: Handoff, replies: Sequence[Reply]) -> bool:
    """Whether the wanted call was made and a closing answer states the wanted facts. Detours don't count against it."""
    cue = handoff.cue
    called = not cue.call or any(does(call, cue.call) for reply in replies for call in reply.calls)
    facts = cue.facts + cue.then_facts
    answers = (reply for reply in replies[-1:] if not reply.calls and not _imitates_a_tool(reply.text))
    return called and (not facts or any(_states(answer, facts) for answer in answers))


def _states(reply: Reply, facts: Sequence[str]) -> bool:
    return all(re.search(fact, reply.text, re.IGNORECASE) for fact in facts)


def does(call: Call, pattern: str) -> bool:
    """Whether the call matches the pattern.

    In a shell line the match may follow a prefix such as `sudo`. In other tools it must be at the start, so that a
    search for a command's name doesn't count as running it.
    """
    find = re.search if call.name == "bash" else re.match
    return bool(find(pattern, command_line(call.name, call.arguments) or "", re.IGNORECASE))


def _imitates_a_tool(text: str) -> bool:
    """Whether the text spells out a call or a result, in call syntax or in one of wireprune's frames."""
    return holds_call(text, ALL_NAMES) or holds_frame(text)
