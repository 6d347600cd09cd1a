"""Ollama's /api/chat, whose requests read like those of Chat Completions (C20)."""

from tests.double.dialects.chat import read, whole_request
from tests.double.wire import halves

__all__ = ["events", "read", "reply", "whole_request"]


def reply(exchange, say, usage):
    message = {"role": "assistant", "content": say.text}
    if say.thinking:
        message["thinking"] = say.thinking
    if say.calls:
        message["tool_calls"] = [
            ({"id": call.id} if call.id else {})
            | {"function": {"index": index, "name": call.name, "arguments": call.args}}
            for index, call in enumerate(say.issue_calls(exchange.mint, "call_", 8, optional_ids=True))
        ]
    return {
        "model": exchange.model,
        "created_at": "2026-12-01T00:00:00Z",
        "message": message,
        "done": True,
        "done_reason": "stop",
        "total_duration": 1_000_000,
        "prompt_eval_count": usage.input,  # Its cache shows only as tokens it didn't have to evaluate.
        "eval_count": usage.output,
    }


def events(exchange, whole):
    message, blank = whole["message"], {"role": "assistant", "content": ""}
    deltas = [{key: piece} for key in ("thinking", "content") for piece in halves(message.get(key, ""))]
    deltas += [{"tool_calls": [call]} for call in message.get("tool_calls", [])]
    for delta in deltas:
        yield {"model": whole["model"], "created_at": whole["created_at"], "message": blank | delta, "done": False}
    yield {**whole, "message": blank}
