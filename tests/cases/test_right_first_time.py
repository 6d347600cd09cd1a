"""Requests that a rewrite once made invalid. Each must be answered at its first try."""

import base64
import json
import random

import pytest

from tests.cases.handoff import (
    ANTHROPIC,
    CONVERSE,
    GEMINI,
    MARKER,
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
from tests.rig import Wire
from tests.rig.cast import EARLIER, OPUS, in_every_dialect, text_on
from tests.simulated import LOOKALIKES, TARGETS, Agent

CHAT = "https://api.openai.com/v1/chat/completions"
CALL, OTHER_CALL = "toolu_01A7fK2mQ9xLp4Zr8TbW3nVd", "toolu_01Nf52HsC9vEy4Ju1Gx8WaQ7"
FUNCTION = {"type": "function_call", "call_id": "call_Zq81LmA0pWx7Kd3Rt6Yb", "name": "run", "arguments": "{}"}
BINARY = base64.b64encode(random.Random(1).randbytes(30_000)).decode()
ONE_HOUR, FIVE_MINUTES = {"type": "ephemeral", "ttl": "1h"}, {"type": "ephemeral"}


@pytest.fixture
def wire(provider):
    yield Wire(provider)
    assert not provider.refusals


def image(data):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


def chat_turn(wire, *result):
    call = {"id": FUNCTION["call_id"], "type": "function", "function": {"name": "run", "arguments": "{}"}}
    turn = {"role": "assistant", "content": "Looking.", "tool_calls": [call]}
    wire.teach(CHAT, {"model": "old", "messages": [PROMPT]}, {"choices": [{"message": turn, "finish_reason": "stop"}]})
    return [PROMPT, turn, {"role": "tool", "tool_call_id": call["id"], "content": list(result)}]


@pytest.mark.parametrize("style", ["inline", "record", "native"])
@pytest.mark.parametrize("dialect", ["anthropic", "chat", "responses"])
@pytest.mark.parametrize("model", ["deepseek-v4-pro", "kimi-k2.5"])
def test_a_models_reasoning_rule_holds_in_every_dialect_on_any_host(model, dialect, style, wire):
    wire.configure(style=style)
    agent = Agent(wire.send)
    agent.run(OPUS, "Start.")

    assert agent.run(LOOKALIKES["zai"]._replace(dialect=dialect, host="gateway.test", model=model), "Go on.")[-1].ok


def test_a_message_without_its_id_is_a_plain_string(wire, provider):
    provider.treat("gateway.test", "message-ids")
    agent = Agent(wire.send)
    agent.run(EARLIER, "Start.")

    assert agent.run(TARGETS["gpt"]._replace(host="gateway.test", model="local"), "Go on.")[-1].ok


@pytest.mark.parametrize("style", ["inline", "native"])
def test_an_open_call_stays_in_a_chain_that_the_server_holds(style, wire):
    wire.configure(style=style)
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2VhbGVkIGZvciBhbm90aGVy"}
    turn = responses_turn(wire, thought, FUNCTION | {"id": "fc_1", "async": True})
    wire.post(RESPONSES, gpt(PROMPT, *turn, PROMPT))
    assert wire.sent["input"] == [PROMPT, FUNCTION | {"async": True}, PROMPT]

    wire.post(RESPONSES, gpt(PROMPT, *turn, PROMPT, model="gpt-5.4", store=False))
    assert "(no result was returned)" in text_on("user", wire.sent)


def test_a_cache_point_does_not_follow_a_document(wire):
    ask, call = user({"text": "Start."}), {"toolUseId": "tooluse_Xq7LmZp4Ka9WbT2", "name": "read", "input": {}}
    turn = {"role": "assistant", "content": [{"toolUse": call}]}
    wire.teach(CONVERSE.format("old"), {"messages": [ask]}, {"output": {"message": turn}})
    table = {"document": {"format": "csv", "name": "table", "source": {"bytes": "YSxi"}}}
    heard = user(
        {"toolResult": {"toolUseId": call["toolUseId"], "content": [table]}}, {"cachePoint": {"type": "default"}}
    )
    wire.post(CONVERSE.format("us.anthropic.claude-sonnet-5-6-v1:0"), {"messages": [ask, turn, heard]})

    assert [next(iter(block)) for block in wire.sent["messages"][0]["content"][-3:]] == [
        "document",
        "text",
        "cachePoint",
    ]


def test_a_foreign_image_on_gemini_has_a_placeholder_signature(wire):
    ask = {"role": "user", "parts": [{"text": "Draw."}]}
    drawn = {"inlineData": {"mimeType": "image/png", "data": "cGl4ZWxz"}, "thoughtSignature": BINARY[:60]}
    turn = {"role": "model", "parts": [drawn]}
    wire.teach(GEMINI.format("old"), {"contents": [ask]}, {"candidates": [{"content": turn, "finishReason": "STOP"}]})
    wire.post(GEMINI.format("gemini-3-pro-image"), {"contents": [ask, turn, ask]})

    assert wire.sent["contents"][1]["parts"] == [drawn | {"thoughtSignature": "skip_thought_signature_validator"}]


def test_an_image_in_a_format_that_is_no_input_becomes_a_note(wire):
    drawn = {"type": "image_generation_call", "id": "ig_Pz73Qm1Lk92XaT5vB7nR", "output_format": "svg", "result": "PHN2"}
    wire.post(RESPONSES, gpt(PROMPT, *responses_turn(wire, drawn), PROMPT))

    assert "(an image that this model can't be sent is left out)" in text_on("user", wire.sent)


@pytest.mark.parametrize("empty", ["", " \n", [], [text("first"), text("")]])
def test_a_moved_marker_passes_over_a_result_that_ends_in_no_text(empty, wire):
    """In Chat it would need a text block of its own, and Claude refuses a marker on an empty one."""
    url, history = "https://openrouter.ai/api/v1/chat/completions", [PROMPT]
    wire.configure(mode="drop")
    steps = {"anthropic/claude-opus-5.6": {"a": "full", "b": empty}, "other": {"c": [text("x", cache_control=MARKER)]}}
    for model, results in steps.items():
        ids = [f"call_{letter * 24}" for letter in results]
        calls = [{"id": id_, "type": "function", "function": {"name": "read", "arguments": "{}"}} for id_ in ids]
        turn = {"role": "assistant", "content": None, "tool_calls": calls}
        wire.teach(url, {"model": model, "messages": history}, {"choices": [{"message": turn}]})
        heard = zip(ids, results.values(), strict=True)
        history = [*history, turn, *({"role": "tool", "tool_call_id": id_, "content": said} for id_, said in heard)]
    wire.post(url, {"model": "anthropic/claude-opus-5.6", "messages": history})

    assert [message["content"] for message in wire.sent["messages"][2:]] == [
        [text("full", cache_control=MARKER)],
        empty,
    ]


def test_a_moved_marker_yields_to_automatic_caching(wire):
    turn = claude_turn(wire, tool_use(CALL) | {"cache_control": ONE_HOUR})
    wire.post(ANTHROPIC, claude(PROMPT, turn, user(tool_result(CALL)), cache_control=FIVE_MINUTES))

    assert "cache_control" not in json.dumps(wire.sent["messages"])


@pytest.mark.parametrize("is_on", [True, False])
def test_a_fetched_document_cites_as_the_users_own_do(is_on, wire):
    pdf = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBERg=="}}
    ask = user(pdf | {"citations": {"enabled": is_on}}, text("Compare."))
    fetch = tool_use("srvtoolu_01Hq7Zx2LmPa9", "web_fetch") | {"type": "server_tool_use"}
    page = {"type": "web_fetch_result", "url": "https://a.test", "content": pdf | {"citations": {"enabled": True}}}
    turn = claude_turn(wire, fetch, tool_result(fetch["id"], page) | {"type": "web_fetch_tool_result"}, after=[ask])
    wire.post(ANTHROPIC, claude(ask, turn, PROMPT))

    documents = [block for block in wire.sent["messages"][0]["content"] if block["type"] == "document"]
    assert [block.get("citations", {}).get("enabled", False) for block in documents] == [is_on, is_on]


@pytest.mark.parametrize("style", ["inline", "native"])
@pytest.mark.parametrize(
    "output",
    [
        [{"type": "input_audio", "audio_url": f"data:audio/wav;base64,{BINARY}"}],
        [{"type": "from_next_year", "blob": {"data": BINARY}}],
    ],
)
def test_binary_data_is_never_prose(output, style, wire):
    wire.configure(style=style)
    result = {"type": "function_call_output", "call_id": FUNCTION["call_id"], "output": output}
    wire.post(RESPONSES, gpt(PROMPT, *responses_turn(wire, FUNCTION), result))

    assert "data of about 31 kB is left out" in json.dumps(wire.sent)
    assert len(json.dumps(wire.sent)) < 1000


def test_a_clip_is_a_part_where_the_dialect_has_one(wire):
    clip = {"type": "input_audio", "input_audio": {"data": BINARY, "format": "wav"}}
    wire.post(CHAT, {"model": "gpt-audio", "messages": chat_turn(wire, text("A call."), clip)})

    assert wire.sent["messages"][-1]["content"][1] == clip


def test_an_image_follows_its_own_result(wire):
    turn = claude_turn(wire, tool_use(CALL, page=1), tool_use(OTHER_CALL, page=2))
    results = user(tool_result(CALL, [image("b25l")]), tool_result(OTHER_CALL, [image("dHdv")]))
    wire.post(ANTHROPIC, claude(PROMPT, turn, results))

    _, first, one, second, two, _ = wire.sent["messages"][0]["content"]
    assert ("page: 1" in first["text"], one, "page: 2" in second["text"], two) == (
        True,
        image("b25l"),
        True,
        image("dHdv"),
    )


@pytest.mark.parametrize("on", ["result", "prompt"])
def test_a_breakpoint_in_chat_is_carried(on, wire):
    marked = {on: {"prompt_cache_breakpoint": {"mode": "explicit"}}}
    messages = [
        *chat_turn(wire, text("Out.", **marked.get("result", {}))),
        user(text("On.", **marked.get("prompt", {}))),
    ]
    wire.post(CHAT, {"model": "gpt-5.6", "messages": messages})

    assert wire.sent["messages"][-1]["content"][-1]["prompt_cache_breakpoint"] == {"mode": "explicit"}


@pytest.mark.parametrize("kind", ["compaction", "compaction_summary", "context_compaction"])
def test_each_type_of_compaction_item_is_known(kind, wire):
    item = {"type": kind, "id": "cmp_Pz73Qm1Lk92XaT5vB7nR", "encrypted_content": BINARY[:60]}
    wire.post("https://api.x.ai/v1/responses", gpt(PROMPT, *responses_turn(wire, item), PROMPT, model="grok"))

    assert "was compacted by another provider" in text_on("user", wire.sent)


@in_every_dialect()
def test_the_model_is_told_once_for_each_stretch_that_the_work_is_its_own(target, wire):
    agent = Agent(wire.send)
    for author in (EARLIER, target, EARLIER, target):
        agent.run(author, "Go on.")
    told = text_on("user", wire.sent)

    assert (told.count("[end of result]"), told.count("[end of result]\n\n[The results above are from")) == (4, 2)


def test_an_open_approval_request_keeps_the_id_that_its_answer_names(wire):
    request = {"type": "mcp_approval_request", "id": "mcpr_Pz73Qm1Lk92XaT5vB7nR", "name": "ping", "arguments": "{}"}
    wire.teach(RESPONSES, gpt(PROMPT, *responses_turn(wire, request)), {"output": []})

    assert wire.sent["input"] == [PROMPT, request]


@pytest.mark.parametrize("style", ["inline", "native"])
def test_plain_words_in_the_place_of_ciphertext_are_handed_on(style, wire):
    wire.configure(style=style)
    output = [{"type": "encrypted_content", "encrypted_content": "It found three bugs."}]
    result = {"type": "function_call_output", "call_id": FUNCTION["call_id"], "output": output}
    wire.post(RESPONSES, gpt(PROMPT, *responses_turn(wire, FUNCTION), result))

    assert "It found three bugs." in text_on("user", wire.sent)
    assert "encrypted_content" not in json.dumps(wire.sent)
