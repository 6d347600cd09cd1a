"""A conversation that began without wireprune is refused, and the same request then succeeds."""

from tests.simulated import TARGETS, Agent

OPUS, GEMINI = TARGETS["opus"], TARGETS["gemini"]


def stuck(provider, client):
    agent = Agent(provider.send)
    agent.run(GEMINI, "Start.")
    agent.prompt("Go on.")
    assert agent.step(OPUS).status == 400
    agent.send = client.send
    provider.ledger.clear()
    return agent


def test_the_agent_never_sees_the_refusal(provider, proxy, client):
    agent = stuck(provider, client)

    assert all(outcome.ok for outcome in agent.run(OPUS))
    assert [entry.status for entry in provider.ledger] == [400, 200, 200, 200]
    proxy.wait_for_output("refused the history, so wireprune treated the turns that it had not recorded as")
    assert provider.ledger[2].usage.cache_read >= provider.ledger[1].usage.prompt
    assert agent.run(GEMINI, "And back.")[-1].ok
    assert not provider.ledger[-1].foreign_calls


def test_when_no_repair_helps_the_agent_gets_the_first_refusal(provider, client):
    agent = stuck(provider, client)
    provider.add_rule(lambda _: True, "Nope.")

    outcome = agent.step(OPUS)

    assert outcome.status == 400
    assert provider.ledger[0].refusal.message.encode() in outcome.body
    assert len({entry.refusal.message for entry in provider.ledger}) == 2


def test_an_unknown_refusal_gets_the_same_bytes_and_then_other_views(provider, client):
    agent = Agent(client.send)
    agent.run(GEMINI, "Start.")
    provider.ledger.clear()
    provider.add_rule(lambda exchange: "[result of" in str(exchange.body), "Nope.")
    agent.prompt("Go on.")

    assert agent.step(OPUS).ok
    assert [entry.status for entry in provider.ledger] == [400, 400, 200]
    assert provider.ledger[0].raw == provider.ledger[1].raw != provider.ledger[2].raw
