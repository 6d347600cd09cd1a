"""What a translated request must hold for its target to take it."""

import json
import re

import pytest

from tests.double import Say
from tests.simulated import Habits
from tests.translation.shifted import DEEPSEEK, KEY, MISTRAL, PNG, assert_grows, besides, in_every_pair

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0xLjQK"}}


def tool(name, **more):
    return {"name": name, "description": f"Does {name}.", "input_schema": {"type": "object"}, **more}


def after_call(pair, content, **result):
    """The target calls a tool, and is sent this result."""
    pair.provider.say(calls=[("read", {"path": "a"})])
    said = pair.post()["content"]
    answer = {"type": "tool_result", "tool_use_id": said[0]["id"], "content": content, **result}
    history = [("user", "Please look."), ("assistant", said), ("user", [answer])]
    pair.post(messages=[{"role": role, "content": content} for role, content in history])
    return pair.sent


@pytest.mark.parametrize(
    ("asked", "max_output", "sent"), [(None, None, 32_000), (2000, None, 2000), (235_929, 8192, 8192)]
)
def test_anthropic_always_gets_an_output_limit_that_it_takes(shifted, asked, max_output, sent):
    pair = shifted("chat", "anthropic", max_output=max_output)
    pair.post(max_tokens=None, max_completion_tokens=asked)
    assert pair.sent["max_tokens"] == sent


@besides("chat")
def test_a_limit_above_any_models_is_lowered_without_a_setting(shifted, other):
    pair = shifted("chat", other)
    pair.post(max_tokens=None, max_completion_tokens=235_929)
    assert "235929" not in json.dumps(pair.sent)


def test_a_budget_becomes_a_word(shifted):
    pair = shifted("anthropic", "responses")
    pair.post(thinking={"type": "enabled", "budget_tokens": 31_999}, max_tokens=32_000, output_config=None)
    assert pair.sent["reasoning"] == {"effort": "high"}


def test_a_level_becomes_a_budget_below_the_limit_and_sampling_goes(shifted):
    pair = shifted("gemini", "anthropic", model="claude-haiku-4-5")
    sampling = {"temperature": 0.2, "topP": 0.9, "topK": 64}
    pair.post(generationConfig={"maxOutputTokens": 4000, "thinkingConfig": {"thinkingLevel": "HIGH"}, **sampling})
    assert 1024 <= pair.sent["thinking"]["budget_tokens"] < pair.sent["max_tokens"] == 4000
    assert not {"temperature", "top_p", "top_k"} & set(pair.sent)


@pytest.mark.parametrize(
    ("other", "model", "expected"),
    [
        ("anthropic", "claude-opus-5-6", '"output_config": {"effort": "high"}'),
        ("anthropic", "claude-opus-4-1", '"max_tokens": 32000'),
        ("anthropic", "claude-opus-4-5", '"budget_tokens": 48000'),
        ("anthropic", "glm-5", '"budget_tokens": 24000'),
        ("gemini", "gemini-3-pro", '"thinkingLevel": "HIGH"'),
        ("gemini", "gemini-2.5-flash", '"thinkingBudget": 24576'),
        ("responses", "gpt-4o", '"store": false, "max_output_tokens": 16384, "tools"'),
    ],
)
def test_the_highest_effort_and_limit_stay_within_what_each_model_takes(shifted, other, model, expected):
    pair = shifted("chat", other, model=model)
    pair.post(max_tokens=None, max_completion_tokens=235_929, reasoning_effort="max")
    assert expected in json.dumps(pair.sent)


def test_a_temperature_of_zero_reaches_a_target_that_is_not_asked_to_think(shifted):
    pair = shifted("gemini", "chat", **MISTRAL)
    pair.post(generationConfig={"temperature": 0})
    assert pair.sent["temperature"] == 0


@besides("anthropic", "client")
def test_an_anthropic_target_gets_cache_markers_and_reads_its_cache(shifted, client):
    pair = shifted(client, "anthropic")
    pair.agent.system = "You are a coding agent. " * 400
    pair.run()
    assert "cache_control" in pair.sent["system"][-1]
    assert "cache_control" in pair.sent["messages"][-1]["content"][-1]
    assert all(entry.usage.cache_read for entry in pair.seen[1:])


