"""What was run, with its lines and indentation, in no call syntax."""

import re
from collections.abc import Iterator
from typing import Any

from wireprune.support import jsonio

# Where a patch or a nested argument names a file, which may have spaces in its name.
_NAMED_FILE = re.compile(
    r"^(?:\*\*\* (?:(?:Add|Update|Delete) File|Move to): |(?:---|\+\+\+) [ab]/|[\w.]*(?:[Pp]ath|file): )(.{1,400})$",
    re.MULTILINE | re.ASCII,
)
_REDIRECTED = re.compile(r"(?:\b(?:cat|echo|printf)\b[^\n>]{0,200}>>?|\btee(?: -a)? |\btouch ) *([\w~./-]{1,300})")
_TOKEN = re.compile(r"[\w~@./\\-]+")
_ENDINGS = (
    "c cc cfg conf cpp cs css csv env go h hpp html ini java js json jsx kt lock md mjs php py rb rs rst scss sh sql "
    "svelte swift toml ts tsx txt vue xml yaml yml"
)
_PATH = re.compile(rf".*\w\.(?:{_ENDINGS.replace(' ', '|')})|.*[\w.~]/[\w.-]*[a-z_][\w.-]*/?", re.ASCII)
_MAX_PATH, _MAX_RANDOM = 300, 40


def named_values(arguments: Any) -> Iterator[tuple[str, str]]:
    if arguments is None or arguments == "":
        return
    for name, value in (arguments if isinstance(arguments, dict) else {"input": arguments}).items():
        if value is not None:
            yield name, _as_line(value) or "\n".join(_nested("", value))


def needs_lines(text: str) -> bool:
    return "\n" in text or text != text.strip()


def fence_for(*texts: str) -> str:
    return "`" * (max((len(run) for text in texts for run in re.findall("`{3,}", text)), default=2) + 1)


def paths_lost(whole: str, *kept: str) -> list[str]:
    shown = {path for text in kept for path in _paths(text)}
    return [path for path in dict.fromkeys(_paths(whole)) if path not in shown]


def _paths(text: str) -> Iterator[str]:
    yield from (name.strip() for name in _NAMED_FILE.findall(text))
    yield from _REDIRECTED.findall(text)
    for token in _TOKEN.findall(_NAMED_FILE.sub("", text)):
        is_random = len(token) > _MAX_RANDOM and not any(mark in token for mark in "._-")  # a line of base64
        if len(token) <= _MAX_PATH and not is_random and _PATH.fullmatch(token := token.rstrip(".")):
            yield token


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
