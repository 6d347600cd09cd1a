"""Translating only a history's new end gives byte for byte what translating all of it does."""

import json
import random

import pytest

from tests.double import work_then_answer
from tests.simulated import Habits
from tests.translation.shifted import in_every_pair
from wireprune.translation import prefixes, requests
from wireprune.wire import body as bodies


@pytest.fixture
def skipped(monkeypatch):
    """Checks each translation against a cold one. Gives the bytes of history that each warm one left unread."""
    translate, entries_from, offsets, found = requests.RequestTranslator.translate, bodies.entries_from, [], []

    def both(self, pruned, *arguments, **options):
        warm = translate(self, pruned, *arguments, **options)
        found.append(offsets[-1] - pruned.start)
        cold = translate(requests.RequestTranslator(self._store), pruned, *arguments, **options)
        assert (warm.body, warm.left_out, warm.has_reasoning) == (cold.body, cold.left_out, cold.has_reasoning)
        return warm

    monkeypatch.setattr(requests.RequestTranslator, "translate", both)
    monkeypatch.setattr(bodies, "entries_from", lambda raw, at: offsets.append(at) or entries_from(raw, at))
    return found


@in_every_pair
def test_through_steps_rewinds_forks_and_new_tools(shifted, skipped, monkeypatch, client, other):
    monkeypatch.setattr(prefixes, "_MAX_SEGMENTS", 3)
    rng = random.Random(f"{client} {other}")
    pair = shifted(client, other, Habits.random(rng))
    pair.provider.script = work_then_answer(steps=3, parallel=2)
    for _ in range(30):
        match rng.randrange(12):
            case 0:
                pair.agent.rewind(rng.randrange(1, 5))
            case 1:
                pair.agent = pair.agent.fork()
            case 2:
                pair.agent.tools = ("read", f"tool{rng.randrange(3)}")
        assert pair.step(stream=rng.random() < 0.7).ok
    assert sum(map(bool, skipped)) >= 8


def test_moving_cache_markers_dont_cost_the_prefix(shifted, skipped):
    pair = shifted("anthropic", "chat", Habits(cache_markers=True, system_messages=True))
    for _ in range(12):
        pair.step()
    assert all(skipped[6:])


def test_white_space_may_follow_a_prefix_that_was_kept_without_any(shifted, skipped):
    """A repair can give back the agent's own spacing where an earlier view had none."""
    pair, said = shifted("anthropic", "chat"), b'{"role":"assistant"'
    pair.provider.script = work_then_answer(steps=9)
    for _ in range(7):
        pair.step()
    url, headers, body = pair.agent.request(pair.home)
    compact = json.dumps(json.loads(body), separators=(",", ":")).encode()

    for later_turns in range(1, 5):
        before, *after = compact.rsplit(said, later_turns)
        for each in (compact, before + b" " + said + said.join(after)):
            assert pair.wire.send("POST", url, headers, each)[0] == 200
            assert pair.provider.ledger[-1].dialect == "chat"


def test_the_cache_is_bounded(shifted, monkeypatch):
    monkeypatch.setattr(prefixes, "MAX_BYTES", 20_000)
    pair = shifted("anthropic", "chat")
    for number in range(5):
        pair.agent.history = []
        pair.run(f"Task {number}. " * 1000)
        pair.run()
    kept = pair.wire.runtime.gateway.translations._requests._prefixes._kept
    assert 0 < sum(len(segment.sent) for prefix in kept for segment in prefix.segments) <= 20_000
