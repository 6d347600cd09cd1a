"""A shift is never silent, and its rows live and die with their conversation."""

import json
import sqlite3
import sys
from contextlib import closing

import pytest
from mitmproxy import io

from tests.rig import ROOT, Wire
from tests.rig.watching import wait_until
from tests.shifting.cast import TARGETS, A, B, let_pass, rule, served, shifting
from tests.simulated import Agent
from wireprune.store import schema

HOSTILE = "<b>$(touch x); `id`"


@pytest.fixture
def shifted(wire, provider, tmp_path):
    (prices := tmp_path / "p.json").write_text(
        json.dumps({A: {"input": 4, "output": 20, "cache_read": 0.2}, B: {"input": 2, "output": 10, "cache_read": 0.1}})
    )
    script = "import sys, pathlib; pathlib.Path(sys.argv[1]).write_text(sys.argv[2])"
    notify = [sys.executable, "-c", script, str(tmp_path / "notice")]
    agent = shifting(wire, rule("turns > 0", name=HOSTILE), prices=str(prices), notify=notify)
    served(provider, agent), served(provider, agent)
    return agent


def test_every_report_gives_the_cause_and_when_it_pays(shifted, command, tmp_path):
    told = f"(rule {HOSTILE}; saves money after "
    assert f"{shifted.session_id}: shift from {A} to {B} {told}" in command("shift", "status")
    assert f"{B}, shifted from {A} {told}" in command("status", shifted.session_id)
    assert f"shift from {A} to {B} {told}" in command("stats", "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "rule &lt;b&gt;" in page and HOSTILE not in page

    (shift,) = json.loads(command("stats", "--json"))["conversations"][0]["shifts"]
    assert (shift["to"]["model"], shift["rule"], shift["pays_after"] > 0) == (B, HOSTILE, True)
    assert json.loads(command("status", shifted.session_id, "--json"))["shift"] == shift
    assert json.loads(command("shift", "status", "--json"))["shifts"] == [shift | {"conversation": shifted.session_id}]

    assert "Ended 1 shift." in command("shift", "reset", shifted.session_id[:8])
    assert command("shift", "status") == "No shift is active.\n"
    assert "It ended: you reset it" in command("stats")


def test_notify_gets_its_text_as_data(shifted, tmp_path):
    notice = tmp_path / "notice"
    wait_until(lambda: notice.exists() and notice.read_text())
    assert notice.read_text().startswith(f"wireprune: shift from {A} to {B} (rule {HOSTILE}; ")


@pytest.mark.parametrize("how", ["forget", "expiry"])
def test_its_rows_go_with_their_conversation(shifted, wire, command, monkeypatch, how):
    if how == "forget":
        command("forget", shifted.session_id)
    else:
        let_pass(monkeypatch, 100 * 24 * 60)
        wire.restart()
        wire.runtime.gateway.store.catch_up(90)
    assert wire.rows("SELECT * FROM shifts") + wire.rows("SELECT * FROM threads") == []


def test_a_released_map_is_read_as_it_is_and_then_migrated(provider, command, tmp_path):
    (state := tmp_path / "state").mkdir(mode=0o700)
    with closing(sqlite3.connect(state / "sessions.db")) as database:
        database.executescript(f"{schema.MIGRATIONS[0]}; PRAGMA application_id = {schema.APPLICATION_ID}")
        database.execute("PRAGMA user_version = 1")
    released = (state / "sessions.db").read_bytes()

    assert command("shift", "status") == "No shift is active.\n"
    assert (state / "sessions.db").read_bytes() == released
    command("shift", "away")
    with closing(Wire(provider, state)) as wire:
        assert served(provider, shifting(wire, rule("afk"))) == [B] * 3


def test_a_shift_holds_while_the_map_is_locked(wire, provider):
    agent = shifting(wire, rule("turns == 1"), session=None)
    served(provider, agent)
    with closing(sqlite3.connect(wire.state / "sessions.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert served(provider, agent) + served(provider, agent) == [B] * 6
    wire.restart()
    assert served(provider, agent) == [B] * 3


def test_with_no_shift_configured_nothing_is_stored_or_loaded(wire, provider):
    served(provider, Agent(wire.send))
    assert wire.runtime.gateway.shifts is None
    assert wire.rows("SELECT * FROM threads") == []


def test_replay_marks_where_a_rule_would_fire_by_the_captures_clock(command, tmp_path):
    with (ROOT / "flows/claude-switch.flows").open("rb") as source, (tmp_path / "slow.flows").open("wb") as copy:
        for number, flow in enumerate(list(io.FlowReader(source).stream())[:6]):
            flow.request.content = flow.request.content.replace(B.encode(), A.encode())
            flow.request.timestamp_start = 1e9 + 600 * number
            io.FlowWriter(copy).add(flow)
    shift = {"targets": TARGETS, "rules": [rule("cache_cold && idle_min < 11", "spare", "cold")]}

    lines = command("replay", tmp_path / "slow.flows", "--set", f"shift={json.dumps(shift)}").splitlines()

    (marked,) = [number for number, line in enumerate(lines) if "dry run: shift from" in line]
    assert "(rule cold; " in lines[marked]
    assert lines[marked - 1].startswith(f"5. {A}")
