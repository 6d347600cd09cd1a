"""Work grows with what is new, and no faster. It is counted in lines run and bytes parsed, never in time."""

import asyncio
import json
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

import wireprune
from tests.cases.handoff import ANTHROPIC, GEMINI, PROMPT, claude, text, tool_result, tool_use, user
from tests.double import Say, work_then_answer
from tests.double.exchange import Answer
from tests.rig import Wire
from tests.rig.cast import EARLIER, GPT, OPUS, SONNET, in_every_dialect
from tests.simulated import Agent
from wireprune.pruning import checkpoints, preparing, pruner
from wireprune.store import upkeep
from wireprune.support import jsonio
from wireprune.wire import streams
from wireprune.wire.parsing import Incoming

CHAT = "https://api.openai.com/v1/chat/completions"
ASK = json.dumps({"model": "gpt-5.5", "messages": [PROMPT]}).encode()
PRODUCT = str(Path(wireprune.__file__).parent)


@contextmanager
def lines_run():
    count = [0]

    def trace(frame, event, _):
        count[0] += event == "line"
        return trace if frame.f_code.co_filename.startswith(PRODUCT) else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield count
    finally:
        sys.settrace(before)


@pytest.fixture
def parsed(monkeypatch):
    """The length of each text that is handed to a parser."""
    sizes, loads, decoder = [], jsonio.loads, json.JSONDecoder()

    class Decoder:
        def raw_decode(self, text, start):
            sizes.append(len(text) - start)
            return decoder.raw_decode(text, start)

    monkeypatch.setattr(jsonio, "loads", lambda raw: sizes.append(len(raw)) or loads(raw))
    monkeypatch.setattr(streams, "_DECODER", Decoder())
    return sizes


def turns_read(wire):
    read = []
    wire.runtime.observe = lambda _flow, prepared, _exchange: read.append(len(prepared.attribution.turns))
    return read


def answer(wire, chunks, headers=None):
    wire.exchange(CHAT, {}, ASK, lambda *_: Answer(200, headers or {}, chunks))


def chat_event(delta, end=None):
    return b"data: %b\n\n" % json.dumps({"choices": [{"delta": delta, "finish_reason": end}]}).encode()


def calls_stored(wire):
    return [call for (said,) in wire.rows("SELECT print FROM turns") for call in json.loads(said)[0]]


def test_arguments_in_deltas_that_end_in_a_brace(wire, parsed):
    pieces = ['{"rows":[{}', *[',{"v":"\\"}', '\\\\"}'] * 300, "]}"]
    calls = [{"id": "call_Ab3dE6gH9jK2mN5p", "function": {"name": "write"}}]
    calls += ({"function": {"arguments": piece}} for piece in pieces)

    def chunks():
        for call in calls:
            assert not calls_stored(wire)
            yield chat_event({"tool_calls": [{"index": 0, **call}]})
        assert calls_stored(wire)
        yield chat_event({}, "tool_calls")

    answer(wire, chunks())
    assert sum(parsed) < 6 * len("".join(pieces))


@pytest.mark.parametrize("line_start", [b"", b"data: "], ids=["plain", "one event"])
def test_a_long_reply_in_pieces_is_parsed_once(line_start, wire, parsed):
    choice = {"message": {"content": "Done."}, "logprobs": [{"token": '"}'}] * 300}
    body = json.dumps({"choices": [choice]}, indent=1).encode()
    answer(wire, [line_start + line + b"\n" for line in body.splitlines()])

    assert sum(parsed) < 1.1 * len(body)
    assert wire.rows("SELECT origin FROM turns") == [(0,)]


def test_a_malformed_reply_is_parsed_once(wire, parsed):
    answer(wire, [b"{oops}"] * 300)

    assert sum(parsed) < 500


@in_every_dialect()
def test_a_reply_with_many_calls(target, provider):
    def cost(count):
        provider.script = lambda _: Say(calls=[("read", {"path": f"{n}.py"}) for n in range(count)])
        agent = Agent((wire := Wire(provider)).send)
        agent.prompt("Start.")
        with lines_run() as lines:
            assert agent.step(target).ok
        assert len(calls_stored(wire)) == count
        return lines[0]

    assert cost(160) < 4.2 * cost(40)


