"""Shifts on a WebSocket, where each request is a delta on the last."""

import json
import ssl
import threading
import uuid
from contextlib import ExitStack, closing

import httpx2
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.double import Provider, serve
from tests.rig import wireprune_serve

TOOLS = [{"type": "function", "name": "read", "parameters": {"type": "object"}}]
SHIFT = {
    "targets": {
        "mini": {"model": "gpt-5.4-mini", "dialect": "responses"},
        "far": {"model": "other", "dialect": "responses", "url": "https://gateway.test/v1"},
        "claude": {
            "model": "claude-sonnet-5-6",
            "dialect": "anthropic",
            "url": "https://api.anthropic.com",
            "key_env": "KEY",
        },
        "second": {
            "model": "gpt-5.5-twice",
            "dialect": "responses",
            "url": "https://api.openai.com/v1",
            "key_env": "KEY",
        },
    },
    "timeout": 6,  # two tests wait this out, and every other reply must begin within it
    "rules": [
        {"name": "near", "when": "turns > 0 && model.endsWith('ruled')", "use": "mini"},
        {"name": "far", "when": "model.endsWith('moved')", "use": "far"},
    ],
    "fallback": [
        {"from": "*-translated", "use": ["claude"]},
        {"from": "*-failing", "use": ["mini"]},
        {"from": "*-twice", "use": ["second"]},
    ],
}


@pytest.fixture(scope="module")
def server():
    with serve(Provider()) as server:
        yield server


@pytest.fixture(scope="module")
def proxy(server, tmp_path_factory):
    with wireprune_serve(
        tmp_path_factory.mktemp("home"),
        "--set",
        f"shift={json.dumps(SHIFT)}",
        server=server,
        variables={"KEY": "sk-second"},
    ) as proxy:
        yield proxy
    assert "internal" not in proxy.output


@pytest.fixture
def provider(server):
    server.provider = Provider()
    return server.provider


class Codex:
    """Told that its history is lost, it connects again and sends all of it."""

    def __init__(self, proxy, model, **headers):
        self._headers = headers
        self._proxy, self._model, self._session, self._items = proxy, model, str(uuid.uuid4()), []
        self._socket, self._open = None, ExitStack()

    def work(self):
        """Returns the error that ended the prompt, if one did."""
        self._items.append({"role": "user", "content": "Go on."})
        while (event := self._create())["type"] != "error":
            output = event["response"]["output"]
            self._items += output
            self._held = {"previous_response_id": event["response"]["id"]}, len(self._items)
            if not (calls := [item for item in output if item["type"] == "function_call"]):
                return None
            self._items += [{"type": "function_call_output", "call_id": c["call_id"], "output": "text"} for c in calls]
        return event

    def close(self):
        self._open.close()
        self._socket = None

    def post(self):
        """Its whole history over HTTP, as after a refused upgrade."""
        headers = {"user-agent": "codex_exec/0", "session-id": self._session, **self._headers}
        body = {"model": self._model, "store": False, "tools": TOOLS, "input": self._items}
        trust = ssl.create_default_context(cafile=self._proxy.ca_file)
        with httpx2.Client(proxy=self._proxy.url, verify=trust, timeout=60) as client:
            return client.post("https://api.openai.com/v1/responses", json=body, headers=headers).json()

    def _create(self):
        for _ in range(5):
            self._socket = self._socket or self._open.enter_context(self._connect())
            frame = {"type": "response.create", "model": self._model, "store": False, "tools": TOOLS, **self._held[0]}
            frame |= {"input": self._items[self._held[1] :], "include": ["reasoning.encrypted_content"]}
            self._socket.send(json.dumps(frame))
            while (event := json.loads(self._socket.recv(60)))["type"] not in ("response.completed", "error"):
                pass
            if event.get("error", {}).get("code") != "previous_response_not_found":
                return event
            self.close()
        raise AssertionError("It was asked for its history again and again.")

    def _connect(self):
        self._held = {}, 0
        return connect(
            "wss://api.openai.com/v1/responses",
            proxy=self._proxy.url,
            ssl=self._proxy.websocket_trust(),
            user_agent_header="codex_exec/0",
            additional_headers={"session-id": self._session, **self._headers},
            open_timeout=60,
        )


def requests(provider):
    assert [entry.foreign_calls for entry in provider.ledger if entry.foreign_calls] == []
    return [(entry.model, entry.status, "previous_response_id" in entry.body) for entry in provider.ledger]


def test_a_rule_asks_for_the_whole_history_once(proxy, provider):
    with closing(Codex(proxy, "gpt-5.5-ruled")) as codex:
        assert [codex.work() for _ in range(3)] == [None] * 3
    assert requests(provider)[3:] == [("gpt-5.4-mini", 200, False)] + [("gpt-5.4-mini", 200, True)] * 5


