"""Chat Completions and its look-alikes."""

import json

from tests.simulated.history import Call, Thought, Turn
from tests.simulated.streams import Interrupted

GOOGLE = "generativelanguage.googleapis.com"
BASES = {
    "openrouter.ai": "/api/v1",
    "api.groq.com": "/openai/v1",
    "api.deepseek.com": "",
    "api.z.ai": "/api/coding/paas/v4",
    GOOGLE: "/v1beta/openai",
}


def write(draft):
    host, model = draft.target.host, draft.target.model
    messages = [{"role": "system", "content": draft.system}]
    for side in draft.sides():
        if isinstance(side, Turn):
            messages.append(_assistant(draft, side))
            continue
        messages += [{"role": "tool", "tool_call_id": call.id, "content": call.result.text} for call in side.answered]
        if side.prompts:
            messages.append({"role": "user", "content": "\n\n".join(side.prompts)})
    if draft.habits.cache_markers and host == "openrouter.ai" and messages[-1]["content"]:
        messages[-1]["content"] = [
            {"type": "text", "text": messages[-1]["content"], "cache_control": {"type": "ephemeral"}}
        ]
    body = {"model": model, "messages": messages, "stream": draft.stream, **tools(draft)}
    if draft.stream:
        body["stream_options"] = {"include_usage": True}
    if host.endswith(".azure.com"):
        return f"/openai/deployments/{model}/chat/completions?api-version=2024-10-21", body
    return BASES.get(host, "/v1") + "/chat/completions", body


def tools(draft):
    declared = [{"type": "function", "function": function} for function in draft.declarations("parameters")]
    return {"tools": declared} if declared else {}


def _assistant(draft, turn):
    message, host = {"role": "assistant", "content": turn.text or None}, draft.target.host
    if turn.calls:
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": draft.habits.arguments_text(call.args)},
            }
            for call in turn.calls
        ]
    if host == GOOGLE:
        if turn.calls and (signature := draft.gemini_signature(turn)):
            message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": signature}}
    elif thought := turn.thought:
        # It goes back in the field that its author used.
        key = "reasoning" if turn.author.host in {"openrouter.ai", "api.groq.com"} else "reasoning_content"
        if thought.text:
            message[key] = thought.text
        if thought.signature and host == "openrouter.ai":
            message["reasoning_details"] = [
                {"type": "reasoning.encrypted", "data": thought.signature, "id": thought.item_id}
            ]
    return message


def read(events):
    choices = [choice for event in events for choice in event["choices"]]
    if not any(choice["finish_reason"] for choice in choices):
        raise Interrupted
    text, thinking, signature, item_id, calls = "", "", None, None, {}
    for choice in choices:
        delta = choice.get("message") or choice["delta"]
        text += delta.get("content") or ""
        thinking += delta.get("reasoning_content") or delta.get("reasoning") or ""
        for detail in delta.get("reasoning_details", []):
            signature, item_id = detail["data"], detail["id"]
        for place, piece in enumerate(delta.get("tool_calls", [])):
            call = calls.setdefault(piece.get("index", place), {**piece, "arguments": ""})
            call["arguments"] += piece["function"]["arguments"]
            signature = piece.get("extra_content", {}).get("google", {}).get("thought_signature", signature)
    return Turn(
        text,
        Thought(thinking, signature, item_id) if thinking or signature else None,
        tuple(Call(call["id"], call["function"]["name"], json.loads(call["arguments"])) for call in calls.values()),
    )
