import json
from dataclasses import replace
from itertools import cycle, pairwise

import pytest

from tests.double import Say
from tests.rig.cast import CHAT, GPT, OPUS, given
from tests.shifting.cast import MID, SPARE, B, D, rule, served, shifting
from tests.simulated import Habits

BETAS = "context-management-2025-06-27,effort-2025-11-24,per-turn-control-2026-07-01,oauth-2025-04-20"
NEWEST = {
    "max_tokens": 128000,
    "thinking": {"type": "adaptive", "display": "omitted"},
    "output_config": {"effort": "medium"},
    "context_management": {"edits": []},
    "seed": 2**70,
}


def sent_to(wire, provider, target, **fields):
    agent = shifting(wire, rule("true", "it"), targets={"it": target})
    agent.prompt("Begin.")
    url, body = given(agent, OPUS)
    body["messages"].append({"role": "system", "content": "Be brief.", "output_config": {"effort": "low"}})
    body |= NEWEST | fields
    wire.post(url, body, {"x-api-key": "dummy-key", "anthropic-beta": BETAS, "anthropic-version": "2023-06-01"})
    entry = provider.ledger[0]
    return body, json.loads(entry.raw), entry.headers.get("anthropic-beta")


def test_within_a_generation_only_the_model_differs(wire, provider):
    body, sent, betas = sent_to(wire, provider, MID)
    assert list(sent.items()) == list((body | {"model": B}).items())
    assert betas == BETAS


def test_an_older_claude_gets_what_it_knows(wire, provider):
    _, sent, betas = sent_to(wire, provider, MID | {"model": "claude-sonnet-4-5"})

    assert (sent["max_tokens"], sent["thinking"]["type"], sent["thinking"]["budget_tokens"]) == (
        32000,
        "enabled",
        31999,
    )
    assert "output_config" not in json.dumps(sent) and "context_management" in sent
    assert betas == "context-management-2025-06-27,oauth-2025-04-20"
    (message,) = sent["messages"]
    assert message["role"] == "user" and "Be brief." in message["content"][-1]["text"]


def test_claude_4_6_keeps_adaptive_thinking(wire, provider):
    _, sent, _ = sent_to(wire, provider, MID | {"model": "claude-sonnet-4-6"})
    assert (sent["thinking"], [message["role"] for message in sent["messages"]]) == (NEWEST["thinking"], ["user"])


def test_another_maker_gets_a_plain_request(wire, provider):
    tools = [
        {"name": "read", "input_schema": {"type": "object"}, "defer_loading": True},
        {"type": "web_search_20250305", "name": "web_search"},
    ]
    _, sent, betas = sent_to(wire, provider, SPARE | {"max_output": 8000}, tools=tools)

    assert sent.keys() - {"stream"} == {"model", "messages", "system", "tools", "max_tokens", "thinking"}
    assert sent["thinking"] == {"type": "enabled", "budget_tokens": 7999}
    assert (sent["tools"], betas) == ([{"name": "read", "input_schema": {"type": "object"}}], None)
    assert provider.refusals == []


@pytest.mark.parametrize("changes", [{}, {"plain": False}])
def test_the_adapted_prefix_holds_whatever_the_settings_become(wire, provider, changes):
    agent = shifting(wire, rule("turns > 0", "spare"))
    agent.habits = replace(Habits(), system_messages=True, cache_markers=True, session_header="x-session-id")
    served(provider, agent), served(provider, agent)
    shifting(wire, rule("turns > 0", "spare"), targets={"spare": SPARE | changes})
    assert served(provider, agent) == [D] * 3

    entries = provider.ledger[3:]
    assert provider.refusals == []
    assert all(later.usage.cache_read >= earlier.usage.prompt for earlier, later in pairwise(entries))


def test_a_thread_is_sent_whole_before_it_changes_model(wire, provider):
    agent = shifting(wire, rule("turns > 0"), headers={})
    agent.tools, headers = ("read",), {"x-session-id": "s"}
    agent.prompt("Begin.")
    url, body = given(agent, OPUS)
    reply = {"id": "msg_" + "1" * 24, "content": [{"type": "text", "text": "Done."}]}
    wire.teach(url, body, reply, headers)
    more = [{"role": "user", "content": "More."}]
    delta = body | {"messages": more, "thread": {"type": "continue", "previous_message_id": reply["id"]}}

    status, _, error = wire.send("POST", url, headers, json.dumps(delta).encode())
    assert (status, json.loads(error)["error"]["details"]) == (404, {"error_code": "thread_not_found"})
    assert provider.ledger == []

    body["messages"] += [{"role": "assistant", "content": reply["content"]}, *more]
    assert wire.post(url, body, headers) == 200
    assert provider.ledger[-1].model == B


def test_a_delta_stays_where_the_agent_is_not_known_to_resend(wire, provider, caplog):
    shifting(wire, rule("turns > 0"), targets={"mid": {"model": "gpt-5.4-mini", "dialect": "responses"}})
    url, headers = "https://api.openai.com/v1/responses", {"user-agent": "OpenAI/Python"}
    body = {"model": "gpt-5.5", "input": "Begin.", "tools": [{"type": "function", "name": "read", "parameters": {}}]}
    wire.teach(url, body, {"id": "resp_1", "output": [{"role": "assistant", "content": "Done."}]}, headers)
    wire.teach(url, body | {"input": "More.", "previous_response_id": "resp_1"}, {"output": []}, headers)

    assert wire.sent["model"] == "gpt-5.5"
    assert "the history is stored at the provider" in caplog.text


def test_a_prompt_in_the_middle_of_a_tool_loop_reaches_a_model_with_a_strict_order(wire, provider):
    mistral = {"model": "mistral-large-latest", "dialect": "chat", "url": "https://api.mistral.ai/v1"}
    agent = shifting(wire, rule("true", "it"), targets={"it": mistral | {"key_env": SPARE["key_env"]}})
    agent.run(CHAT, "Start.", max_steps=1)

    assert set(served(provider, agent, CHAT, "Wait, do this first.")) == {mistral["model"]}
    assert not provider.refusals
    assert all(b.usage.cache_read >= a.usage.prompt for a, b in pairwise(provider.ledger))


@pytest.mark.parametrize(
    ("asked", "model", "url"),
    [
        (OPUS, "deepseek-v4-pro", "https://api.deepseek.com/anthropic"),
        (OPUS, "kimi-k2.5", "https://api.moonshot.ai/anthropic"),
        (CHAT, "deepseek-v4-pro", "https://api.deepseek.com/v1"),
        (CHAT, "kimi-k2.5", "https://api.moonshot.ai/v1"),
        (GPT, "deepseek-v4-flash", "https://api.deepseek.com/v1"),
    ],
)
def test_a_target_that_wants_its_reasoning_back_goes_on_when_the_agent_has_none(asked, model, url, wire, provider):
    replies = cycle([Say("Looking.", None, [("read", {"path": "a"})]), Say("Done.")])
    provider.script = lambda seen: next(replies)
    target = {"model": model, "dialect": asked.dialect, "url": url, "key_env": SPARE["key_env"]}
    agent = shifting(wire, rule("true", "it"), targets={"it": target})
    agent.run(asked, "Start.")
    agent.run(asked, "Again.")

    assert [(entry.model, entry.status) for entry in provider.ledger] == [(model, 200)] * 4
    assert len(provider.ledger[-1].calls) == 2
    assert all(b.usage.cache_read >= a.usage.prompt for a, b in pairwise(provider.ledger))
