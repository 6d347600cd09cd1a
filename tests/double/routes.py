"""From a URL to a dialect, and from a cloud's wrapper to the request inside it."""

import base64
import json
import re
from urllib.parse import unquote, urlsplit

from tests.double.exchange import Route

MODEL = r"(?P<model>[^/]+)"
CLAUDE_ON_VERTEX = r"/publishers/anthropic/models/"
# Path suffix, dialect, and what else the path settles. The first match wins.
PATHS = [
    (CLAUDE_ON_VERTEX + "count-tokens:rawPredict", "anthropic", {"form": "vertex", "action": "count"}),
    (CLAUDE_ON_VERTEX + MODEL + ":(streamR|r)awPredict", "anthropic", {"form": "vertex"}),
    ("/v1/messages", "anthropic", {}),
    ("/v1/messages/count_tokens", "anthropic", {"action": "count"}),
    (f"/model/{MODEL}/invoke", "anthropic", {"form": "bedrock"}),
    (f"/model/{MODEL}/invoke-with-response-stream", "anthropic", {"form": "bedrock", "framing": "invoke_frames"}),
    (f"/model/{MODEL}/converse", "converse", {"form": "bedrock"}),
    (f"/model/{MODEL}/converse-stream", "converse", {"form": "bedrock", "framing": "converse_frames"}),
    (f"/model/{MODEL}/count-tokens", "converse", {"form": "bedrock", "action": "count"}),
    (f"/openai/deployments/{MODEL}/chat/completions", "chat", {"form": "azure"}),
    ("/chat/completions", "chat", {}),
    ("/responses", "responses", {}),
    ("/responses/input_tokens", "responses", {"action": "count"}),
    ("/responses/compact", "responses", {"action": "compact"}),
    ("/interactions", "interactions", {}),
    ("/api/chat", "ollama", {}),
    *(
        (prefix + method, "gemini", {"form": form, **settled})
        for prefix, form in [
            (f"/publishers/google/models/{MODEL}:", "vertex"),
            (f"/models/{MODEL}:", "direct"),
            ("/v1internal:", "code_assist"),
        ]
        for method, settled in [
            ("generateContent", {}),
            ("streamGenerateContent", {"framing": "json_array"}),
            ("countTokens", {"action": "count"}),
        ]
    ),
]
STREAMS = {"anthropic": "named_sse", "responses": "named_sse", "chat": "chat_sse", "interactions": "step_sse"}
PATTERNS = [(re.compile(suffix + "$"), dialect, settled) for suffix, dialect, settled in PATHS]


def find_route(url):
    parts = urlsplit(url)
    for pattern, dialect, settled in PATTERNS:
        if match := pattern.search(parts.path.replace("%3A", ":")):
            model = match.groupdict().get("model")
            route = Route(dialect, parts.hostname, model=model and unquote(model), **settled)
            if route.framing == "json_array" and "alt=sse" in parts.query:
                return route._replace(framing="gemini_sse")
            return route
    return None


def unwrap(route, body):
    """The route, the model and the request proper."""
    model = route.model or body.get("model") or body.get("agent")
    if route.form == "code_assist":
        body = body["request"]
        model = (model or body["model"]).removeprefix("models/")
    elif route.form == "bedrock" and route.action == "count":
        if invoke := body["input"].get("invokeModel"):
            return route._replace(dialect="anthropic"), model, json.loads(base64.b64decode(invoke["body"]))
        body = body["input"]["converse"]
    if not isinstance(model, str):
        raise KeyError("model")
    return route, model, body.get("generateContentRequest", body)


def framing_of(route, body):
    """How the reply is streamed, or None if it is not."""
    if route.dialect == "ollama":
        return "ndjson" if body.get("stream", True) else None
    if route.framing or route.action != "generate" or not body.get("stream"):
        return route.framing
    return STREAMS.get(route.dialect)
