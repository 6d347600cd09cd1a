"""A target of another dialect gains from the repair of a broken turn."""

import pytest

from tests.double import work_then_answer
from tests.double.rules.broken_turns import refuse_broken_turns
from tests.simulated.breakage import BREAKS, CarelessAgent, CarelessHabits
from tests.translation.shifted import Shifted


@pytest.mark.parametrize("kind", BREAKS)
@pytest.mark.parametrize(("client", "other"), [("chat", "anthropic"), ("anthropic", "responses")])
def test_its_own_broken_turn_leaves_it_working(client, other, kind, wire, provider):
    provider.script = work_then_answer(steps=99, parallel=2)
    shifted = Shifted(wire, client, other)
    agent = shifted.agent = CarelessAgent(wire.send, CarelessHabits(session_header="x-session-id"))
    assert shifted.step().ok
    agent.history[-1] = BREAKS[kind](agent.history[-1])
    refuse_broken_turns(provider)
    assert shifted.step().ok
    provider.ledger.clear()

    assert shifted.step().ok
    assert [entry.status for entry in shifted.seen] == [200]
