"""What an agent sends reaches the target, or a warning names it."""

import json

import pytest

from tests.translation.shifted import PNG, besides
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
