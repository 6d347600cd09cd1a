"""Whether a target still gets the prefix it last answered, and who moved it if not.

A checksum covers only what a provider's cache compares.
"""

import zlib
from typing import Any

from wireprune.catalog.agents import STAMPS
from wireprune.model.history import Entry
from wireprune.model.requests import PrefixMove, Trace
from wireprune.support import jsonio
from wireprune.support.jsonio import Json

WIDTH = 4
VERSION = 2  # in 1, the checksum of the tools and instructions covered stamps and deferred tools
_MARKERS = frozenset(("cache_control", "prompt_cache_breakpoint"))
_TEXT_BLOCK = frozenset(("type", "text"))
_HOLDERS = frozenset(("content", "output", "tool_calls", "tools"))  # keys of lists that can hold a cache marker


def _unmarked(value: Any, depth: int) -> Any:
    """The value without cache markers, which move with every request.

    A lone text block becomes a string, since agents turn a string into a block to hold a marker.
    """
    if not isinstance(value, list):
        return value
    items = [
        _unmarked_block(item, depth) if isinstance(item, dict) else item
        for item in value
        if not (isinstance(item, dict) and "cachePoint" in item)
    ]
    is_lone_text = len(items) == 1 and isinstance(items[0], dict) and items[0].keys() == _TEXT_BLOCK
    return items[0]["text"] if is_lone_text else items


def _unmarked_block(block: Json, depth: int) -> Json:
    if not _MARKERS.isdisjoint(block):
        block = jsonio.without(block, *_MARKERS)
    for key in _HOLDERS.intersection(block) if depth else ():
        if isinstance(block[key], list):
            block = {**block, key: _unmarked(block[key], depth - 1)}
    return block


def of_entry(entry: Entry) -> bytes:
    return zlib.crc32(jsonio.dumps(_unmarked_block(entry.node or {}, 2))).to_bytes(WIDTH)


def of_preamble(preamble: Any) -> bytes:
    prompt = ([block for block in part if _is_prompt(block)] if isinstance(part, list) else part for part in preamble)
    parts = [_unmarked_block(part, 1) if isinstance(part, dict) else _unmarked(part, 0) for part in prompt]
    return zlib.crc32(jsonio.dumps(parts)).to_bytes(WIDTH)


def _is_prompt(block: Any) -> bool:
    """Whether a block is part of the cached prompt.

    An agent's stamp never is, and a deferred tool is only where a search finds it.
    """
    if not isinstance(block, dict):
        return True
    return not block.get("defer_loading") and not jsonio.string(block, "text").startswith(STAMPS)


def compare(earlier: Trace, now: Trace) -> PrefixMove | None:
    if earlier.version != now.version:  # the preamble's checksum differs by version, so skip it
        preamble = now.given[:WIDTH]
        earlier = Trace(preamble + earlier.given[WIDTH:], preamble + earlier.sent[WIDTH:], now.version)
    if now.sent.startswith(earlier.sent):
        return None
    if now.given.startswith(earlier.given):
        return PrefixMove("wireprune", _first_difference(earlier.sent, now.sent))
    return PrefixMove("agent", _first_difference(earlier.given, now.given))


def _first_difference(old: bytes, new: bytes) -> int:
    same = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(new))
    return same // WIDTH - 1
