"""A history as people read it: one piece of text for each entry."""

from wireprune import body, jsonio
from wireprune.dialects.base import Dialect
from wireprune.history import Entry, Kind, Part


def of_body(dialect: Dialect, raw: bytes) -> list[str]:
    entries = body.read(raw, dialect.history_paths, body.locate(raw, dialect.history_paths)).entries
    return [of_entry(dialect.read(entry.node)) for entry in entries]


def of_entry(entry: Entry) -> str:
    lines = dict.fromkeys(line for part in entry.parts if part.kind is Kind.REASONING and (line := _line(part)))
    rest = (_line(part) for part in entry.parts if part.kind is not Kind.REASONING)
    text = "\n".join([f"── {entry.role.name.lower()} ──", *lines, *filter(None, rest)])
    return text.encode(errors="replace").decode()


def _line(part: Part) -> str:
    match part.kind:
        case Kind.TEXT:
            return part.text
        case Kind.CALL:
            return f"<call {part.name} {jsonio.dumps(part.arguments).decode()}>"
        case Kind.RESULT:
            return f"<{'failed ' if part.failed else ''}result>\n{part.text}"
        case Kind.REASONING if part.node == "id":
            return ""
    return f"<{part.name or part.kind.name.lower()}>"
