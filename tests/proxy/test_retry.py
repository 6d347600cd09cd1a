"""A conversation that began without wireprune is refused, and the same request then succeeds."""

import pytest

from tests.rig import Client, mitmdump, wireprune_serve
from tests.rig.wire import FOLLOWS_307
from tests.simulated import TARGETS, Agent

OPUS, GEMINI = TARGETS["opus"], TARGETS["gemini"]


def stuck(provider, client, user_agent="some-agent/1.0"):
    agent = Agent(provider.send)
    agent.run(GEMINI, "Start.")
    agent.prompt("Go on.")
    assert agent.step(OPUS).status == 400
    agent.send = lambda method, url, headers, body: client.send(method, url, headers | {"user-agent": user_agent}, body)
    provider.ledger.clear()
    return agent


def test_an_agent_that_follows_redirects_gets_one(provider, client):
    agent = stuck(provider, client, FOLLOWS_307)

    redirect = agent.step(OPUS)

    assert (redirect.status, redirect.headers["location"]) == (307, "/v1/messages")
    assert agent.run(OPUS)[-1].ok
    assert [entry.status for entry in provider.ledger] == [400, 200, 200, 200]


def test_any_other_agent_never_sees_the_refusal(provider, proxy, client):
    agent = stuck(provider, client)

    assert all(outcome.ok for outcome in agent.run(OPUS))
    assert [entry.status for entry in provider.ledger] == [400, 200, 200, 200]
    assert "refused the history, so wireprune treated history that it had not recorded as foreign" in proxy.output
    assert provider.ledger[2].usage.cache_read >= provider.ledger[1].usage.prompt
    assert agent.run(GEMINI, "And back.")[-1].ok
    assert not provider.ledger[-1].foreign_calls


def test_the_buffered_retry_works_in_mitmdump(provider, server, tmp_path):
    with mitmdump(tmp_path, server=server) as proxy, Client(proxy) as client:
        assert stuck(provider, client).step(OPUS).ok
    assert [entry.status for entry in provider.ledger] == [400, 200]


def test_the_buffered_retry_works_in_reverse_mode(provider, server, tmp_path):
    with wireprune_serve(tmp_path, "--mode", f"reverse:{server.url}") as proxy, Client() as client:
        assert stuck(provider, client).step(OPUS._replace(host=f"127.0.0.1:{proxy.port}", scheme="http")).ok
    assert [entry.status for entry in provider.ledger] == [400, 200]


@pytest.mark.parametrize("user_agent", [FOLLOWS_307, "some-agent/1.0"])
def test_with_no_cure_the_agent_gets_the_first_refusal(user_agent, provider, client):
    agent = stuck(provider, client, user_agent)
    provider.add_rule(lambda _: True, "Nope.")

    while (outcome := agent.step(OPUS)).status == 307:
        pass

    assert outcome.status == 400
    assert provider.ledger[0].refusal.message.encode() in outcome.body
    assert len({entry.refusal.message for entry in provider.ledger}) == 2


def test_the_buffered_retry_climbs_several_rungs(provider, client):
    agent = Agent(lambda method, url, headers, body: client.send(method, url, headers, body))
    agent.run(GEMINI, "Start.")
    provider.ledger.clear()
    provider.add_rule(lambda exchange: "[result of" in str(exchange.body), "Nope.")

    assert agent.run(OPUS, "Go on.")[-1].ok
    assert [entry.status for entry in provider.ledger] == [400, 400, 200, 200, 200]
