"""A key goes only to its own host, and is kept nowhere."""

import json
import ssl
from pathlib import Path

import httpx2
import pytest
from mitmproxy import http, io
from mitmproxy.test import tflow

from tests.double import Provider, serve
from tests.double.exchange import Answer
from tests.rig import Client, mitmdump, wireprune, wireprune_serve
from tests.rig.cast import GEMINI, GPT, OPUS, given
from tests.shifting.cast import AGENT_KEY, SPARE, SPARE_KEY, A, D, rule, served, shifting
from tests.simulated import Agent, Habits
from wireprune.proxy.saver import FlowSaver
from wireprune.settings.loading import load
from wireprune.shifting.router import Router
from wireprune.support.errors import UserError

SECRET = "agents-own-secret"
PRIVATE_HEADERS = ("x-api-key", "api-key", "x-goog-api-key", "cookie", "x-gateway-token", "chatgpt-account-id")


def config(folder, target=SPARE, when="turns > 0"):
    path = Path(folder, "config.json")
    path.write_text(json.dumps({"shift": {"targets": {"spare": target}, "rules": [rule(when, "spare")]}}))
    return str(path)


def files_with_the_key(folder):
    return [path for path in Path(folder).rglob("*") if path.is_file() and SPARE_KEY.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("asked", "target", "url"),
    [
        (OPUS, SPARE, "https://api.deepseek.com/anthropic/v1/messages"),
        (GPT, {"url": "https://gateway.test/v1", "model": "gpt-x"}, "https://gateway.test/v1/responses"),
        (
            GEMINI,
            {"url": "https://gateway.test", "model": "gemini-x", "key_header": "x-goog-api-key"},
            "https://gateway.test/v1beta/models/gemini-x:generateContent",
        ),
    ],
    ids=["anthropic", "responses", "gemini"],
)
def test_nothing_of_the_agents_crosses(wire, provider, asked, target, url):
    target = {"dialect": asked.dialect, "key_env": "SPARE_KEY", **target}
    agent = shifting(wire, rule("true", "it"), targets={"it": target})
    agent.prompt("Begin.")
    own_url, body = given(agent, asked)
    body |= {"metadata": {"user_id": SECRET}, "api_key": SECRET, "mcp_servers": [{"authorization_token": SECRET}]}
    body["tools"].append({"type": "mcp", "authorization": SECRET})
    if asked is OPUS:
        body["system"] = [
            {"type": "text", "text": f"x-anthropic-billing-header: {SECRET}"},
            {"type": "text", "text": "Hi"},
        ]
    headers = dict.fromkeys((*PRIVATE_HEADERS, "Authorization"), SECRET) | {"anthropic-version": "2023-06-01"}

    assert wire.post(f"{own_url}?key={SECRET}", body, headers) == 200

    (entry,) = provider.ledger
    assert (entry.url, entry.keys) == (url, {SPARE_KEY})
    assert provider.hosts_that_saw(SECRET) == set()
    assert SPARE_KEY not in str(wire.flows[-1].request.headers)


@pytest.mark.parametrize("status", [301, 307, 401, 403, 400, 500])
def test_the_agent_sees_no_redirect_challenge_or_key(wire, provider, status, monkeypatch):
    agent = shifting(wire, rule("true", "spare"))
    agent.prompt("Begin.")
    url, headers, body = agent.request(OPUS)

    def upstream(method, to, *request):
        assert SPARE_KEY not in str(wire.flows[-1].get_state())
        luring = {"location": "https://api.deepseek.com/x", "set-cookie": "a=b", "www-authenticate": "Bearer"}
        return Answer(status, luring, [f"Wrong key: {SPARE_KEY}".encode()])

    monkeypatch.setattr(Router, "fallbacks", lambda *_: [])  # so that the target's error is the only one
    response = wire.exchange(url, headers, body, upstream)

    assert SPARE_KEY not in response.text
    assert not {"location", "set-cookie", "www-authenticate"} & set(response.headers)
    if status in (400, 500):
        assert (response.status_code, response.text) == (status, "Wrong key: [key]")
    else:
        assert response.status_code == 502
        assert "shift target 'spare' at api.deepseek.com" in response.text


