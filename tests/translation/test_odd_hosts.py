"""Hosts that copy a dialect loosely, or that have rules which the catalogue doesn't know."""

import json
from itertools import pairwise

import pytest

from tests.double import work_then_answer
from tests.simulated import Habits
from tests.translation.shifted import assert_grows, besides, chat_chunk, chat_piece, gemini_chunk, stream, unmarked
from tests.translation.test_traps_agents import ASKING, PATCH, function
from tests.translation.test_traps_replies import A, B, calls_of

UNLISTED = {"model": "local", "url": "https://gateway.test/v1"}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "x", "name": "read", "arguments": A}
WORDS = {"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": "Looking."}]}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": []}


def event(kind, **fields):
    return {"type": f"response.{kind}", **fields}


def completed(*output):
    return event("completed", response={"status": "completed", "output": output})


SAYING = event("output_text.delta", delta="Looking.")
WORDS_DONE, CALL_DONE = (event("output_item.done", item=item, output_index=at) for at, item in enumerate((WORDS, CALL)))
ONE_TURN = {
    "no events for the reasoning": [SAYING, WORDS_DONE, CALL_DONE, completed(THOUGHT, WORDS, CALL)],
    "the message ends after the call": [SAYING, CALL_DONE, WORDS_DONE, completed(WORDS, CALL)],
    "only the call is done": [SAYING, CALL_DONE, completed(WORDS, CALL)],
    "the call is done twice": [SAYING, WORDS_DONE, CALL_DONE, CALL_DONE, completed()],
    "arguments only in deltas": [
        SAYING,
        WORDS_DONE,
        *(event("function_call_arguments.delta", output_index=1, delta=piece) for piece in (A[:4], A[4:])),
        CALL_DONE | {"item": CALL | {"arguments": ""}},
        completed(),
    ],
}


@besides("responses", "client")
@pytest.mark.parametrize("events", ONE_TURN.values(), ids=ONE_TURN)
def test_a_responses_hosts_text_and_call_arrive_whole_and_once(shifted, client, events):
    pair = shifted(client, "responses")
    pair.provider.answer(stream(*events))
    turn = pair.step().turn
    assert (turn.text, calls_of(turn)) == ("Looking.", [("read", {"path": "a"})])


def test_a_call_that_is_begun_and_never_finished_is_an_error(shifted):
    pair = shifted("anthropic", "responses")
    pair.provider.answer(stream(SAYING, event("output_item.added", item=CALL | {"arguments": ""}), completed()))
    assert pair.post(streams=True)[-1]["type"] == "error"


@pytest.mark.parametrize("again", [A, ""])
@pytest.mark.parametrize("early", [[], [chat_chunk("tool_calls")]])
def test_a_call_that_a_chat_host_repeats_runs_once(shifted, early, again):
    pair, pieces = shifted("anthropic", "chat"), [chat_piece(each, "read", id="x", index=0) for each in (A, again)]
    pair.provider.answer(stream(pieces[0], *early, pieces[1], chat_chunk("tool_calls")))
    assert calls_of(pair.step().turn) == [("read", {"path": "a"})]


def test_a_call_in_chats_legacy_form_is_a_call(shifted):
    pair, pieces = shifted("anthropic", "chat"), [{"name": "read", "arguments": A[:4]}, {"arguments": A[4:]}]
    pair.provider.answer(stream(*(chat_chunk(function_call=each) for each in pieces), chat_chunk("function_call")))
    assert calls_of(pair.step().turn) == [("read", {"path": "a"})]


def test_calls_with_no_id_whose_names_come_first_stay_apart(shifted):
    pair = shifted("anthropic", "chat")
    pieces = chat_piece("", "read"), chat_piece(A), chat_piece("", "grep"), chat_piece(B)
    pair.provider.answer(stream(*pieces, chat_chunk("tool_calls")))
    assert calls_of(pair.step().turn) == [("read", {"path": "a"}), ("grep", {"path": "b"})]


@pytest.mark.parametrize(
    ("other", "events"),
    [
        ("chat", [chat_chunk("stop", content="Looking."), chat_piece("", "read", id="x")]),
        ("gemini", [gemini_chunk({"text": "Looking."}, finish="STOP")]),
    ],
)
def test_a_stop_reason_in_every_chunk_does_not_hide_a_broken_connection(shifted, other, events):
    pair = shifted("anthropic", other)
    pair.provider.answer(stream(*events, cut=True))
    assert pair.post(streams=True)[-1]["type"] == "error"
    assert b"tool_use" not in pair.raw


