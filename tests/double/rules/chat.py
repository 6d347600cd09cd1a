"""What Chat Completions and each of its look-alikes refuse."""

import re
from itertools import pairwise

from tests.double.dialects.chat import parts_of
from tests.double.exchange import Refusal
from tests.double.mint import unseal
from tests.double.rules import gemini

OPENROUTER_SEAL = Refusal(
    "C16",
    "Your request contains encrypted reasoning or compaction content that was produced under a different model. "
    "Encrypted payloads can only be replayed to the endpoint that created them. Send this conversation to the "
    "original model, or start a new conversation without the encrypted items.",
    404,
)


def refusals(exchange):
    messages = exchange.body["messages"]
    if not messages:
        yield Refusal("malformed", "Invalid 'messages': empty array. Expected an array with minimum length 1.")
        return
    if vendor_rules := VENDOR_RULES.get(exchange.vendor):
        yield from vendor_rules(exchange, messages)
    yield from _pairing_refusals(messages)
    for index, message in _assistant(messages):
        if message.get("content") is None and not (message.get("tool_calls") or message.get("function_call")):
            yield Refusal(
                "C6", "Invalid value for 'content': expected a string, got null.", param=f"messages.[{index}].content"
            )


def _assistant(messages):
    return [(index, message) for index, message in enumerate(messages) if message["role"] == "assistant"]


def _calls(message):
    return message.get("tool_calls") or []


def _pairing_refusals(messages):
    waiting = []
    for index, message in enumerate([*messages, {"role": "end"}]):
        if message["role"] != "tool":
            if waiting:
                yield Refusal(
                    "C5",
                    "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
                    f"'tool_call_id'. The following tool_call_ids did not have response messages: {', '.join(waiting)}",
                    param="messages",
                )
            waiting = [call["id"] for call in _calls(message)]
        elif message["tool_call_id"] in waiting:
            waiting.remove(message["tool_call_id"])
        else:
            yield Refusal(
                "C5",
                "Invalid parameter: messages with role 'tool' must be a response to a preceeding message with "
                "'tool_calls'.",
                param=f"messages.[{index}].role",
            )


def _openai(exchange, messages):
    for index, message in _assistant(messages):
        if message.get("tool_calls") == []:
            param = f"messages[{index}].tool_calls"
            fault = "empty array. Expected an array with minimum length 1, but got an empty array instead."
            yield Refusal("C6", f"Invalid '{param}': {fault}", code="empty_array", param=param)
        for place, call in enumerate(_calls(message)):
            if len(call["id"]) > 40:
                param = f"messages[{index}].tool_calls[{place}].id"
                yield Refusal(
                    "C9",
                    f"Invalid '{param}': string too long. Expected a string with maximum length 40, but got a string "
                    f"with length {len(call['id'])} instead.",
                    code="string_above_max_length",
                    param=param,
                )


def _mistral(exchange, messages):
    for index, message in _assistant(messages):
        for key in sorted(message.keys() & {"reasoning_content", "reasoning", "reasoning_details"}):
            yield Refusal("C12", "Extra inputs are not permitted", 422, param=f"messages.{index}.assistant.{key}")
        if "magistral" not in exchange.model and any(part["type"] == "thinking" for part in parts_of(message)):
            yield Refusal("C12", "Reasoning input is not enabled for this model", code="invalid_request_invalid_args")
        if not message.get("content") and not _calls(message):
            yield Refusal(
                "C12",
                "Assistant message must have either content or tool_calls, but not none.",
                code="invalid_request_assistant_message",
            )
        for call in _calls(message):
            if not re.fullmatch("[a-zA-Z0-9]{9}", call["id"]):
                yield Refusal(
                    "C12",
                    f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9.",
                    code="invalid_function_call",
                )
    for before, after in pairwise(message["role"] for message in messages):
        if (before, after) in {("tool", "user"), ("tool", "system"), ("assistant", "system")}:
            yield Refusal("C12", f"Unexpected role '{after}' after role '{before}'")
    if any(_pairing_refusals(messages)):
        yield Refusal("C12", "Not the same number of function calls and responses")
    if messages[-1]["role"] not in {"user", "tool"} and not messages[-1].get("prefix"):
        yield Refusal(
            "C12",
            "Expected last role User or Tool (or Assistant with prefix True) for serving but got "
            f"{messages[-1]['role']}",
        )


def _groq(exchange, messages):
    for index, message in _assistant(messages):
        for key in sorted(message.keys() & {"reasoning_content", "reasoning_details"}):
            yield Refusal(
                "C15",
                f"'messages.{index}' : for 'role:assistant' the following must be satisfied[('messages.{index}' : "
                f"property '{key}' is unsupported)]",
            )


def _openrouter(exchange, messages):
    for _, message in _assistant(messages):
        for detail in message.get("reasoning_details") or []:
            seal = detail.get("data") or detail.get("signature")
            if seal and unseal(exchange.signer, seal) is None:
                yield OPENROUTER_SEAL


def _gemini(exchange, messages):
    turn_start = max((index for index, message in enumerate(messages) if message["role"] == "user"), default=0)
    for index, message in _assistant(messages):
        for place, call in enumerate(_calls(message)):
            if signature := (call.get("extra_content") or {}).get("google", {}).get("thought_signature"):
                yield from gemini.signature_refusals(exchange, signature, index, place)
            elif index > turn_start and not place:
                yield from gemini.unsigned_call_refusals(exchange, call["function"]["name"], index)


VENDOR_RULES = {
    "openai": _openai,
    "mistral": _mistral,
    "groq": _groq,
    "openrouter": _openrouter,
    "gemini": _gemini,
}
