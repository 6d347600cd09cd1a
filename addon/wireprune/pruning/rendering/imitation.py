"""A model that has no real call to copy sometimes writes one as text."""

import re
from collections.abc import Iterable

_MARKUP = (r"</?(?:tool_call|tool_response|function_call|invoke)\b", r"\[(?:Called|Tool result)\b")


def holds_call(text: str, tools: Iterable[str]) -> bool:
    """Whether it has a chat template's markup, or one of the tools in JSON or with arguments in brackets."""
    names = "|".join(map(re.escape, sorted(filter(None, tools))))
    named = (rf'"name":\s*"(?:{names})"', rf"(?<![\w.])(?:{names})\((?:[{{\"']|\w+=)") if names else ()
    return bool(re.search("|".join((*_MARKUP, *named)), text))
