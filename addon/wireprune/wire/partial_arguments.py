"""Puts together a call's arguments that Vertex streams: each piece is a value, or part of a string, at a JSON path."""

import json
import re
from collections.abc import Iterable
from typing import Any

from wireprune.support.errors import Unreadable
from wireprune.support.jsonio import Json, string

_STEP = re.compile(
    r"""\.(?P<name>[^.\[]+) | \[(?P<index>\d{1,9})\] | \[(?P<quote>['"])(?P<quoted>(?:\\.|[^\\])*?)(?P=quote)\]""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"""(?:\\u[0-9a-fA-F]{4})+|\\[bfnrt/\\"]|\\(')""")


def joined(pieces: Iterable[Json]) -> Json:
    texts: dict[str, list[str]] = {}
    values: dict[str, Any] = {}
    for piece in pieces:
        path = string(piece, "jsonPath")
        if "stringValue" in piece:
            values[path] = texts.setdefault(path, [])
            texts[path].append(string(piece, "stringValue"))
        elif piece.keys() & {"numberValue", "boolValue", "nullValue"}:
            values[path] = piece.get("numberValue", piece.get("boolValue"))
    arguments: Json = {}
    for path, value in values.items():
        _put(arguments, _steps(path), "".join(texts[path]) if path in texts else value)
    return arguments


def _steps(path: str) -> list[str | int]:
    steps: list[str | int] = []
    position = 1
    while position < len(path) and (step := _STEP.match(path, position)):
        steps.append(int(step["index"]) if step["index"] else step["name"] or _unescaped(step["quoted"]))
        position = step.end()
    if not (path.startswith("$") and steps and position == len(path)):
        raise Unreadable("a streamed argument has a malformed path")
    return steps


def _unescaped(name: str) -> str:
    return _ESCAPE.sub(lambda escape: escape[1] or json.loads(f'"{escape[0]}"'), name)


def _put(holder: Any, steps: list[str | int], value: Any) -> None:
    fresh = [*([] if isinstance(step, int) else dict[str, Any]() for step in steps[1:]), value]
    for step, node in zip(steps, fresh, strict=True):
        if isinstance(holder, dict) and isinstance(step, str):
            holder = holder.setdefault(step, node)
        elif isinstance(holder, list) and isinstance(step, int) and step <= len(holder):
            if step == len(holder):
                holder.append(node)
            holder = holder[step]
        else:
            raise Unreadable("a streamed argument contradicts the earlier ones")
