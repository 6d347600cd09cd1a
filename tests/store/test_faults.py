"""Whatever is wrong with the state, traffic goes on, the user is warned, and the file is not overwritten."""

import shutil
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.double import Provider
from tests.rig import Wire
from tests.rig.cast import GEMINI, GPT, OPUS, long_output
from tests.simulated import Agent, Habits
from wireprune.store import ledger, schema, upkeep
from wireprune.support.errors import UserError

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
    """Makes the map read-only even for root, by giving it a write version that SQLite doesn't know."""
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
    assert "replies could not be saved in the session map" in caplog.text


@pytest.mark.parametrize("spoil", [make_corrupt, damage_its_pages, make_newer, make_foreign])
def test_a_spoilt_file_that_is_moved_away_gives_way_to_one_with_what_waited(spoil, wire, agent, provider):
    wire.close()
    spoil(path := wire.state / "sessions.db")
    wire.restart()
    later = Agent(wire.send)
    later.run(GEMINI, "Begin.")
    path.rename(wire.state / "spoilt")
    wire.restart()

    assert later.run(OPUS, "Go on.")[-1].ok
    assert not any(entry.foreign_calls for entry in provider.ledger)


def delete_the_file(state):
    (state / "sessions.db").unlink()


def replace_it(state):
    """Replaces the map with one in which the same ids mean other turns."""
    other = Wire(Provider(seed=9), state.with_name("other"))
    Agent(other.send).run(GPT, "Elsewhere.")
    other.close()
    (other.state / "sessions.db").rename(state / "sessions.db")


@pytest.mark.parametrize("remove", [delete_the_file, shutil.rmtree, replace_it])
def test_a_map_that_goes_during_a_reply(remove, wire, agent, provider, caplog):
    during_next_reply(wire, lambda: remove(wire.state))
    agent.prompt("Go on.")
    assert agent.step(OPUS).ok

    assert "was deleted or replaced" in caplog.text
    assert not wire.rows("SELECT * FROM decisions WHERE target LIKE '%opus%'")
    later = Agent(wire.send)
    later.run(GEMINI, "Begin.")
    second_process = Wire(provider, wire.state)
    later.send = second_process.send
    assert later.run(OPUS, "Go on.")[-1].ok
    assert not provider.ledger[-1].foreign_calls
    assert wire.rows("PRAGMA integrity_check") == [("ok",)]
    second_process.close()


def test_a_deleted_log_loses_nothing(wire, agent, provider, caplog):
    for name in ("sessions.db-wal", "sessions.db-shm"):
        (wire.state / name).unlink()
    agent.run(OPUS, "Go on.")

    assert len(next(iter(ledger.read(wire.state, None).values()))) == len(provider.ledger)
    assert not any(entry.foreign_calls for entry in provider.ledger)
    assert "deleted" not in caplog.text


def during_next_reply(wire, action, *, after_chunks=0):
    def chunks(answer):
        yield from answer.chunks[:after_chunks]
        action()
        yield from answer.chunks[after_chunks:]

    def handle(*request):
        wire.provider = provider
        answer = provider.handle(*request)
        return SimpleNamespace(status=answer.status, headers=answer.headers, chunks=chunks(answer), cut=False)

    provider, wire.provider = wire.provider, SimpleNamespace(handle=handle)


def rows_left(wire):
    tables = wire.runtime.gateway.store.map.database.tables().keys() - {"epoch", "salt"}
    return {table for table in tables if wire.rows(f"SELECT * FROM {table}")}


def forget_all(state):
    with closing((session_map := upkeep.existing_map(state)).database):
        upkeep.forget(session_map, None)


@pytest.mark.parametrize("after_chunks", [0, -1, 999])
def test_forgetting_during_a_reply_leaves_nothing(after_chunks, wire, provider):
    wire.configure(recall=True, keep_whole=0)
    agent = Agent(wire.send, run_tool=long_output)
    agent.run(GEMINI, "Start.")
    during_next_reply(wire, lambda: forget_all(wire.state), after_chunks=after_chunks)
    agent.prompt("Go on.")

    assert agent.step(OPUS).ok
    assert not rows_left(wire)
    assert not list((wire.state / "recall").iterdir())


def test_forget_removes_rows_that_have_no_conversation(wire, agent):
    agent.run(OPUS, "Go on.")
    wire.rows("DELETE FROM conversations")
    forget_all(wire.state)

    assert not rows_left(wire)


def test_with_recall_off_again_pinned_turns_keep_their_bytes_and_write_nothing(wire, provider):
    wire.configure(recall=True, keep_whole=0)
    agent = Agent(wire.send, run_tool=long_output)
    agent.run(GEMINI, "Start.")
    agent.run(OPUS, "Go on.")
    view = wire.sent["messages"][:-1]
    shutil.rmtree(wire.state / "recall")
    wire.restart(recall=False)
    agent.run(OPUS, "And on.")

    assert str(wire.state / "recall") in str(view)
    assert wire.sent["messages"][: len(view)] == view
    assert not (wire.state / "recall").exists()


def test_the_check_neither_migrates_nor_writes(wire, agent, monkeypatch):
    def contents():
        return {path.name: path.read_bytes() for path in wire.state.iterdir() if not path.name.endswith("-shm")}

    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, "CREATE TABLE later (value)"))
    monkeypatch.setattr(schema, "VERSION", schema.VERSION + 1)
    for stop in (lambda: None, wire.close):
        stop()
        before = contents()
        assert upkeep.check(wire.state) == 1
        assert contents() == before


def test_the_check_finds_a_lock(wire, agent, monkeypatch):
    monkeypatch.setattr(upkeep, "WAIT_S", 0)
    with closing(sqlite3.connect(wire.state / "sessions.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(UserError, match="is locked by another program"):
            upkeep.check(wire.state)


def test_a_state_folder_that_cannot_be_made(provider, tmp_path, caplog):
    (tmp_path / "file").touch()
    agent = Agent(Wire(provider, tmp_path / "file/state").send)

    assert all(agent.run(target, "Go.")[-1].ok for target in (GEMINI, OPUS))
    assert not provider.refusals
    assert "can't be created: Not a directory" in caplog.text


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
