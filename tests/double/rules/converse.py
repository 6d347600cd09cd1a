"""What Bedrock Converse refuses."""

import re
from itertools import chain, pairwise

from tests.double.exchange import Refusal
from tests.double.rules import claude

CALL_ID = re.compile(r"[a-zA-Z0-9_.:-]{1,64}")
KEEPS_RESULTS_APART = re.compile(r"llama|claude-3-(haiku|sonnet|opus)")
MEDIA_LIMITS = {"image": 20, "document": 5}


def refusals(exchange):
    body, messages = exchange.body, exchange.body["messages"]
    if not messages or messages[0]["role"] != "user":
        yield Refusal(
            "B7",
            "A conversation must start with a user message. Try again with a conversation that starts with a user "
            "message.",
        )
        return
    if any(
        first["role"] == second["role"] or second["role"] not in {"user", "assistant"}
        for first, second in pairwise(messages)
    ):
        yield Refusal(
            "B7",
            "A conversation must alternate between user and assistant roles. Make sure the conversation alternates "
            "between user and assistant roles and try again.",
        )
    tools = (body.get("toolConfig") or {}).get("tools") or []
    if not tools and any(block.kind in {"call", "result"} for block in exchange.blocks):
        yield Refusal("B9", "The toolConfig field must be defined when using toolUse and toolResult content blocks.")
    for index, message in enumerate(messages):
        yield from _content_refusals(exchange, f"messages.{index}", message)
    yield from _pairing_refusals(messages)
    holders = chain(tools, body.get("system") or [], *(message["content"] for message in messages))
    markers = [holder["cachePoint"] for holder in holders if "cachePoint" in holder]
    for refusal in chain(
        claude.marker_refusals(markers),
        claude.prefill_refusals(exchange),
        claude.thinking_refusals(exchange),
        claude.open_loop_refusals(exchange),
    ):
        yield refusal._replace(message=f"The model returned the following errors: {refusal.message}")


def _content_refusals(exchange, where, message):
    kinds = [kind for block in message["content"] for kind in block if kind != "cachePoint"]
    if not kinds:
        yield Refusal(
            "B8",
            f"The content field in the Message object at {where} is empty. Add a ContentBlock object to the content "
            "field and try again.",
        )
        return
    for place, block in enumerate(message["content"]):
        if any(
            "text" in part and not part["text"].strip()
            for part in [block, *block.get("toolResult", {}).get("content", [])]
        ):
            yield Refusal(
                "B8",
                f"The text field in the ContentBlock object at {where}.content.{place} is blank. Add text to the text "
                "field, and try again.",
            )
        if "toolUse" in block and not CALL_ID.fullmatch(block["toolUse"]["toolUseId"]):
            yield Refusal(
                "B7",
                f"1 validation error detected: Value at '{where}.member.content.{place}.member.toolUse.toolUseId' "
                "failed to satisfy constraint: Member must satisfy regular expression pattern: [a-zA-Z0-9_.:-]+ and "
                "have length less than or equal to 64",
            )
    for place, (block, following) in enumerate(pairwise(message["content"]), 1):
        if "cachePoint" in following and block.get("document", {}).get("format", "pdf") != "pdf":
            fault = f"{where}.content.{place}.type: Field required"
            yield Refusal("cache-point", f"The model returned the following errors: {fault}")
    if kinds[-1] == "reasoningContent":
        yield Refusal(
            "B8",
            f"The model returned the following errors: {where}: The final block in an assistant message cannot be "
            "`thinking`.",
        )
    if "reasoningContent" in kinds and kinds[0] != "reasoningContent":
        yield Refusal(
            "B8",
            f"The model returned the following errors: {where}.content.0: If an assistant message contains any "
            "thinking blocks, the first block must be `thinking` or `redacted_thinking`.",
        )
    if "toolResult" in kinds and set(kinds) != {"toolResult"} and KEEPS_RESULTS_APART.search(exchange.model):
        yield Refusal("B10", "Conversation blocks and tool result blocks cannot be provided in the same turn.")
    for kind, limit in MEDIA_LIMITS.items():
        if kind in kinds and message["role"] != "user":
            yield Refusal("B11", f"{where}: {kind} blocks can only be in user messages.")
        if kinds.count(kind) > limit:
            yield Refusal(
                "B11",
                f"You can't include more than {limit} {kind}s in a message. Reduce the number of {kind}s and try "
                "again.",
            )
    if "document" in kinds and "text" not in kinds:
        yield Refusal("B11", "A text block must be included when using documents. Add a text block and try again.")


def _pairing_refusals(messages):
    asked, seen = [], set()
    for index, message in enumerate([*messages, {"role": "user", "content": []}]):
        blocks = [block for block in message["content"] if "cachePoint" not in block]
        leading = [block["toolResult"]["toolUseId"] for block in blocks[: len(asked)] if "toolResult" in block]
        if missing := [call_id for call_id in asked if call_id not in leading]:
            yield Refusal(
                "B7",
                f"Expected toolResult blocks at messages.{index}.content for the following Ids: {', '.join(missing)}",
            )
        if message["role"] == "user" and sum("toolResult" in block for block in blocks) > len(asked):
            yield Refusal(
                "B7",
                f"The number of toolResult blocks at messages.{index}.content exceeds the number of toolUse blocks of "
                "previous turn.",
            )
        calls = [block["toolUse"] for block in blocks if "toolUse" in block]
        asked = [call["toolUseId"] for call in calls if call.get("type") != "server_tool_use"]
        if repeated := {call_id for call_id in asked if call_id in seen or asked.count(call_id) > 1}:
            yield Refusal(
                "B7",
                f"The toolUse blocks at messages.{index}.content contain duplicate Ids: {', '.join(sorted(repeated))}",
            )
        seen.update(asked)
