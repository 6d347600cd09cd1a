from tests.rig.cast import OPUS
from tests.shifting.cast import A, B, shifting


def after_an_error_in_a_stream(wire, provider, times):
    agent = shifting(wire, fallback=[{"from": A, "use": ["mid"]}])
    agent.prompt("Start.")
    provider.outage("overload", model=A, times=times, in_stream=True)
    assert not agent.step(OPUS).ok
    provider.outage("overload", model=B)
    return agent.step(OPUS, stream=False)


def test_the_asked_model_is_tried_though_it_failed_inside_the_last_attempts_stream(wire, provider):
    assert after_an_error_in_a_stream(wire, provider, times=1).ok
    assert [entry.model for entry in provider.ledger] == [A, B, A]


def test_if_it_fails_again_the_agent_gets_the_error(wire, provider):
    assert after_an_error_in_a_stream(wire, provider, times=None).status == 529
    assert [entry.model for entry in provider.ledger] == [A, B, A]
