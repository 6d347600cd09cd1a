"""JSON that survives the round trip, and typed access to shapes that nobody has validated."""

import json
from collections.abc import Iterable
from typing import Any

import orjson

from wireprune.support.errors import Unreadable

type Json = dict[str, Any]


def loads(raw: bytes | str) -> Any:
    """Parses JSON that is only inspected. Don't send the result on: orjson rounds integers past 64 bits."""
    try:
        return orjson.loads(raw)
    except orjson.JSONDecodeError:
        return json.loads(raw)  # JavaScript agents cut strings inside surrogate pairs, which orjson refuses


def dumps(value: Any, *, sort_keys: bool = False) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort_keys else 0)
    except TypeError:  # a lone surrogate, an integer past 64 bits or deep nesting
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=sort_keys)
        return text.encode(errors="backslashreplace")


def string(node: Json, *keys: str) -> str:
    """The first non-empty string under any of the keys."""
    for key in keys:
        if (value := node.get(key)) and isinstance(value, str):
            return value
    return ""


def number(node: Json, *keys: str) -> int:
    for key in keys:
        if (value := node.get(key)) and isinstance(value, int) and 0 < value < 2**48:
            return value
    return 0


def as_object(value: Any) -> Json:
    """Null, like anything else that is empty, counts as an object with no keys."""
    if isinstance(value, dict):
        return value
    if value:
        raise Unreadable("it has another value where an object belongs")
    return {}


def child(node: Json, *keys: str) -> Json:
    for key in keys:
        if isinstance(value := node.get(key), dict):
            return value
    return {}


def at(node: Any, path: Iterable[str]) -> Any:
    """The value that the keys lead to, or None."""
    for key in path:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def children(node: Json, key: str) -> list[Json]:
    value = node.get(key)
    if value is None:
        return []
    if isinstance(value, list):
        for item in value:
            if not isinstance(item, dict):
                break
        else:
            return value
    raise Unreadable(f"`{key}` is not a list of objects")


def objects(node: Json, key: str) -> list[Json]:
    """Like `children`, but skips anything that isn't an object. For optional data, such as usage figures."""
    value = node.get(key)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def without(node: Json, *keys: str) -> Json:
    return {key: value for key, value in node.items() if key not in keys}