@pytest.mark.parametrize(
    "item",
    [
        {"type": "compaction", "encrypted_content": "x" * 40},
        {"type": "additional_tools", "tools": [{"type": "mcp", "authorization": SECRET}]},
    ],
)
def test_ciphertext_and_tokens_in_a_history_stay_on_their_host(wire, provider, caplog, item):
    target = {"dialect": "responses", "model": "other", "url": "https://gateway.test/v1"}
    agent = shifting(wire, rule("true", "it"), targets={"it": target})
    agent.prompt("Begin.")
    url, body = given(agent, GPT)
    body["input"].insert(0, item)
    wire.teach(url, body, {"output": []})
    assert wire.flows[-1].request.host == GPT.host
    assert "must stay with its own host" in caplog.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"url": "http://api.deepseek.com"}, "must use https"),
        ({"url": f"https://me:{SPARE_KEY}@api.deepseek.com"}, "no user name"),
        ({"url": f"https://api.deepseek.com?key={SPARE_KEY}"}, "no user name"),
        ({"url": "https://openrouter.ai/api/v1"}, "without /v1, which wireprune adds"),
        ({"url": "https://gateway.test/v1/chat/completions", "dialect": "chat"}, "without /chat/completions"),
        ({"url": ""}, "key_env needs a url"),
        ({"key_env": SPARE_KEY}, "not the key itself"),
        ({"key": SPARE_KEY}, "targets: spare: key: no such setting"),
        ({"key": SPARE_KEY, "dialect": "soap"}, "must be one of anthropic"),
    ],
)
def test_a_wrong_target_is_named_and_no_value_is_quoted(tmp_path, changes, message):
    with pytest.raises(UserError, match=message) as raised:
        load(config(tmp_path, SPARE | changes), {})
    assert SPARE_KEY not in str(raised.value)


@pytest.mark.parametrize(("value", "message"), [("", "SPARE_KEY, which is not set"), ("a\r\nb: c", "no key has")])
def test_a_missing_or_broken_key_stops_start_up(wire, monkeypatch, value, message):
    monkeypatch.setenv("SPARE_KEY", value)
    with pytest.raises(UserError, match=message):
        wire.configure(shift={"targets": {"spare": SPARE}, "fallback": [{"use": "spare"}]})


@pytest.mark.parametrize("status", [200, 401])
def test_a_key_that_its_host_quotes_is_not_recorded(wire, tmp_path, status):
    shifting(wire, rule("true", "spare"))
    saver, flow = FlowSaver(path := tmp_path / "recorded.flows", wire.runtime), tflow.tflow()
    flow.request = http.Request.make("POST", f"https://{OPUS.host}/v1/messages", b"{}")
    saver.request(flow)
    flow.response = http.Response.make(status, f"Wrong key: {SPARE_KEY}")
    saver.response(flow)
    saver.done()
    assert b"Wrong key: redacted" in path.read_bytes() and files_with_the_key(tmp_path) == []


def test_a_key_is_not_offered_beyond_loopback(tmp_path):
    arguments = ("serve", "--config", config(tmp_path), "--listen-host", "0.0.0.0", "-p", "0")
    done = wireprune(tmp_path, *arguments, variables={"SPARE_KEY": SPARE_KEY})
    assert done.returncode == 1
    assert "listen on loopback alone" in done.stderr


