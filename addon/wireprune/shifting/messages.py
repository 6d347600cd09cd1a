"""The Messages API for models that lack its newest features: older Claude models, and other makers'."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from wireprune.catalog.shifting import AdaptationRow
from wireprune.support import jsonio
from wireprune.support.jsonio import Json, child, children, number, string, without
from wireprune.wire import readable
from wireprune.wire.body import Slice

_LEAST_BUDGET = 1024
_FOLDED = "<system-reminder>\n{text}\n</system-reminder>"
_NEWER = re.compile(rb'"role":\s*"system"|"output_config":')
_BETA_BLOCKS = re.compile(rb'"type":\s*"tool_reference"')


def with_budget(fields: Json, *, keeps_adaptive: bool) -> Json:
    """A budget for thinking must be below the limit on output."""
    thinking, most = child(fields, "thinking"), number(fields, "max_tokens") - 1
    needs_budget = thinking.get("type") == "adaptive" and not keeps_adaptive
    if most < 0 or not (needs_budget or number(thinking, "budget_tokens") > most):
        return fields
    if most < _LEAST_BUDGET:
        return without(fields, "thinking")
    return {**fields, "thinking": {**thinking, "type": "enabled", "budget_tokens": most}}


def without_features(fields: Json, row: AdaptationRow) -> Json:
    fields = without(fields, *row.drops_fields)
    if isinstance(betas := fields.get("anthropic_beta"), list):  # where Bedrock takes them
        fields["anthropic_beta"] = [beta for beta in betas if not row.drops_betas.search(str(beta))]
    if not row.keeps_fields:
        return fields
    fields = _only(fields, row.keeps_fields)
    if thinking := child(fields, "thinking"):
        fields["thinking"] = _only(thinking, ("type", "budget_tokens"))
    if isinstance(fields.get("system"), list):
        fields["system"] = [_plainly_marked(block) for block in children(fields, "system")]
    if "tools" in fields:
        own = (tool for tool in children(fields, "tools") if tool.get("type") in (None, "custom"))
        fields["tools"] = [_plainly_marked(_only(tool, row.keeps_tool_fields)) for tool in own]
    return fields if fields.get("tools") else without(fields, "tools", "tool_choice")


def needs_folding(body: bytes, row: AdaptationRow) -> bool:
    return bool(_NEWER.search(body) or (row.keeps_fields and _BETA_BLOCKS.search(body)))


def folded(entries: Sequence[Slice], row: AdaptationRow) -> Iterator[bytes]:
    """Each system message becomes text in the user's message next to it."""
    kept: list[tuple[Json, bytes]] = []  # with no bytes once it is edited
    follows_system = False
    for entry in entries:
        node, raw = entry.node, entry.raw
        is_system = node.get("role") == "system"
        if is_system:
            node, raw = {"role": "user", "content": _as_user_text(node)}, b""
        elif needs_folding(raw, row):
            node, raw = without(_without_references(node) if row.keeps_fields else node, "output_config"), b""
        if (is_system or follows_system) and kept and kept[-1][0].get("role") == node.get("role") == "user":
            blocks = sorted([*_blocks(kept[-1][0]), *_blocks(node)], key=lambda b: b.get("type") != "tool_result")
            kept[-1] = {**kept[-1][0], "content": blocks}, b""
        elif node.get("content") or not is_system:
            kept.append((node, raw))
        follows_system = is_system
    return (raw or jsonio.dumps(node) for node, raw in kept)


def _blocks(node: Json) -> list[Json]:
    content = node.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else children(node, "content")


def _as_user_text(system: Json) -> list[Json]:
    texts = (block for block in _blocks(system) if string(block, "text").strip())
    return [{**block, "text": _FOLDED.format(text=block["text"])} for block in texts]


def _without_references(node: Any) -> Any:
    """Every tool is declared in full, so a reference to one is only news."""
    if not isinstance(node, dict):
        return node
    if node.get("type") == "tool_reference":
        return {"type": "text", "text": readable.FOUND_TOOL.format(name=string(node, "tool_name"))}
    content = node.get("content")
    return {**node, "content": list(map(_without_references, content))} if isinstance(content, list) else node


def _plainly_marked(block: Json) -> Json:
    marker = child(block, "cache_control")
    return {**block, "cache_control": without(marker, "scope")} if marker else block


def _only(node: Json, keys: Sequence[str]) -> Json:
    return {key: value for key, value in node.items() if key in keys}
