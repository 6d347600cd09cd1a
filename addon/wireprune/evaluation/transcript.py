"""A handoff as the Chat Completions messages that an agent would send."""

import hashlib
import json
from collections.abc import Sequence

from wireprune.evaluation.client import Reply
from wireprune.evaluation.suite import Handoff, Scenario, Step
from wireprune.evaluation.tools import OLD_NAMES, Json

SYSTEM_PROMPT = (
    "You are a coding agent. Call a tool when the next step needs one. "
    "When the conversation already holds the answer, reply in plain text."
)


def agent_messages(handoff: Handoff) -> list[Json]:
    scenario = handoff.scenario
    messages: list[Json] = [{"role": "system", "content": SYSTEM_PROMPT}, {"role": "user", "content": scenario.task}]
    for step in handoff.steps:
        call = _call(scenario, step)
        messages.append({"role": "assistant", "content": step.prose or None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": step.output})
    if handoff.cue.ask:
        messages.append({"role": "assistant", "content": scenario.answer})
        messages.append({"role": "user", "content": handoff.cue.ask})
    return messages


def _call(scenario: Scenario, step: Step) -> Json:
    name, *parameters = OLD_NAMES[scenario.tool_names][step.tool]
    # Random-looking like a real id, yet the same on every run, so that a run can resume.
    digest = hashlib.sha256(f"{scenario.name} {step.tool} {step.argument}".encode()).hexdigest()
    return {
        "id": f"call_{digest[:24]}",
        "type": "function",
        "function": {"name": name, "arguments": json.dumps(dict(zip(parameters, step.arguments, strict=True)))},
    }


def own_turn(reply: Reply, results: Sequence[str], step: int) -> list[Json]:
    """The new model's calls and their results, as an agent would add them to the history."""
    message = reply.message or {"content": reply.text, "tool_calls": [{"function": dict(c)} for c in reply.calls]}
    calls = [
        call | {"id": call.get("id") or f"own{step}{number:05}", "type": "function"}
        for number, call in enumerate(message["tool_calls"])
    ]
    fields = {key: value for key, value in message.items() if value is not None}
    return [
        fields | {"role": "assistant", "content": message.get("content") or None, "tool_calls": calls},
        *(
            {"role": "tool", "tool_call_id": call["id"], "content": result}
            for call, result in zip(calls, results, strict=True)
        ),
    ]
