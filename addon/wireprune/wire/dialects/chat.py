"""OpenAI Chat Completions and its many look-alikes."""

from dataclasses import dataclass, field, replace
from typing import Any

from wireprune.catalog.failures import stop_kind
from wireprune.model.decisions import Format, ReasoningField
from wireprune.model.history import Entry, Kind, Part, Role
from wireprune.model.requests import Usage
from wireprune.support import jsonio
from wireprune.support.jsonio import Json, as_object, child, children, number, objects, string, without
from wireprune.wire.braces import Braces
from wireprune.wire.dialects.base import (
    FILLER,
    CallNaming,
    Content,
    Dialect,
    ReplyBuilder,
    RequestFields,
    is_picture,
    parse_arguments,
    result_part,
)
from wireprune.wire.dialects.gemini import NO_SIGNATURE

ROLES = {
    "assistant": Role.ASSISTANT,
    "tool": Role.TOOL,
    "function": Role.TOOL,
    "system": Role.SYSTEM,
    "developer": Role.SYSTEM,
}
_KINDS = {
    "text": Kind.TEXT,
    "image_url": Kind.IMAGE,
    "file": Kind.DOCUMENT,
    "input_audio": Kind.CLIP,
    "video_url": Kind.CLIP,
    "thinking": Kind.REASONING,
}
_MARKERS = ("cache_control", "prompt_cache_breakpoint")
# Reasoning is never standard: each of these is some vendor's or gateway's place for it.
_SIGNED_FIELDS = (
    "reasoning_details",
    "reasoning_opaque",
    "thinking_blocks",
    "provider_specific_fields",
    "extra_content",
)
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text", "reasoning_items", *_SIGNED_FIELDS)
_NOTABLE_FIELDS = frozenset((*_SIGNED_FIELDS, "tool_calls", "function_call"))
_SIGNATURE_KEYS = ("signature", "data", "thought_signature", "thought_signatures", "reasoning_opaque")
_PLACEHOLDER = {"extra_content": {"google": {"thought_signature": NO_SIGNATURE}}}
_NOT_CONTENT = ("role", "name", "provider_specific_fields", "extra_content")  # an empty reply may have these too
_FILLERS = {"empty": "", "filler": FILLER}


@dataclass(slots=True)
class _StreamedCall:
    place: int
    node: Json = field(default_factory=dict)
    name: str = ""
    fragments: list[str] = field(default_factory=list)
    braces: Braces = field(default_factory=Braces)
    scanned: int = 0  # fragments
    has_closed: bool = False

    def ends_here(self) -> bool:
        """No event ends a call: it is complete once its arguments parse."""
        if self.has_closed or not self.fragments[-1].rstrip().endswith("}"):
            return False
        unscanned, self.scanned = "".join(self.fragments[self.scanned :]), len(self.fragments)
        self.has_closed = self.braces.close_in(unscanned.encode(errors="replace"))
        return self.has_closed and isinstance(parse_arguments("".join(self.fragments)), dict)

    def whole(self) -> Json:
        return {**self.node, "function": {"name": self.name, "arguments": "".join(self.fragments)}}


def stop_reason(event: Json, choice: Json) -> str:
    """MiniMax and OpenRouter may tell of a refusal on policy only beside an ordinary `finish_reason`."""
    if event.get("input_sensitive") or event.get("output_sensitive"):
        return "sensitive"
    native = string(choice, "native_finish_reason")
    return native if stop_kind(native, is_empty=False) == "policy" else string(choice, "finish_reason")


