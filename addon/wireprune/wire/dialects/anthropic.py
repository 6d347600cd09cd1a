"""Anthropic Messages, also as served by Vertex, Azure and Bedrock InvokeModel."""

import re
from collections import defaultdict
from dataclasses import replace

from wireprune.model.decisions import Format, ReasoningField
from wireprune.model.history import Entry, Kind, Part, Role
from wireprune.model.requests import SideUsage, Usage
from wireprune.support.jsonio import Json, as_object, child, children, number, objects, string, without
from wireprune.wire import readable
from wireprune.wire.dialects.base import (
    ANY_NAME,
    FILLER,
    CallNames,
    CallNaming,
    Content,
    Dialect,
    ReplyBuilder,
    RequestFields,
    marked,
    parse_arguments,
    result_part,
    structured,
)
from wireprune.wire.readable import describe

_ROLES = {"assistant": Role.ASSISTANT, "system": Role.SYSTEM}
_KINDS = {"image": Kind.IMAGE, "document": Kind.DOCUMENT}
_PICTURES = ("image/png", "image/jpeg", "image/webp", "image/gif")
# A fallback block only separates the thinking on its two sides.
_REASONING = ("thinking", "redacted_thinking", "incomplete_thinking", "fallback")
_SESSION = re.compile(r'session_(?:id"\s*:\s*")?([\w-]{8,})')
_DELTA_FIELDS = {
    "text_delta": "text",
    "input_json_delta": "partial_json",
    "signature_delta": "signature",
    "compaction_delta": "encrypted_content",
}
_BILLED_APART = ("compaction", "advisor_message")  # kinds of iteration that the top-level figures leave out


def _usage(counts: Json) -> Usage:
    return Usage(
        input=number(counts, "input_tokens"),
        cache_read=number(counts, "cache_read_input_tokens"),
        cache_write=number(counts, "cache_creation_input_tokens"),
        output=number(counts, "output_tokens"),
        cache_write_1h=number(child(counts, "cache_creation"), "ephemeral_1h_input_tokens"),
    )


class AnthropicReply(ReplyBuilder):
    urgent_words = (b"_stop", b"message_delta")

    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, Json] = {}
        self._deltas: defaultdict[int, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))

    def is_content(self, event: Json) -> bool:
        match event.get("type"):
            case "content_block_start":
                blocks = [child(event, "content_block")]
            case "content_block_delta":
                return child(event, "delta").get("text") != ""
            case _:
                blocks = objects(child(event, "message") or event, "content")
        return any(block.get("type") != "text" or block.get("text") for block in blocks)

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                try:
                    delta = event["delta"]
                    field = _DELTA_FIELDS[delta["type"]]
                    if type(piece := delta[field]) is str:
                        self._deltas[event.get("index", 0)][field].append(piece)
                except (KeyError, TypeError):  # a kind that tells nothing, or a wrong shape
                    as_object(event.get("delta"))
            case "content_block_start":
                self._blocks[number(event, "index")] = child(event, "content_block")
            case "content_block_stop":
                index = number(event, "index")
                if self._blocks.get(index, {}).get("type") not in ("text", "thinking"):
                    self.end_call(index)
            case "message_start":
                self._take_message(child(event, "message"))
            case "message_delta":
                self._count(event)
                self.finish(string(child(event, "delta"), "stop_reason"))
            case "message_stop":
                self.finish(is_last=True)
            case "error":
                self.error = event
            case _ if "content" in event:
                self._take_message(event)
                self.finish(string(event, "stop_reason"))

    def _take_message(self, message: Json) -> None:
        self.id = string(message, "id")
        self._blocks = dict(enumerate(children(message, "content")))
        self._count(message)

    def _count(self, holder: Json) -> None:
        self.raw_usage |= {key: count for key, count in child(holder, "usage").items() if count}  # running totals

    def usage(self) -> Usage:
        return _usage(self.raw_usage)

    def side_usage(self) -> tuple[SideUsage, ...]:
        apart = (step for step in objects(self.raw_usage, "iterations") if step.get("type") in _BILLED_APART)
        return tuple(SideUsage(string(step, "model"), _usage(step)) for step in apart)

    def entries(self) -> list[Json]:
        return [{"role": "assistant", "content": list(map(self._whole, self._blocks))}]

    def call_entry(self, place: int) -> Json:
        return {"role": "assistant", "content": [self._whole(place)]}

    def _whole(self, index: int) -> Json:
        block = self._blocks.get(index, {})
        for field, pieces in self._deltas[index].items() if block else ():
            if text := string(block, field) + "".join(pieces):
                block = block | ({"input": parse_arguments(text)} if field == "partial_json" else {field: text})
        return block


