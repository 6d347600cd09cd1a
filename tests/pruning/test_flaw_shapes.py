"""Broken histories that the simulated agent can't write, each with the history that its repair must give."""

import json

import pytest

from tests.double.exchange import Answer

CHAT = "https://api.openai.com/v1/chat/completions"
ANTHROPIC = "https://api.anthropic.com/v1/messages"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-pro:generateContent"


def user(content):
    return {"role": "user", "content": content}


def said(content):
    return {"role": "assistant", "content": content}


def call(id_, arguments="{}"):
    function = {"name": "read", "arguments": arguments}
    return said(None) | {"tool_calls": [{"id": id_, "type": "function", "function": function}]}


def result(id_, content="out"):
    return {"role": "tool", "tool_call_id": id_, "content": content}


def texts(*each):
    return [{"type": "text", "text": text} for text in each]


def tool_turn(content, **fields):
    use = {"type": "tool_use", "id": "a", "name": "read", "input": {}}
    return [said([use]), user([{"type": "tool_result", "tool_use_id": "a", "content": content, **fields}])]


def gemini(role, *parts):
    return {"role": role, "parts": [{"text": part} if part else {} for part in parts]}


REPLIES = {
    CHAT: {"choices": [{"message": said("Done."), "finish_reason": "stop"}]},
    ANTHROPIC: said(texts("Done.")) | {"type": "message", "stop_reason": "end_turn"},
    GEMINI: {"candidates": [{"content": gemini("model", "Done."), "finishReason": "STOP"}]},
}
NOT_A_NUMBER = '{"a":NaN}'
CASES = {
    "NaN": (
        CHAT,
        [call("a", NOT_A_NUMBER), result("a")],
        [call("a", json.dumps({"invalid_arguments": NOT_A_NUMBER}, separators=(",", ":"))), result("a")],
    ),
    "prose before the result": (CHAT, [call("a"), said("Hm."), result("a")], [call("a"), result("a"), said("Hm.")]),
    "a message for each call": (
        CHAT,
        [call("a"), call("b"), result("a"), result("b")],
        [call("a"), result("a"), call("b"), result("b")],
    ),
    "null result": (CHAT, [call("a"), result("a", None)], [call("a"), result("a", "(no output)")]),
    "empty prompt": (CHAT, [said("A."), user(""), said("B.")], [said("A."), user("(empty message)"), said("B.")]),
    "no blocks": (ANTHROPIC, [said("A."), user([])], [said("A."), user(texts("(empty message)"))]),
    "blank block": (ANTHROPIC, [said("A."), user(texts("", "x"))], [said("A."), user(texts("x"))]),
    "blank output": (ANTHROPIC, tool_turn(texts(" ")), tool_turn(texts("(no output)"))),
    "empty error": (ANTHROPIC, tool_turn("", is_error=True), tool_turn("(no output)", is_error=True)),
    "empty part": (GEMINI, [gemini("model", None)], [gemini("model", "(continuing)")]),
    "empty part beside text": (GEMINI, [gemini("model", None, "A.")], [gemini("model", "A.")]),
    "no parts": (
        GEMINI,
        [gemini("model", "A."), gemini("user")],
        [gemini("model", "A."), gemini("user", "(empty message)")],
    ),
}


@pytest.mark.parametrize("status", [400, 500])
@pytest.mark.parametrize(("url", "broken", "repaired"), CASES.values(), ids=CASES)
def test_only_the_broken_part_changes(wire, url, broken, repaired, status):
    key, prompt = ("contents", gemini("user", "Go.")) if url == GEMINI else ("messages", user("Go."))

    def takes_only_the_repair(_method, _url, _headers, body):
        if json.loads(body)[key] == [prompt, *repaired, prompt]:
            return Answer(200, {}, [json.dumps(REPLIES[url]).encode()])
        return Answer(status, {}, [b'{"error": {"message": "Something went wrong."}}'])

    body = json.dumps({"model": "some-model", key: [prompt, *broken, prompt]}).encode()
    assert wire.exchange(url, {}, body, takes_only_the_repair).status_code == 200
