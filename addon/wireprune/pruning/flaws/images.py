"""Flaws in images: one that a provider can't take, and one under the wrong media type."""

from functools import partial

from wireprune.catalog.flaws import IMAGES
from wireprune.model.fingerprints import digest
from wireprune.model.flaws import FlawKind
from wireprune.model.history import Entry, Kind
from wireprune.pruning.flaws.inspection import Inspection
from wireprune.support import jsonio
from wireprune.wire.images import Image, contents_of, edit_images


def repair_images(entry: Entry, inspection: Inspection) -> Entry:
    if not any(part.kind is Kind.IMAGE or part.media for part in entry.parts):
        return entry
    visit = _repaired_label if inspection.keys else _note_flaws
    node = edit_images(entry.node or {}, partial(visit, entry, inspection))
    if node == entry.node:
        return entry
    repaired = inspection.dialect.read(node)
    repaired.raw = jsonio.dumps(node)
    return repaired


def _repaired_label(entry: Entry, inspection: Inspection, image: Image) -> str | None:
    """The media type, or None to drop the image. Each image has its own key, so only refused ones change."""
    which = digest(image.data)
    if FlawKind.BAD_IMAGE.key(which) in inspection.keys:
        return None
    return contents_of(image).format if FlawKind.MISLABELLED_IMAGE.key(which) in inspection.keys else image.label


def _note_flaws(entry: Entry, inspection: Inspection, image: Image) -> str:
    """Only notes flaws, so it returns the image's media type unchanged."""
    target, which = inspection.policy.target, digest(image.data)
    format_, side = contents_of(image)
    formats = (*IMAGES.formats, *IMAGES.more_formats.get(target.dialect, ()))
    longest = IMAGES.longest_side_among_many if inspection.image_count > IMAGES.many else IMAGES.longest_side
    is_too_large = side > longest or len(image.data) > IMAGES.most_characters
    if format_ not in formats or is_too_large:
        is_in_another_format = (format_ or image.label) not in ("", *formats)
        is_certain = is_in_another_format or (is_too_large and IMAGES.limits_hold_for.search(str(target)))
        must_be_named = not is_certain and image in _users_own(entry)
        inspection.note(FlawKind.BAD_IMAGE, entry, FlawKind.BAD_IMAGE.key(which), must_be_named=must_be_named)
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
