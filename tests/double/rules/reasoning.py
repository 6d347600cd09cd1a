"""Makers who want their reasoning back in the history, in whichever dialect it is sent (C13, C14).

Reports differ on whether "" is enough and on how far back they look, so these take the strictest reading.
"""

from itertools import groupby
from typing import NamedTuple

from tests.double.dialects.anthropic import blocks_of
from tests.double.dialects.responses import side_of, type_of
from tests.double.exchange import Refusal
from tests.double.wire import text_of


class AssistantTurn(NamedTuple):
    index: int
    reasoning: str | None
    has_calls: bool


def refusals(exchange):
    demand, dialect = DEMANDS.get(exchange.vendor), exchange.route.dialect
    body = exchange.body
    switched_off = (body.get("thinking") or {}).get("type") == "disabled"
    if demand and dialect in READERS and not switched_off and (body.get("reasoning") or {}).get("effort") != "none":
        field, read = READERS[dialect]
        yield from demand(exchange, field, list(read(body)))


def _deepseek(exchange, field, turns):
    if exchange.body.get("tools") and not all(turn.reasoning for turn in turns):
        message = f"The `{field}` in the thinking mode must be passed back to the API."
        yield Refusal("C13", message, code="invalid_request_error")


def _kimi(exchange, field, turns):
    thinking = exchange.body.get("thinking") or {}
    keeps_all = exchange.route.dialect == "chat" and thinking.get("keep", "all") == "all"
    for turn in turns:
        if not turn.reasoning if turn.has_calls else keeps_all and turn.reasoning is None:
            kind = "assistant tool call message" if turn.has_calls else "assistant message"
            yield Refusal(
                "C14", f"thinking is enabled but reasoning_content is missing in {kind} at index {turn.index}"
            )


def _mimo(exchange, field, turns):
    if any(turn.reasoning is None for turn in turns):
        yield Refusal("mimo-reasoning", "The reasoning_content in the thinking mode must be passed back to the API.")


def _chat_turns(body):
    for index, message in enumerate(body["messages"]):
        if message["role"] == "assistant":
            yield AssistantTurn(index, message.get("reasoning_content"), bool(message.get("tool_calls")))


def _anthropic_turns(body):
    for index, message in enumerate(body["messages"]):
        if message["role"] == "assistant":
            blocks = blocks_of(message["content"])
            thoughts = [block["thinking"] for block in blocks if block["type"] == "thinking"]
            has_calls = any(block["type"] == "tool_use" for block in blocks)
            yield AssistantTurn(index, "".join(thoughts) if thoughts else None, has_calls)


def _responses_turns(body):
    for side, run in groupby(enumerate(body["input"]), lambda pair: side_of(pair[1])):
        if side == "assistant":
            indexes, items = zip(*run, strict=True)
            reasoning = text_of(items[0].get("content")) if type_of(items[0]) == "reasoning" else None
            yield AssistantTurn(indexes[0], reasoning, any(type_of(item).endswith("_call") for item in items))


DEMANDS = {"deepseek": _deepseek, "kimi": _kimi, "mimo": _mimo}
READERS = {
    "chat": ("reasoning_content", _chat_turns),
    "anthropic": ("content[].thinking", _anthropic_turns),
    "responses": ("reasoning_text", _responses_turns),
}
