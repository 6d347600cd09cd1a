"""Each agent finishes its task under `wireprune run` while a rule or a fallback changes its model."""

import json
from dataclasses import replace

import pytest

from tests.agents.agents import CLAUDE_CODE, CODEX, GEMINI_CLI, KEYS, OH_MY_PI, OPENCODE, PI

SPARE_KEY, SPARE_HOST = "sk-dummy-key-for-the-spare-host", "api.deepseek.com"
SPARE = {"model": "deepseek-v4-pro", "key_env": "SPARE_KEY"}
SPARE_FOR_MESSAGES = SPARE | {
    "dialect": "anthropic",
    "url": f"https://{SPARE_HOST}/anthropic",
    "key_header": "x-api-key",
}
OLDER_CLAUDE = {"model": "claude-haiku-4-5", "dialect": "anthropic"}
CASES = [
    (CLAUDE_CODE, {"model": "claude-sonnet-5-6", "dialect": "anthropic"}),
    (CODEX, {"model": "gpt-6.3-astra", "dialect": "responses"}),
    (GEMINI_CLI, {"model": "gemini-3-flash-preview", "dialect": "gemini"}),
    (PI, OLDER_CLAUDE),
    (OH_MY_PI, OLDER_CLAUDE),
    (OPENCODE, {"model": "gpt-5.4-mini", "dialect": "responses"}),
    (CLAUDE_CODE, SPARE_FOR_MESSAGES),
    (PI, SPARE_FOR_MESSAGES),
    (CODEX, SPARE | {"dialect": "responses", "url": f"https://{SPARE_HOST}"}),
]
each_case = pytest.mark.parametrize(
    ("agent", "target"),
    [(replace(agent, variables={**agent.variables, "SPARE_KEY": SPARE_KEY}), target) for agent, target in CASES],
    ids=[agent.name + "-elsewhere" * ("url" in target) for agent, target in CASES],
)


def ask(conversation, target, **shift):
    """What the agent printed, and the model and status of each request for a turn."""
    config = conversation.home / "config.json"
    config.write_text(json.dumps({"shift": {"targets": {"other": target}, **shift}}))
    provider, start = conversation.provider, len(conversation.provider.ledger)
    provider.keys[SPARE_HOST] = SPARE_KEY

    leg = conversation.ask(conversation.agent.models[0], listings=3, options=["--config", config])

    assert leg.answered, leg.output
    assert [call for entry in provider.ledger for call in entry.foreign_calls] == []
    assert provider.hosts_that_saw(SPARE_KEY) <= {SPARE_HOST}
    # oh-my-pi asks DeepSeek for its models, with the key that it has for DeepSeek.
    others = (key for name, key in KEYS.items() if name != "DEEPSEEK_API_KEY")
    assert not any(SPARE_HOST in provider.hosts_that_saw(key) for key in others)
    assert all(entry.keys == {SPARE_KEY} for entry in provider.ledger if entry.host == SPARE_HOST)
    turns = [entry for entry in provider.ledger[start:] if not entry.is_count and _is_for_a_turn(entry.body)]
    return leg.output, [(entry.model, entry.status) for entry in turns]


def _is_for_a_turn(body):
    """A title has no tools. A delta may leave them out, and Codex declares them in its history."""
    has_tools = body.get("tools") or any(item.get("type") == "additional_tools" for item in body.get("input", ()))
    return body.get("generate") is not False and bool(
        has_tools or body.get("thread") or body.get("previous_response_id")
    )


def asked_by(agent):
    return agent.models[0].rpartition("/")[2]


@each_case
def test_through_a_rule(conversation, agent, target):
    rules = [{"name": "second", "when": "turns >= 1", "use": "other"}]

    _, before = ask(conversation, target, rules=rules)
    output, after = ask(conversation, target, rules=rules)

    assert before == [(asked_by(agent), 200)] * 4
    assert after == [(target["model"], 200)] * 4
    assert f"shift from {asked_by(agent)} to {target['model']}" in output
    assert conversation.provider.refusals == []


@each_case
def test_through_an_outage_inside_a_tool_loop(conversation, agent, target):
    is_claude = target["dialect"] == "anthropic"
    kind, status = ("overload", 529) if is_claude and "url" not in target else ("plan" if is_claude else "quota", 429)
    conversation.provider.outage(kind, model=asked_by(agent), at_step=2)

    output, requests = ask(conversation, target, fallback=[{"use": ["other"]}])

    assert requests == [(asked_by(agent), 200)] * 2 + [(asked_by(agent), status)] + [(target["model"], 200)] * 2
    assert f"shift from {asked_by(agent)} to {target['model']}" in output