def test_a_fallback_works_inside_a_loop_and_gives_the_asked_models_error_at_last(proxy, provider):
    provider.outage("quota", model="*-failing", at_step=1)
    with closing(Codex(proxy, "gpt-5.5-failing")) as codex:
        assert codex.work() is None
        assert requests(provider)[1:3] == [("gpt-5.5-failing", 429, True), ("gpt-5.4-mini", 200, False)]

        provider.outage("overload", model="*-mini")
        assert codex.work()["error"]["code"] == "insufficient_quota"
    assert [model for model, *_ in requests(provider)[-3:]] == ["gpt-5.4-mini", "gpt-5.5-failing", "gpt-5.4-mini"]


def test_for_another_host_the_next_upgrade_is_refused(proxy, provider):
    with closing(Codex(proxy, "gpt-5.5-moved")) as codex, pytest.raises(InvalidStatus, match="426"):
        codex.work()
    assert provider.ledger == []


def test_a_target_of_another_dialect_gets_the_conversation_over_http(proxy, provider):
    provider.outage("quota", model="*-translated", at_step=1)
    key = {"authorization": "Bearer dummy-key"}
    with closing(Codex(proxy, "gpt-5.5-translated", **key)) as codex, pytest.raises(InvalidStatus, match="426"):
        codex.work()
    reply = codex.post()
    assert (reply["model"], reply["status"]) == ("claude-sonnet-5-6", "completed")
    assert requests(provider)[1:] == [("gpt-5.5-translated", 429, True), ("claude-sonnet-5-6", 200, False)]


def test_a_cooldown_on_a_websocket_is_the_accounts_through_a_new_token(proxy, provider):
    provider.outage("quota", model="gpt-5.5-b-failing", times=1)
    first = []
    for token, account in (("one", "a"), ("two", "a"), ("three", "b")):
        start, headers = len(provider.ledger), {"authorization": f"Bearer {token}", "chatgpt-account-id": account}
        with closing(Codex(proxy, "gpt-5.5-b-failing", **headers)) as codex:
            assert codex.work() is None
        first.append(provider.ledger[start].model)
    assert first == ["gpt-5.5-b-failing", "gpt-5.4-mini", "gpt-5.5-b-failing"]


@pytest.mark.parametrize("headers", [{}, {"authorization": "Bearer key", "Origin": "https://page.example"}])
def test_a_strangers_websocket_gets_the_error_and_is_not_sent_on_to_a_key(proxy, provider, headers):
    provider.outage("quota")
    with closing(Codex(proxy, "gpt-5.5-twice", **headers)) as codex:
        assert codex.work()["error"]["code"] == "insufficient_quota"


def test_for_a_second_key_the_agent_is_sent_to_http(proxy, provider):
    provider.outage("quota")
    with (
        closing(Codex(proxy, "gpt-5.5-twice", authorization="Bearer key")) as codex,
        pytest.raises(InvalidStatus, match="426"),
    ):
        codex.work()


@pytest.mark.parametrize("kind", ["server", "empty", "stall"])
def test_each_kind_of_outage_falls_back(proxy, provider, kind):
    provider.outage(kind, model="*-failing", at_step=1, after_events=2 * (kind == "stall"))
    with closing(Codex(proxy, f"gpt-5.5-{kind}-failing")) as codex:
        assert codex.work() is None
    assert [model for model, *_ in requests(provider)[2:]] == ["gpt-5.4-mini"] * 3


def test_the_frames_of_a_stalled_attempt_never_reach_the_agent(proxy, provider):
    provider.outage("stall", model="*-failing", gate=(gate := threading.Event()))
    with Codex(proxy, "")._connect() as socket:
        socket.send(json.dumps({"type": "response.create", "model": "late-failing", "input": "Go.", "tools": TOOLS}))
        assert json.loads(socket.recv(60))["type"] == "error"
        gate.set()
        with pytest.raises(ConnectionClosed):
            socket.recv(60)


def test_an_upgrade_that_meets_a_server_error_is_sent_to_http(proxy, provider):
    provider.websocket_status = 502
    with closing(Codex(proxy, "gpt-5.5")) as codex, pytest.raises(InvalidStatus, match="426"):
        codex.work()


def test_so_is_the_next_after_a_dead_host(proxy, provider, server):
    server.failing_handshakes, codex = 1, Codex(proxy, "gpt-5.5")
    for status in ("502", "426"):
        with pytest.raises(InvalidStatus, match=status):
            codex.work()
