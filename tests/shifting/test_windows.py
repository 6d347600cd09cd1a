"""A target's window is judged after pruning, and a conversation that is still too long is cut in a few steps."""

import base64
import json
import random
from itertools import pairwise

import pytest

from tests.double import Say
from tests.double.script import work_then_answer
from tests.rig.cast import CHAT, OPUS, history_of, in_every_dialect
from tests.shifting.cast import rule, shifting
from wireprune.wire.tokens import text_size

NOTE = b"to fit the context window"


def output_of(size):
    return lambda name, args: f"start of {args['path']}\n" + "some words\n" * (size // 11) + f"end of {args['path']}"


def worked(wire, provider, target, windows, *, steps, size, rules=()):
    """The asked model has worked, and then run out of quota. Each of `windows` is a fallback's."""
    spares = {
        f"spare{n}": {"model": f"{target.model}-{n}", "dialect": target.dialect, "context_window": window}
        for n, window in enumerate(windows)
    }
    agent = shifting(wire, *rules, targets=spares, fallback=[{"use": list(spares)}])
    agent.run_tool, provider.script = output_of(size), work_then_answer(steps=1000)
    assert agent.run(target, "Keep the limit at 5.", max_steps=steps)[-1].ok
    provider.outage("quota", model=target.model)
    return agent


def latest_result(agent):
    return json.dumps(agent.history[-1].calls[0].result.text)[1:-1].encode()


def test_a_history_that_fits_once_it_is_pruned_is_not_cut(wire, provider):
    agent = worked(wire, provider, CHAT, [16_000], steps=8, size=12_000)
    assert agent.step(CHAT).ok
    assert NOTE not in provider.ledger[-1].raw


@in_every_dialect()
def test_cuts_are_few_and_hold_across_restarts(wire, provider, caplog, target):
    agent, views = worked(wire, provider, target, [16_000], steps=20, size=4000), []
    for step in range(24):
        if step == 3:
            agent.prompt("And keep the name.")
        if step % 5 == 4:
            wire.restart()
        latest = b"" if step == 3 else latest_result(agent)
        assert agent.step(target).ok
        sent = provider.ledger[-1]
        assert len(sent.raw) < 16_000 * 3.5
        assert all(text in sent.raw for text in (b"Keep the limit at 5.", NOTE, latest))
        views.append(history_of(sent.body))

    moves = sum(later[: len(earlier)] != earlier for earlier, later in pairwise(views))
    assert 1 <= moves <= 7
    assert caplog.text.count("old tool results were shortened") == moves + 1
    assert b"And keep the name." in sent.raw
    assert provider.refusals == []


def test_the_first_model_gets_everything_back(wire, provider):
    agent = worked(wire, provider, CHAT, [8000], steps=12, size=4000)
    before = history_of(json.loads(agent.request(CHAT)[2]))
    assert agent.step(CHAT).ok
    provider.outages.clear()
    wire.restart(shift={})
    assert agent.step(CHAT).ok
    assert history_of(wire.sent)[: len(before)] == before


def test_what_the_user_answered_through_a_tool_is_never_cut(wire, provider):
    provider.say(Say(calls=[("ask_user", {"path": "the-question"})]))
    agent = worked(wire, provider, CHAT, [8000], steps=60, size=1000)
    assert agent.step(CHAT).ok
    assert NOTE in provider.ledger[-1].raw
    assert json.dumps(agent.history[1].calls[0].result.text)[1:-1].encode() in provider.ledger[-1].raw


def test_a_target_that_needs_no_cut_goes_first(wire, provider):
    agent = worked(wire, provider, CHAT, [8000, 100_000], steps=12, size=4000)
    assert agent.step(CHAT).ok
    assert provider.ledger[-1].model == f"{CHAT.model}-1"


def test_a_target_that_cannot_take_the_latest_result_is_passed_over(wire, provider, caplog):
    agent = worked(wire, provider, CHAT, [4000], steps=2, size=40_000)
    assert not agent.step(CHAT).ok
    assert {entry.model for entry in provider.ledger} == {CHAT.model}
    assert "longer than its window" in caplog.text


def test_no_rule_fires_that_would_need_a_cut(wire, provider, caplog):
    agent = worked(wire, provider, CHAT, [8000], steps=12, size=4000, rules=[rule("turns > 0", "spare0")])
    provider.outages.clear()
    provider.say("Done.")
    agent.step(CHAT)
    assert agent.run(CHAT, "More.", max_steps=1)[-1].ok
    assert provider.ledger[-1].model == CHAT.model
    assert "longer than its window" in caplog.text


def test_an_overflow_of_the_asked_model_is_left_to_the_agent(wire, provider):
    agent = worked(wire, provider, CHAT._replace(model="unlisted"), [8000], steps=12, size=4000)
    provider.outages.clear()
    provider.outage("context", model="unlisted")
    assert agent.step(CHAT._replace(model="unlisted")).status == 400
    assert not any(NOTE in entry.raw for entry in provider.ledger)


def test_an_image_counts_as_an_image_and_not_as_its_base64():
    image = base64.b64encode(random.Random(1).randbytes(300_000))
    assert text_size(b'{"url":"data:image/png;base64,%s","data":"%s"}' % (image, image)) < 13_000
    assert text_size(b'{"text":"%s"}' % (b"x" * 50_000)) > 50_000


def test_a_local_target_in_another_dialect_gets_real_calls_and_a_cut(wire, provider):
    local = {"model": "mine", "dialect": "chat", "url": "http://localhost:11434/v1", "context_window": 8000}
    agent = shifting(wire, targets={"local": local}, fallback=[{"use": ["local"]}])
    agent.run_tool, provider.script = output_of(4000), work_then_answer(steps=1000)
    agent.run(OPUS, "Begin.", max_steps=12)
    provider.outage("quota", model=OPUS.model)
    assert agent.step(OPUS).ok
    sent = provider.ledger[-1]
    assert (sent.dialect, NOTE in sent.raw, bool(sent.foreign_calls)) == ("chat", True, True)


def test_a_summary_after_a_cut_gets_back_only_what_fits(wire, provider, caplog):
    agent = worked(wire, provider, CHAT, [8000], steps=60, size=1000)
    provider.say("Done.")
    assert agent.step(CHAT).ok
    before = history_of(provider.ledger[-1].body)
    assert agent.run(CHAT, "Summarize this conversation.", max_steps=1)[-1].ok
    sent = provider.ledger[-1]
    assert history_of(sent.body)[: len(before)] == before
    assert b"in full, for the summary" in sent.raw
    assert len(sent.raw) < 8000 * 3.5
    assert "its summary is made from trimmed ones" in caplog.text


@in_every_dialect()
@pytest.mark.parametrize("seed", range(6))
def test_every_cut_is_a_valid_history(wire, provider, target, seed):
    """The turns differ in author, prose, calls and size. The small model has the conversation from some step on."""
    chance = random.Random(seed)
    window = chance.choice((3000, 4000, 6000))
    spare = {"model": f"{target.model}-0", "dialect": target.dialect, "context_window": window}
    wire.configure(style=("native", "inline")[seed % 2])
    agent = shifting(wire, targets={"spare": spare}, fallback=[{"use": ["spare"]}])
    agent.run_tool = lambda name, args: output_of(chance.choice((30, 700, 1400, 2000)))(name, args)
    first_shifted = chance.choice((0, 0, 4, 9))
    agent.prompt("Begin.")
    for step in range(22):
        if step == first_shifted:
            provider.outage("quota", model=target.model)
        names = chance.choices(("read", "ask_user"), (12, 1), k=chance.choice((0, 1, 1, 1, 1, 1, 2)))
        calls = [(name, {"path": f"file-{step}-{number}"}) for number, name in enumerate(names)]
        provider.say(Say(chance.choice(("Looking.", "Looking.", "")) if calls else "Done.", calls=calls))
        assert agent.step(target).ok
        assert [refusal for refusal in provider.refusals if refusal.status != 429] == []
        if not calls:
            agent.prompt("Go on.")
    assert NOTE in provider.ledger[-1].raw
