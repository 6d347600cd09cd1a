"""OpenAI Responses, with the whole history in every request."""

import json

from tests.simulated.history import Call, Thought, Turn
from tests.simulated.streams import Interrupted

BASES = {"openrouter.ai": "/api/v1", "chatgpt.com": "/backend-api/codex"}


def write(draft):
    host, items = draft.target.host, []
    for side in draft.sides():
        if isinstance(side, Turn):
            items += _turn_items(draft, side)
            continue
        items += [
            {"type": "function_call_output", "call_id": call.id, "output": call.result.text} for call in side.answered
        ]
        items += [{"role": "user", "content": [{"type": "input_text", "text": prompt}]} for prompt in side.prompts]
    body = {
        "model": draft.target.model,
        "instructions": draft.system,
        "input": items,
        "tools": [{"type": "function", **function} for function in draft.declarations("parameters")],
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "stream": draft.stream,
    }
    return ("/openai/v1" if host.endswith(".azure.com") else BASES.get(host, "/v1")) + "/responses", body


def _identified(item_id, item):
    return {"id": item_id, **item} if item_id else item


def _turn_items(draft, turn):
    if thought := turn.thought:
        if thought.signature:
            summary = [{"type": "summary_text", "text": thought.text}] if thought.text else []
            payload = {"summary": summary, "encrypted_content": thought.signature}
        else:
            payload = {"summary": [], "content": [{"type": "reasoning_text", "text": thought.text}]}
        yield _identified(thought.item_id, {"type": "reasoning", **payload})
    if turn.text:
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        phase = "commentary" if turn.calls else "final_answer"
        yield _identified(turn.item_id, {"type": "message", "role": "assistant", "phase": phase, "content": content})
    for call in turn.calls:
        arguments = draft.habits.arguments_text(call.args)
        yield _identified(
            call.item_id, {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}
        )


def read(events):
    if events and "output" in events[0]:
        items = events[0]["output"]
    elif events and events[-1]["type"] == "response.completed":
        items = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    else:
        raise Interrupted
    text, text_id, thought, calls = "", None, None, []
    for item in items:
        words = "".join(part["text"] for part in item.get("content") or item.get("summary") or [])
        if item["type"] == "message":
            text, text_id = text + words, item["id"]
        elif item["type"] == "reasoning":
            thought = Thought(words, item.get("encrypted_content"), item["id"])
        elif item["type"] == "function_call":
            calls.append(Call(item["call_id"], item["name"], json.loads(item["arguments"]), item["id"]))
    return Turn(text, thought, tuple(calls), text_id)
