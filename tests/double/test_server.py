"""Tunnels, pacing, WebSockets and history that the server holds."""

import http.client
import json
import ssl
import threading

import pytest
from mitmproxy.net import encoding
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

HELLO = {"model": "test", "stream": True, "messages": [{"role": "user", "content": "hello"}]}


@pytest.fixture
def tunnel(server):
    trust = ssl.create_default_context(cafile=server.ca_file)
    connection = http.client.HTTPSConnection("127.0.0.1", server.port, context=trust, timeout=120)
    connection.set_tunnel("api.anthropic.com")
    yield connection
    connection.close()


def post(connection, path, body):
    connection.request("POST", path, json.dumps(body))
    return connection.getresponse()


def create(socket, **fields):
    socket.send(json.dumps({"type": "response.create", "model": "test", "store": False, **fields}))
    return next(event for event in map(json.loads, socket) if event["type"] in {"response.completed", "error"})


def test_a_tunnel_answers_as_the_host_asked_for_and_stays_open(provider, server, tunnel):
    assert b"message_stop" in post(tunnel, "/v1/messages", HELLO).read()
    assert post(tunnel, "/telemetry", {}).status == 404
    assert server.connect_targets == ["api.anthropic.com:443"]
    assert [entry.host for entry in provider.ledger] == ["api.anthropic.com"]


def test_a_gate_holds_the_rest_of_a_stream(provider, tunnel):
    gate = threading.Event()
    provider.say("Hello.", gate=gate)
    response = post(tunnel, "/v1/messages", HELLO)

    assert response.read1().count(b"event: ") == 1
    gate.set()
    assert b"message_stop" in response.read()


def test_a_cut_stream_ends_without_its_last_chunk(provider, tunnel):
    provider.say("Hello.", cut_after=100)
    with pytest.raises(http.client.IncompleteRead) as cut:
        post(tunnel, "/v1/messages", HELLO).read()
    assert len(cut.value.partial) == 100


@pytest.mark.parametrize("coding", ["gzip", "br", "zstd"])
def test_compression_both_ways(provider, coding):
    provider.compress = coding
    body = encoding.encode(json.dumps(HELLO).encode(), coding)
    answer = provider.handle("POST", "https://api.anthropic.com/v1/messages", {"Content-Encoding": coding}, body)

    assert b"message_stop" in encoding.decode(answer.body, answer.headers["content-encoding"])


def test_a_scripted_failure_is_used_once(provider):
    provider.fail(529, "Overloaded")
    failed, answered = (
        provider.handle("POST", "https://api.anthropic.com/v1/messages", {}, json.dumps(HELLO).encode())
        for _ in range(2)
    )

    assert (failed.status, json.loads(failed.body)["error"]["type"], answered.status) == (529, "overloaded_error", 200)


def test_a_websocket_chains_from_a_warm_up_and_forgets_when_closed(provider, server):
    url = f"ws://127.0.0.1:{server.port}/v1/responses"
    provider.say(thinking="Hmm.", calls=[("read", {})])
    with connect(url, proxy=None) as socket:
        warm = create(socket, generate=False, input=[])["response"]
        first = create(socket, previous_response_id=warm["id"], input="hello")["response"]
        result = {"type": "function_call_output", "call_id": first["output"][1]["call_id"], "output": "text"}
        second = create(socket, previous_response_id=first["id"], input=[result], stream_id="lane")
    with connect(url, proxy=None) as socket:
        lost = create(socket, previous_response_id=first["id"], input=[result])

    assert (warm["output"], second["stream_id"]) == ([], "lane")
    assert provider.ledger[2].usage.cache_read == provider.ledger[1].usage.prompt
    assert (lost["status"], lost["error"]["code"]) == (400, "previous_response_not_found")


def test_the_upgrade_can_be_refused(provider, server):
    provider.websocket_status = 426
    with pytest.raises(InvalidStatus, match="426"), connect(f"ws://127.0.0.1:{server.port}/v1/responses", proxy=None):
        pass


def test_a_thread_holds_the_call_that_a_delta_answers(provider, tunnel):
    provider.say(thinking="Hmm.", calls=[("read", {})], searches=["news"])
    first = json.load(post(tunnel, "/v1/messages", {**HELLO, "stream": False, "thread": {"type": "create"}}))
    result = {"type": "tool_result", "tool_use_id": first["content"][-1]["id"], "content": "text"}
    thread = {"type": "continue", "previous_message_id": first["id"]}

    assert (
        post(
            tunnel, "/v1/messages", {**HELLO, "thread": thread, "messages": [{"role": "user", "content": [result]}]}
        ).status
        == 200
    )
    assert [call.name for call in provider.ledger[-1].calls] == ["web_search", "read"]
