"""What an agent gets of a target's reply, and of its errors."""

import gzip
import json

import pytest

from tests.double.exchange import Answer
from tests.rig import carrying
from tests.translation.shifted import (
    HOMES,
    KEY,
    besides,
    chat_chunk,
    chat_piece,
    events_in,
    gemini_chunk,
    in_every_pair,
    stream,
)
from wireprune.gateway.commands import Cancel, Write

A, B = '{"path": "a"}', '{"path": "b"}'
PARALLEL_CALLS = {
    "interleaved": [
        chat_piece(A[:5], "read", id="x", index=0),
        chat_piece(B[:5], "grep", id="y", index=1),
        chat_piece(A[5:], index=0),
        chat_piece(B[5:], index=1),
    ],
    "no index": [chat_piece(A[:5], "read", id="x"), chat_piece(A[5:]), chat_piece(B, "grep", id="y")],
    "all index 0": [chat_piece(A, "read", id="x", index=0), chat_piece(B, "grep", id="y", index=0)],
    "one id for all": [chat_piece(A, "read", id="x", index=0), chat_piece(B, "grep", id="x", index=1)],
    "neither id nor index": [chat_piece(A, "read"), chat_piece(B, "grep")],
    "the name in each piece": [
        chat_piece(A[:5], "read", id="x", index=0),
        chat_piece(A[5:], "read", id="x", index=0),
        chat_piece({"path": "b"}, "grep", id="y", index=1),
    ],
}
THINKING = chat_chunk(reasoning_content="Weighing it.")
KEEP_ALIVES = {"anthropic": b'"ping"', "responses": b"response.in_progress", "chat": b'"delta":{}', "gemini": b"\n"}


def calls_of(turn):
    return [(call.name, call.args) for call in turn.calls]


@pytest.fixture
def at_each_chunk(monkeypatch):
    """Runs `action(call)` after each chunk of a target's reply, and carries out the commands that it gives."""

    def install(action):
        def events(call, answer, plain=carrying._events):
            for commands in plain(call, answer):
                yield commands
                if answer.status == 200 and not call.is_over:
                    yield action(call)

        monkeypatch.setattr(carrying, "_events", events)

    return install


@pytest.mark.parametrize("pieces", PARALLEL_CALLS.values(), ids=PARALLEL_CALLS)
def test_chats_parallel_calls_come_out_whole_and_in_turn(shifted, pieces):
    pair = shifted("anthropic", "chat")
    pair.provider.answer(stream(*pieces, chat_chunk("tool_calls"), b"[DONE]"))
    events = pair.post(streams=True)
    assert calls_of(pair.turn()) == [("read", {"path": "a"}), ("grep", {"path": "b"})]
    assert [event["index"] for event in events if "index" in event] == [0, 0, 0, 1, 1, 1]


def test_a_stop_after_calls_is_a_stop_for_calls(shifted):
    pair = shifted("anthropic", "chat")
    pair.provider.answer(stream(chat_piece(A, "read", id="x"), chat_chunk("stop")))
    assert pair.post(streams=True)[-2]["delta"]["stop_reason"] == "tool_use"


@pytest.mark.parametrize("cut", [B[:7], ""])
def test_the_limit_outranks_calls_and_the_cut_call_is_dropped(shifted, cut):
    pair = shifted("anthropic", "chat")
    pair.provider.answer(stream(chat_piece(A, "read", id="x"), chat_piece(cut, "grep", id="y"), chat_chunk("length")))
    assert pair.post(streams=True)[-2]["delta"]["stop_reason"] == "max_tokens"
    assert calls_of(pair.turn()) == [("read", {"path": "a"})]


@pytest.mark.parametrize(("reason", "calls"), [("max_tokens", []), ("tool_use", [("read", {})])])
def test_claudes_call_with_no_arguments_counts_only_if_the_limit_did_not_cut_it(shifted, reason, calls):
    pair = shifted("chat", "anthropic")
    block = {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {}}
    start, stop = {"type": "content_block_start", "content_block": block}, {"type": "content_block_stop"}
    pair.provider.answer(stream(start, stop, {"type": "message_delta", "delta": {"stop_reason": reason}}))
    pair.post(streams=True)
    assert calls_of(pair.turn()) == calls


