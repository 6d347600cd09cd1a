"""The same story, asked of one model throughout: a budget rule moves it once, and an outage again."""

from collections.abc import Iterator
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
        return list(_walk(_FALLBACK | {"rules": _RULES})), True
    except NoLibrary:
        return list(_walk(_FALLBACK)), False


def _walk(shift: Json) -> Iterator[Attempt]:
    api = APIS[CLAUDE]
    with OfflineProxy(Settings.model_validate({"shift": shift}), shifts=True) as proxy:
        assert proxy.runtime.gateway
        reported = proxy.runtime.gateway.notices.reported
        for index, beat in enumerate(BEATS):
            body = api.request(BEATS[:index], beat._replace(model=ASKED)) | {"tools": [{"name": "bash"}]}
            for is_down in (True, False) if index == _OUTAGE_AT else (False,):
                flow = make_flow(api.url, body, None)
                flow.request.headers["user-agent"] = "claude-cli/demo"  # an agent that follows redirects
                proxy.send(flow)
                model, news = jsonio.loads(flow.request.content or b"")["model"], list(reported)
                reported.clear()
                status, reply = (529, _OVERLOADED) if is_down else (200, _reply(beat, flow.request))
                proxy.answer(flow, status, reply)
                yield Attempt(index + 1, model, status, [line.removeprefix("wireprune: ") for line in news])


def _reply(beat: Beat, request: http.Request) -> Json:
    api, tokens = APIS[CLAUDE], round(len(request.content or b"") / BYTES_PER_TOKEN)
    return api.reply(api.said(beat)) | {"usage": {"input_tokens": tokens, "output_tokens": _OUTPUT_TOKENS}}
