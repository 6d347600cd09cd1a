"""A request for a summary gets back what was trimmed, after the prefix that its model has answered."""

import json

import pytest

from tests.double.script import work_then_answer
from tests.rig.cast import CHAT, EARLIER, history_of, in_every_dialect, long_output
from tests.simulated import Agent

ASK = "Write a summary of this conversation."


def switched(wire, provider, target, run_tool=long_output):
    """Returns the agent, and a fact that was trimmed out."""
    provider.script = work_then_answer(steps=4)
    agent = Agent(wire.send, run_tool=run_tool)
    agent.run(EARLIER, "Start.")
    provider.say("Noted.")
    agent.run(target, "Go on.")
    fact = f"middle of {agent.history[1].calls[0].args['path']}"
    assert fact not in json.dumps(wire.sent)
    return agent, fact


@in_every_dialect()
@pytest.mark.parametrize("style", ["inline", "native"])
def test_the_summary_is_written_from_whole_results(wire, provider, target, style):
    wire.configure(style=style)
    agent, fact = switched(wire, provider, target)
    before = history_of(wire.sent)
    provider.say("The summary.")
    assert agent.run(target, ASK)[-1].ok
    after = history_of(wire.sent)
    assert after[: len(before)] == before
    assert json.dumps(after).index(fact) < json.dumps(after).index(ASK)

    assert agent.run(target, "Go on.", max_steps=1)[-1].ok
    assert fact not in json.dumps(wire.sent)
    assert provider.refusals == []


@in_every_dialect()
def test_dropped_results_come_after_a_prompt_that_the_request_is_joined_to(wire, provider, target):
    wire.configure(mode="drop")
    agent = Agent(wire.send, run_tool=long_output)
    provider.say(calls=[("read", {"path": "a"})])
    agent.run(EARLIER, "Start.", max_steps=1)
    agent.run(target, ASK, max_steps=1)

    sent = json.dumps(history_of(wire.sent))
    assert sent.index("Start.") < sent.index("start of a") < sent.index(ASK)
    assert provider.refusals == []


def test_a_trimmed_argument_comes_back_too(wire, provider):
    provider.say(calls=[("read", {"path": "a", "text": f"{'a ' * 3000}deep inside {'b ' * 3000}"})])
    agent, _ = switched(wire, provider, CHAT, lambda name, args: "Done.")
    assert "deep inside" not in json.dumps(wire.sent)
    agent.run(CHAT, ASK, max_steps=1)
    assert "deep inside" in json.dumps(wire.sent)


def test_if_that_overflows_the_summary_is_still_written(wire, provider, caplog):
    agent, fact = switched(wire, provider, CHAT)
    provider.add_rule(lambda exchange: fact in json.dumps(exchange.body), "prompt is too long")
    assert agent.run(CHAT, ASK, max_steps=1)[-1].ok
    assert [entry.status for entry in provider.ledger[-2:]] == [400, 200]
    assert "left old results trimmed" in caplog.text


def test_only_what_fits_a_known_window_comes_back(wire, provider, caplog):
    small = CHAT._replace(model="gpt-3.5-turbo")  # listed with 16,385 tokens
    sizes = iter((200_000, 8000, 10, 10))
    agent, oldest = switched(
        wire, provider, small, lambda _, args: f"middle of {args['path']}".center(next(sizes, 10), ".")
    )
    agent.run(small, ASK, max_steps=1)
    assert oldest not in json.dumps(wire.sent)
    assert f"middle of {agent.history[2].calls[0].args['path']}" in json.dumps(wire.sent)
    assert "its summary is made from trimmed ones" in caplog.text


@pytest.mark.parametrize(
    ("prompt", "is_summary"),
    [
        ("Write a handoff summary for the next model.", True),
        ("Condense this conversation.", True),
        ("Give a summary of this session.", True),
        ("Summarise everything so far.", True),
        ("Summarize the session module.", False),
    ],
)
def test_other_words_for_a_summary(wire, provider, prompt, is_summary):
    agent, fact = switched(wire, provider, CHAT)
    agent.run(CHAT, prompt, max_steps=1)
    assert (fact in json.dumps(wire.sent)) == is_summary
