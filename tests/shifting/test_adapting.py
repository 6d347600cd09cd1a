import json
from dataclasses import replace
from itertools import cycle, pairwise
from urllib.parse import urlsplit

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


def vendor(model, url):
    return {"model": model, "dialect": "chat", "url": url, "key_env": SPARE["key_env"]}


each_vendor = pytest.mark.parametrize(
    "target",
    [vendor("deepseek-v4-pro", "https://api.deepseek.com/v1"), vendor("kimi-k2.5", "https://api.moonshot.ai/v1")],
    ids=["deepseek", "kimi"],
)


def directly(target):
    return CHAT._replace(model=target["model"], host=urlsplit(target["url"]).hostname)


@each_vendor
def test_reasoning_that_the_agent_strips_from_an_answered_turn_is_filled_until_it_is_back(target, wire, provider):
    agent = shifting(wire, targets={"it": target}, fallback=[{"use": "it"}])
    agent.habits = replace(agent.habits, foreign_thinking="drop")
    provider.say(Say("Looking.", "First thought.", [("read", {"path": "a"})]))
    agent.run(directly(target), "Start.")
    length = len(agent.history)
    provider.outage("overload", model=CHAT.model)

    assert served(provider, agent, CHAT)[-1] == target["model"]
    assert "First thought." not in json.dumps(wire.sent)
    wire.restart()
    del agent.history[length:]
    agent.run(directly(target), "Again.", max_steps=1)
    assert "First thought." in json.dumps(wire.sent)
    assert not provider.refusals


def test_a_turn_that_was_answered_with_no_reasoning_is_not_filled_later(wire, provider):
    target = vendor("deepseek-v4-pro", "https://api.deepseek.com/v1")
    shifting(wire, targets={"it": target}, fallback=[{"use": "it"}])
    provider.outage("overload", model=CHAT.model)
    messages = [{"role": role, "content": f"Said by the {role}."} for role in ("user", "assistant", "user")]
    request = {"messages": messages, "thinking": {"type": "disabled"}}
    headers = {"x-session-id": "one", "authorization": "Bearer dummy-key"}
    wire.post(f"{target['url']}/chat/completions", request | {"model": target["model"]}, headers)
    answered = wire.sent["messages"]
    tools = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]
    wire.post(f"https://{CHAT.host}/v1/chat/completions", request | {"model": CHAT.model, "tools": tools}, headers)

    assert (provider.ledger[2].model, provider.ledger[2].body["messages"]) == (target["model"], answered)


@each_vendor
def test_reasoning_under_a_gateways_name_goes_to_its_vendor_under_the_vendors(target, wire, provider):
    agent = shifting(wire, rule("true", "it"), targets={"it": target})
    provider.say(Say("Looking.", "First thought.", [("read", {"path": "a"})]))
    agent.run(CHAT._replace(model=f"openai/{CHAT.model}", host="openrouter.ai"), "Start.")

    turn = next(message for message in wire.sent["messages"] if message["role"] == "assistant")
    assert (turn["reasoning_content"], turn.get("reasoning")) == ("First thought.", None)
    assert not provider.refusals


@each_vendor
def test_a_turn_that_was_answered_in_translation_is_filled_in_the_targets_own_dialect(target, wire, provider):
    agent = shifting(wire, targets={"it": target}, fallback=[{"use": "it"}])
    provider.script = lambda seen: Say(f"Answer {len(provider.ledger)}.", "A thought.")
    agent.habits = replace(agent.habits, foreign_thinking="drop")
    for asked in (OPUS, CHAT):
        provider.outage("overload", model=asked.model)
    for asked in (OPUS, OPUS, CHAT):
        assert served(provider, agent, asked)[-1] == target["model"]

    assert not provider.refusals
