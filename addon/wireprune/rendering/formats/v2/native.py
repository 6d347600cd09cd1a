"""Foreign calls that stay real calls."""

import hashlib
import re
import string
from dataclasses import replace

from wireprune.model.decisions import Cut, Format
from wireprune.model.history import Part
from wireprune.rendering.formats.base import Told
from wireprune.rendering.formats.v2.results import content_of, is_plain
from wireprune.rendering.formats.v2.trimming import trim
from wireprune.wire.dialects.base import Dialect, Repair

_ID_CHARACTERS, _ID_LENGTH = string.ascii_letters + string.digits, 9
_LONG_ID = 20


def repair_of(call: Part, turn: int, place: int, is_first: bool, format_: Format, dialect: Dialect) -> Repair:
    """The new id comes from the old. That may repeat, so the call's place counts, and for a short one the turn's."""
    name = re.sub(dialect.call_names.forbidden, "_", call.name)[: dialect.call_names.longest]
    is_unique = len(call.id) >= _LONG_ID and not re.fullmatch(r"functions[._][\w.-]+[:_]\d+", call.id, re.ASCII)
    seed = f"{call.id} {place} {0 if is_unique else turn}".encode(errors="replace")
    digest = hashlib.sha256(seed).digest()
    if format_.call_ids == "named":
        id_ = f"functions.{name}:{int.from_bytes(digest[:3])}"
    else:
        id_ = "".join(_ID_CHARACTERS[byte % len(_ID_CHARACTERS)] for byte in digest[:_ID_LENGTH])
    return Repair(id_, name, is_signed=is_first and (dialect.signs_calls or format_.signs_calls))


def repaired_call(call: Part, repair: Repair, dialect: Dialect) -> Part:
    """Its arguments stay whole: a model that is shown an elision in a call writes one."""
    return replace(call, node=dialect.repair_call(call, repair), signatures=(), bare=None)


def repaired_result(result: Part, repair: Repair, cut: Cut, format_: Format, dialect: Dialect) -> Told:
    content = content_of(result, format_, dialect)
    if trimmed := trim(content.text, cut, format_):
        marker = f"[elided {trimmed.elided} chars of a foreign tool result{trimmed.recall}]"
        content = content._replace(text="\n".join(filter(None, (trimmed.head, marker, trimmed.tail))))
    stays = not trimmed and is_plain(result, content)
    if not content.text.strip():
        content = content._replace(text="(no output)")
    node = dialect.repair_result(result, repair, None if stays else content)
    return Told([replace(result, node=node)], bool(trimmed), trimmed.recalled if trimmed else {})
