"""Gemini generateContent, also on Vertex and inside the Code Assist wrapper. Keys may be in snake_case."""

from dataclasses import replace

from wireprune.model.decisions import ReasoningField
from wireprune.model.history import Entry, Kind, Part, Role
from wireprune.model.requests import Usage
from wireprune.support import jsonio
from wireprune.support.jsonio import Json, as_object, child, children, number, objects, string, without
from wireprune.wire import readable
from wireprune.wire.dialects.base import ANY_NAME, CallNames, CallNaming, Content, Dialect, ReplyBuilder, RequestFields
from wireprune.wire.partial_arguments import joined
from wireprune.wire.readable import describe

NO_SIGNATURE = "skip_thought_signature_validator"  # Google's stand-in for a call that has none
_SIGNATURE_KEYS = ("thoughtSignature", "thought_signature")
_PLAIN_KEYS = frozenset(("text", "thought"))
_MEDIA_KEYS = ("inlineData", "inline_data", "fileData", "file_data")


class GeminiReply(ReplyBuilder):
    urgent_words = (b"Call", b"finishReason")

    def __init__(self) -> None:
        super().__init__()
        self._text: list[str] = []
        self._parts: list[Json] = []
        self._argument_pieces: dict[int, list[Json]] = {}  # by the call's place in the parts
        self._last_call: int | None = None

    def is_content(self, event: Json) -> bool:
        candidates = objects(child(event, "response") or event, "candidates")
        parts = (part for candidate in candidates for part in objects(child(candidate, "content"), "parts"))
        return any(value for part in parts for key, value in part.items() if key not in ("thought", "thoughtSignature"))

    def take(self, event: Json) -> None:
        if self._take_plain_text(event):
            return
        event = as_object(event.get("response") or event)
        if "responseId" in event and not self.id:
            self.id = string(event, "responseId")
        self.error = self.error or event.get("error")
        self.raw_usage.update(as_object(event.get("usageMetadata")))
        for candidate in children(event, "candidates"):
            if candidate.get("index"):
                continue
            for part in children(as_object(candidate.get("content")), "parts"):
                if not part.get("thought") and isinstance(text := part.get("text"), str):
                    self._text.append(text)
                if not _PLAIN_KEYS.issuperset(part):
                    self._take_part(part)
            if candidate.get("finishReason"):
                self.finish(string(candidate, "finishReason"))
        if child(event, "promptFeedback").get("blockReason"):
            self.finish("prompt_blocked")

    def _take_plain_text(self, event: Json) -> bool:
        """Nearly every event of a long reply is one, and this way costs half as much."""
        try:
            (candidate,) = event["candidates"]
            (part,) = candidate["content"]["parts"]
            text, usage = part["text"], event.get("usageMetadata", {})
        except (KeyError, TypeError, ValueError):
            return False
        if len(part) > 1 or type(text) is not str or type(usage) is not dict or "error" in event or "response" in event:
            return False
        if "finishReason" in candidate or candidate.get("index") or (not self.id and "responseId" in event):
            return False
        self._text.append(text)
        self.raw_usage |= usage
        return True

    def _take_part(self, part: Json) -> None:
        # Vertex can stream a call in pieces; only the first names the tool.
        call = child(part, "functionCall")
        if "functionCall" not in part or call.get("name"):
            self._last_call = len(self._parts) if call else self._last_call
            self._parts.append(without(part, "text"))
            self.end_call(len(self._parts) - 1)
        if "functionCall" not in part or (place := self._last_call) is None:
            return
        if pieces := children(call, "partialArgs"):
            self._argument_pieces.setdefault(place, []).extend(pieces)
        first = self._parts[place]
        first["functionCall"] = without(call, "partialArgs") | first["functionCall"]  # a later piece can have the id
        self._parts[place] = without(part, "text") | first  # or the signature
        if not call.get("willContinue"):
            self.end_call(place)

    def usage(self) -> Usage:
        counts = self.raw_usage
        prompt = number(counts, "promptTokenCount") + number(counts, "toolUsePromptTokenCount")
        output = number(counts, "candidatesTokenCount") + number(counts, "thoughtsTokenCount")
        return Usage.from_total(prompt, number(counts, "cachedContentTokenCount"), 0, output)

    def entries(self) -> list[Json]:
        parts = map(self._whole, range(len(self._parts)))
        return [{"role": "model", "parts": [{"text": "".join(self._text)}, *parts]}]

    def call_entry(self, place: int) -> Json:
        return {"role": "model", "parts": [self._whole(place)]}

    def _whole(self, place: int) -> Json:
        part = self._parts[place]
        if not (pieces := self._argument_pieces.get(place)):
            return part
        call = part["functionCall"]
        return part | {"functionCall": call | {"args": child(call, "args") | joined(pieces)}}


