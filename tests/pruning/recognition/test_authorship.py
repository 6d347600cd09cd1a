"""No cut stream, retry, branch or twin gives a turn the wrong author."""

import json
from dataclasses import replace

import pytest

from tests.double import Provider, Say
from tests.double.exchange import Answer
from tests.rig import Wire
from tests.rig.cast import BY_DIALECT, CHAT, EARLIER, GEMINI, OPUS, in_every_dialect, text_on
from tests.simulated import TARGETS, Agent, Habits
from tests.simulated.history import Prompt

CALL = ("read", {"path": "README.md"})
FLASH = TARGETS["gemini-flash"]
NO_KEYS = Habits(ids="drop", skip_signatures="all")


def reply_of(target, say):
    """An agent that has had one reply, its request, and the answer to it."""
    provider = Provider(lambda _: say, seed=1)
    agent = Agent(provider.send)
    agent.prompt("Start.")
    request = agent.request(target)
    answer = provider.handle("POST", *request)
    agent.send = lambda *_: (200, answer.headers, answer.body)
    agent.step(target)
    return agent, request, answer


def recorded_turns(wire):
    return wire.rows("SELECT author, origin, print FROM turns")


@in_every_dialect()
def test_a_reply_reads_the_same_whole_and_byte_by_byte(target):
    _, request, answer = reply_of(target, Say("Caf\u00e9 \U0001f600", "Hmm.", [CALL, ("grep", {"path": "\u00e9"})]))
    whole, bytewise = Wire(None), Wire(None)
    whole.exchange(*request, lambda *_: replace(answer, chunks=[answer.body]))
    bytewise.exchange(*request, lambda *_: replace(answer, chunks=[bytes([byte]) for byte in answer.body]))

    assert recorded_turns(whole) == recorded_turns(bytewise) != []


@in_every_dialect()
def test_a_stream_cut_at_any_byte_keeps_the_call_that_came_through(target):
    agent, request, answer = reply_of(target, Say("Looking.", calls=[CALL]))
    handoff = agent.request(EARLIER)
    own = agent.request(target)
    # An agent can have the call from the chunk that completes its arguments on.
    decoded = [chunk for chunk in answer.chunks if b"md" in chunk]
    complete = answer.body.index(decoded[-1]) + len(decoded[-1])
    lengths = [len(b"".join(answer.chunks[:count])) for count in range(len(answer.chunks))]
    wire = Wire(None)
    for cut in range(len(answer.body)):
        if cut in lengths:
            wire.restart()
        wire.exchange(*request, lambda *_, cut=cut: replace(answer, chunks=[answer.body[:cut]], cut=True))
        assert {author.split()[-1] for author, *_ in recorded_turns(wire)} <= {target.model}
        if cut in lengths:
            wire.exchange(*own, lambda *_: Answer(529, {}, []))
            assert wire.flows[-1].request.content == own[2]
        if cut in lengths and cut >= complete:
            wire.exchange(*handoff, lambda *_: Answer(529, {}, []))
            assert "[result of read]" in text_on("user", wire.sent)


@in_every_dialect()
@pytest.mark.parametrize("calls", [[], [CALL, ("grep", {"path": "main.rs"})]], ids=["text", "calls"])
def test_what_a_chunk_completes_is_in_the_map_before_it_goes_on(calls, target):
    _, request, answer = reply_of(target, Say("Some text first.", "Hmm.", calls))
    wire, known = Wire(None), []

    def chunks():
        for chunk in answer.chunks:
            yield chunk
            known.append([json.loads(said)[0] for *_, said in recorded_turns(wire)])

    wire.exchange(*request, lambda *_: replace(answer, chunks=chunks()))

    first_call = next((index for index, turns in enumerate(known) if turns and turns[0]), None)
    second_starts = next((index for index, chunk in enumerate(answer.chunks) if b"grep" in chunk and index > 1), None)
    assert [len(digests) for digests in known[-1]] == [len(calls)]
    assert not calls or first_call <= second_starts


