"""Puts a note where each image was, for a target without vision. A tool's own data is never looked into."""

from typing import Any

from wireprune.support.jsonio import Json, child, objects, string, without

# It is part of the target's prefix, so it never changes.
NOTE = "[An image was here. It was left out, because this model reads only text.]"
_TEXT_TYPES = {"image": "text", "image_url": "text", "input_image": "input_text"}
_HOLDERS = ("content", "parts", "output", "result", "toolResult")
_GEMINI_MEDIA = ("inlineData", "inline_data", "fileData", "file_data")


def noted(node: Any) -> Any:
    """An entry of any dialect's history, or a part of one."""
    if isinstance(node, list):
        return list(map(noted, node))
    if not isinstance(node, dict):
        return node
    if text_type := _TEXT_TYPES.get(string(node, "type")):
        marker = {"cache_control": node["cache_control"]} if "cache_control" in node else {}
        return {"type": text_type, "text": NOTE, **marker}
    if _is_gemini_image(node) or "source" in child(node, "image"):  # the second is Converse's
        return {"text": NOTE}
    if "role" in node and isinstance(node.get("images"), list) and isinstance(node.get("content") or "", str):  # Ollama
        lines = [string(node, "content"), *[NOTE] * len(node["images"])]
        return {**without(node, "images"), "content": "\n".join(filter(None, lines))}
    for key in ("functionResponse", "function_response"):
        if key in node:
            return {**node, key: _noted_response(child(node, key))}
    return {key: noted(value) if key in _HOLDERS else value for key, value in node.items()}


def _is_gemini_image(part: Json) -> bool:
    return string(child(part, *_GEMINI_MEDIA), "mimeType", "mime_type").startswith("image/")


def _noted_response(response: Json) -> Json:
    """Its parts can't be text, so the note goes beside the tool's data."""
    parts = objects(response, "parts")
    if len(others := [part for part in parts if not _is_gemini_image(part)]) == len(parts):
        return response
    data = {**child(response, "response"), "image_note": NOTE}
    return {**without(response, "parts"), "response": data, **({"parts": others} if others else {})}