@besides("anthropic")
def test_tool_names_are_cleaned_without_collisions_and_restored(shifted, other):
    pair = shifted("anthropic", other)
    names = ["mcp__" + "long" * 20 + "_a", "mcp__" + "long" * 20 + "_b", "9 lives/é", "9_lives__", "read"]
    pair.provider.script = lambda seen: Say(calls=[(name, {}) for name in seen.tools])
    reply = pair.post(tools=list(map(tool, names)))
    assert [block["name"] for block in reply["content"]] == names
    declared = re.findall(r'"name": "([^"]*)"', json.dumps(pair.sent["tools"]))
    assert len(set(declared)) == len(names)
    assert all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in declared)


def test_gemini_gets_json_schema_as_it_is(shifted):
    pair = shifted("anthropic", "gemini")
    schema = {"$schema": "x", "type": "object", "properties": {"a": {"const": 1}}, "propertyNames": {"maxLength": 9}}
    pair.post(tools=[tool("read", input_schema=schema)])
    assert pair.sent["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"] == schema


def test_geminis_own_schemas_become_json_schema(shifted):
    pair = shifted("gemini", "anthropic")
    given = {"type": {"type": "STRING", "nullable": True}, "nullable": {"type": "ARRAY", "items": {"type": "INTEGER"}}}
    declaration = {"name": "read", "parameters": {"type": "OBJECT", "properties": given}}
    pair.post(tools=[{"function_declarations": [declaration]}])
    assert pair.sent["tools"][0]["input_schema"]["properties"] == {
        "type": {"type": ["string", "null"]},
        "nullable": {"type": "array", "items": {"type": "integer"}},
    }


def test_responses_is_strict_only_if_asked_and_the_schema_qualifies(shifted):
    pair = shifted("anthropic", "responses")
    loose = {"type": "object", "properties": {"a": {"type": "string"}}, "additionalProperties": False}
    closed = loose | {"required": ["a"]}
    tools = [tool("a", input_schema=closed), tool("b", input_schema=loose, strict=True)]
    pair.post(tools=[*tools, tool("c", input_schema=closed, strict=True)])
    assert [each["strict"] for each in pair.sent["tools"]] == [False, False, True]


@besides("anthropic")
def test_media_in_a_result_stay_media(shifted, other):
    sent = json.dumps(after_call(shifted("anthropic", other), [{"type": "text", "text": "Here."}, IMAGE, PDF]))
    assert re.search(rf'"(url|image_url|data)": "(data:image/png;base64,)?{re.escape(PNG)}"', sent)
    assert re.search(r'"(file_data|data)": "(data:application/pdf;base64,)?JVBERi0xLjQK"', sent)


@pytest.mark.parametrize(("target", "roles"), [({}, ["tool", "user"]), (MISTRAL, ["tool", "assistant", "user"])])
def test_on_chat_a_results_image_follows_the_results(shifted, target, roles):
    messages = after_call(shifted("anthropic", "chat", **target), [IMAGE])["messages"]
    assert [message["role"] for message in messages[-len(roles) :]] == roles
    assert messages[-1]["content"][-1]["type"] == "image_url"


def test_media_that_the_target_cant_take_become_a_note_and_a_warning(shifted, caplog):
    pair = shifted("gemini", "anthropic")
    pair.post(contents=[{"role": "user", "parts": [{"inlineData": {"mimeType": "audio/wav", "data": "UklGRg=="}}]}])
    assert "left out a file of type audio/wav" in pair.sent["messages"][0]["content"][0]["text"]
    assert "go without a file of type audio/wav" in caplog.text


@pytest.mark.parametrize(
    ("other", "sign"), [("chat", '"Error: No such file"'), ("responses", '"Error: No such'), ("gemini", '"error": "No')]
)
def test_a_failed_result_says_so(shifted, other, sign):
    assert sign in json.dumps(after_call(shifted("anthropic", other), "No such file", is_error=True))


def test_results_go_in_the_calls_order_to_a_target_that_gives_no_ids(shifted):
    pair = shifted("chat", "gemini", Habits(reverse_results=True))
    pair.provider.say(calls=[("read", {"path": "a"}), ("read", {"path": "b"})], ids="none")
    pair.step()
    pair.step()
    assert [part["functionResponse"] for part in pair.sent["contents"][-1]["parts"]] == [
        {"name": "read", "response": {"output": f"read gave the contents of {path}"}} for path in "ab"
    ]


