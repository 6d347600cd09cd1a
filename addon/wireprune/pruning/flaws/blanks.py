"""Flaws of emptiness: turns that say nothing, and blank text, on the assistant's side and on the user's."""

from collections.abc import Mapping

from wireprune.model.flaws import FlawKind
from wireprune.model.history import AUTHOR_BOUND, Entry, Kind, Part, Role, Round, parts_of
from wireprune.pruning.flaws.inspection import Inspection
from wireprune.pruning.flaws.results import with_parts
from wireprune.pruning.rendering.formats import narrator_for
from wireprune.pruning.rendering.joiner import EntryJoiner
from wireprune.support import jsonio

_NO_MESSAGE, _NO_OUTPUT = "(empty message)", "(no output)"


def repair_text(round_: Round, changed: Mapping[Part, Part], inspection: Inspection) -> list[Entry]:
    """The assistant's side of a round, with its `changed` calls."""
    said = round_.said
    if said and all(map(_says_nothing, parts_of(said))) and not inspection.is_last(said[-1]):
        has_reasoning = any(map(_is_reasoning, parts_of(said)))
        kind = FlawKind.ONLY_REASONING if has_reasoning else FlawKind.EMPTY_TURN
        return _filled(said, inspection) if inspection.repairs(kind, said[-1]) else said
    repaired = (_without_blanks(entry, changed, inspection) for entry in said)
    return [entry for entry in repaired if entry]


def _is_blank(part: Part) -> bool:
    is_blank_text = part.kind is Kind.TEXT and not part.text.strip() and not part.signatures
    return is_blank_text or part.node == {}


def _is_reasoning(part: Part) -> bool:
    """Gemini's dialect reads a part with nothing in it as reasoning."""
    return part.kind is Kind.REASONING and not _is_blank(part)


def _says_nothing(part: Part) -> bool:
    return part.kind in AUTHOR_BOUND or (part.kind is Kind.TEXT and not part.text.strip())


def _filled(said: list[Entry], inspection: Inspection) -> list[Entry]:
    """Gives an empty turn filler text. Removing it would lose its reasoning, and join the user's messages."""
    dialect, last = inspection.dialect, said[-1]
    filler = Part(Kind.TEXT, text=narrator_for(inspection.format, dialect).bridge)
    reasoning = [entry for entry in said if any(map(_is_reasoning, entry.parts))]
    if last in reasoning and not dialect.merges_neighbours:  # reasoning is an entry of its own
        return [*reasoning, dialect.fit(Entry(Role.ASSISTANT, [filler]))]
    filled = Entry(Role.ASSISTANT, [*(part for part in last.parts if not _is_blank(part)), filler], last.node)
    if reasoning or not inspection.format.wants_reasoning:
        return [*(entry for entry in reasoning if entry is not last), filled]
    joiner = EntryJoiner(dialect)
    joiner.add_unsigned(filled, inspection.format.reasoning_field, server_call_open=False)
    inspection.reasoning_fields |= joiner.stripped
    return joiner.entries


def _without_blanks(entry: Entry, changed: Mapping[Part, Part], inspection: Inspection) -> Entry | None:
    node, parts = entry.node or {}, [changed.get(part, part) for part in entry.parts]
    if all(_is_blank(part) or part.kind is Kind.SERVER_ID for part in parts):
        return None if inspection.repairs(FlawKind.EMPTY_TURN, entry) else entry
    has_blank_block = not isinstance(node.get("content", []), str | None) and any(map(_is_blank, parts))
    if has_blank_block and inspection.repairs(FlawKind.BLANK_TEXT, entry):
        parts = [part for part in parts if not _is_blank(part)]
    if node.get("tool_calls") == [] and inspection.repairs(FlawKind.EMPTY_CALL_LIST, entry):
        return Entry(entry.role, parts, jsonio.without(node, "tool_calls"))
    return entry if parts == entry.parts else Entry(entry.role, parts, node)


def repair_blank_input(entry: Entry, inspection: Inspection) -> Entry:
    """A user's message or a result that is empty, or that holds a blank block."""
    if entry.role not in (Role.USER, Role.TOOL):
        return entry
    parts = [
        inspection.fields.without_blanks(part, _NO_OUTPUT) if part.kind is Kind.RESULT else part
        for part in entry.parts
        if not _is_blank(part)
    ]
    if not parts and entry.role is Role.USER:
        parts = [Part(Kind.TEXT, text=_NO_MESSAGE)]
    if parts == entry.parts or not inspection.repairs(FlawKind.BLANK_INPUT, entry):
        return entry
    return with_parts(entry, parts)
