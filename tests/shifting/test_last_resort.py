from tests.rig.cast import OPUS
from tests.shifting.cast import A, B, shifting


def during_a_cooldown(wire, provider, times):
    agent = shifting(wire, fallback=[{"from": A, "use": ["mid"]}])
    agent.prompt("Start.")
    provider.outage("overload", model=A, times=times, in_stream=True)
    assert agent.step(OPUS).ok
    provider.outage("overload", model=B)
    return agent.step(OPUS)


def test_the_asked_model_is_tried_though_it_is_cooling_down(wire, provider):
    assert during_a_cooldown(wire, provider, times=1).ok
    assert [entry.model for entry in provider.ledger] == [A, B, B, A]


def test_if_it_fails_again_the_agent_gets_its_error(wire, provider):
    outcome = during_a_cooldown(wire, provider, times=None)
    assert (outcome.status, outcome.ok) == (200, False) and b"overloaded_error" in outcome.body
    assert [entry.model for entry in provider.ledger] == [A, B, B, A]
