"""The less common ways in which a model's view could stop growing."""

import json

import pytest

from tests.cases.handoff import ANTHROPIC, PROMPT, claude, claude_turn, text, tool_result, tool_use, user
from tests.double import work_then_answer
from tests.rig.cast import CHAT, OPUS, SONNET, given, history_of, long_output, text_on
from tests.simulated import Agent
from wireprune import cli
from wireprune.pruning.pruner import Pruner


@pytest.fixture
def agent(wire, provider):
    provider.script = work_then_answer(steps=6, text="Looking.")
    return Agent(wire.send, run_tool=long_output)


def still_grows(wire, agent, target):
    before = history_of(wire.sent)
    agent.run(target, "More." if agent.awaits_prompt else None, max_steps=1)
    return history_of(wire.sent)[: len(before)] == before


def step_while(wire, agent, target, meanwhile):
    """`meanwhile` happens after the provider has the request, and before its reply comes back."""

    def slowly(*request):
        answer = wire.provider.handle(*request)
        meanwhile()
        return answer

    def send(_, url, headers, body):
        response = wire.exchange(url, headers, body, slowly)
        return response.status_code, dict(response.headers), response.raw_content

    agent.send = send
    agent.step(target)
    agent.send = wire.send


def test_a_retry_with_a_fallback_token_repeats_the_body_and_keeps_it(wire, agent, provider):
    provider.script = work_then_answer(steps=9, thinking=None)
    agent.run(OPUS, "Start.", max_steps=3)
    wire.teach(*given(agent, OPUS), {"type": "message", "id": "msg_1", "content": [], "stop_reason": "refusal"})
    refused, provider.script = history_of(wire.sent), work_then_answer(steps=9)
    agent.send = lambda *request: wire.send(*request[:3], request[3][:-1] + b', "fallback_credit_token": "t"}')
    agent.step(SONNET)
    agent.send = wire.send

    assert history_of(wire.sent) == refused
    assert still_grows(wire, agent, SONNET)
    wire.restart()
    assert still_grows(wire, agent, SONNET)
    assert not provider.refusals


@pytest.mark.parametrize("main_is_slower", [False, True])
def test_overlapping_requests_on_one_stretch_each_keep_their_view(main_is_slower, wire, agent, provider):
    agent.run(CHAT, "Start.", max_steps=4)
    side = agent.fork(agent.session_id)
    agent.run(CHAT)
    agent.prompt("Go on."), side.prompt("A side question.")
    slower, quicker = (agent, side) if main_is_slower else (side, agent)
    step_while(wire, slower, OPUS, lambda: quicker.step(OPUS))
    answered = {slower: provider.ledger[-2].body, quicker: provider.ledger[-1].body}

    for number, each in enumerate((agent, side) * 3):
        wire.restart() if number == 4 else None
        before, thinking = history_of(answered[each]), each.history[-1].thought.signature
        assert each.step(OPUS).ok
        assert history_of(wire.sent)[: len(before)] == before
        assert thinking in text_on("assistant", wire.sent)
        answered[each] = wire.sent
    assert not provider.refusals
    assert wire.rows("SELECT * FROM branch_decisions")
    assert cli.main(["forget", "--all", "--state", str(wire.state)]) == 0
    assert not wire.rows("SELECT * FROM branch_decisions")


@pytest.mark.parametrize("other_model_first", [False, True])
def test_a_repair_in_one_fork_leaves_the_other_alone(other_model_first, wire, agent, provider):
    agent.run(OPUS, "Start.", max_steps=2)
    fork = agent.fork()
    if other_model_first:
        fork.step(CHAT)
    fork.step(OPUS)
    answered = history_of(wire.sent)
    agent.system = "An edit, which unbinds all thinking so far."
    agent.step(OPUS)

    assert still_grows(wire, agent, OPUS)
    assert fork.step(OPUS).ok
    assert history_of(wire.sent)[: len(answered)] == answered
    assert still_grows(wire, fork, OPUS)
    assert [refusal.rule for refusal in provider.refusals] == ["A20"]


def test_side_requests_leave_a_real_fork_its_view(wire, agent, provider):
    provider.script = work_then_answer(steps=40)
    agent.run(OPUS, "Start.", max_steps=2)
    fork = agent.fork()
    fork.run(OPUS, None, max_steps=2)
    answered = history_of(wire.sent)
    for number in range(9):
        agent.step(OPUS)
        agent.fork().run(OPUS, f"Side question {number}.", max_steps=1)
    agent.system = "An edit, which unbinds all thinking so far."
    agent.step(OPUS)

    assert fork.step(OPUS).ok
    assert history_of(wire.sent)[: len(answered)] == answered
    assert [refusal.rule for refusal in provider.refusals] == ["A20"]


def test_a_repaired_conversation_keeps_its_checkpoints_beside_a_fork(wire, agent, monkeypatch):
    agent.run(OPUS, "Start.", max_steps=2)
    agent.fork().step(OPUS)
    agent.system = "An edit, which unbinds all thinking so far."
    agent.run(OPUS, None, max_steps=2)
    seen, follow = [], Pruner.follow
    monkeypatch.setattr(Pruner, "follow", lambda own, view: seen.append(view.resumed.checkpoint) or follow(own, view))

    assert agent.step(OPUS).ok
    assert seen[-1]


def test_after_a_group_is_dissolved(wire, agent, provider):
    wire.configure(same_author=["claude-*"])
    provider.script = work_then_answer(thinking=None)
    agent.run(OPUS, "Start.")
    agent.run(SONNET, "Go on.")
    wire.restart(same_author=[])

    assert still_grows(wire, agent, SONNET)


def test_a_fork_from_inside_a_dropped_stretch(wire, agent, provider):
    wire.configure(mode="drop")
    agent.run(CHAT, "Start.", max_steps=2)
    fork = agent.fork()
    agent.run(CHAT)
    agent.run(OPUS, "Go on.", max_steps=2)
    fork.run(OPUS, max_steps=2)

    assert agent.step(OPUS).ok
    assert not provider.refusals


def test_a_reply_straight_after_a_paused_foreign_turn(wire, provider):
    search = tool_use("srvtoolu_01Hq7Zx2LmPa9", "web_search", query="cats") | {"type": "server_tool_use"}
    paused = claude_turn(
        wire, text("Searching."), search, tool_result(search["id"], []) | {"type": "web_search_tool_result"}
    )
    provider.say("Found it.", "Hmm.")
    wire.post(ANTHROPIC, claude(PROMPT, paused))
    before, own = history_of(wire.sent), json.loads(wire.flows[-1].response.content)["content"]
    wire.post(ANTHROPIC, claude(PROMPT, paused, {"role": "assistant", "content": own}, user(text("Next."))))

    assert history_of(wire.sent)[:3] == before
    assert not provider.refusals


def test_off_takes_effect_though_a_request_was_in_flight(wire, agent):
    agent.run(CHAT, "Start.")
    agent.run(CHAT._replace(model="other"), "Go on.", max_steps=2)
    step_while(wire, agent, CHAT._replace(model="other"), lambda: wire.configure(mode="off"))
    agent.step(CHAT._replace(model="other"))

    assert "[result of" not in text_on("user", wire.sent)


def test_a_refusal_is_repaired_though_the_remembered_view_is_out_of_date(wire, agent, provider):
    agent.run(CHAT, "Start.")
    agent.run(OPUS, "Go on.", max_steps=3)
    wire.rows("UPDATE decisions SET cuts = replace(cuts, 't', 'w')")
    provider.fail(400, "messages.9.content.0: The block is bound to a different conversation.")

    assert all(agent.step(OPUS).ok for _ in range(3))
