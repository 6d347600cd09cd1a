"""What particular agents send and expect."""

import json
import re

import pytest

from tests.double import Say
from tests.simulated import TARGETS, Habits
from tests.translation.shifted import MISTRAL, assert_grows, besides

OBJECT = {"type": "object", "properties": {}}
PATCH = {
    "type": "custom",
    "name": "apply_patch",
    "description": "Edits files.",
    "format": {"type": "grammar", "syntax": "lark", "definition": "start: hunk+"},
}
ASKING = {"role": "user", "content": "Please look."}


def function(name):
    return {"type": "function", "name": name, "parameters": OBJECT}


def declared(body):
    return re.findall(r'"name": "([^"]*)"', json.dumps(body["tools"]))


def assert_stays_home(pair, caplog, cause):
    assert pair.seen == []
    assert cause in caplog.text


# Claude Code


@besides("anthropic")
def test_a_system_message_stays_in_place_as_a_list_or_a_string(shifted, other):
    pair = shifted("anthropic", other)
    pair.provider.script = lambda _: Say("Done.")
    as_list = [{"type": "text", "text": "Plan mode is on.", "cache_control": {"type": "ephemeral"}}]
    pair.post(messages=[ASKING, {"role": "system", "content": as_list}])
    later = [{"role": "assistant", "content": "Done."}, ASKING, {"role": "system", "content": "Plan mode is off."}]
    pair.post(messages=[ASKING, {"role": "system", "content": "Plan mode is on."}, *later])
    assert re.search("Please look.*Plan mode is on.*Done.*Plan mode is off", json.dumps(pair.sent))
    assert_grows(pair.seen)


@besides("anthropic")
def test_the_billing_block_and_what_names_the_user_stay_home(shifted, other):
    pair = shifted("anthropic", other)
    pair.run()
    system = [{"type": "text", "text": text} for text in ("x-anthropic-billing-header: cch=private", "Be brief.")]
    private = {"metadata": {"user_id": "private"}, "diagnostics": {"previous_message_id": "private"}}
    pair.post(
        system=system, context_management={"edits": ["private"]}, headers={"anthropic-beta": "private"}, **private
    )
    assert "Be brief." in json.dumps(pair.sent)
    assert "private" not in json.dumps([pair.sent, pair.seen[-1].headers])


@besides("anthropic")
def test_a_deferred_tool_is_declared_once_it_is_referred_to(shifted, other):
    pair = shifted("anthropic", other)
    deferred = [{"name": name, "input_schema": OBJECT, "defer_loading": True} for name in ("Placeholder", "Fetch")]
    tools = [{"name": "ToolSearch", "input_schema": OBJECT}, *deferred]
    pair.provider.say(calls=[("ToolSearch", {})])
    said = pair.post(tools=tools)["content"]
    assert declared(pair.sent) == ["ToolSearch"]

    found = [{"type": "tool_reference", "tool_name": "Fetch"}]
    result = {"type": "tool_result", "tool_use_id": said[0]["id"], "content": found}
    history = [ASKING, {"role": "assistant", "content": said}, {"role": "user", "content": [result]}]
    pair.post(tools=tools, messages=history)
    assert declared(pair.sent) == ["ToolSearch", "Fetch"]
    assert json.dumps(pair.sent).count("Fetch") == 2


def test_a_server_tool_is_never_a_function_and_alone_it_keeps_the_request_home(shifted, caplog):
    pair, search = shifted("anthropic", "chat"), {"type": "web_search_20250305", "name": "web_search"}
    pair.post(tools=[search])
    assert_stays_home(pair, caplog, "the provider's own tool web_search")
    pair.post(tools=[search, {"name": "read", "input_schema": OBJECT}])
    assert declared(pair.sent) == ["read"]


def test_auto_mode_gets_a_warning_and_no_verdict(shifted, caplog):
    pair = shifted("anthropic", "chat")
    pair.run()
    pair.post(safeguards=[{"type": "dangerous_tool_use"}])
    assert b"safeguard" not in pair.raw + pair.seen[-1].raw
    assert "auto mode can't approve" in caplog.text


# Codex


