"""The agent against the double, with no proxy between them."""

import json
import random
import re
from itertools import pairwise, permutations

import pytest

from tests.double import Provider, work_then_answer
from tests.simulated import LOOKALIKES, TARGETS, Agent, Habits

every_target = pytest.mark.parametrize("target", (TARGETS | LOOKALIKES).values(), ids=TARGETS | LOOKALIKES)


@every_target
def test_one_model_is_accepted_and_cached_whatever_the_habits(target):
    for seed in range(8):
        rng = random.Random(seed)
        provider = Provider(work_then_answer(parallel=2, ids=rng.choice(["unique", "none"])), seed=seed)
        provider.strict_template_hosts.add(target.host)
        provider.compress = rng.choice([None, "gzip", "br", "zstd"])
        agent = Agent(provider.send, Habits.random(rng))
        outcomes = agent.run(target, "first") + agent.run(target, "second", stream=False, max_steps=1)
        outcomes += agent.run(target, "a prompt inside a tool loop")

        assert provider.refusals == []
        assert all(outcome.ok for outcome in outcomes)
        assert len(provider.ledger[-1].calls) >= 8
        for earlier, later in pairwise(provider.ledger):
            assert later.usage.cache_read == earlier.usage.prompt
            assert later.foreign_calls == []


@every_target
def test_streamed_and_plain_replies_read_the_same(target):
    def first_turn(stream):
        agent = Agent(Provider(work_then_answer(parallel=2), seed=1).send)
        turn = agent.run(target, "go", stream=stream, max_steps=1)[0].turn
        return turn.text, turn.thought, [(call.id, call.name, call.args) for call in turn.calls]

    assert first_turn(stream=True) == first_turn(stream=False)


def test_a_direct_handoff_shows_foreign_calls_and_is_refused_where_reasoning_is_signed():
    for first, second in permutations(TARGETS.values(), 2):
        provider = Provider()
        agent = Agent(provider.send)
        agent.run(first, "go", max_steps=1)
        agent.step(second)

        entry = provider.ledger[-1]
        assert len(entry.foreign_calls) == 1, (first, second)
        if agent.history[1].thought and second.dialect not in {"chat", "ollama"}:
            assert entry.refusal.rule in {"A25", "R9", "G14", "G17"}, (first, second)


@every_target
def test_an_interrupted_reply_is_discarded(target):
    provider = Provider(work_then_answer(cut_after=300))
    agent = Agent(provider.send)

    assert not agent.run(target, "go")[0].ok
    assert len(agent.history) == 1


def test_a_fork_and_a_rewind_leave_the_original_alone():
    target = TARGETS["opus"]
    agent = Agent(Provider().send, Habits(session_header="x-session-id"))
    outcomes = agent.run(target, "go")
    fork = agent.fork()
    fork.rewind(2)

    assert fork.request(target)[2] == outcomes[1].sent
    assert fork.request(target)[1] != agent.request(target)[1]
    assert len(agent.history) == 4


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ("keep", "functions.read:0"),
        ("clean", "functions_read_0"),
        ("suffix", "functions_read_0_call_"),
        ("replace", "[0-9a-f]{9}$"),
    ],
)
def test_foreign_ids_are_mangled(ids, expected):
    agent = Agent(Provider(work_then_answer(ids="kimi")).send, Habits(ids=ids))
    agent.run(TARGETS["kimi"], "go", max_steps=1)

    assert re.match(expected, json.loads(agent.request(TARGETS["opus"])[2])["messages"][1]["content"][-1]["id"])
