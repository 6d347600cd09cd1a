"""What the Responses API refuses."""

import re
from collections import Counter

from tests.double.dialects.responses import side_of, type_of
from tests.double.exchange import Refusal
from tests.double.mint import unseal
from tests.double.rules.chat import OPENROUTER_SEAL

CLIENT_CALLS = {
    "function_call",
    "custom_tool_call",
    "computer_call",
    "shell_call",
    "apply_patch_call",
    "local_shell_call",
}
ID_PREFIXES = {
    "message": "msg",
    "reasoning": "rs",
    "function_call": "fc",
    "custom_tool_call": "ctc",
    "web_search_call": "ws",
}
ASSISTANT_PARTS = ("output_text", "refusal")


def refusals(exchange):
    items = exchange.body["input"]
    if exchange.route.host == "chatgpt.com":
        yield from _codex_backend_refusals(exchange)
    if not items and exchange.body.get("generate") is not False and not exchange.counting:
        yield Refusal(
            "R13",
            "One of \"input\" or \"previous_response_id\" or 'prompt' or 'conversation' must be provided.",
            code="missing_required_parameter",
        )
    for index, item in enumerate(items):
        yield from _id_refusals(f"input[{index}]", item)
        yield from _part_refusals(f"input[{index}]", item)
        yield from _opaque_refusals(exchange, f"input[{index}]", item)
    yield from _repeat_refusals(items)
    yield from _reasoning_link_refusals(exchange, items)
    yield from _pairing_refusals(items)


def _codex_backend_refusals(exchange):
    body, over_http = exchange.body, exchange.socket_histories is None
    if any(item.get("role") == "system" for item in body["input"]):
        yield Refusal("R19", "System messages are not allowed")
    # R19 also lists output-token caps, but pi 1.10 sends one to this backend.
    if over_http and body.get("previous_response_id"):
        yield Refusal("R19", "Unsupported parameter: previous_response_id")
    if exchange.route.action == "generate" and body.get("store") is not False:
        yield Refusal("R19", "Store must be set to false")
    if exchange.route.action == "generate" and over_http and not body.get("stream"):
        yield Refusal("R19", "Stream must be set to true")


def _id_refusals(where, item):
    for key in ("id", "call_id"):
        if len(item.get(key) or "") > 64:
            yield Refusal(
                "R10",
                f"Invalid '{where}.{key}': string too long. Expected a string with maximum length 64, but got a "
                f"string with length {len(item[key])} instead.",
                code="string_above_max_length",
                param=f"{where}.{key}",
            )
    item_id, prefix = item.get("id"), ID_PREFIXES.get(type_of(item), "")
    if item_id is None:
        return
    if not re.fullmatch(r"[A-Za-z0-9_-]+", item_id):
        expected = "contains letters, numbers, underscores, or dashes, but this value contained additional characters"
    elif not item_id.startswith(prefix):
        expected = f"begins with '{prefix}'"
    else:
        return
    yield Refusal(
        "R10",
        f"Invalid '{where}.id': '{item_id}'. Expected an ID that {expected}.",
        code="invalid_value",
        param=f"{where}.id",
    )


def _repeat_refusals(items):
    # A local_shell_call_output's id is its call's.
    ids = Counter(item["id"] for item in items if item.get("id") and not type_of(item).endswith("_output"))
    for item_id in (item_id for item_id, count in ids.items() if count > 1):
        message = f"Duplicate item found with id {item_id}. Remove duplicate items from your input and try again."
        yield Refusal("R10", message, param="input")


def _part_refusals(where, item):
    if type_of(item) != "message" or isinstance(item["content"], str):
        return
    by_assistant = item["role"] == "assistant"
    supported = "'output_text' and 'refusal'" if by_assistant else "'input_text', 'input_image', and 'input_file'"
    for place, part in enumerate(item["content"]):
        if not (part["type"] in ASSISTANT_PARTS if by_assistant else part["type"].startswith("input_")):
            yield Refusal(
                "R12",
                f"Invalid value: '{part['type']}'. Supported values are: {supported}.",
                code="invalid_value",
                param=f"{where}.content[{place}]",
            )


def _opaque_refusals(exchange, where, item):
    kind, host, seal = type_of(item), exchange.route.host, item.get("encrypted_content")
    if kind not in {"reasoning", "compaction", "item_reference"}:
        return
    if item.get("content") and exchange.vendor == "openai":
        yield Refusal(
            "R9",
            f"Invalid '{where}.content': array too long. Expected an array with maximum length 0, but got an array "
            f"with length {len(item['content'])} instead.",
            code="array_above_max_length",
            param=f"{where}.content",
        )
    if seal:
        rule, owner = ("R11", exchange.backend) if kind == "compaction" else ("R9", exchange.signer)
        if unseal(owner, seal) is None:
            name = f"for item {item['id']}" if item.get("id") else f"{seal[:4]}...{seal[-4:]}"
            message = (
                f"The encrypted content {name} could not be verified. Reason: Encrypted content could not be "
                "decrypted or parsed."
            )
            yield (
                OPENROUTER_SEAL
                if exchange.vendor == "openrouter"
                else Refusal(rule, message, code="invalid_encrypted_content")
            )
    elif (
        item.get("id")
        and not item.get("content")
        and (exchange.body.get("store") is False or (host, item["id"]) not in exchange.memory.stored_items)
    ):
        yield Refusal(
            "R10",
            f"Item with id '{item['id']}' not found. Items are not persisted when `store` is set to false. Try again "
            "with `store` set to true, or remove this item from your input.",
            404,
            param="input",
        )


def _reasoning_link_refusals(exchange, items):
    def reasoning_of(item):
        return exchange.memory.reasoning_of.get((exchange.route.host, item.get("id")))

    present = set()
    for item, following in zip(items, [*items[1:], None], strict=False):
        item_id = item.get("id")
        if type_of(item) == "reasoning":
            present.add(item_id)
            if (
                not following
                or side_of(following) != "assistant"
                or (item_id and reasoning_of(following) not in {None, item_id})
            ):
                yield Refusal(
                    "R7",
                    f"Item '{item_id}' of type 'reasoning' was provided without its required following item.",
                    param="input",
                )
        elif (needed := reasoning_of(item)) and needed not in present:
            yield Refusal(
                "R8",
                f"Item '{item_id}' of type '{type_of(item)}' was provided without its required 'reasoning' item: "
                f"'{needed}'.",
                param="input",
            )


def _pairing_refusals(items):
    asked, waiting = set(), {}
    for item in items:
        kind = type_of(item)
        pair = kind.removesuffix("_output"), item.get("call_id") or item.get("id")
        if kind in CLIENT_CALLS:
            asked.add(pair)
            if not item.get("async"):  # R6
                waiting[pair] = item
        elif pair[0] in CLIENT_CALLS and (item.get("call_id") or not item.get("name")):  # R6
            waiting.pop(pair, None)
            if pair not in asked:
                yield Refusal(
                    "R5", f"No tool call found for {kind.replace('_', ' ')} with call_id {pair[1]}.", param="input"
                )
    for kind, call_id in waiting:
        yield Refusal("R5", f"No tool output found for {kind.replace('_', ' ')} {call_id}.", param="input")
