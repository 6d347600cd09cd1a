"""Responses over WebSocket, as Codex speaks it."""

import json

import pytest
from websockets.sync.client import connect

from tests.simulated import TARGETS, Agent

pytestmark = pytest.mark.mitmproxy_contract

TOOLS = [{"type": "function", "name": "read", "parameters": {"type": "object"}}]


class Codex:
    """It sends the whole history when the model changes, and deltas after that."""

    def __init__(self, socket, items=()):
        self._socket, self.items = socket, list(items)
        self.events = []
        self._chain = None  # The model, the last reply's id, and how many items the server holds.

    def create(self, model, **fields):
        held = self._chain[2] if self._chain and self._chain[0] == model else 0
        frame = {"type": "response.create", "model": model, "store": False, "tools": TOOLS, **fields}
        frame |= {"input": self.items[held:], "include": ["reasoning.encrypted_content"]}
        self._socket.send(
            json.dumps(frame | ({"previous_response_id": self._chain[1]} if held else {}), ensure_ascii=False)
        )
        while (event := json.loads(self._socket.recv(60)))["type"] not in ("response.completed", "error"):
            self.events.append(event)
        self.events.append(event)
        if event["type"] == "error":
            self._chain, self.error = None, event["error"]
            return self.create(model, **fields) if self.error["code"] == "previous_response_not_found" else None
        self.items += event["response"]["output"]
        self._chain = model, event["response"]["id"], len(self.items)
        return event["response"]["output"]

    def work(self, model, prompt, *, warm_up=False):
        if warm_up:
            self.create(model, generate=False)
        self.items.append({"role": "user", "content": prompt})
        while calls := [item for item in self.create(model) if item["type"] == "function_call"]:
            self.items += [{"type": "function_call_output", "call_id": c["call_id"], "output": "text"} for c in calls]


@pytest.fixture
def socket(proxy, provider):
    trust = proxy.websocket_trust()
    with connect("wss://api.openai.com/v1/responses", proxy=proxy.url, ssl=trust, open_timeout=60) as socket:
        yield socket


@pytest.mark.parametrize("warm_up", [False, True])
def test_a_b_a_with_deltas(warm_up, provider, socket):
    codex = Codex(socket)
    codex.work("gpt-5.5", f"First {warm_up}.")
    first_leg = provider.ledger[-1]
    codex.work("gpt-5.4-mini", "Second.", warm_up=warm_up)
    codex.work("gpt-5.5", "Third.", warm_up=warm_up)
    back = provider.ledger[-3 - warm_up]

    assert not provider.refusals
    assert all(entry.over_websocket and not entry.foreign_calls for entry in provider.ledger)
    assert sum("previous_response_id" in entry.body for entry in provider.ledger) == 6 + 2 * warm_up
    assert back.calls == first_leg.calls
    assert back.usage.cache_read >= first_leg.usage.prompt


def test_text_beyond_ascii_survives_in_a_rewritten_frame(provider, socket):
    codex, prompt = Codex(socket), "\u20ac\U0001f600" * 3000
    codex.work("gpt-5.5", prompt)
    codex.work("gpt-5.4-mini", "Second.")

    assert provider.ledger[3].body["input"][0]["content"] == prompt
    assert not provider.ledger[3].calls
    assert len(provider.ledger[3].raw) < 1.1 * len(prompt.encode())


def test_turns_from_a_socket_are_known_over_http(provider, socket, client):
    codex = Codex(socket)
    codex.work("gpt-5.5", "On the socket.")
    body = {"model": "gpt-5.4-mini", "input": [*codex.items, {"role": "user", "content": "Over HTTP."}]}

    assert client.send("POST", "https://api.openai.com/v1/responses", {}, json.dumps(body))[0] == 200
    assert not provider.ledger[-1].calls


def test_a_refused_history_is_repaired_on_the_same_socket(provider, socket):
    before = Agent(provider.send)
    before.run(TARGETS["opus"], "Before the proxy.")
    before.prompt("Go on.")
    codex = Codex(socket, json.loads(before.request(TARGETS["gpt"])[2])["input"])

    assert codex.create("gpt-5.5")
    assert not provider.ledger[-1].calls
    assert [entry.status for entry in provider.ledger[-2:]] == [400, 200]
    kinds = [event["type"] for event in codex.events]
    assert (kinds.count("response.created"), kinds.count("error")) == (1, 0)


def test_a_refused_delta_is_repaired_in_the_history_that_the_server_held(provider, socket):
    codex = Codex(socket)
    codex.work("gpt-5.5", "Before the change.")
    codex.work("gpt-5.4-mini", "Narrated.")
    provider.add_rule(lambda exchange: "[result of" in str(exchange.body), "Nope.")
    provider.ledger.clear()
    codex.work("gpt-5.4-mini", "After it.")

    assert [("previous_response_id" in entry.body, entry.status) for entry in provider.ledger[:2]] == [
        (True, 400),
        (False, 400),
    ]
    assert len(provider.ledger[-1].foreign_calls) == 2


def test_when_no_repair_helps_the_agent_gets_the_error_of_the_planned_view(provider, socket):
    codex = Codex(socket)
    codex.work("gpt-5.5", "Before the fault.")
    provider.ledger.clear()
    provider.add_rule(lambda _: True, lambda _: f"Error number {len(provider.ledger)}.")
    codex.items.append({"role": "user", "content": "Again."})

    assert codex.create("gpt-5.5") is None
    delta, planned, *_ = provider.ledger  # The whole history, which the agent was asked for, is a new request.
    assert "previous_response_id" in delta.body
    assert codex.error["message"] == planned.refusal.message
    assert 2 < len(provider.ledger) <= 12


def test_a_small_model_gets_real_calls_in_a_chain(provider, socket):
    codex = Codex(socket)
    codex.work("gpt-5.5", "For a large model.")
    provider.ledger.clear()
    codex.work("tiny-4b", "For a small one.", warm_up=True)

    assert not provider.refusals
    assert [len(entry.foreign_calls) for entry in provider.ledger] == [2] * 4
