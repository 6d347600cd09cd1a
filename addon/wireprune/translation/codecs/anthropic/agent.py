"""An agent that speaks Anthropic Messages: reads its requests, and writes its replies."""

from collections.abc import Iterator

from wireprune.catalog.shifting import CROSS_HOST
from wireprune.model.requests import Usage
from wireprune.support import jsonio
from wireprune.support.jsonio import Json, child, children, number, objects, string
from wireprune.translation import efforts
from wireprune.translation.codecs.fields import any_number, arguments_in, strings
from wireprune.translation.codecs.writer import AgentError, AgentRequest, ReplyWriter, named_event
from wireprune.translation.events import Stop, WholeCall
from wireprune.translation.prompt import (
    Call,
    Content,
    Media,
    Message,
    Omitted,
    Part,
    Prompt,
    Result,
    Role,
    Text,
    Tool,
    ToolChoice,
)
from wireprune.wire import readable

_ROLES: dict[str, Role] = {"assistant": "assistant", "system": "system"}
_CHOICES: dict[str, ToolChoice] = {"any": "required", "tool": "required", "none": "none"}
_TOOL_CHANGES = ("tool_addition", "tool_removal")
_NOT_CONTENT = ("thinking", "redacted_thinking", "incomplete_thinking", "fallback", *_TOOL_CHANGES)
_STOP_REASONS = {"end": "end_turn", "calls": "tool_use", "length": "max_tokens", "refusal": "refusal"}
_ERROR_TYPES = {404: "not_found_error", 413: "request_too_large", 429: "rate_limit_error", 529: "overloaded_error"}


def read_prompt(fields: Json) -> Prompt:
    choice, tools = child(fields, "tool_choice"), children(fields, "tools")
    own = [tool for tool in tools if tool.get("type") in (None, "custom")]
    server_tools = [string(tool, "name", "type") for tool in tools if tool.get("type") not in (None, "custom")]
    can_defer = not any(name.startswith("tool_search") for name in server_tools)  # a server's search can't run
    system = (string(block, "text") for block in _blocks(fields, "system"))
    schema = child(child(child(fields, "output_config"), "format") or child(fields, "output_format"), "schema")
    return Prompt(
        system=[text for text in system if not text.startswith(CROSS_HOST.private_system)],
        tools=[_tool(tool, can_defer) for tool in own],
        server_tools=server_tools,
        tool_choice=_CHOICES.get(string(choice, "type"), "auto"),
        forced_tool=Tool(name) if (name := string(choice, "name")) else None,
        allows_parallel_calls=not choice.get("disable_parallel_tool_use"),
        output_limit=number(fields, "max_tokens"),
        effort=_effort(fields),
        temperature=any_number(fields, "temperature"),
        top_p=any_number(fields, "top_p"),
        top_k=any_number(fields, "top_k"),
        stop_sequences=strings(fields.get("stop_sequences")),
        wants_json=bool(schema),
        output_schema=schema or None,
    )


def read_message(node: Json) -> Message:
    parts: list[Part] = []
    blocks = _blocks(node, "content")
    for block in blocks:
        match block.get("type"):
            case "tool_use":
                parts.append(Call(string(block, "id"), string(block, "name"), arguments_in(block.get("input"))))
            case "tool_result":
                content = [part for inner in _blocks(block, "content") for part in _content(inner)]
                failed = block.get("is_error") is True or block.get("status") in ("error", "failed")
                parts.append(Result(string(block, "tool_use_id"), content, failed=failed))
            case kind if kind not in _NOT_CONTENT:
                parts += _content(block)
    changes = {_tool_name(block): block["type"] for block in blocks if block.get("type") in _TOOL_CHANGES}
    removed = [name for name, change in changes.items() if change == "tool_removal"]
    loads = _loaded([block for block in blocks if _tool_name(block) not in removed] if removed else blocks)
    effort = efforts.of_word(string(child(node, "output_config"), "effort"))
    return Message(_ROLES.get(string(node, "role"), "user"), parts, list(loads), removed, effort)


def _tool_name(change: Json) -> str:
    tool = child(change, "tool")
    return string(child(tool, "definition") or tool, "name", "tool_name")


def _tool(tool: Json, can_defer: bool = False) -> Tool:
    examples = "".join(f"\n\nExample input: {jsonio.dumps(each).decode()}" for each in objects(tool, "input_examples"))
    return Tool(
        string(tool, "name"),
        string(tool, "description") + examples,
        child(tool, "input_schema"),
        is_strict=bool(tool.get("strict")),
        is_deferred=can_defer and bool(tool.get("defer_loading")),
    )