class ChatReply(ReplyBuilder):
    urgent_words = (b"_call", b'"finish_reason":"', b'"finish_reason": "')

    def __init__(self) -> None:
        super().__init__()
        self._text: list[str] = []
        self._calls: list[_StreamedCall] = []
        self._by_index: dict[int, _StreamedCall] = {}
        self._signed: list[Json] = []

    def is_content(self, event: Json) -> bool:
        choices = objects(event, "choices")
        deltas = (child(choice, "delta", "message") for choice in choices)
        return any(value for delta in deltas for key, value in delta.items() if key not in _NOT_CONTENT)

    def take(self, event: Json) -> None:
        self.id = self.id or string(event, "id")
        self.error = self.error or event.get("error")
        for choice in children(event, "choices"):
            if choice.get("index"):
                continue  # only the first choice becomes history
            self._take_delta(as_object(choice.get("delta") or choice.get("message")))
            if usage := choice.get("usage"):
                self.raw_usage.update(as_object(usage))
            is_whole = choice.get("message") and "delta" not in choice  # Azure streams filter results with neither
            if choice.get("finish_reason") or is_whole:
                self.finish(stop_reason(event, choice))
        if usage := event.get("usage") or ("x_groq" in event and child(event, "x_groq").get("usage")):
            self.raw_usage.update(as_object(usage))

    def _take_delta(self, delta: Json) -> None:
        content = delta.get("content")
        if isinstance(content, str):
            self._text.append(content)
        elif content:
            self._text += (part.text for part in _content(delta))
        if _NOTABLE_FIELDS.isdisjoint(delta):
            return
        if signed := {key: delta[key] for key in _SIGNED_FIELDS if _signatures(delta.get(key), key)}:
            self._signed.append(signed)
        for fragment in _calls(delta):
            self._take_call(fragment)

    def _take_call(self, fragment: Json) -> None:
        index, call_id = number(fragment, "index"), string(fragment, "id")
        inner = child(fragment, "function", "custom") or fragment
        call = self._by_index.get(index)
        starts_another = call and (call_id not in ("", call.node.get("id")) or "index" not in fragment)
        if not call or (starts_another and inner.get("name")):  # some servers number every call 0
            call = self._by_index[index] = _StreamedCall(len(self._calls))
            self._calls.append(call)
            if call.place:  # the one before it is complete, whatever its arguments are
                self.end_call(call.place - 1)
        call.node |= {key: value for key, value in fragment.items() if value}
        call.name = call.name or string(inner, "name")
        if piece := inner.get("arguments") or inner.get("input"):
            call.fragments.append(piece if isinstance(piece, str) else jsonio.dumps(piece).decode())
            if call.ends_here():
                self.end_call(call.place)

    def usage(self) -> Usage:
        counts = self.raw_usage
        details = child(counts, "prompt_tokens_details")
        cached = number(details, "cached_tokens") or number(counts, "prompt_cache_hit_tokens", "cached_tokens")
        written = number(details, "cache_write_tokens", "cache_creation_tokens")  # OpenAI's name, and LiteLLM's
        for_an_hour = number(child(details, "cache_creation_token_details"), "ephemeral_1h_input_tokens")
        usage = Usage.from_total(number(counts, "prompt_tokens"), cached, written, number(counts, "completion_tokens"))
        return usage._replace(cache_write_1h=for_an_hour)

    def entries(self) -> list[Json]:
        calls = [call.whole() for call in self._calls]
        message = {"content": "".join(self._text), "tool_calls": calls, "reasoning_details": self._signed}
        return [{"role": "assistant", **message}]

    def call_entry(self, place: int) -> Json:
        return {"role": "assistant", "tool_calls": [self._calls[place].whole()]}


class Chat(Dialect):
    reply = ChatReply

    def read_fields(self, fields: Json) -> RequestFields:
        session = string(fields, "session_id", "prompt_cache_key")
        return RequestFields(string(fields, "model"), (fields.get("tools"),), session)

    def keep_alive(self, opening: bytes) -> bytes:
        choice = {"index": 0, "delta": {}, "finish_reason": None}
        chunk = {"id": "", "object": "chat.completion.chunk", "created": 0, "model": "", "choices": [choice]}
        return b"data: %s\n\n" % jsonio.dumps(chunk)

    def read(self, node: Json) -> Entry:
        role, parts = ROLES.get(string(node, "role"), Role.USER), _content(node)
        if role is Role.TOOL:
            parts = [result_part(node, parts, id=string(node, "tool_call_id"), name=string(node, "name"))]
        elif role is Role.ASSISTANT:
            reasoning = [key for key in _REASONING_FIELDS if node.get(key)]
            parts += (Part(Kind.REASONING, name=key, signatures=_signatures(node[key], key)) for key in reasoning)
            parts += map(read_call, _calls(node))
        if parts and node.get("cache_control"):
            parts[-1].marker = {"cache_control": node["cache_control"]}
        return Entry(role, parts, node)

    def write(self, entry: Entry, reasoning_field: ReasoningField | None) -> Json:
        source = entry.node or {"role": "assistant" if entry.role is Role.ASSISTANT else "user"}
        node = without(source, "cache_control")
        if entry.role is Role.TOOL:
            node = without(entry.parts[0].node, "cache_control")
            *parts, last = _content(node) or [Part(Kind.TEXT)]
            return node | {"content": _write_content([*parts, replace(last, marker=entry.parts[0].marker)])}
        calls = [part.node for part in entry.parts if part.kind is Kind.CALL]
        if content := [part for part in entry.parts if _is_content(part)]:
            if (written := _write_content(content)) != _write_content(_content(node)):
                node["content"] = written
        elif isinstance(node.get("content"), list):
            node["content"] = ""
        if not calls:
            node = without(node, "tool_calls", "function_call")
        elif node.get("tool_calls"):
            node["tool_calls"] = calls
        return _without_reasoning(node, reasoning_field) if reasoning_field else node

    def is_in_gateway_field(self, reasoning: Part) -> bool:
        return reasoning.name in _REASONING_FIELDS[1:]

    def with_vendor_field(self, entry: Entry) -> Entry | None:
        if not entry.node or not (text := string(entry.node, "reasoning", "reasoning_text")):
            return None
        node = without(entry.node, *_REASONING_FIELDS) | {"reasoning_content": text}
        return Entry(entry.role, entry.parts, node, jsonio.dumps(node))

    def can_mark(self, entry: Entry, part: Part) -> bool:
        """A result's marker goes on its last block."""
        blocks = _content(part.node) if part.kind is Kind.RESULT else [part]
        return bool(blocks) and super().can_mark(entry, blocks[-1])

    def can_keep_call(self, call: Part) -> bool:
        return bool(child(call.node, "function")) and super().can_keep_call(call)

    def rewrite_call(self, call: Part, repair: CallNaming) -> Json:
        given = call.node["function"].get("arguments")
        arguments = given if call.arguments and isinstance(given, str) else jsonio.dumps(call.arguments or {}).decode()
        node = {"id": repair.id, "type": "function", "function": {"name": repair.name, "arguments": arguments}}
        return node | (_PLACEHOLDER if repair.is_signed else {}) | (call.marker or {})

    def rewrite_result(self, result: Part, repair: CallNaming, content: Content | None) -> Json:
        node = {**result.node, "tool_call_id": repair.id} | ({"name": repair.name} if result.name else {})
        if content:
            node["content"] = _write_content([Part(Kind.TEXT, text=content.text), *content.media])
        return node

    def attachment(self, part: Part, format_: Format) -> Part | None:
        return part if part.kind is not Kind.IMAGE or is_picture(string(child(part.node, "image_url"), "url")) else None


