import json
import os
import re
import subprocess
import time

import pytest

from tests.golden import release
from tests.reports.samples import CLAUDE, GPT, converse, new_agent, snapshot
from tests.rig import ROOT, SCRIPTS, bare_environment
from tests.simulated import Target

TITLER = Target("anthropic", "api.anthropic.com", "claude-haiku-4-5")


@pytest.fixture
def status(command, wire, monkeypatch):
    def run(*arguments, stdin=b"", stays_open=False):
        reading, writing = os.pipe()
        with open(reading) as source, open(writing, "wb", buffering=0) as sink:
            sink.write(stdin)
            if not stays_open:
                sink.close()
            monkeypatch.setattr("sys.stdin", source)
            monkeypatch.setattr("wireprune.cli.status._WAIT_S", 2 if stays_open else 60)  # an open pipe waits it out
            return command("status", "--state", wire.state, *arguments)

    return run


def ask_for_a_title(wire):
    agent = new_agent(wire.send)
    agent.tools, agent.system = (), "Title it."
    agent.prompt("A task.")
    assert agent.step(TITLER).ok


def test_it_describes_the_latest_request_of_the_work(wire, provider, status):
    agent = new_agent(wire.send)
    converse(agent, CLAUDE, CLAUDE, GPT)
    usage = provider.ledger[-1].usage
    ask_for_a_title(wire)

    figures = json.loads(status("--json").out)
    latest = figures["latest"]
    assert (figures["id"], figures["requests"], figures["switches"], figures["prefix_moves"]) == ("billing-1", 10, 1, 0)
    assert (latest["calls_removed"], latest["results_trimmed"], latest["tokens_sent"]) == (4, 2, usage.prompt)
    removed, cached = f"{latest['tokens_removed'] / 1000:.3g}k", f"{usage.cache_read / usage.prompt:.0%}"
    assert status().out == f"wireprune: gpt-5, 1 switch, {removed} tokens removed, {cached} cached\n"


def test_a_title_does_not_stand_for_a_first_request(wire, status):
    agent = new_agent(wire.send)
    agent.prompt("Start.")
    agent.step(CLAUDE)
    ask_for_a_title(wire)

    assert status().out == "wireprune: claude-sonnet-4-5, no switch yet, 0% cached\n"


@pytest.mark.parametrize(
    ("arguments", "stdin", "expected"),
    [
        ((), b"", "gpt-5"),
        ((), b'{"session_id": "first", "model": {"id": "m"}}\n', "claude-sonnet-4-5"),
        ((), b'\xef\xbb\xbf{"session_id": "first"}\r\n', "claude-sonnet-4-5"),
        ((), b'{"session_id": "fir"}', "no request seen yet"),
        ((), b'{"session_id": "\\ud800"}', "no request seen yet"),
        (("sec",), b'{"session_id": "first"}', "gpt-5"),
        *(((), rubbish, "gpt-5") for rubbish in (b"\xff\x00y", b"[1]", b'{"session_id": 5}', b"[" * 9000)),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_the_conversation_is_the_named_one_or_the_agents_or_the_latest(wire, status, arguments, stdin, expected):
    converse(new_agent(wire.send, "first"), CLAUDE)
    converse(new_agent(wire.send, "second"), GPT)

    ran = status(*arguments, stdin=stdin)
    assert (ran.status, ran.err) == (0, "")
    assert ran.out.startswith(f"wireprune: {expected}")


def test_input_need_not_end(wire, status):
    converse(new_agent(wire.send, "first"), CLAUDE)
    converse(new_agent(wire.send, "second"), GPT)

    assert json.loads(status("--json", stdin=b'{"session_id": "first"}', stays_open=True).out)["id"] == "first"


def test_an_idle_conversation_says_when_it_was_seen(wire, status, monkeypatch):
    converse(new_agent(wire.send), GPT)
    later = time.time() + 7300
    monkeypatch.setattr(time, "time", lambda: later)

    assert status().out.endswith(", last seen 2 hours ago\n")


def test_with_no_state_it_has_the_same_keys_and_creates_nothing(command, home, wire, status):
    converse(new_agent(wire.send), GPT)

    assert command("status").out == "wireprune: no request seen yet\n"
    assert json.loads(command("status", "--json").out).keys() == json.loads(status("--json").out).keys()
    assert list(home.iterdir()) == []


def test_as_a_process_on_a_released_map_with_a_silent_pipe(home, tmp_path):
    state = tmp_path / "released"
    state.mkdir()
    release.restore_map(ROOT / "tests/golden/v1", state)
    before, (reading, writing) = snapshot(state), os.pipe()

    with open(reading) as silent, open(writing, "w"):
        command = [SCRIPTS / "wireprune", "status", "--state", state]
        environment = bare_environment(home, PYTHONVERBOSE="1")
        ran = subprocess.run(command, stdin=silent, env=environment, capture_output=True, text=True, timeout=120)

    imported = set(re.findall(r"^import '([\w.]+)'", ran.stderr, re.MULTILINE))
    assert ran.returncode == 0
    assert re.fullmatch(r"wireprune: \S+, .*switch.*\n", ran.stdout)
    assert "wireprune.reports.status" in imported
    assert not imported & {"mitmproxy", "genai_prices", "jinja2", "wireprune.gateway"}
    assert (snapshot(state), list(home.iterdir())) == (before, [])
