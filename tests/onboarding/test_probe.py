"""`doctor` and `doctor --probe`. The double is the company's proxy and CA, and every host behind them."""

import json
import socket

import pytest

from tests.double.script import Say
from wireprune.catalog.presets import PRESETS
from wireprune.onboarding import probe
from wireprune.wire.dialects import DIALECTS

KEY = "sk-probe-0123456789"
DEEPSEEK = ("--fallback", "deepseek/deepseek-v4-pro")


@pytest.fixture
def doctor(command, server, monkeypatch):
    for name, value in {"HTTPS_PROXY": server.proxy_url, "SSL_CERT_FILE": server.ca_file}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)

    def run(*words, status=0, **targets):
        shift = ["--set", f"shift={json.dumps({'targets': targets, 'fallback': list(targets)})}"] if targets else []
        said = command("doctor", "-p", "0", *shift, *words, status=status)
        assert KEY not in said
        return said

    return run


def test_doctor_lists_every_host_and_contacts_none(doctor, server):
    shift = {
        "targets": {"own": {"model": "m", "dialect": "chat"}, "idle": "groq/openai/gpt-oss-120b"},
        "rules": {"name": "away", "when": "afk", "use": "ollama/qwen3:8b"},
    }
    said = doctor("--set", f"shift={json.dumps(shift)}", *DEEPSEEK)

    assert "the host that its agent asks for, api.deepseek.com, localhost:11434, api.groq.com\n" in said
    assert "note  target  idle at api.groq.com: no key: it needs the variable GROQ_API_KEY" in said
    assert server.connect_targets == []


def test_every_hosted_provider_is_probed_in_each_dialect_and_gets_its_own_key_alone(doctor, provider, monkeypatch):
    hosted = [preset for preset in PRESETS if preset.key_env]
    for preset in hosted:
        monkeypatch.setenv(preset.key_env, f"key-of-{preset.name}!")

    said = doctor("--probe", *(f"--fallback={preset.name}/{preset.suggests or 'some-model'}" for preset in hosted))

    assert said.count("answered with a tool call") == len(hosted)
    assert len(provider.ledger) == sum(len(preset.urls) for preset in hosted)
    assert all(len(provider.hosts_that_saw(f"key-of-{preset.name}!")) == 1 for preset in hosted)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_call_is_told_from_prose_in_every_dialect(doctor, provider, dialect):
    target = {"model": "some-model", "dialect": dialect, "url": "https://gateway.test"}

    assert f"answered with a tool call (in {dialect})" in doctor("--probe", spare=target)
    provider.say(Say("I would rather not."))
    assert "spare at gateway.test: no tool calls" in doctor("--probe", spare=target, status=1)


@pytest.mark.parametrize(
    ("status", "message", "cause"),
    [
        (401, f"Incorrect API key provided: {KEY}", "key refused"),
        (400, "API key not valid. Please pass a valid API key.", "key refused"),
        (404, "model 'deepseek-v4-pro' not found", "unknown model"),
        (400, "Model Not Exist", "unknown model"),
        (404, "404 page not found", "unknown model or wrong url"),
        (402, "Insufficient Balance", "no credit"),
        (400, "Your credit balance is too low to access the API.", "no credit"),
        (503, "The model is overloaded.", "host down"),
        (400, "registry.ollama.ai/library/gemma:2b does not support tools", "no tool calls"),
        (404, "No endpoints found that support tool use.", "no tool calls"),
        (200, "Insufficient Balance", "no credit"),
    ],
)
def test_a_failure_is_named(doctor, provider, status, message, cause):
    provider.fail(status, {"error": {"message": message}})

    assert f"at api.deepseek.com: {cause}" in doctor("--probe", *DEEPSEEK, status=1)
    assert len(provider.ledger) == 1


def test_no_key(doctor, provider, monkeypatch):
    monkeypatch.delenv("DEEPSEEK_API_KEY")
    assert "no key: it needs the variable DEEPSEEK_API_KEY" in doctor("--probe", *DEEPSEEK, status=1)
    assert provider.ledger == []

    provider.keys = {"gateway.test": KEY}
    keyless = {"model": "m", "dialect": "chat", "url": "https://gateway.test/v1"}
    assert "no key: the host wants one" in doctor("--probe", spare=keyless, status=1)


def test_a_host_that_is_down_silent_or_untrusted(doctor, server, provider, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        local = {"provider": "ollama", "model": "qwen3", "url": f"http://127.0.0.1:{unused.getsockname()[1]}"}
        assert "host down: can't connect" in doctor("--probe", spare=local, status=1)
        unused.listen()
        monkeypatch.setattr(probe, "LOCAL_S", 0.2)
        assert "host down: it gave no whole reply" in doctor("--probe", spare=local, status=1)
    assert server.connect_targets == []  # loopback never goes through the company's proxy

    monkeypatch.delenv("SSL_CERT_FILE")
    assert "name that file in SSL_CERT_FILE" in doctor("--probe", *DEEPSEEK, status=1)
    server.dead_hosts.add("api.deepseek.com")
    assert "host down: it broke the connection off" in doctor("--probe", *DEEPSEEK, status=1)
    assert provider.ledger == []


def test_a_redirect_or_a_web_page_is_a_wrong_url(doctor, provider):
    provider.fail(307, b"", {"location": "https://elsewhere.test/chat/completions"})
    assert "redirect (status 307), which is not followed" in doctor("--probe", *DEEPSEEK, status=1)
    assert provider.hosts_that_saw(KEY) == {"api.deepseek.com"}

    provider.fail(200, b"<html>Log in</html>", {"content-type": "text/html"})
    assert "wrong url: what it sent is no reply" in doctor("--probe", *DEEPSEEK, status=1)


def test_a_dialect_that_fails_alone_is_named(doctor, provider):
    provider.say(Say(calls=[("read_file", {"path": "README.md"})]))
    provider.fail(404, "Not found")
    said = doctor("--probe", *DEEPSEEK, status=1)

    assert "in the dialect anthropic" in said and '"dialect": "chat"' in said


def test_what_was_not_tried_is_not_called_proven(doctor):
    assert "there is no target to try" in doctor("--probe", status=1)
    assert "note  target  own: m, on the agent's own host" in doctor("--probe", own={"model": "m", "dialect": "chat"})
