"""An attempt that is slow to give content: the official SDKs get headers and keep-alives, and accept what follows."""

import json
import os
import ssl
import threading
import uuid
from pathlib import Path

import anthropic
import openai
import pytest
from google import genai

from tests.rig import mitmdump
from wireprune.gateway.call import KEEP_ALIVE_S
from wireprune.gateway.patience import STALL_S

WORDS = "The whole answer."
MODELS = {"anthropic": "claude-opus-5-6", "chat": "gpt-4.1", "responses": "gpt-5.5", "gemini": "gemini-3.1-pro-preview"}
# How many of a reply's first events hold no content.
OPENING_EVENTS = {"anthropic": 1, "chat": 1, "responses": 2, "gemini": 0}
SHIFT = {
    "targets": {dialect: {"model": f"{model}-spare", "dialect": dialect} for dialect, model in MODELS.items()},
    "fallback": [{"from": f"{model}-*-falls", "use": dialect} for dialect, model in MODELS.items()],
}


class Sdks:
    """Each method gives a reply's text. `gate` opens once the client has had headers and several chunks."""

    def __init__(self, proxy):
        self.gate, self.chunks_awaited, self.received = threading.Event(), 2, b""
        options = {"proxy": proxy.url, "verify": ssl.create_default_context(cafile=proxy.ca_file), "timeout": 120}
        self._options = options | {"event_hooks": {"response": [self._watch]}}
        self._messages = [{"role": "user", "content": f"Answer {uuid.uuid4()}."}]

    def _watch(self, response):
        read = response.iter_raw

        def counted(*arguments):
            for count, chunk in enumerate(read(*arguments), 1):
                self.received += chunk
                if count == self.chunks_awaited:
                    self.gate.set()
                yield chunk

        response.iter_raw = counted

    def _client(self, sdk, kind):
        return kind(api_key="dummy", max_retries=0, http_client=sdk.DefaultHttpxClient(**self._options))

    def anthropic(self, model):
        with self._client(anthropic, anthropic.Anthropic) as client:
            events = client.messages.create(model=model, max_tokens=99, messages=self._messages, stream=True)
            return "".join(event.delta.text for event in events if event.type == "content_block_delta")

    def anthropic_helper(self, model):
        with (
            self._client(anthropic, anthropic.Anthropic) as client,
            client.messages.stream(model=model, max_tokens=99, messages=self._messages) as stream,
        ):
            self.author = stream.get_final_message().model
            return stream.get_final_text()

    def chat(self, model):
        with self._client(openai, openai.OpenAI) as client:
            chunks = client.chat.completions.create(model=model, messages=self._messages, stream=True)
            return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)

    def chat_helper(self, model):
        with (
            self._client(openai, openai.OpenAI) as client,
            client.chat.completions.stream(model=model, messages=self._messages) as stream,
        ):
            (choice,) = stream.get_final_completion().choices
            assert choice.message.role == "assistant"
            return choice.message.content

    def responses(self, model):
        with self._client(openai, openai.OpenAI) as client:
            events = list(client.responses.create(model=model, input=self._messages, stream=True))
        if events[-1].type == "response.failed":
            raise openai.OpenAIError(events[-1].response.error.message)
        if events[-1].type == "error":
            raise openai.OpenAIError(events[-1].message)
        assert [event.type for event in events].count("response.created") == 1
        return "".join(event.delta for event in events if event.type == "response.output_text.delta")

    def responses_helper(self, model):
        with (
            self._client(openai, openai.OpenAI) as client,
            client.responses.stream(model=model, input=self._messages) as stream,
        ):
            for event in stream:
                if event.type == "response.failed":
                    raise openai.OpenAIError(event.response.error.message)
            return stream.get_final_response().output_text

    def gemini(self, model):
        with genai.Client(api_key="dummy", http_options={"client_args": self._options}) as client:
            replies = client.models.generate_content_stream(model=model, contents=self._messages[0]["content"])
            return "".join(reply.text or "" for reply in replies)


CALLS = ["anthropic", "anthropic_helper", "chat", "chat_helper", "responses", "responses_helper", "gemini"]
pytestmark = pytest.mark.mitmproxy_contract
SDK_ERRORS = (anthropic.APIStatusError, openai.OpenAIError, genai.errors.APIError)


