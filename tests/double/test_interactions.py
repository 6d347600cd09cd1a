"""The Interactions API: its rules, and Google's SDK reading what the double says."""

import ssl

import pytest
from google import genai

from tests.double.test_rules import DELETE, next_request, rule_broken
from tests.simulated import TARGETS, Agent

TARGET = TARGETS["interactions"]
PROMPT = {"type": "user_input", "content": [{"type": "text", "text": "more"}]}
DRAWING = {"type": "model_output", "content": [{"type": "image", "mime_type": "image/png", "data": "iVBORw0KGgo="}]}
ARGS = {"path": "a.py"}

# The steps are: prompt; thought, text, call, result; thought, call, result; thought, text; prompt.
CASES = [
    ("G10", "input.4", DELETE),
    ("G10", "input.3", DELETE),
    ("G10", "input.4.name", DELETE),
    ("G10", "input.+4", PROMPT),
    ("G10", "input.+2", {"type": "google_search_call", "id": "a", "arguments": {}}),
    ("G11", "input.0", DELETE),
    ("G11", "input.2.content", []),
    ("G11", "input.4.result.0.text", ""),
    ("G12", "input.10", DELETE),
    ("G13", "input.0.role", "user"),
    ("G13", "input.0.type", "message"),
    ("G17", "input.1.signature", DELETE),
    ("G17", "model", "gemini-3.5-pro"),
    ("G19", "previous_interaction_id", "v1_unknown"),
    ("call-arguments", "input.3.arguments", "{}"),
    ("image-signature", "input.8", DRAWING),
    (None, "input.9", DRAWING),
    (None, "input.1", DELETE),
    (None, "input.+5", PROMPT),
    (None, "input.4.result", "trimmed"),
    (None, "input", "hello"),
]


@pytest.fixture
def interactions(provider, server):
    for _ in range(2):
        provider.say("Reading.", thinking="Hmm.", calls=[("read", ARGS)], searches=["news"])
    options = {"verify": ssl.create_default_context(cafile=server.ca_file), "trust_env": False}
    with genai.Client(api_key="dummy", http_options={"base_url": server.tls_url, "client_args": options}) as client:
        yield client.interactions


@pytest.mark.parametrize(("rule", "path", "value"), CASES, ids=[f"{rule}-{path}" for rule, path, _ in CASES])
def test_rule(provider, rule, path, value):
    request = next_request(provider, TARGET)

    assert rule_broken(provider, request) is None
    assert rule_broken(provider, request, path, value) == rule


def test_a_call_in_the_open_turn_needs_a_thought(provider):
    agent = Agent(provider.send)
    agent.run(TARGET, "go", max_steps=1)
    request = agent.request(TARGET)

    assert rule_broken(provider, request, "input.1", DELETE) == "G14"
    assert rule_broken(provider, request, "input.1.signature", "skip_thought_signature_validator") is None


def test_the_sdk_reads_a_reply_and_chains_from_it(provider, interactions):
    first = interactions.create(model="gemini-test", input="hello")
    call = first.steps[-1]
    result = {"type": "function_result", "call_id": call.id, "name": call.name, "result": "text"}
    second = interactions.create(model="gemini-test", input=[result], previous_interaction_id=first.id)
    interactions.create(model="gemini-test", input=[PROMPT, *first.steps, result], store=False)

    assert [type(step).__name__ for step in first.steps] == [
        *("ThoughtStep", "GoogleSearchCallStep", "GoogleSearchResultStep", "ModelOutputStep", "FunctionCallStep")
    ]
    assert (first.status, call.arguments) == ("requires_action", ARGS)
    assert second.usage.total_cached_tokens == first.usage.total_input_tokens > 0
    assert not provider.refusals


def test_the_sdk_reads_a_stream(interactions):
    events = list(interactions.create(model="gemini-test", input="hello", stream=True))
    deltas = [event.delta for event in events if event.event_type == "step.delta"]

    assert not [each for each in (*events, *deltas) if type(each).__name__.startswith("Unknown")]
    assert "".join(delta.text for delta in deltas if delta.type == "text") == "Reading."
    assert "".join(delta.arguments for delta in deltas if delta.type == "arguments_delta") == '{"path":"a.py"}'
    assert events[-1].interaction.usage.total_input_tokens > 0


def test_the_sdk_polls_a_background_reply(interactions):
    begun = interactions.create(model="gemini-test", input="hello", background=True)
    running, done = interactions.get(begun.id), interactions.get(begun.id)

    assert (begun.status, running.status, done.steps[-1].arguments) == ("in_progress", "in_progress", ARGS)
