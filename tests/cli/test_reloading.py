"""A changed config file, under `serve`, mitmdump and `run`."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cli.test_run_lifetime import AGENT, Run
from tests.rig import ROOT, Client, mitmdump, wireprune_serve
from tests.rig.cast import OPUS
from tests.rig.watching import listener_on, wait_until
from tests.shifting.cast import SPARE_KEY, A, D, served
from tests.simulated import Agent
from wireprune.cli import main

DEEPSEEK, GROQ = f"deepseek/{D}", "groq/openai/gpt-oss-120b"
KEYS = {"DEEPSEEK_API_KEY": SPARE_KEY, "GROQ_API_KEY": "gsk-0123456789"}
APPLIED, REFUSED = "applied the change", "was not applied"


@pytest.fixture
def save(tmp_path):
    path = tmp_path / ".config/wireprune/config.json"

    def save(config, log, expected=APPLIED):
        """Saves the default config file, and waits until the log tells of it."""
        before = log().count(expected)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name("draft")  # so that the proxy never reads half a file
        draft.write_text(config if isinstance(config, str) else json.dumps(config))
        draft.replace(path)
        wait_until(lambda: log().count(expected) > before)

    return save


def test_serve_follows_a_file_that_is_made_later(provider, server, tmp_path, save):
    with wireprune_serve(tmp_path, server=server, variables=KEYS) as proxy, Client(proxy) as client:
        agent, log = Agent(client.send), lambda: proxy.output
        provider.outage("overload", A)
        assert agent.run(OPUS, "Go.")[-1].status == 529

        save({"shift": {"fallback": [DEEPSEEK]}, "hosts": ["gateway.test"]}, log)
        assert served(provider, agent)[-1] == D
        assert "gateway.test" in (tmp_path / f"state/ports/{proxy.port}.json").read_text()
        assert served(provider, Agent(client.send), OPUS._replace(host="gateway.test"))[-1] == D

        for broken in ('{"shift": ', {"shift": {"fallback": ["xai/has-no-key"]}}):
            save(broken, log, REFUSED)
            assert served(provider, agent)[-1] == D
        assert "XAI_API_KEY" in proxy.output

        provider.say("Held back.", gate=(gate := threading.Event()))
        seen = len(provider.ledger)
        with ThreadPoolExecutor() as pool:
            under_way = pool.submit(served, provider, agent)
            wait_until(lambda: any(entry.model == D for entry in provider.ledger[seen:]))
            save({"state": str(tmp_path / "ignored")}, log)
            gate.set()
            assert under_way.result()[-1] == D
        assert agent.run(OPUS, "Go.")[-1].status == 529


def test_under_mitmdump_a_flag_wins_and_no_request_waits_for_a_key_command(provider, server, tmp_path, save):
    proxy = mitmdump(tmp_path, "--set", f"wireprune_fallback={DEEPSEEK}", server=server)
    proxy.environment |= KEYS
    began, unlocked = tmp_path / "began", tmp_path / "unlocked"
    code = (
        "import os, time\nopen('began', 'w')\nwhile not os.path.exists('unlocked'): time.sleep(0.02)\nprint('sk-new')"
    )
    config = {"shift": {"targets": {DEEPSEEK: {"key_command": [sys.executable, "-c", code]}}, "fallback": [GROQ]}}
    provider.outage("overload", A)
    with proxy, Client(proxy) as client, ThreadPoolExecutor() as pool:
        saving, agent = pool.submit(save, config, lambda: proxy.output), Agent(client.send)
        wait_until(began.exists)
        assert served(provider, agent)[-1] == D and provider.ledger[-1].keys == {SPARE_KEY}
        unlocked.touch()
        saving.result()
        assert served(provider, agent)[-1] == D and provider.ledger[-1].keys == {"sk-new"}


def test_status_shift_and_doctor_tell_of_a_change_that_the_running_proxy_refused(tmp_path, save, capsys, monkeypatch):
    """At first the new key is set only in another shell, so the config is good everywhere but in the proxy."""

    def said(*words):
        status = main([*words, "--state", str(tmp_path / "state"), "--config", str(config)])
        return status, "".join(capsys.readouterr())

    config = tmp_path / ".config/wireprune/config.json"
    monkeypatch.setenv("XAI_API_KEY", "xai-0123456789")
    monkeypatch.setattr(sys, "stdin", None)
    with wireprune_serve(tmp_path, variables=KEYS) as proxy:
        save({"shift": {"fallback": ["xai/grok"]}}, lambda: proxy.output, REFUSED)
        assert "config change not applied" in said("status")[1]
        status, findings = said("doctor", "-p", "0")
        assert status == 1 and "FAIL  proxy" in findings and "XAI_API_KEY, which is not set" in findings

        save({"shift": {"fallback": [GROQ]}}, lambda: proxy.output)
        assert "not applied" not in said("status")[1]

        save('{"shift": ', lambda: proxy.output, REFUSED)
        for command in ("status", "status --all", "status --json", "shift status", "shift away"):
            status, text = said(*command.split())
            assert status == 0 and "not applied" in text, command
        [note] = (tmp_path / "state/unapplied").iterdir()
    note.write_text("as a killed proxy leaves it")
    status, text = said("status")
    assert status == 1 and "not valid JSON" in text and "not applied" not in text


def test_a_key_that_is_added_later_is_not_offered_beyond_loopback(tmp_path, save):
    # 127.0.0.2 stays on this machine, and is not among the names that wireprune takes for loopback.
    with wireprune_serve(tmp_path, "--listen-host", "127.0.0.2", variables=KEYS) as proxy:
        save({"shift": {"fallback": [DEEPSEEK]}}, lambda: proxy.output, REFUSED)
        assert "listen on loopback alone" in proxy.output and APPLIED not in proxy.output


def test_run_keeps_the_last_good_settings_even_when_its_proxy_is_restarted(provider, server, tmp_path, save):
    company = {"HTTPS_PROXY": server.proxy_url, "SSL_CERT_FILE": server.ca_file, "PYTHONPATH": str(ROOT)}
    run = Run(tmp_path, company | KEYS, "--set", "debug=true", *AGENT)
    log = (tmp_path / ".local/state/wireprune/run.log").read_text
    try:
        provider.outage("overload", A)
        save({"shift": {"fallback": [GROQ]}}, log)
        save("{", log, REFUSED)
        run.kill_proxy()
        wait_until(lambda: listener_on(run.port))
        assert run.is_answered_by("opus") and provider.ledger[-1].host == "api.groq.com"
    finally:
        run.end_agent()
        run.process.stdout.close()
    assert "config.json was not applied" in run.said