@in_every_dialect()
def test_each_of_many_calls_is_committed_before_the_reply_ends(target, provider, monkeypatch):
    provider.script = lambda _: Say(calls=[("read", {"path": f"{n}.py"}) for n in range(20)])
    agent = Agent((wire := Wire(provider)).send)
    agent.prompt("Start.")
    store, seen = wire.runtime.gateway.store, []
    apply = store.apply
    monkeypatch.setattr(store, "apply", lambda *given: (apply(*given), seen.append(set(calls_stored(wire)))))
    agent.step(target)

    assert seen[-2] >= seen[-1]
    counts = [len(stored & seen[-1]) for stored in seen]
    assert set(counts) >= set(range(1, 21)) or counts[0] == 20  # some dialects send all their calls in one event


@pytest.mark.parametrize("streamed", [False, True])
def test_a_reply_that_arrives_whole_takes_one_commit(streamed, wire, monkeypatch):
    store, commits = wire.runtime.gateway.store, []
    apply = store.apply
    monkeypatch.setattr(store, "apply", lambda *given: (commits.append(given), apply(*given)))
    body = chat_event({"content": "Done."}, "stop") if streamed else b'{"choices":[{"message":{"content":"Done."}}]}'
    exchange = wire.runtime.gateway.pruner.follow(prepared_for(wire))
    exchange.begin_reply(200, length=str(len(body)) if streamed else "")
    exchange.feed(body)
    assert wire.rows("SELECT count(*) FROM turns, requests") == [(1,)]
    exchange.close()

    assert len(commits) == 1


@pytest.mark.parametrize("target", [OPUS, GPT], ids=["anthropic", "responses"])
def test_a_stream_whose_call_and_last_event_come_together_takes_one_commit(target, provider, monkeypatch):
    provider.script = lambda _: Say(calls=[("read", {"path": "a.py"})])
    agent = Agent((wire := Wire(provider)).send)
    agent.prompt("Start.")
    store, commits, handle = wire.runtime.gateway.store, [], provider.handle
    apply = store.apply
    monkeypatch.setattr(store, "apply", lambda *given: (commits.append(given), apply(*given)))
    monkeypatch.setattr(provider, "handle", lambda *given: replace(whole := handle(*given), chunks=[whole.body]))
    agent.step(target)

    assert len(commits) == 1
    assert wire.rows("SELECT count(*) FROM turns, requests WHERE output > 0") == [(1,)]


def test_a_fallback_that_is_not_used_has_no_turn_recognised_twice(provider, monkeypatch):
    provider.script = work_then_answer(steps=4, text="Looking.")
    wire, attribute, times = Wire(provider, shift={"fallback": [{"use": ["ollama/qwen3"]}]}), preparing.attribute, []
    monkeypatch.setattr(preparing, "attribute", lambda *given: times.append(1) or attribute(*given))
    Agent(wire.send).run(OPUS, "Start.")

    assert len(times) == len(wire.flows) == 5


def prepared_for(wire):
    gateway = wire.runtime.gateway
    return gateway.pruner.prepare(Incoming(gateway.routes.route("api.openai.com", 443, CHAT), {}, ASK))


@pytest.mark.parametrize(("mode", "prose"), [("elide", []), ("drop", [text("Looking.")])])
def test_turns_that_are_joined_into_one_message(mode, prose, provider):
    def cost(count):
        wire, history = Wire(provider, adopt=True, mode=mode, style="inline"), [PROMPT]
        for n in range(count):
            history += [{"role": "assistant", "content": [*prose, tool_use(f"t{n}", n=n)]}, user(tool_result(f"t{n}"))]
        with lines_run() as lines:
            wire.teach(ANTHROPIC, claude(*history), {"content": []})
        assert len(wire.sent["messages"]) <= 3
        return lines[0]

    assert cost(400) < 4.1 * cost(100)


