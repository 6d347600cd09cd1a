"""Flaws in what is said: turns that say nothing, blank text, and images that can't be taken."""

from collections.abc import Mapping
from functools import partial

from wireprune.catalog.flaws import IMAGES
from wireprune.model.fingerprints import digest
from wireprune.model.flaws import FlawKind
from wireprune.model.history import AUTHOR_BOUND, Entry, Kind, Part, Role, Round, parts_of
from wireprune.pruning.flaws.inspection import Inspection
from wireprune.pruning.rendering.formats import narrator_for
from wireprune.pruning.rendering.joiner import EntryJoiner
from wireprune.support import jsonio
from wireprune.wire.images import Image, contents_of, edit_images


def repair_text(round_: Round, changed: Mapping[Part, Part], inspection: Inspection) -> list[Entry]:
    """The assistant's side of a round, with its `changed` calls."""
    said = round_.said
    if said and all(map(_says_nothing, parts_of(said))) and not inspection.is_last(said[-1]):
        reasons = any(part.kind is Kind.REASONING for part in parts_of(said))
        kind = FlawKind.ONLY_REASONING if reasons else FlawKind.EMPTY_TURN
        return _filled(said, inspection) if inspection.repairs(kind, said[-1]) else said
    repaired = (_without_blanks(entry, changed, inspection) for entry in said)
    return [entry for entry in repaired if entry]


def _is_blank(part: Part) -> bool:
    return part.kind is Kind.TEXT and not part.text.strip() and not part.signatures


def _says_nothing(part: Part) -> bool:
    return part.kind in AUTHOR_BOUND or (part.kind is Kind.TEXT and not part.text.strip())


def _filled(said: list[Entry], inspection: Inspection) -> list[Entry]:
    """A filler keeps the turn's reasoning valid, and the user's messages apart."""
    dialect, last = inspection.dialect, said[-1]
    filler = Part(Kind.TEXT, text=narrator_for(inspection.format, dialect).bridge)
    reasoning = [entry for entry in said if any(part.kind is Kind.REASONING for part in entry.parts)]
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


def repair_images(entry: Entry, inspection: Inspection) -> Entry:
    if not any(part.kind is Kind.IMAGE or part.media for part in entry.parts):
        return entry
    node = edit_images(entry.node or {}, partial(_verdict if inspection.keys else _inspect, entry, inspection))
    if node == entry.node:
        return entry
    repaired = inspection.dialect.read(node)
    repaired.raw = jsonio.dumps(node)
    return repaired


def _verdict(entry: Entry, inspection: Inspection, image: Image) -> str | None:
    """Each image has a key of its own, so only those that were refused ever change."""
    which = digest(image.data)
    if FlawKind.BAD_IMAGE.key(which) in inspection.keys:
        return None
    return contents_of(image).format if FlawKind.MISLABELLED_IMAGE.key(which) in inspection.keys else image.label


def _inspect(entry: Entry, inspection: Inspection, image: Image) -> str:
    target, (format_, side), which = inspection.policy.target, contents_of(image), digest(image.data)
    formats = (*IMAGES.formats, *IMAGES.more_formats.get(target.dialect, ()))
    longest = IMAGES.longest_side_among_many if inspection.images > IMAGES.many else IMAGES.longest_side
    is_too_large = side > longest or len(image.data) > IMAGES.most_characters
    if format_ not in formats or is_too_large:
        is_in_another_format = (format_ or image.label) not in ("", *formats)
        is_certain = is_in_another_format or (is_too_large and IMAGES.limits_hold_for.search(str(target)))
        is_spared = not is_certain and image in _users_own(entry)
        inspection.note(FlawKind.BAD_IMAGE, entry, FlawKind.BAD_IMAGE.key(which), must_be_named=is_spared)
    elif image.label not in ("", format_):
        inspection.note(FlawKind.MISLABELLED_IMAGE, entry, FlawKind.MISLABELLED_IMAGE.key(which))
    return image.label


def _users_own(entry: Entry) -> list[Image]:
    """The entry's images that are not in a result."""
    found: list[Image] = []

    def collect(image: Image) -> str:
        found.append(image)
        return image.label

    nodes = [part.node for part in entry.parts if part.kind is Kind.IMAGE]
    edit_images({"content": nodes, "images": nodes}, collect)
    return found
