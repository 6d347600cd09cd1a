"""The Messages API for models that lack its newest features: older Claude models, and other makers'."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from wireprune.catalog.shifting import AdaptationRow
from wireprune.support import jsonio
from wireprune.support.jsonio import Json, child, children, objects, string, without
from wireprune.wire import readable
from wireprune.wire.body import Slice

_FOLDED = "<system-reminder>\n{text}\n</system-reminder>"
_TOOL_CHANGES = {
    "tool_addition": "The tool {name} is available from here on.",
    "tool_removal": "The tool {name} is no longer available.",
}
_NEWER = re.compile(rb'"role":\s*"system"|"output_config":')
_BETA_BLOCKS = re.compile(rb'"type":\s*"tool_reference"')


def without_features(fields: Json, row: AdaptationRow) -> Json:
    fields = without(fields, *row.drops_fields)
    if isinstance(betas := fields.get("anthropic_beta"), list):  # where Bedrock takes them
        fields["anthropic_beta"] = [beta for beta in betas if not row.drops_betas.search(str(beta))]
    if not row.keeps_fields:
        return fields
    schema = _only(child(fields, "output_config"), ("format",)) if row.keeps_effects else {}
    fields = _only(fields, row.keeps_fields) | ({"output_config": schema} if schema else {})
    if thinking := child(fields, "thinking"):
        fields["thinking"] = _only(thinking, ("type", "budget_tokens"))
    if isinstance(fields.get("system"), list):
        fields["system"] = [_without_cache_scope(block) for block in children(fields, "system")]
    if "tools" in fields:
        own = (tool for tool in children(fields, "tools") if tool.get("type") in (None, "custom"))
        fields["tools"] = [_without_cache_scope(_only(tool, row.keeps_tool_fields)) for tool in own]
    return fields if fields.get("tools") else without(fields, "tools", "tool_choice")


def needs_folding(body: bytes, row: AdaptationRow) -> bool:
    return bool(_NEWER.search(body) or (row.keeps_fields and _BETA_BLOCKS.search(body)))


def folded(entries: Sequence[Slice], row: AdaptationRow) -> list[Slice]:
    """Each system message becomes text in the user's message next to it."""
    kept: list[tuple[Json, bytes]] = []  # with no bytes once it is edited
    follows_system = False
    for entry in entries:
        node, raw = entry.node, entry.raw
        is_system = node.get("role") == "system"
        if is_system:
            node, raw = {"role": "user", "content": _as_user_text(node, row)}, b""
        elif needs_folding(raw, row):
            node, raw = without(_without_references(node) if row.keeps_fields else node, "output_config"), b""
        if (is_system or follows_system) and kept and kept[-1][0].get("role") == node.get("role") == "user":
            blocks = sorted([*_blocks(kept[-1][0]), *_blocks(node)], key=lambda b: b.get("type") != "tool_result")
            kept[-1] = {**kept[-1][0], "content": blocks}, b""
        elif node.get("content") or not is_system:
            kept.append((node, raw))
        follows_system = is_system
    return [Slice(node, raw or jsonio.dumps(node), 0) for node, raw in kept]


def effects(entries: Sequence[Slice], row: AdaptationRow) -> tuple[Json, ...]:
    """The entries' tool changes and output settings, which folding them into text would lose."""
    found: list[Json] = []
    for node in (entry.node for entry in entries if row.keeps_effects):
        if config := child(node, "output_config"):
            found.append({"output_config": config})
        if node.get("role") == "system":
            found += (block for block in _blocks(node) if string(block, "type") in _TOOL_CHANGES)
    return tuple(found)


def with_effects(fields: Json, found: Iterable[Json]) -> Json:
    """Applies folded messages' tool changes and output settings to the request's own fields, in order."""
    tools, offered = objects(fields, "tools"), None
    for effect in found:
        if config := child(effect, "output_config"):
            fields = {**fields, "output_config": child(fields, "output_config") | config}
            continue
        if offered is None:
            offered = {string(tool, "name") or index: tool for index, tool in enumerate(tools)}
        name = _tool_name(effect)
        declared = next((tool for tool in tools if tool.get("name") == name), None)
        if effect["type"] == "tool_removal":
            offered.pop(name, None)
        elif tool := child(child(effect, "tool"), "definition") or declared:
            tools = [tool, *tools]  # a later reference means this definition
            offered[name] = without(tool, "defer_loading")
    if offered is None:
        return fields
    return {**fields, "tools": list(offered.values())} if offered else without(fields, "tools", "tool_choice")


def _tool_name(change: Json) -> str:
    tool = child(change, "tool")
    return string(child(tool, "definition") or tool, "name", "server_name", "mcp_server_name", "type")


def _change_as_text(block: Json) -> Json:
    if not (wording := _TOOL_CHANGES.get(string(block, "type"))):
        return block
    return {"type": "text", "text": wording.format(name=_tool_name(block)), **_only(block, ("cache_control",))}


def _blocks(node: Json) -> list[Json]:
    content = node.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else children(node, "content")


def _as_user_text(system: Json, row: AdaptationRow) -> list[Json]:
    blocks = map(_change_as_text, _blocks(system)) if row.keeps_effects else _blocks(system)
    texts = (block for block in blocks if string(block, "text").strip())
    return [{**block, "text": _FOLDED.format(text=block["text"])} for block in texts]


def _without_references(node: Any) -> Any:
    """Turns each `tool_reference` block into text. The target gets every tool in full, so it loses nothing."""
    if not isinstance(node, dict):
        return node
    if node.get("type") == "tool_reference":
        return {"type": "text", "text": readable.FOUND_TOOL.format(name=string(node, "tool_name"))}
    content = node.get("content")
    return {**node, "content": list(map(_without_references, content))} if isinstance(content, list) else node


def _without_cache_scope(block: Json) -> Json:
    marker = child(block, "cache_control")
    return {**block, "cache_control": without(marker, "scope")} if marker else block


def _only(node: Json, keys: Sequence[str]) -> Json:
    return {key: value for key, value in node.items() if key in keys}
