"""Rules that hang on what kind of host it is, or on what it said earlier."""

import json

import pytest

from tests.double.test_rules import DELETE, MARKER, PICTURE, USER, next_request, rule_broken
from tests.simulated import TARGETS, Agent

GPT = TARGETS["gpt"]
URL = "https://api.openai.com/v1/responses"


def on_gateway(name):
    return TARGETS[name]._replace(host="gateway.test", model="local")


def respond(provider, *items, **fields):
    body = {"model": "gpt-test", "input": list(items), **fields}
    return json.loads(provider.handle("POST", URL, {}, json.dumps(body).encode()).body)


@pytest.mark.parametrize("name", ["gpt-chat", "ollama", "opus", "gpt"])
def test_llamacpp_refuses_a_prompt_inside_a_tool_loop_with_a_500(provider, name):
    provider.treat("gateway.test", "llama.cpp")
    agent, target = Agent(provider.send), on_gateway(name)

    assert agent.run(target, "go")[-1].ok
    assert agent.run(target, "more", max_steps=1)[-1].ok
    assert agent.run(target, "inside the loop")[-1].status == 500
    assert [refusal.rule for refusal in provider.refusals] == ["C19"]


def test_any_host_can_be_text_only(provider):
    provider.treat("gateway.test", "text-only")
    request = next_request(provider, on_gateway("opus"))

    assert rule_broken(provider, request, "messages.6.content.+1", PICTURE) == "text-only"


def test_a_strict_responses_server_wants_an_id_or_a_plain_string(provider):
    provider.treat("gateway.test", "message-ids")
    request = next_request(provider, on_gateway("gpt"))

    assert rule_broken(provider, request, "input.9.id", DELETE) == "message-ids"
    assert rule_broken(provider, request, "input.9", {"role": "assistant", "content": "Finished."}) is None


def test_a_relay_changes_behind_one_name(provider):
    provider.treat(GPT.host, "relay")
    request = next_request(provider, GPT)
    assert rule_broken(provider, request) is None

    provider.treat(GPT.host)
    assert "Expected an ID that begins with 'rs'" in provider.would_refuse(*request).message


def test_copilot_refuses_another_connections_items_with_a_401(provider):
    request = next_request(provider, GPT._replace(host="api.individual.githubcopilot.com"))
    assert rule_broken(provider, request) is None

    provider.account = "second-connection"
    assert provider.would_refuse(*request)[:3] == ("C17", "input item ID does not belong to this connection", 401)


def test_bedrock_has_its_own_words_for_unreadable_reasoning(provider):
    url, headers, body = next_request(provider, GPT._replace(host="bedrock-mantle.us-east-1.api.aws"))

    assert (
        "different account or model" in provider.would_refuse(url, headers, json.loads(body) | {"model": "b"}).message
    )


def test_any_item_that_keeps_its_id_needs_its_reasoning(provider):
    provider.say(thinking="Hmm.", extras=[{"type": "apply_patch_call", "call_id": "call_1", "operation": {}}])
    _, patch = respond(provider, USER)["output"]
    result = {"type": "apply_patch_call_output", "call_id": "call_1", "status": "completed"}
    respond(provider, USER, patch, result)
    respond(provider, USER, patch | {"id": None}, result)

    assert [entry.refusal and entry.refusal.rule for entry in provider.ledger] == [None, "R8", None]


@pytest.mark.parametrize(("held", "rule"), [(True, None), (False, "R5")])
def test_a_late_result_needs_its_call_in_the_chain(provider, held, rule):
    call = {"type": "function_call", "call_id": "call_1", "name": "read", "arguments": "{}", "async": True}
    chain = respond(provider, USER, *[call] * held, USER)["id"]
    respond(
        provider, {"type": "function_call_output", "call_id": "call_1", "output": "late"}, previous_response_id=chain
    )

    assert [refusal.rule for refusal in provider.refusals] == ([rule] if rule else [])


@pytest.mark.parametrize(("lifetime", "rule"), [("1h", "A36"), ("5m", None)])
def test_automatic_caching_and_a_marker_on_the_last_block_agree(provider, lifetime, rule):
    url, headers, body = next_request(provider, TARGETS["opus"])
    request = url, headers, json.dumps(json.loads(body) | {"cache_control": MARKER})

    assert rule_broken(provider, request, "messages.6.content.0.cache_control", MARKER | {"ttl": lifetime}) == rule


def test_in_explicit_mode_a_request_without_a_breakpoint_is_not_cached(provider):
    url, headers, body = next_request(provider, TARGETS["gpt-chat"])
    request = url, headers, json.dumps(json.loads(body) | {"prompt_cache_options": {"mode": "explicit"}})
    marked = {"type": "text", "text": "more", "prompt_cache_breakpoint": {"mode": "explicit"}}
    rule_broken(provider, request)
    rule_broken(provider, request, "messages.7.content", [marked])

    assert [entry.usage.cache_read > 0 for entry in provider.ledger[-2:]] == [False, True]