def test_a_turn_without_calls_gets_the_filler_and_not_its_reasoning(shifted):
    pair = shifted("anthropic", "chat", **DEEPSEEK)
    pair.provider.say("Done.", "A private thought.")
    pair.run()
    pair.run("And now?")
    assert pair.sent["messages"][2] == {"role": "assistant", "content": "Done.", "reasoning_content": "(not available)"}
    assert_grows(pair.seen)


def test_each_target_is_asked_for_what_the_next_step_needs(shifted):
    def request(client, other):
        pair = shifted(client, other)
        pair.step()
        pair.outage.clear()
        return pair.seen[-1]

    responses, chat, gemini = (request("anthropic", other) for other in ("responses", "chat", "gemini"))
    assert (responses.body["include"], responses.body["store"]) == (["reasoning.encrypted_content"], False)
    assert chat.body["stream_options"] == {"include_usage": True}
    assert gemini.url.endswith(":streamGenerateContent?alt=sse")
    assert request("gemini", "anthropic").headers["anthropic-version"]


@pytest.mark.parametrize(
    ("other", "setting", "header"),
    [
        ("gemini", {}, "x-goog-api-key"),
        ("anthropic", {}, "x-api-key"),
        ("responses", {}, "authorization"),
        ("anthropic", {"key_header": "authorization"}, "authorization"),
    ],
)
def test_the_key_goes_in_the_dialects_header_and_the_agents_stays_home(shifted, other, setting, header):
    pair = shifted("chat", other, **setting)
    pair.step()
    assert pair.seen[-1].headers[header].removeprefix("Bearer ") == KEY
    assert pair.provider.hosts_that_saw("dummy-key") == {pair.home.host}


def test_a_target_on_the_agents_own_host_with_no_key_uses_the_agents(shifted):
    pair = shifted("responses", "chat", model="gpt-4.1", url="https://api.openai.com/v1", key_env="")
    pair.run()
    assert pair.seen[-1].headers["authorization"] == "Bearer dummy-key"


@besides("gemini")
def test_an_unstreamed_request_for_json_keeps_its_schema_and_gets_no_tools(shifted, other):
    pair = shifted("gemini", other)
    schema = {"type": "OBJECT", "properties": {"score": {"type": "INTEGER"}}, "required": ["score"]}
    pair.provider.say('{"score": 3}')
    reply = pair.post(
        tools=None, generationConfig={"responseMimeType": "application/json", "responseJsonSchema": schema}
    )
    assert reply["candidates"][0]["content"]["parts"] == [{"text": '{"score": 3}'}]
    assert '"properties": {"score": {"type": "integer"}}' in json.dumps(pair.sent)
    assert not {"tools", "tool_choice"} & set(pair.sent)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ("chat", {"tool_choice": {"type": "function", "function": {"name": "grep"}}}),
        ("responses", {"tool_choice": {"type": "function", "name": "grep"}}),
        ("gemini", {"toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["grep"]}}}),
    ],
)
def test_a_forced_tool_stays_forced(shifted, other, expected):
    pair = shifted("anthropic", other)
    pair.post(tool_choice={"type": "tool", "name": "grep"})
    assert expected.items() <= pair.sent.items()


def test_stop_sequences_that_cant_go_get_a_warning(shifted, caplog):
    shifted("anthropic", "responses").post(stop_sequences=["END"])
    assert "go without the stop sequences" in caplog.text


def test_a_token_count_stays_on_the_asked_host(shifted):
    pair = shifted("anthropic", "chat")
    pair.run()
    pair.outage.clear()
    url, headers, body = pair.agent.request(pair.home, stream=False)
    fields = {"model": pair.home.model, "messages": json.loads(body)["messages"][:1]}
    assert pair.wire.post(f"{url}/count_tokens", fields, headers) == 200
    assert (pair.provider.ledger[-1].host, pair.provider.ledger[-1].is_count) == (pair.home.host, True)


@in_every_pair
def test_a_conversation_leaves_grows_and_comes_home_even_without_wireprune(shifted, client, other):
    pair = shifted(client, other, Habits(session_header="x-session-id", cache_markers=True))
    pair.outage.at_step = 1
    pair.run()
    pair.run("And the rest?")
    assert pair.sent
    assert_grows(pair.seen)
    assert [call for entry in pair.seen for call in entry.foreign_calls] == []

    pair.outage.clear()
    pair.agent.send = pair.provider.send
    pair.run("Now review it.")
