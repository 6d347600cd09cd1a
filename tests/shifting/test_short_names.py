"""Conversations that shift to a PROVIDER/MODEL, and keys that come from a command."""

import json
import sys

import pytest

from tests.rig.cast import OPUS
from tests.rig.watching import wait_until
from tests.shifting.cast import SPARE_KEY, A, D, rule, served, shifting
from tests.simulated import TARGETS, Agent
from wireprune.shifting import keys
from wireprune.support.errors import UserError

DEEPSEEK = f"deepseek/{D}"


@pytest.fixture(autouse=True)
def provider_keys(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", SPARE_KEY)
    monkeypatch.setenv("GROQ_API_KEY", "gsk-0123456789")
    monkeypatch.delenv("OLLAMA_HOST", raising=False)


@pytest.mark.parametrize(
    ("asked", "name", "host", "dialect"),
    [
        ("opus", DEEPSEEK, "api.deepseek.com", "anthropic"),
        ("gpt-chat", DEEPSEEK, "api.deepseek.com", "chat"),
        ("gemini", DEEPSEEK, "api.deepseek.com", "chat"),
        ("claude-vertex", DEEPSEEK, "api.deepseek.com", "chat"),
        ("opus", "ollama/qwen3", "localhost", "anthropic"),
        ("opus", "groq/openai/gpt-oss-120b", "api.groq.com", "chat"),
    ],
)
def test_an_outage_is_survived_with_only_a_name(wire, provider, asked, name, host, dialect):
    agent, model = shifting(wire, targets={}, fallback=[name]), name.partition("/")[2]
    provider.outage("overload", TARGETS[asked].model, at_step=1)

    assert served(provider, agent, TARGETS[asked])[-2:] == [model] * 2
    assert (provider.ledger[-1].host, provider.ledger[-1].dialect) == (host, dialect)
    assert provider.hosts_that_saw(SPARE_KEY) <= {"api.deepseek.com"}


def test_a_rule_takes_a_short_name(wire, provider):
    agent = shifting(wire, rule("turns > 0", DEEPSEEK), targets={})
    assert served(provider, agent) + served(provider, agent) == [A] * 3 + [D] * 3


@pytest.mark.parametrize("left", [{"fallback": ["groq/m"]}, {}], ids=["another", "none"])
@pytest.mark.parametrize("why", ["fallback", "rule"])
def test_a_name_that_is_removed_gets_nothing_more_even_inside_a_loop(wire, provider, command, why, left):
    if why == "rule":
        agent = shifting(wire, rule("true", DEEPSEEK), targets={})
    else:
        agent = shifting(wire, targets={}, fallback=[DEEPSEEK])
        provider.outage("quota", A, times=1)
    agent.prompt("Begin.")
    agent.step(OPUS)
    assert provider.ledger[-1].model == D

    wire.configure(shift=left)

    expected = "m" if left and why == "fallback" else A  # the asked model's quota is still spent
    assert set(served(provider, agent, OPUS, None) + served(provider, agent)) == {expected}
    assert json.loads(command("status", "--all", "--json"))[0]["answering"]["model"] == expected
    listed = [shift["to"]["model"] for shift in json.loads(command("shift", "status", "--json"))["shifts"]]
    assert listed[-1:] == ([] if expected == A else [expected])
    assert ("No shift is active." in command("shift", "status")) == (expected == A)


def test_a_move_by_hand_needs_no_settings_and_survives_a_restart(wire, provider, command):
    provider.keys = {"api.deepseek.com": SPARE_KEY}
    agent = Agent(wire.send)
    served(provider, agent)
    assert "Did you mean deepseek?" in command("shift", "to", "deepsek/v4", status=1)
    command("shift", "to", DEEPSEEK)
    assert set(served(provider, agent)) == {D}
    wire.restart()
    assert set(served(provider, agent)) == {D}

    conversation = wire.rows("SELECT name FROM conversations")[0][0]
    assert DEEPSEEK in command("shift", "status", "--json", conversation)
    assert "Ended 1 shift" in command("shift", "reset", "--set", "debug=no", conversation)
    assert set(served(provider, agent)) == {A}


def python(code, *arguments):
    return [sys.executable, "-I", "-S", "-c", f"import os, sys, time; {code}", *map(str, arguments)]


def test_a_key_command_runs_once_and_no_other_command_gets_a_key(wire, provider, tmp_path, monkeypatch, caplog):
    secret, runs, told = "sk-vault-9876543210", tmp_path / "runs", tmp_path / "told"
    provider.keys = {"api.deepseek.com": secret}
    note = "print(sys.argv[2:], dict(os.environ), file=open(sys.argv[1], 'a'))"
    vault = python(f"{note}; print({secret!r}, 'login: me', sep='\\r\\n')", runs, "$HOME;")
    targets = {DEEPSEEK: {"key_command": vault}, "other": "groq/m"}
    agent = shifting(wire, rule("true", DEEPSEEK), targets=targets, notify=python(note, told))

    assert set(served(provider, agent)) == {D}
    wire.configure(threshold=7000)
    assert set(served(provider, agent)) == {D}

    (run,) = runs.read_text().splitlines()
    assert run.startswith("['$HOME;']")
    assert "gsk-" not in run + wait_until(lambda: told.exists() and told.read_text())
    assert not any(secret.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert secret not in caplog.text and provider.hosts_that_saw(secret) == {"api.deepseek.com"}


def test_a_commands_key_is_not_spent_for_a_caller_with_no_key(wire, provider):
    shifting(wire, rule("true", DEEPSEEK), targets={DEEPSEEK: {"key_command": python("print('sk-vault')")}})
    body = {"model": A, "max_tokens": 9, "messages": [{"role": "user", "content": "Hello."}]}
    wire.post(f"https://{OPUS.host}/v1/messages", body)

    assert [entry.host for entry in provider.ledger] == [OPUS.host]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["no-such-program"], "can't be started"),
        (python("print('sk-leak'); sys.exit('sk-leak')"), "failed with exit status 1"),
        (python("pass"), "printed no key"),
        (python("print('Enter sk-leak here')"), "something other than a key"),
        (python("time.sleep(60)"), "did not end within"),
    ],
)
def test_a_key_command_that_fails_is_named_without_its_output(wire, monkeypatch, command, message):
    if "within" in message:
        monkeypatch.setattr(keys, "COMMAND_TIMEOUT_S", 0.1)
    with pytest.raises(UserError, match=message) as raised:
        wire.configure(shift={"targets": {DEEPSEEK: {"key_command": command}}, "fallback": [DEEPSEEK]})
    assert "sk-leak" not in str(raised.value)
