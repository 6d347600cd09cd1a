"""What an agent sends reaches the target, or a warning names it."""

import json

import pytest

from tests.translation.shifted import PNG, besides, chat_chunk, gemini_chunk, stream
from tests.translation.test_traps_agents import ASKING, OBJECT, assert_stays_home, declared, function

EFFORTS = {"anthropic": '"effort": "{}"', "chat": '"reasoning_effort": "{}"', "responses": '"effort": "{}"'}


def has_effort(pair, other, level):
    return EFFORTS.get(other, '"thinkinglevel": "{}"').format(level) in json.dumps(pair.sent).lower()


def system(*blocks, **beside):
    return {"role": "system", "content": list(blocks), **beside}


def change(kind, name):
    return {"type": f"tool_{kind}", "tool": {"type": "tool_reference", "name": name}}


@besides("anthropic")
def test_the_effort_of_a_system_message_outranks_the_requests(shifted, other):
    pair = shifted("anthropic", other)
    history = [ASKING, system(output_config={"effort": "low"})]
    pair.post(thinking={"type": "adaptive"}, output_config={"effort": "high"}, messages=history)
    assert has_effort(pair, other, "low")


def test_the_effort_of_a_system_message_does_not_switch_thinking_on(shifted):
    pair = shifted("anthropic", "chat")
    pair.post(thinking={"type": "disabled"}, messages=[ASKING, system(output_config={"effort": "low"})])
    assert "reasoning_effort" not in pair.sent


@besides("anthropic")
def test_a_tool_that_a_system_message_removes_goes_until_one_adds_it_again(shifted, other):
    pair, tools = shifted("anthropic", other), [{"name": name, "input_schema": OBJECT} for name in ("read", "write")]
    history = [ASKING, system(change("removal", "write"))]
    pair.post(tools=tools, messages=history)
    assert declared(pair.sent) == ["read"]
    later = [{"role": "assistant", "content": "Done."}, ASKING, system(change("addition", "write"))]
    pair.post(tools=tools, messages=history + later)
    assert declared(pair.sent) == ["read", "write"]


@besides("responses")
@pytest.mark.parametrize(
    ("tools", "expected"),
    [
        ({"add": [{"definition": function("grep")}], "remove": [{"name": "write"}]}, ["read", "grep"]),
        ({"replace": [{"reference": {"name": "write"}}]}, ["write"]),
    ],
)
def test_a_configuration_update_changes_the_tools_and_the_effort(shifted, other, tools, expected):
    pair = shifted("responses", other)
    update = {"type": "configuration_update", "reasoning": {"effort": "low"}, "tools": tools}
    pair.post(tools=[function("read"), function("write")], reasoning={"effort": "high"}, input=[ASKING, update])
    assert declared(pair.sent) == expected
    assert has_effort(pair, other, "low")


@besides("responses")
def test_a_namespaces_description_goes_once_and_a_server_tool_beside_it_gets_a_warning(shifted, caplog, other):
    pair = shifted("responses", other)
    team = {"type": "namespace", "name": "team", "description": "Ask first.", "tools": [function("a"), function("b")]}
    pair.post(
        input=[{"type": "additional_tools", "role": "developer", "tools": [team, {"type": "web_search"}]}, ASKING]
    )
    assert json.dumps(pair.sent).count("Ask first.") == 1
    assert "the provider's own tool web_search" in caplog.text


@besides("anthropic")
def test_a_tools_examples_go_in_its_description(shifted, other):
    pair = shifted("anthropic", other)
    pair.post(tools=[{"name": "read", "input_schema": OBJECT, "input_examples": [{"path": "example.txt"}]}])
    assert "example.txt" in json.dumps(pair.sent["tools"])


