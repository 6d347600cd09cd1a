"""What a result holds, as text and as parts. Binary data is never text."""

import re
from dataclasses import replace

from wireprune.model.decisions import Format
from wireprune.model.history import Kind, Part
from wireprune.wire.dialects.base import Content, Dialect
from wireprune.wire.readable import describe

_MEDIA = {Kind.IMAGE: "an image", Kind.DOCUMENT: "a document", Kind.CLIP: "a clip"}
_BASE64 = re.compile(
    r"data:(?P<type>[\w.+-]{1,40}/[\w.+-]{1,80})(?:;[\w=.+-]{1,40}){0,3};base64,[A-Za-z0-9+/=_-]+"
    r"|(?<![A-Za-z0-9+/_-])[A-Za-z0-9+/_-]{400,}={0,2}",
    re.ASCII,
)
_LEAST_VARIETY = 30  # fewer different characters than this is a ruler or a digest, and not base64


def content_of(result: Part, format_: Format, dialect: Dialect) -> Content:
    texts, media = [], []
    for piece in result.content or [Part(Kind.TEXT, text=result.text, is_structured=result.server_side)]:
        if piece.kind is Kind.TEXT:
            may_be_binary = piece.is_structured or (piece.text.startswith("data:") and _BASE64.fullmatch(piece.text))
            texts.append(_without_binary(piece.text) if may_be_binary else piece.text)
        elif piece.kind not in _MEDIA:
            texts.append(_without_binary(describe(piece.node)))
        elif attachment := format_.media and dialect.attachment(piece, format_):
            media.append(replace(attachment, marker=None))
        else:
            texts.append(f"({_MEDIA[piece.kind]} that this model can't be sent is left out)")
    return Content("\n".join(texts), media)


def is_plain(result: Part, content: Content) -> bool:
    """Whether the result can stay in place as it is: it holds something, and only what any target reads."""
    pieces = [piece for piece in result.content if piece.kind is not Kind.TEXT]
    return len(pieces) == len(content.media) and not result.signatures and bool(content.text.strip() or content.media)


def _without_binary(text: str) -> str:
    def note(run: re.Match[str]) -> str:
        if not run["type"] and len(set(run[0])) < _LEAST_VARIETY:
            return run[0]
        return f"({run['type'] or 'binary'} data of about {len(run[0]) * 3 // 4000 + 1} kB is left out)"

    return _BASE64.sub(note, text)
