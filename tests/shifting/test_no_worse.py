"""A target that fails in any way leaves the conversation as well off as it would be with no shift."""

import http.client
import json
import socket
import threading

import pytest

from tests.double import Provider, serve
from tests.double.exchange import Answer
from tests.rig import Client, wireprune_serve
from tests.rig.cast import GPT, OPUS, given
from tests.shifting.cast import A, B, D, let_pass, rule, served, shifting
from tests.simulated import Agent, Habits

FAR = {"far": {"dialect": "responses", "model": "gpt-x", "url": "https://gateway.test/v1"}}
TOOLS = [{"type": "function", "name": "read", "parameters": {"type": "object"}}]


def answer_for(provider, monkeypatch, host, answer):
    handle = provider.handle
    monkeypatch.setattr(provider, "handle", lambda *request: answer if host in request[1] else handle(*request))


def test_a_token_count_that_the_target_refuses_goes_to_the_asked_model(wire, provider, caplog):
    agent = shifting(wire, rule("true"))
    served(provider, agent)
    agent.prompt("How long?")
    url, body = given(agent, OPUS)
    body = {key: body[key] for key in ("model", "messages", "system", "tools")}
    provider.add_rule(lambda exchange: exchange.counting, "It can't count.", model=B)

    assert wire.post(f"{url}/count_tokens", body, {"x-session-id": agent.session_id}) == 200
    assert provider.ledger[-1].model == A
    assert "refused a token count" in caplog.text
    assert served(provider, agent, prompt=None) == [B] * 3


def test_an_error_that_the_agent_can_mend_is_not_hidden_by_a_targets(wire, provider):
    agent = shifting(wire, rule("true", "spare"))
    provider.keys["api.deepseek.com"] = "another"
    provider.outage("context", model=A)
    assert b"too long" in agent.run(OPUS, "Begin.")[-1].body


def test_a_refusal_of_one_conversation_moves_no_other(wire, provider, monkeypatch):
    agent = shifting(wire, rule("true"))
    other = Agent(agent.send, agent.habits)
    served(provider, other)
    refusing = provider.add_rule(lambda exchange: "picture" in json.dumps(exchange.body), "No.", model=B)

    assert served(provider, agent, prompt="See this picture.")[-3:] == [A] * 3
    assert served(provider, other) == [B] * 3
    assert served(provider, agent) == [A] * 3
    provider.extra_rules.remove(refusing)
    let_pass(monkeypatch, 6)
    assert served(provider, agent) == [B] * 3


@pytest.mark.parametrize("page", [b"<html>Welcome</html>", b'{"code":500,"msg":"404 NOT_FOUND"}'])
def test_a_target_whose_success_is_no_reply_is_left(wire, provider, monkeypatch, page):
    agent = shifting(wire, rule("true", "spare"))
    answer_for(provider, monkeypatch, "deepseek", Answer(200, {}, [page]))
    agent.prompt("Begin.")
    wire.send("POST", *agent.request(OPUS))
    assert served(provider, agent, prompt=None) == [A] * 3


def test_a_target_that_drops_the_connection_twice_is_left(wire, provider, caplog):
    agent = shifting(wire, rule("true", "spare"))
    for _ in range(2):
        provider.say("Hello.", cut_after=50)
    assert served(provider, agent) == [D, D, A, A, A]
    assert "dropped the connection" in caplog.text


@pytest.mark.parametrize(("times", "model"), [(1, A), (2, B)])
def test_an_overload_after_a_reply_has_begun_moves_the_next_request_if_it_recurs(wire, provider, times, model):
    agent = shifting(wire, fallback=[{"use": "mid"}])
    events = [
        {"type": "message_start", "message": {"id": "msg_1", "role": "assistant", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "I will"}},
        {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
    ]
    stream = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]
    agent.prompt("Begin.")
    for _ in range(times):
        wire.exchange(*agent.request(OPUS), lambda *_: Answer(200, {"content-type": "text/event-stream"}, stream))
    assert served(provider, agent, prompt=None) == [model] * 3


def test_the_asked_models_error_comes_if_the_last_target_fails_in_its_stream(wire, provider):
    agent = shifting(wire, fallback=[{"use": "spare"}])
    provider.outage("quota", model=A)
    down = provider.outage("overload", model=D, in_stream=True)

    assert b"credit balance" in agent.run(OPUS, "Begin.")[-1].body
    down.clear()
    assert served(provider, agent, prompt=None)[-3:] == [D] * 3


def test_a_history_that_only_another_host_holds_stays_there(wire, provider, caplog):
    shifting(wire, rule("turns == 0", "far", revert=True), targets=FAR)
    body = {"model": GPT.model, "tools": TOOLS, "input": [{"role": "user", "content": "Go on."}]}
    for _ in range(3):
        provider.say("Done.")
        status, _, reply = wire.send("POST", f"https://{GPT.host}/v1/responses", {}, json.dumps(body).encode())
        assert (status, provider.ledger[-1].host) == (200, "gateway.test")
        body["previous_response_id"] = json.loads(reply)["id"]
    assert "only its host has the history" in caplog.text


def test_a_background_request_stays_on_the_host_that_will_be_polled(wire, provider, caplog):
    agent = shifting(wire, rule("true", "far"), targets=FAR)
    agent.prompt("Begin.")
    url, body = given(agent, GPT)
    wire.teach(url, body | {"background": True}, {"id": "resp_1", "status": "queued", "output": []})
    assert wire.flows[-1].request.host == GPT.host
    assert "sets `background`" in caplog.text


def test_over_sockets_an_agent_that_hangs_up_once_is_no_failure_and_a_target_that_does_is(provider, server, tmp_path):
    spare, agent, gate = Provider(seed=2), Agent(None, Habits(session_header="x-session-id")), threading.Event()
    agent.prompt("Begin.")
    with serve(spare) as spare_server:
        target = {"model": "qwen3", "dialect": "anthropic", "url": spare_server.url}
        shift = json.dumps({"targets": {"mid": target}, "rules": [rule("true")]})
        with wireprune_serve(tmp_path, "--mode", f"reverse:{server.url}", "--set", f"shift={shift}") as proxy:
            asked = OPUS._replace(host=f"127.0.0.1:{proxy.port}", scheme="http")
            _, headers, body = agent.request(asked)
            spare.say("Hello.", gate=gate)
            with socket.create_connection(("127.0.0.1", proxy.port), 60) as line:
                connection = http.client.HTTPConnection("127.0.0.1")
                connection.sock = line
                connection.request("POST", "/v1/messages", body, headers)
                line.recv(1)
                line.shutdown(socket.SHUT_WR)
                while line.recv(4096):
                    pass
            gate.set()
            for _ in range(2):
                spare.say("Hello.", cut_after=50)
            with Client() as client:
                agent.send = client.send
                assert served(provider, agent, asked, prompt=None) == [A] * 3
    assert len(spare.ledger) == 3
