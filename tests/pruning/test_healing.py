"""Conversations that release 0.2.0 damaged on a guess. damaged/make.py says how that release wrote their map."""

import gzip
import json
from contextlib import closing
from pathlib import Path

import pytest

from tests.cases.handoff import tool_result, user
from tests.double import Provider, work_then_answer
from tests.golden import release
from tests.rig import Wire

DAMAGED = Path(__file__).parent / "damaged"
CONVERSATIONS = json.loads(gzip.decompress((DAMAGED / "conversations.json.gz").read_bytes()))


@pytest.fixture
def provider():
    return Provider(work_then_answer(steps=99), seed=1)


@pytest.fixture
def wire(provider, tmp_path):
    release.restore_map(DAMAGED, tmp_path)
    with closing(Wire(provider, tmp_path, expire_days=0)) as wire:
        yield wire


def step(wire, url, body):
    """Sends the request, and returns the agent's next one."""
    status, _, content = wire.send("POST", url, {}, json.dumps(body).encode())
    assert status == 200
    reply = json.loads(content)
    if "messages" in body:
        said = [{"role": "assistant", "content": reply["content"]}, user(tool_result(reply["content"][-1]["id"]))]
        return body | {"messages": body["messages"] + said}
    output = {"type": "function_call_output", "call_id": reply["output"][-1]["call_id"], "output": "ok"}
    return body | {"input": [*body["input"], *reply["output"], output]}


@pytest.mark.parametrize(("name", "refusals"), [("thinking", 0), ("thinking, twice", 1), ("compaction", 0)])
def test_what_was_lost_comes_back_and_stays(name, refusals, wire, provider):
    damaged = CONVERSATIONS[name]
    body = damaged["given"]
    assert len(damaged["lost"]) >= 3
    for _ in range(3):
        body = step(wire, damaged["url"], body)
        assert all(seal in json.dumps(wire.sent) for seal in damaged["lost"])
        wire.restart()

    assert len(provider.refusals) == refusals
    assert not wire.rows("SELECT * FROM guesses")


def test_a_healed_request_with_nothing_foreign_keeps_its_bytes(wire, provider):
    damaged = CONVERSATIONS["compaction"]
    step(wire, damaged["url"], damaged["given"])

    assert provider.ledger[-1].raw == json.dumps(damaged["given"]).encode()


def test_a_guessed_style_gives_way_to_the_users(wire):
    damaged = CONVERSATIONS["style"]
    step(wire, damaged["url"], damaged["given"])

    assert "[result of" not in json.dumps(damaged["sent"])
    assert json.dumps(wire.sent).count("[result of") == 3


def test_a_repair_that_a_known_error_confirms_is_kept_and_not_tested_again(wire, provider):
    damaged, provider.account = CONVERSATIONS["another account"], "another-account"
    body = step(wire, damaged["url"], damaged["given"])
    assert wire.sent == damaged["sent"]
    for _ in range(4):
        body = step(wire, damaged["url"], body)

    assert len(provider.refusals) == 1


@pytest.mark.parametrize("name", ["thinking", "compaction"])
def test_a_repair_that_is_still_needed_keeps_its_view_and_heals_later(name, wire, provider):
    damaged = CONVERSATIONS[name]
    provider.add_rule(lambda exchange: damaged["lost"][0] in json.dumps(exchange.body), "Nope.")
    body = step(wire, damaged["url"], damaged["given"])
    assert wire.sent == damaged["sent"]
    assert len(provider.ledger) == 2

    provider.extra_rules.clear()
    wire.restart()
    step(wire, damaged["url"], body)
    assert all(seal in json.dumps(wire.sent) for seal in damaged["lost"])
    assert len(provider.refusals) == 1


def test_the_migration_marks_nothing_in_a_map_of_release_0_1_0(tmp_path):
    release.restore_map(Path(release.__file__).parent / "v1", tmp_path)
    with closing(Wire(None, tmp_path, expire_days=0)) as wire:
        assert wire.rows("PRAGMA user_version") == [(3,)]
        assert wire.rows("SELECT DISTINCT is_old_guess FROM decisions") == [(0,)]


def test_the_migration_marks_only_targets_that_had_a_repair(tmp_path):
    release.restore_map(Path(release.__file__).parent / "v2", tmp_path)
    pins = "SELECT conversation, target FROM decisions JOIN turns ON id = turn WHERE is_old_guess"
    with closing(Wire(None, tmp_path, expire_days=0)) as wire:
        repaired = set(wire.rows("SELECT conversation, target FROM requests WHERE cure != 'unbind_thinking'"))

        assert set() < set(wire.rows(pins)) <= repaired
