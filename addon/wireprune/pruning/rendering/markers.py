"""Keeps cache markers in the order that Claude demands: those for an hour before those for five minutes."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from wireprune.model.history import Entry, Part


def are_in_order(entries: Iterable[Entry]) -> bool:
    lasting = [_lasts_an_hour(part.marker) for entry in entries for part in entry.parts if part.marker]
    return lasting == sorted(lasting, reverse=True)


def in_order(entries: list[Entry]) -> list[Entry]:
    """A one-hour marker that follows a five-minute one becomes like it. The reverse would raise the bill."""
    short = None
    ordered = []
    for entry in entries:
        parts: list[Part] = []
        for part in entry.parts:
            is_long = _lasts_an_hour(part.marker)
            short = short or (None if is_long else part.marker)
            parts.append(_marked(part, short) if is_long and short else part)
        ordered.append(entry if parts == entry.parts else Entry(entry.role, parts, entry.node))
    return ordered


def _lasts_an_hour(marker: Any) -> bool:
    """Some dialects wrap the marker in an object."""
    return isinstance(marker, dict) and (marker.get("ttl") == "1h" or any(map(_lasts_an_hour, marker.values())))


def _marked(part: Part, marker: Any) -> Part:
    """A result's marker may stand on a block inside it."""
    node = part.node
    if any(inner.marker for inner in part.content) and isinstance(node.get("content"), list):
        blocks = [{key: value for key, value in block.items() if key != "cache_control"} for block in node["content"]]
        node = node | {"content": blocks}
    return replace(part, node=node, marker=marker)
