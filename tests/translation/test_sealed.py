"""A target's own reasoning: sealed in the session map, and given back to it alone."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from tests.golden import release
from tests.rig import ROOT
from tests.simulated import Habits
from tests.translation.shifted import DEEPSEEK, assert_grows, besides, settings_for
from wireprune.model.history import Author
from wireprune.store import upkeep
from wireprune.store.files import FILE_NAME
from wireprune.translation import sealing
from wireprune.translation.prompt import Call, Reasoning, Text

THOUGHT = "A private thought."


def think(pair, count=1):
    pair.provider.say("Looking.", THOUGHT, [("read", {"path": f"file{number}"}) for number in range(count)])
    return pair.step()


def has_thought(pair):
    pair.step()
    return THOUGHT in json.dumps(pair.sent)


@besides("gemini")
def test_it_is_given_back_after_a_restart_and_is_in_no_file_or_reply(shifted, other):
    pair = shifted("gemini", other)
    outcome = think(pair)
    stored = b"".join(path.read_bytes() for path in pair.wire.state.iterdir() if path.is_file())
    assert THOUGHT.encode() not in stored + outcome.body
    assert outcome.turn.calls[0].id.encode() not in stored
    pair.wire.restart()
    assert has_thought(pair)


@pytest.mark.parametrize("mode", ["elide", "off"])
def test_another_target_never_gets_it(shifted, wire, mode):
    pair = shifted("anthropic", "chat")
    think(pair)
    wire.restart(mode=mode, shift=settings_for("chat", **DEEPSEEK))

    assert not has_thought(pair)
    assert pair.sent["model"] == DEEPSEEK["model"]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_released_map_gains_the_table(shifted, wire, tmp_path, version):
    wire.settings["state"] = str(folder := tmp_path / version)
    folder.mkdir()
    release.restore_map(ROOT / "tests/golden" / version, folder)
    pair = shifted("anthropic", "chat")
    think(pair)
    wire.restart()
    assert wire.rows("SELECT count(*) > 1, (SELECT count(*) FROM sealed) FROM turns") == [(1, 1)]
    assert has_thought(pair)


def test_it_waits_in_memory_while_the_file_is_locked_and_is_written_later(shifted):
    pair = shifted("anthropic", "chat")
    think(pair)
    with closing(sqlite3.connect(pair.wire.state / FILE_NAME, isolation_level=None)) as other:
        pair.wire.runtime.gateway.store._patient_from = float("inf")
        other.execute("BEGIN IMMEDIATE")
        think(pair)
        pair.step()
        assert pair.wire.runtime.gateway.store.is_behind
        assert json.dumps(pair.sent).count(THOUGHT) == 2
    pair.wire.restart()
    pair.run("And now?")
    assert_grows(pair.seen)


@pytest.mark.parametrize("how", ["forget", "expire", "delete"])
def test_it_goes_with_its_conversation_and_the_turn_is_then_foreign(shifted, how):
    pair = shifted("anthropic", "chat")
    think(pair)
    session_map = pair.wire.runtime.gateway.store.map
    if how == "delete":
        pair.wire.close()
        shutil.rmtree(pair.wire.state)
        pair.wire.runtime = None
    else:
        assert upkeep.forget(session_map, None) if how == "forget" else upkeep.expire(session_map, -1)
    pair.wire.restart(adopt=False)
    assert pair.wire.rows("SELECT count(*) FROM sealed") == [(0,)]
    assert not has_thought(pair)
    assert pair.seen[-1].calls == []
    assert "gave the contents of file0" in json.dumps(pair.sent)


def test_a_damaged_row_costs_only_the_reasoning(shifted):
    pair = shifted("anthropic", "gemini")
    think(pair)
    pair.wire.runtime.gateway.store.map.database.run("UPDATE sealed SET box = zeroblob(40)")
    pair.step()
    assert pair.sent["contents"][1]["parts"][-1]["thoughtSignature"] == "skip_thought_signature_validator"


def test_what_the_agent_changed_in_the_turn_stays_changed(shifted):
    pair = shifted("anthropic", "chat")
    turn = think(pair, 3).turn
    pair.agent.history[-1] = replace(turn, calls=(turn.calls[0], replace(turn.calls[2], args={"path": "edited"})))
    assert has_thought(pair)
    assert [call.args for call in pair.seen[-1].calls] == [{"path": "file0"}, {"path": "edited"}]


def test_thinking_that_claude_refuses_after_a_change_of_tools_is_left_out_from_then_on(shifted):
    pair = shifted("responses", "anthropic", model="claude-fable-5-2")
    think(pair)
    pair.agent.tools = (*pair.agent.tools, "write")
    pair.provider.say("Again.", "A later thought.", [("read", {"path": "b"})])
    for _ in range(6):
        assert pair.step().ok
    assert [entry.status for entry in pair.seen] == [200, 400, *[200] * 6]
    assert (THOUGHT in json.dumps(pair.seen[-1].body), "A later thought." in json.dumps(pair.seen[-1].body)) == (
        False,
        True,
    )
    assert_grows(pair.seen[2:])


def test_refused_thinking_stays_out_while_claude_makes_no_call(shifted):
    pair = shifted("responses", "anthropic", model="claude-fable-5-2")
    think(pair)
    pair.agent.tools = (*pair.agent.tools, "write")
    for number in range(4):
        pair.provider.say(f"Answer {number}.")
        assert pair.step().ok
        if number == 1:
            pair.wire.restart()
    pair.provider.say("Again.", "A later thought.", [("read", {"path": "b"})])
    assert pair.step().ok
    assert pair.step().ok

    assert [entry.status for entry in pair.seen] == [200, 400, *[200] * 6]
    assert b"A later thought." in pair.seen[-1].raw
    assert_grows(pair.seen[2:])


def test_a_guess_costs_claude_none_of_its_earlier_thinking(shifted):
    pair = shifted("responses", "anthropic", model="claude-fable-5-2")
    pair.outage.at_step = 1
    pair.step()
    think(pair)
    for _ in range(2):
        pair.provider.fail(400, "Something is wrong.")
    pair.provider.say("Under a guess.", "A guessed thought.", [("read", {"path": "b"})])
    assert pair.step().ok
    assert pair.seen[-1].raw != pair.seen[-2].raw
    assert pair.step().ok
    assert [entry.status for entry in pair.seen] == [200, 400, 400, 200, 200]
    assert THOUGHT in json.dumps(pair.sent)


def test_a_stored_row_still_opens():
    """The format is in users' maps, so this row must open in every release."""
    minted = "wp" + "0" * 32
    parts = [Reasoning({"r": 1}), Text("t", {"n": 2}), Call("id", "read", {"a": 3}, "", {"n": 4}, '{"a": 3}')]
    assert sealing.digest_of(minted).hex() == "bedb84abe89c1b98b3801a725210aab1"
    box = bytes.fromhex(
        "5ecf239d1570b7dfeb888ad5f50248e6497e813f9f5cd6e927aea204af4778a9c55c17d77e605418bd933b9eadd7944c57137069"
        "c1cefd1ef318ce877495747bc500de85974f13657aa83614d6cbe1062d55dd306c005a935113217bbb133835af273fae04371f64"
        "263e8ba998d5471e4355df004c22ff27303b197dc30447aec9f8ed9e600294cc96c754f947961eed28286b956eed9f6dc6b9e9b9"
        "7fa3f98c646759b17be7248842b7a5570a0d2a859ec175b766da701e266063a1d46c18f83d57a3e3f11cde1b47aa1604b7098c4b"
        "6462df80c9d1d6ab14c7fdd6e832cc35db30"
    )
    assert sealing.unseal(minted, box) == sealing.OwnTurn(Author("chat", "host", "model"), parts, [minted])
    assert sealing.unseal("wp" + "1" * 32, box) is None


@besides("gemini")
def test_a_turn_whose_ids_a_gemini_agent_replaced_is_still_foreign_at_home(shifted, other):
    pair = shifted("gemini", other, Habits(ids="replace"))
    pair.step()
    pair.outage.clear()
    pair.wire.restart(shift={})

    assert pair.step().ok
    assert pair.provider.refusals == []
    assert pair.provider.ledger[-1].foreign_calls == []
