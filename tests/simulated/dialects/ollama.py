"""Ollama's /api/chat."""

from tests.simulated.dialects.chat import tools
from tests.simulated.history import Call, Thought, Turn
from tests.simulated.streams import Interrupted


def write(draft):
    messages = [{"role": "system", "content": draft.system}]
    for side in draft.sides():
        if isinstance(side, Turn):
            messages.append(_assistant(side))
            continue
        for call in side.answered:
            link = {"tool_call_id": call.id} if call.id else {}
            messages.append({"role": "tool", "tool_name": call.name, "content": call.result.text, **link})
        if side.prompts:
            messages.append({"role": "user", "content": "\n\n".join(side.prompts)})
    return "/api/chat", {"model": draft.target.model, "messages": messages, "stream": draft.stream, **tools(draft)}


def _assistant(turn):
    message = {"role": "assistant", "content": turn.text}
    if turn.thought and turn.thought.text:
        message["thinking"] = turn.thought.text
    if turn.calls:
        message["tool_calls"] = [
            ({"id": call.id} if call.id else {}) | {"function": {"name": call.name, "arguments": call.args}}
            for call in turn.calls
        ]
    return message


def read(events):
    if not events or not events[-1]["done"]:
        raise Interrupted
    messages = [event["message"] for event in events]
    thinking = "".join(message.get("thinking", "") for message in messages)
    calls = [call for message in messages for call in message.get("tool_calls", [])]
    return Turn(
        "".join(message["content"] for message in messages),
        Thought(thinking) if thinking else None,
        tuple(Call(call.get("id"), call["function"]["name"], call["function"]["arguments"]) for call in calls),
    )
