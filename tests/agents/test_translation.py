"""Each agent works through a model of another dialect, comes home, and then goes on without wireprune."""

import json
import re
from dataclasses import replace
from itertools import pairwise

import pytest

from tests.agents.agents import CLAUDE_CODE, CODEX, CODEX_OVER_HTTP, GEMINI_CLI, KEYS
from tests.agents.conversation import is_whole, text_of
from tests.rig.dialect_targets import ELSEWHERE, KEY, KEY_VARIABLE, setting_for, turns_with_reasoning

HOMES = [(CLAUDE_CODE, "anthropic"), (CODEX, "responses"), (CODEX_OVER_HTTP, "responses"), (GEMINI_CLI, "gemini")]
CASES = [
    (replace(agent, variables={**agent.variables, KEY_VARIABLE: KEY}), dialect)
    for agent, home in HOMES
    for dialect in ELSEWHERE
    if dialect != home
]
SECOND_PROMPT_ONLY = [{"name": "away", "when": "turns == 1", "use": "other", "revert": True}]


def options_for(conversation, target, **shift):
    config = conversation.home / "config.json"
    config.write_text(json.dumps({"shift": {"targets": {"other": setting_for(target)}, **shift}}))
    conversation.provider.keys[target.host] = KEY
    return ["--config", config]


def check_the_stay(conversation, target, leg, listings):
    """The target had these commands run, and read their output. Returns its requests."""
    provider = conversation.provider
    requests = [entry for entry in provider.ledger if entry.host == target.host]
    assert leg.answered, leg.output
    assert [(entry.dialect, entry.status) for entry in requests] == [(target.dialect, 200)] * (len(listings) + 1)
    assert [len(entry.calls) for entry in requests] == list(range(len(listings) + 1))
    assert all(is_whole(listing, text_of(requests[-1])) for listing in listings)
    assert all(later.usage.cache_read >= earlier.usage.prompt for earlier, later in pairwise(requests))
    assert turns_with_reasoning(requests[-1]) == len(listings)
    saved = conversation.saved_history()
    assert listings[-1].command in saved
    assert [thought for host, thought in conversation.model.thoughts if host == target.host and thought in saved] == []
    assert provider.hosts_that_saw(KEY) == {target.host}
    assert not any(target.host in provider.hosts_that_saw(key) for key in KEYS.values())
    return requests


def check_only_its_own_later_thinking_is_refused(provider, refused, listings):
    """Claude binds its thinking to the history that it read, and once home it read the pruned one (A20)."""
    assert [refusal.rule for refusal in provider.refusals] == ["A20"]
    place = int(re.match(r"messages\.(\d+)", refused.refusal.message)[1])
    until_then = refused.body | {"messages": refused.body["messages"][:place]}
    assert all(listing.command in json.dumps(until_then) for listing in listings)
    assert provider.would_refuse(refused.url, refused.headers, until_then) is None


@pytest.mark.parametrize(("agent", "dialect"), CASES)
def test_away_by_a_rule_then_home_then_without_wireprune(conversation, agent, dialect):
    provider, model, target = conversation.provider, agent.models[0], ELSEWHERE[dialect]
    options = options_for(conversation, target, rules=SECOND_PROMPT_ONLY)

    first = conversation.ask(model, options=options)
    assert first.answered, first.output
    assert any(entry.over_websocket for entry in first.requests) == (agent.name == CODEX.name)

    away = conversation.ask(model, listings=2, options=options)
    check_the_stay(conversation, target, away, away.listings)
    assert away.requests == []

    back = conversation.ask(model, options=options)
    assert back.answered, back.output
    assert [call.args for call in back.requests[0].calls] == [call.args for call in first.requests[-1].calls]
    assert is_whole(first.listings[0], text_of(back.requests[0]))
    assert away.listings[-1].lines[-1] in text_of(back.requests[0])
    assert [call for entry in provider.ledger for call in entry.foreign_calls] == []
    assert provider.refusals == []

    alone = conversation.ask_without_wireprune(model)
    assert alone.answered, alone.output
    assert len(alone.requests[0].foreign_calls) == len(away.listings)
    if agent.name == CLAUDE_CODE.name:
        check_only_its_own_later_thinking_is_refused(provider, alone.requests[0], away.listings)
    else:
        assert provider.refusals == []


@pytest.mark.parametrize(("agent", "dialect"), [*CASES[:4], CASES[-1]])
def test_away_by_an_outage_inside_a_tool_loop_then_without_wireprune(conversation, agent, dialect):
    provider, model, target = conversation.provider, agent.models[0], ELSEWHERE[dialect]
    outage = provider.outage("quota", model=model, at_step=1)

    away = conversation.ask(model, listings=3, options=options_for(conversation, target, fallback=[{"use": "other"}]))
    check_the_stay(conversation, target, away, away.listings[1:])
    assert f"shift from {model} to {target.model}" in away.output

    outage.clear()
    alone = conversation.ask_without_wireprune(model)
    assert alone.answered, alone.output
    assert len(alone.requests[0].foreign_calls) == 2
    assert provider.refusals == []