class Anthropic(Dialect):
    reply = AnthropicReply
    system_follows_user = True
    resends_lost_history = True
    call_names = CallNames(ANY_NAME, 200)

    def read_fields(self, fields: Json) -> RequestFields:
        thread = child(fields, "thread")
        session = _SESSION.search(string(child(fields, "metadata"), "user_id"))
        return RequestFields(
            model=string(fields, "model"),
            preamble=(fields.get("tools"), fields.get("system")),
            session=session[1] if session else "",
            is_delta=thread.get("type") == "continue",
            previous_reply=string(thread, "previous_message_id"),
            compacts=bool(fields.get("compaction")),
            repeats_body=bool(fields.get("fallback_credit_token") or child(fields, "resumption").get("token")),
            may_be_chained=bool(thread),
            loop_needs_thinking=child(fields, "thinking").get("type") == "enabled",
            automatic_marker=fields.get("cache_control"),
        )

    def keep_alive(self, opening: bytes) -> bytes:
        return b'event: ping\ndata: {"type": "ping"}\n\n'

    def error_event(self, error: Json) -> Json:
        return {"type": "error", "error": {"type": "api_error", **error}}

    def read(self, node: Json) -> Entry:
        return Entry(_ROLES.get(string(node, "role"), Role.USER), _content(node), node)

    def write(self, entry: Entry, reasoning_field: ReasoningField | None) -> Json:
        node = entry.node or {"role": "assistant" if entry.role is Role.ASSISTANT else "user"}
        blocks = [marked(p.node or {"type": "text", "text": p.text}, "cache_control", p.marker) for p in entry.parts]
        unchanged = blocks == [{"type": "text", "text": node.get("content")}]
        return node if unchanged else {**node, "content": blocks}

    def rewrite_call(self, call: Part, repair: CallNaming) -> Json:
        return {"type": "tool_use", "id": repair.id, "name": repair.name, "input": call.arguments or {}}

    def rewrite_result(self, result: Part, repair: CallNaming, content: Content | None) -> Json:
        node = {**result.node, "tool_use_id": repair.id}
        if content:
            media = [without(part.node, "cache_control") for part in content.media]
            return node | {"content": [{"type": "text", "text": content.text}, *media] if media else content.text}
        if any(part.marker for part in result.content):  # it is written on the result itself
            node["content"] = [without(block, "cache_control") for block in children(node, "content")]
        return node

    def with_filler(self, entry: Entry, *, follows_assistant: bool) -> list[Entry]:
        thinking = Part(Kind.REASONING, {"type": "thinking", "thinking": FILLER, "signature": ""})
        return [Entry(entry.role, [thinking, *entry.parts], entry.node)]

    def attachment(self, part: Part, format_: Format) -> Part | None:
        source = child(part.node, "source")
        if part.kind is Kind.IMAGE and string(source, "media_type") not in ("", *_PICTURES):
            return None
        if part.bare:  # a fetched document, which now counts among the request's own
            is_cited = _is_cited(part.bare) if format_.cites is None else format_.cites
            return replace(part, node=part.node | ({"citations": {"enabled": True}} if is_cited else {}))
        return part

    def cites(self, entries: list[Entry]) -> bool | None:
        parts = (part for entry in entries if entry.role is Role.USER for part in entry.parts)
        documents = (piece for part in parts for piece in (part, *part.media) if piece.kind is Kind.DOCUMENT)
        return next((_is_cited(document.node) for document in documents), None)

    def lost_history(self) -> tuple[int, Json]:
        error = {"type": "not_found_error", "message": "Thread not found. Send the whole history."}
        return 404, {"type": "error", "error": {**error, "details": {"error_code": "thread_not_found"}}}

    def overtaken(self, system: Entry) -> Entry | None:
        if not system.node or system.node.get("clear_at") != "next_user_message":
            return system
        # Its text had expired, and would be shown again with no user message after it.
        parts = [part for part in system.parts if part.kind is not Kind.TEXT]
        node = without(system.node, "clear_at")
        return Entry(Role.SYSTEM, parts, node) if parts or node.get("output_config") else None


def _is_cited(document: Json) -> bool:
    return bool(child(document, "citations").get("enabled"))


def _content(node: Json) -> list[Part]:
    content = node.get("content")
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else children(node, "content")
    return [_part(block) for block in blocks]


def _part(block: Json) -> Part:
    kind, marker = string(block, "type"), block.get("cache_control")
    if kind == "text":
        # Citations point at sources by position, or hold ciphertext, and those sources may have gone.
        bare = without(block, "citations") if block.get("citations") else None
        return Part(Kind.TEXT, block, string(block, "text"), bare=bare, marker=marker)
    if kind.endswith("tool_use"):
        call = Part(Kind.CALL, block, id=string(block, "id"), name=string(block, "name"), marker=marker)
        call.arguments, call.server_side = block.get("input"), kind != "tool_use"
        return call
    if kind.endswith("tool_result"):
        return _result(block, server_side=kind != "tool_result")
    if kind in _REASONING:
        return Part(Kind.REASONING, block, signatures=(string(block, "signature", "data"),))
    if kind == "compaction":
        signatures = (string(block, "signature"), string(block, "encrypted_content"))
        return Part(Kind.COMPACTION, block, string(block, "content"), signatures=signatures, marker=marker)
    if kind == "tool_reference":
        return Part(Kind.TEXT, block, readable.FOUND_TOOL.format(name=string(block, "tool_name")))
    return Part(_KINDS.get(kind, Kind.OTHER), block, marker=marker)


def _result(block: Json, server_side: bool) -> Part:
    failed = block.get("is_error") is True or block.get("status") in ("error", "failed")
    if single := child(block, "content"):
        failed |= string(single, "type").endswith("_error")
        content = [structured(describe(without(single, "tool_references")))]
        content += map(_part, children(single, "tool_references"))
        if (fetched := child(single, "content")).get("type") == "document":
            source = child(fetched, "source")
            text = Part(Kind.TEXT, text=string(source, "data"))
            document = Part(Kind.DOCUMENT, without(fetched, "citations"), bare=fetched)
            page = text if source.get("type") == "text" else document
            content = [structured(describe(without(single, "content"))), page]
    else:
        content = _content(block)
    call, marker = string(block, "tool_use_id"), block.get("cache_control")
    result = result_part(block, content, id=call, failed=failed, server_side=server_side, marker=marker)
    result.stays_open = block.get("status") == "running"
    return result
