"""The probe's request in each dialect: one short prompt and one tool.

The tool is not forced, since some models refuse that while they think, and agents don't force theirs.
"""

from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote

from wireprune.settings.shift import Target
from wireprune.support.jsonio import Json

_PROMPT = "This is a connection test. Call the tool read_file once, with the path README.md. Write nothing else."
_TOOL = {"name": "read_file", "description": "Reads a file."}
_SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
_FUNCTION = {**_TOOL, "parameters": _SCHEMA}
_MESSAGES = [{"role": "user", "content": _PROMPT}]
_MAX_OUTPUT = 4096  # room to think first


class ProbeRequest(NamedTuple):
    url: str
    body: Json


def _streamed(target: Target, **fields: object) -> Json:
    return {"model": target.model, "stream": True, **fields}


def _chat(target: Target) -> Json:
    return _streamed(target, messages=_MESSAGES, tools=[{"type": "function", "function": _FUNCTION}])


def _anthropic(target: Target) -> Json:
    limit = min(target.max_output or _MAX_OUTPUT, _MAX_OUTPUT)
    return _streamed(target, max_tokens=limit, messages=_MESSAGES, tools=[{**_TOOL, "input_schema": _SCHEMA}])


def _responses(target: Target) -> Json:
    return _streamed(target, store=False, input=_MESSAGES, tools=[{"type": "function", **_FUNCTION}])


def _interactions(target: Target) -> Json:
    return _streamed(target, store=False, input=_PROMPT, tools=[{"type": "function", **_FUNCTION}])


def _gemini(_: Target) -> Json:
    contents = [{"role": "user", "parts": [{"text": _PROMPT}]}]
    return {"contents": contents, "tools": [{"functionDeclarations": [_FUNCTION]}]}


def _converse(_: Target) -> Json:
    tools = [{"toolSpec": {**_TOOL, "inputSchema": {"json": _SCHEMA}}}]
    return {"messages": [{"role": "user", "content": [{"text": _PROMPT}]}], "toolConfig": {"tools": tools}}


_FORMS: dict[str, tuple[str, Callable[[Target], Json]]] = {
    "anthropic": ("/v1/messages", _anthropic),
    "chat": ("/chat/completions", _chat),
    "responses": ("/responses", _responses),
    "gemini": ("/v1beta/models/{model}:streamGenerateContent?alt=sse", _gemini),
    "interactions": ("/v1beta/interactions", _interactions),
    "converse": ("/model/{model}/converse-stream", _converse),
    "ollama": ("/api/chat", _chat),
}


def request_for(target: Target) -> ProbeRequest:
    path, body = _FORMS[target.dialect]
    return ProbeRequest(target.url + path.format(model=quote(target.model.removeprefix("models/"), "@")), body(target))
