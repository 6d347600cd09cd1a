"""An agent that speaks Gemini, also inside the Code Assist wrapper: reads its requests, and writes its replies."""

import re
from http import HTTPStatus

from wireprune.support import jsonio
from wireprune.support.jsonio import Json, child, children, number, string, without
from wireprune.translation import efforts, schemas
from wireprune.translation.codecs.fields import any_number, arguments_in, strings
from wireprune.translation.codecs.writer import JSON, AgentError, AgentRequest, ReplyWriter, data_event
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
    Text,
    Tool,
    ToolChoice,
)
from wireprune.wire.body import unwrapped

_SNAKE = re.compile(r"_([a-z])")
_CHOICES: dict[str, ToolChoice] = {"ANY": "required", "NONE": "none"}
_FINISH_REASONS = {"end": "STOP", "calls": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}
_WRAPPERS = ("output", "error", "content", "result", "return_value", "response", "text")
_STORED_FILE = re.compile(r"(?!https?://)|https://([^/]*\.)?googleapis\.com/")
_STATUSES = {404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL", 504: "DEADLINE_EXCEEDED"}


def read_prompt(fields: Json) -> Prompt:
    fields = _camel(unwrapped(fields))
    config, tools = _camel(child(fields, "generationConfig")), list(map(_camel, _listed(fields, "tools")))
    calling = _camel(child(_camel(child(fields, "toolConfig")), "functionCallingConfig"))
    choice = _CHOICES.get(string(calling, "mode").upper(), "auto")
    allowed = strings(calling.get("allowedFunctionNames"))
    forced = Tool(allowed[0]) if choice == "required" and len(allowed) == 1 else None
    declared = [_tool(_camel(each)) for tool in tools for each in _listed(tool, "functionDeclarations")]
    system = _listed(child(fields, "systemInstruction"), "parts")
    return Prompt(
        system=[string(part, "text") for part in system] or [string(fields, "systemInstruction")],
        left_out=["a file in the system prompt"] if any(part and "text" not in part for part in system) else [],
        tools=declared,
        allowed_tools=[] if forced else allowed,
        server_tools=[key for tool in tools for key in tool if key != "functionDeclarations"],
        tool_choice=choice,
        forced_tool=forced,
        output_limit=number(config, "maxOutputTokens"),
        effort=_effort(_camel(child(config, "thinkingConfig"))),
        temperature=any_number(config, "temperature"),
        top_p=any_number(config, "topP"),
        top_k=any_number(config, "topK"),
        stop_sequences=strings(config.get("stopSequences")),
        wants_json=config.get("responseMimeType") == JSON,
        output_schema=schemas.from_openapi(child(config, "responseJsonSchema", "responseSchema")) or None,
    )


def read_message(node: Json) -> Message:
    parts = [_part(_camel(part)) for part in _listed(node, "parts") if not part.get("thought")]
    return Message("assistant" if node.get("role") == "model" else "user", parts)


def _camel(node: Json) -> Json:
    """Google takes keys in snake_case too."""
    return {_SNAKE.sub(lambda m: m[1].upper(), key) if "_" in key else key: value for key, value in node.items()}


def _listed(node: Json, key: str) -> list[Json]:
    """Google takes one object in place of a list."""
    return [node[key]] if isinstance(node.get(key), dict) else children(node, key)


def _tool(declaration: Json) -> Tool:
    schema = schemas.from_openapi(child(declaration, "parametersJsonSchema", "parameters"))
    return Tool(string(declaration, "name"), string(declaration, "description"), schema)


def _effort(config: Json) -> str:
    if (tokens := any_number(config, "thinkingBudget")) is not None:
        return "medium" if tokens < 0 else efforts.of_budget(tokens)  # -1 leaves it to the model
    return efforts.of_word(string(config, "thinkingLevel")) or ("medium" if config.get("includeThoughts") else "")


def _part(part: Json) -> Part:
    if call := child(part, "functionCall"):
        return Call(string(call, "id"), string(call, "name"), arguments_in(call.get("args")))
    if result := child(part, "functionResponse"):
        name, response = string(result, "name"), result.get("response")
        media = [_content(_camel(inner)) for inner in children(result, "parts")]
        failed = isinstance(response, dict) and bool(response.get("error"))
        return Result(string(result, "id"), [Text(_output(response, name)), *media], name, failed)
    return _content(part)


def _output(response: object, name: str) -> str:
    """Agents wrap plain output in an object, at times beside the tool's name. Other keys are the tool's own."""
    if isinstance(response, dict):
        match [item for item in response.items() if item != ("name", name)]:
            case [(key, str(text))] if key in _WRAPPERS:
                return text
    return response if isinstance(response, str) else jsonio.dumps(response).decode() if response else ""


def _content(part: Json) -> Content:
    if inline := _camel(child(part, "inlineData")):
        data = string(inline, "data").replace("-", "+").replace("_", "/")  # Google's SDK writes base64 for URLs
        return Media(string(inline, "mimeType"), data + "=" * (-len(data) % 4), name=string(inline, "displayName"))
    if file := _camel(child(part, "fileData")):
        if _STORED_FILE.match(url := string(file, "fileUri")):
            return Omitted("a file that another provider stores")
        return Media(string(file, "mimeType") or "application/octet-stream", url=url)
    kind = next(iter(without(part, "thought", "thoughtSignature")), "text")
    return Text(string(part, "text")) if "text" in part or kind == "text" else Omitted(f"a part of type {kind}")


class Writer(ReplyWriter):
    needs_content = True

    def __init__(self, request: AgentRequest, model: str) -> None:
        super().__init__(request, model)
        self._is_array = request.streams and "alt=sse" not in request.path
        self._separator = b"["
        self._parts: list[Json] = []
        self._text: list[str] = []

    @property
    def content_type(self) -> str:
        return JSON if self._is_array else super().content_type

    def text(self, text: str) -> bytes:
        self._text.append(text)
        return self._framed(self._response([{"text": text}]))

    def call(self, event: WholeCall) -> bytes:
        self._end_text()
        self._parts.append(
            {"functionCall": {"id": event.call.id, "name": event.call.name, "args": event.call.arguments}}
        )
        return self._framed(self._response(self._parts[-1:]))

    def stop(self, event: Stop) -> bytes:
        self._end_text()
        return self._framed(self._response([{"text": ""}], event), is_last=True)

    def whole(self, event: Stop) -> Json:
        return self._response(self._parts or [{"text": ""}], event)

    def keep_alive(self) -> bytes:
        return b"\n"  # Google's SDKs break on a comment

    def error_body(self, error: AgentError) -> Json:
        code, message = error.status if error.status in HTTPStatus else 503, error.message
        if error.is_overflow:
            given, most = (f" ({size})" for size in error.sizes) if error.sizes else ("", "")
            message = f"The input token count{given} exceeds the maximum number of tokens allowed{most}. ({message})"
        status = _STATUSES.get(code, "INVALID_ARGUMENT" if code < 500 else "UNAVAILABLE")
        return {"error": {"code": code, "message": message, "status": status}}

    def error_event(self, error: AgentError) -> bytes:
        return self._framed(self.error_body(error), is_last=True)

    def _end_text(self) -> None:
        if self._text:
            self._parts.append({"text": "".join(self._text)})
            self._text = []

    def _response(self, parts: list[Json], stop: Stop | None = None) -> Json:
        candidate: Json = {"content": {"role": "model", "parts": parts}, "index": 0}
        response: Json = {"candidates": [candidate], "modelVersion": self._model, "responseId": self._id}
        if stop:
            usage, thoughts = stop.usage, min(stop.reasoning_tokens, stop.usage.output)
            candidate["finishReason"] = _FINISH_REASONS[stop.reason]
            response["usageMetadata"] = {
                "promptTokenCount": usage.prompt,
                "cachedContentTokenCount": usage.cache_read,
                "candidatesTokenCount": usage.output - thoughts,
                "thoughtsTokenCount": thoughts,
                "totalTokenCount": usage.prompt + usage.output,
            }
        return {"response": response} if "request" in self._request.fields else response

    def _framed(self, event: Json, *, is_last: bool = False) -> bytes:
        if not self._is_array:
            return data_event(event)
        separator, self._separator = self._separator, b",\n"
        return separator + jsonio.dumps(event) + (b"]" if is_last else b"")
