"""Anthropic Messages."""

from tests.double import claude_seals
from tests.double.exchange import Block, Call, Refusal, Refused
from tests.double.wire import arguments_text, halves, text_of, without

CALLS = {"tool_use", "server_tool_use", "mcp_tool_use"}
REASONING = {"thinking", "redacted_thinking"}


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def inner_blocks(block):
    content = block.get("content")
    return content if isinstance(content, list) else []


def whole_request(exchange):
    body = exchange.body
    thread = body.get("thread") or {}
    if thread.get("type") != "continue":
        return body
    previous = thread["previous_message_id"]
    if (exchange.route.host, previous) not in exchange.memory.histories:
        message = f"thread.previous_message_id: No thread state was found for `{previous}`."
        raise Refused(Refusal("A33", message, 404, fields={"details": {"error_code": "thread_not_found"}}))
    signer, held = exchange.memory.histories[exchange.route.host, previous]
    # The client cannot remove held thinking that this model can't read, so the server does (A24).
    messages = (
        held["messages"] if signer == exchange.signer else [_as_held(each, REASONING) for each in held["messages"]]
    )
    return {**held, **body, "messages": messages + body["messages"]}


def _as_held(message, dropped=()):
    blocks = blocks_of(message.get("content"))
    return {**message, "content": [_unmarked(block) for block in blocks if block["type"] not in dropped]}


def _unmarked(block):
    if "cache_control" in block:
        block = without(block, "cache_control")
    if block.get("type") == "tool_result" and "content" in block:
        block = {**block, "content": [_unmarked(part) for part in blocks_of(block["content"])]}
    return block


def read(body):
    for tool in body.get("tools") or []:
        if not tool.get("defer_loading"):  # A23
            yield Block("tools", "tool", _unmarked(tool), value=tool.get("name"))
    for block in blocks_of(body.get("system")):
        # Claude Code changes this block on every request, and still gets cache hits.
        if not block["text"].startswith("x-anthropic-billing-header"):
            yield Block("system", "text", _unmarked(block), value=block["text"])
    for index, message in enumerate(body["messages"]):
        for place, block in enumerate(blocks_of(message.get("content"))):
            kind, value = _meaning(block, place)
            yield Block(message["role"], kind, _unmarked(block), index, value)


def _meaning(block, place):
    kind = block["type"]
    if kind == "text":
        return "text", block["text"]
    if kind in CALLS:
        return "call", Call(block["id"], block["name"], block["input"])
    if kind == "tool_result":
        return "result", text_of(block.get("content"))
    if kind in REASONING:
        return "reasoning", (block.get("thinking", ""), block.get("signature", block.get("data")), place)
    return "other", None


def count(exchange, tokens):
    return {"inputTokens" if exchange.route.form == "bedrock" else "input_tokens": tokens}


def reply(exchange, say, usage):
    message = {
        "id": exchange.mint.id("msg_01", 22),
        "type": "message",
        "role": "assistant",
        "model": exchange.model,
        "content": list(_content(exchange, say)),
        "stop_reason": "max_tokens" if say.at_limit else "tool_use" if say.calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.input,
            "cache_creation_input_tokens": usage.cache_write,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation": {"ephemeral_5m_input_tokens": usage.cache_write, "ephemeral_1h_input_tokens": 0},
            "output_tokens": usage.output,
            "service_tier": "standard",
        },
    }
    if exchange.body.get("thread"):
        held = {key: exchange.body[key] for key in ("system", "tools") if key in exchange.body}
        turn = {"role": "assistant", "content": message["content"]}
        held["messages"] = [_as_held(each) for each in [*exchange.body["messages"], turn]]
        exchange.memory.histories[exchange.route.host, message["id"]] = exchange.signer, held
    return message


def _content(exchange, say):
    mint = exchange.mint
    if not exchange.is_claude:  # The signature is there for the clients' sake, and is never checked.
        yield {"type": "thinking", "thinking": say.thinking or "Thinking.", "signature": mint.id()}
    elif (thinking := claude_seals.thought(exchange, say)) is not None:
        shown = "" if (exchange.body.get("thinking") or {}).get("display") == "omitted" else thinking
        yield {"type": "thinking", "thinking": shown, "signature": claude_seals.sign(exchange, shown)}
    for query in say.searches:
        call_id = mint.id("srvtoolu_01", 22)
        page = {
            "type": "web_search_result",
            "title": f"About {query}",
            "url": "https://example.com/",
            "encrypted_content": mint.seal(exchange.backend),
            "page_age": None,
        }
        yield {"type": "server_tool_use", "id": call_id, "name": "web_search", "input": {"query": query}}
        yield {"type": "web_search_tool_result", "tool_use_id": call_id, "content": [page]}
    if say.text:
        yield {"type": "text", "text": say.text}
    for call in say.issue_calls(mint, "toolu_01" if exchange.is_claude else "call_00_", 22):
        yield {"type": "tool_use", "id": call.id, "name": call.name, "input": call.args}


def events(exchange, message):
    opening = {**message, "content": [], "stop_reason": None, "usage": {**message["usage"], "output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    if exchange.route.form != "bedrock":
        yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        start, deltas = _start_and_deltas(block)
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {
        "type": "message_delta",
        "delta": ending,
        "usage": without(message["usage"], "cache_creation", "service_tier"),
    }
    yield {"type": "message_stop"}


def _start_and_deltas(block):
    if block["type"] == "text":
        return {**block, "text": ""}, [{"type": "text_delta", "text": piece} for piece in halves(block["text"])]
    if block["type"] == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in halves(block["thinking"])]
        signature = {"type": "signature_delta", "signature": block["signature"]}
        return {**block, "thinking": "", "signature": ""}, [*deltas, signature]
    if block["type"] in CALLS:
        pieces = ["", *halves(arguments_text(block["input"]))]
        return {**block, "input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    return block, []