@pytest.fixture(scope="module")
def proxy(server, tmp_path_factory):
    arguments = ("-s", Path(__file__).with_name("quick_hold.py"), "--set", f"wireprune_shift={json.dumps(SHIFT)}")
    with mitmdump(tmp_path_factory.mktemp("home"), *arguments, server=server) as proxy:
        yield proxy
    assert not any(words in proxy.output for words in ("internal", "Traceback")), proxy.output


@pytest.fixture
def sdks(proxy, monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_")):
            monkeypatch.delenv(name)
    return Sdks(proxy)


@pytest.fixture(params=CALLS)
def call(request):
    return request.param


@pytest.fixture
def dialect(call):
    return call.removesuffix("_helper")


def fails_late(provider, dialect, gate, ending="falls"):
    """A model of its own, so that no cooldown carries over."""
    model = f"{MODELS[dialect]}-{uuid.uuid4().hex}-{ending}"
    provider.outage("overload", model=model, in_stream=True, after_events=OPENING_EVENTS[dialect], gate=gate)
    return model


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_the_held_attempt_answers(compression, call, dialect, sdks, provider):
    provider.compress = compression
    provider.say(WORDS, gate=sdks.gate, gate_after=OPENING_EVENTS[dialect])

    assert getattr(sdks, call)(MODELS[dialect]) == WORDS
    assert len(provider.ledger) == 1


def test_the_held_attempt_answers_after_nothing_but_headers(call, dialect, sdks, provider):
    provider.say(WORDS, gate=sdks.gate, gate_after=0)

    assert getattr(sdks, call)(MODELS[dialect]) == WORDS


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_later_attempt_answers(compression, call, dialect, sdks, provider):
    provider.compress = compression
    model = fails_late(provider, dialect, sdks.gate)
    provider.say(WORDS)

    assert getattr(sdks, call)(model) == WORDS
    assert [entry.model for entry in provider.ledger] == [model, f"{MODELS[dialect]}-spare"]
    if call == "anthropic_helper":
        assert sdks.author == provider.ledger[-1].model


def test_with_no_other_attempt_the_sdk_raises_the_providers_error(call, dialect, sdks, provider):
    model = fails_late(provider, dialect, sdks.gate, "alone")

    with pytest.raises(SDK_ERRORS, match=r"(?i)overloaded"):
        getattr(sdks, call)(model)


def test_when_every_attempt_fails_the_sdk_raises_the_providers_error(call, dialect, sdks, provider):
    """The spare's overflow is about this conversation alone, so it stays in service for the other tests."""
    model = fails_late(provider, dialect, sdks.gate)
    provider.outage("context", model="*-spare")

    with pytest.raises(SDK_ERRORS, match=r"too long|exceeds the"):  # the agent can mend this one by compacting
        getattr(sdks, call)(model)
    assert f"{MODELS[dialect]}-spare" in [entry.model for entry in provider.ledger]


def test_an_error_status_after_early_headers_is_raised_too(call, dialect, sdks, provider):
    """A policy refusal is the one error of a fallback that the agent gets in place of its own model's."""
    model = fails_late(provider, dialect, sdks.gate)
    provider.fail(400, "Against the content policy.")

    with pytest.raises(SDK_ERRORS, match="Against the content policy"):
        getattr(sdks, call)(model)


def test_a_fallback_as_late_as_a_stall_is_taken_by_the_responses_stream_helper(sdks, provider):
    sdks.chunks_awaited = STALL_S // KEEP_ALIVE_S
    model = fails_late(provider, "responses", sdks.gate)
    provider.say(WORDS)

    assert sdks.responses_helper(model) == WORDS


def test_a_long_hold_on_responses_gives_events_since_codex_ignores_comments(sdks, provider):
    sdks.chunks_awaited = 20
    provider.say(WORDS, gate=sdks.gate, gate_after=1)

    assert sdks.responses_helper(MODELS["responses"]) == WORDS
    assert sdks.received.count(b"event: response.created") == 1
    assert sdks.received.count(b"event: response.in_progress") > 1
