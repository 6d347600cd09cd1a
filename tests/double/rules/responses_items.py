"""What the Responses API refuses in the ids and the ciphertext that items carry."""

import re
from collections import Counter

from tests.double.dialects.responses import ID_PREFIXES, side_of, type_of
from tests.double.exchange import Refusal
from tests.double.mint import unseal
from tests.double.rules.chat import OPENROUTER_SEAL

COMPACTIONS = {"compaction", "compaction_summary", "context_compaction"}
UNREADABLE_REASONING = {
    "openrouter": OPENROUTER_SEAL,
    "bedrock": Refusal(
        "R9", "encrypted reasoning was created for a different account or model", code="validation_error"
    ),
}


def refusals(exchange, items):
    for index, item in enumerate(items):
        yield from _id_refusals(exchange, f"input[{index}]", item)
        yield from _opaque_refusals(exchange, f"input[{index}]", item)
        yield from _encrypted_part_refusals(exchange, item)
    yield from _repeat_refusals(items)
    yield from _reasoning_link_refusals(exchange, items)


def _id_refusals(exchange, where, item):
    if exchange.vendor == "copilot" and item.get("id") and unseal(exchange.backend, item["id"]) is None:
        yield Refusal("C17", "input item ID does not belong to this connection", 401)
    if exchange.vendor == "copilot" or "relay" in exchange.traits:
        item = {**item, "id": None}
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


def _encrypted_part_refusals(exchange, item):
    """A sub-agent's message, or a tool's output, that only the backend which made it can read."""
    parts = item.get("content") or item.get("output")
    for part in parts if isinstance(parts, list) else []:
        if part["type"] == "encrypted_content" and unseal(exchange.backend, part["encrypted_content"]) is None:
            message = "Encrypted function output content could not be decrypted or decoded."
            yield Refusal("encrypted-part", message, code="invalid_encrypted_content")


def _opaque_refusals(exchange, where, item):
    kind, host, seal = type_of(item), exchange.route.host, item.get("encrypted_content")
    if kind not in {"reasoning", "item_reference", *COMPACTIONS}:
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
        rule, owner = ("R11", exchange.backend) if kind in COMPACTIONS else ("R9", exchange.signer)
        if unseal(owner, seal) is None:
            name = f"for item {item['id']}" if item.get("id") else f"{seal[:4]}...{seal[-4:]}"
            message = (
                f"The encrypted content {name} could not be verified. Reason: Encrypted content could not be "
                "decrypted or parsed."
            )
            refusal = UNREADABLE_REASONING.get(
                exchange.vendor, Refusal(rule, message, code="invalid_encrypted_content")
            )
            yield refusal._replace(rule=rule) if refusal.rule == "R9" else refusal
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
