"""Two replies that say the same."""

import pytest

from tests.double import Say
from tests.rig.cast import OPUS, text_on
from tests.simulated import TARGETS, Agent, Habits

KIMI = TARGETS["kimi"]


@pytest.mark.parametrize("order", [(OPUS, KIMI), (KIMI, OPUS)])
def test_unsigned_reasoning_is_not_taken_for_that_of_a_model_that_signed_its_own(order, wire, provider):
    provider.script = lambda seen: Say("Done.", f"Weighing {seen.token()}.")
    agent = Agent(wire.send)
    agent.prompt("Start.")
    branches = {target: agent.fork(agent.session_id) for target in order}
    for target, branch in branches.items():
        branch.step(target)
    branches[KIMI].run(OPUS, "Go on.")

    assert not provider.refusals
    assert "Weighing" not in text_on("assistant", wire.sent)


def test_a_signed_turn_is_not_taken_for_an_unsigned_one_elsewhere_in_the_session(wire, provider):
    provider.script = lambda seen: Say("Done.", f"Weighing {seen.token()}.")
    agent = Agent(wire.send, Habits(session_header="x-session-id"))
    agent.run(KIMI, "Start.")
    agent.rewind(2)
    agent.send = provider.send
    agent.run(OPUS, "Something else.")
    agent.send = wire.send

    assert agent.run(OPUS, "Go on.")[0].sent == provider.ledger[-1].raw
