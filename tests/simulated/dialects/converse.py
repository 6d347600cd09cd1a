"""Bedrock Converse, with an API key instead of a signature."""

import json
from collections import defaultdict
from urllib.parse import quote

from tests.simulated.history import Call, Thought, Turn
from tests.simulated.streams import Interrupted


def write(draft):
    messages = [_assistant(side) if isinstance(side, Turn) else _user(side) for side in draft.sides()]
    if draft.habits.cache_markers:
        for message in messages[-2:]:
            message["content"].append({"cachePoint": {"type": "default"}})
    body = {"system": [{"text": draft.system}], "messages": messages}
    if draft.tools:
        specs = [{**tool, "inputSchema": {"json": tool["inputSchema"]}} for tool in draft.declarations("inputSchema")]
        body["toolConfig"] = {"tools": [{"toolSpec": spec} for spec in specs]}
    return f"/model/{quote(draft.target.model, safe='')}/{'converse-stream' if draft.stream else 'converse'}", body


def _user(side):
    results = [
        {
            "toolResult": {
                "toolUseId": call.id,
                "content": [{"text": call.result.text}] if call.result.text.strip() else [],
                "status": "error" if call.result.failed else "success",
            }
        }
        for call in side.answered
    ]
    return {"role": "user", "content": results + [{"text": prompt} for prompt in side.prompts]}


def _assistant(turn):
    content = []
    if thought := turn.thought:
        content.append(
            {"reasoningContent": {"reasoningText": {"text": thought.text, "signature": thought.signature or ""}}}
        )
    if turn.text:
        content.append({"text": turn.text})
    content += [{"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.args}} for call in turn.calls]
    return {"role": "assistant", "content": content}


def read(events):
    blocks = events[0]["output"]["message"]["content"] if events and "output" in events[0] else _streamed_blocks(events)
    thoughts = [
        Thought(**block["reasoningContent"]["reasoningText"]) for block in blocks if "reasoningContent" in block
    ]
    calls = [block["toolUse"] for block in blocks if "toolUse" in block]
    return Turn(
        "".join(block.get("text", "") for block in blocks),
        thoughts[0] if thoughts else None,
        tuple(Call(call["toolUseId"], call["name"], call["input"]) for call in calls),
    )


def _streamed_blocks(events):
    if not any("messageStop" in event for event in events):
        raise Interrupted
    joined = defaultdict(lambda: defaultdict(str))
    for event in events:
        if step := event.get("contentBlockStart") or event.get("contentBlockDelta"):
            ((kind, piece),) = (step.get("start") or step["delta"]).items()
            for key, value in ({"text": piece} if kind == "text" else piece).items():
                joined[step["contentBlockIndex"], kind][key] += value
    return [_block(kind, fields) for (_, kind), fields in joined.items()]


def _block(kind, fields):
    if kind == "toolUse":
        return {kind: {**fields, "input": json.loads(fields["input"])}}
    return fields if kind == "text" else {kind: {"reasoningText": fields}}
