"""OpenAI Responses, over HTTP and WebSocket. Each item of `input` is an entry."""

from collections import defaultdict
from dataclasses import replace

from wireprune.model.decisions import Format, ReasoningField
from wireprune.model.history import Entry, Kind, Part, Role
from wireprune.model.requests import Usage
from wireprune.support.jsonio import Json, child, children, dumps, number, objects, string, without
from wireprune.wire import readable
from wireprune.wire.dialects.base import (
    FILLER,
    CallNaming,
    Content,
    Dialect,
    ReplyBuilder,
    RequestFields,
    is_picture,
    marked,
    parse_arguments,
    result_part,
    structured,
)
from wireprune.wire.readable import describe

_MARKER = "prompt_cache_breakpoint"
_ROLES = {"assistant": Role.ASSISTANT, "system": Role.SYSTEM, "developer": Role.SYSTEM}
_KINDS = {"input_image": Kind.IMAGE, "input_file": Kind.DOCUMENT}
_SEALED = {"reasoning": Kind.REASONING} | dict.fromkeys(
    ("compaction", "compaction_summary", "context_compaction"), Kind.COMPACTION
)
# Server-side calls hold their own result, under these keys.
_SERVER_CALLS = {
    "web_search_call": ("results",),
    "file_search_call": ("results",),
    "code_interpreter_call": ("outputs",),
    "image_generation_call": ("revised_prompt",),
    "mcp_call": ("output", "error"),
}
_UNREADABLE = "(encrypted for another provider, and left out)"
_ID_IS_OPTIONAL = ("function_call", "custom_tool_call", "apply_patch_call", "shell_call", "tool_search_call")
_ARGUMENT_KEYS = ("arguments", "input", "action", "actions", "operation", "queries", "code")
_ENDINGS = ("response.completed", "response.done", "response.incomplete", "response.failed")


class ResponsesReply(ReplyBuilder):
    urgent_words = (b".done", b'"response"')

    def __init__(self) -> None:
        super().__init__()
        self._items: dict[int, Json] = {}
        self._open_text: defaultdict[int, list[str]] = defaultdict(list)
        self._open: int | None = None

    def is_content(self, event: Json) -> bool:
        kind = string(event, "type")
        if kind == "response.output_item.added":
            return child(event, "item").get("type") != "message"
        if kind.endswith((".delta", ".done")) and kind not in _ENDINGS:
            return not _is_blank(child(event, "item", "part") or event)
        return not all(map(_is_blank, objects(child(event, "response") or event, "output")))

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                index, piece = event.get("output_index", 0), event.get("delta")
                if isinstance(index, int) and isinstance(piece, str):
                    self._open_text[index].append(piece)
            case "response.output_item.added":
                self._open = self._index(event)
                self._items[self._open] = without(child(event, "item"), "encrypted_content")  # partial until done
            case "response.function_call_arguments.done" if (index := self._index(event)) in self._items:
                self._items[index]["arguments"] = event.get("arguments")
                self.end_call(index)
            case "response.output_item.done":
                index = self._index(event)
                self._items[index], self._open = child(event, "item"), None
                if self._items[index].get("type") not in ("reasoning", "message"):
                    self.end_call(index)
                self._open_text.pop(index, None)
            case "response.created" | "response.queued":
                response = child(event, "response")
                self.id = string(response, "id")
                if response.get("background"):
                    self.defer()
            case "error":
                self.error = event
            case kind if kind in _ENDINGS:
                self._take_response(child(event, "response"))
            case None if "output" in event or _is_pending(event):
                self._take_response(event, is_whole=not _is_pending(event))

    def _index(self, event: Json) -> int:
        if "output_index" in event:
            return number(event, "output_index")
        return len(self._items) if self._open is None else self._open

    def _take_response(self, response: Json, *, is_whole: bool = True) -> None:
        self.id, self.error = string(response, "id") or self.id, response.get("error") or self.error
        if output := children(response, "output"):
            # Ciphertext can differ between an item's last event and this list, and agents keep either.
            known = [
                {"type": "reasoning", "encrypted_content": i.get("encrypted_content")} for i in self._items.values()
            ]
            self._items = dict(enumerate([*output, *known]))
            self._open_text.clear()
        self.raw_usage = child(response, "usage")
        if not is_whole:
            self.defer()
        elif not self.error:
            stop = string(child(response, "incomplete_details"), "reason") or string(response, "status")
            self.finish(stop, is_last=True)

    def usage(self) -> Usage:
        counts = self.raw_usage
        details = child(counts, "input_tokens_details")
        cached, written = number(details, "cached_tokens"), number(details, "cache_write_tokens")
        return Usage.from_total(number(counts, "input_tokens"), cached, written, number(counts, "output_tokens"))

    def entries(self) -> list[Json]:
        unfinished = ({"role": "assistant", "content": "".join(pieces)} for pieces in self._open_text.values())
        return [*self._items.values(), *unfinished]

    def call_entry(self, place: int) -> Json:
        return self._items.get(place, {})


