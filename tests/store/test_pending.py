"""While the file can be read but not written, views hold. Afterwards it gets all that waited."""

import asyncio
import os
import random
import resource
import sqlite3
from collections.abc import Mapping
from contextlib import closing, contextmanager
from dataclasses import astuple, is_dataclass
from enum import Enum
from types import SimpleNamespace, UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints

import pytest

from tests.rig import Wire
from tests.rig.cast import GEMINI, GPT, OPUS, SONNET
from tests.rig.promises import Judge
from tests.simulated import Agent, Habits
from wireprune.model.commits import Commit
from wireprune.proxy import runtime
from wireprune.store import ledger, pending, schema, store, writing
from wireprune.store.memory_map import PROVISIONAL
from wireprune.store.pending import Ticket
from wireprune.store.writing import Receipt


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(store, "WAIT_S", 0.01)


@contextmanager
def lock(state):
    with closing(sqlite3.connect(state / "sessions.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def lock_out_readers(state):
    with closing(sqlite3.connect(state / "sessions.db", isolation_level=None)) as other:
        other.execute("PRAGMA locking_mode = EXCLUSIVE")
        other.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def full_disk(state):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def read_only(state):
    """Fakes the errors of a read-only file, since real permissions don't stop root."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "access", lambda path, mode: not mode & os.W_OK)
        yield


class Talk:
    """A conversation whose every step is held to the promises."""

    def __init__(self, wire, habits=None):
        self.agent, self._judge, self._provider = Agent(wire.send, habits), Judge(), wire.provider

    def step(self, target):
        if self.agent.awaits_prompt:
            self.agent.prompt(f"Go on, {self.agent.session_id} {len(self.agent.history)}.")
        outcome = self.agent.step(target)
        assert not self._judge.broken(self.agent, target, outcome, self._provider.ledger[-1])

    def run(self, *targets):
        for target in targets:
            self.step(target)
            while not self.agent.awaits_prompt:
                self.step(target)


def assert_all_is_in_the_file(wire):
    assert not wire.runtime.gateway.store.is_behind
    assert sum(map(len, ledger.read(wire.state, None).values())) == len(wire.provider.ledger)
    assert wire.rows("SELECT count(*) FROM turns") == [(len(wire.provider.ledger),)]
    assert not wire.rows(f"SELECT * FROM turns WHERE max(id, conversation) >= {PROVISIONAL.start}")
    assert not wire.rows("SELECT * FROM turns WHERE parent NOT IN (SELECT id FROM turns)")


@pytest.mark.parametrize(
    ("fault", "is_there_at_start", "message"),
    [
        (lock, False, "is locked by another program"),
        (lock, True, "is locked by another program"),
        (lock_out_readers, True, "is locked by another program"),
        (full_disk, False, "the disk may be full"),
        (full_disk, True, "the disk may be full"),
        (read_only, True, "is read-only"),
    ],
)
def test_views_hold_through_a_fault_and_after_it(fault, is_there_at_start, message, wire, caplog):
    talk = Talk(wire)
    talk.run(GEMINI, OPUS)
    if is_there_at_start:
        wire.close()
    with fault(wire.state):
        if is_there_at_start:
            wire.restart()
        talk.run(OPUS, GPT, OPUS, GEMINI)
    talk.run(GPT)

    assert message in caplog.text
    assert "works again" in caplog.text
    assert_all_is_in_the_file(wire)
    wire.restart()
    talk.run(OPUS, GEMINI, GPT)


def test_a_start_on_a_full_disk_reads_the_log_that_a_crash_left(wire, provider, tmp_path):
    talk = Talk(wire)
    talk.run(GEMINI, OPUS)
    (crashed := tmp_path / "crashed").mkdir()
    for name in ("sessions.db", "sessions.db-wal"):
        (crashed / name).write_bytes((wire.state / name).read_bytes())
    with full_disk(crashed):
        after = Wire(provider, crashed)
        talk.agent.send = after.send
        talk.run(OPUS, GPT)
    talk.run(OPUS)

    assert_all_is_in_the_file(after)
    after.close()


def test_a_map_that_cannot_be_migrated_yet_is_still_read(wire, monkeypatch):
    talk = Talk(wire)
    talk.run(GEMINI, OPUS)
    later = "CREATE TABLE later (turn INTEGER PRIMARY KEY);\nALTER TABLE turns ADD COLUMN later"
    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, later))
    monkeypatch.setattr(schema, "VERSION", schema.VERSION + 1)
    with lock(wire.state):
        wire.restart()
        talk.run(OPUS, GPT)
    talk.run(OPUS)

    assert_all_is_in_the_file(wire)


def test_another_process_takes_the_next_ids_meanwhile(wire, provider):
    other = Wire(provider, wire.state)
    ours, theirs = Talk(wire), Talk(other)
    ours.run(GEMINI)
    with lock(wire.state):
        ours.run(OPUS, GPT)
    theirs.run(SONNET, GEMINI)
    ours.run(OPUS)

    assert_all_is_in_the_file(wire)
    ours.agent.send, theirs.agent.send = other.send, wire.send
    ours.run(GPT, GEMINI)
    theirs.run(SONNET, GEMINI)
    other.close()


@pytest.mark.parametrize("seed", range(4))
def test_faults_that_come_and_go_at_any_point_of_an_exchange(seed, wire, provider, monkeypatch):
    chance, apply = random.Random(seed), store.Store.apply
    other = sqlite3.connect(wire.state / "sessions.db", isolation_level=None)

    def flicker_and_apply(self, commit, ticket):
        if chance.random() < 0.4:
            other.execute("ROLLBACK" if other.in_transaction else "BEGIN IMMEDIATE")
            self.catch_up()  # as another request would
        apply(self, commit, ticket)

    monkeypatch.setattr(store.Store, "apply", flicker_and_apply)
    talks = [Talk(wire), Talk(wire, Habits(session_header="session-id"))]
    for _ in range(8):
        chance.choice(talks).run(chance.choice((OPUS, GPT, GEMINI)))
    other.close()
    wire.restart()

    assert_all_is_in_the_file(wire)
    assert len(ledger.read(wire.state, None)) == len([talk for talk in talks if talk.agent.history])


def test_hundreds_of_exchanges_can_wait(wire, monkeypatch):
    monkeypatch.setattr(store, "_BACKOFF_FACTOR", 10)
    talks = [Talk(wire) for _ in range(70)]
    with lock(wire.state):
        for talk in talks:
            talk.run(GEMINI)
        talks[0].run(OPUS)
    wire.restart()

    assert len(wire.provider.ledger) > 200
    assert_all_is_in_the_file(wire)


def test_past_the_bound_the_longest_idle_conversations_go_whole(wire, monkeypatch, caplog):
    busy = Talk(wire)
    with lock(wire.state):
        busy.run(GEMINI)
        waiting = wire.runtime.gateway.store._pending
        monkeypatch.setattr(pending, "MAX_BYTES", bound := 4 * waiting.memory_map.size())
        while "idle longest are dropped" not in caplog.text:
            for _ in range(8):
                Talk(wire).run(GEMINI)
                assert waiting.size() <= bound
            busy.run(OPUS)
    wire.restart()
    busy.run(GEMINI, OPUS)

    assert wire.rows("SELECT count(*) FROM turns")[0][0] < len(wire.provider.ledger)
    assert not wire.rows("SELECT * FROM turns WHERE parent NOT IN (SELECT id FROM turns)")


def test_a_refusal_is_repaired_meanwhile(wire, provider):
    agent = Agent(Wire(provider).send)
    agent.run(GPT, "Start, unrecorded.")
    agent.send = wire.send
    with lock(wire.state):
        agent.history.pop()  # an open tool loop, whose calls Gemini wants signed
        assert agent.run(GEMINI)[-1].ok
    refusals = len(provider.refusals)
    wire.restart()

    assert agent.run(GEMINI, "Go on.")[-1].ok
    assert len(provider.refusals) == refusals > 0


@pytest.mark.internal_error
def test_a_commit_that_can_never_be_written_holds_up_no_other(wire, monkeypatch, caplog):
    spoilt, talk, write = Talk(wire, Habits(session_header="session-id")), Talk(wire), writing.write

    def write_all_but_one(session_map, commit, receipt):
        with session_map.database.transaction():
            receipt = write(session_map, commit, receipt)
            if commit.session == spoilt.agent.session_id:
                raise OverflowError
        return receipt

    with lock(wire.state):
        spoilt.run(GEMINI)
        talk.run(GEMINI)
    monkeypatch.setattr(writing, "write", write_all_but_one)
    talk.run(OPUS)

    assert "after an internal error" in caplog.text and "OverflowError" in caplog.text
    assert len(ledger.read(wire.state, None)) == 1


def test_an_id_is_renumbered_in_any_field():
    commit = Commit(OPUS.model, "", PROVISIONAL[0], recalled=({"turn": PROVISIONAL[1]}, PROVISIONAL[2], 7))

    renumbered = pending.renumbered(commit, {PROVISIONAL[0]: 1, PROVISIONAL[1]: 2})

    assert renumbered == commit._replace(inherited=1, recalled=({"turn": 2}, PROVISIONAL[2], 7))


def test_an_id_is_renumbered_inside_any_kind_of_container():
    def nested(id_):
        return Ticket(receipt=Receipt(turns=(id_,)), file_ids={id_: [frozenset({id_}), True, 1.5]})

    assert astuple(pending.renumbered(nested(PROVISIONAL[0]), {PROVISIONAL[0]: 9})) == astuple(nested(9))


def test_a_value_that_could_hide_an_id_is_an_error():
    with pytest.raises(TypeError, match="SimpleNamespace"):
        pending.renumbered((SimpleNamespace(turn=PROVISIONAL[0]),), {PROVISIONAL[0]: 1})


def test_renumbering_can_search_every_type_that_a_commit_or_receipt_declares():
    def classes_in(hint):
        hint = getattr(hint, "__value__", hint)  # of a `type` alias
        if get_origin(hint) is Literal or hint is ...:
            return
        if origin := get_origin(hint):
            assert origin in (tuple, list, set, frozenset, dict, Mapping, UnionType, Union), hint
            inner = get_args(hint)
        elif is_dataclass(hint) or issubclass(hint, tuple):
            inner = get_type_hints(hint).values()
        else:
            yield hint
            return
        for each in inner:
            yield from classes_in(each)

    leaves = set(classes_in(tuple[Commit, Receipt]))

    assert int in leaves
    assert [each for each in leaves if not issubclass(each, int | float | str | bytes | Enum | None)] == []


def test_what_waits_is_written_with_no_further_request(wire, monkeypatch):
    async def idle():
        wire.runtime.keep_catching_up()
        with lock(wire.state):
            Talk(wire).run(GEMINI)
        while wire.runtime.gateway.store.is_behind:
            await asyncio.sleep(0.01)

    monkeypatch.setattr(runtime, "_CATCH_UP_EVERY_S", 0.01)
    asyncio.run(asyncio.wait_for(idle(), 60))

    assert_all_is_in_the_file(wire)
