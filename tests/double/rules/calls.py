"""What a call in the history must look like: its name, its arguments, and an id of its own.

A model's own calls seldom break these. Another model's, sent on as real calls, do.
"""

import re

from tests.double.exchange import Refusal
from tests.double.vendors import is_openai

PLAIN_NAME = re.compile(r"[a-zA-Z0-9_-]+")
TOOL_USE_FIELDS = {"type", "id", "name", "input", "cache_control", "caller", "toolset_name"}


def refusals(exchange):
    check, seen = CHECKS[exchange.route.dialect], set()
    for block in exchange.blocks:
        if block.kind != "call":
            continue
        yield from check(exchange, block)
        # DeepSeek looks through the whole request. Anthropic's and Bedrock's like rules are A10 and B7.
        scope = None if exchange.vendor == "deepseek" else block.message
        if block.value.id and (scope, block.value.id) in seen and exchange.route.dialect in {"chat", "responses"}:
            yield Refusal(
                "call-id-repeats", f"Duplicate value for 'tool_call_id' of {block.value.id} in message[{block.message}]"
            )
        seen.add((scope, block.value.id))


def _anthropic(exchange, block):
    call, where = block.value, f"messages.{block.message}.content.0.tool_use"
    if block.wire["type"] != "tool_use":
        return
    if not 0 < len(call.name) <= 200:
        bound = "at most 200 characters" if call.name else "at least 1 character"
        yield Refusal("call-name", f"{where}.name: String should have {bound}")
    if not isinstance(call.args, dict):
        yield Refusal("call-arguments", f"{where}.input: Input should be a valid dictionary")
    if exchange.is_claude:
        for key in sorted(block.wire.keys() - TOOL_USE_FIELDS):
            yield Refusal("call-fields", f"{where}.{key}: Extra inputs are not permitted")


def _chat(exchange, block):
    call, vendor, where = block.value, exchange.vendor, f"messages[{block.message}].tool_calls[0]"
    if not call.id:
        yield Refusal("C9", f"Missing required parameter: '{where}.id'.", code="missing_required_parameter")
    if "custom" in block.wire:
        if vendor != "openai":
            yield Refusal("call-fields", f"{where}.type: unknown variant `custom`, expected `function`")
        return
    if vendor in {"openai", "mistral"}:
        yield from _openai_name(f"{where}.function.name", call.name, 64)
    yield from _openai_arguments(f"{where}.function.arguments", block.wire["function"].get("arguments"))
    # These parse the arguments, to convert them or to put them in a template.
    if (vendor in {"mistral", "gemini", "ollama"} or exchange.strict_template) and not isinstance(call.args, dict):
        yield Refusal("call-arguments", f"{where}: invalid tool call arguments: expected a JSON object")
    if vendor == "mistral" and "extra_content" in block.wire:
        param = f"messages.{block.message}.assistant.tool_calls.0.extra_content"
        yield Refusal("call-fields", "Extra inputs are not permitted", 422, param=param)


def _responses(exchange, block):
    kind, where = block.wire["type"], f"input[{block.message}]"
    if kind not in {"function_call", "custom_tool_call"}:
        return
    if not block.wire.get("call_id"):
        yield Refusal("R10", f"Missing required parameter: '{where}.call_id'.", code="missing_required_parameter")
    if is_openai(exchange.route.host):
        yield from _openai_name(f"{where}.name", block.value.name, 128)
    if kind == "function_call":
        yield from _openai_arguments(f"{where}.arguments", block.wire.get("arguments"))


def _openai_name(param, name, limit):
    if not PLAIN_NAME.fullmatch(name):
        fault = f"string does not match pattern. Expected a string that matches the pattern '^{PLAIN_NAME.pattern}$'."
        yield Refusal("call-name", f"Invalid '{param}': {fault}", code="invalid_value", param=param)
    elif len(name) > limit:
        fault = f"string too long. Expected a string with maximum length {limit}, but got a string with length"
        yield Refusal(
            "call-name", f"Invalid '{param}': {fault} {len(name)} instead.", code="string_above_max_length", param=param
        )


def _openai_arguments(param, arguments):
    if not isinstance(arguments, str):
        message = f"Invalid type for '{param}': expected a string, but got an object instead."
        yield Refusal("call-arguments", message, code="invalid_type", param=param)


def _gemini(exchange, block):
    call, where = block.value, f"contents[{block.message}].parts[0].function_call"
    if not call.name:
        yield Refusal("call-name", f"* GenerateContentRequest.{where}.name: Name cannot be empty.\n")
    if not isinstance(call.args, dict):
        yield Refusal("call-arguments", f"Invalid value at '{where}.args' (type.googleapis.com/google.protobuf.Struct)")
    if "claude" in exchange.model and not PLAIN_NAME.fullmatch(call.id or ""):  # G4: it becomes a tool_use.
        fault = f"String should match pattern '^{PLAIN_NAME.pattern}$'" if call.id else "Field required"
        yield Refusal("A10", f"messages.{block.message}.content.0.tool_use.id: {fault}")


def _interactions(exchange, block):
    if not block.value.name:
        yield Refusal("call-name", f"Missing name at 'input[{block.message}]'.")
    if not isinstance(block.value.args, dict):
        yield Refusal("call-arguments", f"Expected an object for 'arguments' at 'input[{block.message}]'.")


def _converse(exchange, block):
    call, where = block.value, f"messages.{block.message}.member.content.1.member.toolUse"
    if not PLAIN_NAME.fullmatch(call.name) or len(call.name) > 64:
        yield Refusal(
            "call-name",
            f"1 validation error detected: Value at '{where}.name' failed to satisfy constraint: Member must satisfy "
            f"regular expression pattern: {PLAIN_NAME.pattern} and have length less than or equal to 64",
        )
    if not isinstance(call.args, dict):
        yield Refusal(
            "call-arguments",
            f"The format of the value at messages.{block.message}.content.0.toolUse.input is invalid. Provide a json "
            "object for the field and try again.",
        )
    if "claude" in exchange.model and not PLAIN_NAME.fullmatch(call.id):  # Bedrock allows "." and ":", Claude doesn't.
        yield Refusal(
            "A10",
            f"The model returned the following errors: messages.{block.message}.content.0.tool_use.id: String should "
            f"match pattern '^{PLAIN_NAME.pattern}$'",
        )


def _ollama(exchange, block):
    if not isinstance(block.wire["function"].get("arguments", {}), dict):
        yield Refusal("call-arguments", "json: cannot unmarshal string into Go struct field .function.arguments")


CHECKS = {
    "anthropic": _anthropic,
    "chat": _chat,
    "converse": _converse,
    "gemini": _gemini,
    "interactions": _interactions,
    "ollama": _ollama,
    "responses": _responses,
}