def _is_content(part: Part) -> bool:
    """Calls, and most vendors' reasoning, are fields beside the content."""
    return part.kind is not Kind.CALL and not (part.kind is Kind.REASONING and part.node is None)


def _without_reasoning(node: Json, policy: ReasoningField) -> Json:
    filler = "" if policy == "if_empty" and node.get("reasoning_content") == "" else _FILLERS.get(policy)
    if filler is None:
        return without(node, *_REASONING_FIELDS)
    return without(node, *_REASONING_FIELDS[1:]) | {"reasoning_content": filler}


def _content(node: Json) -> list[Part]:
    content = node.get("content")
    if isinstance(content, str):
        return [Part(Kind.TEXT, {"type": "text", "text": content}, content)]
    return [
        Part(
            _KINDS.get(string(block, "type"), Kind.OTHER),
            block,
            string(block, "text"),
            marker=_marker(block),
        )
        for block in children(node, "content")
    ]


def _marker(block: Json) -> Json | None:
    return {key: block[key] for key in _MARKERS if block.get(key)} or None


def _write_content(parts: list[Part]) -> str | list[Json]:
    """Text runs together, and stands as a string where it can: some servers print a list of parts literally.

    The text is the same with and without a cache marker, though a marker needs the list form.
    """
    runs: list[list[Part]] = []
    for part in parts:
        if runs and part.kind is runs[-1][-1].kind is Kind.TEXT:
            runs[-1].append(part)
        else:
            runs.append([part])
    blocks = []
    for run in runs:
        block = run[0].node or {"type": "text"}
        if run[0].kind is Kind.TEXT:
            block = {**block, "text": "\n\n".join(part.text for part in run)}
        marker = {key: value for part in run if part.marker for key, value in part.marker.items()}
        blocks.append(without(block, *(key for key in _MARKERS if key not in marker)) | marker)
    return str(blocks[0]["text"]) if len(blocks) == 1 and blocks[0].keys() == {"type", "text"} else blocks


def _calls(message: Json) -> list[Json]:
    return children(message, "tool_calls") or list(filter(None, [child(message, "function_call")]))


def read_call(node: Json) -> Part:
    inner = child(node, "function", "custom") or node
    call_id = string(node, "id")
    arguments = parse_arguments(inner.get("arguments", inner.get("input")))
    call = Part(Kind.CALL, node, id=call_id, name=string(inner, "name"), arguments=arguments)
    call.marker = _marker(node)
    signed = {key: node[key] for key in ("extra_content", "provider_specific_fields") if node.get(key)}
    call.signatures = (*_signatures(signed), call_id.partition("__thought__")[2])  # LiteLLM hides one in the id
    if signed:
        call.bare = without(node, *signed)
        if "google" in child(node, "extra_content"):
            call.bare |= _PLACEHOLDER
    return call


def _signatures(value: Any, key: str = "") -> tuple[str, ...]:
    if isinstance(value, dict):
        return tuple(found for name, item in value.items() for found in _signatures(item, name))
    if isinstance(value, list):
        return tuple(found for item in value for found in _signatures(item, key))
    return (value,) if key in _SIGNATURE_KEYS and isinstance(value, str) and value else ()
