"""A history as people read it: one piece of text for each entry."""

from wireprune.model.history import AUTHOR_BOUND, Entry, Kind, Part
from wireprune.support import jsonio
from wireprune.wire import body
from wireprune.wire.dialects.base import Dialect


def of_body(dialect: Dialect, raw: bytes) -> list[str]:
    entries = body.read(raw, dialect.history_paths, body.locate(raw, dialect.history_paths)).entries
    return [of_entry(dialect.read(entry.node)) for entry in entries]


def of_entry(entry: Entry) -> str:
    reasoning = ["<reasoning>"] if any(part.kind is Kind.REASONING for part in entry.parts) else []
    rest = (_line(part) for part in entry.parts if part.kind not in AUTHOR_BOUND)
    text = "\n".join([f"── {entry.role.name.lower()} ──", *reasoning, *filter(None, rest)])
    return text.encode(errors="replace").decode()


def _line(part: Part) -> str:
    match part.kind:
        case Kind.TEXT:
            return part.text
        case Kind.CALL:
            return f"<call {part.name} {jsonio.dumps(part.arguments).decode()}>"
        case Kind.RESULT:
            return f"<{'failed ' if part.failed else ''}result>\n{part.text}"
    return f"<{part.name or part.kind.name.lower()}>"
