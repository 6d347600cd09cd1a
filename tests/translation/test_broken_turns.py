"""A target of another dialect gains from the repair of a broken turn."""

import pytest

from tests.double import work_then_answer
from tests.double.rules.broken_turns import refuse_broken_turns
from tests.simulated.breakage import BREAKS, CarelessAgent, CarelessHabits


@pytest.mark.parametrize("kind", BREAKS)
@pytest.mark.parametrize(("client", "other"), [("chat", "anthropic"), ("anthropic", "responses")])
def test_its_own_broken_turn_leaves_it_working(client, other, kind, shifted, wire, provider):
    provider.script = work_then_answer(steps=99, parallel=2)
    talk = shifted(client, other)
    agent = talk.agent = CarelessAgent(wire.send, CarelessHabits(session_header="x-session-id"))
    assert talk.step().ok
    agent.history[-1] = BREAKS[kind](agent.history[-1])
    refuse_broken_turns(provider)
    assert talk.step().ok
    provider.ledger.clear()

    assert talk.step().ok
    assert [entry.status for entry in talk.seen] == [200]
