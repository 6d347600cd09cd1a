"""The same story from an agent that speaks only to Claude: a rule sends its second prompt to GPT, in translation."""

from typing import NamedTuple

from mitmproxy import http

from wireprune.proxy.offline import OfflineProxy, make_flow
from wireprune.reports.demo.story import BEATS, CLAUDE, GPT, Beat
from wireprune.reports.demo.walk import extends
from wireprune.reports.demo.wire import APIS
from wireprune.settings import Settings
from wireprune.support import jsonio
from wireprune.support.jsonio import Json

CONDITION = "turns == 1"
_SHIFT = {
    "targets": {"gpt": {"model": GPT, "dialect": "responses", "url": "https://api.openai.com/v1"}},
    "rules": [{"name": "second", "when": CONDITION, "use": "gpt", "revert": True}],
}
_TOOLS = [{"name": name, "input_schema": {"type": "object"}} for name in ("bash", "edit", "grep", "read")]
_CIPHERTEXT = "encrypted-reasoning"


class Leg(NamedTuple):
    """One request, as its provider got it."""

    model: str
    url: str
    prefix_held: bool | None  # None for a model's first request
    reasoning_sent: int  # how many of GPT's reasoning items it holds


class Trip(NamedTuple):
    legs: list[Leg]
    reasoning_saved: int  # how many of GPT's reasoning items the agent's history holds


class _Providers:
    """Answers with the next beat, in the dialect of whichever model is asked."""

    def __init__(self) -> None:
        self.legs: list[Leg] = []
        self._last_sent: dict[str, Json] = {}

    def __call__(self, request: http.Request) -> http.Response:
        raw, number = request.content or b"", len(self.legs)
        body = jsonio.loads(raw)
        model = body["model"]
        api, earlier = APIS[model], self._last_sent.get(model)
        held = extends(earlier, body, api.history_key) if earlier else None
        self.legs.append(Leg(model, request.url, held, raw.count(_CIPHERTEXT.encode())))
        self._last_sent[model] = body
        said = api.said(BEATS[number])
        if model == GPT:
            said.insert(0, {"type": "reasoning", "summary": [], "encrypted_content": f"{_CIPHERTEXT}-{number}"})
        return http.Response.make(200, jsonio.dumps(api.reply(said)), {"content-type": "application/json"})


def walk_in_translation() -> Trip:
    """Raises NoLibrary without the `shift` extra."""
    api, providers, history = APIS[CLAUDE], _Providers(), list[Json]()
    with OfflineProxy(Settings.model_validate({"shift": _SHIFT}), shifts=True) as proxy:
        for beat in BEATS:
            history += [{"role": "user", "content": beat.prompt}] if beat.prompt else []
            flow = make_flow(api.url, {"model": CLAUDE, **api.fields, "tools": _TOOLS, "messages": history}, None)
            flow.request.headers["authorization"] = "Bearer demo"
            history += _kept(beat, jsonio.loads(proxy.send(flow, providers))["content"])
    return Trip(providers.legs, jsonio.dumps(history).count(_CIPHERTEXT.encode()))


def _kept(beat: Beat, content: list[Json]) -> list[Json]:
    """The reply as the agent got it, and the results of its calls."""
    calls = [block for block in content if block["type"] == "tool_use"]
    results = [
        {"type": "tool_result", "tool_use_id": call["id"], "content": action.output}
        for call, action in zip(calls, beat.actions, strict=True)
    ]
    return [{"role": "assistant", "content": content}, *([{"role": "user", "content": results}] if results else [])]
