"""A key is spent only for the user's own agent, and a side request goes only where it can really be answered."""

import os
import socket
import sys
from contextlib import ExitStack

import pytest

from tests.double import AWS_ACCESS_KEY, AWS_SECRET_KEY
from tests.rig.cast import CHAT, GEMINI, GPT, OPUS, given, targets
from tests.shifting.cast import MID, SPARE, SPARE_KEY, shifting
from tests.simulated import TARGETS, Agent, Target
from wireprune.proxy import peers

OWN = {"authorization": "Bearer own", "sec-fetch-mode": "cors"}  # Node's fetch sends that header too
NOBODY = 65534
as_root = pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="it must act as another user")


def elsewhere(target, **more):
    url = "https://gateway.test" + {"chat": "/v1", "responses": "/v1"}.get(target.dialect, "")
    return {"model": "other-model", "dialect": target.dialect, "url": url, "key_env": "SPARE_KEY", **more}


def falls_back(wire, provider, target, spare, headers=OWN, **fields):
    """Whether a request that meets an outage reaches the spare."""
    shifting(wire, targets={"it": spare}, fallback=[{"use": ["it"]}])
    provider.outage("overload", host=target.host.partition(":")[0] + "*", model=target.model)
    agent, start = Agent(wire.send), len(provider.ledger)
    agent.prompt("Begin.")
    url, body = given(agent, target)
    body = {name: value for name, value in (body | fields).items() if value is not None}
    wire.post(url, body, {"anthropic-version": "2023-06-01", **headers})
    return any(entry.model == spare["model"] for entry in provider.ledger[start:])


@pytest.fixture
def connect(wire):
    """Gives the agent a real connection on loopback, made as the given user."""
    with ExitStack() as opened:

        def connect(uid=None):
            listener = opened.enter_context(socket.create_server(("127.0.0.1", 0)))
            if uid:
                os.seteuid(uid)
            try:
                caller = opened.enter_context(socket.socket())
            finally:
                if uid:
                    os.seteuid(0)
            caller.connect(listener.getsockname())
            opened.enter_context(listener.accept()[0])
            wire.ends = {"peername": caller.getsockname(), "sockname": listener.getsockname()}
            return caller

        yield connect


@pytest.mark.parametrize(
    ("headers", "reason"),
    [
        (OWN | {"origin": "https://page.example"}, "comes from a web page"),
        (OWN | {"origin": "null"}, "comes from a web page"),
        (OWN | {"origin": "https://tauri.localhost.page.example"}, "comes from a web page"),
        (OWN | {"origin": "chrome-extension://abcdefgh"}, "comes from a web page"),
        (OWN | {"sec-fetch-site": "same-origin"}, "comes from a web page"),
        ({}, "has no key of its own"),
        ({"authorization": "Bearer ", "x-api-key": "", "proxy-authorization": "Basic YQ=="}, "has no key of its own"),
    ],
)
@targets("opus", "gpt", "gpt-chat", "gemini", "converse", "ollama")
def test_no_key_is_spent_for_a_stranger(wire, provider, caplog, target, headers, reason):
    assert not falls_back(wire, provider, target, elsewhere(target), headers)
    assert reason in caplog.text and not provider.hosts_that_saw(SPARE_KEY)
    assert falls_back(wire, provider, target, elsewhere(target))
    assert not falls_back(wire, provider, target, elsewhere(target), headers)


@pytest.mark.parametrize("origin", ["tauri://localhost", "http://tauri.localhost", "vscode-file://vscode-app"])
def test_a_desktop_app_is_no_web_page(wire, provider, origin):
    window = {"origin": origin, "sec-fetch-site": "cross-site"}
    assert not falls_back(wire, provider, OPUS, SPARE, window)
    assert falls_back(wire, provider, OPUS, SPARE, OWN | window)


def test_a_local_server_with_no_key_falls_back_on_a_target_with_none(wire, provider):
    local = TARGETS["ollama"]
    assert not falls_back(wire, provider, local, elsewhere(local, key_env=""), {"origin": "https://page.example"})
    assert falls_back(wire, provider, local, elsewhere(local, key_env=""), {})


@as_root
def test_no_key_is_spent_for_another_user(wire, provider, connect, caplog):
    connect(NOBODY)
    assert not falls_back(wire, provider, OPUS, SPARE)
    assert "another user of this machine" in caplog.text
    assert falls_back(wire, provider, OPUS, MID)


@pytest.mark.parametrize("platform", [sys.platform, "darwin"])
def test_a_caller_is_known_by_its_socket_until_it_closes_that(wire, provider, connect, monkeypatch, platform):
    monkeypatch.setattr(peers, "sys", type("sys", (), {"platform": platform, "byteorder": sys.byteorder}))
    caller = connect()
    assert falls_back(wire, provider, OPUS, SPARE)
    caller.close()
    assert not falls_back(wire, provider, OPUS, SPARE)


def test_a_system_that_lists_no_sockets_still_falls_back_with_a_warning(wire, provider, connect, monkeypatch, caplog):
    connect()
    looks = []
    monkeypatch.setattr(peers, "_sockets", lambda ports: looks.append(ports) or ())
    assert falls_back(wire, provider, OPUS, MID) and looks == []
    assert falls_back(wire, provider, OPUS, SPARE) and len(looks) == 1
    assert "doesn't say who made a connection" in caplog.text


