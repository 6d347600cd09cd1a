"""What happens to the bytes of requests and replies in a real proxy."""

import json
import stat
import subprocess
import threading

import pytest
from mitmproxy.net import encoding

from tests.double import Say
from tests.rig import Client, bare_environment, mitmdump, wireprune_serve
from tests.rig.promises import Judge
from tests.simulated import TARGETS, Agent

OPUS, GPT, GEMINI = TARGETS["opus"], TARGETS["gpt"], TARGETS["gemini"]


@pytest.mark.parametrize("compression", [None, "gzip", "deflate", "br", "zstd"])
def test_one_conversation_crosses_every_route(compression, provider, client):
    provider.compress = compression
    agent, judge = Agent(client.send), Judge()
    for number, target in enumerate([*TARGETS.values(), OPUS]):
        agent.prompt(f"Task {number} with {compression}.")
        for stream in (True, False, True):
            outcome = agent.step(target, stream=stream)
            assert not judge.broken(agent, target, outcome, provider.ledger[-1]), target
    assert not provider.refusals


@pytest.mark.parametrize("coding", ["gzip", "zstd"])
def test_a_compressed_request_goes_on_compressed(coding, provider, client):
    def send(method, url, headers, body):
        return client.send(method, url, headers | {"content-encoding": coding}, encoding.encode(body, coding))

    agent = Agent(send)
    agent.run(OPUS, coding)
    assert agent.run(GPT, "Go on.")[-1].ok

    handoff = provider.ledger[3]
    assert not handoff.calls
    assert (handoff.headers["content-encoding"], int(handoff.headers["content-length"])) == (coding, len(handoff.raw))


EVENTS_TO_FIRST_TEXT = {"opus": 4, "gpt": 5, "gpt-chat": 2, "gemini": 1, "converse": 2, "ollama": 1}


@pytest.mark.parametrize("name", EVENTS_TO_FIRST_TEXT)
def test_the_first_text_arrives_before_the_reply_ends(name, provider, client):
    gate = threading.Event()
    provider.say(
        "A reply in pieces, of which only the first is sent.", gate=gate, gate_after=EVENTS_TO_FIRST_TEXT[name]
    )
    agent = Agent(client.send)
    agent.prompt(f"Hello {name}.")

    response = client.open("POST", *agent.request(TARGETS[name]))
    start = b""
    while b"A reply" not in start and (chunk := response.read1()):
        start += chunk
    gate.set()

    assert b"A reply" in start
    assert response.read()


def test_a_reply_may_be_silent_for_longer_than_mitmproxy_allows_by_itself(tmp_path):
    (script := tmp_path / "show.py").write_text(
        "from mitmproxy import ctx\ndef running(): print('idle limit', ctx.options.tcp_timeout); ctx.master.shutdown()"
    )
    command = mitmdump(tmp_path, "-s", script).command
    output = subprocess.check_output(command, env=bare_environment(tmp_path), text=True, timeout=120)

    assert int(output.split("idle limit")[1].split()[0]) > 20 * 60


def test_options_are_set_before_the_first_client_and_the_users_own_stay(tmp_path):
    """A client that came while connections were still eager would get no fallback from a dead host."""
    (script := tmp_path / "show.py").write_text(
        "from mitmproxy import ctx\n"
        "def load(loader): print('strategy', ctx.options.connection_strategy)\n"
        "def running(): print('limit', ctx.options.stream_large_bodies); ctx.master.shutdown()"
    )
    command = mitmdump(tmp_path, "-s", script, "--set", "stream_large_bodies=5m").command
    output = subprocess.check_output(command, env=bare_environment(tmp_path), text=True, timeout=120)

    assert "strategy lazy" in output and "limit 5m" in output


def test_a_reply_arrives_byte_for_byte(provider, client):
    answers, handle = [], provider.handle
    provider.handle = lambda *request: answers.append(handle(*request)) or answers[-1]
    provider.compress = "gzip"
    agent = Agent(client.send)
    agent.run(GPT, "Byte for byte.")
    agent.prompt("Go on.")

    assert client.send("POST", *agent.request(OPUS))[2] == answers[-1].body


def test_other_errors_are_relayed_as_they_came(provider, client):
    agent = Agent(client.send)
    agent.run(GPT, "Errors.")
    agent.prompt("Go on.")
    for status in (401, 429, 500, 529):
        provider.fail(status, b'{"error":  "not one that wireprune knows"}', {"retry-after": "7"})
        outcome = agent.step(OPUS)
        assert (outcome.status, outcome.headers["retry-after"]) == (status, "7")
        assert outcome.body == b'{"error":  "not one that wireprune knows"}'
    assert len(provider.ledger) == 3 + 4


