"""Claude Code survives an outage with `--fallback` alone, and no config file."""

from dataclasses import replace

import pytest

from tests.agents.agents import CLAUDE_CODE

KEYS = {"DEEPSEEK_API_KEY": "sk-dummy-key-for-deepseek", "GROQ_API_KEY": "gsk-dummy-key-for-groq"}


@pytest.fixture
def agent():
    return replace(CLAUDE_CODE, variables={**CLAUDE_CODE.variables, **KEYS})


@pytest.mark.parametrize(
    ("last", "host", "dialect"),
    [("ollama/qwen3", "127.0.0.1", "anthropic"), ("groq/openai/gpt-oss-120b", "api.groq.com", "chat")],
)
def test_the_second_fallback_finishes_the_task(conversation, last, host, dialect):
    provider, asked = conversation.provider, conversation.agent.models[0]
    conversation.agent.variables["OLLAMA_HOST"] = conversation.server.url
    provider.outage("plan", host="api.anthropic.com", at_step=1)
    provider.outage("quota", host="api.deepseek.com")
    options = ["--fallback", "deepseek/deepseek-v4-pro", "--fallback", last]

    leg = conversation.ask(asked, listings=3, options=options)

    assert leg.answered, leg.output
    assert (host, dialect, last.partition("/")[2]) in {(e.host, e.dialect, e.model) for e in provider.ledger}
    assert [call for entry in provider.ledger for call in entry.foreign_calls] == []
    assert provider.hosts_that_saw(KEYS["DEEPSEEK_API_KEY"]) == {"api.deepseek.com"}
