"""What the Messages API refuses."""

import re
from itertools import groupby

from tests.double.dialects.anthropic import CALLS, REASONING, blocks_of, inner_blocks
from tests.double.exchange import Refusal
from tests.double.rules import anthropic_features, claude, lookalikes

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
        for place, part in enumerate(inner_blocks(block))
    ]
    yield from _message_refusals(messages)
    yield from _block_refusals(placed + nested)
    yield from _id_refusals(exchange, placed)
    yield from _pairing_refusals(exchange.body)
    if not exchange.is_claude:
        yield from lookalikes.refusals(exchange)
        return
    yield from anthropic_features.refusals(exchange, placed, nested)
    yield from claude.prefill_refusals(exchange)
    yield from claude.thinking_refusals(exchange)
    yield from claude.open_loop_refusals(exchange)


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