def _effort(fields: Json) -> str:
    thinking = child(fields, "thinking")
    if thinking.get("type") == "disabled":
        return "none"
    if word := efforts.of_word(string(child(fields, "output_config"), "effort")):
        return word
    if tokens := number(thinking, "budget_tokens"):
        return efforts.of_budget(tokens)
    return "high" if thinking else ""


def _blocks(node: Json, key: str) -> list[Json]:
    return [{"type": "text", "text": node[key]}] if isinstance(node.get(key), str) else children(node, key)


def _loaded(blocks: list[Json]) -> Iterator[Tool | str]:
    for block in blocks:
        match block.get("type"):
            case "tool_reference":
                yield string(block, "tool_name", "name")
            case "tool_result":
                yield from _loaded(objects(block, "content"))
            case "tool_addition":
                tool = child(block, "tool")
                defined = child(tool, "definition") or tool
                yield _tool(defined) if "input_schema" in defined else _tool_name(block)


def _content(block: Json) -> list[Content]:
    kind, source = string(block, "type"), child(block, "source")
    if kind == "text":
        return [Text(string(block, "text"))]
    if kind == "tool_reference":
        return [Text(readable.FOUND_TOOL.format(name=string(block, "tool_name")))]
    if kind not in ("image", "document", "search_result"):
        return [Omitted(f"a block of type {kind}")]
    labels: list[Content] = [Text(text) for key in ("title", "source", "context") if (text := string(block, key))]
    match source.get("type"):
        case "base64":
            return [*labels, Media(string(source, "media_type"), string(source, "data"))]
        case "url":
            return [*labels, Media.at(string(source, "url"), "image/*" if kind == "image" else "application/pdf")]
        case "text":
            return [*labels, Text(string(source, "data"))]
        case "content" | None:
            return [*labels, *(part for inner in _blocks(source or block, "content") for part in _content(inner))]
    return [*labels, Omitted("a file that another provider stores")]


class Writer(ReplyWriter):
    def __init__(self, request: AgentRequest, model: str) -> None:
        super().__init__(request, model)
        self._blocks: list[Json] = []  # those that have ended
        self._text: list[str] = []

    def start(self) -> bytes:
        """The usage is not known yet. `message_delta` corrects it."""
        return named_event({"type": "message_start", "message": self._message(None, Usage())})

    def text(self, text: str) -> bytes:
        opening = b"" if self._text else self._event("start", content_block={"type": "text", "text": ""})
        self._text.append(text)
        return opening + self._event("delta", delta={"type": "text_delta", "text": text})

    def call(self, event: WholeCall) -> bytes:
        call, written = event.call, self._end_text()
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        delta = {"type": "input_json_delta", "partial_json": jsonio.dumps(call.arguments).decode()}
        written += self._event("start", content_block=block | {"input": {}}) + self._event("delta", delta=delta)
        return written + self._end(block)

    def stop(self, event: Stop) -> bytes:
        delta = {"stop_reason": _STOP_REASONS[event.reason], "stop_sequence": None}
        ending = named_event({"type": "message_delta", "delta": delta, "usage": _counts(event.usage)})
        return self._end_text() + ending + named_event({"type": "message_stop"})

    def whole(self, event: Stop) -> Json:
        return self._message(_STOP_REASONS[event.reason], event.usage)

    def keep_alive(self) -> bytes:
        return named_event({"type": "ping"})

    def error_body(self, error: AgentError) -> Json:
        kind = _ERROR_TYPES.get(error.status, "invalid_request_error" if error.status < 500 else "api_error")
        message = error.message
        if error.is_overflow:
            sizes = ": {} tokens > {} maximum".format(*error.sizes) if error.sizes else ""
            message = f"prompt is too long{sizes} ({message})"
        return {"type": "error", "error": {"type": kind, "message": message}}

    def error_event(self, error: AgentError) -> bytes:
        return named_event(self.error_body(error))

    def _message(self, stop_reason: str | None, usage: Usage) -> Json:
        head = {"id": f"msg_{self._id}", "type": "message", "role": "assistant", "model": self._model}
        ending = {"stop_reason": stop_reason, "stop_sequence": None, "usage": _counts(usage)}
        return {**head, "content": self._blocks, **ending}

    def _event(self, step: str, **fields: object) -> bytes:
        return named_event({"type": f"content_block_{step}", "index": len(self._blocks), **fields})

    def _end(self, block: Json) -> bytes:
        written = self._event("stop")
        self._blocks.append(block)
        return written

    def _end_text(self) -> bytes:
        text, self._text = "".join(self._text), []
        return self._end({"type": "text", "text": text}) if text else b""


def _counts(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cache_read,
        "output_tokens": usage.output,
    }
