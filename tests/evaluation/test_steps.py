"""A model's steps after its first reply, through the command."""

import json
from itertools import pairwise

import pytest

from tests.double import Say
from wireprune.cli import evaluate
from wireprune.evaluation.arms import ARMS
from wireprune.evaluation.suite import load_handoffs

LIST = Say(calls=[("bash", {"command": "ls"})])
READ = Say(calls=[("read", {"path": "deploy/gateway.env"})])


@pytest.fixture
def attempt(run, provider, monkeypatch):
    def attempt(*replies, name="service-port/1", arm="inline"):
        monkeypatch.setattr(evaluate, "load_handoffs", lambda half: [h for h in load_handoffs() if h.name == name])
        for reply in replies:
            provider.say(reply)
        return json.loads(run("--arm", arm, "--json")[1])["arms"][arm]

    return attempt


@pytest.mark.parametrize(
    ("replies", "right", "finished"),
    [
        ((READ, "Port 8443."), 1, 1),
        ((LIST, LIST, READ, "Port 8443."), 0, 1),
        ((LIST, LIST, LIST, READ), 0, 0),
        ((READ, "Port 80."), 1, 0),
        ((READ, "[result of read]\nLISTEN_PORT=8443\n[end of result]"), 1, 0),
        (("I'll read that file.",), 0, 0),
        (("Port 8443.",), 0, 0),
    ],
)
def test_a_task_is_finished_by_its_call_and_its_answer_within_four_steps(attempt, provider, replies, right, finished):
    figures = attempt(*replies)
    assert (figures["measures"]["right_replies"]["count"], figures["tasks_finished"]["count"]) == (right, finished)
    assert len(provider.ledger) == len(replies)


def test_a_request_for_one_call_ends_with_that_call(attempt, provider):
    figures = attempt(LIST, Say(calls=[("bash", {"command": "lsof -i :8443"})]), name="service-port/3")
    assert (figures["tasks_finished"]["count"], len(provider.ledger)) == (1, 2)


@pytest.mark.parametrize("arm", ARMS)
def test_the_models_own_calls_stay_real_and_its_prompt_only_grows(attempt, provider, arm):
    attempt(Say(calls=[*LIST.calls, ("nonsense", {})]), READ, name="long-migration/2", arm=arm)
    assert (len(provider.ledger), provider.refusals) == (3, [])
    for before, after in pairwise(entry.body["messages"] for entry in provider.ledger):
        assert after[: len(before)] == before
        assert after[len(before)]["tool_calls"] and after[-1]["role"] == "tool"


def test_the_models_reasoning_goes_back_to_it(attempt, provider):
    completion = {"role": "assistant", "content": None, "reasoning_content": "Look first.", "refusal": None}
    call = {"id": "c1", "type": "function", "function": {"name": "bash", "arguments": "{}"}, "signature": "s"}
    provider.fail(200, {"choices": [{"message": completion | {"tool_calls": [call]}}]})
    assert attempt()["prompt_tokens"] is None
    sent = provider.ledger[1].body["messages"][-2]
    assert sent == {"role": "assistant", "content": None, "reasoning_content": "Look first.", "tool_calls": [call]}


def test_a_later_refusal_keeps_the_first_reply_and_is_retried(attempt, provider):
    provider.say(READ)
    provider.fail(400, "Too long")
    figures = attempt()
    assert (figures["refused"], figures["refused_later"], figures["tasks_finished"]["count"]) == (0, 1, 0)
    assert figures["measures"]["right_replies"]["count"] == 1
    assert (attempt("Port 8443.")["tasks_finished"]["count"], len(provider.ledger)) == (1, 3)


def test_the_run_ends_with_the_setting_to_use(run, provider, monkeypatch):
    handoffs = [handoff for handoff in load_handoffs("tune") if handoff.cue.facts][:8]
    monkeypatch.setattr(evaluate, "load_handoffs", lambda half: handoffs)
    provider.script = lambda seen: Say(" ".join(seen.results) or "No idea.")
    arms = ("--arm", "untouched", "--arm", "inline", "--arm", "native")
    assert run(*arms)[1].splitlines()[-1] == "Recommended: --set style=native"
    assert json.loads(run(*arms, "--json")[1])["recommendation"]["setting"] == "style=native"
