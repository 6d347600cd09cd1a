"""A model that has no real call to copy sometimes writes one as text."""

import re
from collections.abc import Iterable

# What chat templates put around a call or a result.
_MARKUP = (
    r"</?(?:tool_calls?|tool_use|tool_response|function_calls?|invoke)\b",  # Hermes, Qwen, Claude
    r"<function=",  # Llama, Qwen Coder
    r"<[|\uff5c](?:python_tag|tool[_\u2581]call)",  # Llama, granite, Kimi, DeepSeek
    r"<start_function_call>",  # FunctionGemma
    r"\[(?:TOOL_CALLS|TOOL_REQUEST|Called|Calling tool|Tool result|Tool call)\b",  # Mistral, LM Studio, flattened text
)
# Forms that are a call only with the name of a tool, which stands in for NAME.
_NAMED = (
    r"""["'](?:name|tool|tool_name|function|action)["']:\s*["']NAME["']""",
    r"""(?<![\w.])(?:functions\.|default_api\.)?NAME\((?:[{"']|\w+=)""",
    r"\bto=functions\.NAME\b",  # gpt-oss
    r"\bAction: NAME\s+Action Input:",
    r"<NAME>\s*<\w+>",
)


def call_pattern(tools: Iterable[str]) -> re.Pattern[str]:
    names = "|".join(map(re.escape, sorted(filter(None, tools))))
    named = [form.replace("NAME", f"(?:{names})") for form in _NAMED] if names else []
    return re.compile("|".join((*_MARKUP, *named)))


def holds_call(text: str, tools: Iterable[str]) -> bool:
    """Whether it has a chat template's markup, or one of the tools in JSON or with arguments in brackets."""
    return bool(call_pattern(tools).search(text))
