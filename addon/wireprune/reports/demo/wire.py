"""The demo's agent and providers. Like most agents, it sends every model's calls to whichever model is next."""

import hashlib
import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wireprune.reports.demo.story import CLAUDE, GPT, Action, Beat
from wireprune.support.jsonio import Json

_INSTRUCTIONS = "You are a coding agent, working in the user's repository."


class Api(NamedTuple):
    url: str
    history_key: str
    fields: Json
    said: Callable[[Beat], list[Json]]
    results: Callable[[Beat], list[Json]]
    reply: Callable[[list[Json]], Json]

    def request(self, earlier: Sequence[Beat], beat: Beat) -> Json:
        history = [entry for past in earlier for entry in (*_prompt(past), *self.said(past), *self.results(past))]
        return {"model": beat.model, **self.fields, self.history_key: [*history, *_prompt(beat)]}


def _prompt(beat: Beat) -> list[Json]:
    return [{"role": "user", "content": beat.prompt}] if beat.prompt else []


def _call_id(beat: Beat, action: Action) -> str:
    return "call_" + hashlib.sha256(repr((beat.text, action.arguments)).encode()).hexdigest()[:24]


def _messages_said(beat: Beat) -> list[Json]:
    calls = [{"type": "tool_use", "id": _call_id(beat, a), "name": a.tool, "input": a.arguments} for a in beat.actions]
    return [{"role": "assistant", "content": [{"type": "text", "text": beat.text}, *calls]}]


def _messages_results(beat: Beat) -> list[Json]:
    results = [{"type": "tool_result", "tool_use_id": _call_id(beat, a), "content": a.output} for a in beat.actions]
    return [{"role": "user", "content": results}] if results else []


def _responses_said(beat: Beat) -> list[Json]:
    calls = (
        {"type": "function_call", "call_id": _call_id(beat, a), "name": a.tool, "arguments": json.dumps(a.arguments)}
        for a in beat.actions
    )
    return [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": beat.text}]}, *calls]


def _responses_results(beat: Beat) -> list[Json]:
    return [{"type": "function_call_output", "call_id": _call_id(beat, a), "output": a.output} for a in beat.actions]


APIS = {
    CLAUDE: Api(
        "https://api.anthropic.com/v1/messages",
        "messages",
        {"max_tokens": 4096, "system": _INSTRUCTIONS},
        _messages_said,
        _messages_results,
        lambda said: {"type": "message", **said[0]},
    ),
    GPT: Api(
        "https://api.openai.com/v1/responses",
        "input",
        {"store": False, "instructions": _INSTRUCTIONS},
        _responses_said,
        _responses_results,
        lambda said: {"status": "completed", "output": said},
    ),
}
