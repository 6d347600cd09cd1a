"""Gemini generateContent: direct, on Vertex and inside the Code Assist wrapper."""

import re

from tests.double.dialects import vertex_arguments
from tests.double.exchange import Block, Call
from tests.double.wire import halves, text_of, without


def _camel(mapping):
    """Google takes snake_case too, and LiteLLM sends it."""
    return {
        re.sub("_([a-z])", lambda match: match[1].upper(), key) if "_" in key else key: value
        for key, value in mapping.items()
        if value is not None
    }


def whole_request(exchange):
    body = _camel(exchange.body)
    contents = [
        {
            **content,
            "role": content.get("role") or "user",
            "parts": [_camel(part) for part in content.get("parts") or []],
        }
        for content in body["contents"]
    ]
    return {**body, "contents": contents}


def read(body):
    for tool in body.get("tools") or []:
        for declaration in _camel(tool).get("functionDeclarations") or [tool]:
            yield Block("tools", "tool", declaration, value=declaration.get("name"))
    if "systemInstruction" in body:
        yield Block("system", "other", body["systemInstruction"])
    for index, content in enumerate(body["contents"]):
        side = "assistant" if content["role"] == "model" else "user"
        for part in content["parts"]:
            kind, value = _meaning(part)
            yield Block(side, kind, part, index, value)


def _meaning(part):
    if call := part.get("functionCall"):
        return "call", Call(call.get("id"), call["name"], call.get("args", {}))
    if response := part.get("functionResponse"):
        value = response.get("response")
        output = value.get("output") if isinstance(value, dict) else None
        return "result", output if isinstance(output, str) else text_of(value)
    if part.get("thought"):
        return "reasoning", None
    return "text" if "text" in part else "other", part.get("text")


def count(exchange, tokens):
    return {"totalTokens": tokens}


def reply(exchange, say, usage):
    calls = [
        {"functionCall": {"name": call.name, "args": call.args} | ({"id": call.id} if call.id else {})}
        for call in say.issue_calls(exchange.mint, "", 12, optional_ids=True)
    ]
    thoughts = [{"text": say.thinking, "thought": True}] if say.thinking else []
    texts = [{"text": say.text}] if say.text or not calls else []
    (calls or texts)[0]["thoughtSignature"] = exchange.mint.seal(exchange.signer)  # G14
    texts += [{**part, "thoughtSignature": exchange.mint.seal(exchange.signer)} for part in say.extras]
    figures = {
        "promptTokenCount": usage.prompt,
        "candidatesTokenCount": usage.output,
        "totalTokenCount": usage.prompt + usage.output,
    }
    if usage.cache_read:
        figures["cachedContentTokenCount"] = usage.cache_read
    reason = "MAX_TOKENS" if say.at_limit else "STOP"
    candidate = {"content": {"role": "model", "parts": thoughts + texts + calls}, "finishReason": reason, "index": 0}
    return _wrapped(
        exchange,
        {
            "candidates": [candidate],
            "usageMetadata": figures,
            "modelVersion": exchange.model,
            "responseId": exchange.mint.id(),
        },
    )


def _wrapped(exchange, response):
    return (
        {"response": response, "traceId": response["responseId"]} if exchange.route.form == "code_assist" else response
    )


def events(exchange, whole):
    response = whole.get("response", whole)
    *pieces, last = _pieces(response["candidates"][0]["content"]["parts"], vertex_arguments.are_wanted(exchange))
    so_far = {"promptTokenCount": response["usageMetadata"]["promptTokenCount"]}
    for piece in pieces:
        candidate = {"content": {"role": "model", "parts": [piece]}, "index": 0}
        yield _wrapped(exchange, {**response, "candidates": [candidate], "usageMetadata": so_far})
    candidate = {**response["candidates"][0], "content": {"role": "model", "parts": [last]}}
    yield _wrapped(exchange, {**response, "candidates": [candidate]})


def _pieces(parts, splits_calls):
    for part in parts:
        if splits_calls and "functionCall" in part:
            yield from vertex_arguments.pieces(part)
            continue
        if "text" not in part:
            yield part
            continue
        yield from ({**without(part, "thoughtSignature"), "text": piece} for piece in halves(part["text"]))
        if "thoughtSignature" in part:  # In a stream it trails the text, on an empty part (G7).
            yield {**part, "text": ""}
