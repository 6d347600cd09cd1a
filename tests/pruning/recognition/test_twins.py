"""Two replies that say the same."""

import pytest

from tests.double import Say
from tests.rig.cast import CHAT, GEMINI, OPUS, text_on
from tests.simulated import TARGETS, Agent, Habits, Result

KIMI, MISTRAL = TARGETS["kimi"], TARGETS["mistral"]


@pytest.mark.parametrize("order", [(OPUS, KIMI), (KIMI, OPUS)])
def test_unsigned_reasoning_is_not_taken_for_that_of_a_model_that_signed_its_own(order, wire, provider):
    provider.script = lambda seen: Say("Done.", f"Weighing {seen.token()}.")
    agent = Agent(wire.send)
    agent.prompt("Start.")
    branches = {target: agent.fork(agent.session_id) for target in order}
    for target, branch in branches.items():
        branch.step(target)
    branches[KIMI].run(OPUS, "Go on.")

    assert not provider.refusals
    assert "Weighing" not in text_on("assistant", wire.sent)


def test_a_signed_turn_is_not_taken_for_an_unsigned_one_elsewhere_in_the_session(wire, provider):
    provider.script = lambda seen: Say("Done.", f"Weighing {seen.token()}.")
    agent = Agent(wire.send, Habits(session_header="x-session-id"))
    agent.run(KIMI, "Start.")
    agent.rewind(2)
    agent.send = provider.send
    agent.run(OPUS, "Something else.")
    agent.send = wire.send

    assert agent.run(OPUS, "Go on.")[0].sent == provider.ledger[-1].raw


@pytest.mark.parametrize("difference", ["prose", "next call"])
def test_two_calls_in_a_row_that_another_conversation_made_too(difference, wire, provider):
    def conversation(name, model, send):
        paths = [f"{name}.py", "README.md", "Makefile", f"{name}.md" if difference == "next call" else "x.md"]
        prose = f"{name} is what I will look at." * (difference == "prose")
        says = iter([*(Say(prose, calls=[("read", {"path": path})]) for path in paths), Say(f"{name} is done.")])
        provider.script = lambda _: next(says, Say("Done."))
        agent = Agent(send, Habits(ids="drop", skip_signatures="all"))
        agent.run_tool = lambda _, args: Result(f"{args['path']} of {name}")
        agent.run(model, f"Start {name}.")
        return agent

    conversation("first", TARGETS["gemini-flash"], wire.send)
    unrecorded = conversation("second", GEMINI, provider.send)
    unrecorded.send = wire.send

    assert unrecorded.run(GEMINI, "Go on.")[0].sent == provider.ledger[-1].raw


def test_a_first_answer_is_not_taken_for_a_later_one_to_the_same_prompt(wire, provider):
    provider.script = lambda seen: Say("Done.", f"Weighing {seen.token()}." if "kimi" in seen.model else None)
    agent = Agent(wire.send, Habits(session_header="x-session-id"))
    agent.run(KIMI, "Go on.")
    branch = agent.fork(agent.session_id)
    agent.run(CHAT, "Go on.")
    branch.run(CHAT, "Something else.")

    assert "Weighing" not in str(wire.sent)


@pytest.mark.parametrize(("kept", "asked"), [(MISTRAL, KIMI), (KIMI, MISTRAL)])
def test_twins_with_and_without_an_agents_filler_are_told_by_their_prompts(kept, asked, wire, provider):
    provider.script = lambda seen: Say("", None, [("read", {"path": "a"})])
    agent = Agent(wire.send)
    agent.run(OPUS, "Start.", max_steps=1)
    provider.script = lambda seen: Say("Done.", "Weighing." if seen.model == KIMI.model else None)
    branch = agent.fork(agent.session_id)
    agent.run(kept, "Stop there.")
    branch.run(asked, "Never mind.")
    agent.run(asked, "Go on.")

    assert not provider.refusals