@in_every_dialect()
def test_a_cancelled_reply_and_its_retry_on_another_model(target, wire, provider):
    agent = Agent(wire.send)
    agent.run(OPUS, "Start.")
    provider.say("I will read it now, and then tell you.", calls=[CALL], cut_after=400)
    assert not agent.run(EARLIER, "Go on.")[-1].ok
    provider.say("I will read it now, and then tell you.", "Hmm.", calls=[CALL], ids="none")
    agent.step(target)
    agent.step(target)

    assert CALL[1] in [call.args for call in provider.ledger[-1].calls]
    assert not provider.refusals


@in_every_dialect()
def test_half_a_reply_that_the_agent_kept_has_its_author(target, wire, provider):
    wire.configure(style="record")
    agent, request, answer = reply_of(target, Say("The first half of a long answer, " * 3 + "and the second half."))
    count = next(index for index, chunk in enumerate(answer.chunks) if b"half" in chunk) + 1
    wire.exchange(*request, lambda *_: replace(answer, chunks=answer.chunks[:count], cut=True))
    agent.history[-1] = replace(agent.history[-1], text="The first half", item_id=None)
    agent.send = wire.send
    agent.run(EARLIER, "Go on.")

    assert "The first half" in text_on("user", wire.sent)


@in_every_dialect()
def test_a_regenerated_turn_and_the_branch_it_left(target, wire, provider):
    agent = Agent(wire.send)
    agent.run(OPUS, "Start.")
    agent.prompt("Go on.")
    branch = agent.fork()
    for each, author in ((agent, target), (branch, EARLIER)):
        provider.say("Reading.", "Hmm.", [CALL])
        each.step(author)

    for each, kept in ((agent, True), (branch, False), (agent, True)):
        each.step(target)
        assert (CALL[1] in [call.args for call in provider.ledger[-1].calls]) == kept
    assert not provider.refusals


@pytest.mark.parametrize("dialect", ["gemini", "ollama"])
@pytest.mark.parametrize("difference", ["results", "session"])
def test_twin_conversations_do_not_affect_each_other(difference, dialect, wire, provider):
    provider.script = lambda _: Say(calls=[CALL], ids="none")
    models = [BY_DIALECT[dialect]._replace(model=name) for name in ("one", "two")]
    habits = replace(NO_KEYS, session_header="x-session-id" if difference == "session" else None)
    twins = [
        Agent(wire.send, habits, run_tool=lambda *_, m=m: m.model * (difference == "results") + ".") for m in models
    ]
    for agent in twins:
        agent.prompt("Start.")
    for _ in range(3):
        for agent, model in zip(twins, models, strict=True):
            assert agent.step(model).sent == provider.ledger[-1].raw

    for agent, model in zip(twins, reversed(models), strict=True):
        agent.step(model)
        assert not provider.ledger[-1].calls


def test_the_same_call_by_two_models_in_one_conversation(wire, provider):
    provider.script = lambda _: Say(calls=[CALL], ids="none")
    agent = Agent(wire.send, NO_KEYS, run_tool=lambda *_: "the same")
    agent.prompt("Start.")
    for model in (GEMINI, FLASH) * 3:
        agent.step(model)

    assert [len(entry.calls) for entry in provider.ledger] == [0, 0, 1, 1, 2, 2]


def test_the_same_short_answer_by_three_models(wire, provider):
    wire.configure(style="record")
    agent, llama = Agent(wire.send, Habits(foreign_thinking="drop")), TARGETS["llama"]
    agent.prompt("Start.")
    agent.step(llama)
    provider.script = lambda _: Say("Done.")
    models = [llama, OPUS, CHAT]
    for count, model in enumerate(models * 2):
        agent.run(model, "Go on.")
        assert text_on("assistant", wire.sent).count("Done.") == count // 3


