"""Another model's call, sent on as a real call: what each target takes, and what it refuses."""

import json
from dataclasses import replace

import pytest

from tests.double.test_rules import edit
from tests.simulated import LOOKALIKES, TARGETS, Agent, Call, Habits, Prompt, Result, Thought, Turn

EVERYONE = TARGETS | LOOKALIKES
CALL = Call("abc123XYZ", "read", {"path": "a.py"}, result=Result("text"))
WANTS_REASONING = ("deepseek", "kimi", "mimo")


def open_loop(name, *calls, signed=True, reasoned=True):
    """A request that ends with the results of turns which the target did not write."""
    agent = Agent(None, Habits(skip_signatures="foreign" if signed else "never"))
    thought = Thought(" ") if reasoned and name.startswith(WANTS_REASONING) else None
    author = TARGETS["gpt-chat"]._replace(model="another")
    agent.history = [Prompt("go"), *(Turn("", thought, (call,), author=author) for call in calls)]
    url, headers, body = agent.request(EVERYONE[name])
    return url, headers, json.loads(body)


def rule_broken(provider, request):
    refusal = provider.would_refuse(*request)
    return refusal and refusal.rule


@pytest.mark.parametrize("name", EVERYONE)
def test_a_repaired_call_is_taken_even_if_its_tool_is_gone(provider, name):
    assert rule_broken(provider, open_loop(name, CALL, replace(CALL, id="def456UVW", name="gone"))) is None


@pytest.mark.parametrize(
    ("name", "rule", "change"),
    [
        ("opus", "A10", {"id": "functions.read:0"}),
        ("opus", None, {"id": "x" * 100, "name": "files.read"}),
        ("opus", "call-name", {"name": "x" * 201}),
        ("opus", "call-arguments", {"args": "*** Begin Patch"}),
        ("zai-anthropic", None, {"id": "functions.read:0"}),
        ("gpt-chat", "C9", {"id": "x" * 41}),
        ("gpt-chat", None, {"id": "functions.read:0", "args": "not an object"}),
        ("gpt-chat", "call-name", {"name": "files.read"}),
        ("gpt-chat", "call-name", {"name": "x" * 65}),
        ("mistral", "C12", {"id": "abc123XY_"}),
        ("mistral", "call-arguments", {"args": ["a list"]}),
        ("gpt", "R10", {"id": "x" * 65}),
        ("gpt", "R10", {"item_id": "toolu_1"}),
        ("gpt", None, {"id": "x" * 64}),
        ("gpt", "call-name", {"name": "files:read"}),
        ("gemini", None, {"id": None, "name": "files.read"}),
        ("gemini", "call-arguments", {"args": "text"}),
        ("converse", "B7", {"id": "x" * 65}),
        ("converse", "A10", {"id": "functions.read:0"}),
        ("llama", None, {"id": "functions.read:0"}),
        ("converse", "call-name", {"name": "files.read"}),
        ("converse", "call-arguments", {"args": "text"}),
        ("ollama", "call-arguments", {"args": "{}"}),
    ],
)
def test_the_shape_of_a_call(provider, name, rule, change):
    assert rule_broken(provider, open_loop(name, replace(CALL, **change))) == rule


@pytest.mark.parametrize(
    ("name", "rule"),
    [("opus", "A10"), ("converse", "B7"), ("deepseek", "call-id-repeats"), ("kimi", None), ("gpt", None)],
)
def test_an_id_in_two_turns(provider, name, rule):
    assert rule_broken(provider, open_loop(name, CALL, CALL)) == rule


def test_an_item_id_is_sent_once(provider):
    call = replace(CALL, item_id="fc_1")
    assert rule_broken(provider, open_loop("gpt", call, replace(call, id="other"))) == "R10"


@pytest.mark.parametrize("name", ["gemini", "gemini-vertex", "code-assist", "gemini-chat"])
def test_gemini_needs_the_placeholder(provider, name):
    assert rule_broken(provider, open_loop(name, CALL, signed=False)) == "G14"


@pytest.mark.parametrize("name", [name for name in EVERYONE if name.startswith(WANTS_REASONING)])
def test_reasoning_is_demanded_in_every_dialect_and_behind_a_gateway(provider, name):
    url, headers, body = open_loop(name, CALL, reasoned=False)
    rule = rule_broken(provider, (url, headers, body))

    assert rule in {"C13", "C14", "mimo-reasoning"}
    assert rule_broken(provider, (url.replace(EVERYONE[name].host, "gateway.test"), headers, body)) == rule
    assert rule_broken(provider, (url, headers, body | {"thinking": {"type": "disabled"}})) is None


@pytest.mark.parametrize(
    ("name", "rule", "path", "value"),
    [
        ("opus", "A27", "thinking", {"type": "enabled", "budget_tokens": 1024}),
        ("converse", "A27", "additionalModelRequestFields", {"thinking": {"type": "enabled", "budget_tokens": 1024}}),
        ("opus", "call-fields", "messages.1.content.0.signature", "c2VhbA=="),
        ("mistral", "call-fields", "messages.2.tool_calls.0.extra_content", {"google": {}}),
        ("gpt-chat", "call-arguments", "messages.2.tool_calls.0.function.arguments", {}),
        ("gpt", "call-arguments", "input.1.arguments", {}),
        ("gemini", "G6", "contents.2.parts.0.functionResponse.response", "trimmed"),
        ("gemini", "G8", "contents.2.parts.0.functionResponse.id", "another"),
    ],
)
def test_the_request_around_a_call(provider, name, rule, path, value):
    request = open_loop(name, CALL)
    edit(request[2], path, value)

    assert rule_broken(provider, request) == rule


def test_a_closed_loop_needs_no_thinking(provider):
    url, headers, body = open_loop("opus", CALL)
    body["thinking"] = {"type": "enabled", "budget_tokens": 1024}
    body["messages"] += [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "More."}]

    assert provider.would_refuse(url, headers, body) is None
