"""Conversations that are already stuck, and ones whose prefix was lost."""

import json
import shutil

import pytest

from tests.rig.cast import BY_DIALECT, EARLIER, GEMINI, GPT, OPUS, SONNET, in_every_dialect, targets
from tests.simulated import TARGETS, Agent, Habits


def before_the_proxy(provider, wire, *authors):
    agent = Agent(provider.send)
    for author in authors:
        assert agent.run(author, "Before.")[-1].ok
    agent.send = wire.send
    provider.ledger.clear()
    return agent


def statuses(provider):
    return [entry.status for entry in provider.ledger]


@pytest.mark.parametrize(
    "handoff",
    [
        *("gemini opus", "gpt claude-vertex", "gemini converse", "opus gemini", "opus code-assist", "opus gpt"),
        *("gpt gpt-azure", "opus groq", "opus mistral", "gpt-chat mistral", "gpt-chat deepseek", "gpt-chat kimi"),
        *("opus openrouter", "opus gemini-chat"),
    ],
)
def test_a_stuck_conversation_goes_on_for_good(handoff, wire, provider):
    author, target = (TARGETS[name] for name in handoff.split())
    agent = before_the_proxy(provider, wire, author)
    agent.rewind()

    assert agent.run(target)[-1].ok
    wire.restart()
    assert agent.run(target, "Go on.")[-1].ok

    assert [status == 200 for status in statuses(provider)] == [False] + [True] * 6
    assert not any(entry.foreign_calls for entry in provider.ledger[1:])
    assert len(provider.ledger[-1].calls) == 4
    assert provider.ledger[4].usage.cache_read >= provider.ledger[3].usage.prompt


@in_every_dialect()
def test_unrecorded_history_that_is_accepted_is_left_alone(target, wire, provider):
    agent = before_the_proxy(provider, wire, target)

    assert agent.run(target, "Go on.")[-1].sent == provider.ledger[-1].raw
    assert agent.run(EARLIER, "Switch.")[-1].ok
    assert not provider.refusals
    assert not provider.ledger[-1].foreign_calls


@in_every_dialect()
def test_adopt_needs_no_refusal_and_spares_the_targets_own_turns(target, wire, provider):
    wire.configure(adopt=True)
    agent = before_the_proxy(provider, wire, EARLIER)
    agent.run(target, "Go on.")
    wire.restart()
    agent.run(target, "And on.")

    assert not provider.refusals
    assert [len(entry.calls) for entry in provider.ledger] == [0, 1, 2, 2, 3, 4]


@targets("opus", "converse", "gpt", "gemini", "openrouter", "gemini-chat")
def test_reasoning_from_another_account_is_removed_for_good(target, wire, provider):
    agent = Agent(wire.send)
    agent.run(target, "Start.")
    provider.account = "another-account"
    agent.run(target, "Go on.")
    wire.restart()

    assert agent.run(target, "And on.")[-1].ok
    assert len(provider.refusals) <= 1
    assert len(provider.ledger[-1].calls) == 6


@pytest.mark.parametrize("target", [OPUS, BY_DIALECT["converse"]], ids=["anthropic", "converse"])
@pytest.mark.parametrize("loss", ["deleted", "off"])
def test_thinking_bound_to_a_lost_prefix_is_removed_and_no_turn_is_marked(loss, target, wire, provider):
    agent = Agent(wire.send)
    agent.run(target, "Start.")
    agent.run(TARGETS["gpt-chat"], "Go on.")
    agent.run(target, "Back.")
    wire.close()
    if loss == "deleted":
        shutil.rmtree(wire.state)
    wire.restart(mode="off" if loss == "off" else "elide")
    provider.ledger.clear()

    agent.run(target, "And on.")
    wire.restart()
    agent.run(target, "Still.")

    assert [refusal.rule for refusal in provider.refusals] == ["A20"]
    assert statuses(provider) == [400] + [200] * 6
    assert len(provider.ledger[-1].calls) == 10
    assert provider.ledger[1].raw.count(b"Weighing") == 3  # What came before the lost part still fits.


