"""Whether a target still gets the prefix it last answered, and who moved it if not.

A trace is a checksum for the tools and instructions, then one for each entry, of what a cache compares.
"""

import re
import zlib
from typing import Any, Literal, NamedTuple

from wireprune import jsonio
from wireprune.history import Entry

WIDTH = 4
_MARKERS = ("cache_control", "prompt_cache_breakpoint")
_BILLING_STAMP = re.compile(rb"cch=\w+")  # changes with every request, and is no part of the prompt


class Move(NamedTuple):
    by: Literal["agent", "wireprune"]
    at: int  # an index into the history; -1 for the tools or instructions


def _unmarked(value: Any, depth: int) -> Any:
    """Markers move with every request, and agents turn a string into a block to hold one."""
    if isinstance(value, list | tuple):
        items = [_unmarked(item, depth) for item in value if not (isinstance(item, dict) and "cachePoint" in item)]
        lone = items[0] if len(items) == 1 and isinstance(items[0], dict) else {}
        return lone["text"] if lone.keys() == {"type", "text"} else items
    if isinstance(value, dict) and depth:
        return {key: _unmarked(item, depth - 1) for key, item in value.items() if key not in _MARKERS}
    return value


def of_entry(entry: Entry) -> bytes:
    return zlib.crc32(jsonio.dumps(_unmarked(entry.node, 3))).to_bytes(WIDTH)


def of_preamble(preamble: Any) -> bytes:
    return zlib.crc32(_BILLING_STAMP.sub(b"", jsonio.dumps(_unmarked(preamble, 1)), 1)).to_bytes(WIDTH)


def compare(earlier: tuple[bytes, bytes], given: bytes, sent: bytes) -> Move | None:
    if sent.startswith(earlier[1]):
        return None
    if given.startswith(earlier[0]):
        return Move("wireprune", _first_difference(earlier[1], sent))
    return Move("agent", _first_difference(earlier[0], given))


def _first_difference(old: bytes, new: bytes) -> int:
    same = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(new))
    return same // WIDTH - 1


def describe(move: Move) -> str:
    where = "the tools or instructions" if move.at < 0 else f"history entry {move.at}"
    return f"{'the agent' if move.by == 'agent' else 'wireprune'} moved the prefix at {where}"
