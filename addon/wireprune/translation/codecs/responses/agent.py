"""An agent that speaks OpenAI Responses: reads its requests, and writes its replies."""

import secrets
import time
from collections.abc import Iterator
from itertools import count

from wireprune.support import jsonio
from wireprune.support.jsonio import Json, child, children, number, objects, string
from wireprune.translation import efforts
from wireprune.translation.codecs import openai
from wireprune.translation.codecs.fields import any_number, arguments_in
from wireprune.translation.codecs.writer import AgentError, AgentRequest, ReplyWriter, named_event
from wireprune.translation.events import Stop, WholeCall
from wireprune.translation.prompt import (
    Call,
    Content,
    Media,
    Message,
    Omitted,
    Prompt,
    Result,
    Role,
    Text,
    Tool,
    server_tool,
)
from wireprune.wire import readable

_ROLES: dict[str, Role] = {"assistant": "assistant", "system": "system", "developer": "system"}
_DEFAULT_NAMESPACE, _SUB_AGENTS, _SEARCH = "functions", "collaboration", "tool_search"
_INCOMPLETE = {"length": "max_output_tokens", "refusal": "content_filter"}


def read_prompt(fields: Json) -> Prompt:
    choice, forced = openai.read_tool_choice(fields.get("tool_choice"))
    shape, tools = child(child(fields, "text"), "format"), children(fields, "tools")
    can_defer = any(map(_is_client_search, tools))
    return Prompt(
        system=[string(fields, "instructions")],
        opening=string(fields, "input"),
        tools=list(_tools(tools, can_defer)),
        server_tools=[string(tool, "type") for tool in tools if not _is_run_by_agent(tool)],
        allowed_tools=openai.read_allowed_tools(fields),
        tool_choice=choice,
        forced_tool=forced and forced._replace(namespace=_namespace(forced.namespace)),
        allows_parallel_calls=fields.get("parallel_tool_calls") is not False,
        output_limit=number(fields, "max_output_tokens"),
        effort=efforts.of_word(string(child(fields, "reasoning"), "effort")),
        temperature=any_number(fields, "temperature"),
        top_p=any_number(fields, "top_p"),
        wants_json=string(shape, "type").startswith("json"),
        output_schema=child(shape, "schema") or None,
    )


def read_message(node: Json) -> Message:
    call_id, name, namespace = string(node, "call_id"), string(node, "name"), _namespace(string(node, "namespace"))
    match kind := string(node, "type") or "message":
        case "message":
            return Message(_ROLES.get(string(node, "role"), "user"), _content(node, "content"))
        case "function_call":
            return Message("assistant", [Call(call_id, name, arguments_in(node.get("arguments")), namespace)])
        case "custom_tool_call":
            return Message("assistant", [Call(call_id, name, string(node, "input"), namespace)])
        case "tool_search_call":
            return Message("assistant", [Call(call_id, _SEARCH, arguments_in(node.get("arguments")))])
        case "function_call_output" | "custom_tool_call_output":
            return Message("user", [Result(call_id, _content(node, "output"), name, node.get("status") == "failed")])
        case "tool_search_output":
            tools = list(_tools(children(node, "tools")))
            lines = [Text(readable.LOADED_TOOL.format(name=tool.name)) for tool in tools]
            return Message("user", [Result(call_id, lines)], tools)
        case "agent_message":
            sender = Text(f"A message from the agent {string(node, 'author')}:")
            return Message("user", [sender, *_content(node, "content")])
        case "additional_tools":
            return _loading(children(node, "tools"))
        case "configuration_update":
            return _update(node)
        case "reasoning" | "reasoning_deadline" | "mcp_list_tools":  # they stand inside a reply, and must not end it
            return Message("assistant", [])
    return Message("assistant" if kind.endswith("_call") else "user", [Omitted(f"an item of type {kind}")])