def test_through_mitmdump_the_key_reaches_one_host_and_no_file(provider, server, tmp_path):
    provider.keys = {OPUS.host: AGENT_KEY, "api.deepseek.com": SPARE_KEY}
    saved = tmp_path / "all.flows"
    options = ("--set", f"wireprune_config={config(tmp_path)}", "-w", saved, "--flow-detail", "4")
    proxy = mitmdump(tmp_path, *options, server=server)
    proxy.environment["SPARE_KEY"] = SPARE_KEY
    with proxy, Client(proxy) as client:
        agent = Agent(client.send)
        assert served(provider, agent) + served(provider, agent) == [A] * 3 + [D] * 3

    assert provider.hosts_that_saw(SPARE_KEY) == {"api.deepseek.com"}
    assert provider.hosts_that_saw(AGENT_KEY) == {OPUS.host}
    assert files_with_the_key(tmp_path) == []
    with saved.open("rb") as file:
        assert [flow.request.host for flow in io.FlowReader(file).stream()][-1] == "api.deepseek.com"


def test_an_agent_that_speaks_http_2_reaches_the_other_host(provider, server, tmp_path):
    provider.keys = {"api.deepseek.com": SPARE_KEY}
    options = ("--config", config(tmp_path, when="true"))
    with wireprune_serve(tmp_path, *options, server=server, variables={"SPARE_KEY": SPARE_KEY}) as proxy:
        agent, trust = Agent(None), ssl.create_default_context(cafile=proxy.ca_file)
        agent.prompt("Begin.")
        url, headers, body = agent.request(OPUS)
        with httpx2.Client(proxy=proxy.url, verify=trust, http2=True, timeout=60, trust_env=False) as client:
            response = client.post(url, headers=headers, content=body)

    assert (response.http_version, response.status_code) == ("HTTP/2", 200)
    assert [(entry.host, entry.headers["host"]) for entry in provider.ledger] == [("api.deepseek.com",) * 2]


def test_behind_a_base_url_it_falls_back_for_a_client_that_follows_no_redirect(provider, server, tmp_path):
    spare = Provider(seed=2)
    provider.outage("overload", at_step=1)
    with serve(spare) as spare_server:
        shift = {"targets": {"spare": SPARE | {"url": spare_server.url}}, "fallback": [{"use": "spare"}]}
        options = ("--mode", f"reverse:{server.url}", "--set", f"shift={json.dumps(shift)}")
        with wireprune_serve(tmp_path, *options, variables={"SPARE_KEY": SPARE_KEY}) as proxy, Client() as client:
            outcomes = Agent(client.send).run(OPUS._replace(host=f"127.0.0.1:{proxy.port}", scheme="http"), "Begin.")

    assert {outcome.status for outcome in outcomes} == {200}
    assert [(entry.status, entry.keys) for entry in provider.ledger] == [(200, {AGENT_KEY}), (529, {AGENT_KEY})]
    assert {(entry.model, *entry.keys) for entry in spare.ledger} == {(D, SPARE_KEY)}
    assert files_with_the_key(tmp_path) == []


def test_a_tools_own_data_binds_no_history_to_its_host(wire, provider):
    agent = shifting(wire, rule("turns > 0", "spare"))
    provider.say("Adding it.", calls=[("read", {"path": "a.json", "server": {"type": "mcp"}})])
    served(provider, agent)
    assert b'"type": "mcp"' in agent.request(OPUS)[2]
    assert set(served(provider, agent)) == {D}


def test_a_local_target_is_reached_past_the_company_proxy_and_left_when_it_stops(provider, server, tmp_path):
    local = Provider(seed=2)
    with serve(local) as local_server:
        target = {"model": "qwen3:32b", "dialect": "anthropic", "url": local_server.url}
        proxy = wireprune_serve(tmp_path, "--config", config(tmp_path, target, "true"), server=server).start()
        client = Client(proxy)
        agent = Agent(client.send, Habits(session_header="x-session-id"))
        outcomes = agent.run(OPUS, "Begin.")
    try:
        assert [outcome.status for outcome in outcomes] == [200] * 3
        assert [(entry.model, entry.keys) for entry in local.ledger] == [("qwen3:32b", set())] * 3
        assert (server.connect_targets, provider.ledger) == ([], [])

        assert served(provider, agent, prompt="More.") == [A] * 3
        proxy.wait_for_output("can't be reached")
    finally:
        client.close()
        proxy.stop()