@pytest.mark.internal_error
def test_an_internal_error_drops_no_request(wire, provider, monkeypatch, caplog):
    agent = Agent(wire.send)
    agent.run(TARGETS["gpt-chat"], "Start.")
    agent.run(OPUS, "Go on.")
    wire.restart()
    with monkeypatch.context() as broken:
        broken.setattr("wireprune.pruning.rendering.formats.v2.NarratorV2.result", lambda *_: 1 / 0)
        assert all(outcome.ok for outcome in agent.run(OPUS, "While it fails."))

    assert "internal error" in caplog.text and "ZeroDivisionError" in caplog.text
    assert all(outcome.ok for outcome in agent.run(OPUS, "Once it is mended."))


@pytest.mark.internal_error
@pytest.mark.parametrize("part", ["wireprune.wire.body.locate", "wireprune.pruning.exchange.Exchange.feed"])
def test_an_error_anywhere_leaves_the_traffic_whole(part, wire, provider, monkeypatch):
    monkeypatch.setattr(part, lambda *_: 1 / 0)
    outcomes = Agent(wire.send).run(OPUS, "Start.")

    assert [outcome.sent for outcome in outcomes if outcome.ok] == [entry.raw for entry in provider.ledger]


def test_the_users_own_blank_text_marks_nothing(wire, provider):
    agent = before_the_proxy(provider, wire, OPUS)

    assert agent.run(OPUS, " ", max_steps=1)[-1].ok
    assert b"(empty message)" in provider.ledger[-1].raw
    agent.rewind(2)
    assert agent.run(OPUS, "Go on.")[-1].sent == provider.ledger[-1].raw


def test_a_refusal_with_no_repair_is_not_retried(wire, provider):
    provider.fail(400, "messages.1.content.0: Invalid `signature` in `thinking` block")

    assert Agent(wire.send).run(OPUS, "Start.")[-1].status == 400
    assert statuses(provider) == [400]


def test_a_repair_for_one_target_leaves_the_others_views(wire, provider):
    agent = before_the_proxy(provider, wire, GEMINI)
    agent.run(GPT, "Refused once.")
    agent.run(SONNET, "Refused once too.")
    agent.run(GEMINI, "Back.")

    assert len(provider.refusals) == 2
    assert len(provider.ledger[-1].calls) == 4


def test_a_strict_template_that_nobody_named_is_learnt(wire, provider):
    provider.strict_template_hosts.add("gateway.test")
    local = TARGETS["gpt-chat"]._replace(host="gateway.test", model="local")
    agent = Agent(wire.send)
    agent.prompt("Go.")
    for target in (local, OPUS, local, OPUS):
        assert agent.step(target).ok

    assert agent.run(local)[-1].ok


@pytest.mark.parametrize("name", ["gemini", "interactions", "opus"])
def test_style_record_keeps_a_loop_of_unsigned_calls_closed(name, wire, provider):
    agent = Agent(wire.send, Habits(foreign_thinking="drop"))
    provider.say(calls=[("read", {"path": "a.py"})])
    agent.run(TARGETS["groq"], "Start.", max_steps=1)
    fork = agent.fork()
    for each, words in ((agent, "Done."), (fork, "Finished.")):
        provider.say(words)
        each.step(TARGETS["groq"])
    wire.configure(mode="off")
    fork.run(TARGETS[name], "From here on, the call goes as it is.", max_steps=1)
    wire.configure(mode="elide", style="record")
    agent.prompt("Go on.")
    url, _, body = agent.request(TARGETS[name], stream=False)
    budget = {"thinking": {"type": "enabled", "budget_tokens": 1024}} if name == "opus" else {}

    assert wire.post(url, json.loads(body) | budget) == 200
    assert provider.refusals == []


def test_style_record_keeps_a_loop_closed_whose_thinking_a_repair_took(wire, provider):
    wire.configure(style="record")
    agent = Agent(wire.send, Habits(foreign_thinking="drop"))
    agent.run(OPUS, "Start.", max_steps=1)
    agent.system = "An edit, which unbinds all thinking so far."
    agent.fork().step(OPUS)
    provider.say("Done.")
    agent.step(TARGETS["groq"])
    agent.prompt("Go on.")
    url, _, body = agent.request(OPUS, stream=False)

    assert wire.post(url, json.loads(body) | {"thinking": {"type": "enabled", "budget_tokens": 1024}}) == 200
    assert [refusal.rule for refusal in provider.refusals] == ["A20"]
