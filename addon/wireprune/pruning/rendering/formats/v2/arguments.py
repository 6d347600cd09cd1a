"""What was run, with its lines and indentation, in no call syntax."""

from collections.abc import Iterator
from typing import Any

from wireprune.support import jsonio


def named_values(arguments: Any) -> Iterator[tuple[str, str]]:
    if arguments is None or arguments == "":
        return
    for name, value in (arguments if isinstance(arguments, dict) else {"input": arguments}).items():
        if value is not None:
            yield name, _as_line(value) or "\n".join(_nested("", value))


def needs_lines(text: str) -> bool:
    return "\n" in text or text != text.strip()


def _as_line(value: Any) -> str | None:
    """A string is itself, however many lines it has. None for a value that needs a line for each of its own."""
    if isinstance(value, str) and value:
        return value
    if isinstance(value, str | list | dict) and not value:
        return "(empty)"
    if isinstance(value, list):
        is_flat = not any(isinstance(item, list | dict) or (isinstance(item, str) and "\n" in item) for item in value)
        return ", ".join(_as_line(item) or "" for item in value) if is_flat else None
    if isinstance(value, dict):
        return None
    return jsonio.dumps(int(value) if isinstance(value, float) and value.is_integer() else value).decode()


def _nested(label: str, value: Any) -> Iterator[str]:
    if (text := _as_line(value)) is not None:
        yield f"{label}:\n{text}" if needs_lines(text) else f"{label}: {text}"
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
        if item is not None:
            yield from _nested(f"{label}.{key}" if label else str(key), item)