def test_turns_are_found_again_after_compaction(wire, provider):
    agent = Agent(wire.send, NO_KEYS)
    agent.run(GEMINI, "Start.")
    agent.run(GEMINI, "Go on.")
    agent.history[:5] = [Prompt("A summary of the first part.")]
    agent.run(FLASH, "And on.")

    assert not provider.ledger[-1].foreign_calls


def test_an_id_that_looks_like_a_vendors_names_no_author(wire, provider):
    agent = Agent(provider.send)
    agent.run(OPUS, "Before the proxy.")
    agent.habits, agent.send = Habits(foreign_thinking="drop"), wire.send

    assert agent.run(CHAT, "Go on.")[0].sent == provider.ledger[3].raw
    assert "toolu_" in json.dumps(wire.sent)


def test_an_unrecorded_twin_with_other_ids_is_left_alone(wire, provider):
    provider.script = lambda _: Say(calls=[CALL])
    recorded, unrecorded = Agent(wire.send), Agent(provider.send)
    for agent, model in ((recorded, EARLIER), (unrecorded, CHAT)):
        agent.prompt("Start.")
        agent.step(model)
    unrecorded.send = wire.send

    assert unrecorded.step(CHAT).sent == provider.ledger[-1].raw


@pytest.mark.parametrize(
    ("author", "target"), [(GEMINI, OPUS), (CHAT, TARGETS["mistral"])], ids=["replaced", "hashed for Mistral"]
)
def test_a_first_turn_is_known_though_its_id_is_not(author, target, wire, provider):
    agent = Agent(wire.send, Habits(ids="replace", foreign_thinking="drop"))
    agent.run(author, "Start.")
    agent.run(target, "Go on.")

    assert not any(entry.foreign_calls for entry in provider.ledger)


def test_a_look_alike_in_another_conversation_is_not_taken(wire, provider):
    wire.configure(style="record")
    llama = TARGETS["llama"]
    for last_author in (llama, CHAT):
        agent = Agent(wire.send, Habits(foreign_thinking="drop"))
        agent.prompt(f"Start, {last_author.model}.")
        agent.step(llama)
        provider.say("Done.")
        agent.run(last_author, "Go on.")
    agent.run(llama, "Go on.")

    assert "Done." in text_on("user", wire.sent)


def test_a_filler_that_recurs_is_a_turn_each_time(wire, provider):
    agent = Agent(wire.send, Habits(ids="drop", session_header="session-id"))
    for number in range(3):
        agent.prompt(f"Task {number}, straight after a result.")
        agent.step(TARGETS["mistral"])
    agent.fork().step(GEMINI)

    assert not provider.ledger[-1].calls
    assert not provider.refusals


def test_an_agents_filler_turn_does_not_hide_the_turns_after_it(wire, provider):
    agent = Agent(wire.send, Habits(ids="replace"))
    agent.prompt("Start.")
    agent.step(CHAT)
    agent.run(CHAT, "A prompt straight after a result, before which Mistral needs a filler.")
    agent.run(TARGETS["mistral"], "Go on.")

    assert not any(entry.foreign_calls or entry.refusal for entry in provider.ledger)


@pytest.mark.parametrize(("first", "second"), [(CHAT, GEMINI), (GEMINI, CHAT)], ids=["parted", "joined"])
@pytest.mark.parametrize("thinking", ["drop", "text"])
def test_a_first_turn_is_known_whether_or_not_its_prompts_are_joined(first, second, thinking, wire, provider):
    agent = Agent(wire.send, replace(NO_KEYS, foreign_thinking=thinking))
    agent.prompt("A summary of the work so far.")
    provider.say("I have read it.", "Hmm.")
    agent.run(first, "Go on.", max_steps=1)
    agent.run(second, "And on.", max_steps=1)

    assert [author.split()[0] for author, *_ in recorded_turns(wire)] == [first.dialect, second.dialect]
