"""Random conversations, switches, agents' habits, restarts and changes of settings, against the strict double."""

import json
import os
import random
import shutil

import pytest

from tests.double import Provider, work_then_answer
from tests.rig import Wire
from tests.rig.cast import EARLIER, in_every_dialect
from tests.rig.chance import TOOLS, random_model, random_settings, random_tool, take_user_turn
from tests.rig.promises import Judge
from tests.simulated import LOOKALIKES, TARGETS, Agent, Habits

SEEDS = range(int(os.environ.get("WIREPRUNE_SEEDS", 110)))
STEPS = 24


def converse(seed, folder, *, shortcuts=True):
    """Yields each step once it is taken."""
    rng = random.Random(seed)
    provider = Provider(random_model(rng), seed=seed)
    wire = Wire(provider, folder, shortcuts=shortcuts, **random_settings(rng))
    everyone = list((TARGETS | LOOKALIKES).values())
    cast = [everyone[seed % len(everyone)], *rng.sample(everyone, rng.choice([1, 1, 2, 3]))]
    agent = Agent(wire.send, Habits.random(rng), run_tool=random_tool(rng), tools=TOOLS, session_id=f"s{seed}")
    target, has_been_native = cast[0], False
    for number in range(STEPS):
        chance = rng.random()
        if chance < 0.05:
            wire.restart(**random_settings(rng))
        elif chance < 0.10:
            agent.rewind(rng.randint(1, 3))
        elif chance < 0.13:
            agent = agent.fork(f"s{seed}-{number}")
        elif chance < 0.17:
            provider.fail(529, "Overloaded")
        if rng.random() < 0.3:
            target = rng.choice(cast)
        take_user_turn(rng, agent, number)
        asked = len(provider.ledger)
        outcome = agent.step(target, stream=rng.random() < 0.7)
        has_been_native |= wire.settings["style"] == "native"
        yield (
            agent,
            target,
            outcome,
            has_been_native,
            provider.ledger[asked],
        )  # The first try, so that a repair hides nothing.
    wire.close()


@pytest.mark.parametrize("seed", SEEDS)
def test_every_promise_holds(seed, tmp_path):
    judge = Judge()
    for agent, target, outcome, has_been_native, entry in converse(seed, tmp_path):
        assert not judge.broken(agent, target, outcome, entry, may_keep_calls=has_been_native), entry.refusal
        given = json.loads(outcome.sent)
        assert _outside_history(entry.body) == _outside_history(given)


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_remembering_the_answered_prefix_changes_nothing(seed, tmp_path):
    quick = [entry.raw for *_, entry in converse(seed, tmp_path / "state")]
    shutil.rmtree(tmp_path / "state")

    assert quick == [entry.raw for *_, entry in converse(seed, tmp_path / "state", shortcuts=False)]


@pytest.mark.parametrize("style", ["inline", "record", "native"])
@in_every_dialect()
def test_only_the_end_of_a_history_is_read_again(target, style, provider):
    wire, read = Wire(provider, style=style), []
    provider.script = work_then_answer(steps=12, text="Looking.")
    agent = Agent(wire.send, Habits(cache_markers=True))
    agent.run(EARLIER, "Start.")
    wire.runtime.observe = lambda _flow, prepared, _exchange: read.append(len(prepared.attribution.turns))
    agent.run(target, "Go on.")

    assert read[0] == 13
    assert max(read[3:]) <= 3


def _outside_history(body):
    inner = body.get("request", body)
    return [(key, value) for key, value in inner.items() if key not in ("messages", "input", "contents")]
