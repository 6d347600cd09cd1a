"""Style `native`: foreign calls stay real calls, made valid for the target."""

import json

import pytest

from tests.cases.handoff import (
    ANTHROPIC,
    CONVERSE,
    PROMPT,
    RESPONSES,
    claude,
    claude_turn,
    gpt,
    responses_turn,
    text,
    tool_result,
    tool_use,
    user,
)
from tests.double import Say, work_then_answer
from tests.rig import Wire
from tests.rig.cast import CHAT, EARLIER, GEMINI, OPUS, given, in_every_dialect, long_output, text_on
from tests.simulated import LOOKALIKES, TARGETS, Agent

EVERYONE = TARGETS | LOOKALIKES
CALL = "toolu_01A7fK2mQ9xLp4Zr8TbW3nVd"
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "cGl4ZWxz"}}


@pytest.fixture
def wire(provider, tmp_path):
    provider.script = work_then_answer(steps=4)
    wire = Wire(provider, tmp_path, style="native")
    yield wire
    wire.close()
    assert not provider.refusals


@pytest.mark.parametrize("target", EVERYONE.values(), ids=EVERYONE)
@pytest.mark.parametrize("in_the_loop", [True, False])
def test_every_target_takes_the_calls_and_keeps_its_prefix(target, in_the_loop, wire, provider):
    agent = Agent(wire.send, run_tool=long_output)
    author = OPUS if target.model.startswith("gemini") else GEMINI
    agent.run(author, "Start.", max_steps=4 if in_the_loop else 5)
    signatures = [turn.thought.signature for turn in agent.history[1:]]
    if not in_the_loop:
        agent.prompt("Go on.")
    assert agent.step(target).ok
    first, sent = provider.ledger[-1], json.dumps(wire.sent)
    wire.restart(style="inline", threshold=10**6)
    assert agent.step(target).ok

    assert len(first.foreign_calls) == 4
    assert (sent.count("start of"), sent.count("middle of"), sent.count("[elided ")) == (4, 2, 2)
    assert "[result of" not in sent
    assert "Weighing" not in sent
    assert not any(signature in sent for signature in filter(None, signatures))
    assert provider.ledger[-1].usage.cache_read >= first.usage.prompt


def test_ids_that_repeat_are_told_apart(wire, provider):
    provider.script = lambda seen: Say(calls=[("read", {"path": seen.token()})] * 2, ids="kimi")
    agent = Agent(wire.send)
    agent.run(TARGETS["kimi"], "Start.", max_steps=3)

    assert agent.step(OPUS).ok
    assert len({call.id for call in provider.ledger[-1].foreign_calls}) == 6


def test_an_id_is_the_same_from_a_checkpoint_as_from_the_start(wire):
    history = [PROMPT]
    for turn in (claude_turn(wire, after=history), claude_turn(wire, text("Own."), model="claude-opus-5-6")):
        history += [turn, PROMPT]
    history += [claude_turn(wire, tool_use(CALL), after=history), user(tool_result(CALL))]
    wire.teach(ANTHROPIC, claude(*history), {"content": [text("Seen.")]})
    answered = wire.sent
    wire.restart()
    wire.teach(ANTHROPIC, claude(*history), {"content": [text("Seen.")]})

    assert wire.sent == answered
    assert CALL not in json.dumps(answered)


@in_every_dialect()
def test_mode_drop_still_drops(target, wire, provider):
    wire.configure(mode="drop")
    agent = Agent(wire.send, run_tool=long_output)
    agent.run(EARLIER, "Start.")
    agent.prompt("Go on.")
    agent.step(target)

    assert not provider.ledger[-1].calls
    assert "start of" not in text_on("user", wire.sent)


def test_a_server_tool_is_narrated_beside_a_call_that_stays(wire):
    search = tool_use("srvtoolu_01Hq7Zx2LmPa9", "web_search", query="cats") | {"type": "server_tool_use"}
    found = tool_result(search["id"], [{"type": "web_search_result", "title": "Cats"}])
    turn = claude_turn(wire, search, found | {"type": "web_search_tool_result"}, tool_use(CALL, path="a"))
    wire.post(ANTHROPIC, claude(PROMPT, turn, user(tool_result(CALL))))

    _, said, heard = wire.sent["messages"]
    assert [block["type"] for block in (*said["content"], *heard["content"])] == ["tool_use", "tool_result", "text"]
    assert heard["content"][1]["text"].startswith("[result of web_search]\nquery: cats\ntitle: Cats")


