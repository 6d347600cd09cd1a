"""Bedrock Converse. A block is an object with one key."""

from collections import defaultdict
from typing import ClassVar

from wireprune.model.decisions import ReasoningField
from wireprune.model.history import Entry, Kind, Part, Role
from wireprune.model.requests import Usage
from wireprune.support import jsonio
from wireprune.support.jsonio import Json, child, children, number, objects, string
from wireprune.wire.dialects.base import (
    CallNaming,
    Content,
    Dialect,
    ReplyBuilder,
    RequestFields,
    parse_arguments,
    result_part,
)

_ROLES = {"assistant": Role.ASSISTANT, "system": Role.SYSTEM}
_MEDIA = {"image": Kind.IMAGE, "video": Kind.IMAGE, "audio": Kind.IMAGE, "document": Kind.DOCUMENT}


class ConverseReply(ReplyBuilder):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[Json] = []
        self._text: list[str] = []
        self._calls: dict[int, Json] = {}
        self._arguments: defaultdict[int, list[str]] = defaultdict(list)
        self._signatures: defaultdict[int, list[str]] = defaultdict(list)

    def is_content(self, event: Json) -> bool:
        if "contentBlockDelta" in event:
            return child(child(event, "contentBlockDelta"), "delta").get("text") != ""
        blocks = objects(child(child(event, "output"), "message"), "content")
        return "contentBlockStart" in event or any(block.get("text") != "" for block in blocks)

    def take(self, event: Json) -> None:
        if step := child(event, "contentBlockDelta"):
            index, delta = number(step, "contentBlockIndex"), child(step, "delta")
            if "text" in delta:
                self._text.append(string(delta, "text"))
            elif "toolUse" in delta:
                self._arguments[index].append(string(child(delta, "toolUse"), "input"))
            elif signature := string(child(delta, "reasoningContent"), "signature", "redactedContent"):
                self._signatures[index].append(signature)
        elif call := child(child(step := child(event, "contentBlockStart"), "start"), "toolUse"):
            self._calls[number(step, "contentBlockIndex")] = call
        elif "contentBlockStop" in event:
            if (index := number(child(event, "contentBlockStop"), "contentBlockIndex")) in self._calls:
                self.end_call(index)
        elif "messageStop" in event or "output" in event:
            self._blocks = children(child(child(event, "output"), "message"), "content")
            self.finish(string(child(event, "messageStop") or event, "stopReason"))
        self.error = self.error or event.get("error")
        self.raw_usage = child(child(event, "metadata") or event, "usage") or self.raw_usage

    def usage(self) -> Usage:
        counts = self.raw_usage
        keys = ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens", "outputTokens")
        for_an_hour = (
            number(write, "inputTokens") for write in objects(counts, "cacheDetails") if write.get("ttl") == "1h"
        )
        return Usage(*(number(counts, key) for key in keys))._replace(cache_write_1h=sum(for_an_hour))

    def entries(self) -> list[Json]:
        blocks = [*self._blocks, {"text": "".join(self._text)}]
        blocks += ({"reasoningContent": {"redactedContent": "".join(pieces)}} for pieces in self._signatures.values())
        return [{"role": "assistant", "content": [*blocks, *map(self._whole, self._calls)]}]

    def call_entry(self, place: int) -> Json:
        return {"role": "assistant", "content": [self._whole(place)]}

    def _whole(self, index: int) -> Json:
        return {"toolUse": {**self._calls[index], "input": parse_arguments("".join(self._arguments[index]))}}


class Converse(Dialect):
    history_paths = (("messages",), ("input", "converse", "messages"))
    output_limits = (("inferenceConfig", "maxTokens"),)
    reply = ConverseReply
    system_follows_user = True
    per_message_limits: ClassVar = {Kind.IMAGE: 20, Kind.DOCUMENT: 5}

    def read_fields(self, fields: Json) -> RequestFields:
        inner = child(child(fields, "input"), "converse") or fields
        thinking = child(child(inner, "additionalModelRequestFields"), "thinking", "reasoning_config")
        return RequestFields(
            model="",
            preamble=(fields.get("toolConfig"), fields.get("system")),
            refuses_calls=not child(inner, "toolConfig").get("tools"),
            loop_needs_thinking=thinking.get("type") == "enabled",
        )

    def read(self, node: Json) -> Entry:
        parts: list[Part] = []
        for block in children(node, "content"):
            if "cachePoint" in block and parts:  # a block of its own, which belongs to the one before it
                parts[-1].marker = block
            else:
                parts.append(_part(block))
        return Entry(_ROLES.get(string(node, "role"), Role.USER), parts, node)

    def write(self, entry: Entry, reasoning_field: ReasoningField | None) -> Json:
        node = entry.node or {"role": "assistant" if entry.role is Role.ASSISTANT else "user"}
        blocks = [block for part in entry.parts for block in (part.node or {"text": part.text}, part.marker) if block]
        return {**node, "content": blocks}

    def rewrite_call(self, call: Part, repair: CallNaming) -> Json:
        return {"toolUse": {"toolUseId": repair.id, "name": repair.name, "input": call.arguments or {}}}

    def rewrite_result(self, result: Part, repair: CallNaming, content: Content | None) -> Json:
        inner = {**result.node["toolResult"], "toolUseId": repair.id}
        if content:
            inner["content"] = [{"text": content.text}, *(part.node for part in content.media)]
        return {"toolResult": inner}


def _part(block: Json) -> Part:
    if "text" in block:
        return Part(Kind.TEXT, block, string(block, "text"))
    if "json" in block:
        return Part(Kind.TEXT, block, jsonio.dumps(block["json"]).decode(), is_structured=True)
    if call := child(block, "toolUse"):
        part = Part(Kind.CALL, block, id=string(call, "toolUseId"), name=string(call, "name"))
        part.arguments, part.server_side = call.get("input"), call.get("type") == "server_tool_use"
        return part
    if result := child(block, "toolResult"):
        content = [_part(inner) for inner in children(result, "content")]
        return result_part(block, content, id=string(result, "toolUseId"), failed=result.get("status") == "error")
    if "reasoningContent" in block:
        reasoning = child(block, "reasoningContent")
        signature = string(child(reasoning, "reasoningText"), "signature") or string(reasoning, "redactedContent")
        return Part(Kind.REASONING, block, signatures=(signature,))
    if cited := child(block, "citationsContent"):
        text = "".join(string(piece, "text") for piece in children(cited, "content"))
        return Part(Kind.TEXT, block, text, bare={"text": text})
    return Part(next((kind for key, kind in _MEDIA.items() if key in block), Kind.OTHER), block)
