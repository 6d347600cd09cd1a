"""An agent whose own model is out of quota, so that each request falls back to a target of another dialect."""

import json
from itertools import pairwise, permutations

import pytest

from tests.double.exchange import Answer
from tests.simulated import TARGETS, Agent, Habits
from tests.simulated.dialects import DIALECTS as AGENT_DIALECTS
from tests.simulated.streams import read_events

KEY = "sk-spare-0123456789"
HOMES = {"anthropic": "opus", "chat": "openrouter", "responses": "gpt", "gemini": "gemini"}
HOMES = {dialect: TARGETS[name] for dialect, name in HOMES.items()}
SPARES = {
    "anthropic": {"model": "claude-sonnet-5-6", "url": "https://api.anthropic.com"},
    "chat": {"model": "kimi-k2.5", "url": "https://api.moonshot.ai/v1"},
    "responses": {"model": "gpt-5.4-mini", "url": "https://api.openai.com/v1"},
    "gemini": {"model": "gemini-3.8-flash", "url": "https://generativelanguage.googleapis.com"},
}
DEEPSEEK = {"model": "deepseek-v4-pro", "url": "https://api.deepseek.com"}
MISTRAL = {"model": "mistral-large-latest", "url": "https://api.mistral.ai/v1"}
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
in_every_pair = pytest.mark.parametrize(("client", "other"), list(permutations(HOMES, 2)))


def besides(dialect, name="other"):
    return pytest.mark.parametrize(name, [each for each in HOMES if each != dialect])


def settings_for(dialect, **target):
    spare = {**SPARES[dialect], "dialect": dialect, "key_env": "SPARE_KEY", **target}
    return {"targets": {"spare": spare}, "fallback": [{"use": "spare"}]}


def stream(*events, cut=False):
    """A target's reply, one event to a chunk."""
    chunks = [b"data: %s\n\n" % (each if isinstance(each, bytes) else json.dumps(each).encode()) for each in events]
    return Answer(200, {"content-type": "text/event-stream"}, chunks, cut=cut)


def chat_chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def chat_piece(arguments, name=None, **beside):
    return chat_chunk(tool_calls=[{**beside, "function": {"name": name, "arguments": arguments}}])


def gemini_chunk(*parts, finish=None):
    return {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish}]}


class Shifted:
    def __init__(self, wire, client, other, habits=None, **target):
        self.wire, self.provider, self.home = wire, wire.provider, HOMES[client]
        wire.restart(shift=settings_for(other, **target))
        self.outage = self.provider.outage("quota", self.home.model)
        self.agent = Agent(wire.send, habits or Habits(session_header="x-session-id"))

    @property
    def seen(self):
        """The ledger's entries for the target."""
        return [entry for entry in self.provider.ledger if entry.model != self.home.model]

    @property
    def sent(self):
        """The last body that the target got. It must have taken every one."""
        assert [entry.refusal for entry in self.seen if entry.refusal and not entry.outage] == []
        return self.seen[-1].body

    def run(self, prompt="Please look.", **options):
        outcomes = self.agent.run(self.home, prompt, **options)
        assert outcomes[-1].ok, outcomes[-1].body
        return outcomes

    def step(self, **options):
        if self.agent.awaits_prompt:
            self.agent.prompt("Please look.")
        return self.agent.step(self.home, **options)

    def post(self, *, streams=False, headers=None, **fields):
        """The agent's next request with these fields in place of its own. None removes one."""
        if self.agent.awaits_prompt:
            self.agent.prompt("Please look.")
        url, own, body = self.agent.request(self.home, stream=streams)
        body = {key: value for key, value in (json.loads(body) | fields).items() if value is not None}
        self.status, self.headers, self.raw = self.wire.send(
            "POST", url, own | (headers or {}), json.dumps(body).encode()
        )
        return events_in(self.raw) if "event-stream" in self.headers["content-type"] else json.loads(self.raw)

    def turn(self):
        """What the agent makes of the last reply to `post`."""
        return AGENT_DIALECTS[self.home.dialect].read(read_events(self.headers, self.raw))


def events_in(raw):
    return [json.loads(line[6:]) for line in raw.splitlines() if line.startswith(b"data: {")]


def unmarked(raw):
    return raw.replace(b',"cache_control":{"type":"ephemeral"}', b"")


def assert_grows(entries):
    """Each request begins with the bytes of the one before, but for cache markers and the closing brackets."""
    bodies = [unmarked(entry.raw) for entry in entries]
    assert len(bodies) > 1
    for before, after in pairwise(bodies):
        assert after.startswith(before[:-2])
