"""What a test can ask of the double: rules of its own, outages and keys."""

import json

import pytest
from websockets.sync.client import connect

from tests.double import Provider, work_then_answer
from tests.double.outages import WORDED
from tests.simulated import LOOKALIKES, TARGETS, Agent

EVERYONE = TARGETS | LOOKALIKES
OPUS, SONNET = TARGETS["opus"], TARGETS["sonnet"]
every_target = pytest.mark.parametrize("target", EVERYONE.values(), ids=EVERYONE)


def has_results(exchange):
    return any(block.kind == "result" for block in exchange.blocks)


def statuses(outcomes):
    return [outcome.status for outcome in outcomes]


def last_frame(server, **fields):
    with connect(f"ws://127.0.0.1:{server.port}/v1/responses", proxy=None) as socket:
        socket.send(json.dumps({"type": "response.create", "model": "test", "input": "hello", **fields}))
        endings = {"response.completed", "response.failed", "error"}
        return next(event for event in map(json.loads, socket) if event["type"] in endings)


@every_target
@pytest.mark.parametrize("status", [400, 422])
def test_an_extra_rule_holds_until_it_is_removed(provider, target, status):
    rule = provider.add_rule(has_results, "No results here.", status)
    agent = Agent(provider.send)
    outcomes = agent.run(target, "go")

    assert statuses(outcomes) == [200, status]
    assert b"No results here." in outcomes[1].body
    assert provider.would_refuse(*agent.request(target)) == provider.refusals[0]
    provider.extra_rules.remove(rule)
    assert agent.run(target)[-1].ok


def test_an_extra_rule_on_a_websocket(provider, server):
    provider.add_rule(lambda _: True, lambda exchange: f"Not {exchange.model}.", 409, "odd", model="te*")
    frame = last_frame(server, stream_id="lane")

    assert (frame["status"], frame["stream_id"]) == (409, "lane")
    assert (frame["error"]["message"], frame["error"]["code"]) == ("Not test.", "odd")
    assert last_frame(server, model="another")["type"] == "response.completed"


def test_asking_changes_nothing():
    def converse(asking):
        provider = Provider(seed=1)
        provider.say("Queued.")
        provider.outage("rate", times=1)
        agent = Agent(provider.send)
        agent.prompt("go")
        if asking:
            assert provider.would_refuse(*agent.request(OPUS)) is None
            assert provider.would_refuse(*agent.request(OPUS)[:2], b"{").rule == "malformed"
        return [agent.step(OPUS).body, agent.step(OPUS).body], len(provider.ledger)

    assert converse(asking=True) == converse(asking=False)


def test_asking_about_a_delta_on_the_latest_socket(provider):
    url = "https://api.openai.com/v1/responses"
    answer = provider.open_socket(url, {})(json.dumps({"model": "test", "input": "hello", "store": False}).encode())
    delta = {"model": "test", "input": "more", "previous_response_id": json.loads(answer.chunks[-1])["response"]["id"]}

    assert provider.would_refuse(url, {}, delta, over_websocket=True) is None
    assert provider.would_refuse(url, {}, delta).rule == "R15"


@every_target
@pytest.mark.parametrize("in_stream", [False, True])
def test_every_outage_fails_its_requests_and_ends(provider, target, in_stream):
    agent = Agent(provider.send)
    agent.prompt("go")
    for kind in WORDED:
        provider.outage(kind, target.model, times=1, in_stream=in_stream)
        outcome = agent.step(target)
        assert (outcome.ok, outcome.status == 200, provider.ledger[-1].outage) == (False, in_stream, kind)

    assert agent.step(target).ok
    assert not provider.refusals


@pytest.mark.parametrize(
    ("name", "kind", "status", "mark"),
    [
        ("opus", "overload", 529, "overloaded_error"),
        ("opus", "quota", 400, "credit balance"),
        ("claude-vertex", "context", 400, "prompt is too long"),
        ("gpt", "quota", 429, "insufficient_quota"),
        ("gpt-azure", "context", 400, "context_length_exceeded"),
        ("deepseek-anthropic", "quota", 402, "Insufficient Balance"),
        ("zai-anthropic", "plan", 429, '"code":"1308"'),
        ("code-assist", "quota", 429, "QUOTA_EXHAUSTED"),
        ("gemini-chat", "overload", 503, "UNAVAILABLE"),
        ("converse", "rate", 429, "Too many tokens"),
    ],
)
def test_an_outage_is_in_the_providers_words(provider, name, kind, status, mark):
    provider.outage(kind)
    (outcome,) = Agent(provider.send).run(EVERYONE[name], "go")

    assert (outcome.status, mark.encode() in outcome.body) == (status, True)


@pytest.mark.parametrize(("kind", "wait", "header"), [("rate", None, None), ("rate", 3, "3"), ("plan", None, "9000")])
def test_retry_after(provider, kind, wait, header):
    provider.outage(kind, retry_after=wait)

    assert Agent(provider.send).run(OPUS, "go")[0].headers.get("retry-after") == header


@pytest.mark.parametrize("name", ["opus", "gpt", "gpt-chat", "gemini", "converse", "ollama"])
def test_an_outage_begins_at_a_step_and_spares_other_models(provider, name):
    provider.script = work_then_answer(steps=3, parallel=2)
    target = TARGETS[name]
    outage = provider.outage("rate", target.model, at_step=2)
    agent = Agent(provider.send)

    assert statuses(agent.run(target, "go")) == [200, 200, 429]
    assert statuses(Agent(provider.send).run(target, "another conversation")) == [429]
    assert Agent(provider.send).run(SONNET, "another model")[-1].ok
    outage.clear()
    assert agent.run(target)[-1].ok


def test_outages_on_a_websocket(provider, server):
    provider.outage("rate", times=1, retry_after=30)
    provider.outage("context", times=1, in_stream=True)
    limited, failed, answered = (last_frame(server) for _ in range(3))

    assert (limited["status"], limited["headers"]) == (429, {"retry-after": "30"})
    assert failed["response"]["error"]["code"] == "context_length_exceeded"
    assert answered["type"] == "response.completed"


def test_a_host_demands_its_own_key_and_every_sight_of_one_is_kept(provider):
    provider.keys["api.deepseek.com"] = "spare-key"
    agent = Agent(provider.send)
    agent.prompt("go")
    url, headers, body = agent.request(LOOKALIKES["deepseek-anthropic"])

    assert provider.handle("POST", url, headers, body).status == 401
    assert provider.handle("POST", url, {"X-Api-Key": "spare-key"}, body).status == 200
    assert [entry.keys for entry in provider.ledger] == [{"dummy-key"}, {"spare-key"}]
    provider.handle("GET", "https://api.z.ai/elsewhere?key=spare-key", {}, b"")
    provider.open_socket("https://chatgpt.com/responses", {"cookie": "a=spare-key"})
    assert provider.hosts_that_saw("spare-key") == {"api.deepseek.com", "api.z.ai", "chatgpt.com"}
    assert provider.hosts_that_saw("dummy-key") == {"api.deepseek.com"}
