"""What the Responses API refuses."""

from tests.double.dialects.responses import type_of
from tests.double.exchange import Refusal
from tests.double.rules import responses_items

CLIENT_CALLS = {
    "function_call",
    "custom_tool_call",
    "computer_call",
    "shell_call",
    "apply_patch_call",
    "local_shell_call",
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
    if exchange.body.get("background") and exchange.body.get("store") is False:
        yield Refusal("background", "Background mode requires `store` to be true.", param="store")
    for index, item in enumerate(items):
        yield from _part_refusals(exchange, f"input[{index}]", item)
    yield from responses_items.refusals(exchange, items)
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


def _part_refusals(exchange, where, item):
    if type_of(item) != "message" or isinstance(item["content"], str):
        return
    by_assistant = item["role"] == "assistant"
    if by_assistant and not item.get("id") and "message-ids" in exchange.traits:
        yield Refusal("message-ids", "malformed request: failed to parse JSON for /v1/responses")
    supported = "'output_text' and 'refusal'" if by_assistant else "'input_text', 'input_image', and 'input_file'"
    for place, part in enumerate(item["content"]):
        if not (part["type"] in ASSISTANT_PARTS if by_assistant else part["type"].startswith("input_")):
            yield Refusal(
                "R12",
                f"Invalid value: '{part['type']}'. Supported values are: {supported}.",
                code="invalid_value",
                param=f"{where}.content[{place}]",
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
