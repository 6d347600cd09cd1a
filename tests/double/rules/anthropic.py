"""What the Messages API refuses."""

import re
from itertools import groupby

from tests.double.dialects.anthropic import CALLS, REASONING, blocks_of
from tests.double.exchange import Refusal
from tests.double.mint import unseal
from tests.double.rules import claude, lookalikes

CALL_ID = re.compile(r"[a-zA-Z0-9_-]+")
SERVER_CALL_ID = re.compile(r"srvtoolu_[a-zA-Z0-9_]+")
SIDES = {"tool_use": "assistant", "server_tool_use": "assistant", "thinking": "assistant", "tool_result": "user"}


def refusals(exchange):
    messages = exchange.body["messages"]
    if not messages:
        yield Refusal("A14", "messages: at least one message is required")
        return
    placed = [
        (f"messages.{index}.content.{place}", message["role"], block)
        for index, message in enumerate(messages)
        for place, block in enumerate(blocks_of(message.get("content")))
    ]
    nested = [
        (f"{where}.content.{place}", role, part)
        for where, role, block in placed
        for place, part in enumerate(_inner(block))
    ]
    yield from _message_refusals(messages)
    yield from _block_refusals(placed + nested)
    yield from _id_refusals(exchange, placed)
    yield from _pairing_refusals(exchange.body)
    if not exchange.is_claude:
        yield from lookalikes.refusals(exchange)
        return
    yield from _source_refusals(exchange, placed, nested)
    yield from _tool_refusals(exchange.body, nested)
    yield from _marker_refusals(exchange, placed)
    yield from claude.prefill_refusals(exchange)
    yield from claude.thinking_refusals(exchange)
    yield from claude.open_loop_refusals(exchange)


def _inner(block):
    content = block.get("content")
    return content if isinstance(content, list) else []


def _is_server_result(block):
    return block["type"].endswith("_tool_result")


def _message_refusals(messages):
    for index, message in enumerate(messages):
        role, last = message["role"], index == len(messages) - 1
        if role not in {"user", "assistant", "system"}:
            yield Refusal("A14", f'messages: Unexpected role "{role}". Allowed roles are "user" or "assistant"')
        elif role != "system":
            if not message["content"] and not (last and role == "assistant"):
                yield Refusal(
                    "A15",
                    f"messages.{index}: all messages must have non-empty content except for the optional final "
                    "assistant message",
                )
        elif not index or (
            messages[index - 1]["role"] == "assistant"
            and not _is_server_result(blocks_of(messages[index - 1]["content"])[-1])
        ):
            yield Refusal(
                "A13",
                f"messages.{index}: role 'system' must follow a 'user' message or an 'assistant' message ending in a "
                "server tool result",
            )
        elif not last and messages[index + 1]["role"] == "user":
            yield Refusal(
                "A13", f"messages.{index}: role 'system' must precede an 'assistant' message or end the array"
            )


def _block_refusals(placed):
    for where, role, block in placed:
        kind = block["type"]
        if SIDES.get(kind, role) != role:
            yield Refusal("A9", f"{where}: `{kind}` blocks can only be in `{SIDES[kind]}` messages")
        if kind == "text" and not block["text"].strip():
            fault = "contain non-whitespace text" if block["text"] else "be non-empty"
            yield Refusal("A15", f"messages: text content blocks must {fault}")
        if kind == "tool_result" and "status" in block and "is_error" in block:
            yield Refusal("A12", f"{where}.tool_result: `status` and `is_error` cannot both be set")
        if kind in REASONING and "cache_control" in block:
            yield Refusal("A36", f"{where}.{kind}.cache_control: Extra inputs are not permitted")


def _id_refusals(exchange, placed):
    seen = set()
    for where, _, block in placed:
        if block["type"] in CALLS:
            pattern = SERVER_CALL_ID if block["type"] == "server_tool_use" else CALL_ID
            if exchange.is_claude and not pattern.fullmatch(block["id"]):
                yield Refusal("A10", f"{where}.{block['type']}.id: String should match pattern '^{pattern.pattern}$'")
            if block["id"] in seen:
                yield Refusal("A10", f"{where}: `tool_use` ids must be unique")
            seen.add(block["id"])


def _joined(messages):
    """Same-role neighbours as the one message the server makes of them (A14)."""
    for role, run in groupby(enumerate(messages), lambda pair: pair[1]["role"]):
        run = list(run)
        yield run[0][0], role, [block for _, message in run for block in blocks_of(message.get("content"))]


