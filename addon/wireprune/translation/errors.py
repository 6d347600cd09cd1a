"""A target's failure as the agent is told of it."""

import re
from typing import Any

from wireprune.translation.codecs.writer import AgentError
from wireprune.wire.dialects.base import parse_arguments
from wireprune.wire.errors import UpstreamError

_STATUSES = {"invalid": 400, "policy": 400, "quota": 429, "rate": 429, "overload": 503}
_TOKENS = re.compile(r"(?<![\w.-])\d[\d,]{3,10}(?![\w-])")
_MAX_MESSAGE = 2000


def for_agent(error: UpstreamError, body: Any, model: str) -> AgentError:
    """`body` is the target's error, as bytes or as a stream's event."""
    words = (_message_in(body) or error.message or "it gave no reply")[:_MAX_MESSAGE]
    if error.kind == "context":
        counts = [int(count.replace(",", "")) for count in _TOKENS.findall(words)]
        sizes = (max(counts), min(counts)) if len(counts) == 2 else None
        return AgentError(400, f"wireprune: the conversation is too long for {model}", is_overflow=True, sizes=sizes)
    status = error.status if error.status >= 400 else _STATUSES.get(error.kind, 502)
    return AgentError(status, f"wireprune: {model}: {words}")


def _message_in(body: Any, depth: int = 4) -> str:
    body = parse_arguments(body.decode(errors="replace")) if isinstance(body, bytes) else body
    if not isinstance(body, dict) or not depth:
        return ""
    message = body.get("message")
    return message if isinstance(message, str) else _message_in(body.get("error") or body.get("response"), depth - 1)
