"""Text for a terminal. What came from the wire must not be able to steer it."""

import re
from collections.abc import Sequence

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def show(text: str = "") -> None:
    print(printable(text))


def table(rows: Sequence[Sequence[str]], *, left: int = 1) -> str:
    """The first `left` columns are flush left, the rest flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligned = ([c.ljust(widths[i]) if i < left else c.rjust(widths[i]) for i, c in enumerate(row)] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in aligned)