def _loading(tools: list[Json]) -> Message:
    left_out = [server_tool(string(tool, "type")) for tool in tools if not _is_run_by_agent(tool)]
    return Message("system", [], list(_tools(tools)), left_out=left_out)


def _update(node: Json) -> Message:
    changes, effort = child(node, "tools"), efforts.of_word(string(child(node, "reasoning"), "effort"))
    entries = objects(changes, "add") + objects(changes, "replace")
    message = _loading([tool for entry in entries if (tool := child(entry, "definition"))])
    loads = [*message.loads, *(string(child(entry, "reference"), "name") for entry in entries if "reference" in entry)]
    removed = [string(tool, "name") for tool in objects(changes, "remove")]
    left_out = [*message.left_out, *(["an output format that is set inside the history"] if node.get("text") else [])]
    return Message("system", [], loads, "all" if "replace" in changes else removed, effort, left_out)


def _namespace(name: str) -> str:
    return "" if name == _DEFAULT_NAMESPACE else name


def _is_client_search(tool: Json) -> bool:
    return tool.get("type") == _SEARCH and tool.get("execution") == "client"


def _is_run_by_agent(tool: Json) -> bool:
    return tool.get("type") in ("function", "custom", "namespace") or _is_client_search(tool)


def _tools(tools: list[Json], can_defer: bool = False, namespace: str = "") -> Iterator[Tool]:
    """Those that the agent runs."""
    for tool in tools:
        kind = string(tool, "type")
        if kind == "namespace":
            members = list(_tools(children(tool, "tools"), can_defer, _namespace(string(tool, "name"))))
            yield from _with_description(members, string(tool, "description"))
        elif kind in ("function", "custom"):
            read = openai.read_tool(kind, tool, namespace)
            yield read._replace(is_deferred=True) if can_defer and tool.get("defer_loading") else read
        elif _is_client_search(tool):
            yield Tool(_SEARCH, string(tool, "description"), child(tool, "parameters"), kind="search")


def _with_description(members: list[Tool], description: str) -> list[Tool]:
    """A namespace's description can be long, so only its first declared tool carries it."""
    first = next((tool for tool in members if not tool.is_deferred), None)
    if not (first and description):
        return members
    text = f"{first.description}\n\nAbout all the {first.namespace or _DEFAULT_NAMESPACE} tools: {description}".lstrip()
    return [tool._replace(description=text) if tool is first else tool for tool in members]


def _content(node: Json, key: str) -> list[Content]:
    if isinstance(node.get(key), list):
        return list(map(_part, children(node, key)))
    return [Text(jsonio.dumps(node[key]).decode() if isinstance(node.get(key), dict) else string(node, key))]


def _part(block: Json) -> Content:
    if "text" in block or "refusal" in block:
        return Text(string(block, "text", "refusal"))
    if words := string(block, "encrypted_content"):  # Codex labels a non-OpenAI model's words so too
        return Text(words) if " " in words else Omitted("text that is encrypted for another provider")
    if url := string(block, "image_url"):
        return Media.at(url, "image/*")
    kind = string(block, "type")
    return openai.read_file(block) if kind in ("input_file", "input_image") else Omitted(f"a part of type {kind}")