def test_a_call_with_no_result_or_broken_arguments_is_narrated(wire):
    calls = [
        {"type": "function_call", "call_id": f"call_{name}Zq81LmA0pWx7Kd3R", "name": "run", "arguments": arguments}
        for name, arguments in (("a", '{"path": "unanswered"}'), ("b", '{"path": "cut o'))
    ]
    output = {"type": "function_call_output", "call_id": calls[1]["call_id"], "output": "bad JSON"}
    wire.post(RESPONSES, gpt(PROMPT, *responses_turn(wire, *calls), output))

    assert "function_call" not in json.dumps(wire.sent)
    assert all(words in text_on("user", wire.sent) for words in ("unanswered", "cut o", "bad JSON"))


def test_a_trimmed_result_keeps_its_image_its_failure_and_one_marker(wire):
    wire.configure(keep_whole=0)
    content = [text("x\n" * 7000), IMAGE | {"cache_control": {"type": "ephemeral"}}]
    history = [PROMPT, claude_turn(wire, tool_use(CALL)), user(tool_result(CALL, content, is_error=True))]
    wire.post(ANTHROPIC, claude(*history, claude_turn(wire, text("Seen."), after=history), PROMPT))

    (result,) = wire.sent["messages"][2]["content"]
    assert "[elided" in result["content"][0]["text"]
    assert (result["content"][1:], result["is_error"]) == ([IMAGE], True)
    assert json.dumps(wire.sent).count("cache_control") == 1


def test_an_open_loop_is_narrated_where_it_would_need_the_targets_own_thinking(wire, provider):
    agent = Agent(wire.send)
    agent.run(CHAT, "Start.")
    agent.run(CHAT, "Go on.", max_steps=2)
    url, body = given(agent, OPUS)

    assert wire.post(url, body | {"thinking": {"type": "enabled", "budget_tokens": 1024}}) == 200
    assert len(provider.ledger[-1].foreign_calls) == 4
    assert text_on("user", wire.sent).count("[end of result]") == 2


def test_bedrock_gets_no_call_without_tools_and_no_name_that_it_refuses(wire):
    ask, call = user({"text": "Start."}), {"toolUseId": "tooluse_Xq7LmZp4Ka9WbT2", "name": "mcp.read", "input": {}}
    turn = {"role": "assistant", "content": [{"toolUse": call}]}
    wire.teach(CONVERSE.format("old"), {"messages": [ask]}, {"output": {"message": turn}})
    messages = [ask, turn, user({"toolResult": {"toolUseId": call["toolUseId"], "content": [{"text": " "}]}})]
    tools = {"tools": [{"toolSpec": {"name": "read", "inputSchema": {"json": {}}}}]}

    wire.post(CONVERSE.format("with"), {"messages": messages, "toolConfig": tools})
    assert wire.sent["messages"][1]["content"][0]["toolUse"]["name"] == "mcp_read"
    wire.post(CONVERSE.format("without"), {"messages": messages})
    assert len(wire.sent["messages"]) == 1


@pytest.mark.parametrize(
    ("settings", "model", "calls"),
    [
        ({}, "qwen3:4b", 4),
        ({}, "qwen3:30b-a3b", 0),
        ({"style": "inline"}, "qwen3:4b", 0),
        ({"styles": ["qwen*=record"]}, "qwen3:4b", 0),
        ({"style": "record", "styles": ["qwen*=auto"]}, "qwen3:4b", 4),
    ],
)
def test_the_default_style_keeps_calls_for_a_small_model(settings, model, calls, provider):
    provider.script = work_then_answer(steps=4)
    agent = Agent(Wire(provider, **settings).send)
    agent.run(EARLIER, "Start.")
    agent.run(TARGETS["ollama"]._replace(model=model), "Go on.")

    assert len(provider.ledger[-1].foreign_calls) == calls
