"""Before and after: where two histories differ, line by line."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from wireprune.reports import phrases

_CONTEXT = 2
_FOLDED_START, _FOLDED_END, _LONGEST_LINE = 5, 3, 320


class Block(NamedTuple):
    before: list[str]
    after: list[str]
    skipped: int = 0  # lines that are the same on both sides, and not shown

    @property
    def changed(self) -> bool:
        return self.before != self.after


def differing_runs(before: list[str], after: list[str]) -> Iterator[tuple[str, str]]:
    """Each run of entries that isn't the same on both sides."""
    for tag, start, end, new_start, new_end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if tag != "equal":
            yield "\n".join(before[start:end]), "\n".join(after[new_start:new_end])


def blocks(before: str, after: str) -> Iterator[Block]:
    old, new = (text.replace("\r\n", "\n").split("\n") if text else [] for text in (before, after))
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        lines = old[start:end]
        if tag == "equal" and len(lines) > 2 * _CONTEXT + 1:
            yield Block(lines[:_CONTEXT], lines[:_CONTEXT])
            yield Block([], [], len(lines) - 2 * _CONTEXT)
            yield Block(lines[-_CONTEXT:], lines[-_CONTEXT:])
        else:
            yield Block(lines, new[new_start:new_end])


def folded(lines: list[str]) -> list[str]:
    """Shortens long blocks and long lines for the HTML page, and says how much each gap hides."""
    if (hidden := len(lines) - _FOLDED_START - _FOLDED_END) > 1:
        lines = [*lines[:_FOLDED_START], f"⋯ {phrases.count(hidden, 'more line')} ⋯", *lines[-_FOLDED_END:]]
    return [
        line if len(line) <= _LONGEST_LINE else f"{line[:200]} ⋯ {len(line) - 280:,} more characters ⋯ {line[-80:]}"
        for line in lines
    ]
