"""The vendors' own clients, through a real mitmdump, over TLS, to the strict double."""

import json
import os
import ssl

import anthropic
import openai
import pytest
from google import genai

from tests.double import Provider, Say
from tests.rig import mitmdump

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
OUTPUT = "the contents of the file"


class Sdks:
    """One conversation, which each method carries on in its own dialect. Like an agent, it passes signatures on."""

    def __init__(self, proxy_url, ca_file, stream):
        options = {"proxy": proxy_url, "verify": ssl.create_default_context(cafile=ca_file)}
        common = {"api_key": "dummy", "max_retries": 0}
        self._anthropic = anthropic.Anthropic(**common, http_client=anthropic.DefaultHttpxClient(**options))
        self._openai = openai.OpenAI(**common, http_client=openai.DefaultHttpxClient(**options))
        self._google = genai.Client(api_key="dummy", http_options={"client_args": options})
        self._stream, self.turns = stream, []  # Each is (call id, arguments, thinking, signature).
        self._prompt = f"Read the files {os.urandom(4).hex()}."

    def claude(self):
        messages = [{"role": "user", "content": self._prompt}]
        for call_id, arguments, thinking, signature in self.turns:
            thought = [{"type": "thinking", "thinking": thinking, "signature": signature}] if signature else []
            call = {"type": "tool_use", "id": call_id, "name": "read", "input": arguments}
            result = {"type": "tool_result", "tool_use_id": call_id, "content": OUTPUT}
            messages += [{"role": "assistant", "content": [*thought, call]}, {"role": "user", "content": [result]}]
        request = {"model": "claude-opus-5-6", "max_tokens": 99, "messages": messages}
        request["tools"] = [{"name": "read", "input_schema": SCHEMA}]
        if self._stream:
            with self._anthropic.messages.stream(**request) as stream:
                thought, *_, call = stream.get_final_message().content
        else:
            thought, *_, call = self._anthropic.messages.create(**request).content
        self.turns.append((call.id, call.input, thought.thinking, thought.signature))

    def responses(self):
        items = [{"role": "user", "content": self._prompt}]
        for call_id, arguments, _, signature in self.turns:
            items += [{"type": "reasoning", "summary": [], "encrypted_content": signature}] if signature else []
            items.append(
                {"type": "function_call", "call_id": call_id, "name": "read", "arguments": json.dumps(arguments)}
            )
            items.append({"type": "function_call_output", "call_id": call_id, "output": OUTPUT})
        request = {"model": "gpt-5.5", "input": items, "store": False, "include": ["reasoning.encrypted_content"]}
        request["tools"] = [{"type": "function", "name": "read", "parameters": SCHEMA}]
        if self._stream:
            with self._openai.responses.stream(**request) as stream:
                thought, *_, call = stream.get_final_response().output
        else:
            thought, *_, call = self._openai.responses.create(**request).output
        self.turns.append((call.call_id, json.loads(call.arguments), "", thought.encrypted_content))

    def chat(self):
        messages = [{"role": "user", "content": self._prompt}]
        for call_id, arguments, _, signature in self.turns:
            call_id += f"__thought__{signature}" if signature else ""  # As LiteLLM carries one.
            call = {"id": call_id, "type": "function", "function": {"name": "read", "arguments": json.dumps(arguments)}}
            messages.append({"role": "assistant", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call_id, "content": OUTPUT})
        request = {"model": "gpt-4.1", "messages": messages}
        request["tools"] = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA, "strict": True}}]
        if self._stream:
            with self._openai.chat.completions.stream(**request) as stream:
                completion = stream.get_final_completion()
        else:
            completion = self._openai.chat.completions.create(**request)
        (call,) = completion.choices[0].message.tool_calls
        self.turns.append((call.id, json.loads(call.function.arguments), "", None))

    def gemini(self):
        contents = [{"role": "user", "parts": [{"text": self._prompt}]}]
        for _, arguments, _, signature in self.turns:
            call = {"function_call": {"name": "read", "args": arguments}, "thought_signature": signature}
            result = {"function_response": {"name": "read", "response": {"output": OUTPUT}}}
            contents += [{"role": "model", "parts": [call]}, {"role": "user", "parts": [result]}]
        request = {"model": "gemini-3.1-pro-preview", "contents": contents}
        request["config"] = {"tools": [{"function_declarations": [{"name": "read", "parameters": SCHEMA}]}]}
        models = self._google.models
        replies = models.generate_content_stream(**request) if self._stream else [models.generate_content(**request)]
        part = next(part for reply in list(replies) for part in reply.parts or [] if part.function_call)
        signature = json.loads(part.model_dump_json())["thought_signature"]
        self.turns.append((f"made_up_{len(self.turns)}", part.function_call.args, "", signature))


REFUSED = (anthropic.BadRequestError, openai.BadRequestError, genai.errors.ClientError)


@pytest.fixture(scope="module")
def proxy(server, tmp_path_factory):
    with mitmdump(tmp_path_factory.mktemp("home"), "--set", "wireprune_debug=true", server=server) as proxy:
        yield proxy
    assert "internal" not in proxy.output


@pytest.fixture(autouse=True)
def provider(server, monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_")):
            monkeypatch.delenv(name)
    server.provider = Provider(_read_a_file)
    return server.provider


def _read_a_file(seen):
    return Say(thinking=f"Weighing {seen.token()}.", calls=[("read", {"path": seen.token()})])


@pytest.mark.parametrize("handoff", ["gemini claude", "claude gemini", "claude responses", "responses chat"])
def test_a_handoff_that_is_refused_directly_succeeds(handoff, provider, server, proxy):
    first, second = handoff.split()
    direct = Sdks(server.proxy_url, server.ca_file, stream=True)
    getattr(direct, first)()
    with pytest.raises(REFUSED):
        getattr(direct, second)()
    provider.ledger.clear()

    pruned = Sdks(proxy.url, proxy.ca_file, stream=True)
    getattr(pruned, first)()
    getattr(pruned, second)()

    assert not provider.refusals
    assert not provider.ledger[-1].calls
    assert OUTPUT in provider.ledger[-1].raw.decode()


@pytest.mark.parametrize(("stream", "compression"), [(True, None), (False, None), (True, "gzip"), (False, "gzip")])
def test_one_conversation_goes_twice_round_four_dialects(stream, compression, provider, proxy):
    provider.compress = compression
    sdks = Sdks(proxy.url, proxy.ca_file, stream)
    for step in [sdks.claude, sdks.gemini, sdks.responses, sdks.chat] * 2:
        step()
        step()

    assert not provider.refusals
    assert not any(entry.foreign_calls for entry in provider.ledger)
    assert [len(entry.calls) for entry in provider.ledger] == [0, 1] * 4 + [2, 3] * 4
    for earlier, back in zip(provider.ledger[1:8:2], provider.ledger[8::2], strict=True):
        assert back.usage.cache_read >= earlier.usage.prompt


def test_the_debug_line_has_counts_and_no_content(proxy):
    sdks = Sdks(proxy.url, proxy.ca_file, stream=False)
    sdks.claude()
    sdks.chat()
    sdks.chat()

    proxy.wait_for_output("gpt-4.1: 1 turns by other models, 1 calls removed; results: 1 whole")
    assert OUTPUT not in proxy.output