@besides("responses")
def test_a_freeform_tool_is_a_function_of_one_string_and_comes_back_raw(shifted, other):
    pair, patch = shifted("responses", other), '*** Begin Patch\n+"é"\n'
    pair.provider.say(calls=[("apply_patch", {"input": patch})], thinking="Weighing it.")
    (call,) = pair.post(tools=[PATCH])["output"]
    assert (call["type"], call["name"], call["input"]) == ("custom_tool_call", "apply_patch", patch)
    assert "start: hunk+" in json.dumps(pair.sent["tools"])

    output = {"type": "custom_tool_call_output", "call_id": call["call_id"], "output": "Patched."}
    pair.post(tools=[PATCH], input=[ASKING, call, output])
    assert pair.sent
    assert [each.args for each in pair.seen[-1].calls] == [{"input": patch}]


@besides("responses")
def test_namespaces_are_flattened_without_collisions_and_restored(shifted, other):
    pair = shifted("responses", other)
    spaces = {"team": ["wait"], "functions": ["wait", "team__wait"]}
    tools = [{"type": "namespace", "name": name, "tools": list(map(function, names))} for name, names in spaces.items()]
    history = [{"type": "additional_tools", "role": "developer", "tools": tools}, ASKING]
    pair.run()
    pair.provider.script = lambda seen: Say(calls=[(name, {}) for name in seen.tools])
    calls = pair.post(tools=None, input=history)["output"]
    assert [(c.get("namespace"), c["name"]) for c in calls] == [("team", "wait"), (None, "wait"), (None, "team__wait")]

    outputs = [{"type": "function_call_output", "call_id": call["call_id"], "output": "Done."} for call in calls]
    pair.post(tools=None, input=history + calls + outputs)
    assert [call.name for call in pair.seen[-1].calls] == declared(pair.sent)


@besides("responses")
def test_tool_search_runs_in_the_agent_and_web_search_is_left_out(shifted, caplog, other):
    pair = shifted("responses", other)
    tools = [
        function("read"),
        {"type": "tool_search", "execution": "client", "parameters": OBJECT},
        {"type": "web_search"},
    ]
    pair.provider.say(calls=[("tool_search", {"query": "mail"})])
    (call,) = pair.post(tools=tools)["output"]
    assert (call["type"], call["execution"], call["arguments"]) == ("tool_search_call", "client", {"query": "mail"})
    assert "go without the provider's own tool web_search" in caplog.text

    loaded = [function("send_mail") | {"defer_loading": True}]
    output = {"type": "tool_search_output", "call_id": call["call_id"], "execution": "client", "tools": loaded}
    pair.post(tools=tools, input=[ASKING, call, output])
    assert declared(pair.seen[-1].body) == ["read", "tool_search", "send_mail"]
    assert pair.status == 200


def test_each_item_gets_all_its_events_and_the_response_ends_whole(shifted):
    pair = shifted("responses", "anthropic")
    pair.provider.say("Hi", calls=[("read", {})])
    events = pair.post(streams=True)
    assert " ".join(dict.fromkeys(event["type"].removeprefix("response.") for event in events)) == (
        "created in_progress output_item.added content_part.added output_text.delta output_text.done content_part.done "
        "output_item.done function_call_arguments.delta function_call_arguments.done completed"
    )
    response = events[-1]["response"]
    assert response["output"] == [event["item"] for event in events if event["type"].endswith("item.done")]
    assert response["usage"]["total_tokens"] == response["usage"]["input_tokens"] + response["usage"]["output_tokens"]


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ({"type": "compaction_trigger"}, "encrypted summary"),
        ({"type": "compaction", "encrypted_content": "c2VjcmV0"}, "encrypted content"),
        ({"type": "item_reference", "id": "msg_1"}, "only its own host stores"),
    ],
)
def test_compaction_and_stored_items_stay_on_the_asked_host(shifted, caplog, item, cause):
    pair = shifted("responses", "chat")
    pair.step()
    pair.provider.ledger.clear()
    pair.post(input=[ASKING, item])
    assert_stays_home(pair, caplog, cause)


def test_ciphertext_that_follows_the_targets_own_turns_stays_on_the_asked_host(shifted, caplog):
    pair = shifted("responses", "chat")
    history = json.loads(pair.run()[-1].sent)["input"]
    pair.provider.ledger.clear()
    sealed = {"type": "agent_message", "content": [{"type": "encrypted_content", "encrypted_content": "c2VjcmV0"}]}
    pair.post(input=[*history, sealed])
    assert_stays_home(pair, caplog, "encrypted content")


