"""Ids that agents make up, or put in each other's place."""

import pytest

from tests.cases.handoff import (
    ANTHROPIC,
    GEMINI,
    PROMPT,
    RESPONSES,
    claude,
    claude_turn,
    gpt,
    responses_turn,
    text,
    tool_result,
    tool_use,
    user,
)

CONSTANT = "auto_load_5e1b7c02d9af4638"
MADE_UP = [{"role": "assistant", "content": [tool_use(CONSTANT, "search_tools")]}, user(tool_result(CONSTANT))]
SHARED = "0b7e41c9d2a6f38500693f2a1c"  # the start of every item id in one conversation


def ask(wire, model, *messages, session=""):
    """Returns whether the history went on as it was."""
    reply = {"type": "message", "content": [text(f"{model} answers {len(messages)} messages.")]}
    wire.teach(ANTHROPIC, claude(*messages, model=model), reply, {"x-session-id": session} if session else {})
    return wire.sent["messages"] == list(messages)


def work(wire, model, *before, call_id=None):
    call_id = call_id or f"toolu_{model}Zq81LmA0pWx7Kd3Rt6Yb"
    said = claude_turn(wire, tool_use(call_id, path=model), after=before, model=model)
    return [*before, said, user(tool_result(call_id))]


@pytest.mark.parametrize("place", ["first", "later"])
def test_a_made_up_call_belongs_to_each_conversations_own_model(place, wire):
    histories = {}
    for model in "abcdefg":
        prompt = user(text(f"A task for {model}."))
        histories[model] = [*(work(wire, model, prompt) if place == "later" else [prompt]), *MADE_UP]
        assert ask(wire, model, *histories[model])

    for model, history in histories.items():
        assert ask(wire, model, *history)
        assert not ask(wire, "another", *history)
        assert CONSTANT not in str(wire.sent)


@pytest.mark.parametrize("compacted", [False, True])
def test_a_made_up_call_that_recurs_in_one_conversation_is_a_turn_each_time(compacted, wire):
    history = [*work(wire, "a", PROMPT), *MADE_UP]
    ask(wire, "a", *history, session="one")
    history = work(wire, "b", *([user(text("A summary."))] if compacted else history))
    ask(wire, "b", *history, *MADE_UP, session="one")

    assert wire.sent["messages"][-2:] == MADE_UP


def test_a_placeholder_signature_does_not_vouch_for_a_made_up_id(wire):
    named = {"id": CONSTANT, "name": "search_tools"}
    call = {"functionCall": named | {"args": {}}, "thoughtSignature": "skip_thought_signature_validator"}
    result = {"functionResponse": named | {"response": {}}}
    reply = {"candidates": [{"content": {"parts": [{"text": "Done."}]}, "finishReason": "STOP"}]}
    for model in "ab":
        sides = (("user", {"text": f"A task for {model}."}), ("model", call), ("user", result))
        body = {"contents": [{"role": role, "parts": [part]} for role, part in sides]}
        wire.teach(GEMINI.format(model), body, reply)

        assert wire.sent == body


def test_an_unrecorded_turn_keeps_its_author_after_compaction(wire):
    answer = claude_turn(wire, text("Found it."), after=[PROMPT, *MADE_UP], model="a")

    assert not ask(wire, "b", user(text("A summary.")), *MADE_UP, answer, user(text("Go on.")))
    assert MADE_UP[0] not in wire.sent["messages"]


def test_a_server_that_gives_every_call_one_id(wire):
    histories = {model: work(wire, model, user(text(f"For {model}.")), call_id=CONSTANT) for model in "abc"}

    for model, history in histories.items():
        assert [other for other in "abc" if ask(wire, other, *history)] == [model]


def call_item(name):
    ids = {"id": f"fc_{SHARED}{name * 2}8195a0c4d7e3b6f21908ad", "call_id": f"call_{name}Zq81LmA0pWx7Kd3Rt6Yb"}
    return {"type": "function_call", **ids, "name": "read", "arguments": "{}"}


def echoed(item, swap):
    call = {key: value for key, value in item.items() if "id" not in key} | swap(item)
    return [call, {"type": "function_call_output", "call_id": call["call_id"], "output": "the result"}]


SWAPS = {
    "item id as call id": lambda item: {"call_id": item["id"]},
    "cut to 40": lambda item: {"call_id": item["id"][:40]},
    "prefixed": lambda item: {"call_id": f"call_{item['id']}"},
    "call id as item id": lambda item: {"id": item["call_id"], "call_id": "call_Mn35PdQ9sVu2Hc8Ye4Tf"},
}


@pytest.mark.parametrize("swap", SWAPS.values(), ids=SWAPS)
def test_a_call_is_known_by_either_of_its_ids(swap, wire):
    """Two models make the same call at the same place, so only the id can tell."""
    for model in "ab":
        responses_turn(wire, call_item(model), model=model)

    for author in "ab":
        history = [PROMPT, *echoed(call_item(author), swap)]
        for target in "ab":
            wire.teach(RESPONSES, gpt(*history, model=target), {"output": []})
            assert (wire.sent["input"] == history) == (target == author)


def test_an_item_id_as_a_call_id_in_another_dialect(wire):
    (item,) = responses_turn(wire, call_item("a"))
    said = {"role": "assistant", "content": [tool_use(item["id"])]}

    assert not ask(wire, "b", PROMPT, said, user(tool_result(item["id"])))
