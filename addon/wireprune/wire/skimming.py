"""Reads a few fields from a JSON object that is too large, too deep or too broken to parse."""

import json
import re
from contextlib import suppress

_TOKENS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_STRING_VALUE = re.compile(rb'\s*:\s*("(?:[^"\\]|\\.){0,512}")')


def top_level_strings(raw: bytes, *keys: str) -> dict[str, str]:
    """The values of these top-level keys, where they are short strings."""
    wanted = {quoted: key for key in keys if (quoted := f'"{key}"'.encode()) in raw}
    found: dict[str, str] = {}
    depth = 0
    for token in _TOKENS.finditer(raw):
        if len(found) == len(wanted):
            break
        if token[0] in (b"{", b"["):
            depth += 1
        elif token[0] in (b"}", b"]"):
            depth -= 1
        elif depth == 1 and token[0] in wanted and (value := _STRING_VALUE.match(raw, token.end())):
            with suppress(ValueError):
                found[wanted[token[0]]] = json.loads(value[1])
    return found
