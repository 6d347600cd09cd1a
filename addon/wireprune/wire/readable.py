"""The text of a result that the tool did not give as text.

FROZEN. A stored turn holds a digest of the results before it, and narration 1 quotes them, so no word here may
change. It is below `rendering` because recognition needs it too.
"""

from typing import Any

from wireprune.support import jsonio

FOUND_TOOL = "found the tool {name}; search for it again to load it"
LOADED_TOOL = "loaded the tool {name}"
CODE_TOOL = "code_execution"  # Gemini's has no name

_OPAQUE_KEYS = ("type", "id", "signature", "cache_control", "tool_use_id", "call_id", "caller")


def describe(value: Any) -> str:
    """Structured output as text. What only its vendor can read is left out."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "\n".join(filter(None, map(describe, value)))
    if isinstance(value, dict):
        readable = ((key, item) for key, item in value.items() if key not in _OPAQUE_KEYS and "encrypted" not in key)
        lines = [f"{key}: {text}" for key, item in readable if (text := describe(item))]
        return "\n".join(lines) if len(value) > 1 else "".join(lines) or jsonio.string(value, "type")
    return "" if value is None else jsonio.dumps(value).decode()
