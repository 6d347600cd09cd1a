"""The same story, asked of one model throughout: a budget rule moves it once, and an outage again."""

from functools import partial
from typing import NamedTuple

from mitmproxy import http

from wireprune.proxy.offline import OfflineProxy, make_flow
from wireprune.reports.demo.story import BEATS, CLAUDE, Beat
from wireprune.reports.demo.wire import APIS
from wireprune.settings import Settings
from wireprune.shifting.rules import NoLibrary
from wireprune.support import jsonio
from wireprune.support.jsonio import Json
from wireprune.wire.tokens import BYTES_PER_TOKEN

ASKED, BUDGET = "claude-opus-4-5", "cost > 0.05"
_TARGETS = {name: {"model": f"claude-{name}-4-5", "dialect": "anthropic"} for name in ("sonnet", "haiku")}
_FALLBACK = {"targets": _TARGETS, "fallback": [{"on": ["overload"], "use": ["haiku"]}]}
_RULES = [{"name": "budget", "when": BUDGET, "use": "sonnet"}]
_OUTAGE_AT = 6  # inside the second prompt's tool loop
_OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
_OUTPUT_TOKENS = 300


class Attempt(NamedTuple):
    number: int
    model: str
    status: int
    news: list[str]


def walk_with_shifts() -> tuple[list[Attempt], bool]:
    """Returns each upstream attempt, and whether the budget rule ran, which needs the `shift` extra."""
    try:
        return _walk(_FALLBACK | {"rules": _RULES}), True
    except NoLibrary:
        return _walk(_FALLBACK), False


def _walk(shift: Json) -> list[Attempt]:
    api, attempts = APIS[CLAUDE], list[Attempt]()

    def provider(number: int, request: http.Request) -> http.Response:
        is_down = number == _OUTAGE_AT + 1 and attempts[-1].number != number
        status, reply = (529, _OVERLOADED) if is_down else (200, _reply(BEATS[number - 1], request))
        news = [line.removeprefix("wireprune: ") for line in reported]
        reported.clear()
        attempts.append(Attempt(number, jsonio.loads(request.content or b"")["model"], status, news))
        return http.Response.make(status, jsonio.dumps(reply), {"content-type": "application/json"})

    with OfflineProxy(Settings.model_validate({"shift": shift}), shifts=True) as proxy:
        assert proxy.runtime.gateway
        reported = proxy.runtime.gateway.notices.reported
        for index, beat in enumerate(BEATS):
            body = api.request(BEATS[:index], beat._replace(model=ASKED)) | {"tools": [{"name": "bash"}]}
            flow = make_flow(api.url, body, None)
            flow.request.headers["authorization"] = "Bearer demo"
            proxy.send(flow, partial(provider, index + 1))
    return attempts


def _reply(beat: Beat, request: http.Request) -> Json:
    api, tokens = APIS[CLAUDE], round(len(request.content or b"") / BYTES_PER_TOKEN)
    return api.reply(api.said(beat)) | {"usage": {"input_tokens": tokens, "output_tokens": _OUTPUT_TOKENS}}
