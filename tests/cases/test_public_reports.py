"""Failures that people reported after a model switch, or behind a rewriting proxy.

Where a provider refuses the history, the test first shows that the double does too.
"""

import json
from dataclasses import replace
from itertools import pairwise

import pytest
from mitmproxy.net import encoding

from tests.cases.handoff import (
    ANTHROPIC,
    PROMPT,
    RESPONSES,
    claude,
    claude_turn,
    gpt,
    refused_by,
    text,
    tool_result,
    user,
)
from tests.double import work_then_answer
from tests.rig import Wire
from tests.rig.cast import (
    BY_DIALECT,
    CHAT,
    EARLIER,
    GEMINI,
    GPT,
    OPUS,
    SONNET,
    given,
    history_of,
    in_every_dialect,
    long_output,
    sides,
    targets,
    text_on,
)
from tests.simulated import TARGETS, Agent, Habits
from tests.simulated.history import Thought


@pytest.fixture(params=["inline", "record"])
def wire(request, provider):
    wire = Wire(provider, style=request.param)
    yield wire
    assert not provider.refusals


@pytest.fixture
def agent(wire):
    return Agent(wire.send)


def switch(agent, target, provider, refused_as=None):
    """The body that the target is sent next."""
    if agent.awaits_prompt:
        agent.prompt("Go on.")
    if refused_as:
        assert refused_by(provider, *given(agent, target)) in refused_as.split()
    assert agent.step(target).ok
    assert not provider.ledger[-1].foreign_calls
    return provider.ledger[-1].body


def assistant_entries(body):
    return [entry for entry in history_of(body) if entry.get("role") == "assistant"]


@in_every_dialect()
def test_01_no_call_is_flattened_into_the_assistants_voice(target, agent, provider):
    agent.run(EARLIER, "Start.")
    said = text_on("assistant", switch(agent, target, provider))

    assert "read" not in said
    assert "src/" not in said


@in_every_dialect()
def test_02_no_note_is_added_to_an_assistant_turn(target, agent, provider):
    agent.run(EARLIER, "Start.")
    prose = {turn.text for turn in agent.history[1:]}
    structure = {
        "assistant",
        "model",
        "text",
        "message",
        "output_text",
        "model_output",
        "commentary",
        "final_answer",
        "",
    }

    assert set(text_on("assistant", switch(agent, target, provider)).split("\n")) <= prose | structure


@in_every_dialect()
def test_03_the_work_is_kept_and_own_calls_stay_native(target, agent, provider):
    own = agent.run(target, "Start.")[0].turn.calls[0]
    foreign = agent.run(EARLIER, "Go on.")[0].turn.calls[0]
    told = text_on("user", switch(agent, target, provider))

    assert f"path: {foreign.args['path']}\nlimit: 5000" in told
    assert foreign.result.text in told
    assert provider.ledger[-1].calls[0].args == own.args


@in_every_dialect()
def test_04_foreign_reasoning_leaves_and_narration_has_no_call_syntax(target, agent, provider):
    agent.run(EARLIER, "Start.")
    body = switch(agent, target, provider)

    assert "Weighing" not in json.dumps(body)
    assert not set("{}<>") & set(text_on("user", body))


@pytest.mark.parametrize("target", [*BY_DIALECT.values(), TARGETS["gemini-chat"]], ids=[*BY_DIALECT, "gemini-chat"])
def test_05_a_fallback_inside_a_tool_loop(target, agent, provider):
    provider.say(calls=[("read", {"path": "a.py"})])
    agent.prompt("Start.")
    agent.step(TARGETS["groq"])
    body = switch(agent, target, provider, "G14" if "gemini" in target.model else None)

    assert sides(body) == ["user"] * (2 if target.dialect in ("responses", "interactions") else 1)


@targets("gemini", "gemini-vertex", "code-assist", "gemini-chat")
def test_06_claudes_signature_on_a_gemini_part(target, agent, provider):
    signatures = [outcome.turn.thought.signature for outcome in agent.run(OPUS, "Start.")]
    sent = json.dumps(switch(agent, target, provider, "G17"))

    assert not any(signature in sent for signature in signatures)


