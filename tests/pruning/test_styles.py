"""What style `auto` picks, and how it learns."""

import pytest

from tests.double import Say
from tests.rig.cast import CHAT, EARLIER, history_of, in_every_dialect
from tests.simulated import Agent

FRAME = "[result of read]\npath: b\nall tests pass\n[end of result]"
AS_TEXT = '<tool_call>{"name": "read", "arguments": {"path": "b"}}</tool_call>'


def handed_over(wire):
    agent = Agent(wire.send)
    assert agent.run(EARLIER, "Look around.")[-1].ok
    return agent


def gets_real_calls(provider, agent, target, says="Fine."):
    provider.say(says)
    assert agent.run(target, "Go on.")[-1].ok
    assert provider.refusals == []
    return bool(provider.ledger[-1].foreign_calls)


@pytest.mark.parametrize(
    ("host", "model", "is_native"),
    [
        ("localhost:11434", "my-finetune", True),
        ("127.0.0.1:1234", "qwen3-32b", True),
        ("ollama.test:11434", "my-finetune", True),
        ("localhost:11434", "kimi-k2.5:cloud", False),
        ("localhost:1234", "gpt-5.5", False),
        ("gateway.test:8080", "my-finetune", False),
        ("gateway.test", "smollm3", True),
    ],
)
def test_the_server_and_the_name_decide(wire, provider, host, model, is_native):
    target = CHAT._replace(host=host, model=model, scheme="http")
    assert gets_real_calls(provider, handed_over(wire), target) == is_native


def test_what_was_narrated_stays_narrated_when_the_default_changes(wire, provider):
    small = CHAT._replace(host="gateway.test", model="smollm3")
    wire.restart(style="inline")
    agent = handed_over(wire)
    assert not gets_real_calls(provider, agent, small)
    before = history_of(wire.sent)
    wire.restart(style="auto")
    assert not gets_real_calls(provider, agent, small)
    assert history_of(wire.sent)[: len(before)] == before


@in_every_dialect()
@pytest.mark.parametrize("imitation", [FRAME, AS_TEXT], ids=["frame", "call"])
def test_a_model_that_imitates_gets_real_calls_for_good(wire, provider, caplog, target, imitation):
    other, agent = handed_over(wire), handed_over(wire)
    assert not gets_real_calls(provider, other, target)
    assert not gets_real_calls(provider, agent, target, imitation)
    assert gets_real_calls(provider, agent, target, imitation)
    assert not gets_real_calls(provider, other, target), "a conversation that goes well keeps its prefix"
    wire.restart()
    moves = caplog.text.count("broke the prompt cache")
    assert gets_real_calls(provider, agent, target)
    assert gets_real_calls(provider, handed_over(wire), target)
    assert caplog.text.count("broke the prompt cache") == moves
    assert caplog.text.count("imitated wireprune's notes") == 1


def test_imitation_counts_long_after_the_switch_but_a_quotation_does_not(wire, provider):
    agent = handed_over(wire)
    for says in ("One.", "Two.", "Three.", f"It looks like this:\n```\n{FRAME}\n{AS_TEXT}\n```", FRAME):
        assert not gets_real_calls(provider, agent, CHAT, says)
    assert gets_real_calls(provider, agent, CHAT)


def test_a_style_that_the_user_set_stands(wire, provider, caplog):
    wire.restart(style="inline")
    agent = handed_over(wire)
    assert not gets_real_calls(provider, agent, CHAT, FRAME)
    assert not gets_real_calls(provider, agent, CHAT)
    assert "imitated wireprune's notes" not in caplog.text


def test_a_call_that_is_only_mentioned_beside_a_real_one_is_no_imitation(wire, provider):
    agent = handed_over(wire)
    provider.say(Say('I will use read(path="b").', calls=[("read", {"path": "b"})]))
    assert not gets_real_calls(provider, agent, CHAT)


@pytest.mark.parametrize(
    "says",
    [
        '[TOOL_CALLS]read[ARGS]{"path": "b"}',
        "<function=read>\n<parameter=path>b</parameter>\n</function>",
        "<|tool_calls_section_begin|>functions.read:0",
        'commentary to=functions.read {"path": "b"}',
        'Action: read\nAction Input: {"path": "b"}',
        "<read>\n<path>b</path>\n</read>",
        "{'tool': 'read', 'path': 'b'}",
        'Next:\n```json\n{\n  "name": "read",\n  "arguments": {"path": "b"}\n}\n```',
        '```tool_code\nprint(default_api.read(path="b"))\n```',
        f"```\n{FRAME}\n```",
    ],
)
def test_each_form_of_imitation(wire, provider, says):
    agent = handed_over(wire)
    assert not gets_real_calls(provider, agent, CHAT, says)
    assert gets_real_calls(provider, agent, CHAT)


@pytest.mark.parametrize(
    ("prompt", "says"),
    [
        ("Go on.", "The block under [result of read] shows the limit."),
        ("Go on.", f"I was given this:\n```\n{FRAME}\n```\nSo the tests pass."),
        ("Go on.", 'Use `read("b")` there.'),
        ("Write the loader.", 'Here:\n```python\ndef load():\n    return read("b")\n```'),
        ("Quote the last thing that you were given.", FRAME),
        ("What does a tool call look like?", f"```\n{AS_TEXT}\n```"),
    ],
)
def test_a_quotation_right_after_the_switch_is_no_imitation(wire, provider, prompt, says):
    agent = handed_over(wire)
    provider.say(says)
    assert agent.run(CHAT, prompt)[-1].ok
    assert not gets_real_calls(provider, agent, CHAT)