def _pairing_refusals(body):
    asked_at, asked, running, server_calls = 0, {}, set(), set()
    for index, role, blocks in _joined(body["messages"]):
        leading = 0
        while leading < len(blocks) and blocks[leading]["type"] == "tool_result":
            leading += 1
        if missing := asked.keys() - {block["tool_use_id"] for block in blocks[:leading]}:
            yield _unanswered(asked_at, missing)
        from_code = any((call.get("caller") or {}).get("type", "direct") != "direct" for call in asked.values())
        if role == "user" and (server_calls or from_code) and leading < len(blocks):
            yield Refusal(
                "A11",
                f"messages.{index}: only `tool_result` blocks are allowed while a server tool use is waiting for its "
                "result",
            )
        for place, block in enumerate(blocks):
            kind, call_id, where = block["type"], block.get("tool_use_id"), f"messages.{index}.content.{place}"
            if kind == "tool_result":
                if asked.pop(call_id, None) is None and call_id not in running:
                    yield _unexpected(where, kind, call_id, "tool_use", "in the previous message")
                running.discard(call_id)
                if block.get("status") == "running":
                    running.add(call_id)
                    if not any(tool.get("type") == "wait_20261101" for tool in body.get("tools") or []):
                        yield Refusal(
                            "A12", f'{where}: a `tool_result` with status "running" requires the `wait_20261101` tool'
                        )
            elif kind in CALLS and kind != "tool_use":
                server_calls.add(block["id"])
            elif _is_server_result(block):
                if call_id not in server_calls:
                    yield _unexpected(where, kind, call_id, "server_tool_use", "before it")
                server_calls.discard(call_id)
        asked_at, asked = index, {block["id"]: block for block in blocks if block["type"] == "tool_use"}
    if asked:
        yield _unanswered(asked_at, asked)


def _unanswered(index, call_ids):
    return Refusal(
        "A9",
        f"messages.{index}: `tool_use` ids were found without `tool_result` blocks immediately after: "
        f"{', '.join(sorted(call_ids))}. Each `tool_use` block must have a corresponding `tool_result` block in the "
        "next message.",
    )


def _unexpected(where, kind, call_id, call_kind, call_place):
    return Refusal(
        "A9",
        f"{where}: unexpected `tool_use_id` found in `{kind}` blocks: {call_id}. Each `{kind}` block must have a "
        f"corresponding `{call_kind}` block {call_place}.",
    )


def _source_refusals(exchange, placed, nested):
    version = exchange.body.get("anthropic_version") or exchange.headers.get("anthropic-version", "")
    documents = sum(block["type"] == "document" for _, _, block in placed + nested)
    for where, role, block in placed:
        citations = (block.get("citations") or []) if block["type"] == "text" else []
        if version.endswith("2026-10-21"):
            if role == "user" and citations:
                yield Refusal("A16", f"{where}.text.citations: citations are not permitted in `user` messages")
            if role == "assistant" and block["type"] == "document":
                yield Refusal("A16", f"{where}: `document` blocks are not permitted in `assistant` messages")
        for place, citation in enumerate(citations):
            if citation.get("document_index", -1) >= documents:
                yield Refusal("A17", f"{where}.citations.{place}: Invalid document index {citation['document_index']}")
    for where, _, block in nested:
        if block["type"] == "web_search_result" and unseal(exchange.backend, block.get("encrypted_content")) is None:
            yield Refusal("A17", f"{where}: Invalid `encrypted_content` in `search_result` block")


def _tool_refusals(body, nested):
    tools = body.get("tools") or []
    deferred = [tool for tool in tools if tool.get("defer_loading")]
    if tools and len(deferred) == len(tools):
        yield Refusal("A18", "At least one tool must have defer_loading=false. All tools cannot be deferred.")
    for tool in deferred:
        if tool.get("cache_control"):
            yield Refusal(
                "A18",
                f"Tool '{tool['name']}' cannot have both defer_loading=true and cache_control set. Tools with "
                "defer_loading cannot use prompt caching.",
            )
    for _, _, block in nested:
        if block["type"] == "tool_reference" and all(tool.get("name") != block["tool_name"] for tool in tools):
            yield Refusal("A18", f"Tool reference '{block['tool_name']}' not found in available tools")


def _marker_refusals(exchange, placed):
    body = exchange.body
    if "cache_control" in body and exchange.route.form == "bedrock":
        yield Refusal("A36", "cache_control: Extra inputs are not permitted")
    content = [part for _, _, block in placed for part in (*_inner(block), block)]
    holders = [*(body.get("tools") or []), *blocks_of(body.get("system")), *content, body]
    yield from claude.marker_refusals([holder["cache_control"] for holder in holders if holder.get("cache_control")])