@pytest.mark.parametrize(
    ("target", "rule"), [("opus", "A25"), ("converse", "A25"), ("gpt", "R9"), ("openrouter", "C16"), ("gemini", "G17")]
)
def test_07_a_turn_of_thinking_and_text_alone(target, rule, agent, provider):
    provider.say("The plan.", "Planning.")
    agent.run(TARGETS["gemini-flash"], "Start.")
    sent = json.dumps(switch(agent, TARGETS[target], provider, rule))

    assert "The plan." in sent
    assert "Planning." not in sent


@targets("opus", "claude-vertex", "claude-invoke", "converse")
def test_08_claude_to_claude_and_back(target, agent, provider):
    other = target._replace(model="claude-fable-5-2")
    own = agent.run(target, "Start.")
    agent.run(other, "Go on.")
    own += agent.run(target, "Back.")
    agent.run(other, "And on.")
    sent = json.dumps(switch(agent, target, provider, "A25"))

    assert sent.count("Weighing") == len(own)
    assert all(outcome.turn.thought.signature in sent for outcome in own)


@targets("opus", "converse")
def test_09_thinking_left_behind_the_agents_own_edit(target, agent, provider):
    agent.run(target, "Start.")
    agent.history[0] = replace(agent.history[0], text="A summary of how it started.")

    assert len(agent.run(target, "Go on.")) == 3
    assert provider.ledger.pop(3).refusal.rule == "A20"
    assert provider.ledger[-1].raw.count(b"Weighing") == 2
    assert len(provider.ledger[-1].calls) == 4


def test_10_another_vendors_server_tool(wire, provider):
    search = {"type": "server_tool_use", "id": "call_8f3a91c2d7e44b06a1", "name": "web_prime", "input": {"q": "cats"}}
    turn = claude_turn(wire, search, tool_result(search["id"], "Cats are mammals."), text("Found it."))
    body = claude(PROMPT, turn, user(text("Go on.")))

    assert refused_by(provider, ANTHROPIC, body)
    assert wire.post(ANTHROPIC, body) == 200
    assert "Cats are mammals." in text_on("user", wire.sent)
    assert search["id"] not in json.dumps(wire.sent)


