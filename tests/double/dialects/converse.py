"""Bedrock Converse."""

from tests.double import claude_seals
from tests.double.exchange import Block, Call
from tests.double.wire import arguments_text, halves, text_of


def whole_request(exchange):
    return exchange.body


def read(body):
    for tool in (body.get("toolConfig") or {}).get("tools", []):
        if "cachePoint" not in tool:
            yield Block("tools", "tool", tool, value=tool.get("toolSpec", {}).get("name"))
    yield from (Block("system", "other", block) for block in body.get("system") or [] if "cachePoint" not in block)
    for index, message in enumerate(body["messages"]):
        for place, block in enumerate(message["content"]):
            if "cachePoint" not in block:
                kind, value = _meaning(block, place)
                yield Block(message["role"], kind, block, index, value)


def _meaning(block, place):
    if call := block.get("toolUse"):
        return "call", Call(call["toolUseId"], call["name"], call["input"])
    if result := block.get("toolResult"):
        return "result", text_of(result["content"])
    if reasoning := block.get("reasoningContent"):
        shown = reasoning.get("reasoningText", {})
        return "reasoning", (shown.get("text", ""), shown.get("signature", reasoning.get("redactedContent")), place)
    return "text" if "text" in block else "other", block.get("text")


def count(exchange, tokens):
    return {"inputTokens": tokens}


def reply(exchange, say, usage):
    content = []
    if (thinking := claude_seals.thought(exchange, say)) is not None:
        signed = {"text": thinking, "signature": claude_seals.sign(exchange, thinking)}
        content.append({"reasoningContent": {"reasoningText": signed}})
    if say.text:
        content.append({"text": say.text})
    for call in say.issue_calls(exchange.mint, "tooluse_", 22):
        content.append({"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.args}})
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "tool_use" if say.calls else "end_turn",
        "usage": {
            "inputTokens": usage.input,
            "outputTokens": usage.output,
            "totalTokens": usage.prompt + usage.output,
            "cacheReadInputTokens": usage.cache_read,
            "cacheWriteInputTokens": usage.cache_write,
        },
        "metrics": {"latencyMs": 1},
    }


def events(exchange, whole):
    """Pairs of event type and payload."""
    yield "messageStart", {"role": "assistant"}
    for index, block in enumerate(whole["output"]["message"]["content"]):
        place = {"contentBlockIndex": index}
        if call := block.get("toolUse"):
            yield (
                "contentBlockStart",
                {**place, "start": {"toolUse": {"toolUseId": call["toolUseId"], "name": call["name"]}}},
            )
        yield from (("contentBlockDelta", {**place, "delta": delta}) for delta in _deltas(block))
        yield "contentBlockStop", place
    yield "messageStop", {"stopReason": whole["stopReason"]}
    yield "metadata", {"usage": whole["usage"], "metrics": whole["metrics"]}


def _deltas(block):
    if "text" in block:
        return [{"text": piece} for piece in halves(block["text"])]
    if "toolUse" in block:
        return [{"toolUse": {"input": piece}} for piece in halves(arguments_text(block["toolUse"]["input"]))]
    signed = block["reasoningContent"]["reasoningText"]
    pieces = [*({"text": piece} for piece in halves(signed["text"])), {"signature": signed["signature"]}]
    return [{"reasoningContent": piece} for piece in pieces]
