"""Conversations that one broken turn has left stuck."""

import base64
import json
import struct
import zlib
from dataclasses import replace

import pytest

from tests.cases.handoff import ANTHROPIC, claude, text, user
from tests.double import work_then_answer
from tests.double.rules.broken_turns import refuse_broken_turns
from tests.rig.cast import BY_DIALECT, CHAT, GPT, OPUS, SONNET, history_of, in_every_dialect
from tests.simulated import Turn
from tests.simulated.breakage import BREAKS, ICON, CarelessAgent, CarelessHabits, stray_result_of
from wireprune.pruning.pruner import Pruner
from wireprune.wire.images import LEFT_OUT

# Where content is one string, a blank one beside calls is as good as none.
CASES = [
    pytest.param(target, kind, id=f"{dialect}-{kind}")
    for dialect, target in BY_DIALECT.items()
    for kind in BREAKS
    if kind != "blank text" or dialect not in ("chat", "ollama")
]


def broken_by(target, kind, wire, provider):
    """An agent whose last turn is broken."""
    provider.script = work_then_answer(steps=99, parallel=2)
    agent = CarelessAgent(wire.send, CarelessHabits())
    agent.prompt("Find the fault.")
    assert agent.step(target).ok
    assert agent.step(target).ok
    agent.history[-1] = BREAKS[kind](agent.history[-1])
    if kind in ("empty turn", "no result"):
        agent.prompt("Carry on.")
    provider.ledger.clear()
    return agent


def needed_by(agent):
    turns = [entry for entry in agent.history if isinstance(entry, Turn)]
    yield from (entry.text for entry in agent.history if not isinstance(entry, Turn))
    yield from (call.result.text for turn in turns for call in agent.habits.result_order(turn.calls))
    yield from (turn.thought.signature for turn in turns if turn.thought and turn.thought.signature)


def falling_back(source, model):
    return {
        "targets": {"other": {"model": model, "dialect": source.dialect}},
        "fallback": [{"from": source.model, "use": ["other"]}],
    }


def statuses(provider):
    return [entry.status for entry in provider.ledger]


@pytest.fixture
def resumed(monkeypatch):
    """For each view, whether it went on from a checkpoint."""
    seen, follow = [], Pruner.follow
    monkeypatch.setattr(Pruner, "follow", lambda own, view: seen.append(view.resumed.checkpoint) or follow(own, view))
    return seen


@pytest.mark.parametrize(("target", "kind"), CASES)
def test_a_broken_turn_is_repaired_once_and_for_all(target, kind, wire, provider, resumed):
    agent = broken_by(target, kind, wire, provider)
    refuse_broken_turns(provider)
    sound = history_of(json.loads(wire.flows[-1].request.content))

    assert agent.step(target).ok
    assert history_of(provider.ledger[-1].body)[: len(sound)] == sound
    assert len(provider.refusals) in (1, 2)
    del provider.ledger[:-1]
    for restarts in (False, False, False, False, True, False):
        if restarts:
            assert resumed[-1]
            wire.restart()
        needed = list(needed_by(agent))
        assert agent.step(target).ok
        before, now = provider.ledger[-2:]
        assert history_of(now.body)[: len(history_of(before.body))] == history_of(before.body)
        assert [text for text in needed if text.encode() not in now.raw] == []
    assert not provider.refusals


@pytest.mark.parametrize("kind", [kind for kind in BREAKS if kind != "blank text"])
@pytest.mark.parametrize("status", [400, 500])
def test_the_errors_words_and_status_do_not_matter(kind, status, wire, provider):
    target = BY_DIALECT["ollama"]
    agent = broken_by(target, kind, wire, provider)
    refuse_broken_turns(provider, "Something went wrong.", status=status)

    assert all(agent.step(target).ok for _ in range(3))


@pytest.mark.parametrize("kind", ["no name", "odd id", "repeated id", "no result", "no call", "empty turn", "image"])
@pytest.mark.parametrize("blip", [None, 400, 500])
def test_a_flaw_that_the_provider_takes_keeps_its_bytes(kind, blip, wire, provider):
    target = BY_DIALECT["ollama"]
    agent = broken_by(target, kind, wire, provider)
    if blip:
        provider.fail(blip, "Something went wrong.")

    for _ in range(2):
        assert agent.step(target).sent == provider.ledger[-1].raw
        assert provider.ledger[-1].status == 200


