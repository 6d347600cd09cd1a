"""Some models refuse a prompt straight after a tool result. This puts an assistant's filler between them."""

from collections.abc import Iterator, Sequence

from wireprune.model.history import Entry, Kind, Part, Role
from wireprune.support import jsonio
from wireprune.wire.body import Slice
from wireprune.wire.dialects.base import Dialect

_BRIDGE = "(continuing)"  # it is part of the target's prefix, so it never changes


def bridged(entries: Sequence[Slice], dialect: Dialect) -> Iterator[bytes]:
    follows_result = False
    for piece in entries:
        entry = dialect.read(piece.node)
        holds_result = any(part.kind is Kind.RESULT for part in entry.parts)
        if follows_result and entry.role is Role.USER and not holds_result:
            yield jsonio.dumps(dialect.write(Entry(Role.ASSISTANT, [Part(Kind.TEXT, text=_BRIDGE)]), None))
        follows_result = holds_result and entry.role is not Role.ASSISTANT
        yield piece.raw