def test_usage_is_converted_through_totals_and_anthropics_opening_has_numbers(shifted):
    pair = shifted("anthropic", "gemini")
    counts = {
        "promptTokenCount": 1000,
        "cachedContentTokenCount": 700,
        "candidatesTokenCount": 30,
        "thoughtsTokenCount": 20,
    }
    pair.provider.answer(stream(gemini_chunk({"text": "Done."}, finish="STOP"), {"usageMetadata": counts}))
    first, *_, last, _ = pair.post(streams=True)
    assert first["message"]["usage"].keys() == last["usage"].keys()
    assert [last["usage"][f"{kind}_tokens"] for kind in ("input", "cache_read_input", "output")] == [300, 700, 50]


def test_the_map_names_the_model_that_answered_with_its_own_usage(shifted):
    pair = shifted("gemini", "anthropic")
    pair.agent.system = "You are a coding agent. " * 400
    pair.step()
    written = pair.seen[-1].usage.cache_write  # Gemini's dialect has no place for this
    assert written
    assert pair.wire.rows("SELECT target, cache_write FROM requests") == [
        ("anthropic anthropic claude-sonnet-5-6", written)
    ]


@pytest.mark.parametrize("client", HOMES)
def test_keep_alives_go_on_while_reasoning_is_withheld_also_after_the_first_words(shifted, at_each_chunk, client):
    pair, heard = shifted(client, "gemini" if client == "chat" else "chat"), []
    thought, words, end = THINKING, chat_chunk(content="Well."), chat_chunk("stop")
    if client == "chat":
        thought, words = gemini_chunk({"text": "Weighing it.", "thought": True}), gemini_chunk({"text": "Well."})
        end = gemini_chunk(finish="STOP")

    def tick(call):
        commands = call.timer("keep-alive")
        heard.extend((call.is_released, each.data) for each in commands if isinstance(each, Write) and each.data)
        return commands

    at_each_chunk(tick)
    pair.provider.answer(stream(*[thought] * 18, words, thought, thought, end))
    outcome = pair.step()
    assert outcome.turn.text == "Well."
    assert b"Weighing" not in outcome.body
    assert {is_released for is_released, data in heard if KEEP_ALIVES[client] in data} == {False, True}


@pytest.mark.parametrize(
    ("opening", "silence_s", "is_stall"),
    [(THINKING, 600, False), (THINKING, -1, True), (chat_chunk(role="assistant"), 600, True)],
)
def test_withheld_reasoning_is_no_stall_until_it_falls_silent(
    shifted, at_each_chunk, monkeypatch, opening, silence_s, is_stall
):
    monkeypatch.setattr("wireprune.gateway.patience.SILENT_WORK_S", silence_s)
    pair, steps, commands = shifted("anthropic", "chat"), iter(("connected", "timeout")), []
    pair.run()
    pair.outage.clear()

    def tick(call):
        step = next(steps, None)
        commands.extend(new := call.connected() if step == "connected" else call.timer(step) if step else [])
        return new

    at_each_chunk(tick)
    pair.provider.answer(stream(opening, chat_chunk("stop", content="Done.")))
    assert pair.step().ok
    assert any(isinstance(command, Cancel) for command in commands) == is_stall


def test_a_signature_that_comes_late_on_empty_text_goes_back(shifted):
    pair = shifted("anthropic", "gemini")
    parts = [
        {"functionCall": {"name": "read", "args": {}}, "thoughtSignature": "Zmlyc3Q="},
        {"text": "", "thoughtSignature": "bGF0ZQ=="},
    ]
    pair.provider.answer(stream(gemini_chunk(parts[0], finish="STOP"), gemini_chunk(parts[1])))
    pair.step()
    pair.step()
    assert pair.seen[1].body["contents"][1]["parts"] == parts


def test_what_a_chat_host_puts_beside_its_call_goes_back(shifted):
    pair = shifted("anthropic", "chat", model="google/gemini-3.8-flash", url="https://openrouter.ai/api/v1")
    details = [
        {"type": "reasoning.text", "index": 0, **piece} for piece in ({"text": "A"}, {"text": "B", "signature": "s"})
    ]
    beside = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    thoughts = (chat_chunk(reasoning_details=[detail]) for detail in details)
    pair.provider.answer(stream(*thoughts, chat_piece(A, "read", id="x", **beside), chat_chunk("tool_calls")))
    assert b"c2ln" not in pair.step().body
    pair.step()
    assert pair.seen[1].body["messages"][2] == {
        "role": "assistant",
        "content": None,
        "reasoning_details": [details[1] | {"text": "AB"}],
        "tool_calls": [{"id": "x", "type": "function", "function": {"name": "read", "arguments": A}, **beside}],
    }


