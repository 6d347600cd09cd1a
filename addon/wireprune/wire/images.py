"""The images that an entry holds inline, in any dialect: what they really are, and the entry without some of them."""

import binascii
import re
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from wireprune.support.jsonio import Json, at, without

LEFT_OUT = "[an image was left out here, because the provider refused it]"

_DATA_URL = re.compile(r"data:([^;,]*)[^,]*,")
_HOLDERS = ("content", "output", "result", "parts", "toolResult", "functionResponse", "function_response", "images")
_MARKERS = ("cache_control", "prompt_cache_breakpoint")
_OPENINGS = {
    "png": rb"\x89PNG",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8",
    "webp": rb"RIFF....WEBP",
    "bmp": rb"BM....\0\0",
    "tiff": rb"II\*\0|MM\0\*",
    "heic": rb"....ftyphei",
    "heif": rb"....ftypm[is]f1",
    "avif": rb"....ftypavi",
    "x-icon": rb"\0\0\x01\0",
    "pdf": rb"%PDF",
    "markup": rb"\s*<[a-zA-Z!?]",  # an SVG, or an error page that was saved as an image
}
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_FROM_URL_SAFE = str.maketrans("-_", "+/")


class _Shape(NamedTuple):
    type: str | None  # of the block
    data: tuple[str, ...]  # the path of its base64, or of a data URL
    label: tuple[str, ...]  # the path of its media type, unless that is in the URL
    text: Json  # the fields of a text block in its place
    label_prefix: str = "image/"


_SHAPES = (
    _Shape("image", ("source", "data"), ("source", "media_type"), {"type": "text"}),
    _Shape("image", ("data",), ("mime_type",), {"type": "text"}),
    _Shape("image_url", ("image_url", "url"), (), {"type": "text"}),
    _Shape("image_url", ("image_url",), (), {"type": "text"}),
    _Shape("input_image", ("image_url",), (), {"type": "input_text"}),
    _Shape(None, ("image", "source", "bytes"), ("image", "format"), {}, label_prefix=""),
    _Shape(None, ("inlineData", "data"), ("inlineData", "mimeType"), {}),
    _Shape(None, ("inline_data", "data"), ("inline_data", "mime_type"), {}),
)


class Image(NamedTuple):
    data: str  # in base64
    label: str  # the format that the request names, if it names one


class Contents(NamedTuple):
    format: str = ""  # none if it is in no known format, or is cut short
    longest_side: int = 0  # in pixels, where the header says


type Verdict = Callable[[Image], str | None]  # the label that an image is to have, or None to leave it out


def contents_of(image: Image) -> Contents:
    with suppress(ValueError, struct.error):
        raw = binascii.a2b_base64(image.data.translate(_FROM_URL_SAFE) + "==")
        match next((name for name, opening in _OPENINGS.items() if re.match(opening, raw, re.DOTALL)), ""):
            case "png":
                return Contents("png", max(struct.unpack_from(">II", raw, 16))) if b"IEND" in raw else Contents()
            case "gif":
                return Contents("gif", max(struct.unpack_from("<HH", raw, 6)))
            case "jpeg":
                return Contents("jpeg", _longest_jpeg_side(raw))
            case other:
                return Contents(other)
    return Contents()


def _longest_jpeg_side(raw: bytes) -> int:
    offset = 2
    while raw[offset : offset + 1] == b"\xff":
        marker, length = struct.unpack_from(">BH", raw, offset + 1)
        if marker in _JPEG_FRAMES:
            return int(max(struct.unpack_from(">HH", raw, offset + 5)))
        offset += 2 + length
    return 0


def edit_images(node: Json, verdict: Verdict) -> Json:
    """The entry or block with each image as `verdict` wants it. A note stands for one that is left out."""
    for key in _HOLDERS:
        held = node.get(key)
        if isinstance(held, dict):
            node = {**node, key: edit_images(held, verdict)}
        elif isinstance(held, list) and key == "images":
            node = _edit_bare_images(node, verdict)
        elif isinstance(held, list):
            blocks = [_edit_block(block, verdict) if isinstance(block, dict) else block for block in held]
            node = {**node, key: blocks}
            if key == "parts" and isinstance(node.get("response"), dict) and {"text": LEFT_OUT} in blocks:
                # The parts of a Gemini result can only be media.
                media = [block for block in blocks if block != {"text": LEFT_OUT}]
                node = without(node, key) | {"response": node["response"] | {"note": LEFT_OUT}}
                node |= {key: media} if media else {}
    return node


def _edit_bare_images(node: Json, verdict: Verdict) -> Json:
    """Ollama's images are strings beside the content."""
    kept = [data for data in node["images"] if not isinstance(data, str) or verdict(Image(data, "")) is not None]
    if len(kept) == len(node["images"]):
        return node
    return {**node, "images": kept, "content": "\n\n".join(filter(None, (node.get("content"), LEFT_OUT)))}


def _edit_block(block: Json, verdict: Verdict) -> Json:
    shape = next((s for s in _SHAPES if s.type == block.get("type") and isinstance(at(block, s.data), str)), None)
    if not shape:
        return edit_images(block, verdict)
    if shape.label:
        data, label = at(block, shape.data), str(at(block, shape.label) or "")
    elif url := _DATA_URL.match(at(block, shape.data)):
        data, label = url.string[url.end() :], url[1]
    else:
        return block  # a link
    if not shape.type and not label.startswith(shape.label_prefix):
        return block  # Gemini's sound, video and documents have the same shape
    image = Image(data, label.removeprefix("image/"))
    if (wanted := verdict(image)) is None:
        return shape.text | {"text": LEFT_OUT} | {key: block[key] for key in _MARKERS if key in block}
    if wanted == image.label:
        return block
    if shape.label:
        return _with(block, shape.label, shape.label_prefix + wanted)
    return _with(block, shape.data, f"data:image/{wanted};base64,{data}")


def _with(node: Json, path: tuple[str, ...], value: str) -> Json:
    return {**node, path[0]: _with(node[path[0]], path[1:], value) if path[1:] else value}
