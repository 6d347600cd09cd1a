"""Anthropic Messages: direct, on Vertex and through Bedrock InvokeModel."""

import json
from urllib.parse import quote

from tests.simulated.history import Call, Thought, Turn
from tests.simulated.streams import Interrupted

BASES = {"api.deepseek.com": "/anthropic", "api.z.ai": "/api/anthropic", "api.moonshot.ai": "/anthropic"}


def write(draft):
    host, model = draft.target.host, draft.target.model
    body = {"max_tokens": 4096, "thinking": {"type": "adaptive"}, "system": draft.system, "messages": _messages(draft)}
    if draft.tools:
        body["tools"] = draft.declarations("input_schema")
    if host.startswith("bedrock-runtime"):
        action = "invoke-with-response-stream" if draft.stream else "invoke"
        return f"/model/{quote(model, safe='')}/{action}", {"anthropic_version": "bedrock-2023-05-31", **body}
    body["stream"] = draft.stream
    if "aiplatform" in host:
        action = "streamRawPredict" if draft.stream else "rawPredict"
        path = f"/v1/projects/demo/locations/global/publishers/anthropic/models/{model}:{action}"
        return path, {"anthropic_version": "vertex-2023-10-16", **body}
    return BASES.get(host, "") + "/v1/messages", {"model": model, **body}


def _messages(draft):
    messages = []
    for side in draft.sides():
        if isinstance(side, Turn):
            messages.append({"role": "assistant", "content": list(_turn_blocks(side))})
            continue
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": call.result.text, "is_error": call.result.failed}
            for call in side.answered
        ]
        messages.append({"role": "user", "content": results + [_text(prompt) for prompt in side.prompts]})
        if side.prompts and draft.habits.system_messages and draft.target.host not in BASES:
            messages.append({"role": "system", "content": [_text("Reminder: keep the tests passing.")]})
    if draft.habits.cache_markers:
        for message in messages[-2:]:
            message["content"][-1]["cache_control"] = {"type": "ephemeral"}
    for message in messages[:-2]:
        if message["role"] == "system":  # Claude Code's turn from a list into a string as they age.
            message["content"] = message["content"][0]["text"]
    return messages


def _text(text):
    return {"type": "text", "text": text}


def _turn_blocks(turn):
    if turn.thought:
        yield {"type": "thinking", "thinking": turn.thought.text, "signature": turn.thought.signature or ""}
    if turn.text:
        yield _text(turn.text)
    for call in turn.calls:
        yield {"type": "tool_use", "id": call.id, "name": call.name, "input": call.args}


def read(events):
    blocks = events[0]["content"] if events and events[0]["type"] == "message" else _streamed_blocks(events)
    thoughts = [Thought(block["thinking"], block["signature"]) for block in blocks if block["type"] == "thinking"]
    return Turn(
        "".join(block["text"] for block in blocks if block["type"] == "text"),
        thoughts[0] if thoughts else None,
        tuple(
            Call(
                block["id"],
                block["name"],
                json.loads(block["partial_json"]) if block.get("partial_json") else block["input"],
            )
            for block in blocks
            if block["type"] == "tool_use"
        ),
    )


def _streamed_blocks(events):
    if not events or events[-1]["type"] != "message_stop":
        raise Interrupted
    blocks = []
    for event in events:
        if event["type"] == "content_block_start":
            blocks.append(event["content_block"])
        elif event["type"] == "content_block_delta":
            block = blocks[event["index"]]
            for key in event["delta"].keys() - {"type"}:
                block[key] = block.get(key, "") + event["delta"][key]
    return blocks