@pytest.mark.parametrize("other", ["anthropic", "chat"])
@pytest.mark.parametrize(
    ("reason", "ending"),
    [
        ("abort", "response.failed"),
        ("network_error", "response.failed"),
        ("sensitive", "response.incomplete"),
        ("max_tokens", "response.incomplete"),
        ("model_context_window_exceeded", "response.incomplete"),
    ],
)
def test_a_hosts_own_word_for_an_early_end_is_no_success(shifted, other, reason, ending):
    pair, block = shifted("responses", other), {"type": "text", "text": "Look"}
    events = {
        "chat": [chat_chunk(content="Look"), chat_chunk(reason)],
        "anthropic": [
            {"type": "content_block_start", "content_block": block},
            {"type": "message_delta", "delta": {"stop_reason": reason}},
        ],
    }
    pair.provider.answer(stream(*events[other]))
    assert pair.post(streams=True)[-1]["type"] == ending


@besides("chat", "client")
def test_a_made_up_tool_name_is_saved_in_a_form_that_any_provider_takes(shifted, client):
    pair = shifted(client, "chat")
    pair.provider.say(calls=[("read<|channel|>a.b", {})])
    assert calls_of(pair.step().turn) == [("read__channel__a_b", {})]


@pytest.mark.parametrize(
    ("arguments", "given"),
    [
        ({"patch": "+a"}, "+a"),
        ({"why": "To add.", "input": "+a"}, "+a"),
        ({"path": "a", "patch": "+a"}, '{"path":"a","patch":"+a"}'),
    ],
)
def test_a_freeform_tool_never_gets_one_argument_of_several(shifted, arguments, given):
    pair = shifted("responses", "chat")
    pair.provider.say(calls=[("apply_patch", arguments)])
    assert pair.post(tools=[PATCH])["output"][0]["input"] == given


def test_a_message_to_a_sub_agent_is_marked_as_plain_text(shifted):
    pair = shifted("responses", "chat")
    tools = [function("read"), {"type": "namespace", "name": "collaboration", "tools": [function("spawn_agent")]}]
    pair.provider.say(calls=[("collaboration__spawn_agent", {"message": "Count."}), ("read", {})])
    calls = pair.post(tools=tools, input=[ASKING])["output"]
    assert [call.get("encrypted_function_args") for call in calls] == [[], None]


@besides("chat", "client")
def test_a_strict_template_that_nobody_named_is_learnt(shifted, client):
    pair = shifted(client, "chat", **UNLISTED)
    pair.provider.script = work_then_answer(steps=9)
    for step in range(3):
        if step == 1:
            pair.provider.fail(400, "Unexpected role 'user' after role 'tool'")
        assert pair.step().ok
        pair.agent.prompt("Also this.")
    assert [message["role"] for message in pair.seen[-1].body["messages"][-3:]] == ["tool", "assistant", "user"]
    assert [entry.status for entry in pair.seen] == [200, 400, 200, 200]
    assert_grows([entry for entry in pair.seen if entry.status == 200])


@besides("chat", "client")
def test_a_demand_for_reasoning_that_nobody_named_is_learnt(shifted, client):
    pair = shifted(client, "chat", **UNLISTED)
    pair.provider.say("Done.")
    pair.run()
    pair.provider.fail(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
    pair.run("And now?")
    assert [entry.body["messages"][2].get("reasoning_content") for entry in pair.seen[1:4]] == [
        None,
        *["(not available)"] * 2,
    ]


def test_a_rule_is_not_learnt_unless_the_target_then_answers(shifted):
    pair = shifted("anthropic", "chat", **UNLISTED)
    pair.provider.say("Done.")
    pair.run()
    pair.provider.fail(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
    pair.provider.fail(401, "Bad key.")
    pair.agent.prompt("And now?")
    assert not pair.step().ok
    pair.step()
    assert "reasoning_content" not in pair.seen[-1].body["messages"][2]


@besides("gemini")
def test_narration_of_a_call_whose_id_was_dropped_leaves_the_last_text_as_it_was(shifted, other):
    pair = shifted("gemini", other, Habits(ids="drop", session_header="x-session-id"))
    pair.provider.script = work_then_answer(steps=9, text="")
    for _ in range(4):
        assert pair.step().ok
    if other == "anthropic":  # its roles alternate, so the last message gains a block
        for before, after in pairwise(pair.seen):
            assert unmarked(after.raw).startswith(unmarked(before.raw).removesuffix(b"]}]}"))
    else:
        assert_grows(pair.seen)
    assert json.dumps(pair.sent).count("gave the contents") == 3


@pytest.mark.parametrize(
    "refusal",
    [
        "Conversation roles must alternate user/assistant/user/assistant/...",
        "deepseek-reasoner does not support successive user or assistant messages (messages[1] and messages[2])",
    ],
)
def test_texts_stay_strings_and_are_joined_for_a_host_whose_roles_must_alternate(shifted, refusal):
    pair = shifted("gemini", "chat", **UNLISTED)
    pair.step()
    pair.provider.fail(400, refusal)
    pair.post(systemInstruction=None, contents=[{"role": "user", "parts": [{"text": "One."}, {"text": "Two."}]}])
    contents = [[message["content"] for message in entry.body["messages"]] for entry in pair.seen[1:]]
    assert (pair.status, contents) == (200, [["One.", "Two."], ["One.\n\nTwo."]])