class Gemini(Dialect):
    history_paths = (
        ("contents",),
        ("request", "contents"),
        ("generateContentRequest", "contents"),
        ("generate_content_request", "contents"),
    )
    output_limits = (
        ("generationConfig", "maxOutputTokens"),
        ("generation_config", "max_output_tokens"),
        ("request", "generationConfig", "maxOutputTokens"),
    )
    reply = GeminiReply
    signs_calls = True
    call_names = CallNames(ANY_NAME, 128)

    def read_fields(self, fields: Json) -> RequestFields:
        inner = child(fields, "request", "generateContentRequest") or fields
        return RequestFields(
            model=(string(fields, "model") or string(inner, "model")).removeprefix("models/"),
            preamble=(inner.get("tools"), child(inner, "systemInstruction", "system_instruction")),
            session=string(inner, "session_id", "sessionId"),
            is_delta=bool(string(inner, "cachedContent", "cached_content")),
        )

    def with_model(self, fields: Json, model: str, *, in_path: bool) -> Json:
        """A wrapper and the request in it may each name the model, with or without `models/`."""
        changed = dict(fields)
        if named := string(fields, "model"):
            changed["model"] = f"models/{model}" if named.startswith("models/") else model
        for key in ("request", "generateContentRequest"):
            if inner := child(fields, key):
                changed[key] = self.with_model(inner, model, in_path=True)
        return changed

    def read(self, node: Json) -> Entry:
        role = Role.ASSISTANT if node.get("role") == "model" else Role.USER
        return Entry(role, [_signed(_part(block), block) for block in children(node, "parts")], node)

    def write(self, entry: Entry, reasoning_field: ReasoningField | None) -> Json:
        role = "model" if entry.role is Role.ASSISTANT else "user"
        return {**(entry.node or {}), "role": role, "parts": [part.node or {"text": part.text} for part in entry.parts]}

    def rewrite_call(self, call: Part, repair: CallNaming) -> Json:
        named = {"id": repair.id} if call.id else {}
        node: Json = {"functionCall": {**named, "name": repair.name, "args": call.arguments or {}}}
        return node | ({"thoughtSignature": NO_SIGNATURE} if repair.is_signed else {})

    def rewrite_result(self, result: Part, repair: CallNaming, content: Content | None) -> Json:
        inner = child(result.node, "functionResponse", "function_response") | {"name": repair.name}
        if result.id:
            inner["id"] = repair.id
        if content:
            inner["response"] = {"error" if result.failed else "output": content.text}
        elif not isinstance(inner.get("response"), dict):
            inner["response"] = {"output": result.text}
        return {"functionResponse": without(inner, "parts") if content and not content.media else inner}

    def fit(self, entry: Entry) -> Entry:
        """An image in the model's role needs a signature."""
        signed = {"thoughtSignature": NO_SIGNATURE}
        parts = [replace(part, node=part.node | signed) if part.kind is Kind.IMAGE else part for part in entry.parts]
        return Entry(entry.role, parts, entry.node)


def _signed(part: Part, block: Json) -> Part:
    if key := next((key for key in _SIGNATURE_KEYS if key in block), None):
        part.signatures = (string(block, key),)
        part.bare = {**block, key: NO_SIGNATURE} if part.kind is Kind.CALL else without(block, key)
    return part


def _part(block: Json) -> Part:
    if call := child(block, "functionCall", "function_call"):
        return Part(Kind.CALL, block, id=string(call, "id"), name=string(call, "name"), arguments=call.get("args"))
    if result := child(block, "functionResponse", "function_response"):
        return _result(block, result)
    if block.get("thought") or not without(block, "thought", *_SIGNATURE_KEYS):
        return Part(Kind.REASONING, block)
    if "text" in block:
        return Part(Kind.TEXT, block, string(block, "text"))
    if call := child(block, "executableCode", "executable_code", "toolCall", "tool_call"):
        name, arguments = string(call, "toolType") or readable.CODE_TOOL, call.get("args", without(call, "id"))
        return Part(Kind.CALL, block, id=string(call, "id"), name=name, arguments=arguments, server_side=True)
    if result := child(block, "codeExecutionResult", "code_execution_result", "toolResponse", "tool_response"):
        text, failed = describe(result.get("output", result.get("response"))), result.get("outcome", "OUTCOME_OK")
        return Part(Kind.RESULT, block, text, id=string(result, "id"), failed=failed != "OUTCOME_OK", server_side=True)
    return Part(Kind.IMAGE if child(block, *_MEDIA_KEYS) else Kind.OTHER, block)


def _result(block: Json, result: Json) -> Part:
    name, response = string(result, "name"), result.get("response")
    failed = isinstance(response, dict) and bool(response.get("error"))
    if isinstance(response, dict):
        # Agents wrap plain output in an object, under a key of their choice and at times beside the tool's name.
        values = [value for key, value in response.items() if (key, value) != ("name", name)]
        response = values[0] if len(values) == 1 and isinstance(values[0], str) else response
    text = response if isinstance(response, str) else jsonio.dumps(response).decode() if response else ""
    media = tuple(
        Part(Kind.IMAGE, {key: without(child(part, key), "displayName", "display_name")})  # refused outside a result
        for part in children(result, "parts")
        for key in _MEDIA_KEYS
        if key in part
    )
    content = (Part(Kind.TEXT, text=text, is_structured=not isinstance(response, str)), *media)
    return Part(Kind.RESULT, block, text, string(result, "id"), name, failed=failed, media=media, content=content)