def test_a_flaw_that_was_answered_stays_when_another_is_repaired(wire, provider):
    target = BY_DIALECT["ollama"]
    agent = broken_by(target, "no name", wire, provider)
    agent.step(target)
    agent.history[-1] = BREAKS["arguments"](agent.history[-1])

    assert agent.step(target).ok
    assert b'"name": ""' in provider.ledger[-1].raw
    assert b"invalid_arguments" in provider.ledger[-1].raw


def test_the_repair_of_an_odd_id_leaves_a_long_one_that_the_provider_takes(wire, provider):
    agent = broken_by(OPUS, "odd id", wire, provider)
    assert agent.step(OPUS).ok
    assert provider.refusals
    turn, long_id = agent.history[-1], "toolu_" + "x" * 54
    agent.history[-1] = replace(turn, calls=(turn.calls[0], replace(turn.calls[1], id=long_id, local_id=long_id)))

    assert agent.step(OPUS).ok
    assert long_id.encode() in provider.ledger[-1].raw


def test_a_long_id_is_repaired_where_it_is_refused(wire, provider):
    agent = broken_by(CHAT, "blank text", wire, provider)
    turn, long_id = agent.history[-1], "call_" + "x" * 55
    agent.history[-1] = replace(turn, calls=(turn.calls[0], replace(turn.calls[1], id=long_id, local_id=long_id)))

    assert all(agent.step(CHAT).ok for _ in range(2))
    assert statuses(provider) == [400, 200, 200]


def test_a_server_error_on_a_sound_history_gets_one_attempt(wire, provider):
    agent = broken_by(CHAT, "blank text", wire, provider)
    provider.fail(500)

    assert agent.step(CHAT).status == 500
    assert statuses(provider) == [500]


def test_a_server_error_on_a_flaw_is_repaired_before_any_fallback(wire, provider):
    wire.restart(shift=falling_back(CHAT, "gpt-other"))
    agent = broken_by(CHAT, "arguments", wire, provider)
    refuse_broken_turns(provider, "Internal error.", status=500)

    assert agent.step(CHAT).ok
    assert [(entry.model, entry.status) for entry in provider.ledger] == [(CHAT.model, n) for n in (500, 500, 200)]


def test_a_fallback_gains_from_the_repair(wire, provider):
    wire.restart(shift=falling_back(OPUS, SONNET.model), style="native")
    agent = broken_by(OPUS, "no call", wire, provider)
    provider.outage("quota", model=OPUS.model, times=None)

    assert agent.step(OPUS).ok
    assert provider.ledger[-1].model == SONNET.model
    assert stray_result_of(agent.history[-2].calls[-1]).encode() in provider.ledger[-1].raw


@in_every_dialect()
def test_flaws_of_several_kinds_are_repaired_together(target, wire, provider):
    agent = broken_by(target, "no name", wire, provider)
    for kind in ("arguments", "no result"):
        agent.history[-1] = BREAKS[kind](agent.history[-1])
    refuse_broken_turns(provider, "Something went wrong.")

    assert all(agent.step(target).ok for _ in range(2))


@in_every_dialect()
def test_an_id_from_an_earlier_turn_is_changed_only_where_it_repeats(target, wire, provider):
    agent = broken_by(target, "blank text", wire, provider)
    agent.rewind()
    refuse_broken_turns(provider)
    first = agent.history[-1].calls[0]
    for number in range(7):
        assert agent.step(target).ok
        before, now = provider.ledger[0], provider.ledger[-1]
        assert history_of(now.body)[: len(history_of(before.body))] == history_of(before.body)
        assert [call.id for call in now.calls].count(first.id) == 1
        del provider.ledger[:-1]
        turn = agent.history[-1]
        agent.history[-1] = replace(turn, calls=(turn.calls[0], replace(turn.calls[1], id=first.id)))
        if number == 5:
            wire.restart()


