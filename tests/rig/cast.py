"""Shorthand for tests that hand a conversation from one model to another."""

import json

import pytest

from tests.simulated import TARGETS

OPUS, SONNET, GPT, CHAT, GEMINI = (TARGETS[name] for name in ("opus", "sonnet", "gpt", "gpt-chat", "gemini"))
EARLIER = TARGETS["gpt-mini"]  # A first model that is none of those below.
BY_DIALECT = {
    TARGETS[name].dialect: TARGETS[name]
    for name in ("opus", "gpt-chat", "gpt", "gemini", "converse", "ollama", "interactions")
}


def in_every_dialect(name="target"):
    return pytest.mark.parametrize(name, BY_DIALECT.values(), ids=BY_DIALECT)


def targets(*names):
    return pytest.mark.parametrize("target", [TARGETS[name] for name in names], ids=names)


def history_of(body):
    inner = body.get("request", body)
    return inner.get("messages") or inner.get("input") or inner["contents"]


def side_of(entry):
    if role := entry.get("role"):
        return {"model": "assistant", "tool": "user"}.get(role, role)
    if entry["type"] in ("user_input", "function_result", "model_output"):
        return "assistant" if entry["type"] == "model_output" else "user"
    return "user" if entry["type"].endswith("_output") else "assistant"


def sides(body):
    return [side for side in map(side_of, history_of(body)) if side != "system"]


def text_on(side, body):
    """Every string on one side of the history."""
    return "\n".join(text for entry in history_of(body) if side_of(entry) == side for text in _strings(entry))


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def given(agent, target):
    """The URL and body of the agent's next request, for a test to alter."""
    url, _, body = agent.request(target, stream=False)
    return url, json.loads(body)


def long_output(name, args):
    path = args["path"]
    return f"start of {path}\n{'.' * 4000}\nmiddle of {path}\n{'.' * 4000}\nend of {path}"