@pytest.mark.parametrize("suffix_is_cut", [False, True])
@pytest.mark.parametrize(
    ("target", "rule"), [(OPUS, "A10"), (CHAT, "C9"), (GPT, "R10")], ids=["anthropic", "chat", "responses"]
)
def test_11_a_signature_inside_the_call_id(target, rule, suffix_is_cut, agent, wire, provider):
    call_id = "call_77d1c0a9be3f4e52__thought__" + "EpoCCpcCAdHtim9z/Q+" * 5
    call = {"id": call_id, "type": "function", "function": {"name": "read", "arguments": '{"path": "a.py"}'}}
    reply = json.dumps({"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}).encode()
    wire.teach("http://gateway.test/v1/chat/completions", {"model": "gemini", "messages": [PROMPT]}, reply)
    echo = Agent(lambda *_: (200, {}, reply))
    echo.prompt("Start.")
    turn = echo.step(CHAT).turn
    if suffix_is_cut:
        turn = replace(turn, calls=(replace(turn.calls[0], id=call_id.partition("__")[0]),))
    agent.history = [echo.history[0], replace(turn, author=EARLIER)]

    assert "77d1c0a9" not in json.dumps(switch(agent, target, provider, None if suffix_is_cut else rule))


@targets("opus", "claude-invoke")
def test_12_system_messages_inside_the_history(target, agent, provider):
    agent.habits = Habits(system_messages=True)
    provider.script = work_then_answer(text="")
    agent.prompt("Start.")
    agent.step(SONNET)

    assert [message["role"] for message in switch(agent, target, provider)["messages"]] == ["user", "system"]
    switch(agent, target, provider)
    assert provider.ledger[-1].usage.cache_read >= provider.ledger[-2].usage.prompt


@in_every_dialect()
def test_13_blank_text_beside_a_call_and_an_empty_result(target, agent, provider):
    provider.say(" \n", calls=[("read", {"path": "a.py"})])
    agent.run_tool = lambda *_: ""
    agent.prompt("Start.")
    agent.step(EARLIER)
    body = switch(agent, target, provider, {"anthropic": "A15", "converse": "B8"}.get(target.dialect))

    assert "assistant" not in sides(body)
    assert "(no output)" in text_on("user", body)


def test_14_no_id_outlives_its_reasoning(agent, wire, provider):
    agent.run(EARLIER, "Start.")
    agent.history[1:] = [replace(turn, thought=None) for turn in agent.history[1:]]
    messages = assistant_entries(switch(agent, GPT, provider, "R8"))

    assert not any("id" in message for message in messages)
    assert [message["phase"] for message in messages] == ["commentary", "final_answer"][: len(messages)]
    assert messages or wire.settings["style"] == "record"


def test_15_no_reasoning_outlives_its_item(agent, provider):
    provider.say("", "Only thinking and a call.", [("read", {"path": "a.py"})])
    agent.prompt("Start.")
    agent.history[1] = replace(agent.step(EARLIER).turn, calls=())

    assert sides(switch(agent, GPT, provider, "R7 R9")) == ["user", "user"]


def test_16_plain_text_reasoning_sent_to_openai(agent, provider):
    agent.run(TARGETS["deepseek"], "Start.")

    assert not any(item.get("type") == "reasoning" for item in switch(agent, GPT, provider, "R9")["input"])


@pytest.mark.parametrize("author", [CHAT, TARGETS["kimi"]], ids=["without reasoning", "with"])
def test_17_deepseek_wants_reasoning_on_every_turn(author, agent, provider):
    own = agent.run(TARGETS["deepseek"], "Start.")[0].turn
    agent.run(author, "Go on.")
    messages = assistant_entries(switch(agent, TARGETS["deepseek"], provider, "C13" if author is CHAT else None))

    assert messages[0]["reasoning_content"] == own.thought.text
    assert {message["reasoning_content"] for message in messages[3:]} <= {"(not available)"}


def test_18_kimi_wants_it_too(agent, provider):
    agent.habits = Habits(foreign_thinking="drop")
    agent.run(OPUS, "Start.")
    messages = assistant_entries(switch(agent, TARGETS["kimi"], provider, "C14"))

    assert all(message["reasoning_content"] == "" for message in messages)


@pytest.mark.parametrize("dialect", ["chat", "responses"])
def test_19_encrypted_details_through_openrouter(dialect, agent, provider):
    target = TARGETS["openrouter"]._replace(dialect=dialect)
    own = agent.run(target, "Start.")
    foreign = agent.run(target._replace(model="x-ai/grok"), "Go on.")
    sent = json.dumps(switch(agent, target, provider, "C16"))

    assert [outcome.turn.thought.signature in sent for outcome in own + foreign] == [True] * 3 + [False] * 3


@targets("groq", "mistral")
def test_20_providers_that_refuse_reasoning(target, agent, provider):
    agent.run(TARGETS["deepseek"], "Start.")
    agent.history[-1] = replace(agent.history[-1], thought=Thought("More."))

    assert "reasoning" not in json.dumps(switch(agent, target, provider, "C12 C15"))


def test_21_encrypted_compaction(wire, provider, caplog):
    (item,) = json.loads(wire.send("POST", f"{RESPONSES}/compact", {}, json.dumps(gpt(PROMPT)).encode())[2])["output"][
        -1:
    ]
    body, elsewhere = gpt(PROMPT, item, {"role": "user", "content": "Go on."}), "https://api.x.ai/v1/responses"
    wire.post(RESPONSES, body | {"model": "gpt-5.4-mini"})
    assert item in wire.sent["input"]

    assert refused_by(provider, elsewhere, body) == "R11"
    assert wire.post(elsewhere, body) == 200
    assert "compacted by another provider" in text_on("user", wire.sent)
    assert "earlier context is lost; switch back to keep it" in caplog.text


def test_22_mistrals_order_and_ids(agent, provider):
    mistral = TARGETS["mistral"]
    provider.script = work_then_answer(steps=9, text="", thinking=None)
    agent.prompt("Start.")
    agent.step(mistral), agent.step(OPUS)
    roles = [message["role"] for message in switch(agent, mistral, provider, "C12")["messages"]]

    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]


@pytest.mark.parametrize("dialect", ["chat", "ollama"])
def test_23_templates_that_demand_alternation(dialect, agent, provider):
    provider.strict_template_hosts.add("gateway.test")
    provider.script = work_then_answer(text="")
    local = CHAT._replace(dialect=dialect, host="gateway.test")
    agent.prompt("Start.")
    agent.step(OPUS), agent.step(OPUS)
    first = switch(agent, local, provider)["messages"]

    assert [message["role"] for message in first] == ["system", "user"]
    assert switch(agent, local, provider)["messages"][:2] == first


@targets("converse", "llama", "opus", "gemini")
def test_24_a_turn_of_reasoning_alone(target, agent, provider):
    provider.say("", "Only thinking.")
    agent.run(TARGETS["converse"]._replace(model="us.anthropic.claude-opus-5-6-v1:0"), "Start.")

    assert sides(switch(agent, target, provider, "B8" if target == TARGETS["converse"] else None)) == ["user"]


@pytest.mark.parametrize("target", [*BY_DIALECT.values(), TARGETS["openrouter"]], ids=[*BY_DIALECT, "openrouter"])
def test_25_the_prefix_does_not_drift(target, wire, provider):
    agent = Agent(wire.send, Habits(cache_markers=True), run_tool=long_output)
    for author in (EARLIER, target) * 3:
        agent.run(author, "Go on.")
    asked = [entry for entry in provider.ledger if entry.model == target.model]

    for earlier, later in pairwise(asked):
        assert later.usage.cache_read >= earlier.usage.prompt
        assert later.raw.count(b"cache_control") + later.raw.count(b"cachePoint") <= 2


@in_every_dialect()
def test_26_nothing_outside_the_rewrite_is_damaged(target, agent, wire, provider):
    oddities = b'{ "x_unknown" :[1.0,1E400,123456789012345678901234567890, "\\ud83d\\u00e9\\/"],\n'

    def send(method, url, headers, body):
        return wire.send(method, url, headers, sent.append(oddities + body[1:]) or sent[-1])

    sent, agent.send = [], send
    provider.waived_rules.add("G13")
    provider.say("Searching.", searches=["cats"])
    agent.run(target, "Start.")
    agent.run(target, "Nothing foreign.")
    assert [entry.raw for entry in provider.ledger] == sent
    agent.run(EARLIER, "Go on.")
    switch(agent, target, provider)
    assert provider.ledger[-1].raw.startswith(oddities)
    assert all(json.dumps(entry).encode() in provider.ledger[-1].raw for entry in history_of(json.loads(sent[0])))


@in_every_dialect()
@pytest.mark.parametrize("coding", ["gzip", "zstd", "br", "deflate"])
def test_27_compressed_request_bodies(coding, target, agent, wire, provider):
    agent.send = lambda method, url, _, body: wire.send(
        method, url, {"content-encoding": coding}, encoding.encode(body, coding)
    )
    agent.run(EARLIER, "Start.")
    switch(agent, target, provider)

    assert int(provider.ledger[-1].headers["content-length"]) == len(provider.ledger[-1].raw)


@pytest.mark.parametrize(
    "target",
    [
        TARGETS["converse"],
        TARGETS["claude-invoke"],
        GPT._replace(host="bedrock-mantle.us-east-1.api.aws"),
        CHAT._replace(host="bedrock-mantle.us-east-1.api.aws"),
    ],
    ids=lambda target: target.dialect,
)
def test_28_signed_requests_are_not_changed(target, agent, wire, provider, caplog):
    agent.run(GEMINI, "Start.")
    agent.prompt("Go on.")
    url, headers, body = agent.request(target)
    headers |= {"authorization": "AWS4-HMAC-SHA256 Credential=any", "accept-encoding": "identity"}
    wire.send("POST", url, headers, body)
    signed = provider.ledger.pop()

    assert signed.raw == body
    assert headers.items() <= signed.headers.items()
    assert "signed with SigV4, so they go on unpruned" in caplog.text