@in_every_dialect()
def test_a_turn_of_reasoning_alone_keeps_it(target, wire, provider):
    agent = broken_by(target, "no result", wire, provider)
    agent.history[-2] = turn = replace(agent.history[-2], calls=())
    provider.add_rule(lambda exchange: "(continuing)" not in json.dumps(exchange.body), "Something went wrong.")

    assert all(agent.step(target).ok for _ in range(2))
    assert not turn.thought or (turn.thought.signature or turn.thought.text).encode() in provider.ledger[-1].raw


def test_a_repair_stays_in_its_conversation(wire, provider):
    target = BY_DIALECT["ollama"]
    refuse_broken_turns(provider)
    assert broken_by(target, "no name", wire, provider).step(target).ok
    provider.extra_rules.clear()

    assert broken_by(target, "no name", wire, provider).step(target).sent == provider.ledger[-1].raw


def test_an_image_that_was_left_out_on_a_guess_comes_back(wire, provider):
    agent = broken_by(GPT, "image", wire, provider)
    provider.fail(500)
    provider.fail(500)

    assert agent.step(GPT).ok
    assert LEFT_OUT.encode() in provider.ledger[-1].raw
    assert agent.step(GPT).sent == provider.ledger[-1].raw


@pytest.mark.parametrize(
    ("data", "message", "status"),
    [(ICON, "Something went wrong.", 200), ("cGl4ZWxz", "Something went wrong.", 400), ("cGl4ZWxz", "Bad image.", 200)],
)
def test_the_users_own_image_goes_only_if_it_is_plainly_at_fault(data, message, status, wire, provider):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    provider.add_rule(lambda exchange: data in json.dumps(exchange.body), message)

    assert wire.post(ANTHROPIC, claude(user(text("Look at this."), image))) == status
    assert b"Look at this." in provider.ledger[-1].raw


def png(side=8, padding=0):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, 1, 8, 0, 0, 0, 0)
    opening = b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header))
    return base64.b64encode(opening + bytes(padding) + b"\0\0\0\0IEND\xaeB`\x82").decode()


def jpeg(side):
    return base64.b64encode(b"\xff\xd8\xff\xe0\0\4\0\0\xff\xc0\0\x11\x08" + struct.pack(">HH", 1, side)).decode()


def with_two_images(target, second, wire, provider):
    """The URL and body of a request with a sound image in one result, and `second` in the next."""
    agent = broken_by(target, "image", wire, provider)
    turn = agent.history[-1]
    agent.history[-1] = replace(turn, calls=(replace(turn.calls[0], result=turn.calls[1].result), turn.calls[1]))
    url, _, body = agent.request(target, stream=False)
    return url, json.loads(body.decode().replace(ICON, png(), 1).replace(ICON, second))


@in_every_dialect()
@pytest.mark.parametrize("fault", ["wide", "wide jpeg", "cut short"])
def test_only_the_refused_image_is_left_out(target, fault, wire, provider):
    bad = {"wide": png(9000), "wide jpeg": jpeg(9000), "cut short": png(9)[:40]}[fault]
    url, body = with_two_images(target, bad, wire, provider)
    provider.add_rule(lambda exchange: bad in json.dumps(exchange.body), "Could not process image.")

    assert wire.post(url, body) == 200
    assert png() in json.dumps(wire.sent)
    assert json.dumps(wire.sent).count(LEFT_OUT) == 1


def test_an_image_that_makes_the_request_too_large_is_left_out(wire, provider):
    url, body = with_two_images(OPUS, png(padding=2**22), wire, provider)
    provider.add_rule(lambda exchange: len(json.dumps(exchange.body)) > 2**22, "Too much.", status=413)

    assert wire.post(url, body) == 200
    assert png() in json.dumps(wire.sent)


@pytest.mark.parametrize("dialect", [dialect for dialect in BY_DIALECT if dialect != "ollama"])
def test_an_image_under_the_wrong_type_is_kept(dialect, wire, provider):
    url, body = with_two_images(BY_DIALECT[dialect], jpeg(8), wire, provider)
    provider.add_rule(lambda exchange: "jpeg" not in json.dumps(exchange.body), "Image does not match its type.")

    assert wire.post(url, body) == 200
    assert jpeg(8) in json.dumps(wire.sent)