def _is_blank(node: Json) -> bool:
    """Of an item, a part or a text's event. With a `phase`, an empty message is the model's way to end its turn."""
    if node.get("type") == "message":
        content = node.get("content") or []
        is_blank = isinstance(content, list) and all(isinstance(part, dict) and _is_blank(part) for part in content)
        return is_blank and not node.get("phase")
    return "output_text" in string(node, "type") and not (node.get("text") or node.get("delta"))


def _is_pending(response: Json) -> bool:
    return response.get("status") in ("queued", "in_progress")


class Responses(Dialect):
    history_paths = (("input",),)
    output_limits = (("max_output_tokens",),)
    reply = ResponsesReply
    opening_event = b"response.created"
    merges_neighbours = False  # growing a message that was already sent loses its cache breakpoint

    def read_fields(self, fields: Json) -> RequestFields:
        previous = string(fields, "previous_response_id")
        turn_metadata = string(child(fields, "client_metadata"), "x-codex-turn-metadata")
        return RequestFields(
            model=string(fields, "model"),
            preamble=(fields.get("tools"), fields.get("instructions")),
            session=string(fields, "prompt_cache_key"),
            prompt=string(fields, "input"),
            is_delta=bool(previous or fields.get("conversation")),
            previous_reply=previous,
            warms_up=fields.get("generate") is False or bool(child(fields, "prompt_cache_options").get("prewarm")),
            compacts='"request_kind":"compaction"' in turn_metadata,
            may_be_chained=fields.get("store") is not False or fields.get("type") == "response.create",
        )

    def keep_alive(self, opening: bytes) -> bytes:
        """Codex ignores a comment, but OpenAI's SDK takes no event before the opening one."""
        return opening.replace(self.opening_event, b"response.in_progress") or b": waiting\n\n"

    def error_event(self, error: Json) -> Json:
        """Codex reads the inner error. OpenAI's SDK raises the outer one, before it would refuse the empty id."""
        response = {"id": "", "object": "response", "status": "failed", "output": [], "error": error}
        return {"type": "response.failed", "response": response, "error": error}

    def read(self, node: Json) -> Entry:
        kind, item_id = string(node, "type"), string(node, "id")
        if kind == "item_reference" or node.keys() == {"id"}:
            return Entry(Role.ASSISTANT, [Part(Kind.REFERENCE, node, item_id=item_id)], node)
        if kind in ("", "message"):
            role = _ROLES.get(string(node, "role"), Role.USER)
            return Entry(role, _content(node, "content") + (_server_id(node) if role is Role.ASSISTANT else []), node)
        if kind in _SEALED:
            part = Part(_SEALED[kind], node, signatures=(string(node, "encrypted_content"),), item_id=item_id)
            return Entry(Role.ASSISTANT, [part], node)
        if kind.endswith("_call") or kind in ("program", "mcp_approval_request"):
            return Entry(Role.ASSISTANT, _call(node, kind), node)
        if kind.endswith("_output") or kind == "mcp_approval_response":
            return Entry(Role.TOOL, [_sealed(_result(node, kind), "output")], node)
        return Entry(Role.SYSTEM, [_sealed(Part(Kind.OTHER, node, name=kind), "content")], node)

    def write(self, entry: Entry, reasoning_field: ReasoningField | None) -> Json:
        assistant = entry.role is Role.ASSISTANT
        node = entry.node or {"type": "message", "role": "assistant" if assistant else "user"}
        if node.get("type", "message") != "message" and entry.parts:
            node = entry.parts[0].node or node  # the item is its own first part
        if reasoning_field and _server_id(node):
            node = without(node, "id")
        if node.get("type", "message") != "message":
            return node
        fresh = {"type": "output_text", "annotations": []} if assistant else {"type": "input_text"}
        parts = [part for part in entry.parts if part.kind is not Kind.SERVER_ID]
        blocks = [marked(part.node or {**fresh, "text": part.text}, _MARKER, part.marker) for part in parts]
        return node if blocks == [{**fresh, "text": node.get("content")}] else {**node, "content": blocks}

    def can_keep_call(self, call: Part) -> bool:
        kind = call.node.get("type")
        is_custom = kind == "custom_tool_call" and isinstance(call.node.get("input"), str) and bool(call.name)
        return is_custom or (kind == "function_call" and super().can_keep_call(call))

    def rewrite_call(self, call: Part, repair: CallNaming) -> Json:
        node = without(call.node, "id", "caller") | {"call_id": repair.id, "name": repair.name}
        if node["type"] == "function_call" and not (call.arguments and isinstance(node.get("arguments"), str)):
            node["arguments"] = dumps(call.arguments or {}).decode()
        return node

    def rewrite_result(self, result: Part, repair: CallNaming, content: Content | None) -> Json:
        node = without(result.node, "id", "caller") | {"call_id": repair.id}
        if content:
            text = marked({"type": "input_text", "text": content.text}, _MARKER, result.marker)
            blocks = [text, *(without(part.node, _MARKER) for part in content.media)]
            node["output"] = blocks if content.media or result.marker else content.text
        return node

    def is_bound(self, part: Part) -> bool:
        return super().is_bound(part) or (part.kind is Kind.CALL and _has_optional_id(part.node))

    def fit(self, entry: Entry) -> Entry:
        """An item's id needs its reasoning, and a list of output parts needs an id. A string needs neither."""
        node, first = entry.node or {"type": "message", "role": "assistant"}, entry.parts[0]
        if first.kind is Kind.CALL and _has_optional_id(first.node):
            return Entry(entry.role, [replace(first, node=without(first.node, "id")), *entry.parts[1:]], node)
        if any(part.kind is not Kind.TEXT for part in entry.parts):
            return entry
        text = "\n\n".join(part.text for part in entry.parts)
        return Entry(entry.role, [Part(Kind.TEXT, text=text)], without(node, "id", "status") | {"content": text})

    def with_filler(self, entry: Entry, *, follows_assistant: bool) -> list[Entry]:
        item = {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": FILLER}]}
        filler = Entry(Role.ASSISTANT, [Part(Kind.REASONING, item)], item, dumps(item))
        return [entry] if follows_assistant else [filler, entry]

    def attachment(self, part: Part, format_: Format) -> Part | None:
        return part if part.kind is not Kind.IMAGE or is_picture(string(part.node, "image_url")) else None

    def can_mark(self, entry: Entry, part: Part) -> bool:
        return entry.role is Role.USER


def _server_id(node: Json) -> list[Part]:
    """An item that keeps its server id needs its reasoning item, so the id goes when reasoning does."""
    optional = node.get("type", "message") in ("message", "function_call", "custom_tool_call")
    return [Part(Kind.SERVER_ID, item_id=string(node, "id"))] if optional and node.get("id") else []


def _has_optional_id(node: Json) -> bool:
    return "id" in node and node.get("type") in _ID_IS_OPTIONAL


def _content(node: Json, key: str) -> list[Part]:
    if isinstance(text := node.get(key), str):
        return [Part(Kind.TEXT, text=text)]
    parts = []
    for block in children(node, key):
        kind = Kind.TEXT if "text" in block else _KINDS.get(string(block, "type"), Kind.OTHER)
        parts.append(Part(kind, block, string(block, "text"), marker=block.get(_MARKER)))
    return parts


def _sealed(part: Part, key: str) -> Part:
    """A sub-agent's message or a tool's output can hold ciphertext."""
    blocks = part.node.get(key)
    if isinstance(blocks, list) and (sealed := tuple(filter(None, map(_ciphertext, blocks)))):
        part.signatures, part.bare = sealed, {**part.node, key: list(map(_unsealed, blocks))}
        part.content = _content(part.bare, key) if part.kind is Kind.RESULT else ()
    return part


def _ciphertext(block: object) -> str:
    return string(block, "encrypted_content") if isinstance(block, dict) else ""


def _unsealed(block: object) -> object:
    """Other providers' models put plain words there, and ciphertext has no spaces."""
    text = _ciphertext(block)
    return {"type": "input_text", "text": text if " " in text else _UNREADABLE} if text else block


def _image(url: str) -> Part:
    return Part(Kind.IMAGE, {"type": "input_image", "image_url": url, "detail": "auto"})


def _call(node: Json, kind: str) -> list[Part]:
    arguments = parse_arguments(next((node[key] for key in _ARGUMENT_KEYS if key in node), None))
    name, server_side = string(node, "name") or kind.removesuffix("_call"), kind in _SERVER_CALLS
    call = Part(Kind.CALL, node, id=string(node, "call_id", "id"), name=name, arguments=arguments)
    call.stays_open = bool(node.get("async")) or kind in ("program", "mcp_approval_request")
    if not server_side:
        return [call, *_server_id(node)]
    call.server_side = True
    content = [structured(describe([node.get(key) for key in _SERVER_CALLS[kind]]))]
    if picture := string(node, "result"):
        content.append(_image(f"data:image/{string(node, 'output_format') or 'png'};base64,{picture}"))
    failed = bool(node.get("error")) or node.get("status") == "failed"
    return [call, result_part(node, content, id=call.id, failed=failed, server_side=True)]


def _result(node: Json, kind: str) -> Part:
    output, survivor = node.get("output"), None
    if kind == "tool_search_output":
        # The result is what loads these tools, so their definitions go on without it.
        tools = children(node, "tools")
        lines = (readable.LOADED_TOOL.format(name=string(tool, "name", "type")) for tool in tools)
        content = [Part(Kind.TEXT, text="\n".join(lines))]
        survivor = {"type": "additional_tools", "role": "developer", "tools": tools} if tools else None
    elif isinstance(output, str | list):
        content = _content(node, "output")
    elif screenshot := string(child(node, "output"), "image_url"):
        content = [_image(screenshot)]
    elif kind == "computer_call_output" and (file_id := string(child(node, "output"), "file_id")):
        content = [Part(Kind.IMAGE, {"type": "input_image", "file_id": file_id, "detail": "auto"})]
    elif output is not None:
        content = [structured(dumps(output).decode())]
    else:
        content = [structured(describe(without(node, "status", "approval_request_id")))]
    call = string(node, "call_id", "approval_request_id") or (string(node, "id") if "local_shell" in kind else "")
    failed = node.get("status") == "failed"
    return result_part(node, content, id=call, name=string(node, "name"), failed=failed, survivor=survivor)
