"""Chat Completions, with each look-alike's own way of returning reasoning (C4)."""

from tests.double.exchange import Block, Call
from tests.double.wire import arguments_text, halves, parsed_arguments, text_of, without

CREATED = 1_790_000_000
SIDES = {"developer": "system", "tool": "user", "function": "user"}


def parts_of(message):
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def whole_request(exchange):
    return exchange.body


def read(body):
    for tool in body.get("tools") or []:
        name = (tool.get("function") or tool.get("custom") or {}).get("name")
        yield Block("tools", "tool", without(tool, "cache_control"), value=name)
    for index, message in enumerate(body["messages"]):
        side = SIDES.get(message["role"], message["role"])
        heading = without(message, "content", "tool_calls", "cache_control")
        parts = [without(part, "cache_control", "prompt_cache_breakpoint") for part in parts_of(message)]
        if message["role"] in {"tool", "function"}:
            yield Block(side, "result", [heading, parts], index, text_of(parts))
            continue
        yield Block(side, "other", heading, index)
        for part in parts:
            yield Block(side, "text" if part["type"] == "text" else "other", part, index, part.get("text"))
        for call in message.get("tool_calls") or []:
            inner = call.get("function") or call["custom"]
            args = parsed_arguments(inner.get("arguments", inner.get("input")))
            yield Block(side, "call", without(call, "cache_control"), index, Call(call.get("id"), inner["name"], args))


def reply(exchange, say, usage):
    vendor, mint = exchange.vendor, exchange.mint
    message = {"role": "assistant", "content": say.text or None, **_reasoning(exchange, vendor, say.thinking)}
    if say.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments_text(call.args)}}
            for call in say.issue_calls(mint, *(("", 9) if vendor == "mistral" else ("call_", 24)))
        ]
        if vendor == "gemini":
            message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": mint.seal(exchange.signer)}}
    figures = {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read},
    }
    if vendor == "deepseek":
        figures |= {"prompt_cache_hit_tokens": usage.cache_read, "prompt_cache_miss_tokens": usage.input}
    reason = "length" if say.at_limit else "tool_calls" if say.calls else "stop"
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": reason}
    return {
        "id": mint.id("chatcmpl-"),
        "object": "chat.completion",
        "created": CREATED,
        "model": exchange.model,
        "choices": [choice],
        "usage": figures,
    }


def _reasoning(exchange, vendor, thinking):
    if vendor in {"deepseek", "kimi", "mimo"}:  # They demand it back, so they always give it.
        return {"reasoning_content": thinking or "Thinking."}
    if not thinking or vendor in {"openai", "mistral", "gemini"}:
        return {}
    if vendor == "openrouter":
        detail = {
            "type": "reasoning.encrypted",
            "data": exchange.mint.seal(exchange.signer),
            "id": exchange.mint.id("rs_"),
            "format": "unknown",
            "index": 0,
        }
        return {"reasoning": thinking, "reasoning_details": [detail]}
    return {"reasoning" if vendor == "groq" else "reasoning_content": thinking}


def events(exchange, completion):
    (choice,) = completion["choices"]
    vendor = exchange.vendor

    def chunk(delta, finish_reason=None):
        choices = [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}]
        return {**without(completion, "usage"), "object": "chat.completion.chunk", "choices": choices}

    if vendor == "openrouter":
        yield b": OPENROUTER PROCESSING"
    yield from map(chunk, _deltas(choice["message"], vendor))
    last = chunk({}, choice["finish_reason"])
    if (exchange.body.get("stream_options") or {}).get("include_usage"):
        yield last
        yield {**last, "choices": [], "usage": completion["usage"]}
    else:  # Only OpenAI withholds the figures from a client that didn't ask.
        yield last if vendor == "openai" else {**last, "usage": completion["usage"]}


def _deltas(message, vendor):
    yield {"role": "assistant", "content": ""}
    for key in ("reasoning_content", "reasoning"):
        yield from ({key: piece} for piece in halves(message.get(key, "")))
    if "reasoning_details" in message:
        yield {"reasoning_details": message["reasoning_details"]}
    yield from ({"content": piece} for piece in halves(message["content"] or ""))
    for index, call in enumerate(message.get("tool_calls", [])):
        if vendor == "mistral":  # opencode's client for it refuses a fragment that has no name.
            yield {"tool_calls": [{"index": index, **call}]}
            continue
        yield {"tool_calls": [{"index": index, **call, "function": {**call["function"], "arguments": ""}}]}
        for piece in halves(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