@pytest.mark.parametrize(
    "caller", ["own", "a web page", "not on loopback", pytest.param("another user", marks=as_root)]
)
def test_aws_credentials_sign_only_for_the_user(wire, provider, connect, monkeypatch, caplog, caller):
    variables = {"ACCESS_KEY_ID": AWS_ACCESS_KEY, "SECRET_ACCESS_KEY": AWS_SECRET_KEY, "EC2_METADATA_DISABLED": "true"}
    for name, value in (variables | {"CONFIG_FILE": os.devnull}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    wire.configure(aws_resign=True)
    agent = Agent(wire.send)
    agent.run(CHAT, "Begin.")
    agent.prompt("Go on.")
    connect(NOBODY if caller == "another user" else None)
    if caller == "not on loopback":
        wire.ends["peername"] = ("192.0.2.1", 50000)
    forged = (
        "AWS4-HMAC-SHA256 Credential=AKIAX/20260101/us-east-1/bedrock/aws4_request, SignedHeaders=host, Signature=0"
    )

    headers = {"authorization": forged} | ({"origin": "https://page.example"} if caller == "a web page" else {})
    wire.post(*given(agent, TARGETS["converse"]), headers)

    assert (AWS_ACCESS_KEY in provider.ledger[-1].headers["authorization"]) == (caller == "own")
    assert caller == "own" or f"the caller is {caller}" in caplog.text


SEARCH, READ = {"type": "web_search_20260209", "name": "web_search"}, {"name": "read", "input_schema": {}}
FUNCTION = {"type": "function", "name": "read", "parameters": {}}
HOST_ONLY = {
    "search": (OPUS, {"tools": [SEARCH], "tool_choice": {"type": "auto"}}),
    "forced search": (OPUS, {"tools": [READ, SEARCH], "tool_choice": {"type": "tool", "name": "web_search"}}),
    "responses search": (GPT, {"tools": [{"type": "web_search_preview"}]}),
    "responses forced": (GPT, {"tools": [FUNCTION, {"type": "web_search"}], "tool_choice": {"type": "web_search"}}),
    "chat search": (CHAT, {"tools": None, "web_search_options": {}}),
    "gemini search": (GEMINI, {"tools": [{"googleSearch": {}}]}),
    "gemini fetch": (GEMINI, {"tools": [{"url_context": {}}]}),
    "verdict by prompt": (OPUS, {"tools": None, "system": "You are a security monitor for agents."}),
    "verdict in a later block": (
        OPUS,
        {"tools": None, "system": [{"type": "text", "text": text} for text in ("Hi", "You are a security monitor.")]},
    ),
    "verdict by stop": (OPUS, {"tools": None, "stop_sequences": ["</block>"]}),
    "codex verdict": (Target("responses", GPT.host, "codex-auto-review"), {}),
    "codex verdict by header": (GPT, {"headers": OWN | {"x-openai-subagent": "guardian"}}),
    "codex verdict by metadata": (GPT, {"client_metadata": {"x-openai-subagent": "guardian"}}),
    "verdict on a command": (OPUS, {"tools": None, "system": "Your task is to process Bash commands."}),
}


@pytest.mark.parametrize(("target", "fields"), HOST_ONLY.values(), ids=HOST_ONLY)
def test_a_side_request_stays_with_a_host_that_can_answer_it(wire, provider, target, fields):
    assert not falls_back(wire, provider, target, elsewhere(target), **fields)
    assert falls_back(wire, provider, target, {"model": f"{target.model}-b", "dialect": target.dialect}, **fields)


@pytest.mark.parametrize(
    ("case", "spare", "goes"),
    [
        ("search", elsewhere(OPUS, model="claude-sonnet-5-6"), True),
        ("search", MID | {"plain": True}, False),
        ("verdict by stop", elsewhere(OPUS, model="claude-sonnet-5-6"), False),
        ("verdict by stop", MID | {"url": "https://api.anthropic.com", "key_env": "SPARE_KEY"}, True),
    ],
)
def test_claude_elsewhere_may_search_but_gives_no_verdict(wire, provider, case, spare, goes):
    assert falls_back(wire, provider, OPUS, spare, **HOST_ONLY[case][1]) == goes


@pytest.mark.parametrize(
    ("target", "fields"),
    [
        (OPUS, {"tools": [READ, SEARCH]}),
        (OPUS, {"tools": [READ | {"name": "web_search"}], "tool_choice": {"type": "tool", "name": "web_search"}}),
        (OPUS, {"tools": None, "system": "Name a chat that says: You are a security monitor."}),
        (GPT, {"tools": [FUNCTION, {"type": "web_search"}]}),
        (GEMINI, {"tools": [{"functionDeclarations": [{"name": "read"}]}, {"googleSearch": {}}]}),
    ],
)
def test_a_request_that_only_looks_like_one_falls_back(wire, provider, target, fields):
    assert falls_back(wire, provider, target, elsewhere(target), **fields)


def test_a_target_in_another_dialect_is_guarded_too(wire, provider):
    spare = elsewhere(CHAT, model="claude-sonnet-5-6")
    assert not any(
        falls_back(wire, provider, OPUS, spare, **HOST_ONLY[case][1]) for case in ("search", "verdict by stop")
    )
    assert not falls_back(wire, provider, OPUS, spare, {})
    assert falls_back(wire, provider, OPUS, spare)