def test_a_sub_agents_message_goes_as_text_unless_it_is_ciphertext(shifted, caplog):
    pair = shifted("responses", "anthropic")
    pair.step()
    for content in ("Count the files.", "gAAAAABc2VjcmV0"):
        part = {"type": "encrypted_content", "encrypted_content": content}
        pair.post(input=[ASKING, {"type": "agent_message", "author": "/root", "recipient": "/a", "content": [part]}])
    assert (len(pair.seen), pair.sent["messages"][0]["content"][-1]["text"]) == (2, "Count the files.")
    assert "encrypted content" in caplog.text


# Gemini CLI


@besides("gemini")
def test_an_id_is_found_inside_its_echo_and_the_placeholder_signature_is_ignored(shifted, other):
    pair = shifted("gemini", other)
    pair.provider.say(calls=[("read", {"path": "a"})], thinking="Weighing it.")
    (part,) = pair.post()["candidates"][0]["content"]["parts"]
    part["functionCall"]["id"] = echo = f"read__{part['functionCall']['id']}"
    part["thoughtSignature"] = "skip_thought_signature_validator"
    result = {"functionResponse": {"id": echo, "name": "read", "response": {"output": "Done."}}}
    history = [("user", {"text": "Please look."}), ("model", part), ("user", result)]
    pair.post(contents=[{"role": role, "parts": [each]} for role, each in history])
    assert "Weighing it." in json.dumps(pair.sent)
    assert not re.search(f"skip_thought|{echo}", json.dumps(pair.sent))


@besides("gemini")
def test_code_assists_wrapper_is_taken_off_and_put_back(shifted, other):
    pair = shifted("gemini", other)
    pair.home = TARGETS["code-assist"]
    assert pair.run()[0].body.startswith(b'data: {"response":')
    assert "You are a coding agent." in json.dumps(pair.sent)


def test_a_stream_without_alt_sse_is_one_array(shifted):
    pair = shifted("gemini", "chat")
    pair.agent.prompt("Please look.")
    url, headers, body = pair.agent.request(pair.home)
    _, headers, raw = pair.wire.send("POST", url.removesuffix("?alt=sse"), headers, body)
    assert (headers["content-type"], json.loads(raw)[-1]["candidates"][0]["finishReason"]) == (
        "application/json",
        "STOP",
    )


# pi and opencode


@besides("gemini")
def test_turns_whose_ids_are_dropped_are_foreign_from_the_first_echo(shifted, other):
    pair = shifted("gemini", other, Habits(ids="drop", session_header="x-session-id"))
    pair.step()
    for _ in range(2):
        pair.step()
        assert pair.sent
        assert pair.seen[-1].calls == []
    assert "gave the contents" in json.dumps(pair.sent)
    assert_grows(pair.seen)


def test_minted_ids_are_short_and_plain_and_mistral_gets_nine_characters(shifted):
    pair = shifted("anthropic", "chat")
    ids = [call.id for outcome in pair.run() for call in outcome.turn.calls]
    assert len(set(ids)) == 2
    assert all(re.fullmatch(r"[a-z]+[0-9a-f]{32}", each) and len(each) <= 40 for each in ids)

    pair.wire.configure(style="native", shift=pair.wire.settings["shift"] | {"targets": {}, "fallback": []})
    mistral = shifted("anthropic", "chat", **MISTRAL)
    mistral.agent = pair.agent
    mistral.run("And now?")
    calls = [call["id"] for message in mistral.sent["messages"] for call in message.get("tool_calls", ())]
    assert [len(each) for each in calls] == [9] * 4


def test_a_thread_is_resent_whole_for_each_translated_request(shifted):
    pair = shifted("anthropic", "chat")
    pair.provider.say("Done.")
    reply = pair.post(thread={"type": "create"})
    assert "thread" not in pair.sent
    refusal = pair.post(thread={"type": "continue", "previous_message_id": reply["id"]})
    assert (pair.status, refusal["error"]["details"]) == (404, {"error_code": "thread_not_found"})
    assert len(pair.seen) == 1


def test_a_delta_that_the_agent_wont_resend_is_not_translated(shifted, caplog):
    pair = shifted("responses", "chat")
    pair.outage.at_step = 9
    reply = pair.post(store=True, tools=None)
    pair.outage.at_step = 0
    pair.post(store=True, previous_response_id=reply["id"])
    assert_stays_home(pair, caplog, "not known to send it again")
