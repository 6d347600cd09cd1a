"""Whatever is wrong with the state, traffic goes on, the user is told, and the file is not overwritten."""

import sqlite3
import time
from contextlib import closing

import pytest

from tests.rig import Wire
from tests.rig.cast import GEMINI, GPT, OPUS, long_output
from tests.simulated import Agent, Habits

DAY_S = 86400


@pytest.fixture
def agent(wire):
    agent = Agent(wire.send)
    agent.run(GEMINI, "Start.")
    return agent


def make_corrupt(path):
    path.write_bytes(b"not a database" * 99)


def damage_its_pages(path):
    content = path.read_bytes()
    path.write_bytes(content[:4096] + b"\xff" * (len(content) - 4096))


def make_newer(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 999")


def make_foreign(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE recipes (name)")


def make_read_only(path):
    """Permissions don't stop root. A write version that SQLite doesn't know stops everyone."""
    content = bytearray(path.read_bytes())
    content[18] = 3
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (make_corrupt, "is corrupt or not a database; move it away"),
        (damage_its_pages, "is corrupt; move it away"),
        (make_newer, "is from a newer wireprune (format 999"),
        (make_foreign, "is some other program's database"),
        (make_read_only, "is read-only"),
    ],
)
def test_a_spoilt_file(spoil, message, wire, agent, provider, caplog):
    wire.close()
    spoil(path := wire.state / "sessions.db")
    spoilt = path.read_bytes()
    wire.restart()

    for target in (OPUS, GPT, OPUS):
        assert agent.run(target, "Go on.")[-1].ok
    wire.close()

    assert not provider.ledger[-1].foreign_calls
    assert f"{path} {message}" in caplog.text
    assert path.read_bytes() == spoilt


def test_a_state_folder_that_cannot_be_made(provider, tmp_path, caplog):
    (tmp_path / "file").touch()
    agent = Agent(Wire(provider, tmp_path / "file/state").send)

    assert all(agent.run(target, "Go.")[-1].ok for target in (GEMINI, OPUS))
    assert not provider.refusals
    assert "can't be created: Not a directory" in caplog.text


def lock(wire):
    other = sqlite3.connect(wire.state / "sessions.db", isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    return other.close


def fill(wire):
    wire.rows("CREATE TABLE ballast (data)")
    wire.rows("PRAGMA max_page_count = 1")
    wire.rows("CREATE TEMP TRIGGER grow AFTER INSERT ON turns BEGIN INSERT INTO ballast VALUES (zeroblob(99999)); END")
    return lambda: wire.rows("PRAGMA max_page_count = 99999")


@pytest.mark.parametrize(("block", "message"), [(lock, "is locked by another program"), (fill, "the disk is full")])
def test_while_it_cannot_be_written_and_afterwards(block, message, wire, agent, provider, caplog):
    release = block(wire)
    for _ in range(2):
        assert agent.run(OPUS, "Go on.")[-1].ok
    assert message in caplog.text
    release()
    agent.run(GPT, "And on.")
    agent.run(OPUS, "And on.")
    wire.restart()
    agent.run(GEMINI, "Back.")

    assert not provider.refusals
    assert not any(entry.foreign_calls for entry in provider.ledger)


def test_conversations_expire_whole_with_their_recalled_files(wire, provider, monkeypatch):
    wire.configure(recall=True, keep_whole=0)
    now = time.time()

    def talk(name, days):
        monkeypatch.setattr(time, "time", lambda: now + days * DAY_S)
        wire.restart()
        agent = agents.setdefault(
            name, Agent(wire.send, Habits(session_header="session-id"), run_tool=long_output, session_id=name)
        )
        for target in (GEMINI, OPUS):
            agent.run(target, f"Work on {name}.")
        return {name for (name,) in wire.rows("SELECT name FROM conversations")}

    agents = {}
    talk("abandoned", 0), talk("kept up", 0)
    abandoned_files = len(list((wire.state / "recall").iterdir())) // 2
    assert talk("kept up", 89) == {"abandoned", "kept up"}
    files = set((wire.state / "recall").iterdir())
    assert talk("kept up", 91) == {"kept up"}

    assert len(files - set((wire.state / "recall").iterdir())) == abandoned_files > 0
    assert wire.rows("SELECT count(*) FROM turns") == [(18,)]
    for table in ("keys", "decisions", "traces"):
        assert not wire.rows(f"SELECT * FROM {table} WHERE turn NOT IN (SELECT id FROM turns)")
    assert not provider.refusals
    wire.settings["expire_days"] = 0
    assert talk("new", 999) == {"kept up", "new"}
