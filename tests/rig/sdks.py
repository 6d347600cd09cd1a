"""The vendors' own clients behind one interface. A stream goes through the SDK's helper, where it has one.

The Anthropic and OpenAI clients validate each reply against their types, which by default they don't.
"""

import json
import ssl
from typing import NamedTuple

import anthropic
import openai
from google import genai

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
SYSTEM, AGENT_KEY = "You are a coding agent.", "dummy-key-of-the-agent"


class ResponseFailed(Exception):
    """Responses ends a failed stream with an event, for which the SDK raises nothing."""

    def __init__(self, error):
        super().__init__(error.message)
        self.code = error.code


API_ERRORS = (anthropic.APIStatusError, openai.APIError, genai.errors.APIError, ResponseFailed)


class Reply(NamedTuple):
    text: str
    calls: list  # Of (id, name, arguments).
    stop: str  # In the dialect's own word.
    usage: tuple  # The whole prompt, its cached part, and the output.
    entries: list  # As they join the history.


def connect(proxy):
    """A client for each dialect."""
    options = {"proxy": proxy.url, "verify": ssl.create_default_context(cafile=proxy.ca_file)}
    common = {"api_key": AGENT_KEY, "max_retries": 0, "timeout": 60, "_strict_response_validation": True}
    gpt = openai.OpenAI(**common, http_client=openai.DefaultHttpxClient(**options))
    return {
        "anthropic": Messages(anthropic.Anthropic(**common, http_client=anthropic.DefaultHttpxClient(**options))),
        "chat": Chat(gpt),
        "responses": Responses(gpt),
        "gemini": Gemini(genai.Client(api_key=AGENT_KEY, http_options={"client_args": options, "timeout": 60_000})),
    }


class _Sdk:
    def __init__(self, client):
        self._client = client
        self.finished_calls = []  # The arguments of each call that a stream has declared whole. An agent may run those.

    def prompt(self, text):
        return {"role": "user", "content": text}


class Messages(_Sdk):
    model, stops = "claude-opus-5-6", {"text": "end_turn", "calls": "tool_use", "limit": "max_tokens"}

    def ask(self, model, history, *, stream):
        request = {"model": model, "max_tokens": 8000, "system": SYSTEM, "messages": history}
        request["tools"] = [{"name": "read", "input_schema": SCHEMA}]
        if stream:
            with self._client.messages.stream(**request) as events:
                for event in events:
                    if event.type == "content_block_stop" and event.content_block.type == "tool_use":
                        self.finished_calls.append(event.content_block.input)
                message = events.get_final_message()
        else:
            message = self._client.messages.create(**request)
        blocks, usage = message.content, message.usage
        cached = usage.cache_read_input_tokens or 0
        return Reply(
            "".join(block.text for block in blocks if block.type == "text"),
            [(block.id, block.name, block.input) for block in blocks if block.type == "tool_use"],
            message.stop_reason,
            (usage.input_tokens + cached + (usage.cache_creation_input_tokens or 0), cached, usage.output_tokens),
            [{"role": "assistant", "content": [block.model_dump(exclude_none=True) for block in blocks]}],
        )

    def results(self, calls, text):
        blocks = [{"type": "tool_result", "tool_use_id": call_id, "content": text} for call_id, _, _ in calls]
        return [{"role": "user", "content": blocks}]


class Chat(_Sdk):
    model, stops = "gpt-4.1", {"text": "stop", "calls": "tool_calls", "limit": "length"}

    def ask(self, model, history, *, stream):
        request = {"model": model, "messages": [{"role": "system", "content": SYSTEM}, *history]}
        request["tools"] = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]
        if stream:
            with self._client.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
                for event in events:
                    if event.type == "tool_calls.function.arguments.done":
                        self.finished_calls.append(json.loads(event.arguments))
                completion = events.current_completion_snapshot  # get_final_completion() raises at the limit
        else:
            completion = self._client.chat.completions.create(**request)
        (choice,), usage = completion.choices, completion.usage
        calls = [(call.id, call.function.name, call.function.arguments) for call in choice.message.tool_calls or []]
        entry = {"role": choice.message.role, "content": choice.message.content}
        for call_id, name, arguments in calls:
            call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            entry.setdefault("tool_calls", []).append(call)
        return Reply(
            choice.message.content or "",
            [(call_id, name, json.loads(arguments)) for call_id, name, arguments in calls],
            choice.finish_reason,
            (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens),
            [entry],
        )

    def results(self, calls, text):
        return [{"role": "tool", "tool_call_id": call_id, "content": text} for call_id, _, _ in calls]


class Responses(_Sdk):
    model, stops = "gpt-5.5", {"text": "completed", "calls": "completed", "limit": "max_output_tokens"}

    def ask(self, model, history, *, stream):
        request = {"model": model, "instructions": SYSTEM, "input": history, "store": False}
        request["tools"] = [{"type": "function", "name": "read", "parameters": SCHEMA}]
        response = self._streamed(request) if stream else self._client.responses.create(**request)
        calls, usage = [item for item in response.output if item.type == "function_call"], response.usage
        unsent = {"parsed_arguments": True, "content": {"__all__": {"parsed"}}}  # the helper's own additions
        return Reply(
            response.output_text,
            [(call.call_id, call.name, json.loads(call.arguments)) for call in calls],
            response.incomplete_details.reason if response.status == "incomplete" else response.status,
            (usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens),
            [item.model_dump(exclude_none=True, exclude=unsent, warnings=False) for item in response.output],
        )

    def _streamed(self, request):
        text = ""
        with self._client.responses.stream(**request) as events:
            for event in events:
                if event.type == "response.output_text.delta":
                    text += event.delta
                elif event.type == "response.output_item.done" and event.item.type == "function_call":
                    self.finished_calls.append(json.loads(event.item.arguments))
                elif event.type == "response.failed":
                    raise ResponseFailed(event.response.error)
        assert event.type == f"response.{event.response.status}"
        assert event.response.output_text == text
        return event.response

    def results(self, calls, text):
        return [{"type": "function_call_output", "call_id": call_id, "output": text} for call_id, _, _ in calls]


class Gemini(_Sdk):
    model, stops = "gemini-3.1-pro-preview", {"text": "STOP", "calls": "STOP", "limit": "MAX_TOKENS"}

    def prompt(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def ask(self, model, history, *, stream):
        tools = [{"function_declarations": [{"name": "read", "parameters": SCHEMA}]}]
        request = {"model": model, "contents": history, "config": {"system_instruction": SYSTEM, "tools": tools}}
        models, parts = self._client.models, []
        for chunk in models.generate_content_stream(**request) if stream else [models.generate_content(**request)]:
            parts += chunk.parts or []
            self.finished_calls += [call.args for call in chunk.function_calls or []]
        usage, calls = chunk.usage_metadata, [part.function_call for part in parts if part.function_call]
        output = usage.candidates_token_count + (usage.thoughts_token_count or 0)
        return Reply(
            "".join(part.text or "" for part in parts),
            [(call.id, call.name, call.args) for call in calls],
            chunk.candidates[0].finish_reason,
            (usage.prompt_token_count, usage.cached_content_token_count or 0, output),
            [{"role": "model", "parts": [part.model_dump(exclude_none=True) for part in parts]}],
        )

    def results(self, calls, text):
        answers = [{"id": call_id, "name": name, "response": {"output": text}} for call_id, name, _ in calls]
        return [{"role": "user", "parts": [{"function_response": answer} for answer in answers]}]