def test_a_loop_of_identical_turns_whose_start_was_cut_off(provider):
    call = {"role": "model", "parts": [{"functionCall": {"name": "poll", "args": {}}}]}
    result = {"role": "user", "parts": [{"functionResponse": {"name": "poll", "response": {"output": "Not yet."}}}]}

    def ask(wire, model, prompt, turns):
        contents = [{"role": "user", "parts": [{"text": prompt}]}, *[call, result] * turns]
        reply = {"candidates": [{"content": call, "finishReason": "STOP"}]}
        wire.teach(GEMINI.format(model), {"contents": contents}, reply)

    def cost(count):
        wire = Wire(provider, style="inline")
        for turns in range(count):
            ask(wire, "gemini-2.5-pro" if turns < count - 3 else "gemini-2.5-flash", "Wait for it.", turns)
        with lines_run() as lines:
            ask(wire, "gemini-2.5-flash", "A summary of the start.", count // 2)
        assert wire.sent["contents"][-6:] == [call, result] * 3
        assert wire.sent["contents"].count(call) == 3
        return lines[0]

    assert cost(120) < 4.2 * cost(30)


def switched(wire, output="x" * 3000):
    agent = Agent(wire.send, run_tool=lambda *_: output)
    agent.run(EARLIER, "Start.")
    agent.run(OPUS, "Go on.")
    return agent


def test_a_history_larger_than_the_cache_stays_beside_small_ones(provider, monkeypatch):
    monkeypatch.setattr(checkpoints, "MAX_BYTES", 10_000)
    provider.script = work_then_answer(steps=6, text="Looking.")
    agent = switched(wire := Wire(provider, mode="keep"))
    Agent(wire.send).run(SONNET, "Something else.")
    read = turns_read(wire)
    agent.run(OPUS, "And on.")

    assert max(read) <= 3


def test_a_checkpoint_holds_no_entry_that_went_as_it_came(wire, provider):
    provider.script = work_then_answer(steps=40)
    agent = Agent(wire.send, run_tool=lambda *_: "x" * 5000)
    agent.send = lambda *request: wire.send(*request[:3], jsonio.dumps(json.loads(request[3])))
    agent.run(OPUS, "Start.", max_steps=50)
    (checkpoint,) = [kept for kept in wire.runtime.gateway.pruner._checkpoints._kept if len(kept.turns) > 30]

    assert not any(segment.sent for segment in checkpoint.segments)
    assert len(checkpoint.segments) < 24


def test_an_edit_that_keeps_a_history_s_length_is_seen(wire, provider):
    provider.script = work_then_answer(steps=6, text="Looking.")
    agent = switched(wire, "old" + "x" * 3000)
    agent.send = lambda *request: wire.send(*request[:3], request[3].replace(b"oldx", b"newx", 1))
    agent.run(OPUS, "And on.")

    assert b"newx" in wire.flows[-1].request.content


def test_forgetting_a_conversation_costs_the_others_nothing(wire, provider):
    provider.script = work_then_answer(steps=4, text="Looking.")
    forgotten, kept = switched(wire), switched(wire)
    upkeep.forget(wire.runtime.gateway.store.map, 1)
    read = turns_read(wire)
    kept.run(OPUS, "And on.")
    assert max(read) <= 3

    forgotten.run(OPUS, "And on.")
    assert 10 in read


@pytest.mark.parametrize("map_changes_meanwhile", [False, True])
def test_a_long_history_is_read_in_a_thread(map_changes_meanwhile, wire, provider, monkeypatch):
    provider.script = work_then_answer(steps=4, text="Looking.")
    agent = Agent(wire.send)
    agent.run(EARLIER, "Start.")
    agent.prompt("Go on.")
    threads, render, request = [], preparing.render, wire.relay.request

    def wait_for(flow):
        pending = request(flow)
        if map_changes_meanwhile:
            wire.runtime.gateway.store.map.next_epoch()
        asyncio.run(pending)

    monkeypatch.setattr(pruner, "MOST_AT_ONCE", 100)
    monkeypatch.setattr(preparing, "render", lambda *given: threads.append(threading.get_ident()) or render(*given))
    wire.relay.request, wire.runtime.has_loop = wait_for, True

    assert agent.step(OPUS).ok
    assert b"[result of" in wire.flows[-1].request.content
    assert [thread == threading.get_ident() for thread in threads] == [False, True][: 1 + map_changes_meanwhile]


def test_a_switch_looks_up_few_turns(wire, provider):
    provider.script = work_then_answer(steps=30, text="Looking.")
    for restarts in (False, True):
        (agent := Agent(wire.send)).run(EARLIER, "Start.", max_steps=40)
        agent.prompt("Go on.")
        if restarts:
            wire.restart()
        statements = []
        wire.runtime.gateway.store.map.database._connection.set_trace_callback(statements.append)
        agent.step(OPUS)

        assert sum(sql.startswith("SELECT") for sql in statements) < 25


def test_old_conversations_expire_a_few_at_a_time(wire):
    for number in range(40):
        wire.teach(ANTHROPIC, claude(user(text(f"Task {number}."))), {"content": [text("Done.")]})
    wire.rows("UPDATE conversations SET used = 0")
    wire.restart()
    left = []
    for _ in range(3):
        wire.runtime.gateway.store.catch_up(expire_days=1)
        left += wire.rows("SELECT count(*) FROM conversations")

    assert left == [(24,), (8,), (0,)]
