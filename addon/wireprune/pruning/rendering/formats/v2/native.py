"""Foreign calls that stay real calls."""

import hashlib
import re
import string
from dataclasses import replace

from wireprune.model.decisions import Cut, Format
from wireprune.model.history import Part
from wireprune.pruning.rendering.formats.base import NarratedResult
from wireprune.pruning.rendering.formats.v2.results import content_of, is_plain
from wireprune.pruning.rendering.formats.v2.trimming import trim
from wireprune.wire.dialects.base import CallNaming, Dialect

_ID_CHARACTERS, _ID_LENGTH = string.ascii_letters + string.digits, 9


class RepairerV2:
    def __init__(self, format_: Format, dialect: Dialect) -> None:
        self._format, self._dialect = format_, dialect

    def name(self, call: Part, turn: int, place: int, *, is_first: bool) -> CallNaming:
        """The new id comes from the old one. That may repeat, so the call's place in the history counts too."""
        names = self._dialect.call_names
        name = re.sub(names.forbidden, "_", call.name)[: names.longest]
        digest = hashlib.sha256(f"{call.id} {place} {turn}".encode(errors="replace")).digest()
        if self._format.call_ids == "named":
            id_ = f"functions.{name}:{int.from_bytes(digest[:3])}"
        else:
            id_ = "".join(_ID_CHARACTERS[byte % len(_ID_CHARACTERS)] for byte in digest[:_ID_LENGTH])
        return CallNaming(id_, name, is_signed=is_first and (self._dialect.signs_calls or self._format.signs_calls))

    def call(self, call: Part, repair: CallNaming) -> Part:
        """Its arguments stay whole: a model that is shown an elision in a call writes one."""
        return replace(call, node=self._dialect.rewrite_call(call, repair), signatures=(), bare=None)

    def result(self, result: Part, repair: CallNaming, cut: Cut) -> NarratedResult:
        content = content_of(result, self._format, self._dialect)
        if trimmed := trim(content.text, cut, self._format):
            marker = f"[elided {trimmed.elided} chars of a foreign tool result{trimmed.recall}]"
            content = content._replace(text="\n".join(filter(None, (trimmed.head, marker, trimmed.tail))))
        stays = not trimmed and is_plain(result, content)
        if not content.text.strip():
            content = content._replace(text="(no output)")
        node = self._dialect.rewrite_result(result, repair, None if stays else content)
        return NarratedResult([replace(result, node=node)], bool(trimmed), trimmed.recalled if trimmed else {})
