"""A request body cut at the edges of its history entries.

Whatever isn't rewritten is copied as bytes, so it keeps its spelling, key order and numbers exactly.
Reading can start at any entry, so a history that was seen one request earlier is not parsed again.
"""

import json
import re
from collections.abc import Buffer, Iterable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import islice
from typing import Any, NamedTuple

from wireprune.support import jsonio
from wireprune.support.errors import Unreadable
from wireprune.support.jsonio import Json, at
from wireprune.support.limits import MAX_DEPTH, MAX_VALUES

type Path = tuple[str, ...]

_DECODER = json.JSONDecoder()  # unlike orjson, it is exact and says where a value ends
_AFTER_ENTRY = re.compile(r"[ \t\r\n]*(?:(?=\])|,[ \t\r\n]*(?!\]))")
_MAX_LOOKALIKES = 64
_MAX_REMEMBERED = 2**18
_PIECE = 2**20


class Slice(NamedTuple):
    node: Json
    raw: bytes
    offset: int


class Body(NamedTuple):
    raw: bytes
    start: int  # the offset of the first entry
    end: int  # the offset of the history's closing bracket
    entries: list[Slice]
    fields: Json  # everything outside the history
    values: int  # an upper bound on the number of JSON values in the body

    def replace_history(self, pieces: Iterable[Buffer]) -> bytes:
        return b"".join((self.raw[: self.start], *pieces, self.raw[self.end :]))


@cache
def _opening(key: str) -> re.Pattern[bytes]:
    return re.compile(rb'"%s"\s*:\s*\[\s*' % key.encode())


def locate(raw: bytes, paths: tuple[Path, ...]) -> int | None:
    """The offset of the history's first entry, or None.

    The history's key may also appear in nested values, so each match is checked: the bytes before it, once closed, must
    parse to a document with that path.
    """
    for match in islice(_opening(paths[0][-1]).finditer(raw), _MAX_LOOKALIKES):
        head = raw[: match.end()]
        if (_opens_history if len(head) > _MAX_REMEMBERED else _remembered)(head, paths):
            return match.end()
    return None


def _opens_history(head: bytes, paths: tuple[Path, ...]) -> bool:
    _most_values(head, len(head) // 2)
    for path in paths:
        with suppress(ValueError, RecursionError):
            if at(jsonio.loads(head + b"]" + b"}" * len(path)), path) == []:
                return True
    return False


_remembered = lru_cache(16)(_opens_history)  # tools and instructions seldom change between requests


def read(
    raw: bytes, paths: Sequence[Path], start: int | None, resume: int | None = None, unread_values: int = 0
) -> Body:
    """Parses the body, skipping the entries before offset `resume`, which hold at most `unread_values` values."""
    unread = resume - start if resume and start else 0
    # A value takes at least two bytes.
    values = _most_values(raw, min(unread_values, unread // 2) + (len(raw) - unread) // 2 + 1)
    try:
        if start is None:
            return Body(raw, len(raw), len(raw), [], _fields(raw), values)
        entries, end = _entries(raw, resume or start)
        fields = _fields(raw[:start] + raw[end:])
    except RecursionError:
        raise Unreadable(f"it is nested deeper than {MAX_DEPTH} levels") from None
    except json.JSONDecodeError as error:
        raise Unreadable(f"it is not valid JSON ({error.msg})") from None
    except ValueError:
        raise Unreadable("it is not valid JSON in UTF-8") from None
    if any(at(fields, path) for path in paths):
        raise Unreadable("it has two histories")
    return Body(raw, start, end, entries, fields, values)


def _fields(raw: bytes) -> Json:
    fields = jsonio.loads(raw)
    if not isinstance(fields, dict):
        raise Unreadable("it is not a JSON object")
    return fields


def entries_from(raw: bytes, offset: int) -> list[Slice]:
    """Of a body that has been read before, so it is known to be valid. White space may precede the first entry."""
    while raw[offset] in b" \t\r\n":
        offset += 1
    return _entries(raw, offset)[0]


def _entries(raw: bytes, offset: int) -> tuple[list[Slice], int]:
    text, position, entries = raw[offset:].decode(), 0, []
    while not text.startswith("]", position):
        node, end = _DECODER.raw_decode(text, position)
        gap = _AFTER_ENTRY.match(text, end)
        if not gap or not isinstance(node, dict):
            raise Unreadable("its history is not a list of objects")
        entry = Slice(node, text[position:end].encode(), offset)
        _check_depth(entry)
        entries.append(entry)
        offset += len(entry.raw) + gap.end() - end
        position = gap.end()
    return entries, offset


def _most_values(raw: bytes, bound: int) -> int:
    """An upper bound on the number of JSON values. Raises Unreadable past MAX_VALUES.

    It counts only if `bound` is over the limit: first quickly, which also counts inside strings, and then exactly.
    """
    for count in (_separators, _count_values):
        if bound > MAX_VALUES:
            bound = count(raw)
    if bound > MAX_VALUES:
        raise Unreadable(f"it has more than {MAX_VALUES:,} values")
    return bound


def _separators(raw: bytes) -> int:
    return sum(map(raw.count, (b",", b"[", b"{")))


def _count_values(raw: bytes) -> int:
    unescaped = raw.replace(b"\\\\", b"").replace(b'\\"', b"")
    count = quotes = 0
    for start in range(0, len(unescaped), _PIECE):
        runs = unescaped[start : start + _PIECE].split(b'"')
        count += _separators(b"".join(runs[quotes % 2 :: 2]))
        quotes += len(runs) - 1
    return count


def _check_depth(entry: Slice) -> None:
    if len(entry.raw) <= 2 * MAX_DEPTH:
        return
    level: list[Any] = [entry.node]
    for _ in range(MAX_DEPTH):
        values = (value for node in level for value in (node.values() if isinstance(node, dict) else node))
        if not (level := [value for value in values if isinstance(value, dict | list)]):
            return
    raise RecursionError


def unwrapped(fields: Json) -> Json:
    """A request's own fields. Google's Code Assist wraps them in `request`."""
    return jsonio.child(fields, "request") or fields
