"""What a result carries besides its text, and what else narration could lose without an error."""

import json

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
from tests.rig.cast import sides, text_on

CALL = "toolu_01A7fK2mQ9xLp4Zr8TbW3nVd"
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "cGl4ZWxz"}}
GO_ON = {"role": "user", "content": "Go on."}


@pytest.fixture
def wire(provider):
    yield Wire(provider)
    assert not provider.refusals


def test_claude_is_told_how_to_load_a_deferred_tool_again(wire):
    tools = [{"name": "search", "input_schema": {}}, {"name": "deploy", "input_schema": {}, "defer_loading": True}]
    turn = claude_turn(wire, tool_use(CALL, "search", query="deploy"))
    found = tool_result(CALL, [{"type": "tool_reference", "tool_name": "deploy"}])
    wire.post(ANTHROPIC, claude(PROMPT, turn, user(found), tools=tools))

    assert "found the tool deploy; search for it again to load it" in text_on("user", wire.sent)
    assert wire.sent["tools"] == tools


@pytest.mark.parametrize("mode", ["elide", "drop"])
def test_tools_that_a_search_loaded_stay_loaded_on_responses(mode, wire):
    wire.configure(mode=mode)
    tools = [{"type": "function", "name": "deploy", "parameters": {}}]
    search = {"type": "tool_search_call", "call_id": "call_Zq81LmA0pWx7", "arguments": {"query": "deploy"}}
    found = {"type": "tool_search_output", "call_id": search["call_id"], "tools": tools}
    wire.post(RESPONSES, gpt(PROMPT, *responses_turn(wire, search), found))

    assert {"type": "additional_tools", "role": "developer", "tools": tools} in wire.sent["input"]
    assert search["call_id"] not in json.dumps(wire.sent)


def test_a_web_search_is_narrated_and_its_citations_leave_with_it(wire):
    page = {"type": "web_search_result", "url": "https://cats.test", "title": "Cats", "encrypted_content": "c2VhbGVk"}
    citation = {"type": "web_search_result_location", "encrypted_index": "c2VhbGVk", "cited_text": "They purr."}
    turn = claude_turn(
        wire,
        tool_use("srvtoolu_01Hq7Zx2LmPa9", "web_search", query="cats") | {"type": "server_tool_use"},
        tool_result("srvtoolu_01Hq7Zx2LmPa9", [page]) | {"type": "web_search_tool_result"},
        text("Cats purr.", citations=[citation]),
    )
    wire.post(ANTHROPIC, claude(PROMPT, turn, GO_ON))

    assert wire.sent["messages"][1]["content"] == [text("Cats purr.")]
    assert "query: cats\nurl: https://cats.test\ntitle: Cats" in text_on("user", wire.sent)
    assert "c2VhbGVk" not in json.dumps(wire.sent)


def test_server_calls_on_responses_hand_on_their_output(wire):
    run = {"type": "code_interpreter_call", "id": "ci_Lk29Xm0Qp81ZaT5vB7nR", "code": "6 * 7"}
    run["outputs"] = [{"type": "logs", "logs": "42"}]
    drawing = {"type": "image_generation_call", "id": "ig_Pz73Qm1Lk92XaT5vB7nR", "result": "cGl4ZWxz"}
    wire.post(RESPONSES, gpt(PROMPT, *responses_turn(wire, run, drawing), GO_ON))

    assert "assistant" not in sides(wire.sent)
    assert "input: 6 * 7\nlogs: 42" in text_on("user", wire.sent)
    assert "data:image/png;base64,cGl4ZWxz" in text_on("user", wire.sent)


def test_structured_output_on_responses_is_kept_whole(wire):
    call = {"type": "function_call", "call_id": "call_Zq81LmA0pWx7", "name": "create", "arguments": "{}"}
    click = {"type": "computer_call", "call_id": "call_Nf52HsC9vEy4", "action": {"type": "click"}}
    created = {"type": "function_call_output", "call_id": call["call_id"], "output": {"id": 4711, "type": "invoice"}}
    shot = {"type": "computer_call_output", "call_id": click["call_id"], "output": {"file_id": "file-1"}}
    wire.post(RESPONSES, gpt(PROMPT, *responses_turn(wire, call, click), created, shot))

    narration, image, _ = wire.sent["input"][1]["content"]
    assert '{"id":4711,"type":"invoice"}' in narration["text"]
    assert (image["type"], image["file_id"]) == ("input_image", "file-1")


def test_code_execution_and_a_results_image_on_gemini(wire):
    prompt, picture = {"role": "user", "parts": [{"text": "Start."}]}, {"mimeType": "image/png", "data": "cGl4ZWxz"}
    parts = [
        {"executableCode": {"language": "PYTHON", "code": "print(6 * 7)"}},
        {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "42"}},
        {"functionCall": {"name": "screenshot", "args": {}}},
    ]
    turn = {"role": "model", "parts": parts}
    wire.teach(
        GEMINI.format("old"), {"contents": [prompt]}, {"candidates": [{"content": turn, "finishReason": "STOP"}]}
    )
    result = {"name": "screenshot", "response": {}, "parts": [{"inlineData": picture | {"displayName": "shot"}}]}
    wire.post(
        GEMINI.format("new"), {"contents": [prompt, turn, {"role": "user", "parts": [{"functionResponse": result}]}]}
    )

    (content,) = wire.sent["contents"]
    assert "print(6 * 7)\n42" in content["parts"][1]["text"]
    assert content["parts"][2] == {"inlineData": picture}


