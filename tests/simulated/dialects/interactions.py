"""Gemini's Interactions API, with the whole history in every request."""

import json

from tests.simulated.history import Call, Thought, Turn
from tests.simulated.streams import Interrupted


def write(draft):
    steps = []
    for side in draft.sides():
        if isinstance(side, Turn):
            steps += _turn_steps(draft, side)
            continue
        steps += map(_result, side.answered)
        steps += [{"type": "user_input", "content": _text(prompt)} for prompt in side.prompts]
    body = {
        "model": draft.target.model,
        "system_instruction": draft.system,
        "input": steps,
        "tools": [{"type": "function", **function} for function in draft.declarations("parameters")],
        "store": False,
        "stream": draft.stream,
    }
    base = "/v1beta1/projects/demo/locations/global" if "aiplatform" in draft.target.host else "/v1beta"
    return f"{base}/interactions", body


def _text(text):
    return [{"type": "text", "text": text}] if text else []


def _result(call):
    step = {"type": "function_result", "call_id": call.id, "name": call.name, "result": _text(call.result.text)}
    return step | {"is_error": True} if call.result.failed else step


def _turn_steps(draft, turn):
    signature, summary = draft.gemini_signature(turn), _text(turn.thought and turn.thought.text)
    if signature or summary:
        yield {"type": "thought", "signature": signature or "", **({"summary": summary} if summary else {})}
    if turn.text:
        yield {"type": "model_output", "content": _text(turn.text)}
    for call in turn.calls:
        yield {"type": "function_call", "id": call.id, "name": call.name, "arguments": call.args}


def read(events):
    steps = events[0]["steps"] if events and "steps" in events[0] else _streamed_steps(events)

    def words(kind, key):
        return "".join(part.get("text", "") for step in steps if step["type"] == kind for part in step.get(key, []))

    signature = next((step["signature"] for step in steps if step["type"] == "thought"), None)
    return Turn(
        words("model_output", "content"),
        Thought(words("thought", "summary"), signature) if signature else None,
        tuple(Call(step["id"], step["name"], step["arguments"]) for step in steps if step["type"] == "function_call"),
    )


def _streamed_steps(events):
    if not events or events[-1]["event_type"] != "interaction.completed":
        raise Interrupted
    steps = []
    for start in (event for event in events if event["event_type"] == "step.start"):
        deltas = [event["delta"] for event in events if "delta" in event and event["index"] == start["index"]]
        arguments = "".join(delta["arguments"] for delta in deltas if delta["type"] == "arguments_delta")
        steps.append(
            start["step"]
            | {
                "content": [delta for delta in deltas if delta["type"] == "text"],
                "summary": [delta["content"] for delta in deltas if delta["type"] == "thought_summary"],
                "signature": "".join(delta.get("signature", "") for delta in deltas),
                "arguments": json.loads(arguments or "{}"),
            }
        )
    return steps