def test_an_unreadable_body_goes_on_with_one_warning(provider, proxy, client):
    body = b'{"model": "m", "messages": [{"role": "user", "content": "a secret'
    for _ in range(2):
        client.send("POST", "https://api.anthropic.com/v1/messages", {}, body)

    assert [entry.raw for entry in provider.ledger] == [body, body]
    proxy.wait_for_output("can't be read")
    assert proxy.output.count("can't be read: it is not valid JSON") == 1
    assert "secret" not in proxy.output


def test_other_hosts_pass_untouched_and_stream(provider, server, tmp_path):
    gate = threading.Event()
    elsewhere = OPUS._replace(host="elsewhere.test")
    with mitmdump(tmp_path, server=server) as proxy, Client(proxy) as client:
        agent = Agent(client.send)
        agent.run(GPT, "Start.")
        agent.prompt("Go on.")
        provider.waived_rules.add("A25")
        provider.say(Say("A reply that is held back.", gate=gate))
        url, headers, body = agent.request(elsewhere)
        response = client.open("POST", url, headers, body)
        assert response.read1()
        gate.set()

    assert provider.ledger[-1].raw == body


def test_in_reverse_mode_the_path_alone_decides(provider, server, tmp_path):
    with wireprune_serve(tmp_path, "--mode", f"reverse:{server.url}") as proxy, Client() as client:
        agent = Agent(client.send)
        for target in (GEMINI, OPUS):
            agent.run(target._replace(host=f"127.0.0.1:{proxy.port}", scheme="http"), "Go.")

    assert len(provider.ledger) == 6
    assert not provider.refusals
    assert not any(entry.foreign_calls for entry in provider.ledger)


def test_a_call_that_the_agent_saw_survives_kill_9(provider, server, tmp_path):
    gate = threading.Event()
    call = ("read", {"path": "tok0123456789abcdef"})
    provider.say(calls=[call, ("read", {"path": "never seen"})], gate=gate, gate_after=8)
    prompt = {"role": "user", "content": "Read."}
    request = {"model": OPUS.model, "max_tokens": 9, "stream": True, "messages": [prompt]}
    url = "https://api.anthropic.com/v1/messages"
    proxy = wireprune_serve(tmp_path, server=server)
    with proxy, Client(proxy) as client:
        response, events = client.open("POST", url, {}, json.dumps(request)), []
        while not events or events[-1]["type"] != "content_block_stop":
            line = response.readline()
            events += [json.loads(line[5:])] if line.startswith(b"data:") else []
        proxy.kill()
    block = next(event["content_block"] for event in events if "content_block" in event) | {"input": call[1]}
    result = {"type": "tool_result", "tool_use_id": block["id"], "content": "text"}
    history = [prompt, {"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}]
    with proxy, Client(proxy) as client:
        client.send("POST", url, {}, json.dumps(request | {"model": "claude-sonnet-5-6", "messages": history}))

    assert provider.ledger[-1].status == 200
    assert not provider.ledger[-1].calls


def test_the_state_is_private_and_holds_no_text_and_no_key(provider, proxy, client):
    agent = Agent(client.send, run_tool=lambda *_: "a private result " * 500)
    for target in (OPUS, GPT, GEMINI):
        agent.run(target, "a private prompt")
    state = proxy.home / "state"
    stored = b"".join(path.read_bytes() for path in state.glob("sessions.db*"))

    assert stat.S_IMODE(state.stat().st_mode) == 0o700
    assert OPUS.model.encode() in stored
    for words in (b"private", b"dummy-key", b"Weighing", b"Finished", b"src/tok"):
        assert words not in stored
    assert not (state / "recall").exists()


def test_an_http2_request_with_no_length_keeps_its_body(provider, proxy):
    body = json.dumps({"model": OPUS.model, "max_tokens": 9, "messages": [{"role": "user", "content": "Hi."}]})
    command = ["curl", "-s", "--http2", "--proxy", proxy.url, "--cacert", proxy.ca_file, "-X", "POST", "-T", "-"]
    command += ["-o", "/dev/null", "-w", "%{http_version} %{http_code}", "https://api.anthropic.com/v1/messages"]

    assert subprocess.check_output(command, input=body, env=bare_environment(proxy.home), text=True) == "2 200"
    assert provider.ledger[-1].raw.decode() == body
