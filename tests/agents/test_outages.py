"""Claude Code, Codex and pi each finish a task on a second host, through each way in which the first can fail."""

from dataclasses import replace

import pytest

from tests.agents.agents import CLAUDE_CODE, CODEX, PI
from tests.agents.test_shifting import SPARE, SPARE_FOR_MESSAGES, SPARE_HOST, SPARE_KEY, ask, asked_by

CASES = [
    (CLAUDE_CODE, SPARE_FOR_MESSAGES),
    (CODEX, SPARE | {"dialect": "responses", "url": f"https://{SPARE_HOST}"}),
    (PI, SPARE_FOR_MESSAGES),
]
OUTAGES = {
    "500": ("server", {}),
    "stall": ("stall", {"after_events": 1}),
    "error-in-stream": ("server", {"in_stream": True, "after_events": 1}),
}
each_agent = pytest.mark.parametrize(
    ("agent", "target"),
    [(replace(agent, variables={**agent.variables, "SPARE_KEY": SPARE_KEY}), target) for agent, target in CASES],
    ids=[agent.name for agent, _ in CASES],
)


@each_agent
@pytest.mark.parametrize(("kind", "how"), OUTAGES.values(), ids=OUTAGES)
def test_through_a_failure_inside_a_tool_loop(conversation, agent, target, kind, how):
    conversation.provider.outage(kind, model=asked_by(agent), at_step=2, **how)

    _, requests = ask(conversation, target, fallback=[{"use": ["other"]}], timeout=4)

    assert [model for model, _ in requests] == [asked_by(agent)] * 3 + [target["model"]] * 2


@each_agent
def test_through_a_dead_host(conversation, agent, target, monkeypatch):
    monkeypatch.setattr(conversation.server, "dead_hosts", {"api.anthropic.com", "api.openai.com", "chatgpt.com"})

    output, requests = ask(conversation, target, fallback=[{"use": ["other"]}])

    assert requests == [(target["model"], 200)] * 4
    assert "no connection" in output