@besides("anthropic")
def test_a_turn_is_sealed_before_its_call_goes_out(shifted, at_each_chunk, monkeypatch, other):
    pair, got, rows = shifted("anthropic", other), carrying.Got(), []
    monkeypatch.setattr("tests.rig.wire.Got", lambda: got)

    def look(_):
        rows.extend(pair.wire.rows("SELECT count(*) FROM sealed") if b"tool_use" in b"".join(got.chunks) else [])
        return []

    at_each_chunk(look)
    pair.step()
    assert set(rows) == {(1,)}


@besides("chat", "client")
def test_an_error_after_a_200_and_before_content_is_a_status(shifted, client):
    pair = shifted(client, "chat")
    pair.provider.answer(stream(THINKING, {"error": {"code": "context_length_exceeded", "message": "Too long."}}))
    pair.post(streams=True)
    assert (pair.status, b"too long for kimi-k2.5" in pair.raw) == (200 if client == "responses" else 400, True)


@besides("chat", "client")
@pytest.mark.parametrize("ending", ["cut", "closed", "error", "bad arguments"])
def test_a_broken_stream_ends_as_an_error_and_with_no_half_call(shifted, client, ending):
    pair = shifted(client, "chat")
    last = {"error": [{"error": {"message": f"{KEY} broke."}}], "bad arguments": [chat_chunk("tool_calls")]}
    begun = chat_chunk(content="Looking."), chat_piece(A[:7], "read", id="x")
    pair.provider.answer(stream(*begun, *last.get(ending, ()), cut=ending == "cut"))
    outcome = pair.step()
    assert (outcome.status, outcome.ok) == (200, False)
    assert "kimi-k2.5" in events_in(outcome.body)[-1]["error"]["message"]
    assert b"Looking." in outcome.body
    assert b'"read"' not in outcome.body
    assert KEY.encode() not in outcome.body


@in_every_pair
def test_a_targets_overflow_goes_before_the_quota_and_is_in_the_agents_words(shifted, client, other):
    pair = shifted(client, other)
    pair.provider.outage("context")
    error = pair.post()["error"]
    words = {"anthropic": "prompt is too long", "gemini": "exceeds the maximum number of tokens"}
    assert pair.provider.ledger[0].outage == "quota"
    assert pair.status == 400
    assert words.get(client, "exceeds the context window") in error["message"]
    assert client in words or error["code"] == "context_length_exceeded"


def test_codex_is_told_of_an_overflow_inside_a_stream(shifted):
    pair = shifted("responses", "anthropic")
    pair.provider.outage("context")
    last = pair.post(streams=True)[-1]
    assert (pair.status, last["type"]) == (200, "response.failed")
    assert last["response"]["error"]["code"] == "context_length_exceeded"


@pytest.mark.parametrize("has_thought", [False, True])
def test_gemini_cli_gets_no_reply_of_reasoning_alone(shifted, has_thought):
    pair = shifted("gemini", "chat")
    pair.provider.answer(stream(*[THINKING] * has_thought, chat_chunk("stop")))
    assert "error" in pair.post(streams=True)
    assert pair.status != 200


def test_gemini_cli_gets_whole_calls_with_objects_and_a_reason(shifted):
    pair = shifted("gemini", "chat")
    pair.provider.answer(stream(*PARALLEL_CALLS["interleaved"], chat_chunk("tool_calls")))
    *calls, last = (event["candidates"][0] for event in pair.post(streams=True))
    assert [each["content"]["parts"][0]["functionCall"]["args"] for each in calls] == [{"path": "a"}, {"path": "b"}]
    assert last["finishReason"] == "STOP"


def test_white_space_alone_makes_no_text_block(shifted):
    pair = shifted("anthropic", "chat")
    pair.provider.answer(stream(chat_chunk(content="\n\n"), chat_piece(A, "read", id="x"), chat_chunk("tool_calls")))
    assert b'"text"' not in pair.step().body


def test_a_compressed_plain_reply_to_a_streamed_request_becomes_a_stream(shifted):
    pair = shifted("responses", "chat")
    body = gzip.compress(json.dumps({"choices": [{"message": {"content": "Done."}, "finish_reason": "stop"}]}).encode())
    pair.provider.answer(Answer(200, {"content-encoding": "gzip"}, [body[:9], body[9:]]))
    assert pair.step().turn.text == "Done."
