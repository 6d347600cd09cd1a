"""Two replies that say the same."""

from dataclasses import replace

import pytest

from tests.double import Say
from tests.rig.cast import CHAT, GEMINI, GPT, OPUS, text_on
from tests.simulated import LOOKALIKES, TARGETS, Agent, Habits, Prompt, Result

DEEPSEEK, KIMI, MISTRAL = TARGETS["deepseek"], TARGETS["kimi"], TARGETS["mistral"]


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


@pytest.mark.parametrize("turns_between", [0, 2])
def test_a_fork_that_is_rewound_keeps_the_first_answer_of_its_parent(turns_between, wire, provider):
    provider.script = lambda seen: Say("Done.", f"Weighing {seen.token()}.")
    parent = Agent(wire.send, Habits(session_header="x-session-id"))
    parent.run(DEEPSEEK, "Go on.")
    for number in range(turns_between):
        parent.run(DEEPSEEK, f"Do step {number}.")
    fork = parent.fork()
    fork.run(GPT, "Go on.")
    fork.rewind(len(fork.history) - 2)

    assert fork.run(DEEPSEEK, "Go on.")[0].sent == provider.ledger[-1].raw


@pytest.mark.parametrize("is_rewound", [False, True])
def test_a_turn_with_its_reasoning_as_prose_is_not_taken_for_the_targets_twin(is_rewound, wire, provider):
    provider.script = lambda seen: Say("Done.", f"Weighing {seen.token()}.")
    Agent(wire.send).run(KIMI, "Go on.")
    agent = Agent(wire.send, Habits(foreign_thinking="text"))
    agent.run(OPUS, "Go on.")
    if is_rewound:
        agent.fork().run(OPUS, "Try another task.")
    agent.run(KIMI, "Now the next task.")

    assert not provider.refusals


@pytest.mark.parametrize("last", [b"tool_calls", b"I will look"], ids=["after a call", "in its prose"])
def test_unrecorded_prose_is_not_taken_for_an_interrupted_reply_that_said_something_else(last, wire, provider):
    ollama, calls = TARGETS["ollama"], [("read", {"path": "a.py"}), ("read", {"path": "b.py"})]

    def breaks_off(*request):
        answer = provider.handle(*request)
        end = next(place for place, chunk in enumerate(answer.chunks) if last in chunk)
        return replace(answer, chunks=answer.chunks[: end + 1], cut=True)

    agent = Agent(wire.send)
    provider.say("Ready.")
    agent.run(ollama, "Start.")
    agent.prompt("Read both.")
    provider.say("I will look at both of the files.", calls=calls)
    wire.exchange(*agent.request(ollama), breaks_off)
    provider.script = lambda _: Say("Done.", "Weighing the unrecorded turn.")
    agent.send = provider.send
    agent.step(ollama)
    agent.send = wire.send
    agent.run(TARGETS["openrouter"], "Go on.")

    assert "Weighing the unrecorded turn." in text_on("assistant", wire.sent)


@pytest.mark.parametrize("kept", [(3, 2), (3, 1), (2, 3), (1, 1)], ids=str)
def test_a_pair_of_turns_is_known_after_compaction_though_later_calls_were_dropped(kept, wire, provider):
    agent = Agent(wire.send, Habits(ids="drop", foreign_thinking="text"))
    agent.prompt("Start.")
    for turn, count in enumerate(kept):
        provider.say("Let me look.", "Weighing.", [("read", {"path": f"{turn}/{call}.py"}) for call in range(3)])
        whole = agent.step(TARGETS["llama"], stream=False).turn
        agent.history[-1] = replace(whole, calls=whole.calls[:count])
    agent.history[0] = Prompt("Summary: two rounds of reading.")
    agent.step(TARGETS["ollama"])

    assert provider.ledger[-1].calls == []


@pytest.mark.parametrize("names", [("llama", "ollama"), ("gemini", "mistral")], ids=["recorded", "sent"])
def test_a_pair_of_turns_is_known_after_compaction_with_a_filler_on_one_side_only(names, wire, provider):
    author, target = (TARGETS[name] for name in names)
    agent = Agent(wire.send, Habits(ids="replace", foreign_thinking="drop"))
    for turn in range(2):
        agent.prompt(f"Read file {turn}.")
        provider.say("Let me look.", calls=[("read", {"path": f"{turn}.py"})])
        agent.step(author)
    agent.history[0] = Prompt("Summary: two rounds of reading.")
    agent.step(target)

    assert provider.ledger[-1].calls == []


def test_a_twin_is_found_past_a_filler_that_was_taken_for_a_cut_reply(wire, provider):
    deepseek = LOOKALIKES["deepseek-responses"]
    provider.script = lambda seen: Say("", "Weighing.", [("read", {"path": "a"})])
    agent = Agent(wire.send)
    agent.run(deepseek, "Start.", max_steps=1)
    provider.script = lambda seen: Say("Never read.", "Weighing.", cut_after=2300)
    assert not agent.step(deepseek, stream=True).turn
    provider.script = lambda seen: Say("Done.", "Weighing." if seen.model == deepseek.model else None)
    agent.fork(agent.session_id).step(deepseek)
    agent.run(MISTRAL, "Stop there.")
    agent.run(deepseek, "Go on.")

    assert not provider.refusals


@pytest.mark.parametrize("rounds_before", [0, 3])
@pytest.mark.parametrize("kept", [CHAT, KIMI], ids=["its own", "the other's"])
def test_style_record_leaves_an_answer_that_the_target_gave_too(kept, rounds_before, wire, provider):
    wire.configure(style="record")
    provider.script = lambda seen: Say(f"Finished {seen.token()}.")
    agent = Agent(wire.send)
    for number in range(rounds_before):
        agent.run(CHAT, f"Do step {number}.")
    agent.prompt("Start.")
    branches = {target: agent.fork(agent.session_id) for target in (CHAT, KIMI)}
    provider.script = lambda seen: Say("Done.")
    branches[CHAT].step(CHAT)
    answered = wire.sent["messages"]
    branches[KIMI].step(KIMI)
    provider.script = lambda seen: Say("Kimi alone said this.")
    branches[kept].run(KIMI, "Go on.")  # its reply is stored under Kimi's twin, whichever was kept
    branches[kept].run(CHAT, "Now the next task.")

    assert wire.sent["messages"][: len(answered) + 1] == [*answered, {"role": "assistant", "content": "Done."}]
    assert "Kimi alone said this." in text_on("user", wire.sent)