ONLY_GREP = {
    "chat": {
        "tool_choice": {
            "type": "allowed_tools",
            "allowed_tools": {"mode": "auto", "tools": [{"type": "function", "function": {"name": "grep"}}]},
        }
    },
    "responses": {"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [function("grep")]}},
    "gemini": {"toolConfig": {"functionCallingConfig": {"mode": "VALIDATED", "allowedFunctionNames": ["grep"]}}},
}


@pytest.mark.parametrize("client", ONLY_GREP)
def test_a_tool_that_is_not_allowed_is_not_offered(shifted, client):
    pair = shifted(client, "anthropic")
    pair.post(**ONLY_GREP[client])
    assert declared(pair.sent) == ["grep"]


def test_a_ban_on_parallel_calls_that_gemini_cant_take_gets_a_warning(shifted, caplog):
    shifted("responses", "gemini").post(parallel_tool_calls=False)
    assert "the ban on parallel tool calls" in caplog.text


@besides("gemini")
@pytest.mark.parametrize("words", [[], [{"text": "Here it is."}]])
def test_an_image_in_a_reply_leaves_a_note_on_the_users_side(shifted, caplog, other, words):
    pair, asking = shifted("gemini", other), {"role": "user", "parts": [{"text": "Draw it."}]}
    pair.wire.configure(adopt=False)
    drawn = {"role": "model", "parts": [*words, {"inlineData": {"mimeType": "image/png", "data": PNG}}]}
    pair.post(contents=[asking, drawn, asking])
    history = pair.sent.get("messages") or pair.sent["input"]
    assert [entry["role"] for entry in history if "left out a file of type image/png" in json.dumps(entry)] == ["user"]
    assert "go without a file of type image/png" in caplog.text


@besides("responses")
def test_reasoning_between_calls_does_not_part_them_from_their_results(shifted, other):
    pair = shifted("responses", other)
    pair.wire.configure(mode="off")
    calls = [{"type": "function_call", "call_id": each, "name": "read", "arguments": "{}"} for each in "ab"]
    outputs = [{"type": "function_call_output", "call_id": each, "output": f"Output {each}."} for each in "ab"]
    pair.post(input=[ASKING, calls[0], {"type": "reasoning", "summary": []}, calls[1], *outputs])
    assert "no result" not in json.dumps(pair.sent)
    assert "Output a." in json.dumps(pair.sent)


@pytest.mark.parametrize(
    ("client", "fields", "cause"),
    [
        ("chat", {"modalities": ["image", "text"]}, "an image or for sound"),
        ("gemini", {"generationConfig": {"responseModalities": ["TEXT", "IMAGE"]}}, "an image or for sound"),
        ("gemini", {"generationConfig": None, "generation_config": {"candidate_count": 2}}, "several answers"),
        ("chat", {"n": 2}, "several answers"),
    ],
)
def test_a_request_for_more_than_one_text_stays_home(shifted, caplog, client, fields, cause):
    pair = shifted(client, "anthropic")
    pair.post(**fields)
    assert_stays_home(pair, caplog, cause)


@besides("gemini")
def test_a_request_for_json_without_a_schema_says_so_in_words(shifted, other):
    pair = shifted("gemini", other)
    pair.post(generationConfig={"responseMimeType": "application/json", "responseModalities": ["TEXT"]})
    assert "one JSON value" in json.dumps(pair.sent)


@pytest.mark.parametrize("other", ["chat", "responses"])
def test_a_schema_in_snake_case_with_a_bare_array_becomes_one_that_openai_takes(shifted, other):
    pair, given = shifted("gemini", other), {"any_of": [{"type": "ARRAY", "min_items": "1"}]}
    pair.post(tools=[{"functionDeclarations": [{"name": "read", "parameters": {"properties": {"any_of": given}}}]}])
    assert '"any_of": {"anyOf": [{"type": "array", "minItems": 1, "items": {}}]}' in json.dumps(pair.sent)


def test_a_jpeg_that_is_called_jpg_stays_an_image(shifted):
    pair, part = shifted("chat", "gemini"), {"type": "image_url", "image_url": {"url": f"data:image/jpg;base64,{PNG}"}}
    pair.post(messages=[{"role": "user", "content": [part]}])
    assert pair.seen[-1].body["contents"][0]["parts"] == [{"inlineData": {"mimeType": "image/jpeg", "data": PNG}}]


@besides("gemini")
def test_one_object_in_place_of_a_list_is_read_as_google_reads_it(shifted, other):
    pair = shifted("gemini", other)
    pair.provider.say("Done.")
    pair.run()  # the double's Gemini takes only lists, so the conversation must have left it
    pair.post(systemInstruction={"parts": {"text": "Be brief."}}, tools={"function_declarations": {"name": "read"}})
    assert "Be brief." in json.dumps(pair.sent)
    assert declared(pair.sent) == ["read"]


def test_a_file_in_the_system_prompt_gets_a_warning(shifted, caplog):
    shifted("gemini", "chat").post(
        systemInstruction={"parts": [{"inlineData": {"mimeType": "image/png", "data": PNG}}]}
    )
    assert "go without a file in the system prompt" in caplog.text


@pytest.mark.parametrize(
    ("response", "text"),
    [({"output": "a"}, "a"), ({"name": "read", "content": "a"}, "a"), ({"deleted": "a"}, '{"deleted":"a"}')],
)
def test_a_result_loses_only_the_agents_wrapper(shifted, response, text):
    pair = shifted("gemini", "chat")
    pair.provider.say(calls=[("read", {})])
    said = pair.post()["candidates"][0]["content"]
    result = {"id": said["parts"][0]["functionCall"]["id"], "name": "read", "response": response}
    asking = {"role": "user", "parts": [{"text": "Please look."}]}
    pair.post(contents=[asking, said, {"role": "user", "parts": [{"functionResponse": result}]}])
    assert pair.sent["messages"][-1]["content"] == text


@besides("gemini")
def test_a_public_link_goes_and_a_file_that_google_stores_is_a_note(shifted, other):
    pair, links = shifted("gemini", other), ["https://a.test/b.png", "gs://c/d", "https://e.googleapis.com/files/f"]
    parts = [{"fileData": {"mimeType": "image/PNG", "fileUri": link}} for link in links]
    pair.post(contents=[{"role": "user", "parts": parts}])
    sent = json.dumps(pair.sent)
    assert [f'url": "{link}"' in sent for link in links] == [True, False, False]
    assert sent.count("a file that another provider stores") == 2


def test_a_text_file_keeps_its_name(shifted):
    pair, file = shifted("chat", "anthropic"), {"filename": "a.csv", "file_data": "data:text/csv;base64,MSwy"}
    pair.post(messages=[{"role": "user", "content": [{"type": "file", "file": file}]}])
    assert pair.sent["messages"][0]["content"][0]["text"] == "a.csv:\n1,2"


DRAWN = {
    "anthropic": [{"content": [{"type": "text", "text": "Here."}, {"type": "image"}]}],
    "chat": [chat_chunk("stop", content="Here.", images=[{"image_url": {"url": PNG}}])],
    "responses": [{"output": [{"type": "message", "content": [{"text": "Here."}]}, {"type": "image_generation_call"}]}],
    "gemini": [gemini_chunk({"text": "Here."}, {"inlineData": {"data": PNG}}, finish="STOP")],
}


@pytest.mark.parametrize("other", DRAWN)
def test_an_image_that_the_target_draws_gets_a_warning(shifted, caplog, other):
    pair = shifted("chat" if other == "gemini" else "gemini", other)
    pair.provider.answer(stream(*DRAWN[other]))
    assert pair.step().turn.text == "Here."
    assert "which the agent can't be sent" in caplog.text
