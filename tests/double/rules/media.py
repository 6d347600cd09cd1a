"""Which images a model takes, in every dialect, and binary data that has been turned into text."""

import re

from tests.double.exchange import Refusal
from tests.double.outage_wordings import wording

EVERYONES_FORMATS = {"png", "jpeg", "webp", "gif"}
GEMINI_FORMATS = EVERYONES_FORMATS | {"heic", "heif", "bmp", "tiff"}
HOLDERS = ("content", "output", "result", "toolResult", "functionResponse", "parts")
DATA_URL = re.compile(r"data:(\w+/[\w.+-]+)")
LONGEST_PROSE = 20_000
BASE64_RUN = re.compile(r"[A-Za-z0-9+/]+")


def refusals(exchange):
    formats = GEMINI_FORMATS if exchange.vendor == "gemini" and "claude" not in exchange.model else EVERYONES_FORMATS
    for block in exchange.blocks:
        if block.kind == "text" and _holds_base64(block.value):
            # No provider names the fault. It costs about a token a character, until the context is full.
            yield wording(exchange.route, "context")._replace(rule="base64-prose")
        if block.kind not in {"other", "result"}:
            continue
        for part_type, image_format in _images(block.wire):
            if exchange.vendor == "deepseek" or "text-only" in exchange.traits:
                yield Refusal(
                    "text-only",
                    f"Failed to deserialize the JSON body into the target type: messages[{block.message}]: unknown "
                    f"variant `{part_type}`, expected `text`",
                )
            elif image_format and image_format not in formats:
                yield Refusal(
                    "image-format",
                    f"You uploaded an unsupported image. Please make sure your image is in one of: {sorted(formats)}.",
                    code="invalid_image_format",
                )


def _holds_base64(text):
    if not isinstance(text, str) or len(text) < LONGEST_PROSE:
        return False
    return any(len(run) >= LONGEST_PROSE and len(set(run)) > 60 for run in BASE64_RUN.findall(text))


def _images(value):
    """The type of each image part, and its format where the request names one."""
    if isinstance(value, list):
        for item in value:
            yield from _images(item)
    elif isinstance(value, dict):
        if image := _image(value):
            yield image
        else:
            yield from _images([value[key] for key in HOLDERS if key in value])


def _image(part):
    kind, media_type = part.get("type"), None
    if kind in {"image_url", "input_image"}:
        url = part.get("image_url") or ""
        media_type = (match := DATA_URL.match(url if isinstance(url, str) else url["url"])) and match[1]
    elif kind == "image":
        media_type = part.get("mime_type") or (part.get("source") or {}).get("media_type")
    elif "image" in part:
        kind, media_type = "image", part["image"].get("format")
    elif blob := part.get("inlineData"):
        kind, media_type = "inlineData", blob.get("mimeType") or blob.get("mime_type") or ""
        if not media_type.startswith("image/"):
            return None
    elif part.get("images"):
        kind = "images"
    else:
        return None
    return kind, media_type and media_type.removeprefix("image/")
