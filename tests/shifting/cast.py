"""Shorthand for tests of shifts."""

import time

from tests.rig.cast import OPUS, SONNET
from tests.simulated import LOOKALIKES, Agent, Habits
from wireprune.support import uptime

DEEPSEEK = LOOKALIKES["deepseek-anthropic"]
AGENT_KEY, SPARE_KEY = "dummy-key", "sk-spare-0123456789"
MID = {"model": SONNET.model, "dialect": "anthropic"}
SMALL = {"model": "claude-haiku-5-5", "dialect": "anthropic"}
SPARE = {
    "model": DEEPSEEK.model,
    "dialect": "anthropic",
    "url": "https://api.deepseek.com/anthropic",
    "key_env": "SPARE_KEY",
    "key_header": "x-api-key",
}
TARGETS = {"mid": MID, "small": SMALL, "spare": SPARE}
A, B, C, D = OPUS.model, SONNET.model, SMALL["model"], DEEPSEEK.model


def rule(when, use="mid", name="the rule", **more):
    return {"name": name, "when": when, "use": use, **more}


def shifting(wire, *rules, session="x-session-id", targets=TARGETS, headers=None, **settings):
    """Restarts with these rules, and gives an agent. It adds `headers` as they stand at each request."""
    wire.restart(shift={"targets": targets, "rules": list(rules), **settings})
    extra = {} if headers is None else headers
    return Agent(
        lambda method, url, own, body: wire.send(method, url, own | extra, body), Habits(session_header=session)
    )


def served(provider, agent, target=OPUS, prompt="Go on."):
    """The model that got each request of one prompt, which must have been answered."""
    start = len(provider.ledger)
    outcomes = agent.run(target, prompt)
    assert outcomes[-1].ok, outcomes[-1].body
    assert [entry.foreign_calls for entry in provider.ledger[start:] if entry.foreign_calls] == []
    return [entry.model for entry in provider.ledger[start:]]


def let_pass(monkeypatch, minutes):
    now, up = time.time, uptime.seconds
    monkeypatch.setattr(uptime, "seconds", lambda: up() + minutes * 60)
    monkeypatch.setattr(time, "time", lambda: now() + minutes * 60)
