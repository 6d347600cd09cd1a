"""An agent that speaks Chat Completions: reads its requests, and writes its replies."""

import time

from wireprune.support import jsonio
from wireprune.support.jsonio import Json, child, children, number, string
from wireprune.translation import efforts
from wireprune.translation.codecs import openai
from wireprune.translation.codecs.fields import any_number, arguments_in, strings
from wireprune.translation.codecs.writer import AgentError, AgentRequest, ReplyWriter, data_event
from wireprune.translation.events import Stop, WholeCall
from wireprune.translation.prompt import Call, Content, Media, Message, Omitted, Prompt, Result, Role, Text

_ROLES: dict[str, Role] = {"assistant": "assistant", "system": "system", "developer": "system"}
_FINISH_REASONS = {"end": "stop", "calls": "tool_calls", "length": "length", "refusal": "content_filter"}


def read_prompt(fields: Json) -> Prompt:
    tools = [(string(tool, "type") or "function", tool) for tool in children(fields, "tools")]
    choice, forced = openai.read_tool_choice(fields.get("tool_choice"))
    shape = child(fields, "response_format")
    return Prompt(
        tools=[openai.read_tool(kind, child(tool, kind)) for kind, tool in tools if kind in ("function", "custom")],
        server_tools=[kind for kind, _ in tools if kind not in ("function", "custom")],
        allowed_tools=openai.read_allowed_tools(fields),
        tool_choice=choice,
        forced_tool=forced,
        allows_parallel_calls=fields.get("parallel_tool_calls") is not False,
        output_limit=number(fields, "max_completion_tokens", "max_tokens"),
        effort=_effort(fields),
        temperature=any_number(fields, "temperature"),
        top_p=any_number(fields, "top_p"),
        top_k=any_number(fields, "top_k"),
        stop_sequences=strings(fields.get("stop")),
        wants_json=string(shape, "type").startswith("json"),
        output_schema=child(child(shape, "json_schema"), "schema") or None,
    )


def read_message(node: Json) -> Message:
    role, given = string(node, "role"), node.get("content")
    blocks = [{"type": "text", "text": given}] if isinstance(given, str) else children(node, "content")
    content = [_content(block) for block in blocks if block.get("type") not in ("thinking", "redacted_thinking")]
    if role in ("tool", "function"):
        return Message("user", [Result(string(node, "tool_call_id"), content, string(node, "name"))])
    legacy = [{"function": node["function_call"]}] if child(node, "function_call") else []
    calls = map(_call, children(node, "tool_calls") or legacy)
    return Message(_ROLES.get(role, "user"), [*content, Text(string(node, "refusal")), *calls])


def _effort(fields: Json) -> str:
    """Look-alike hosts have fields of their own for it."""
    reasoning, thinking = child(fields, "reasoning"), child(fields, "thinking")
    if reasoning.get("enabled") is False or thinking.get("type") == "disabled":
        return "none"
    if tokens := number(reasoning, "max_tokens") or number(thinking, "budget_tokens"):
        return efforts.of_budget(tokens)
    word = string(fields, "reasoning_effort") or string(reasoning, "effort")
    return efforts.of_word(word) or ("medium" if reasoning.get("enabled") or thinking else "")


def _content(block: Json) -> Content:
    match kind := string(block, "type"):
        case "text" | "refusal":
            return Text(string(block, kind))
        case "image_url":
            return Media.at(string(child(block, kind), "url") or string(block, kind), "image/*")
        case "file":
            return openai.read_file(child(block, kind))
        case "input_audio":
            return Media(f"audio/{string(child(block, kind), 'format')}", string(child(block, kind), "data"))
    return Omitted(f"a part of type {kind}")


def _call(node: Json) -> Call:
    if custom := child(node, "custom"):
        return Call(string(node, "id"), string(custom, "name"), string(custom, "input"))
    function = child(node, "function")
    return Call(string(node, "id"), string(function, "name"), arguments_in(function.get("arguments")))


class Writer(ReplyWriter):
    def __init__(self, request: AgentRequest, model: str) -> None:
        super().__init__(request, model)
        self._head = {"id": f"chatcmpl-{self._id}", "created": int(time.time()), "model": model}
        self._text: list[str] = []
        self._calls: list[Json] = []

    def start(self) -> bytes:
        return self._chunk({"role": "assistant", "content": ""})

    def text(self, text: str) -> bytes:
        self._text.append(text)
        return self._chunk({"content": text})

    def call(self, event: WholeCall) -> bytes:
        call = event.call
        if event.kind == "freeform":
            node = {"id": call.id, "type": "custom", "custom": {"name": call.name, "input": call.arguments}}
        else:
            function = {"name": call.name, "arguments": jsonio.dumps(call.arguments).decode()}
            node = {"id": call.id, "type": "function", "function": function}
        self._calls.append(node)
        return self._chunk({"tool_calls": [{"index": len(self._calls) - 1, **node}]})

    def stop(self, event: Stop) -> bytes:
        finish, usage = _FINISH_REASONS[event.reason], _counts(event)
        if child(self._request.fields, "stream_options").get("include_usage"):
            counted = {**self._head, "object": "chat.completion.chunk", "choices": [], "usage": usage}
            return self._chunk({}, finish) + data_event(counted) + b"data: [DONE]\n\n"
        return self._chunk({}, finish, usage=usage) + b"data: [DONE]\n\n"  # it may not expect a chunk with no choice

    def whole(self, event: Stop) -> Json:
        message: Json = {"role": "assistant", "content": "".join(self._text) or (None if self._calls else "")}
        if self._calls:
            message["tool_calls"] = self._calls
        choice = {"index": 0, "message": message, "finish_reason": _FINISH_REASONS[event.reason]}
        return {**self._head, "object": "chat.completion", "choices": [choice], "usage": _counts(event)}

    def keep_alive(self) -> bytes:
        return self._chunk({})

    def error_body(self, error: AgentError) -> Json:
        return {"error": openai.error_object(error)}

    def _chunk(self, delta: Json, finish: str | None = None, **more: Json) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return data_event({**self._head, "object": "chat.completion.chunk", "choices": [choice], **more})


def _counts(event: Stop) -> Json:
    usage = event.usage
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        "completion_tokens_details": {"reasoning_tokens": event.reasoning_tokens},
    }