def test_images_and_documents_go_on_as_user_parts_even_from_a_trimmed_result(wire):
    wire.configure(keep_whole=0)
    document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "A page."}}
    history = [PROMPT, claude_turn(wire, tool_use(CALL)), user(tool_result(CALL, [text("x" * 7000), IMAGE, document]))]
    wire.post(ANTHROPIC, claude(*history, claude_turn(wire, text("Seen."), after=history), GO_ON))

    _, narration, *media, _ = wire.sent["messages"][0]["content"]
    assert "[elided 5000 chars" in narration["text"]
    assert "(2 attached below)" in narration["text"]
    assert media == [IMAGE, document]


@pytest.mark.parametrize(("kind", "limit"), [("image", 20), ("document", 5)])
def test_converse_limits_on_one_message_hold(kind, limit, wire):
    messages = [{"role": "user", "content": [{"text": "Start."}]}]
    for number in range(2 * limit + 1):
        call = {"toolUseId": f"tooluse_{number:02}Xq7LmZp4Ka9WbT2", "name": "view", "input": {"page": number}}
        turn = {"role": "assistant", "content": [{"toolUse": call}]}
        wire.teach(CONVERSE.format("old"), {"messages": messages}, {"output": {"message": turn}})
        media = {kind: {"format": "png", "name": f"page {number}", "source": {"bytes": "cGl4ZWxz"}}}
        messages += [turn, user({"toolResult": {"toolUseId": call["toolUseId"], "content": [media]}})]
    wire.post(CONVERSE.format("new"), {"messages": messages})

    assert [sum(kind in block for block in m["content"]) for m in wire.sent["messages"][::2]] == [limit, limit, 1]


def test_every_result_of_one_call_is_narrated(wire):
    tools = [{"type": "wait_20261101", "name": "wait"}]
    history = [PROMPT, claude_turn(wire, tool_use(CALL)), user(tool_result(CALL, "half way", status="running"))]
    wire.post(ANTHROPIC, claude(*history, tools=tools))
    own = {"role": "assistant", "content": json.loads(wire.flows[-1].response.content)["content"]}
    (waiting,) = [block["id"] for block in own["content"] if block["type"] == "tool_use"]
    wire.post(ANTHROPIC, claude(*history, own, user(tool_result(waiting), tool_result(CALL, "finished")), tools=tools))

    first, _, last = wire.sent["messages"]
    assert "half way" in first["content"][-1]["text"]
    assert [block["type"] for block in last["content"]] == ["tool_result", "text"]
    assert "finished" in last["content"][1]["text"]


def test_a_call_with_no_result_says_so(wire):
    wire.post(ANTHROPIC, claude(PROMPT, claude_turn(wire, tool_use(CALL)), GO_ON))

    assert "(no result was returned)" in text_on("user", wire.sent)


def test_a_readable_compaction_block_is_handed_on_as_text_to_another_backend(wire):
    block = {"type": "compaction", "content": "We fixed the parser.", "signature": "c2lnbmVkIGJ5IENsYXVkZQ=="}
    turn = claude_turn(wire, block, text("Next."))
    wire.post(ANTHROPIC, claude(PROMPT, turn, GO_ON))
    assert block in wire.sent["messages"][1]["content"]

    wire.post("https://api.deepseek.com/anthropic/v1/messages", claude(PROMPT, turn, GO_ON, model="deepseek"))
    assert "We fixed the parser." in text_on("user", wire.sent)
    assert block["signature"] not in json.dumps(wire.sent)


@pytest.mark.parametrize("mode", ["elide", "drop"])
@pytest.mark.parametrize("on", ["call", "result"])
def test_a_cache_marker_is_carried_over(on, mode, wire):
    wire.configure(mode=mode)
    call, result = tool_use(CALL), tool_result(CALL)
    turn = claude_turn(wire, call)
    (call if on == "call" else result)["cache_control"] = MARKER
    wire.post(ANTHROPIC, claude(PROMPT, turn, user(result)))

    assert wire.sent["messages"][-1]["content"][-1]["cache_control"] == MARKER
    assert json.dumps(wire.sent).count("cache_control") == 1


def test_state_items_and_unknown_blocks_stay(wire):
    listing, novel = {"type": "mcp_tool_listing", "tools": []}, {"type": "from_next_year", "value": 1}
    turn = claude_turn(wire, listing, novel, tool_use(CALL))
    wire.post(ANTHROPIC, claude(PROMPT, turn, user(tool_result(CALL))))

    assert wire.sent["messages"][1]["content"] == [listing, novel]


def test_in_a_delta_a_result_whose_call_is_not_visible_stays(wire):
    call = {"type": "function_call", "call_id": "call_Zq81LmA0pWx7Kd3Rt6Yb", "name": "read", "arguments": "{}"}
    responses_turn(wire, call)
    delta = gpt({"type": "function_call_output", "call_id": call["call_id"], "output": "x"}, previous_response_id="r")
    second = call | {"call_id": "call_Nf52HsC9vEy4Ju1Gx8Wa"}
    wire.teach(RESPONSES, delta, {"output": [second]})
    assert wire.sent == delta

    result = {"type": "function_call_output", "call_id": second["call_id"], "output": "y"}
    wire.post(RESPONSES, gpt(PROMPT, second, result, model="a-third-model"))
    assert "assistant" not in sides(wire.sent)
