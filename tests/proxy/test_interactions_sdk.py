"""Google's own client for the Interactions API, through a real proxy, over TLS, to the strict double."""

import json
import os
import ssl

import pytest
from google import genai

from tests.double import work_then_answer

TOOLS = [{"type": "function", "name": "read"}]
OUTPUT = "the contents of the file"


class Conversation:
    def __init__(self, proxy_url, ca_file, stream):
        options = {"proxy": proxy_url, "verify": ssl.create_default_context(cafile=ca_file), "trust_env": False}
        self._client = genai.Client(api_key="dummy", vertexai=False, http_options={"client_args": options})
        self._stream, self._last_id, self._results = stream, None, []
        self._steps = [{"type": "user_input", "content": [{"type": "text", "text": f"Read {os.urandom(4).hex()}."}]}]

    def step_in_background(self, model):
        interactions = self._client.interactions
        reply = interactions.create(model=model, tools=TOOLS, input=self._steps, background=True)
        while reply.status == "in_progress":
            reply = interactions.get(reply.id)
        self._keep(reply.id, list(map(_plain, reply.steps)))

    def summarise(self):
        """Replaces the prompt, so that a turn's place no longer says who wrote it."""
        self._steps[0] = {"type": "user_input", "content": [{"type": "text", "text": "A summary."}]}

    def step(self, model, *, chained=False):
        history = {"input": self._steps}
        if chained:
            history = {"input": self._results, "previous_interaction_id": self._last_id}
        reply = self._client.interactions.create(model=model, tools=TOOLS, stream=self._stream, **history)
        self._keep(*_gathered(reply) if self._stream else (reply.id, list(map(_plain, reply.steps))))

    def _keep(self, reply_id, steps):
        self._last_id = reply_id
        self._results = [{"type": "function_result", "call_id": steps[-1]["id"], "name": "read", "result": OUTPUT}]
        self._steps += steps + self._results


def _plain(step):
    return step.model_dump(exclude_none=True)


def _gathered(events):
    steps, arguments = [], ""
    for event in events:
        if event.event_type == "step.start":
            steps.append(_plain(event.step))
        elif event.event_type == "step.delta" and event.delta.type == "arguments_delta":
            arguments += event.delta.arguments
        elif event.event_type == "step.delta" and event.delta.type == "thought_signature":
            steps[-1]["signature"] = event.delta.signature
    steps[-1]["arguments"] = json.loads(arguments)
    return event.interaction.id, steps


@pytest.fixture(autouse=True)
def no_base_url(monkeypatch):
    monkeypatch.delenv("GOOGLE_GEMINI_BASE_URL", raising=False)


def test_directly_a_handoff_is_refused(provider, server):
    conversation = Conversation(server.proxy_url, server.ca_file, stream=False)
    conversation.step("gemini-3.5-flash")
    with pytest.raises(Exception, match="invalid argument"):
        conversation.step("gemini-3.5-pro")


@pytest.mark.parametrize("stream", [True, False])
def test_two_models_take_turns_with_whole_histories_and_deltas(stream, provider, proxy):
    provider.script = work_then_answer(steps=9, text="", thinking=None)
    conversation = Conversation(proxy.url, proxy.ca_file, stream)
    for model in ("gemini-3.5-flash", "gemini-3.5-pro") * 2:
        conversation.step(model)
        conversation.step(model, chained=True)

    assert not provider.refusals
    assert not any(entry.foreign_calls for entry in provider.ledger)
    assert [len(entry.calls) for entry in provider.ledger] == [0, 1, 0, 1, 2, 3, 2, 3]
    assert OUTPUT in provider.ledger[2].raw.decode()
    for earlier, back in zip(provider.ledger[1:4:2], provider.ledger[4::2], strict=True):
        assert back.usage.cache_read >= earlier.usage.prompt


def test_a_background_reply_has_its_author(provider, proxy):
    conversation = Conversation(proxy.url, proxy.ca_file, stream=False)
    conversation.step_in_background("gemini-3.5-flash")
    conversation.summarise()
    conversation.step("gemini-3.5-pro")

    assert [(entry.status, entry.calls) for entry in provider.ledger] == [(200, [])] * 2