class Writer(ReplyWriter):
    """Agents read different events of an item, so each item gets all of them."""

    def __init__(self, request: AgentRequest, model: str) -> None:
        super().__init__(request, model)
        self._numbers, self._time = count(), int(time.time())
        self._items: list[Json] = []  # those that are done
        self._text: list[str] = []
        self._item_id = ""

    def start(self) -> bytes:
        return self._event("created", response=self._response("in_progress")) + self.keep_alive()

    def text(self, text: str) -> bytes:
        opening = b""
        if not self._text:
            opening = self._add("msg", {"type": "message", "role": "assistant", "content": []})
            opening += self._in_item("content_part.added", content_index=0, part=_output_text(""))
        self._text.append(text)
        return opening + self._in_item("output_text.delta", content_index=0, delta=text, logprobs=[])

    def call(self, event: WholeCall) -> bytes:
        call, written = event.call, self._end_text()
        item: Json
        if event.kind == "search":
            item = {"type": "tool_search_call", "call_id": call.id, "execution": "client", "arguments": call.arguments}
            return written + self._add("tsc", item) + self._done(item)
        if event.kind == "freeform":
            prefix, kind, key, value = "ctc", "custom_tool_call", "input", call.arguments
        else:
            prefix, kind, key, value = "fc", "function_call", "arguments", jsonio.dumps(call.arguments).decode()
        item = {"type": kind, "call_id": call.id, "name": call.name}
        if call.namespace:
            item["namespace"] = call.namespace
        if call.namespace == _SUB_AGENTS and event.kind == "function":
            # Without this, Codex saves a message to a sub-agent as ciphertext, which OpenAI then fails to decrypt.
            item["encrypted_function_args"] = []
        written += self._add(prefix, item | {key: ""}) + self._in_item(f"{kind}_{key}.delta", delta=value)
        written += self._in_item(f"{kind}_{key}.done", name=call.name, **{key: value})
        return written + self._done(item | {key: value})

    def stop(self, event: Stop) -> bytes:
        written, response = self._end_text(), self.whole(event)
        return written + self._event(response["status"], response=response)

    def whole(self, event: Stop) -> Json:
        usage, reason = event.usage, _INCOMPLETE.get(event.reason)
        counts = {
            "input_tokens": usage.prompt,
            "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": event.reasoning_tokens},
            "total_tokens": usage.prompt + usage.output,
        }
        ending = {"output": self._items, "usage": counts, "incomplete_details": reason and {"reason": reason}}
        return self._response("incomplete" if reason else "completed") | ending

    def keep_alive(self) -> bytes:
        return self._event("in_progress", response=self._response("in_progress"))

    def error_body(self, error: AgentError) -> Json:
        return {"error": openai.error_object(error)}

    def error_event(self, error: AgentError) -> bytes:
        """Codex reads the inner error, and OpenAI's SDK raises the outer one."""
        body = self.error_body(error)
        return self._event("failed", response=self._response("failed") | body, **body)

    def is_told_in_stream(self, error: AgentError) -> bool:
        return error.is_overflow  # Codex takes any 400 for an invalid request, and would not compact

    def _response(self, status: str) -> Json:
        fields = self._request.fields
        return {
            "id": f"resp_{self._id}",
            "object": "response",
            "created_at": self._time,
            "status": status,
            "model": self._model,
            "output": [],
            "error": None,
            "incomplete_details": None,
            "usage": None,
            "store": False,
            "tools": [],
            "tool_choice": fields.get("tool_choice") or "auto",
            "parallel_tool_calls": fields.get("parallel_tool_calls") is not False,
        }

    def _event(self, kind: str, /, **fields: object) -> bytes:
        return named_event({"type": f"response.{kind}", "sequence_number": next(self._numbers), **fields})

    def _in_item(self, kind: str, /, **fields: object) -> bytes:
        return self._event(kind, item_id=self._item_id, output_index=len(self._items), **fields)

    def _add(self, prefix: str, item: Json) -> bytes:
        self._item_id = f"{prefix}_{secrets.token_hex(12)}"
        begun = {"id": self._item_id, **item, "status": "in_progress"}
        return self._event("output_item.added", output_index=len(self._items), item=begun)

    def _done(self, item: Json) -> bytes:
        self._items.append({"id": self._item_id, **item, "status": "completed"})
        return self._event("output_item.done", output_index=len(self._items) - 1, item=self._items[-1])

    def _end_text(self) -> bytes:
        text, self._text = "".join(self._text), []
        if not text:
            return b""
        written = self._in_item("output_text.done", content_index=0, text=text, logprobs=[])
        written += self._in_item("content_part.done", content_index=0, part=_output_text(text))
        return written + self._done({"type": "message", "role": "assistant", "content": [_output_text(text)]})


def _output_text(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}
