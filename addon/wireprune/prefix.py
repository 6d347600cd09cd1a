"""Whether a target still gets the prefix it last answered, and who moved it if not.

A trace is a checksum for the tools and instructions, then one for each entry, of what a cache compares.
"""

import re
import zlib
from typing import Any, Literal, NamedTuple

from wireprune import jsonio
from wireprune.history import Entry
from wireprune.jsonio import Json

WIDTH = 4
_MARKERS = frozenset(("cache_control", "prompt_cache_breakpoint"))
_HOLDERS = ("content", "output", "tool_calls", "tools")  # of the lists in which a marker can stand
_BILLING_STAMP = re.compile(rb"cch=\w+")  # changes with every request, and is no part of the prompt


class Move(NamedTuple):
    by: Literal["agent", "wireprune"]
    at: int  # an index into the history; -1 for the tools or instructions


def _unmarked(value: Any, depth: int) -> Any:
    """Markers move with every request, and agents turn a string into a block to hold one."""
    if not isinstance(value, list):
        return value
    items = [_unmarked_block(b, depth) if isinstance(b, dict) else b for b in value if not _is_marker(b)]
    lone = items[0] if len(items) == 1 and isinstance(items[0], dict) else {}
    return lone["text"] if lone.keys() == {"type", "text"} else items


def _unmarked_block(block: Json, depth: int) -> Json:
    if not _MARKERS.isdisjoint(block):
        block = jsonio.without(block, *_MARKERS)
    for key in _HOLDERS if depth else ():
        if isinstance(block.get(key), list):
            block = {**block, key: _unmarked(block[key], depth - 1)}
    return block


def _is_marker(block: Any) -> bool:
    return isinstance(block, dict) and "cachePoint" in block


def of_entry(entry: Entry) -> bytes:
    return zlib.crc32(jsonio.dumps(_unmarked_block(entry.node or {}, 2))).to_bytes(WIDTH)


def of_preamble(preamble: Any) -> bytes:
    parts = [_unmarked_block(part, 1) if isinstance(part, dict) else _unmarked(part, 0) for part in preamble]
    return zlib.crc32(_BILLING_STAMP.sub(b"", jsonio.dumps(parts), 1)).to_bytes(WIDTH)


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
