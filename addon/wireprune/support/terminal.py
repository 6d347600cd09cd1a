"""Text for a terminal. Control characters are escaped, so that text from the wire can't send it commands."""

import os
import re
import sys
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Style(IntEnum):
    PLAIN = 0
    BOLD = 1
    DIM = 2
    RED = 31
    GREEN = 32
    YELLOW = 33
    MAGENTA = 35
    CYAN = 36


class Styled(NamedTuple):
    text: str
    style: Style


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def show(*pieces: str | Styled) -> None:
    """Prints one line. Control characters are escaped before colour is added."""
    colours = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    styled = (piece if isinstance(piece, Styled) else Styled(piece, Style.PLAIN) for piece in pieces)
    line = "".join(
        f"\x1b[{style}m{printable(text)}\x1b[0m" if colours and style else printable(text) for text, style in styled
    )
    encoding = sys.stdout.encoding or "utf-8"
    print(line.encode(encoding, "replace").decode(encoding))


def table(rows: Sequence[Sequence[str]], *, left: int = 1) -> str:
    """The first `left` columns are flush left, the rest flush right."""
    rows = [list(map(one_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligned = ([c.ljust(widths[i]) if i < left else c.rjust(widths[i]) for i, c in enumerate(row)] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in aligned)
