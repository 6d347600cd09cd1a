"""Ollama's /api/chat: content is always a string, images sit beside it, and ids are optional."""

from wireprune.model.decisions import ReasoningField
from wireprune.model.history import Entry, Kind, Part, Role
from wireprune.model.requests import Usage
from wireprune.support.errors import Unreadable
from wireprune.support.jsonio import Json, child, children, number, string, without
from wireprune.wire.dialects.base import (
    ANY_NAME,
    CallNames,
    CallNaming,
    Content,
    Dialect,
    ReplyBuilder,
    RequestFields,
    result_part,
)
from wireprune.wire.dialects.chat import ROLES, read_call


class OllamaReply(ReplyBuilder):
    def __init__(self) -> None:
        super().__init__()
        self._text: list[str] = []
        self._calls: list[Json] = []

    def is_content(self, event: Json) -> bool:
        return any(value for key, value in child(event, "message").items() if key != "role")

    def take(self, event: Json) -> None:
        message = child(event, "message")
        self._text.append(string(message, "content"))
        self.error = self.error or event.get("error")
        for call in children(message, "tool_calls"):
            self._calls.append(call)
            self.end_call(len(self._calls) - 1)
        if event.get("done"):
            self.id = string(event, "created_at")  # there is no id, and this tells twin replies apart
            self.raw_usage = event
            self.finish(string(event, "done_reason"))

    def usage(self) -> Usage:
        counts = self.raw_usage
        return Usage(input=number(counts, "prompt_eval_count"), output=number(counts, "eval_count"))

    def entries(self) -> list[Json]:
        return [{"role": "assistant", "content": "".join(self._text), "tool_calls": self._calls}]

    def call_entry(self, place: int) -> Json:
        return {"role": "assistant", "tool_calls": [self._calls[place]]}


class Ollama(Dialect):
    output_limits = (("options", "num_predict"),)
    reply = OllamaReply
    call_names = CallNames(ANY_NAME, 200)

    def read_fields(self, fields: Json) -> RequestFields:
        return RequestFields(string(fields, "model").removesuffix(":latest"), (fields.get("tools"),))

    def read(self, node: Json) -> Entry:
        role, images = ROLES.get(string(node, "role"), Role.USER), node.get("images") or []
        if not isinstance(images, list) or not isinstance(node.get("content") or "", str):
            raise Unreadable("`content` is not a string, or `images` is not a list")
        parts = [Part(Kind.TEXT, text=string(node, "content")), *(Part(Kind.IMAGE, image) for image in images)]
        if role is Role.TOOL:
            parts = [result_part(node, parts, id=string(node, "tool_call_id"), name=string(node, "tool_name", "name"))]
        elif role is Role.ASSISTANT:
            parts += [Part(Kind.REASONING)] if node.get("thinking") else []
            parts += map(read_call, children(node, "tool_calls"))
        return Entry(role, parts, node)

    def write(self, entry: Entry, reasoning_field: ReasoningField | None) -> Json:
        if entry.role is Role.TOOL:
            return dict(entry.parts[0].node)
        source = entry.node or {"role": "assistant" if entry.role is Role.ASSISTANT else "user"}
        node = without(source, "thinking") if reasoning_field else dict(source)
        node["content"] = "\n\n".join(part.text for part in entry.parts if part.kind is Kind.TEXT and part.text)
        for key, kind in (("images", Kind.IMAGE), ("tool_calls", Kind.CALL)):
            if nodes := [part.node for part in entry.parts if part.kind is kind]:
                node[key] = nodes
            elif node.get(key):
                del node[key]
        return node

    def rewrite_call(self, call: Part, repair: CallNaming) -> Json:
        named = {"id": repair.id} if call.id else {}
        return {**named, "function": {"name": repair.name, "arguments": call.arguments or {}}}

    def rewrite_result(self, result: Part, repair: CallNaming, content: Content | None) -> Json:
        node = result.node | ({"tool_call_id": repair.id} if result.id else {})
        if not content:
            return dict(node)
        return (node if content.media else without(node, "images")) | {"content": content.text}
